"""Decides, for every object found on the source, whether it moves, is copied or stays."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from itertools import compress

from pivot.graph.model import ClusterGraph, Edge, EdgeKind
from pivot.graph.selection import Selection
from pivot.graph.walks import forest, origins
from pivot.objects import meta
from pivot.objects.bulk import in_bulk
from pivot.objects.keys import GroupKind, Key
from pivot.objects.patterns import Pattern
from pivot.objects.selectors import parse_selector
from pivot.providers.model import Anchor, Control

_INCLUDED = "it matches --include"
_LATER = "it goes in a later wave"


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
    # Objects outside the selected namespaces that have nothing to do with what goes.
    bystanders: frozenset[Key] = frozenset()

    def having(self, *fates: Fate) -> list[Key]:
        return list(compress(self.graph.keys, map(fates.__contains__, self._in_order)))

    @cached_property
    def _in_order(self) -> list[Fate]:
        return [self.of[key] for key in self.graph.keys]

    def reported(self) -> list[Key]:
        return [key for key in self.graph.keys if key not in self.bystanders]

    def counts(self) -> dict[str, int]:
        counts = Counter(fate for key, fate in self.of.items() if key not in self.bystanders)
        return {fate.value: counts[fate] for fate in Fate}

    @cached_property
    def carried(self) -> frozenset[Key]:
        return frozenset(self.having(Fate.MOVE, Fate.COPY))

    @property
    def unstoppable(self) -> frozenset[Key]:
        """What is carried, and is acted on as soon as it exists."""
        return self.graph.unstoppable & self.carried

    @property
    def anchors(self) -> dict[Key, frozenset[Key]]:
        return self.graph.anchors()

    def keeping(self, keys: Iterable[Key], reason: str) -> "Fates":
        """The same fates, except that these objects are kept on the source."""
        kept = dict.fromkeys(keys, Fate.COPY)
        if not kept:
            return self
        return replace(self, of=self.of | kept, reasons=self.reasons | dict.fromkeys(kept, reason))

    def why(self, key: Key) -> str:
        fate, edge = self.of[key], self.reached_by.get(key)
        if fate is Fate.DROP:
            return "it is a finished job, which would run again on the target"
        if fate is Fate.MOVE and edge:
            return f"{edge.tail} {edge.kind} it, by {edge.via}"
        return self.reasons[key]

    def chain(self, key: Key) -> list[Edge]:
        """The edges from a root down to the object."""
        edges: list[Edge] = []
        while edge := self.reached_by.get(key):
            edges.append(edge)
            key = edge.tail
        return edges[::-1]


def decide(graph: ClusterGraph, selection: Selection) -> Fates:
    with in_bulk():
        return _Decision(graph, selection).fates()


class _Decision:
    def __init__(self, graph: ClusterGraph, selection: Selection) -> None:
        self.graph = graph
        self.rules = graph.rules
        self.selection = selection
        self.reasons: dict[Key, str] = {}
        # Roots that a later wave takes.
        self.postponed: set[Key] = set()
        self.included = self._matching(selection.include)
        self.excluded = self._matching(selection.exclude)
        self.labels_wanted = parse_selector(selection.selector)
        self.built_in = {kind for kind in graph.by_kind if self._is_built_in(kind)}
        self.root_labels = sorted(self.rules.root_labels)
        self.kind_labels: dict[tuple[str, str], Mapping[str, str]] = {
            kind: served.labels if (served := graph.catalog.kinds.get(kind)) else {}
            for kind in graph.by_kind
        }
        self.local = {
            key: why
            for key in graph.where(lambda rule: rule.local)
            if (why := self.rules.why_local(graph.objects[key]))
        }
        built_in = {key for kind in self.built_in for key in graph.by_kind[kind]}
        self.immovable = self.excluded.union(built_in - self.included, self.local)
        self.going, self.staying = self._split_anchors()
        # A part of both what goes and what stays is nobody's alone, and so is shared.
        ours, theirs = graph.parts(self.going, self.staying), graph.parts(self.staying, self.going)
        self.ours, self.theirs = ours - theirs, theirs - ours
        # Any edge that leads elsewhere is open to what goes.
        self.doubtful = self.staying.union(
            self.theirs, self.immovable, graph.where(lambda rule: rule.follows_owner)
        )

    def fates(self) -> Fates:
        later = (self.graph.objects.keys() & self.selection.needed_later) - self.going
        needed = origins(self.graph, self.staying | later, self._open_to_staying)
        roots, extras = self._roots(needed)
        reached = forest(self.graph, roots, self._open_to_going)
        wanted = reached | forest(
            self.graph,
            extras - reached.keys(),
            lambda edge: edge.head not in reached and self._open_to_going(edge),
        )
        kept = self._kept(wanted, reached.keys(), needed)
        fates = dict.fromkeys(self.graph.objects, Fate.MOVE)
        unwanted = fates.keys() - wanted.keys()
        for key in unwanted:
            fates[key], self.reasons[key] = Fate.STAY, self._why_it_stays(key)
        for key in kept:
            fates[key], self.reasons[key] = Fate.COPY, kept[key]
        for key in self.graph.where(lambda rule: rule.one_shot):
            if key in wanted:
                # A copy would run again.
                fates[key] = Fate.STAY if key in kept else Fate.DROP
        reached_by = {key: edge for key, edge in wanted.items() if edge}
        outside = {key for key in unwanted if not self.selection.covers(key.namespace)}
        if outside:
            outside -= self.graph.heads(wanted)
        bystanders = frozenset(
            key
            for key in outside
            if not any(edge.head in wanted for edge in self.graph.edges_from(key))
        )
        return Fates(self.graph, fates, self.reasons, reached_by, frozenset(needed), bystanders)

    def _matching(self, patterns: Iterable[str]) -> set[Key]:
        matchers = [Pattern.parse(text).bind(self.graph.catalog) for text in patterns]
        return {key for matcher in matchers for key in self.graph.objects if matcher.matches(key)}

    def _split_anchors(self) -> tuple[set[Key], set[Key]]:
        parts, anchors = self.graph.parts, set(self.graph.where(lambda rule: rule.anchor))
        clusters = set(self.graph.where(lambda rule: rule.anchor is Anchor.CLUSTER))
        going = {key for key in clusters if self._goes(key, self._cluster_is_selected)}
        # A host that a staying cluster holds stays, whoever else lays claim to it.
        left_behind = parts(clusters - going, going)
        barred = (clusters - going) | left_behind & anchors | self.immovable
        taken = parts(going | self._holding_roots(), barred)
        hosts = anchors - clusters
        held = parts(going, clusters - going) if hosts - left_behind - taken else set()
        for host in hosts:
            if host in left_behind:
                self.reasons[host] = "it is part of a cluster that stays"
            elif host in taken:
                going.add(host)
            elif host in held and host in self.included and self.selection.wave is not None:
                going.add(host)
                self.reasons[host] = _INCLUDED
            elif host in held and host not in self.included:
                self.reasons[host] = "its cluster holds it only through objects that stay"
            elif self._goes(host, self._spare_is_selected):
                going.add(host)
                spare = "it is a host that no cluster holds"
                self.reasons[host] = _INCLUDED if host in self.included else spare
        return going, anchors - going

    def _holding_roots(self) -> set[Key]:
        """Machines that no cluster stands above take their hosts along themselves."""
        return {
            key
            for key in self.graph.where(
                lambda rule: rule.controllers and not (rule.anchor or self.selection.narrowed)
            )
            if self.selection.covers(key.namespace) and key not in self.immovable
        }

    def _goes(self, key: Key, selected: Callable[[Key], str | None]) -> bool:
        if key in self.excluded:
            why_it_stays: str | None = "it matches --exclude"
        elif key in self.selection.skipped:
            why_it_stays = "it is left out of this run, as a finding explains"
        elif not self.selection.covers(key.namespace):
            why_it_stays = "it is outside the selected namespaces"
        elif self.selection.wave is not None and key not in self.selection.wave:
            why_it_stays = _LATER
        else:
            why_it_stays = None if key in self.included else selected(key)
        included = key in self.included and selected(key)
        self.reasons[key] = why_it_stays or (_INCLUDED if included else "it is a selected cluster")
        return why_it_stays is None

    def _cluster_is_selected(self, key: Key) -> str | None:
        selection = self.selection
        if selection.clusters and key.name not in selection.clusters:
            return "--cluster does not name it"
        if not self.labels_wanted.matches(meta.labels(self.graph.objects[key])):
            return "its labels do not match --selector"
        return None

    def _spare_is_selected(self, _: Key) -> str | None:
        if self.selection.narrowed and not self.selection.spares:
            return "it is a spare host, and --spares was not given"
        return None

    def _roots(self, needed: dict[Key, Key]) -> tuple[set[Key], set[Key]]:
        """The roots that move, and those that a narrowed selection only copies."""
        # A host that a cluster holds has no reason of its own: it goes only if it is reached.
        roots = self.going & self.reasons.keys()
        extras = set()
        for key in self._possible_roots():
            rule, label = self.rules.kind(key), self._root_label(key)
            if rule.anchor:
                continue
            # Any namespace may come to need it, so only a move of them all takes it unasked.
            is_asked_for = key in self.included or (rule.root and not self.selection.namespaces)
            if rule.cluster_wide and not is_asked_for:
                continue
            # A move label counts wherever discovery looks, as it does for clusterctl.
            in_scope = self.selection.covers(key.namespace) or not key.namespace
            allocates = key in self.graph.allocators
            if not (in_scope or (label and not allocates)) or key in self.immovable:
                continue
            if self.selection.wave is not None and key not in self.ours:
                self.postponed.add(key)
                if self._may_serve_any_wave(key):
                    extras.add(key)
            elif key in self.included:
                roots.add(key)
                self.reasons[key] = _INCLUDED
            elif key in self.theirs or (allocates and key in needed):
                continue
            elif not self.selection.narrowed:
                roots.add(key)
                self.reasons[key] = f"it has the label {label}" if label else "its kind is a root"
            elif label and not rule.root and not self._runs_once_only(key):
                extras.add(key)
        return roots, extras

    def _possible_roots(self) -> set[Key]:
        found, lacks_label = set(self.included), self.rules.root_labels.isdisjoint
        for kind, keys in self.graph.by_kind.items():
            if self.rules.kind(kind).root or not lacks_label(self.kind_labels[kind]):
                found.update(keys)
        objects = self.graph.objects.items()
        return found | {key for key, obj in objects if not lacks_label(meta.labels(obj))}

    def _may_serve_any_wave(self, key: Key) -> bool:
        """Whether every wave gets a copy of a root, since its use may be one that no edge shows."""
        if key in self.theirs or self.rules.kind(key).root or self._runs_once_only(key):
            return False
        return bool(self._root_label(key)) or self.graph.controls[key] is Control.INERT

    def _root_label(self, key: Key) -> str | None:
        own, of_kind = meta.labels(self.graph.objects[key]), self.kind_labels[key[:2]]
        for label in self.root_labels:
            if label in own or label in of_kind:
                return label
        return None

    def _runs_once_only(self, key: Key) -> bool:
        """Whether a spare copy would do harm."""
        return key in self.graph.allocators or key in self.graph.unstoppable

    def _is_built_in(self, kind: GroupKind) -> bool:
        """A workload or the like: nothing pauses it, and it belongs to the cluster that runs it."""
        served = self.graph.catalog.kinds.get(kind)
        return not (served and served.custom) and not self.rules.knows(kind)

    def _open_to_going(self, edge: Edge) -> bool:
        head = edge.head
        return head not in self.doubtful or (
            head not in self.staying
            and (edge.kind is EdgeKind.USES or head not in self.theirs)
            and head not in self.immovable
            and not self._refuses_owner(edge)
        )

    def _refuses_owner(self, edge: Edge) -> bool:
        follows = self.rules.kind(edge.head).follows_owner if edge.kind is EdgeKind.OWNS else None
        return follows is not None and not follows(edge.tail)

    def _open_to_staying(self, edge: Edge) -> bool:
        return edge.head not in self.going and (
            edge.kind is EdgeKind.USES or edge.head not in self.ours
        )

    def _kept(
        self, wanted: dict[Key, Edge | None], reached: Set[Key], needed: dict[Key, Key]
    ) -> dict[Key, str]:
        seeds = {}
        shared = set(self.graph.where(lambda rule: rule.shared))
        for key in wanted.keys() - self.going:
            if key in needed:
                who = needed[key] if needed[key] in self.staying else "another Cluster"
                seeds[key] = f"{who} stays and needs it"
            elif not key.namespace:
                if not self.rules.kind(key).cluster_wide:
                    seeds[key] = "it is cluster-scoped"
                elif user := self._user_among_the_rest(key, wanted):
                    seeds[key] = f"{user} stays and needs it"
            elif key in shared:
                seeds[key] = "objects of its kind may serve others"
            elif key not in self.ours and not self.selection.covers(key.namespace):
                seeds[key] = "it is outside the selected namespaces"
            elif (sharers := self.graph.sharers.get(key)) and (
                key not in self.ours or any(each not in wanted for each in sharers)
            ):
                seeds[key] = "it may serve others, as credentials do"
            elif key not in reached:
                seeds[key] = "it has a move label, but is no part of the selection"
        # What a kept object or a class that stays needs is kept too.
        idle_roots = self.postponed.union(self.graph.where(lambda rule: rule.root)) - wanted.keys()
        closure = origins(self.graph, seeds.keys() | idle_roots, self._open_to_staying)
        return {
            key: seeds.get(key) or f"{closure[key]} is kept and needs it"
            for key in closure
            if key in wanted
        }

    def _user_among_the_rest(self, key: Key, wanted: Mapping[Key, object]) -> Key | None:
        """In a namespace that was only partly read, no edge may lead from a user to its Cluster."""
        users = (edge.tail for edge in self.graph.edges_to(key) if edge.kind is EdgeKind.USES)
        return next((each for each in users if each not in wanted), None)

    def _why_it_stays(self, key: Key) -> str:
        if key in self.excluded:
            return "it matches --exclude"
        if key in self.local:
            return self.local[key]
        if key in self.reasons:
            return self.reasons[key]
        if key.group_kind in self.built_in:
            return "its kind is part of Kubernetes, not of a fleet"
        if key in self.theirs:
            return "it is part of a cluster or host that stays"
        if key.namespace and not self.selection.covers(key.namespace):
            return "it is outside the selected namespaces"
        if key in self.postponed:
            return _LATER
        if self.rules.kind(key).root or self._root_label(key):
            return "no selected cluster needs it"
        if self.rules.kind(key).follows_owner and all(
            map(self._refuses_owner, self.graph.edges_to(key))
        ):
            return "its user brought it, and --include does not name it"
        if key in self.ours:
            return "its cluster holds it only through objects that stay"
        return "nothing that moves owns it or refers to it"


def outermost_anchors(fates: Fates, key: Key) -> set[Key]:
    found, frontier = {key}, [key]
    while frontier:
        above = fates.anchors.get(frontier.pop(), frozenset()) - found
        found |= above
        frontier += above
    rules = fates.graph.rules
    anchors = {each for each in found if rules.kind(each).anchor and fates.of[each] is Fate.MOVE}
    return {each for each in anchors if each not in fates.anchors} or anchors
