"""The picture of both clusters as a terminal tree, and the explanation of one object."""

from collections.abc import Iterator
from typing import NamedTuple

from pivot.cli import render
from pivot.cli.styled import Line, Styled
from pivot.objects.keys import Obj
from pivot.wording import counted


class Look(NamedTuple):
    # Colour alone would be lost in a pipe, and on some readers.
    mark: str
    style: str
    fill: str
    line: str
    meaning: str


LOOKS = {
    "move": Look(">", "green", "#d3f2dc", "#1b7f3b", "moves"),
    "copy": Look("=", "blue", "#d6e6fb", "#1f5fbf", "is copied and kept"),
    "drop": Look("x", "yellow", "#fde9c4", "#a86400", "is removed, not carried"),
    "stay": Look(".", "dim", "#f1f1f1", "#8a8a8a", "stays"),
    "arrives": Look("+", "green", "#ffffff", "#1b7f3b", "will be created"),
    "staged": Look("~", "cyan", "#d2f3f3", "#0f7c84", "is copied already"),
    "stale": Look("-", "yellow", "#fde9c4", "#a86400", "is an outdated copy"),
    "adopted": Look("&", "blue", "#e8defa", "#6639ba", "is there, and will be used"),
    "resident": Look(".", "dim", "#f1f1f1", "#8a8a8a", "stays"),
    "error": Look("!", "red", "#fcdada", "#c62828", "blocks the move"),
}
_FATES = {
    "move": "moves",
    "copy": "is copied, and kept on the source",
    "drop": "is removed, and not carried",
    "stay": "stays",
}
_ON_TARGET = {
    "ours": "An unfinished run has copied it already.",
    "stale": "The target has an outdated copy, which will be replaced.",
    "foreign": "The target already has an object of that name.",
}
_COUNTERPARTS = {"copy-of": "a copy of it", "same-name": "an object of that name too"}


def look_of(node: Obj) -> Look:
    return LOOKS["error" if node["errors"] else node["state"]]


def legend(document: Obj) -> list[Look]:
    used = set(map(look_of, document["nodes"]))
    return [look for look in dict.fromkeys(LOOKS.values()) if look in used]


def caption(node: Obj, nodes: list[Obj]) -> tuple[str, str]:
    """The kind, and the name or count. A namespace is given where it is not the parent's."""
    objects = node["objects"]
    first, namespaces = objects[0], {each["namespace"] for each in objects}
    above = () if node["parent"] is None else nodes[node["parent"]]["objects"][:1]
    at_home = any(each["namespace"] == first["namespace"] for each in above)
    if len(objects) == 1:
        where = "" if at_home or not first["namespace"] else f"{first['namespace']}/"
        return first["kind"], f"{where}{first['name']}"
    count = f"\N{MULTIPLICATION SIGN} {len(objects):,}"
    if at_home or not first["namespace"]:
        return first["kind"], count
    where = first["namespace"] if len(namespaces) == 1 else counted(len(namespaces), "namespace")
    return first["kind"], f"{count} in {where}"


def note(node: Obj, nodes: list[Obj]) -> str:
    """Said once, where a branch's state begins."""
    if node["errors"]:
        return ", ".join(node["errors"])
    if "arriving" in node:
        return f"{counted(node['arriving'], 'object')} in all"
    inherited = node["parent"] is not None and nodes[node["parent"]]["state"] == node["state"]
    return "" if inherited else node["reason"] or ""


def tree(document: Obj, _: int) -> Iterator[Line]:
    nodes = document["nodes"]
    last_child = {node["parent"]: node["id"] for node in nodes}
    for cluster in ("source", "target") if document["target"] else ("source",):
        yield Styled(f"{cluster.capitalize()} {document[cluster]}", "bold")
        indents: dict[int | None, str] = {None: ""}
        ours = [node for node in nodes if node["cluster"] == cluster]
        for node in ours:
            parent = node["parent"]
            is_last = last_child[parent] == node["id"]
            branch, below = ("└─ ", "   ") if is_last else ("├─ ", "│  ")
            if parent is None:
                branch, below = "", "  "
            indents[node["id"]] = indents[parent] + below
            look, remark = look_of(node), note(node, nodes)
            yield [
                Styled(f"  {indents[parent]}{branch}", "dim"),
                Styled(" ".join((look.mark, *caption(node, nodes))), look.style),
                *([Styled(f"  ({remark})", "dim")] if remark else []),
            ]
        yield from ([] if ours else ["  nothing"])
        yield ""
    if nodes:
        yield [Styled(f"{look.mark} {look.meaning}   ", look.style) for look in legend(document)]
    if any(len(node["objects"]) > 1 for node in nodes):
        yield Styled("--show KIND/NAME unfolds one object, and --expand all of them.", "dim")
    if document["errors"]:
        errors = counted(document["errors"], "error")
        yield Styled(f"The move would be refused for {errors}. Run `pivot plan` to see why.", "red")


def explanation(document: Obj, verbosity: int) -> Iterator[Line]:
    fate, root, chain = document["fate"], document["root"], document["chain"]
    headline = f"{render.name(document['object'])} {_FATES[fate]}"
    told_below = fate == "move" and chain
    yield Styled(f"{headline}{'' if told_below else ': ' + document['reason']}.", LOOKS[fate].style)
    if chain:
        yield ""
        yield f"  {render.name(root['object'])} {_FATES[root['fate']]}: {root['reason']}"
    for depth, edge in enumerate(chain):
        step = f"  {'   ' * min(depth, 12)}└─ {edge['tie']} {render.name(edge['to'])}"
        yield [step, Styled(f"  (by {edge['via']})", "dim")]
    remarks = []
    if document["target"] not in (None, document["object"]):
        remarks.append(f"On the target it is {render.name(document['target'])}.")
    if document["onTarget"] in _ON_TARGET:
        remarks.append(_ON_TARGET[document["onTarget"]])
    elif counterpart := document["counterpart"]:
        remarks.append(f"The target has {_COUNTERPARTS[counterpart['tie']]}.")
    for each in document["elsewhere"]:
        remarks.append(
            f"It refers to {render.name(each['object'])} on the {each['cluster']} cluster, "
            "which a move only reads."
        )
    for edit in document["edits"]:
        remarks.append(f"It is edited by {edit['origin']}:")
        remarks += (f"  {change}" for change in edit["changes"] or ["no change"])
    if remarks:
        yield from ("", *remarks)
    if document["findings"]:
        yield ""
        yield from render.findings(document["findings"], verbosity)
