"""References by name from one object to another, as a provider's table declares them."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

from pivot.objects import paths
from pivot.objects.keys import GroupKind, Key, Obj, group_of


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

    def links(self, obj: Obj) -> list[Link]:
        found = []
        for at, value in paths.find(obj, self.path):
            kind: tuple[str, str] | None
            if isinstance(value, dict):
                namespace, name = value.get("namespace"), value.get("name")
                kind = self._kind_in(value, obj) if value.get("kind") else self.to
            elif isinstance(value, str):
                namespace, _, name = value.rpartition("/")
                if self.namespace_field:
                    namespace = paths.get(obj, (*at[:-1], self.namespace_field), "")
                kind = self.to
            else:
                continue
            if kind and name and isinstance(name, str):
                if not (namespace and isinstance(namespace, str)):
                    namespace = obj["metadata"].get("namespace", "")
                to, via = Key(*kind, namespace, name), paths.show(at)
                found.append(Link(to, self.relation, via, self.optional, self.first, self.shared))
        return found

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


def holds(path: str, to: GroupKind | None = None) -> Ref:
    return Ref(path, to, Relation.HOLDS)


def joins(path: str, to: GroupKind | None = None) -> Ref:
    return Ref(path, to, Relation.JOINS, optional=True)


def mentions(path: str) -> Ref:
    return Ref(path, relation=Relation.MENTIONS, optional=True)
