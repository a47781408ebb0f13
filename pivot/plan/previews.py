"""The steps that each phase of a move will take, as far as one reading can tell."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from pivot.graph.fates import Fate
from pivot.graph.model import TARGET
from pivot.objects.keys import Key
from pivot.plan import detaching, exemptions, pauses
from pivot.plan.copies import CopyState
from pivot.plan.hooks import Point
from pivot.plan.model import Plan
from pivot.plan.removals import plan_removal
from pivot.plan.steps import Action, Dag, Phase, Step, in_order, unordered


@dataclass(frozen=True, slots=True, kw_only=True)
class Conditions:
    """All that decides which phases a handover has."""

    # False where the objects come from files, or the source is down.
    live_source: bool = True
    # False where there is nothing to copy from, and a standby's copies are used as they are.
    copies: bool = True
    stages: bool = True
    detaches: bool = False
    translates: bool = False
    has_unstoppable: bool = False
    waits_for_health: bool = False
    suspends_gitops: bool = False
    # Where it has hooks.
    hooks: frozenset[Point] = frozenset()


@dataclass(frozen=True)
class Preview:
    """Each method gives the steps of one phase, in groups that run one after the other."""

    plan: Plan
    conditions: Conditions
    # What a translation edits on the target, besides the copies.
    relinked: Sequence[Key] = ()
    # What on the target has a label that must hold a copy's UID.
    relabelled: Sequence[Key] = ()
    # By the cluster's name: the GitOps objects to suspend, parents first.
    suspended: Mapping[str, Sequence[Key]] = field(default_factory=dict)

    def suspend(self) -> list[Dag]:
        return [in_order(Phase.SUSPEND, Action.SUSPEND, *each) for each in self.suspended.items()]

    def staging(self) -> list[Dag]:
        return self._copying(self._staged)

    def detach(self) -> list[Dag]:
        return [detaching.plan_detach(self.plan.fates)]

    def pause(self) -> list[Dag]:
        return [pauses.plan_pause(self.plan.fates)]

    def copy(self) -> list[Dag]:
        if self.conditions.stages:
            return [_rest(self._writes, self._staged, self.plan)]
        return self._copying(self._writes)

    def relink(self) -> list[Dag]:
        return [unordered(Phase.COMMIT, Action.RELINK, TARGET, self.relinked)]

    def unpause(self) -> list[Dag]:
        fates, copies = self.plan.fates, self.plan.copies
        graph, rules = fates.graph, fates.graph.rules
        # What its user has paused stays paused, in either cluster.
        paused = [
            key
            for key in pauses.pausable(fates)
            if not rules.is_paused(rules.without_pause(graph.objects[key]))
        ]
        copied = [
            key
            for key in paused
            if key in fates.carried
            and copies.state(copies.mapping.key(key)) is not CopyState.FOREIGN
        ]
        kept = [key for key in paused if fates.of[key] is Fate.COPY and self.conditions.live_source]

        def on_target(step: Step) -> Step:
            return step._replace(cluster=TARGET, key=copies.mapping.key(step.key))

        ranked = pauses.ranked(graph, copied, Phase.UNPAUSE, Action.UNPAUSE)
        return [
            {on_target(step): set(map(on_target, after)) for step, after in ranked.items()},
            pauses.ranked(graph, kept, Phase.UNPAUSE, Action.UNPAUSE),
            unordered(Phase.UNPAUSE, Action.END_EXEMPTION, TARGET, self._exempt()),
            unordered(Phase.UNPAUSE, Action.RELINK, TARGET, self.relabelled),
            unordered(Phase.UNPAUSE, Action.UNMARK, TARGET, self.relinked),
        ]

    def retire(self) -> list[Dag]:
        fates = self.plan.fates
        doomed = set(fates.having(Fate.MOVE, Fate.DROP))
        return [plan_removal(fates.graph, doomed, fates.anchors, Phase.RETIRE)]

    def _copying(self, writes: Dag) -> list[Dag]:
        meanwhile = pauses.to_pause_on_target(self.plan.copies)
        return [
            self.plan.namespace_steps(),
            unordered(Phase.COPY, Action.PAUSE, TARGET, meanwhile),
            self._prune,
            writes,
            unordered(Phase.COPY, Action.UNPAUSE, TARGET, meanwhile),
        ]

    def _exempt(self) -> list[Key]:
        copies = self.plan.copies
        if not copies.owned.standby:
            return []
        return [
            key
            for key in copies.sources
            if exemptions.is_exempt(
                copies.target[key] if copies.state(key) is CopyState.FOREIGN else copies.wanted(key)
            )
        ]

    @cached_property
    def _prune(self) -> Dag:
        return self.plan.prune_steps()[1]

    @cached_property
    def _writes(self) -> Dag:
        return self.plan.write_steps(frozen=True, after=self._prune)

    @cached_property
    def _staged(self) -> Dag:
        if not self.plan.fates.unstoppable:
            return self._writes
        return self.plan.write_steps(frozen=False, after=self._prune)


def _rest(writes: Dag, staged: Dag, plan: Plan) -> Dag:
    """What staging leaves: unstoppable objects, and the owner references that name them."""
    late = {
        step: {other for other in after if other not in staged}
        for step, after in writes.items()
        if step not in staged
    }
    copies, graph = plan.copies, plan.fates.graph
    for created in [step for step in late if step.action is Action.CREATE]:
        for dependent in graph.dependents(copies.sources[created.key]):
            key = copies.mapping.key(dependent)
            if Step(Phase.COPY, Action.CREATE, TARGET, key) in staged:
                late.setdefault(Step(Phase.COPY, Action.LINK, TARGET, key), set()).add(created)
    return late
