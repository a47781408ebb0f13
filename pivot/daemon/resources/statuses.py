"""The status of a PivotJob or PivotRun, with the conditions that kubectl, Flux and Argo CD read."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from pivot.daemon.jobs import Job
from pivot.daemon.state import JobState, Run
from pivot.objects import paths
from pivot.objects.keys import Obj

_LONGEST_MESSAGE = 2000


class Condition(NamedTuple):
    type: str
    holds: bool | None
    reason: str
    message: str


def refused(obj: Obj, why: str, now: datetime) -> Obj:
    return _status(obj, {}, _stalled("Refused", why), now)


def waiting(obj: Obj, reason: str, why: str, now: datetime, **fields: object) -> Obj:
    conditions = Condition("Ready", False, reason, why), Condition("Reconciling", True, reason, why)
    return _status(obj, fields, conditions, now)


def of_job(
    obj: Obj, job: Job, state: JobState, not_recoverable: Sequence[str] | None, now: datetime
) -> Obj:
    """`not_recoverable` has the reasons, and is None until that has been checked."""
    last = state.recent[0] if state.recent else None
    conditions = [Condition("Ready", True, "Accepted", "The daemon has the job.")]
    if last and last.result != "succeeded":
        conditions = [Condition("Ready", False, "LastRunFailed", last.error)]
    if job.ready:
        conditions.append(_recoverable(not_recoverable))
    fields = {
        "holder": state.holder,
        "schedule": str(job.timing),
        "nextRun": state.next_slot(job, now),
        "running": state.running and state.running.id,
        "lastResult": last and last.result,
        "lastRun": last and last.finished,
        "lastSuccess": state.last_success,
    }
    return _status(obj, fields, conditions, now)


def of_run(obj: Obj, run: Run, now: datetime) -> Obj:
    requested = paths.get(obj, "status.requested")
    fields = {"run": run.id, "requested": requested, "started": run.started}
    if run.result is None:
        failed = f" Attempt {run.attempt} follows a failure: {run.error}" if run.error else ""
        return waiting(obj, "Running", f"The run has begun.{failed}", now, **fields)
    report = {key: value for key, value in (run.report or {}).items() if value is not None}
    fields |= {"finished": run.finished, "result": run.result, "report": report or None}
    if run.result != "succeeded":
        return _status(obj, fields, _failed(run.result.capitalize(), run.error), now)
    done = (
        Condition(name, True, "Succeeded", "The run is done.") for name in ("Ready", "Complete")
    )
    return _status(obj, fields, done, now)


def given_up(obj: Obj, reason: str, why: str, now: datetime) -> Obj:
    """For a PivotRun that has no run to report on, and never will."""
    return _status(obj, {"finished": now, "result": reason.lower()}, _failed(reason, why), now)


def _recoverable(reasons: Sequence[str] | None) -> Condition:
    if reasons is None:
        return Condition("Recoverable", None, "NotChecked", "The first check has not ended.")
    if reasons:
        return Condition("Recoverable", False, "ChecksFailed", " ".join(reasons))
    return Condition("Recoverable", True, "ChecksPassed", "The standby could take over.")


def _stalled(reason: str, why: str) -> list[Condition]:
    return [Condition("Ready", False, reason, why), Condition("Stalled", True, reason, why)]


def _failed(reason: str, why: str) -> list[Condition]:
    return [*_stalled(reason, why), Condition("Failed", True, reason, why)]


def _status(obj: Obj, fields: Obj, conditions: Iterable[Condition], now: datetime) -> Obj:
    generation = obj["metadata"]["generation"]
    since = {
        (each["type"], each["status"]): each["lastTransitionTime"]
        for each in paths.get(obj, "status.conditions", ())
    }

    def described(condition: Condition) -> Obj:
        status = "Unknown" if condition.holds is None else str(condition.holds)
        return {
            "type": condition.type,
            "status": status,
            "reason": condition.reason,
            "message": condition.message[:_LONGEST_MESSAGE],
            "lastTransitionTime": since.get((condition.type, status), _as_json(now)),
            "observedGeneration": generation,
        }

    return {
        "observedGeneration": generation,
        **{name: _as_json(value) for name, value in fields.items() if value is not None},
        "conditions": list(map(described, conditions)),
    }


def _as_json(value: object) -> object:
    return f"{value.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}" if isinstance(value, datetime) else value
