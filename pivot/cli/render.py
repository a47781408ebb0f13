"""Findings, reports and status for people, rendered from the same JSON that programs get."""

from collections.abc import Iterator, Sequence

from pivot.cli.styled import Line, Styled
from pivot.cli.text import LISTS_THEM, listed
from pivot.durations import show_duration
from pivot.objects.keys import Key, Obj
from pivot.wording import counted

# Errors are always listed in full. This many warnings of one check are, unless -v asks for all.
_WARNINGS_SHOWN = 5


def name(reference: Obj) -> str:
    return str(Key(**reference))


def findings(found: Sequence[Obj], verbosity: int) -> Iterator[Line]:
    """Warnings first, so that the errors end up nearest the prompt."""
    groups: dict[tuple[str, str, str], list[Obj]] = {}
    for each in found:
        level = "allowed" if each["allowed"] else each["severity"]
        groups.setdefault((level, each["id"], each["remedy"]), []).append(each)
    for (level, check, remedy), group in sorted(groups.items(), key=lambda g: g[0][0] == "error"):
        yield [Styled(level, "red" if level == "error" else "yellow"), " ", Styled(check, "bold")]
        shown = group if verbosity or level == "error" else group[:_WARNINGS_SHOWN]
        for each in shown:
            yield f"  {name(each['object']) + ': ' if each['object'] else ''}{each['message']}"
            yield from (f"      {detail}" for detail in each["details"])
        if len(shown) < len(group):
            yield f"  and {len(group) - len(shown):,} more{LISTS_THEM}"
        if level != "allowed":
            yield Styled(f"  {remedy}", "dim")


def report(document: Obj, _: int) -> Iterator[Line]:
    counts, outcome, run = document["counts"], document["outcome"], document["run"]
    took, wave = show_duration(document["seconds"]), document["wave"]
    if outcome == "moved":
        parts = [f"Moved {counted(counts['move'], 'object')}"]
        parts += [f"copied {counts['copy']:,}"] if counts["copy"] else []
        parts += [f"dropped {counted(counts['drop'], 'finished job')}"] if counts["drop"] else []
        parts += [f"left {counts['stay']:,}"] if counts["stay"] else []
        waves = f", in {counted(wave['number'], 'wave')}" if wave else ""
        yield Styled(f"{', '.join(parts)} in {took}{waves}.", "green")
        if document["freezeSeconds"] is not None:
            freeze = show_duration(document["freezeSeconds"])
            paused = "No wave was paused for more than" if wave else "The fleet was paused for"
            yield f"{paused} {freeze}. Every copy was verified before the commit."
    elif outcome == "already-moved":
        moved, when = counted(counts["move"], "object"), document["finishedAt"]
        yield f"This move is finished: run {run} moved {moved} at {when}."
    elif outcome == "rolled-back" and wave and wave["number"] > 1:
        yield Styled(f"Rolled wave {wave['number']} of {wave['of']} back in {took}.", "green")
        yield "The target keeps the waves before it, and the source manages the rest."
    elif outcome == "rolled-back":
        yield Styled(f"Rolled run {run} back in {took}. The source manages the fleet.", "green")
    else:
        yield "Nothing to roll back: no move with these flags is unfinished."
    yield from _next_steps(document)


def restore(document: Obj, verbosity: int) -> Iterator[Line]:
    """The report of a run whose source is stored: nothing was paused there, and nothing left it."""
    counts, outcome, run = document["counts"], document["outcome"], document["run"]
    took = show_duration(document["seconds"])
    carried = counted(counts.get("move", 0) + counts.get("copy", 0), "object")
    if outcome == "moved" and run is None:
        yield Styled("Restored the spare hosts, paused.", "green")
    elif outcome == "moved":
        yield Styled(f"Restored {carried} to {document['target']} in {took}.", "green")
    elif outcome == "already-moved":
        yield f"This restore is finished: run {run} restored {carried} at {document['finishedAt']}."
    elif outcome == "rolled-back":
        yield Styled(f"Rolled run {run} back in {took}. Its copies are removed.", "green")
    else:
        yield from report(document, verbosity)
        return
    yield from _next_steps(document)


def _next_steps(document: Obj) -> Iterator[Line]:
    yield from next_steps(document["nextSteps"])


def next_steps(steps: Sequence[str]) -> Iterator[Line]:
    for number, step in enumerate(steps, 1):
        if number == 1:
            yield Styled("Next, in this order:", "bold")
        yield f"  {number}. {step}"


def status(document: Obj, verbosity: int) -> Iterator[Line]:
    for cluster in document["unreachable"]:
        yield Styled(f"The {cluster} does not answer.", "yellow")
    if contested := [name(each) for each in document["contested"]]:
        yield Styled("Both clusters manage these, and may fight over their machines:", "red")
        yield from listed(contested, _WARNINGS_SHOWN, verbosity)
        if not any(unit["toFence"] for unit in document["units"]):
            yield "No move or failover is on record that says which cluster should keep them."
            yield "Choose one, and run fence on the other with --allow two-managers."
        yield ""
    if not document["runs"] and not document["standbys"]:
        yield "No run is on record here."
    for index, run in enumerate(document["runs"]):
        if index:
            yield ""
        yield Styled(f"Run {run['id']}: {run['operation']} {run['flags']}", "bold")
        rows = {
            "from": run["source"],
            "to": run["target"],
            "started": run["times"].get("started"),
            "wave": run["wave"] and f"{run['wave']['number']} of {run['wave']['of']}",
            "phase": run["phase"] + _activity(run),
            "managed by": "nobody" if run["manager"] == "neither" else f"the {run['manager']}",
            "paused": _paused(run),
            "objects": _counts(run["counts"]),
            "note": not run["authoritative"] and "Only the source knows whether it has committed.",
            "next": run["next"],
        }
        yield from (f"  {label:11} {value}" for label, value in rows.items() if value)


def _activity(run: Obj) -> str:
    if run["runningOn"]:
        return f", running on {run['runningOn']}"
    return ", stopped" if run["next"] and run["state"] != "done" else ""


def _paused(run: Obj) -> str | None:
    if run["pausedSeconds"] is None:
        return None
    return (
        f"for {show_duration(run['pausedSeconds'])}{' so far' if run['paused'] else ', now over'}"
    )


def _counts(counts: Obj) -> str:
    labels = {
        "move": "to move",
        "copy": "to copy",
        "drop": "to drop",
        "stay": "to leave",
        "onTarget": "on the target",
        "leftOnSource": "still to delete from the source",
    }
    measured = ("onTarget", "leftOnSource")
    return ", ".join(
        f"{counts[key]:,} {label}"
        for key, label in labels.items()
        if counts.get(key) or (key in measured and key in counts)
    )
