"""Copies that a third cluster goes on to use. They are kept up to date, and never replaced."""

from collections.abc import Iterator, Mapping
from typing import Any

from pivot.graph.fates import Fate, Fates
from pivot.graph.mapping import KeyMapping
from pivot.graph.model import ClusterGraph
from pivot.objects import managers, marks, meta, paths
from pivot.objects.compare import Difference, differences
from pivot.objects.keys import Key, Obj
from pivot.plan.copies import Copies, CopyState, OwnedCopies, TargetQuirks
from pivot.providers.supply import Supply

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


class Supplies(Copies):
    def __init__(
        self, graph: ClusterGraph, target: Mapping[Key, Obj], owned: OwnedCopies, supply: Supply
    ) -> None:
        """`graph` holds just the objects to copy."""
        fates = Fates(graph, dict.fromkeys(graph.objects, Fate.COPY), {}, {}, frozenset())
        super().__init__(fates, KeyMapping(), target, owned, TargetQuirks())
        self._supply = supply

    def state(self, key: Key) -> CopyState:
        """None is stale: it may be in use, whatever has become of its original."""
        if key not in self.target:
            return CopyState.MISSING
        return CopyState.OURS if self.owned.covers(self.target[key]) else CopyState.FOREIGN

    def wanted(self, key: Key) -> Obj:
        original = self.original(key)
        mark = marks.CopyMark(self.owned.run, meta.uid(original)).entry(original["apiVersion"])
        obj = self.target.get(key) or _essence(original)
        for difference in self.outdated(key):
            obj = paths.put(obj, difference.path, difference.wanted)
        return meta.with_metadata(obj, managedFields=[mark])

    def missing_owners(self, key: Key) -> list[Obj]:
        return []

    def outdated(self, key: Key) -> list[Difference]:
        """Where the original has changed, or someone else's object differs from it."""
        return [each for each in self._differences(key) if not self._is_theirs(key, each.path)]

    def theirs(self, key: Key) -> list[Difference]:
        """Where the copy differs, and is left to."""
        return [each for each in self._differences(key) if self._is_theirs(key, each.path)]

    def _differences(self, key: Key) -> Iterator[Difference]:
        if actual := self.target.get(key):
            found = differences(_essence(self.original(key)), _essence(actual))
            foreign = self.state(key) is CopyState.FOREIGN
            for each in (part for whole in found for part in _by_field(whole)):
                # What an object of their own has in addition is their affair.
                if not (foreign and each.wanted is None):
                    yield each

    def _is_theirs(self, key: Key, path: paths.FieldPath) -> bool:
        if any(paths.within(path, each) for each in self._supply.theirs.get(key.group_kind, ())):
            return True
        if self.state(key) is CopyState.FOREIGN:
            return False
        # Whoever changes a field becomes its manager. A list is one field.
        end = next((at for at, part in enumerate(path) if isinstance(part, int)), len(path))
        others = [e for e in managers.entries(self.target[key]) if not managers.is_pivots(e)]
        return bool(managers.owners_of(others, path[:end]))


def _essence(obj: Obj) -> Obj:
    """Owners, finalizers and status belong to the cluster that holds the object."""
    metadata = {name: obj["metadata"][name] for name in ("name", "namespace")}
    annotations = meta.annotations(meta.without_annotations(obj, [_LAST_APPLIED]))
    fields = {name: value for name, value in obj.items() if name != "status"}
    return meta.with_metadata(
        {**fields, "metadata": metadata}, labels=meta.labels(obj), annotations=annotations
    )


def _by_field(whole: Difference) -> Iterator[Difference]:
    """A map that one object lacks, as one difference for each field in it."""
    present: Any = whole.actual if whole.wanted is None else whole.wanted
    if None not in (whole.wanted, whole.actual) or not (isinstance(present, dict) and present):
        yield whole
        return
    for name in present:
        values = (paths.get(each, (name,)) for each in (whole.wanted, whole.actual))
        yield from _by_field(Difference((*whole.path, name), *values))
