"""The story of a move: its phases, in order. `pivot plan` prints this table, and `move` runs it.

Before the table, `checking.py` has read both clusters and found nothing against the move. Until
the commit the way out is back, by a rollback. After it the way out is forward, by running the
command again: each row names the state of the run's record in which it is due, so a run that is
resumed enters the table where it stopped. Every phase is safe to repeat.

A failover and a restore run the same table, less the rows that they have no source for.
"""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import groupby

from pivot.api.events import PhaseStarted
from pivot.move.phases import (
    commit,
    copying,
    health,
    hooks,
    pausing,
    retirement,
    suspending,
    unpause,
)
from pivot.move.phases.model import Handover
from pivot.objects.bulk import in_bulk
from pivot.plan.document import PlannedPhase
from pivot.plan.hooks import Point
from pivot.plan.previews import Conditions, Preview
from pivot.plan.steps import Dag, Phase, Stage
from pivot.state.records import State


@dataclass(frozen=True, kw_only=True)
class Row:
    stage: Stage
    # None for pivot's own housekeeping, which neither a plan nor the progress shows.
    phase: Phase | None = None
    summary: str = ""
    due_in: State = State.OPEN
    when: Callable[[Conditions], bool] = lambda _: True
    run: Callable[[Handover], Awaitable[None]]
    # Every write of `run` to the fleet.
    steps: Callable[[Preview], list[Dag]] = lambda _: []
    # A request to stop waits for these rows: stopping between them leaves the fleet unmanaged.
    uninterrupted: bool = False


UNTIL_THE_TARGET_RUNS = (
    Row(
        stage=Stage.STAGING,
        phase=Phase.SUSPEND,
        summary="Suspend the GitOps objects that track the fleet, parents first.",
        when=lambda given: given.suspends_gitops,
        run=suspending.suspend,
        steps=Preview.suspend,
    ),
    Row(
        stage=Stage.STAGING,
        phase=Phase.COPY,
        summary="Make paused copies on the target, and catch up once.",
        when=lambda given: given.stages,
        run=copying.stage,
        steps=Preview.staging,
    ),
    Row(stage=Stage.STAGING, when=lambda given: given.copies, run=commit.prepare),
    Row(
        stage=Stage.STAGING,
        phase=Phase.HOOKS,
        summary="Call the hooks that come first. A failure rolls back.",
        when=lambda given: (
            given.copies
            and (Point.BEFORE_PAUSE if given.live_source else Point.SOURCE_DOWN) in given.hooks
        ),
        run=hooks.before_pause,
    ),
    Row(
        stage=Stage.FREEZE,
        phase=Phase.PAUSE,
        summary="Detach the hosts, so that the source no longer controls their power.",
        when=lambda given: given.live_source and given.detaches,
        run=pausing.detach,
        steps=Preview.detach,
    ),
    Row(
        stage=Stage.FREEZE,
        phase=Phase.PAUSE,
        summary="Pause the source, and wait until its controllers are quiet.",
        when=lambda given: given.live_source,
        run=pausing.pause,
        steps=Preview.pause,
    ),
    Row(
        stage=Stage.FREEZE,
        phase=Phase.COPY,
        summary="Make the copies that are still missing.",
        when=lambda given: given.copies and (given.has_unstoppable or not given.stages),
        run=copying.copy_the_rest,
        steps=Preview.copy,
    ),
    Row(
        stage=Stage.FREEZE,
        phase=Phase.VERIFY,
        summary="Read both clusters again, and carry over what has changed.",
        when=lambda given: given.copies,
        run=copying.verify,
    ),
    Row(
        stage=Stage.FREEZE,
        phase=Phase.HOOKS,
        summary="Call the before-commit hooks, and verify again. A failure rolls back.",
        when=lambda given: given.copies and Point.BEFORE_COMMIT in given.hooks,
        run=hooks.before_commit,
    ),
    Row(
        stage=Stage.FREEZE,
        phase=Phase.COMMIT,
        summary="Point what stays on the target at the translated copies.",
        when=lambda given: given.translates,
        run=commit.relink,
        steps=Preview.relink,
        uninterrupted=True,
    ),
    Row(
        stage=Stage.FREEZE,
        phase=Phase.COMMIT,
        summary="Record that the target has the fleet. No rollback from here on.",
        run=commit.commit,
        uninterrupted=True,
    ),
    Row(
        stage=Stage.FREEZE,
        phase=Phase.UNPAUSE,
        summary="Unpause the copies, hosts before their Cluster.",
        due_in=State.COMMITTED,
        run=unpause.unpause,
        steps=Preview.unpause,
        uninterrupted=True,
    ),
    Row(
        stage=Stage.RETIREMENT,
        phase=Phase.HOOKS,
        summary="Call the after-unpause hooks. A failure is reported at the end.",
        due_in=State.RELEASED,
        when=lambda given: Point.AFTER_UNPAUSE in given.hooks,
        run=hooks.after_unpause,
    ),
)

ONCE_THE_TARGET_RUNS = (
    Row(
        stage=Stage.RETIREMENT,
        phase=Phase.RETIRE,
        summary="Delete the originals, unless they have changed since the commit.",
        due_in=State.RELEASED,
        when=lambda given: given.live_source,
        run=retirement.retire,
        steps=Preview.retire,
    ),
    Row(stage=Stage.RETIREMENT, due_in=State.RELEASED, run=commit.finish),
    Row(stage=Stage.RETIREMENT, due_in=State.DONE, run=hooks.report),
    Row(
        stage=Stage.RETIREMENT,
        phase=Phase.HEALTH,
        summary="Wait until the target's controllers have taken over.",
        due_in=State.DONE,
        when=lambda given: given.waits_for_health,
        run=health.wait,
    ),
)

PHASES = (*UNTIL_THE_TARGET_RUNS, *ONCE_THE_TARGET_RUNS)


async def run_phases(handover: Handover, table: Sequence[Row] = PHASES) -> None:
    controls, conditions = handover.clusters.controls, handover.conditions()
    rows = (row for row in table if row.when(conditions))
    shown: Phase | None = None
    for uninterrupted, group in groupby(rows, lambda row: row.uninterrupted):
        with controls.stop.deferred() if uninterrupted else nullcontext():
            for row in group:
                if row.due_in is not handover.journal.record.state:
                    continue
                if row.due_in is State.OPEN:
                    controls.stop.check()
                if row.phase and row.phase is not shown:
                    controls.listener(PhaseStarted(shown := row.phase))
                await row.run(handover)


@in_bulk()
def preview_phases(preview: Preview) -> list[PlannedPhase]:
    return [
        PlannedPhase(row.stage, row.phase, row.summary, row.steps(preview))
        for row in PHASES
        if row.phase and row.when(preview.conditions)
    ]
