"""Decides, for every object found on the source, whether it moves, is copied or stays."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property

from pivot.graph.model import ClusterGraph, Edge, Tie
from pivot.graph.selection import Selection
from pivot.objects import meta
from pivot.objects.keys import Key
from pivot.objects.patterns import Pattern
from pivot.objects.selectors import parse_selector
from pivot.providers.model import Anchor


class Fate(StrEnum):
    MOVE = "move"
    # Copied, and kept on the source.
    COPY = "copy"
    # A finished one-shot job: removed from the source, never created on the target.
    DROP = "drop"
    STAY = "stay"


@dataclass(frozen=True)
class Fates:
    graph: ClusterGraph
    of: dict[Key, Fate]
    # Why a root goes, and why an object is kept or stays.
    reasons: dict[Key, str]
    # The edge by which each object that is no root was first reached.
    reached_by: dict[Key, Edge]
    # What the clusters and hosts that stay still refer to.
    still_needed: frozenset[Key]

    def having(self, *fates: Fate) -> list[Key]:
        return sorted(key for key, fate in self.of.items() if fate in fates)

    @cached_property
    def carried(self) -> frozenset[Key]:
        return frozenset(key for key, fate in self.of.items() if fate in (Fate.MOVE, Fate.COPY))

    @cached_property
    def anchors(self) -> dict[Key, frozenset[Key]]:
        return self.graph.anchors()

    def keeping(self, keys: Iterable[Key], reason: str) -> "Fates":
        """The same fates, except that these objects are kept on the source."""
        kept = dict.fromkeys(keys, Fate.COPY)
        if not kept:
            return self
        return replace(self, of=self.of | kept, reasons=self.reasons | dict.fromkeys(kept, reason))

    def chain(self, key: Key) -> list[Edge]:
        """The edges from a root down to the object."""
        edges: list[Edge] = []
        while edge := self.reached_by.get(key):
            edges.append(edge)
            key = edge.tail
        return edges[::-1]


def decide(graph: ClusterGraph, selection: Selection) -> Fates:
    return _Decision(graph, selection).fates()


class _Decision:
    def __init__(self, graph: ClusterGraph, selection: Selection) -> None:
        self.graph = graph
        self.rules = graph.rules
        self.selection = selection
        self.reasons: dict[Key, str] = {}
        self.included = self._matching(selection.include)
        self.excluded = self._matching(selection.exclude)
        self.going, self.staying = self._split_anchors()
        # Something that is part of both sides is nobody's alone, and so is shared.
        ours, theirs = self._parts(self.going, self.staying), self._parts(self.staying, self.going)
        self.ours, self.theirs = ours - theirs, theirs - ours

    def fates(self) -> Fates:
        needed = self._reach(self.staying, self._open_to_staying)
        roots, extras = self._roots(needed)
        reached = self._reach(roots, self._open_to_going)
        wanted = self._reach(extras, self._open_to_going) | reached
        kept = self._kept(wanted, set(reached), needed)
        fates = {}
        for key in self.graph.objects:
            if key in kept:
                fates[key], self.reasons[key] = Fate.COPY, kept[key]
            elif key in wanted:
                fates[key] = Fate.DROP if self.rules.kind(key).one_shot else Fate.MOVE
            else:
                fates[key] = Fate.STAY
                self.reasons[key] = self._why_it_stays(key)
        reached_by = {key: edge for key, edge in wanted.items() if edge}
        return Fates(self.graph, fates, self.reasons, reached_by, frozenset(needed))

    def _matching(self, patterns: Iterable[str]) -> set[Key]:
        matchers = [Pattern.parse(text).bind(self.graph.catalog) for text in patterns]
        return {key for matcher in matchers for key in self.graph.objects if matcher.matches(key)}

    def _split_anchors(self) -> tuple[set[Key], set[Key]]:
        anchors = {key: kind for key in self.graph.objects if (kind := self.rules.kind(key).anchor)}
        clusters = {key for key, kind in anchors.items() if kind is Anchor.CLUSTER}
        going = {key for key in clusters if self._chosen(key, self._cluster_is_selected)}
        # A host that a staying cluster holds stays, whoever else lays claim to it.
        held_back = self._parts(clusters - going, going)
        taken = self._parts(going, clusters - going)
        for host in anchors.keys() - clusters:
            if host in held_back:
                self.reasons[host] = "it is part of a cluster that stays"
            elif host in taken and host not in self.excluded:
                going.add(host)
            elif self._chosen(host, self._spare_is_selected):
                going.add(host)
                self.reasons[host] = "it is a host that no cluster holds"
        return going, anchors.keys() - going

    def _chosen(self, key: Key, selected: Callable[[Key], str | None]) -> bool:
        if key in self.excluded:
            objection: str | None = "it matches --exclude"
        elif key in self.selection.skipped:
            objection = "it is not ready (--skip-unready)"
        elif not self.selection.covers(key.namespace):
            objection = "it is outside the selected namespaces"
        else:
            objection = None if key in self.included else selected(key)
        self.reasons[key] = objection or "it is a selected cluster"
        return objection is None

    def _cluster_is_selected(self, key: Key) -> str | None:
        selection = self.selection
        if selection.clusters and key.name not in selection.clusters:
            return "--cluster does not name it"
        labels = meta.labels(self.graph.objects[key])
        if selection.selector and not parse_selector(selection.selector).matches(labels):
            return "its labels do not match --selector"
        return None

    def _spare_is_selected(self, _: Key) -> str | None:
        if self.selection.narrowed and not self.selection.spares:
            return "it is a spare host, and --spares was not given"
        return None

    def _parts(self, anchors: set[Key], others: set[Key]) -> set[Key]:
        return set(self._reach(anchors, lambda e: e.tie is not Tie.USES and e.head not in others))

    def _roots(self, needed: dict[Key, Edge | None]) -> tuple[set[Key], set[Key]]:
        """The roots that move, and those that a narrowed selection only copies."""
        # A host that a cluster holds has no reason of its own: it goes only if it is reached.
        roots = self.going & self.reasons.keys()
        extras = set()
        for key in self.graph.objects:
            rule = self.rules.kind(key)
            label = self._root_label(key)
            if rule.anchor or not (rule.root or label or key in self.included):
                continue
            # A move label counts wherever discovery looks, as it does for clusterctl.
            in_scope = self.selection.covers(key.namespace) or not key.namespace
            if not (in_scope or (label and not rule.allocator)) or not self._movable(key):
                continue
            if key in self.included:
                roots.add(key)
                self.reasons[key] = "it matches --include"
            elif key in self.theirs or (rule.allocator and key in needed):
                continue
            elif not self.selection.narrowed:
                roots.add(key)
                self.reasons[key] = f"it has the label {label}" if label else "its kind is a root"
            elif label and not rule.allocator and not rule.root:
                extras.add(key)
        return roots, extras

    def _root_label(self, key: Key) -> str | None:
        served = self.graph.catalog.kinds.get(key.group_kind)
        labels = {*meta.labels(self.graph.objects[key]), *(served.labels if served else ())}
        return min(self.rules.root_labels & labels, default=None)

    def _movable(self, key: Key) -> bool:
        return key not in self.excluded and (key in self.included or not self._built_in(key))

    def _built_in(self, key: Key) -> bool:
        """A workload or the like: nothing pauses it, and it belongs to the cluster that runs it."""
        served = self.graph.catalog.kinds.get(key.group_kind)
        return not (served and served.custom) and not self.rules.knows(key.group_kind)

    def _open_to_going(self, edge: Edge) -> bool:
        head = edge.head
        return (
            head not in self.staying
            and (edge.tie is Tie.USES or head not in self.theirs)
            and self._movable(head)
        )

    def _open_to_staying(self, edge: Edge) -> bool:
        return edge.head not in self.going and (edge.tie is Tie.USES or edge.head not in self.ours)

    def _reach(
        self, starts: Iterable[Key], is_open: Callable[[Edge], bool]
    ) -> dict[Key, Edge | None]:
        """Breadth first and in a fixed order, so that "why" always gives one short chain."""
        reached: dict[Key, Edge | None] = dict.fromkeys(sorted(starts))
        frontier = deque(reached)
        while frontier:
            for edge in sorted(self.graph.edges_from(frontier.popleft()), key=lambda e: e.head):
                if edge.head not in reached and is_open(edge):
                    reached[edge.head] = edge
                    frontier.append(edge.head)
        return reached

    def _kept(
        self, wanted: dict[Key, Edge | None], reached: set[Key], needed: dict[Key, Edge | None]
    ) -> dict[Key, str]:
        seeds = {}
        for key in wanted.keys() - self.going:
            if key in needed:
                seeds[key] = f"{_origin(key, needed)} stays and needs it"
            elif not key.namespace:
                seeds[key] = "it is cluster-scoped"
            elif self.rules.kind(key).shared:
                seeds[key] = "objects of its kind may serve others"
            elif not self.selection.covers(key.namespace) and key not in self.ours:
                seeds[key] = "it is outside the selected namespaces"
            elif key not in reached:
                seeds[key] = "it has a move label, but is no part of the selection"
        # What a kept object or a class that stays needs is kept too.
        idle_roots = {k for k in self.graph.objects if k not in wanted and self.rules.kind(k).root}
        closure = self._reach(seeds.keys() | idle_roots, self._open_to_staying)
        return {
            key: seeds.get(key) or f"{_origin(key, closure)} is kept and needs it"
            for key in closure
            if key in wanted
        }

    def _why_it_stays(self, key: Key) -> str:
        if key in self.excluded:
            return "it matches --exclude"
        if key in self.reasons:
            return self.reasons[key]
        if self._built_in(key):
            return "its kind is part of Kubernetes, not of a fleet"
        if key in self.theirs:
            return "it is part of a cluster or host that stays"
        return "nothing that moves owns it or refers to it"


def _origin(key: Key, reached: dict[Key, Edge | None]) -> Key:
    while edge := reached[key]:
        key = edge.tail
    return key
