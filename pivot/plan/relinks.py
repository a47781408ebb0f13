"""What a run does to objects that are not copies: they are edited where they are.

Each edit of a translation carries the earlier values in an annotation, until the run commits.
"""

from collections.abc import Iterable
from dataclasses import replace

import orjson

from pivot.graph.fates import Fate, Fates
from pivot.graph.mapping import KeyMapping
from pivot.objects import meta, paths
from pivot.objects.findings import Finding
from pivot.objects.keys import Key, Obj, group_of, key_of
from pivot.plan import checks
from pivot.plan.copies import Copies
from pivot.providers.rules import Rules

MARK = "pivot.internal/relink-v1"


def without_those_in_place(fates: Fates, mapping: KeyMapping) -> Fates:
    """Within one cluster, whatever keeps its key is already where it should be."""
    if not mapping.in_place:
        return fates
    going = fates.having(Fate.MOVE, Fate.COPY, Fate.DROP)
    kept = [key for key in going if mapping.key(key) == key]
    return replace(
        fates,
        of=fates.of | dict.fromkeys(kept, Fate.STAY),
        reasons=fates.reasons | dict.fromkeys(kept, "it keeps its place in this cluster"),
        reached_by={key: edge for key, edge in fates.reached_by.items() if mapping.key(key) != key},
    )


def relevant(findings: Iterable[Finding], mapping: KeyMapping) -> list[Finding]:
    """Within one cluster, references to what stays still hold, and dependents get new owners."""

    def is_moot(finding: Finding) -> bool:
        if finding.check is checks.DEPENDENT_STAYS:
            return finding.key is not None and mapping.key(finding.key) == finding.key
        return finding.check is checks.REFERENCE_STAYS

    return [each for each in findings if not (mapping.in_place and is_moot(each))]


def concerns(obj: Obj, copies: Copies) -> bool:
    """Whether `relinked` will change the object, once the copies exist."""
    key, fates = key_of(obj), copies.fates
    if copies.mapping.translation is None or key in fates.carried or copies.owned.covers(obj):
        return False
    if _with_new_backlinks(obj, copies) != obj:
        return True
    if not (copies.mapping.in_place and copies.mapping.key(key) == key):
        return False
    owners = (fates.graph.by_uid.get(ref["uid"]) for ref in meta.owners(obj))
    return not fates.carried.isdisjoint(owners) or _with_new_references(obj, copies) != obj


def relinked(obj: Obj, copies: Copies) -> Obj:
    """The object pointing at the copies, in place of their originals."""
    translation, key = copies.mapping.translation, key_of(obj)
    if translation is None or key in copies.fates.carried or copies.owned.covers(obj):
        return obj
    edited = _with_new_backlinks(obj, copies)
    swapped: dict[str, Obj] = {}
    owners = meta.owners(obj)
    if copies.mapping.in_place and copies.mapping.key(key) == key:
        edited = _with_new_references(edited, copies)
        uids = [copies.target_uid(ref["uid"]) for ref in owners]
        swapped = {uid: ref for uid, ref in zip(uids, owners, strict=True) if uid}
        owners = [
            {**translation.reference(ref), "uid": uid} if uid else ref
            for uid, ref in zip(uids, owners, strict=True)
        ]
    if edited == obj and not swapped:
        return obj
    previous = [(at, paths.get(obj, at)) for at in _changed(obj, edited, ())]
    earlier = _mark(obj) if marked_by(obj) == copies.owned.run else {"undo": [], "owners": {}}
    mark = {
        "run": copies.owned.run,
        "undo": [*previous, *earlier["undo"]],
        "owners": swapped | earlier["owners"],
    }
    annotations = {**meta.annotations(edited), MARK: orjson.dumps(mark).decode()}
    return meta.with_metadata(edited, ownerReferences=owners, annotations=annotations)


def uid_labels(objects: Iterable[Obj], rules: Rules) -> dict[Key, tuple[str, str]]:
    """By the object that may bear it: a label that names one of these, and that one's UID."""
    return {
        at[0]: (at[1], meta.uid(obj))
        for obj in objects
        if (locate := rules.of(obj).uid_label) and (at := locate(obj))
    }


def marked_by(obj: Obj) -> str | None:
    return _mark(obj).get("run")


def rolled_back(obj: Obj) -> Obj:
    mark = _mark(obj)
    for at, was in mark.get("undo", ()):
        obj = paths.put(obj, tuple(at), was)
    owners = [mark.get("owners", {}).get(ref["uid"], ref) for ref in meta.owners(obj)]
    return unmarked(meta.with_metadata(obj, ownerReferences=owners))


def unmarked(obj: Obj) -> Obj:
    return meta.without_annotations(obj, [MARK])


def _mark(obj: Obj) -> Obj:
    try:
        mark = orjson.loads(meta.annotations(obj).get(MARK, "{}"))
    except ValueError:
        return {}
    return mark if isinstance(mark, dict) else {}


def _changed(before: Obj, after: Obj, at: tuple[str, ...]) -> Iterable[tuple[str, ...]]:
    for name in sorted(before.keys() | after.keys()):
        old, new = before.get(name), after.get(name)
        if isinstance(old, dict) and isinstance(new, dict):
            yield from _changed(old, new, (*at, name))
        elif old != new:
            yield (*at, name)


def _with_new_backlinks(obj: Obj, copies: Copies) -> Obj:
    assert copies.mapping.translation is not None
    for link in copies.mapping.translation.backlinks:
        namespace, _, name = meta.annotations(obj).get(link.old, "").partition("/")
        named = Key(*link.to, namespace, name)
        if key_of(obj).group_kind == link.on and named in copies.fates.carried:
            others = meta.annotations(meta.without_annotations(obj, [link.old]))
            new = copies.mapping.key(named).path
            obj = meta.with_metadata(obj, annotations={**others, link.new: new})
    return obj


def _with_new_references(obj: Obj, copies: Copies) -> Obj:
    translation, graph = copies.mapping.translation, copies.fates.graph
    assert translation is not None
    for pattern in translation.references:
        for at, ref in paths.find(obj, pattern):
            namespace = ref.get("namespace") or key_of(obj).namespace
            group = group_of(ref.get("apiVersion", ""))
            named = Key(group, ref.get("kind", ""), namespace, ref.get("name", ""))
            if named in copies.fates.carried:
                new = translation.reference(ref)
                if "uid" in new:
                    new = {**new, "uid": copies.target_uid(meta.uid(graph.objects[named]))}
                obj = paths.put(obj, at, new)
                obj = meta.with_metadata(obj, finalizers=translation.new_finalizers(obj))
    return obj
