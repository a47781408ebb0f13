"""Carries objects into another API group: their keys, and every mention of the old group."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pivot.objects import managers, meta, paths
from pivot.objects.keys import GroupKind, Key, Obj, group_of, key_of


@dataclass(frozen=True, slots=True)
class Backlink:
    """An annotation, on a cluster-scoped kind that never moves, that holds `namespace/name`."""

    on: GroupKind
    to: GroupKind
    old: str
    new: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Translation:
    name: str
    # The new apiVersion of each old kind.
    kinds: Mapping[GroupKind, str]
    finalizers: Mapping[str, str] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    # In the translated kinds: maps of labels, and selectors' lists of expressions.
    label_maps: tuple[str, ...] = ()
    expressions: tuple[str, ...] = ()
    # Fields of the translated kinds that the new group does not have.
    dropped: tuple[str, ...] = ()
    # In any kind: references that hold an apiVersion and a kind.
    references: tuple[str, ...] = ()
    backlinks: tuple[Backlink, ...] = ()

    def key(self, old: Key) -> Key:
        api_version = self.kinds.get(old.group_kind)
        return old._replace(group=group_of(api_version)) if api_version else old

    def reference(self, old: Obj) -> Obj:
        kind = GroupKind(group_of(old.get("apiVersion", "")), old.get("kind", ""))
        return {**old, "apiVersion": self.kinds[kind]} if kind in self.kinds else old

    def apply(self, obj: Obj) -> Obj:
        api_version = self.kinds.get(key_of(obj).group_kind)
        for pattern in ("metadata.ownerReferences[]", *self.references):
            for at, reference in paths.find(obj, pattern):
                obj = paths.put(obj, at, self.reference(reference))
        names = {f'v:"{old}"': f'v:"{new}"' for old, new in self.finalizers.items()}
        entries = managers.entries(obj)
        if api_version:
            obj = self._with_new_labels({**obj, "apiVersion": api_version})
            names |= {f"f:{old}": f"f:{new}" for old, new in self.labels.items()}
            entries = [{**entry, "apiVersion": api_version} for entry in entries]
            for path in map(paths.parse, self.dropped):
                obj, entries = paths.put(obj, path, None), managers.revoked(entries, path)
        return meta.with_metadata(
            obj, finalizers=self.new_finalizers(obj), managedFields=_renamed(entries, names)
        )

    def new_finalizers(self, obj: Obj) -> list[str]:
        return list(dict.fromkeys(self.finalizers.get(old, old) for old in meta.finalizers(obj)))

    def _with_new_labels(self, obj: Obj) -> Obj:
        for pattern in self.label_maps:
            for at, labels in paths.find(obj, pattern):
                obj = paths.put(obj, at, _renamed(labels, self.labels))
        for pattern in self.expressions:
            for at, key in paths.find(obj, f"{pattern}[].key"):
                obj = paths.put(obj, at, self.labels.get(key, key))
        return obj


def _renamed(value: Any, names: Mapping[str, str]) -> Any:
    """Where a map has a key in both spellings, the new one's value wins."""
    if isinstance(value, list):
        return [_renamed(item, names) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        names.get(key, key): _renamed(item, names)
        for key, item in value.items()
        if names.get(key) not in value
    }
