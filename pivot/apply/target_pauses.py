"""Pauses what the target already runs, for as long as it could act on a paused Cluster's copy."""

import trio

from pivot.api.failures import FindingsError
from pivot.apply import pausing
from pivot.apply.walker import Walker
from pivot.cluster.live import LiveCluster
from pivot.graph.model import TARGET
from pivot.objects import marks
from pivot.plan import pauses
from pivot.plan.copies import Copies, OwnedCopies
from pivot.plan.steps import Action, Phase, unordered
from pivot.providers.rules import Rules

# A target may have no controller running, so its silence is no error.
_PATIENCE_SECONDS, _POLL_SECONDS = 10.0, 0.2


async def pause(target: LiveCluster, copies: Copies, walker: Walker) -> None:
    rules, run, keys = copies.rules, copies.owned.run, pauses.to_pause_on_target(copies)
    dag = unordered(Phase.COPY, Action.PAUSE, TARGET, keys)
    if failed := await walker.run(dag, lambda step: pausing.pause(target, rules, step.key, run)):
        raise FindingsError("Objects that the target already has could not be paused.", failed)
    objects = target.inventory.objects
    with trio.move_on_after(_PATIENCE_SECONDS):
        while keys := [k for k in keys if k in objects and rules.unacknowledged(objects[k])]:
            await walker.stop.sleep(_POLL_SECONDS)
            await target.inventory.refresh(keys)


async def unpause(target: LiveCluster, rules: Rules, owned: OwnedCopies, walker: Walker) -> None:
    """Those that this run has paused, as of the latest reading."""
    keys = (
        key
        for key, obj in target.inventory.objects.items()
        if rules.kind(key).ignores_cluster_pause
        and marks.paused_by(obj) in owned.runs
        and not owned.covers(obj)
    )
    if failed := await walker.run(
        unordered(Phase.COPY, Action.UNPAUSE, TARGET, keys),
        lambda step: pausing.unpause(target, rules, step.key, owned.runs),
        persist=True,
    ):
        raise FindingsError("Objects that the target already had are still paused.", failed)
