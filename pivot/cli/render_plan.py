"""A plan for people, rendered from the JSON plan."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, islice

from pivot.cli import render
from pivot.cli.styled import Line, Styled, Verbatim
from pivot.cli.text import listed
from pivot.durations import show_duration
from pivot.objects.keys import Key, Obj
from pivot.wording import counted

_NAMES_SHOWN = 4
_ACTIONS = {
    "create-namespace": "create {}",
    "restore": "restore status and field managers of {}",
    "link": "add the remaining owners to {}",
    "adopt": "add the copies as owners to {}",
    "unmark": "remove pivot's relink mark from {}",
    "end-exemption": "end the GitOps exemption of {}",
    "disown": "remove references to moved owners from {}",
}
_STAGES = {
    "staging": "Staging, while the source is live",
    "freeze": "The freeze, while nobody reconciles",
    "retirement": "Afterwards, while the target is live",
}
_FATES = {
    "copy": "Copied, and kept on the source",
    "drop": "Removed, and not carried",
    "stay": "Stays",
}


def plan(document: Obj, verbosity: int) -> Iterator[Line]:
    where = ", ".join(document["selection"]["namespaces"]) or "every namespace"
    to = f" to {document['target']}" if document["target"] else ""
    yield Styled(f"Move {where} from {document['source']}{to}", "bold")
    if not to:
        yield "No target is given, so only the source is checked."
    if document["resumes"]:
        yield f"This resumes run {document['resumes']}."
    if name := document.get("translate"):
        yield f"Objects of the old API group are translated ({name})."
    yield from (
        f"The namespace {old} becomes {new}." for old, new in document["namespaceMap"].items()
    )
    yield from _moving([each for each in document["objects"] if each["fate"] == "move"], verbosity)
    for fate, title in _FATES.items():
        found = [each for each in document["objects"] if each["fate"] == fate]
        yield from _grouped(title, ((each["reason"], each) for each in found), verbosity)
    for cluster, there in groupby(document.get("elsewhere", ()), lambda each: each["cluster"]):
        title = f"In the {cluster} cluster, checked and never written"
        yield from _grouped(title, ((each["reason"], each) for each in there), verbosity)
    carried = [each for each in document["objects"] if "target" in each]
    foreign = (("pivot did not create it", e) for e in carried if e["onTarget"] == "foreign")
    yield from _grouped("Already on the target", foreign, verbosity)
    yield from _edited([each for each in carried if each["edits"]], verbosity)
    yield from _waves(document.get("waves", ()), verbosity)
    yield from _phases(document["phases"], document["steps"], verbosity)
    yield from _hooks(document.get("hooks", ()))
    yield from _own_objects(document["ownObjects"])
    if document["findings"]:
        yield ""
        yield from render.findings(document["findings"], verbosity)
    yield ""
    errors = sum(f["severity"] == "error" and not f["allowed"] for f in document["findings"])
    counts = document["counts"]
    summary = f"{counts['move']:,} to move, {counts['copy']:,} to copy, {counts['stay']:,} to stay"
    if errors:
        yield Styled(f"The move would be refused: {counted(errors, 'error')}. {summary}.", "red")
    else:
        untouched = "No cluster was changed" if "savedTo" in document else "Nothing was written"
        yield Styled(f"Ready: {summary}. {untouched}.", "green")
    if document.get("savedTo"):
        yield f"The plan is saved. Run it with `{document['command']}`."
    elif "savedTo" in document:
        yield "The plan was not saved."


def _moving(objects: list[Obj], verbosity: int) -> Iterator[Line]:
    if not objects:
        return
    yield from ("", Styled(f"Moves ({len(objects):,})", "bold"))
    if verbosity:
        yield from (f"  {render.name(each['object'])}: {each['reason']}" for each in objects)
        return
    cells = [f"{count:>5,} {kind}" for kind, count in _kinds(objects).items()]
    width = max(map(len, cells))
    across = max(1, 80 // (width + 1))
    for at in range(0, len(cells), across):
        yield Verbatim(" ".join(cell.ljust(width) for cell in cells[at : at + across]))


def _grouped(title: str, entries: Iterable[tuple[str, Obj]], verbosity: int) -> Iterator[Line]:
    groups: dict[str, list[str]] = {}
    for reason, each in entries:
        groups.setdefault(reason, []).append(render.name(each["object"]))
    if groups:
        yield from ("", Styled(f"{title} ({sum(map(len, groups.values())):,})", "bold"))
    for reason, names in groups.items():
        yield f"  {reason[0].upper()}{reason[1:]}:"
        yield from _names(names, verbosity)


def _edited(objects: list[Obj], verbosity: int) -> Iterator[Line]:
    """Objects that one edit changes in the same way are shown together."""
    groups: dict[tuple[str, ...], list[str]] = {}
    for each in objects:
        for edit in each["edits"]:
            group = (edit["origin"], *edit["changes"])
            groups.setdefault(group, []).append(render.name(each["object"]))
    if groups:
        yield from ("", Styled(f"Edited on the way ({len(objects):,})", "bold"))
    for (origin, *changes), names in groups.items():
        yield f"  By {origin}:"
        yield from _names(names, verbosity)
        yield from (
            Verbatim(Styled(f"      {change}", "cyan")) for change in changes or ["no change"]
        )


def _waves(waves: Sequence[list[Obj]], verbosity: int) -> Iterator[Line]:
    if waves:
        yield from (
            "",
            Styled(f"In {len(waves):,} waves, each with its share of the steps", "bold"),
        )
    for number, clusters in enumerate(waves, 1):
        names = [Key(**each).path for each in clusters]
        names = listed(names, _NAMES_SHOWN, verbosity, indent="")
        yield f"  {number}. {', '.join(names) or 'Spare hosts, and all else that no cluster takes'}"


def _names(names: list[str], verbosity: int) -> list[str]:
    return listed(names, _NAMES_SHOWN, verbosity, indent="    ")


def _phases(phases: list[Obj], steps: list[Obj], verbosity: int) -> Iterator[Line]:
    left = iter(steps)
    for stage, in_stage in groupby(phases, key=lambda phase: str(phase["stage"])):
        yield from ("", Styled(_STAGES[stage], "bold"))
        for phase in in_stage:
            yield f"  {phase['phase']:8} {phase['summary']}"
            groups: dict[tuple[str, str], list[Obj]] = {}
            for step in islice(left, phase["steps"]):
                groups.setdefault((step["action"], step["cluster"]), []).append(step)
            for (action, cluster), group in groups.items():
                yield from _group_of_steps(action, cluster, group, verbosity)


def _group_of_steps(action: str, cluster: str, steps: list[Obj], verbosity: int) -> Iterator[Line]:
    kinds = _kinds(steps)
    what = counted(len(steps), f"{next(iter(kinds))} object" if len(kinds) == 1 else "object")
    yield Styled(
        f"{'':13}{_ACTIONS.get(action, action + ' {}').format(what)} on the {cluster}", "dim"
    )
    if verbosity:
        yield from (f"{'':15}{render.name(step['object'])}" for step in steps)


def _hooks(hooks: Sequence[Obj]) -> Iterator[Line]:
    if hooks:
        yield from ("", Styled("Hooks", "bold"))
    for each in hooks:
        within = show_duration(each["timeoutSeconds"])
        yield f"  {each['at']}: {each['name']} will {each['action']}, within {within}."


def _own_objects(own: list[Obj]) -> Iterator[Line]:
    if names := sorted({each["namespace"] for each in own if each["kind"] == "Lease"}):
        yield ""
        yield f"pivot also writes Events, and its journal and Leases in {', '.join(names)}."


def _kinds(entries: list[Obj]) -> Counter[str]:
    """Counts by kind, with the group where two groups share a kind's name."""
    found = Counter((each["object"]["kind"], each["object"]["group"]) for each in entries)
    names = Counter(kind for kind, _ in found)
    return Counter(
        {
            (f"{kind}.{group}" if names[kind] > 1 else kind): count
            for (kind, group), count in sorted(found.items())
        }
    )
