"""What `clusterctl move` needs of a directory to restore it safely, and what it leaves in one.

It restores an object only if a Cluster, ClusterClass or ClusterResourceSet owns it, however
indirectly, or it has a move label, and only after all its owners. It creates each as it is in the
file, which loses the status. Then it unpauses every Cluster and ClusterClass, and nothing else.
"""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from pivot.objects import managers, meta, paths
from pivot.objects.findings import Finding
from pivot.objects.keys import SECRET, Key, Obj
from pivot.providers.cluster_api import CLUSTER, CLUSTER_CLASS, MOVE_LABEL, RESOURCE_SET
from pivot.providers.model import Backup, Control
from pivot.providers.references import Relation
from pivot.providers.rules import Rules

if TYPE_CHECKING:
    from networkx import DiGraph

_MANAGER = "clusterctl"
_PAUSED_KINDS = (CLUSTER, CLUSTER_CLASS)
_ROOTS = (*_PAUSED_KINDS, RESOURCE_SET)


def for_clusterctl(objects: Mapping[Key, Obj], rules: Rules) -> dict[Key, Obj]:
    order = _soft_order(objects, rules)
    owners = _workable_owners(objects, order)
    reached = _below_roots(owners, objects)
    written = {}
    for key, obj in objects.items():
        obj = meta.with_metadata(obj, ownerReferences=owners[key])
        if key not in reached:
            obj = meta.with_metadata(obj, labels={MOVE_LABEL: "", **meta.labels(obj)})
        pause = rules.kind(key).pause
        if key.group_kind in _PAUSED_KINDS and pause and not pause.is_paused(obj):
            obj = paths.put(obj, pause.path, pause.value)
        backup = _backup(key, rules)
        written[key] = backup.written(obj, objects) if backup else obj
    return written


def shortfalls(
    written: Mapping[Key, Obj], plain: Mapping[Key, Obj], rules: Rules
) -> Iterator[tuple[Key, str]]:
    """What clusterctl will get wrong however the files are written."""
    for key, obj in plain.items():
        if key.group_kind in _PAUSED_KINDS:
            if rules.is_paused(obj):
                yield key, "It is paused, but clusterctl would unpause it when it restores it."
        elif rules.is_paused(written[key]) and not rules.is_paused(obj):
            yield key, "It is in the middle of a change, so clusterctl would restore it paused."
        elif rules.control(obj) is Control.UNSTOPPABLE:
            yield key, "No pause stops it, and clusterctl would start it without its status."


def without_backup_pauses(objects: Mapping[Key, Obj], rules: Rules) -> dict[Key, Obj]:
    """A pause that anyone but clusterctl, pivot or a controller may have set is kept."""
    unpaused = {key: _unpaused(key, as_left(obj, rules), rules) for key, obj in objects.items()}
    return {
        key: backup.read(obj, unpaused) if (backup := _backup(key, rules)) else obj
        for key, obj in unpaused.items()
    }


def check_stored(key: Key, obj: Obj, rules: Rules) -> Iterator[Finding]:
    if backup := _backup(key, rules):
        yield from backup.check(obj)


def as_left(obj: Obj, rules: Rules) -> Obj:
    """The object without pivot's pause, and without what means something in one cluster only."""
    obj = _with_generation_before(obj, rules.without_pause(obj))
    entries = [entry for entry in managers.entries(obj) if not managers.is_pivots(entry)]
    local = rules.local_annotations_of(obj)
    for name in local & meta.annotations(obj).keys():
        entries = managers.revoked(entries, ("metadata", "annotations", name))
    obj = meta.without_annotations(obj, local)
    return meta.with_metadata(obj, managedFields=entries)


def _backup(key: Key, rules: Rules) -> Backup | None:
    return next(filter(None, (p.backups.get(key.group_kind) for p in rules.providers)), None)


def _unpaused(key: Key, obj: Obj, rules: Rules) -> Obj:
    pause = rules.kind(key).pause
    if key.group_kind not in _PAUSED_KINDS or pause is None or not pause.is_paused(obj):
        return obj
    owners = managers.owners_of(managers.entries(obj), pause.path)
    if {owner.get("manager") for owner in owners} != {_MANAGER}:
        return obj
    return _with_generation_before(obj, pause.removed(obj))


def _with_generation_before(paused: Obj, unpaused: Obj) -> Obj:
    """A pause in the spec raised the generation, which would make a current status look old."""
    generation = paused["metadata"].get("generation", 1)
    if paused.get("spec") == unpaused.get("spec") or generation <= 1:
        return unpaused
    return meta.with_metadata(unpaused, generation=generation - 1)


def _soft_order(objects: Mapping[Key, Obj], rules: Rules) -> "DiGraph[Key]":
    """What clusterctl puts in order by name: a class, its Cluster, then Secrets and bindings."""
    from networkx import DiGraph

    order: DiGraph[Key] = DiGraph()
    order.add_nodes_from(objects)
    for key, obj in objects.items():
        for link in (link for link in rules.links(obj) if link.to in objects):
            kinds = (key.group_kind, link.to.group_kind)
            if kinds == (CLUSTER, SECRET):
                order.add_edge(key, link.to)
            elif kinds == (CLUSTER, CLUSTER_CLASS) or (
                key.group == RESOURCE_SET.group and link.relation is Relation.JOINS
            ):
                order.add_edge(link.to, key)
    return order


def _workable_owners(objects: Mapping[Key, Obj], order: "DiGraph[Key]") -> dict[Key, list[Obj]]:
    """clusterctl drops an object whose owner is missing, and cannot cope with a cycle."""
    from networkx import has_path

    by_uid = {meta.uid(obj): key for key, obj in objects.items()}
    # A cycle is cut at its last reference, so those that matter least come last.
    references = sorted(
        (key.group_kind in _ROOTS, not reference.get("controller"), key, by_uid[reference["uid"]])
        for key, obj in objects.items()
        for reference in meta.owners(obj)
        if reference["uid"] in by_uid
    )
    kept = set()
    for *_, key, owner in references:
        if not has_path(order, key, owner):
            order.add_edge(owner, key)
            kept.add((key, owner))
    return {
        key: [each for each in meta.owners(obj) if (key, by_uid.get(each["uid"])) in kept]
        for key, obj in objects.items()
    }


def _below_roots(owners: Mapping[Key, list[Obj]], objects: Mapping[Key, Obj]) -> set[Key]:
    dependents: dict[str, list[Key]] = {}
    for key, references in owners.items():
        for reference in references:
            dependents.setdefault(reference["uid"], []).append(key)
    reached = {key for key in objects if key.group_kind in _ROOTS}
    frontier = list(reached)
    while frontier:
        found = set(dependents.get(meta.uid(objects[frontier.pop()]), ())) - reached
        reached |= found
        frontier += found
    return reached
