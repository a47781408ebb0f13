"""Objects that the target already runs, and that would act on a paused copy of a cluster."""

import trio

from pivot.api.failures import FindingsError
from pivot.apply import pausing
from pivot.apply.walker import Walker
from pivot.cluster.live import LiveCluster
from pivot.graph.model import TARGET
from pivot.objects import marks
from pivot.objects.keys import Key
from pivot.plan.copies import Copies, CopyState, OwnedCopies
from pivot.plan.steps import Action, Dag, Phase, Step
from pivot.providers.rules import Rules

# A target may have no controller running, so its silence is no error.
_PATIENCE_SECONDS, _POLL_SECONDS = 10.0, 0.2


async def pause_for_copying(target: LiveCluster, copies: Copies, walker: Walker) -> None:
    """Pause them if a cluster is about to be created or pruned."""
    rules = copies.rules
    keys = [
        key
        for key in copies.sources
        if rules.kind(key).ignores_cluster_pause and copies.state(key) is CopyState.FOREIGN
    ]
    if keys and any(
        copies.state(key) in (CopyState.MISSING, CopyState.STALE)
        for key in {*copies.sources, *copies.target}
        if rules.kind(key).anchor or rules.kind(key).outlives_anchor
    ):
        await _hold(target, rules, keys, copies.owned.run, walker)


async def release(target: LiveCluster, rules: Rules, owned: OwnedCopies, walker: Walker) -> None:
    """Unpause those that this run holds, as of the latest reading."""
    dag: Dag = {
        Step(Phase.COPY, Action.UNPAUSE, TARGET, key): set()
        for key, obj in target.inventory.objects.items()
        if rules.kind(key).ignores_cluster_pause
        and marks.paused_by(obj) in owned.runs
        and not owned.covers(obj)
    }
    if dag and (
        failed := await walker.run(
            dag, lambda step: pausing.unpause(target, rules, step.key, owned.runs), persist=True
        )
    ):
        raise FindingsError("Objects that the target already had are still paused.", failed)


async def _hold(
    target: LiveCluster, rules: Rules, keys: list[Key], run: str, walker: Walker
) -> None:
    dag: Dag = {Step(Phase.COPY, Action.PAUSE, TARGET, key): set() for key in keys}
    if failed := await walker.run(dag, lambda step: pausing.pause(target, rules, step.key, run)):
        raise FindingsError("Objects that the target already has could not be paused.", failed)
    objects = target.inventory.objects
    with trio.move_on_after(_PATIENCE_SECONDS):
        while keys := [k for k in keys if k in objects and rules.unacknowledged(objects[k])]:
            await walker.stop.sleep(_POLL_SECONDS)
            await target.inventory.refresh(keys)
