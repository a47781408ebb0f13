"""`failover`: makes a standby the manager. Nothing here ever starts by itself."""

from dataclasses import replace

import trio

from pivot.durations import show_duration
from pivot.engine.failures import ChecksRefusedError
from pivot.engine.sites import identify
from pivot.errors import PivotError, RefusedError, UsageError
from pivot.graph.model import SOURCE
from pivot.kube import Access
from pivot.objects.keys import Obj
from pivot.operations import moving, planning
from pivot.operations.controls import Controls
from pivot.operations.one_sided import is_outage
from pivot.operations.options import MoveOptions, TakeoverOptions
from pivot.operations.reports import Outcome
from pivot.operations.session import connected
from pivot.operations.takeover import take_over
from pivot.plan import standby
from pivot.providers import load_rules

# How long a source may take to show that it is alive. When it is said to be down, less.
_PROBE_SECONDS, _DOUBT_SECONDS = 15, 2


async def failover(options: MoveOptions, taking: TakeoverOptions, controls: Controls) -> Obj:
    """Returns the report. In a dry run its `ready` says whether the failover would go through."""
    if options.clusters.target is None:
        raise UsageError("No target is given.", "Give the standby's cluster with --to-kubeconfig.")
    if options.wave_size:
        raise UsageError(
            "A failover does not take --wave-size.", "Fail clusters over in turn, with --cluster."
        )
    if taking.source_is_down:
        await refuse_if_alive(options, controls)
        return (await take_over(options, taking, controls)).to_json()
    if taking.max_age is not None:
        raise UsageError(
            "--max-age is for a source that is down.", "A live source is synced first."
        )
    if not await _answers(options, controls, _PROBE_SECONDS):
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
    report = await moving.move(options, controls)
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


async def refuse_if_alive(options: MoveOptions, controls: Controls) -> None:
    """Only a source that the user has named is asked: the default context may be any cluster."""
    if options.clusters.source == Access() or standby.SOURCE_ANSWERS.id in options.allow:
        return
    try:
        alive = await _answers(options, controls, _DOUBT_SECONDS)
    except PivotError:
        # Its kubeconfig or its credentials may have died with it.
        return
    if alive:
        finding = standby.SOURCE_ANSWERS.on(None, "the source is not down")
        raise ChecksRefusedError([finding])


async def _answers(options: MoveOptions, controls: Controls, seconds: float) -> bool:
    with controls.stop.watching(), trio.move_on_after(seconds):
        try:
            async with connected(
                SOURCE, options.clusters.source, options.pace, controls, load_rules()
            ) as client:
                await identify(client)
            return True
        except PivotError as error:
            if not is_outage(error):
                raise
    return False


async def _unreachable(options: MoveOptions, controls: Controls) -> RefusedError:
    try:
        age = (await take_over(options, TakeoverOptions(dry_run=True), controls)).age
        state = (
            f"The standby is {show_duration(age)} old."
            if age is not None
            else "The standby has never been whole."
        )
    except PivotError as error:
        state = (
            " ".join(f"Besides, {each.message}." for each in getattr(error, "findings", []))
            or error.cause
        )
    return RefusedError(
        f"The source does not answer, so pivot cannot pause it. {state}",
        "A partition looks like a death. Isolate the old site, then add --source-is-down.",
    )
