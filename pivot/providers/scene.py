"""What a provider may ask about things outside the fleet, in either cluster or in a third.

A provider stays a pure function. A question that has no answer yet is noted, pivot reads
what was asked for, and the function runs again until it asks for nothing new.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from pivot.objects.keys import GroupKind, Key, Obj

SOURCE, TARGET = "source", "target"
NODE = GroupKind("", "Node")

Rename = Callable[[str], str]


class Look(NamedTuple):
    """One list, or with a name one object."""

    cluster: str
    kind: GroupKind
    namespace: str = ""
    name: str = ""


class Reach(NamedTuple):
    """A reference from an object that goes to one in a third cluster."""

    tail: Key
    cluster: str
    head: Key
    via: str


@dataclass(kw_only=True)
class Scene:
    # The objects that go, as their user left them.
    objects: dict[Key, Obj]
    # The clusters that can be asked.
    clusters: Collection[str]
    target_key: Callable[[Key], Key]
    # The source and the target are one cluster.
    in_place: bool = False
    answers: dict[Look, Mapping[Key, Obj] | None] = field(default_factory=dict)
    unanswered: set[Look] = field(default_factory=set)
    reaches: set[Reach] = field(default_factory=set)

    def of_kind(self, *kinds: GroupKind) -> dict[Key, Obj]:
        found = (keys for kind, keys in self.by_kind.items() if kind in kinds)
        return {key: self.objects[key] for keys in found for key in keys}

    @cached_property
    def by_kind(self) -> Mapping[GroupKind, list[Key]]:
        """Providers are asked again after every edit, so none should walk all the objects."""
        found: dict[GroupKind, list[Key]] = {}
        for key in self.objects:
            found.setdefault(key.group_kind, []).append(key)
        return found

    def look(
        self, cluster: str, kind: GroupKind, namespace: str = "", name: str = ""
    ) -> Mapping[Key, Obj] | None:
        """None if there is no telling. pivot reports what it may not read."""
        look = Look(cluster, kind, namespace, name)
        if cluster in self.clusters and look not in self.answers:
            self.unanswered.add(look)
        return self.answers.get(look)
