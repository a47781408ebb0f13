"""`failover`: makes a standby the manager. Nothing here ever starts by itself."""

from dataclasses import replace

from pivot.api.controls import Controls
from pivot.api.failures import FindingsError
from pivot.api.specs import MoveOptions, TakeoverOptions
from pivot.durations import show_duration
from pivot.errors import PivotError, RefusedError, UsageError
from pivot.kube import Access
from pivot.move import moving, planning, probing
from pivot.move.reports import Outcome
from pivot.objects.keys import Obj
from pivot.standby.source_down import take_over
from pivot.standby.stepping_down import step_down


async def failover(options: MoveOptions, taking: TakeoverOptions, controls: Controls) -> Obj:
    """Returns the report. In a dry run its `ready` says whether the failover would go through."""
    if options.clusters.target is None:
        raise UsageError("No target is given.", "Give the standby's cluster with --to-kubeconfig.")
    if options.wave_size:
        raise UsageError(
            "A failover does not take --wave-size.", "Fail clusters over in turn, with --cluster."
        )
    if taking.source_is_down:
        return (await take_over(options, taking, controls)).to_json()
    if taking.max_age is not None:
        raise UsageError(
            "--max-age is for a source that is down.", "A live source is synced first."
        )
    # A run that has committed can be finished without the source.
    if not options.resume_since:
        with controls.stop.watching():
            if not await probing.answers(options, controls):
                raise await _unreachable(options, controls)
    options = replace(options, keep_source=True)
    if taking.dry_run:
        plan = (await planning.plan(options, controls)).document
        behind = {
            tuple(step["object"].values())
            for step in plan["steps"]
            if step["phase"] in ("copy", "restore")
        }
        kept = ("version", "source", "target", "counts", "findings")
        return {name: plan[name] for name in kept} | {
            "outcome": "checked",
            "planned": True,
            "ready": not plan["refused"],
            "behind": len(behind),
        }
    report = await moving.move(options, controls, extra=moving.ExtraPhases(step_down=step_down))
    outcome = "failed-over" if report.outcome is Outcome.MOVED else "already-failed-over"
    handed = report.record.transfers if report.record else []
    released = [
        dict(zip(("group", "kind", "namespace", "name"), row[2], strict=True)) for row in handed
    ]
    return report.to_json() | {
        "outcome": outcome,
        "planned": True,
        "ready": True,
        "released": released,
        "heldBack": [],
    }


async def _unreachable(options: MoveOptions, controls: Controls) -> RefusedError:
    alone = replace(options, clusters=replace(options.clusters, source=Access()))
    try:
        age = (await take_over(alone, TakeoverOptions(dry_run=True), controls)).age
        state = (
            f"The standby is {show_duration(age)} old."
            if age is not None
            else "The standby has never been whole."
        )
    except FindingsError as error:
        state = " ".join(f"Besides, {each.message}." for each in error.findings)
    except PivotError as error:
        state = error.cause
    return RefusedError(
        f"The source does not answer, so pivot cannot pause it. {state}",
        "The source may be cut off but still running. Disconnect it from the BMC and "
        "provisioning networks, then add --source-is-down.",
    )
