"""Readiness, differences, decisions and history for people, rendered from their JSON."""

from collections.abc import Iterator

from pivot.cli import render, snapshots_render
from pivot.cli.styled import Line, Styled, Verbatim, table
from pivot.cli.text import listed
from pivot.durations import show_duration
from pivot.objects.keys import Obj
from pivot.wording import counted

_NAMES_SHOWN = 20


def ready(document: Obj, verbosity: int) -> Iterator[Line]:
    if failover := document["failover"]:
        age, units = failover["standbyAgeSeconds"], counted(len(failover["released"]), "Cluster")
        old = "was never whole" if age is None else f"is {show_duration(age)} old"
        yield f"The standby {old}. A failover would take {units} over."
    if snapshot := document["snapshot"]:
        age = show_duration(snapshot["ageSeconds"])
        yield f"The newest snapshot is {age} old: {snapshot['id']}."
    if drill := document["drill"]:
        outcome = "passed" if drill["passed"] else "failed"
        yield f"The last drill {outcome}, at {_time(drill['finishedAt'])} UTC."
    yield from render.findings(document["findings"], verbosity)
    if document["ready"]:
        yield Styled("Ready to recover.", "green")
    else:
        yield Styled("Not ready to recover.", "red")


def diff(document: Obj, verbosity: int) -> Iterator[Line]:
    yield from render.findings(document["findings"], verbosity)
    yield from snapshots_render.diff(document, verbosity)


def resolved(document: Obj, _: int) -> Iterator[Line]:
    for each in document["decided"]:
        yield render.name(each["object"])
        yield from (Verbatim(f"    {line}") for line in each["fields"])
    objects = counted(len(document["decided"]), "object")
    if document["backup"]:
        yield f"The side that loses is saved as snapshot {document['backup']}."
    if not document["decided"]:
        yield "Nothing to decide: no selected object has diverged."
    elif document["outcome"] == "checked":
        yield f"{objects} would be decided. Nothing was changed."
    elif document["keep"] == "manager":
        yield Styled(
            f"The manager wins for {objects}. The next sync overwrites the old source.", "green"
        )
    else:
        yield Styled(f"The manager now has the old source's edits to {objects}.", "green")
    if document["undecided"]:
        yield Styled(f"Still to decide: {counted(document['undecided'], 'object')}.", "yellow")
    yield from render.next_steps(document["nextSteps"])


def in_place(document: Obj, verbosity: int) -> Iterator[Line]:
    snapshot, is_dry = document["snapshot"], document["outcome"] == "checked"
    yield f"Snapshot {snapshot['id']} is {show_duration(snapshot['ageSeconds'])} old."
    yield from render.findings(document["findings"], verbosity)
    for key, done, planned, colour in (
        ("restored", "Restored", "Would restore", "green"),
        ("overwritten", "Overwrote", "Would overwrite", "green"),
        ("heldBack", "Holding back", "Would hold back", "yellow"),
    ):
        if names := list(map(render.name, document[key])):
            yield Styled(f"{planned if is_dry else done} {counted(len(names), 'object')}:", colour)
            yield from listed(names, _NAMES_SHOWN, verbosity)
    if not (document["restored"] or document["overwritten"]):
        yield "Nothing to restore: the cluster has every selected object."
        yield "To give one the snapshot's content, add --only KIND/NAME --overwrite."
    yield from render.next_steps(document["nextSteps"])


def history(document: Obj, verbosity: int) -> Iterator[Line]:
    for cluster in document["unreachable"]:
        yield Styled(f"The {cluster} does not answer.", "yellow")
    if not document["runs"]:
        yield "No run is on record here."
        return
    rows = [
        (
            _time(run["startedAt"]),
            run["command"] + (f" ({run['note']})" if run["note"] else ""),
            run["user"] or "-",
            run["outcome"],
            "-" if run["freezeSeconds"] is None else show_duration(run["freezeSeconds"]),
            *((run["id"], run["source"] or "-", run["target"] or "-") if verbosity else ()),
        )
        for run in document["runs"]
    ]
    more = ("RUN", "FROM", "TO") if verbosity else ()
    yield from table([("STARTED (UTC)", "COMMAND", "USER", "OUTCOME", "FREEZE", *more), *rows])


def clusters(document: Obj, verbosity: int) -> Iterator[Line]:
    """The part of `status` that has a row for each Cluster."""
    restored = [each["object"] for each in document["restored"]]
    rows = [
        (
            "/".join(filter(None, (unit["object"]["namespace"], unit["object"]["name"]))),
            _manager(unit),
            _copy(unit),
            f"since {_time(unit['heldBackSince'])}"
            if unit["heldBackSince"]
            else "restored"
            if unit["object"] in restored
            else "-",
        )
        for unit in document["units"]
        if verbosity or not unit["spare"]
    ]
    if rows:
        yield from table([("CLUSTER", "MANAGED BY", "OTHER COPY", "HELD BACK"), *rows])
    if spares := sum(unit["spare"] and bool(unit["heldBackSince"]) for unit in document["units"]):
        yield Styled(f"Held back too: {counted(spares, 'spare host')}.", "yellow")
    if restored:
        yield Styled("A restore holds these back:", "yellow")
        yield from listed(list(map(render.name, restored)), _NAMES_SHOWN, verbosity)
    if rows or spares or restored:
        yield ""


def _manager(unit: Obj) -> str:
    if len(unit["active"]) > 1:
        return "both"
    if unit["manager"]:
        return str(unit["manager"])
    return "nobody" if unit["heldBackSince"] or not unit["copyOf"] else str(unit["copyOf"])


def _copy(unit: Obj) -> str:
    if not unit["copyOn"]:
        return "-"
    age = unit["copyAgeSeconds"]
    return f"{unit['copyOn']}, " + ("not synced" if age is None else f"{show_duration(age)} old")


def _time(text: str) -> str:
    return text[:19].replace("T", " ")
