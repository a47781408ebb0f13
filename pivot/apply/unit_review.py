"""Asks who manages each unit of a sync or a move, and what that means for the standby's copies."""

from collections.abc import Iterator, Mapping, Set
from dataclasses import replace
from functools import cached_property, partial

from pivot.apply.request import Request
from pivot.graph.fates import Fate, Fates
from pivot.graph.model import TARGET, ClusterGraph
from pivot.objects import marks, meta
from pivot.objects.findings import Finding
from pivot.objects.keys import Key, Obj
from pivot.objects.resources import Catalog
from pivot.plan import checks, epochs, ownership, standby, unstoppable
from pivot.plan.baselines import Baselines
from pivot.plan.copies import OwnedCopies
from pivot.plan.epochs import Epoch
from pivot.plan.ownership import Action, Answer, Command, Decision, Evidence
from pivot.providers.model import Anchor
from pivot.state.evidence import ClusterState


class UnitReview:
    def __init__(
        self,
        request: Request,
        owned: OwnedCopies,
        fates: Fates,
        states: tuple[ClusterState, ClusterState],
        objects: Mapping[Key, Obj],
        catalog: Catalog,
    ) -> None:
        """`objects` and `catalog` are the target's."""
        self._request = request
        self._owned = owned
        self._fates = fates
        self._rules = fates.graph.rules
        self._rename = request.mapping.key
        self._catalog = catalog
        # The run that a move has under way. A sync's marks bear the standby's id.
        self._run = frozenset() if marks.is_standby(owned.run) else frozenset({owned.run})
        self._source, self._target = (state.without_runs(self._run) for state in states)
        self._record = next((s for s in self._target.standbys if s.id in owned.runs), None)
        data = self._record.data.unstoppable if self._record else ()
        self._objects = unstoppable.with_data(objects, data) if data else objects
        self._unfinished = {record.id for record in self._source.runs if not record.state.finished}
        self._overtaken = {record.id for record in self._target.runs if record.overtaken}
        self._units = set(epochs.units(fates.graph, fates.anchors))
        # By the source's key: each selected Cluster and host.
        self.decisions = self._decide_selected()
        # Likewise: the standby's other Clusters and spares.
        self._others = {key: self._decide(key) for key in self._standby_units()}

    def findings(self) -> Iterator[Finding]:
        remedy, selection = self._request.commands.remedy, self._request.selection
        recorded = self._record.units.keys() if self._record else set()
        going = map(self._rename, self._units & self.decisions.keys())
        yield from epochs.review_size({*recorded, *going})
        for key, decision in self.decisions.items():
            # The run that has paused it may yet finish, which `--wait` waits for.
            run = marks.paused_by(self._fates.graph.objects[key]) or ""
            in_a_run = decision.check is ownership.SOURCE_IS_STANDBY and run in self._unfinished
            if in_a_run:
                yield checks.HELD_BY_ANOTHER_RUN.on(key, f"{marks.describe_run(run)} has paused it")
            elif finding := decision.finding(key, remedy):
                yield finding
        for key, decision in self._others.items():
            in_view = not selection.narrowed or key.name in selection.clusters
            gone = key not in self._fates.of and selection.covers(key.namespace)
            if gone and in_view and (why := decision.finding(key, remedy)):
                yield checks.SKIPPED.on(key, str(why), remedy=why.remedy)

    @property
    def baselines(self) -> Baselines:
        return self._record.data.baselines if self._record else {}

    def once_managed(self) -> set[Key]:
        """By the target's key: what it ran until a fence, and no sync has written since."""
        if self._record is None:
            return set()
        adopted, epochs_here = self._record.data.adopted, self._target.epochs
        fenced = [
            key
            for key, unit in self._record.units.items()
            if not unit.synced_at
            and key in self._objects
            and (uid := meta.uid(self._objects[key])) in adopted
            and key in epochs_here
            and uid in epochs_here[key].lineage
        ]
        if not fenced:
            return set()
        synced = standby.used_by(
            self.graph, (k for k, u in self._record.units.items() if u.synced_at)
        )
        return {
            key
            for key in standby.used_by(self.graph, fenced) - synced
            if meta.uid(self._objects[key]) in adopted and self.owned.covers(self._objects[key])
        }

    def has_more_than(self, keys: Set[Key]) -> bool:
        """Whether the standby has copies or data besides these."""
        return any(
            key not in keys and (unstoppable.is_data(obj) or self.owned.covers(obj))
            for key, obj in self._objects.items()
        )

    @cached_property
    def notes(self) -> dict[Key, Epoch]:
        return {
            self._rename(key): note
            for key, each in (self._others | self.decisions).items()
            if each.leaves_it and (note := ownership.note(each.source, each.target))
        }

    @cached_property
    def spared(self) -> set[Key]:
        """By the target's key: what the copies that are left as they are still need."""
        everything = self._others | self.decisions
        left = {key for key, each in everything.items() if each.leaves_it}
        if any(everything[key].answer is Answer.UNRELATED for key in left):
            # What a rebuilt source lacks, it may never have been given back.
            left |= self._others.keys()
        copies = [self._rename(key) for key in left if everything[key].target.in_standby]
        return {
            key
            for key in (standby.used_by(self.graph, copies) if copies else ())
            if (original := self._originals.get(key)) is None
            or self._owned.origin(self._objects[key]) != meta.uid(original)
        }

    @cached_property
    def adopted(self) -> dict[str, str]:
        """By UID: paused copies that another standby's record has, or none does."""
        if self._request.command is not Command.SYNC:
            return {}
        going = {self._rename(key): d for key, d in self.decisions.items() if not d.leaves_it}
        roots = [
            there
            for key in self._units
            if (there := self._rename(key)) in going and self._needs_adopting(there, going[there])
        ]
        loose = list(filter(self._is_loose_copy, self._originals))
        if not (roots or loose):
            return {}
        graph = self.graph
        others = set(graph.where(lambda rule: rule.anchor)) - graph.parts(going)
        live = [key for key in others if self._there(key).active]
        certain = self._target.certain_copies(graph)
        found = standby.free_to_take(graph, {*roots, *loose}, live, certain)
        found -= graph.parts(others) | self.spared
        replaced = graph.parts(key for key in roots if going[key].answer is Answer.UNRELATED)
        # With no original, a copy is adopted in order to be pruned.
        origins = {key: meta.uid(self._originals[key]) for key in found & self._originals.keys()}
        return {
            meta.uid(graph.objects[key]): "" if key in replaced else origins.get(key, "")
            for key in found
            if self._may_adopt(key)
        }

    @cached_property
    def owned(self) -> OwnedCopies:
        """With what is adopted, and without the copies that must not be replaced."""
        owned = self._owned
        kept = {meta.uid(self._objects[key]) for key in self.spared if key in self._originals}
        if not (self.adopted or kept):
            return owned
        adopted = {uid: origin for uid, origin in owned.adopted.items() if uid not in kept}
        released = owned.released.difference(self.adopted) | kept
        return replace(owned, adopted=adopted | self.adopted, released=released)

    @cached_property
    def graph(self) -> ClusterGraph:
        """The target, with what its standby keeps as data."""
        return ClusterGraph(self._rules, TARGET, self._objects, self._catalog)

    @cached_property
    def _originals(self) -> dict[Key, Obj]:
        """By the target's key."""
        objects = self._fates.graph.objects
        return {self._rename(key): objects[key] for key in self._fates.carried}

    def _decide_selected(self) -> dict[Key, Decision]:
        fates = self._fates
        anchors = fates.graph.where(lambda rule: rule.anchor)
        selected = [key for key in anchors if fates.of[key] is Fate.MOVE]
        found = {key: self._decide(key) for key in selected if key in self._units}
        for key in selected:
            if key not in found:
                found[key] = self._decide_host(key, [found.get(a) for a in fates.anchors[key]])
        return found

    def _decide(self, key: Key) -> Decision:
        decision = self._act(key, *self._evidence(key))
        only = self._request.only
        if only in (None, self._rules.kind(key).anchor) or key in self._fates.anchors:
            return decision
        if only is Anchor.CLUSTER and decision.action is not Action.GO:
            return decision
        return replace(decision, action=Action.SKIP, check=None)

    def _decide_host(self, key: Key, clusters: list[Decision | None]) -> Decision:
        """A host shares its Cluster's answer, unless its own copy was unpaused or is another's."""
        source, target = self._evidence(key)
        shared = Decision(Answer.SOURCE, Action.GO, source, target)
        is_copy = target.in_standby or (target.uid and not target.active)
        if not is_copy or any(each and each.leaves_it for each in clusters):
            return shared
        own = self._act(key, *(replace(e, epoch=None, copy_epoch=0) for e in (source, target)))
        # After its Cluster has changed hands twice, nothing relates a host to its copy.
        direct = all(each and each.source.uid in each.target.origins for each in clusters)
        if own.answer is Answer.BOTH or (own.answer is Answer.UNRELATED and direct):
            return replace(own, source=source, target=target)
        return shared

    def _act(self, key: Key, source: Evidence, target: Evidence) -> Decision:
        command = self._request.command
        assert command is not None
        # Unfinished runs are refused by the namespace, whether or not it has a unit.
        source, target = source.without_runs(), target.without_runs()
        if command is Command.SYNC:
            # It only reads the source, and may have no right to its records.
            source = replace(source, readable=True)
        allows = partial(self._request.allowances.allows, key=key)
        return ownership.act(command, source, target, allows)

    def _evidence(self, key: Key) -> tuple[Evidence, Evidence]:
        original = self._fates.graph.objects.get(key)
        return (
            self._source.evidence(key, original, self._rules, self._run),
            self._there(self._rename(key)),
        )

    def _there(self, key: Key) -> Evidence:
        obj = self._objects.get(key)
        mark = obj and marks.copy_mark(obj)
        unrecorded = (
            obj and unstoppable.is_data(obj) and self._record and key not in self._record.units
        )
        if unrecorded or (mark and mark.run in self._run):
            obj = None
        return self._target.evidence(key, obj, self._rules)

    def _standby_units(self) -> Iterator[Key]:
        """By the source's key. A spare that a Cluster has since taken is no unit any more."""
        if self._record is None:
            return
        back = {new: old for old, new in self._request.mapping.namespaces.items()}
        for there, obj in self._objects.items():
            is_unit = (
                there in self._record.units or self._rules.kind(there).anchor is Anchor.CLUSTER
            )
            if is_unit and self._record.owns(there, obj):
                key = there._replace(namespace=back.get(there.namespace, there.namespace))
                if key not in self.decisions and (key in self._units or key not in self._fates.of):
                    yield key

    def _needs_adopting(self, key: Key, decision: Decision) -> bool:
        obj = self._objects.get(key)
        if obj is None or decision.target.active:
            return False
        if decision.answer is Answer.UNRELATED:
            return not self._owned.covers(obj)
        return self._owned.origin(obj) != decision.source.uid

    def _is_loose_copy(self, key: Key) -> bool:
        """Such as a class that no Cluster uses."""
        obj = self._objects.get(key)
        return bool(
            obj
            and (mark := marks.copy_mark(obj))
            and (marks.is_standby(mark.run) or mark.run in self._overtaken)
            and mark.run not in self._owned.runs
            and meta.uid(obj) not in self._owned.adopted
            and not self._rules.kind(key).anchor
            and _share_an_original(obj, self._originals[key])
        )

    def _may_adopt(self, key: Key) -> bool:
        """Whether the object is pivot's, and nothing runs it."""
        obj, original = self._objects[key], self._originals.get(key)
        if key in self.graph.unstoppable or (
            self._rules.kind(key).pause and self._there(key).active
        ):
            return False
        marked = marks.copy_mark(obj) or self._target.standby_with(key, obj)
        return bool(marked or (original and _share_an_original(obj, original)))


def _share_an_original(one: Obj, other: Obj) -> bool:
    def uids(obj: Obj) -> set[str]:
        mark = marks.copy_mark(obj)
        return {meta.uid(obj), mark.source_uid if mark else ""} - {""}

    return not uids(one).isdisjoint(uids(other))
