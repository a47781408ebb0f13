"""The operation behind each action. Everything here runs in the operation's own thread."""

from dataclasses import fields, replace
from datetime import datetime
from pathlib import Path

from pivot.daemon.jobs import Job
from pivot.engine.failures import BusyError
from pivot.errors import RefusedError
from pivot.objects.keys import Obj
from pivot.operations import drilling, moving, planning, saved_plans, snapshots, syncing
from pivot.operations.controls import Controls
from pivot.operations.failover import failover
from pivot.operations.options import MoveOptions, TakeoverOptions
from pivot.operations.rollback import rollback


async def perform(job: Job, side: str, controls: Controls) -> Obj:
    """Returns the command's JSON report."""
    work, options = job.work, _options(job, side)
    if where := work.destination:
        taking = snapshots.SnapshotOptions(
            **{each.name: getattr(where, each.name) for each in fields(where)},
            clusters=options.clusters,
            choice=options.choice,
            pace=options.pace,
            allow=options.allow,
        )
        return (await snapshots.take(taking, controls)).to_json()
    if work.store:
        return await drilling.drill(options, work.store, controls)
    if job.action == "sync":
        return (await syncing.sync(options, controls, dry_run=work.dry_run)).to_json()
    if job.action == "failover":
        return await failover(options, TakeoverOptions(dry_run=work.dry_run), controls)
    if work.dry_run:
        return (await planning.plan(options, controls)).document
    return (await moving.move(options, controls)).to_json()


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
        return (await moving.move(replace(options, resume_since=since), controls)).to_json()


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
