"""Puts newer versions of a few objects into a plan, where that changes only what their copies hold.

Its cost follows the edit. Anything else, such as a new object, a new edge or a new finding, takes a
new plan.
"""

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property

from pivot.graph.fates import Fate, Fates
from pivot.graph.mapping import KeyMapping
from pivot.graph.selection import Selection
from pivot.objects import marks, meta, paths
from pivot.objects.findings import Finding
from pivot.objects.keys import Key, Obj
from pivot.objects.selectors import parse_selector
from pivot.plan.copies import CopyState
from pivot.plan.editing import leftover_namespaces
from pivot.plan.model import Plan
from pivot.plan.review import FleetView
from pivot.providers import conventions
from pivot.providers.model import Anchor


class _NotingView(FleetView):
    """Notes which objects a check looks at."""

    def __init__(self, fates: Fates, mapping: KeyMapping) -> None:
        super().__init__(fates, mapping)
        self.looked_at: set[Key] = set()

    def get(self, key: Key) -> Obj | None:
        self.looked_at |= {key, self._fates.graph.resolve(key)}
        return super().get(key)

    def left_behind(self) -> list[Key]:
        return self._staying

    @cached_property
    def _staying(self) -> list[Key]:
        return super().left_behind()


class PlanUpdater:
    """`plan` has just been carried out. Once a method has said no, it is of no more use."""

    def __init__(self, plan: Plan, selection: Selection) -> None:
        self._fates, self._copies, self._graph = plan.fates, plan.copies, plan.fates.graph
        self._rules, self._selector = self._graph.rules, parse_selector(selection.selector)
        self._view = _NotingView(plan.fates, plan.copies.mapping)
        self._target = dict(plan.copies.target)
        self._selected = {
            each.of for kind in self._graph.by_kind for each in self._rules.kind(kind).selects
        }
        # For each object, those whose checks look at it.
        self._checked_by: dict[Key, set[Key]] = defaultdict(set)
        for key in self._graph.where(lambda rule: rule.check):
            self._check(key)
        # For each original, those whose status holds its resourceVersion.
        self._readers: dict[Key, set[Key]] = defaultdict(set)
        for key in self._fates.carried.intersection(
            self._graph.where(lambda rule: rule.stored_versions)
        ):
            for other in self._copies.versions_read(self._copies.mapping.key(key)):
                self._readers[self._copies.sources[other]].add(key)

    def take_originals(self, now: Mapping[Key, Obj | None]) -> bool:
        """None stands for an object that has gone."""
        objects = self._graph.objects
        edited = {key: obj for key, obj in now.items() if obj and self._is_only_edited(key, obj)}
        if len(edited) < len(now):
            return False
        checked = sorted({each for key in edited for each in self._checked_by.get(key, ())})
        before = self._findings(checked)
        objects.update(edited)
        return self._findings(checked) == before

    def take_copies(self, keys: set[Key]) -> bool:
        """For objects of the target, which `Copies.target` shows as they are now."""
        for key in keys:
            before, after = self._target.pop(key, None), self._copies.target.get(key)
            if after:
                self._target[key] = after
            if not any(obj and self._concerns_the_standby(key, obj) for obj in (before, after)):
                continue
            if not (before and after) or self._outline(key, before) != self._outline(key, after):
                return False
            if key in self._copies.sources and self._copies.state(key) is not CopyState.OURS:
                return False
        return True

    def to_compare(self, originals: set[Key], copies: set[Key]) -> set[Key]:
        """By the source's key: the objects whose copies these changes may have made wrong."""
        sources = self._copies.sources
        keys = (originals & self._fates.carried) | {sources[k] for k in copies if k in sources}
        return keys.union(*(self._readers.get(key, ()) for key in keys))

    def _concerns_the_standby(self, key: Key, obj: Obj) -> bool:
        copies = self._copies
        return key in copies.sources or copies.owned.covers(obj) or bool(meta.owners(obj))

    def _is_only_edited(self, key: Key, obj: Obj) -> bool:
        graph, copies = self._graph, self._copies
        if (known := graph.objects.get(key)) is None:
            return False
        # What is kept as data, or is the target's own, has no copy to repair.
        if key in self._fates.carried and (
            key in graph.unstoppable or copies.state(copies.mapping.key(key)) is not CopyState.OURS
        ):
            return False
        return self._placing(key, known) == self._placing(key, obj)

    def _outline(self, key: Key, obj: Obj) -> object:
        """What an object's edges and its manager depend on, in either cluster."""
        rules, rule = self._rules, self._rules.kind(key)
        return (
            meta.uid(obj),
            meta.owners(obj),
            meta.terminating(obj),
            self._graph.links(key, obj),
            rules.control(obj),
            rules.is_paused(obj),
            marks.paused_by(obj),
            marks.copy_mark(obj),
            rule.is_idle and rule.is_idle(obj),
            (meta.labels(obj), obj.get("spec")) if key.group_kind in self._selected else None,
        )

    def _placing(self, key: Key, obj: Obj) -> object:
        """All that a plan takes from an original, apart from its checks and its copy's content."""
        rules, rule, labels = self._rules, self._rules.kind(key), meta.labels(obj)
        mapping = self._copies.mapping
        return (
            self._outline(key, obj),
            rules.why_local(obj),
            rules.root_labels & labels.keys(),
            rule.anchor is Anchor.CLUSTER and self._selector.matches(labels),
            rule.node_names and paths.find(obj, rule.node_names),
            rule.release and rule.release(obj),
            rule.scopes and list(rule.scopes(obj)),
            rules.is_undescribed(key.group_kind) and list(conventions.mentions(obj)),
            mapping.namespaces and list(leftover_namespaces(obj, mapping, rules)),
            [link for each in rule.stored_versions for link in each.of.links(obj)],
        )

    def _findings(self, checked: list[Key]) -> list[Finding]:
        reviews = (each.review(self._view) for each in self._rules.providers if each.review)
        return [each for found in (*reviews, *map(self._check, checked)) for each in found]

    def _check(self, key: Key) -> list[Finding]:
        check, view = self._rules.kind(key).check, self._view
        if check is None or self._fates.of[key] is Fate.STAY:
            return []
        view.looked_at = set()
        found = list(check(view.get(key) or {}, view))
        for each in view.looked_at:
            self._checked_by[each].add(key)
        return found
