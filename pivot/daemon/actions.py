"""The operation behind each action. Everything here runs in the operation's own thread."""

from dataclasses import fields, replace
from datetime import datetime
from pathlib import Path

from pivot.api.controls import Controls
from pivot.api.failures import BusyError
from pivot.api.specs import MoveOptions, TakeoverOptions
from pivot.daemon.jobs import Job
from pivot.errors import RefusedError
from pivot.move import moving, planning, saved_plans
from pivot.move.rollback import rollback
from pivot.objects.keys import Obj
from pivot.snapshots import browsing, drilling
from pivot.snapshots.taking import move_with_backup
from pivot.standby import syncing
from pivot.standby.failover import failover
from pivot.standby.stepping_down import step_down


async def perform(job: Job, side: str, controls: Controls) -> Obj:
    """Returns the command's JSON report."""
    work, options = job.work, _options(job, side)
    if where := work.destination:
        taking = browsing.SnapshotOptions(
            **{each.name: getattr(where, each.name) for each in fields(where)},
            clusters=options.clusters,
            choice=options.choice,
            limits=options.limits,
            allow=options.allow,
        )
        return (await browsing.take(taking, controls)).to_json()
    if work.store:
        return await drilling.drill(options, work.store, controls)
    if job.action == "sync":
        return (await syncing.sync(options, controls, dry_run=work.dry_run)).to_json()
    if job.action == "failover":
        return await failover(options, TakeoverOptions(dry_run=work.dry_run), controls)
    if work.dry_run:
        return (await planning.plan(options, controls)).document
    return (await move_with_backup(options, controls)).to_json()


async def resume(job: Job, side: str, since: datetime, controls: Controls) -> Obj:
    """Finishes a handover, but begins none."""
    options = replace(_options(job, side), resume_since=since)
    if job.action == "failover":
        return await failover(options, TakeoverOptions(), controls)
    return (await moving.move(options, controls)).to_json()


async def settle(job: Job, side: str, since: datetime, controls: Controls) -> Obj:
    """Gives a fleet its manager back by the shortest way: back before the commit, on after it."""
    options = replace(_options(job, side, undoing=True), wait_healthy=None, last_wave=True)
    try:
        return (await rollback(options, controls)).to_json()
    except BusyError:
        raise
    except RefusedError:
        extra = moving.ExtraPhases(step_down=step_down if options.keep_source else None)
        resumed = replace(options, resume_since=since)
        return (await moving.move(resumed, controls, extra=extra)).to_json()


def settled_as(document: Obj) -> str:
    committed, wave = "moved" in document["outcome"], document["wave"]
    moved = wave["number"] - (not committed) if wave else 0
    if moved and moved < wave["of"]:
        return f"The target has {moved} of {wave['of']} waves, and the source manages the rest."
    return "It had committed, and is finished." if committed else "It is rolled back."


def problem_in(document: Obj) -> str:
    """Why a report is one with which the command would not exit 0. Empty if it would."""
    failed = document.get("outcome") in ("failed", "incomplete")
    if not (failed or document.get("refused") or document.get("ready") is False):
        return ""
    errors = {
        each["id"]
        for each in document.get("findings", ())
        if each["severity"] == "error" and not each["allowed"]
    }
    return f"Checks failed: {', '.join(sorted(errors))}." if errors else "It is not ready."


def _options(job: Job, side: str, *, undoing: bool = False) -> MoveOptions:
    job.check_reversible(side)
    options = replace(job.options_from(side), keep_source=job.action == "failover")
    if job.work.plan:
        return saved_plans.following(Path(job.work.plan), options, undoing=undoing)
    return options
