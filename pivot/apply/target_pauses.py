"""Objects that the target already runs, and that would act on a paused copy of a cluster."""

import trio

from pivot.api.failures import FindingsError
from pivot.apply import pausing
from pivot.apply.walker import Walker
from pivot.cluster.live import Site
from pivot.graph.model import TARGET
from pivot.objects import marks
from pivot.objects.keys import Key
from pivot.plan.copies import Claim, Copies, Standing
from pivot.plan.steps import Action, Dag, Phase, Step
from pivot.providers.rules import Rules

# A target may have no controller running, so its silence is no error.
_PATIENCE_SECONDS, _POLL_SECONDS = 10.0, 0.2


async def hold_for_copying(target: Site, copies: Copies, walker: Walker) -> None:
    """Pause them if a cluster is about to be created or pruned."""
    rules = copies.rules
    keys = [
        key
        for key in copies.sources
        if rules.kind(key).onlooker and copies.standing(key) is Standing.FOREIGN
    ]
    if keys and any(
        copies.standing(key) in (Standing.MISSING, Standing.STALE)
        for key in {*copies.sources, *copies.target}
        if rules.kind(key).anchor or rules.kind(key).outlives_anchor
    ):
        await _hold(target, rules, keys, copies.claim.run, walker)


async def release(target: Site, rules: Rules, claim: Claim, walker: Walker) -> None:
    """Unpause those that this run holds, as of the latest reading."""
    dag: Dag = {
        Step(Phase.COPY, Action.UNPAUSE, TARGET, key): set()
        for key, obj in target.inventory.objects.items()
        if rules.kind(key).onlooker and marks.held_by(obj) in claim.runs and not claim.covers(obj)
    }
    if dag and (
        failed := await walker.run(
            dag, lambda step: pausing.unpause(target, rules, step.key, claim.runs), persist=True
        )
    ):
        raise FindingsError("Objects that the target already had are still paused.", failed)


async def _hold(target: Site, rules: Rules, keys: list[Key], run: str, walker: Walker) -> None:
    dag: Dag = {Step(Phase.COPY, Action.PAUSE, TARGET, key): set() for key in keys}
    if failed := await walker.run(dag, lambda step: pausing.pause(target, rules, step.key, run)):
        raise FindingsError("Objects that the target already has could not be paused.", failed)
    objects = target.inventory.objects
    with trio.move_on_after(_PATIENCE_SECONDS):
        while keys := [k for k in keys if k in objects and rules.unacknowledged(objects[k])]:
            await walker.stop.sleep(_POLL_SECONDS)
            await target.inventory.refresh(keys)
