"""Syncs, failovers, restores and drills for people, rendered from their JSON."""

import sys
from collections.abc import Iterator
from datetime import datetime

import orjson

from pivot.api.results import Result
from pivot.cli import exporting, render
from pivot.cli.flags import OutputFlags
from pivot.cli.styled import Line, Styled, prefixed, write
from pivot.cli.text import listed
from pivot.durations import show_duration
from pivot.objects.keys import Obj
from pivot.wording import counted

_NAMES_SHOWN = 8
_NO_AGE = "unknown, because not all of it has been synced yet"


def sync(document: Obj, verbosity: int) -> Iterator[Line]:
    yield from render.findings(document["findings"], verbosity)
    written = ", ".join(f"{count:,} {what}" for what, count in document["written"].items() if count)
    objects, took = counted(document["objects"], "object"), show_duration(document["seconds"])
    if document.get("dryRun"):
        yield f"Of {objects}, {written or 'none'} would be written. Nothing was changed."
    elif document["outcome"] == "synced":
        yield Styled(
            f"The standby has {objects}, paused: {written or 'nothing to do'}, in {took}.", "green"
        )
    else:
        yield Styled(
            f"The standby is incomplete: {written or 'nothing written'}, in {took}.", "red"
        )
    yield from _doubts(document["units"], verbosity)


def restore(document: Obj, verbosity: int) -> Iterator[Line]:
    yield _snapshot(document["snapshot"])
    if document["objects"]:
        yield from sync(document, verbosity)
    if document["failover"]:
        yield from failover(document["failover"], verbosity)
    yield from render.next_steps(document.get("nextSteps", []))


def removal(document: Obj, verbosity: int) -> Iterator[Line]:
    yield from render.findings(document["findings"], verbosity)
    copies = counted(document["removed"], "object")
    if not (document["units"] or document["removed"]):
        yield "Nothing to remove: the target holds no standby of this selection."
    elif document["outcome"] == "checked":
        yield f"{copies} would be removed. Nothing was changed."
    else:
        yield Styled(f"Removed {copies} in {show_duration(document['seconds'])}.", "green")
    yield from _listed([render.name(each) for each in document["units"]], verbosity)


def failover(document: Obj, verbosity: int) -> Iterator[Line]:
    outcome = document["outcome"]
    # A planned one has shown its findings before its first write, as a move does.
    if outcome == "checked" and document["planned"]:
        yield from render.findings(document["findings"], verbosity)
    if outcome == "already-failed-over":
        in_run = f", in run {document['run']}" if document["run"] else ""
        yield f"The target has taken over already{in_run}."
    elif document["planned"]:
        yield from _planned(document)
    else:
        yield from _unplanned(document, verbosity)
    yield from render.next_steps(document.get("nextSteps", []))


def fence(document: Obj, verbosity: int) -> Iterator[Line]:
    yield from render.findings(document["findings"], verbosity)
    for run in document["endedRuns"]:
        yield f"Ended run {run}, and unpaused what it had paused but not handed over."
    if document["outcome"] == "incomplete":
        paused = counted(document["paused"], "object")
        yield Styled(
            f"Paused {paused} on the old source, but it is not fenced yet: see the errors above.",
            "red",
        )
        return
    if not document["fenced"] and not document["paused"] and not document["detached"]:
        yield "Nothing to fence: the target has taken nothing over from this source."
        return
    yield from _listed(
        [f"{render.name(e['object'])} (epoch {e['epoch']})" for e in document["fenced"]], verbosity
    )
    objects = counted(document["paused"], "object")
    verb = "would be paused" if document["outcome"] == "checked" else "paused"
    yield Styled(
        f"The target manages these. On the old source, {objects} {verb}.",
        "green",
    )
    if document["detached"]:
        verb = "would be detached" if document["outcome"] == "checked" else "detached"
        yield f"{counted(document['detached'], 'host')} {verb} from its provisioning service."
    yield "Everything else on the old source keeps running."
    yield from render.next_steps(document["nextSteps"])


def drill(document: Obj, verbosity: int) -> Iterator[Line]:
    yield from render.findings(document["findings"], verbosity)
    yield _snapshot(document["snapshot"])
    if document["outcome"] == "passed":
        objects, took = (
            counted(document["objects"], "object"),
            show_duration(document["recoverySeconds"]),
        )
        yield Styled(
            f"The drill passed: {objects} restored and verified in {took}, then removed.", "green"
        )
    else:
        yield Styled("The drill failed. Whatever it had restored is removed.", "red")
    if names := [render.name(each) for each in document["notRestored"]]:
        yield "These were not restored, because they cannot be paused:"
        yield from _listed(names, verbosity)


