"""Snapshots for people, rendered from the same JSON that programs get."""

from collections import Counter
from collections.abc import Iterator

from pivot.cli import render
from pivot.cli.styled import Line, Styled, Verbatim, table
from pivot.cli.text import listed
from pivot.durations import show_duration
from pivot.objects.keys import Obj
from pivot.wording import counted

_SHOWN = 10
_CHANGING = "These were still changing when the snapshot was taken:"
_SIGNS = {
    "added": Styled("+", "green"),
    "removed": Styled("-", "red"),
    "changed": Styled("~", "yellow"),
}


def taken(document: Obj, verbosity: int) -> Iterator[Line]:
    yield from _reasons("Left out:", document["leftOut"], verbosity)
    yield from _reasons(_CHANGING, document["unsettled"], verbosity)
    objects, took = counted(document["objects"], "object"), show_duration(document["seconds"])
    yield Styled(f"Took snapshot {document['id']} of {objects} in {took}.", "green")
    sealed = "encrypted" if document["encrypted"] else "NOT encrypted"
    yield f"{document['store']}/{document['file']} ({_size(document['bytes'])}, {sealed})"
    if document["pruned"]:
        yield f"Removed {counted(len(document['pruned']), 'older snapshot')}."


def listing(document: Obj, _: int) -> Iterator[Line]:
    if not (found := document["snapshots"]):
        yield f"{document['store']} holds no snapshots."
        return
    rows = [("ID", "FLEET", "AGE", "SIZE", "ENCRYPTED", "")] + [
        (
            each["id"],
            each["fleet"],
            show_duration(each["ageSeconds"]) if each["ageSeconds"] >= 0 else "in the future",
            _size(each["bytes"]),
            "yes" if each["encrypted"] else "no",
            f"pinned: {each['pinned']}" if each.get("pinned") else "",
        )
        for each in found
    ]
    yield from table(rows)


def shown(document: Obj, verbosity: int) -> Iterator[Line]:
    exact = document["consistency"] == "exact"
    yield Styled(f"Snapshot {document['id']}", "bold")
    rows = {
        "taken": document["takenAt"],
        "source": document["source"]["server"],
        "namespaces": ", ".join(document["selection"]["namespaces"]) or "all",
        "read": "at one resourceVersion" if exact else "again and again, until nothing changed",
        "providers": ", ".join(f"{p['name']} {p['version']}" for p in document["providers"]),
        "self-hosted": ", ".join(map(render.name, document["selfHosted"])),
        "holds": f"{counted(document['objects'], 'object')}, "
        f"{counted(len(document['crds']), 'CRD')}",
    }
    yield from (f"  {label:12} {value}" for label, value in rows.items() if value)
    if verbosity:
        yield from (f"    {render.name(key)}" for key in document["contents"])
    else:
        yield from (f"  {count:12,} {kind}" for kind, count in document["kinds"].items())
    yield from _reasons(_CHANGING, document["unsettled"], verbosity)


def verified(document: Obj, _: int) -> Iterator[Line]:
    for each in document["snapshots"]:
        if each["problem"]:
            yield [Styled("FAILED", "red"), f" {each['id']}: {each['problem']}"]
        else:
            yield [Styled("ok    ", "green"), f" {each['id']} ({each['checked']})"]
    if any(each["checked"] == "checksum" for each in document["snapshots"]):
        yield "Give --identity to check that they decrypt, too."


def diff(document: Obj, _: int) -> Iterator[Line]:
    yield Styled(f"From {document['old']} to {document['new']}", "bold")
    for each in document["changes"]:
        yield [_SIGNS[each["change"]], f" {render.name(each['object'])}"]
        yield from (Verbatim(f"    {line}") for line in each["fields"])
    counts = Counter(each["change"] for each in document["changes"])
    yield ", ".join(f"{counts[name]:,} {name}" for name in _SIGNS) + "."


def pruned(document: Obj, verbosity: int) -> Iterator[Line]:
    yield from render.findings(document["findings"], verbosity)
    for each in document["removed"]:
        yield [_SIGNS["removed"], f" {each}"]
    removed, kept = counted(len(document["removed"]), "snapshot"), len(document["kept"])
    if document["dryRun"]:
        yield f"Would remove {removed} and keep {kept:,}."
    else:
        yield f"Removed {removed} and kept {kept:,}."


def unpinned(document: Obj, _: int) -> Iterator[Line]:
    count = counted(len(document["unpinned"]), "snapshot")
    yield f"Unpinned {count}. The next pruning applies the usual limits."


def _reasons(title: str, found: list[Obj], verbosity: int) -> Iterator[Line]:
    if found:
        yield Styled(title, "yellow")
    lines = [f"{render.name(each['object'])}: {each['reason']}" for each in found]
    yield from listed(lines, _SHOWN, verbosity)


def _size(size: int) -> str:
    return f"{size / 2**20:.1f} MiB" if size >= 2**20 else f"{size / 2**10:.1f} KiB"
