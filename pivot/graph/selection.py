"""What the user asked to move."""

from dataclasses import dataclass

from pivot.objects.keys import Key, Obj


@dataclass(frozen=True, slots=True)
class Selection:
    # Empty for every namespace.
    namespaces: tuple[str, ...]
    clusters: tuple[str, ...] = ()
    selector: str = ""
    # With `clusters` or `selector`, take the hosts that no cluster holds as well.
    spares: bool = False
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    # Anchors that pivot itself set aside as unready. No part of the request.
    skipped: frozenset[Key] = frozenset()
    # The clusters that go now, where others follow. No part of the request either.
    wave: frozenset[Key] | None = None
    # What is used by objects that the wave's graph leaves out.
    needed_later: frozenset[Key] = frozenset()
    # As in `SelectionOptions`.
    confined_to: frozenset[str] | None = None

    @property
    def narrowed(self) -> bool:
        return bool(self.clusters or self.selector) or self.wave is not None

    def covers(self, namespace: str) -> bool:
        return bool(namespace) and (not self.namespaces or namespace in self.namespaces)

    def to_json(self) -> Obj:
        """The same for the same request, however its flags were ordered."""
        return {
            "namespaces": sorted(set(self.namespaces)),
            "clusters": sorted(set(self.clusters)),
            "selector": self.selector,
            "spares": self.spares,
            "include": sorted(set(self.include)),
            "exclude": sorted(set(self.exclude)),
        }
