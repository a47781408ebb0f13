"""Why one object goes or stays, as a versioned JSON value."""

from difflib import get_close_matches

from pivot.errors import UsageError
from pivot.graph.fates import Fate, Fates
from pivot.graph.fleet import FleetGraph, Node
from pivot.graph.model import SOURCE, Edge, EdgeKind
from pivot.objects.keys import Key, Obj
from pivot.objects.patterns import Pattern
from pivot.plan.editing import edits_made
from pivot.plan.model import Plan

EXPLANATION_VERSION = 1

_CANDIDATES_SHOWN = 6


def explain(plan: Plan, pattern: Pattern) -> Obj:
    fates, copies = plan.fates, plan.copies
    key = _the_one(fates, pattern)
    fate, fleet = fates.of[key], plan.fleet_graph(plan.graph_of_target())
    chain = _ancestry(fleet, fates, key) if fate is Fate.STAY else fates.chain(key)
    root = chain[0].tail if chain else key
    target = copies.mapping.key(key) if key in fates.carried else None
    looked = target and plan.target_catalog
    counterpart = fleet.counterpart(key)
    return {
        "version": EXPLANATION_VERSION,
        "object": key.to_json(),
        "fate": fate.value,
        "reason": fates.why(key),
        "root": {"object": root.to_json(), "fate": fates.of[root].value, "reason": fates.why(root)},
        "chain": [
            {"from": e.tail.to_json(), "to": e.head.to_json(), "tie": e.kind.value, "via": e.via}
            for e in chain
        ],
        "target": target and target.to_json(),
        "onTarget": copies.state(target).value if target and looked else None,
        "counterpart": counterpart
        and {"object": counterpart.tail.to_json(), "tie": counterpart.kind.value},
        "elsewhere": [
            {"cluster": head.cluster, "object": head.key.to_json(), "via": edge.via}
            for head, edge in fleet.edges_from(Node(SOURCE, key))
            if head.cluster != SOURCE
        ],
        "edits": edits_made(fates.graph.objects[key], copies.mapping, copies.rules)
        if target
        else [],
        "findings": [each.to_json() for each in plan.findings if each.key == key],
    }


def _ancestry(fleet: FleetGraph, fates: Fates, key: Key) -> list[Edge]:
    """Up through what it is a part of, for as long as that stays too."""
    edges: list[Edge] = []
    seen = {key}
    while above := [
        edge
        for _, edge in fleet.edges_to(Node(SOURCE, key))
        if edge.kind in (EdgeKind.OWNS, EdgeKind.HOLDS)
        and edge.tail not in seen
        and fates.of[edge.tail] is Fate.STAY
    ]:
        kind = fates.graph.rules.kind
        edges.append(
            min(
                above,
                key=lambda e: (e.kind is not EdgeKind.OWNS, bool(kind(e.tail).anchor), e.tail),
            )
        )
        key = edges[-1].tail
        seen.add(key)
    return edges[::-1]


def _the_one(fates: Fates, pattern: Pattern) -> Key:
    catalog = fates.graph.catalog
    matcher = pattern.bind(catalog)
    keys = fates.having(*Fate)
    found = [key for key in keys if matcher.matches(key)]
    if len(found) == 1:
        return found[0]
    if found:
        several_groups = len({key.group for key in found}) > 1
        names = [_spelled(key, several_groups) for key in found[:_CANDIDATES_SHOWN]]
        more = ", ..." if len(found) > len(names) else "."
        raise UsageError(
            f"{pattern.text!r} matches {len(found):,} objects on the source.",
            f"Name one of them: {', '.join(names)}{more}",
        )
    if not matcher.kinds:
        kinds = {kind.kind.lower(): kind.kind for kind in catalog.kinds}
        near = [kinds[name] for name in get_close_matches(pattern.kind, kinds, n=1)]
        near = [_spelled(key, False) for key in keys if key.name == pattern.text][:3] or near
        raise UsageError(
            f"The source has no kind called {pattern.text.strip().partition('/')[0]!r}.",
            f"Did you mean {' or '.join(near)}?" if near else "Name the object as KIND/NAME.",
        )
    of_kind = {key.name: key for key in keys if key.group_kind in matcher.kinds}
    close = [of_kind[name] for name in get_close_matches(pattern.name, of_kind, n=1)]
    close += [key for key in keys if key.name == pattern.name and key not in close][:2]
    raise UsageError(
        f"Nothing on the source matches {pattern.text!r}.",
        f"Did you mean {' or '.join(_spelled(key, False) for key in close)}?"
        if close
        else "Check the name, and the namespace given with -n.",
    )


def _spelled(key: Key, with_group: bool) -> str:
    return f"{key.group_kind if with_group else key.kind}/{key.path}"