def standbys(document: Obj, verbosity: int) -> Iterator[Line]:
    """The part of `status` that concerns standbys."""
    for standby in document["standbys"]:
        units = standby["units"]
        spares = sum(unit["spare"] for unit in units)
        age = standby["ageSeconds"]
        yield ""
        yield Styled(f"Standby of {standby['source']} on {standby['cluster']}", "bold")
        clusters = counted(len(units) - spares, "cluster")
        yield f"  {'holds':11} {clusters}, {counted(spares, 'spare host')}"
        yield f"  {'age':11} {_NO_AGE if age is None else show_duration(age)}"
        if standby["sourceDown"]:
            yield f"  {'held back':11} since {standby['sourceDown']}"
        yield from _doubts(units, verbosity)
    if verbosity and document["epochs"]:
        yield from ("", Styled("Epochs", "bold"))
        for each in document["epochs"]:
            where = "managed by" if each["here"] else "handed over by"
            yield f"  {render.name(each['object'])}: {each['epoch']}, {where} {each['cluster']}"
    if document["nextSteps"]:
        yield from ("", *render.next_steps(document["nextSteps"]))


class Rounds:
    """One line for each round that has something to tell, for commands that run until stopped."""

    def __init__(self, shown: OutputFlags) -> None:
        self._shown = shown
        self._last: object = None

    def show(self, result: Result) -> None:
        document = result.to_json()
        exporting.round_finished(document)
        state = (document["findings"], document.get("snapshot", {}).get("id"))
        if state == self._last and not any(document["written"].values()):
            return
        news, self._last = state != self._last, state
        if self._shown.output == "json":
            sys.stdout.buffer.write(orjson.dumps(document) + b"\n")
            sys.stdout.flush()
            return
        told = document if news else document | {"findings": [], "units": []}
        lines = [
            *([_snapshot(told["snapshot"])] if "snapshot" in told else []),
            *sync(told, self._shown.verbosity),
        ]
        stamp = Styled(f"{datetime.now().astimezone():%H:%M:%S} ", "dim")
        write((prefixed(stamp, line) for line in lines), sys.stdout)


def _planned(document: Obj) -> Iterator[Line]:
    if document["outcome"] == "checked":
        behind = f"{counted(document['behind'], 'object')} would be synced first"
        ready = document["ready"]
        yield Styled(
            f"{'Ready' if ready else 'Not ready'}: {behind}. Nothing was written.",
            "green" if ready else "red",
        )
        return
    objects, took = (
        counted(document["counts"]["move"], "object"),
        show_duration(document["seconds"]),
    )
    yield Styled(f"The target manages the fleet: {objects} handed over in {took}.", "green")
    freeze = show_duration(document["freezeSeconds"])
    yield f"It was paused for {freeze}. The old source is now the standby."


def _unplanned(document: Obj, verbosity: int) -> Iterator[Line]:
    dry, age = document["outcome"] == "checked", document["standbyAgeSeconds"]
    if age is not None:
        yield f"The standby is {show_duration(age)} old."
    if names := [render.name(each) for each in document["released"]]:
        took = show_duration(document["seconds"])
        yield Styled(
            "The target would take these over:"
            if dry
            else f"The target took these over in {took}:",
            "green",
        )
        yield from _listed(names, verbosity)
    elif document["run"] and not document["heldBack"]:
        yield Styled(
            f"The target took the fleet over in {show_duration(document['seconds'])}.", "green"
        )
    else:
        yield Styled("Nothing would be unpaused." if dry else "Nothing was unpaused.", "yellow")
    by_reason: dict[str, list[str]] = {}
    failed = [each["object"] for each in document["findings"]]
    for each in (each for each in document["heldBack"] if each["object"] not in failed):
        by_reason.setdefault(each["reason"], []).append(render.name(each["object"]))
    for reason, held in by_reason.items():
        yield Styled(f"{'Would stay' if dry else 'Still'} paused, since {reason}:", "yellow")
        yield from _listed(held, verbosity)
    yield from render.findings(document["findings"], verbosity)
    if dry:
        yield Styled(
            f"{'Ready' if document['ready'] else 'Not ready'}. Nothing was written.",
            "green" if document["ready"] else "red",
        )
    elif not document["ready"]:
        yield Styled("The failover is not complete: nothing manages the Clusters above.", "red")


def _doubts(units: list[Obj], verbosity: int) -> Iterator[Line]:
    doubts = [
        f"{render.name(unit['object'])}: {_doubt(unit)}"
        for unit in units
        if unit["unsettled"] or not unit["complete"]
    ]
    if doubts:
        yield Styled("A failover without the source would hold these back:", "yellow")
        yield from _listed(doubts, verbosity)


def _doubt(unit: Obj) -> str:
    if unit["damaged"]:
        return "copies are missing or damaged"
    return str(unit["unsettled"]) if unit["complete"] else "it is only partly synced"


def _snapshot(snapshot: Obj) -> Line:
    return f"Snapshot {snapshot['id']} is {show_duration(snapshot['ageSeconds'])} old."


def _listed(names: list[str], verbosity: int) -> list[str]:
    return listed(names, _NAMES_SHOWN, verbosity)
