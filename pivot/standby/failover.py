"""`failover`: makes a standby the manager. Nothing here ever starts by itself."""

from dataclasses import dataclass, replace

from pivot.api.controls import Controls
from pivot.api.failures import FindingsError
from pivot.api.options import FleetOptions, contradiction
from pivot.api.results import JSON_VERSION, Result
from pivot.api.specs import FailoverSpec, MoveSpec, PlanSpec
from pivot.cluster import probing
from pivot.durations import show_duration
from pivot.errors import PivotError, RefusedError, UsageError
from pivot.kube import Access
from pivot.move import moving
from pivot.move.handover import ONCE_THE_TARGET_RUNS, UNTIL_THE_TARGET_RUNS, Row
from pivot.move.planning import PlanResult, plan_move
from pivot.move.results import MoveResult, Outcome
from pivot.objects.findings import Finding
from pivot.objects.keys import Obj
from pivot.plan.steps import Phase, Stage
from pivot.standby.source_down import SourceDownResult, fail_over_without_source
from pivot.standby.source_phase import keep_as_standby
from pivot.state.epochs import Transfer
from pivot.state.records import FAILOVER, State

# A planned failover is a move with one more row, which leaves the next little to retire.
_BECOME_THE_STANDBY = Row(
    stage=Stage.RETIREMENT,
    phase=Phase.RETIRE,
    summary="Keep the originals, paused, as the new standby.",
    due_in=State.RELEASED,
    run=keep_as_standby,
)
_PLANNED = moving.Variant(
    operation=FAILOVER,
    phases=(*UNTIL_THE_TARGET_RUNS, _BECOME_THE_STANDBY, *ONCE_THE_TARGET_RUNS),
)


@dataclass(frozen=True)
class PlannedFailoverResult(Result):
    handover: MoveResult

    def to_json(self) -> Obj:
        record, is_new = self.handover.record, self.handover.outcome is Outcome.MOVED
        handed = map(Transfer.from_json, record.transfers if record else ())
        return self.handover.to_json() | {
            "outcome": "failed-over" if is_new else "already-failed-over",
            "planned": True,
            "ready": True,
            "released": [each.target.to_json() for each in handed],
            "heldBack": [],
        }


@dataclass(frozen=True)
class PlannedFailoverCheck(Result):
    """The dry run of a planned failover."""

    planned: PlanResult

    @property
    def failures(self) -> list[Finding]:
        return self.planned.failures

    @property
    def exit_code(self) -> int:
        return self.planned.exit_code

    def to_json(self) -> Obj:
        plan = self.planned.plan
        _, prune = plan.prune_steps()
        steps = (*plan.namespace_steps(), *prune, *plan.write_steps(frozen=True, after=prune))
        return {
            "version": JSON_VERSION,
            "source": self.planned.source,
            "target": self.planned.target,
            "counts": plan.fates.counts(),
            "findings": [finding.to_json() for finding in plan.findings],
            "outcome": "checked",
            "planned": True,
            "ready": not self.failures,
            "behind": len({step.key for step in steps}),
        }


FailoverResult = PlannedFailoverResult | PlannedFailoverCheck | SourceDownResult


async def failover(spec: FailoverSpec, controls: Controls) -> FailoverResult:
    fleet, options = spec.fleet, spec.handover
    fleet.require_target("Give the standby's cluster with --to-kubeconfig.")
    if options.wave_size:
        raise UsageError(
            "A failover does not take --wave-size.", "Fail Clusters over in turn, with --cluster."
        )
    fleet.refuse_translation()
    if spec.source_is_down and options.suspend_gitops:
        raise contradiction("--suspend-gitops", "--source-is-down")
    if spec.source_is_down:
        return await fail_over_without_source(spec, controls)
    if spec.max_age is not None:
        raise UsageError(
            "--max-age is for a source that is down.",
            "Leave it out: a live source is synced first.",
        )
    # A run that has committed can be finished without the source.
    if not options.resume_since:
        with controls.stop.watching():
            if not await probing.answers(fleet.kubeconfigs.source, fleet.limits, controls):
                raise await _unreachable(fleet, controls)
    if spec.dry_run:
        planning = PlanSpec(fleet=fleet, handover=options)
        return PlannedFailoverCheck(await plan_move(planning, controls, operation=FAILOVER))
    handover = MoveSpec(fleet=fleet, handover=options)
    return PlannedFailoverResult(await moving.move(handover, controls, variant=_PLANNED))


async def _unreachable(fleet: FleetOptions, controls: Controls) -> RefusedError:
    alone = replace(fleet, kubeconfigs=replace(fleet.kubeconfigs, source=Access()))
    try:
        checked = await fail_over_without_source(FailoverSpec(fleet=alone, dry_run=True), controls)
        state = "No sync to the standby has ever finished."
        if checked.age is not None:
            state = f"The standby is {show_duration(checked.age)} old."
    except FindingsError as error:
        state = " ".join(f"Besides, {each.message}." for each in error.findings)
    except PivotError as error:
        state = error.cause
    return RefusedError(
        f"The source does not answer, so pivot cannot pause it. {state}",
        "The source may be cut off but still running. Disconnect it from the BMC and "
        "provisioning networks, then add --source-is-down.",
    )
