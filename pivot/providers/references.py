"""References by name from one object to another, as a provider's table declares them."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

from pivot.objects import meta, paths
from pivot.objects.keys import GroupKind, Key, Obj, group_of
from pivot.objects.selectors import label_selector
from pivot.providers.requirements import Requirement


class Relation(StrEnum):
    # Needs the other object, which may serve others too.
    USES = "uses"
    # The other object is part of this one.
    HOLDS = "holds"
    # This object is part of the other.
    JOINS = "joins"
    # Takes nothing along, but follows a renamed namespace.
    MENTIONS = "mentions"


class Link(NamedTuple):
    """One reference found in one object."""

    to: Key
    relation: Relation
    via: str
    # The other object may well not exist.
    optional: bool = False
    # The other object must be complete on the target before this one is created.
    first: bool = False
    # The other object may serve things that pivot cannot see, so it is kept on the source.
    shared: bool = False


@dataclass(frozen=True, slots=True)
class Ref:
    """A field that holds `name`, `namespace/name`, or a map with `name` and maybe more."""

    path: str
    # The kind meant, unless the reference gives its own.
    to: GroupKind | None = None
    relation: Relation = Relation.USES
    optional: bool = False
    first: bool = False
    # A sibling field that holds the namespace of a plain name.
    namespace_field: str = ""
    shared: bool = False
    # Where the other object is, unless the reference says. By default, beside this one.
    namespace: str = ""
    # It counts only if the map, or the one around a plain name, passes this test.
    when: Requirement | None = None

    def links(self, obj: Obj) -> list[Link]:
        return [x for at, value in paths.find(obj, self.path) if (x := self.link(obj, at, value))]

    def link(self, obj: Obj, at: paths.FieldPath, value: Any) -> Link | None:
        """What one value of the field names."""
        kind: tuple[str, str] | None
        if isinstance(value, dict):
            namespace, name = value.get("namespace"), value.get("name")
            kind = self._kind_in(value, obj) if value.get("kind") else self.to
        elif isinstance(value, str):
            namespace, _, name = value.rpartition("/")
            if self.namespace_field:
                namespace = paths.get(obj, (*at[:-1], self.namespace_field), namespace)
            kind = self.to
        else:
            return None
        if not (kind and name and isinstance(name, str)):
            return None
        if self.when and self.when.unmet(
            value if isinstance(value, dict) else paths.get(obj, at[:-1])
        ):
            return None
        if not (namespace and isinstance(namespace, str)):
            namespace = self.namespace or obj["metadata"].get("namespace", "")
        to, via = Key(*kind, namespace, name), paths.show(at)
        return Link(to, self.relation, via, self.optional, self.first, self.shared)

    def renamed(self, obj: Obj, rename: Callable[[str], str]) -> Obj:
        """The object with every namespace that this reference spells out renamed."""
        for at, value in paths.find(obj, self.path):
            if isinstance(value, dict):
                at = (*at, "namespace")
            elif self.namespace_field:
                at = (*at[:-1], self.namespace_field)
            else:
                if isinstance(value, str) and "/" in value:
                    namespace, _, name = value.rpartition("/")
                    obj = paths.put(obj, at, f"{rename(namespace)}/{name}")
                continue
            if (namespace := paths.get(obj, at)) and isinstance(namespace, str):
                obj = paths.put(obj, at, rename(namespace))
        return obj

    def _kind_in(self, value: dict[str, Any], obj: Obj) -> tuple[str, str]:
        if value.get("apiVersion"):
            group = group_of(str(value["apiVersion"]))
        elif value.get("apiGroup"):
            group = str(value["apiGroup"])
        elif value["kind"] in ("Secret", "ConfigMap"):
            group = ""
        else:
            group = self.to.group if self.to else group_of(obj["apiVersion"])
        return group, str(value["kind"])


@dataclass(frozen=True, slots=True)
class Selects:
    """A label selector over a kind that is cluster-scoped, or in the object's own namespace."""

    path: str
    of: GroupKind
    # A field in which the two objects must agree too.
    same: str = ""

    def links(self, obj: Obj, keys: Iterable[Key], objects: Mapping[Key, Obj]) -> list[Link]:
        """Of the kind's `keys`, an empty selector takes all, and an absent one none."""
        if not isinstance(fields := paths.get(obj, self.path), dict):
            return []
        selector, namespaces = label_selector(fields), ("", obj["metadata"].get("namespace"))
        return [
            Link(key, Relation.USES, self.path)
            for key in keys
            if key.namespace in namespaces
            and selector.matches(meta.labels(objects[key]))
            and not (self.same and paths.get(obj, self.same) != paths.get(objects[key], self.same))
        ]


def holds(path: str, to: GroupKind | None = None) -> Ref:
    return Ref(path, to, Relation.HOLDS)


def joins(path: str, to: GroupKind | None = None) -> Ref:
    return Ref(path, to, Relation.JOINS, optional=True)


def mentions(path: str) -> Ref:
    return Ref(path, relation=Relation.MENTIONS, optional=True)
