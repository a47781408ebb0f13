"""What a job remembers, and what is due by it. It is stored as job.json, with camelCase keys."""

import secrets
from datetime import datetime, timedelta
from typing import Any, Literal, Self

from pydantic import AwareDatetime, BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from pivot.daemon.jobs import Job
from pivot.daemon.schedules import Interval
from pivot.objects.keys import Obj

STATE_VERSION = 1
JOBS_VERSION = 1
RUNS_KEPT = 20

Result = Literal["succeeded", "failed", "missed"]


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True, alias_generator=to_camel, populate_by_name=True)

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    def to_json(self) -> Obj:
        return self.model_dump(mode="json", by_alias=True)


class Run(_Stored):
    id: str
    trigger: Literal["schedule", "request", "watch"]
    # When it was due, from which the start deadline counts.
    slot: AwareDatetime
    started: AwareDatetime
    # The job's fingerprint when the run began. This name and the next are stored keys.
    subject: str = ""
    # The cluster that it works from. A failover that is resumed must not choose again.
    side: str = ""
    attempt: int = 1
    timed_out: bool = False
    finished: AwareDatetime | None = None
    result: Result | None = None
    error: str = ""
    # The plain values of the operation's report.
    report: Obj | None = None

    def is_late(self, job: Job, now: datetime) -> bool:
        deadline = job.timing.start_deadline
        return deadline is not None and (now - self.slot).total_seconds() > deadline


class Request(_Stored):
    id: str
    # `pivot run` keeps putting this off, so that a request never outlives its caller by much.
    until: AwareDatetime


class JobState(_Stored):
    # The only process that may change anything here but `request` and `successor`.
    holder: str = ""
    # A replica with fewer jobs, which asks the holder to give this one up.
    successor: str = ""
    schedule: str = ""
    # No slot up to this time is still to be run.
    last_slot: AwareDatetime | None = None
    request: Request | None = None
    running: Run | None = None
    last_success: AwareDatetime | None = None
    last_failure: AwareDatetime | None = None
    # Newest first.
    recent: tuple[Run, ...] = ()

    def ended(self, run: Run) -> "JobState":
        """Safe to repeat, since a write whose reply was lost is made again."""
        others = (each for each in self.recent if each.id != run.id)
        last = "last_success" if run.result == "succeeded" else "last_failure"
        return self.but(running=None, recent=(run, *others)[:RUNS_KEPT], **{last: run.finished})

    def next_slot(self, job: Job, now: datetime) -> datetime | None:
        timing = job.timing
        if timing.suspended or not timing.schedule:
            return None
        return timing.schedule.after(max(now, self.last_slot or now))


def new_id() -> str:
    return secrets.token_hex(5)


def requested(state: JobState, job: Job, now: datetime) -> JobState:
    """With the run begun that `pivot run` is waiting for, if there is one."""
    if state.running or not (request := state.request):
        return state
    run = Run(id=request.id, trigger="request", slot=now, started=now, subject=job.fingerprint)
    return state.but(request=None, running=run if request.until >= now else None)


def advanced(state: JobState, job: Job, now: datetime, loaded: datetime) -> JobState:
    """With the run that is due begun, or noted as missed. `loaded` is when the job was read."""
    timing = job.timing
    if state.running:
        return state
    if state.schedule != str(timing):
        # A new, changed or resumed schedule has no past, except the wait for the Lease.
        since = max(loaded, now - timedelta(seconds=2 * timing.lease_seconds))
        state = state.but(schedule=str(timing), last_slot=max(since, state.last_slot or since))
        harmless = job.action not in ("move", "failover") and not timing.suspended
        if harmless and isinstance(timing.schedule, Interval) and not state.recent:
            run = Run(
                id=new_id(), trigger="schedule", slot=now, started=now, subject=job.fingerprint
            )
            return state.but(running=run, last_slot=now)
    state = requested(state, job, now)
    if state.running or timing.suspended or not timing.schedule:
        return state
    if not (slot := timing.schedule.latest(state.last_slot or now, now)):
        return state
    run = Run(id=new_id(), trigger="schedule", slot=slot, started=now, subject=job.fingerprint)
    state = state.but(last_slot=slot)
    if run.is_late(job, now):
        error = "The run did not start, because its `start_deadline` had passed."
        return state.ended(run.but(finished=now, result="missed", error=error))
    return state.but(running=run)


def describe(job: Job, state: JobState | None, holder: str | None, now: datetime) -> Obj:
    """`state` is None where the job's home does not answer."""
    known = state or JobState()
    stored, upcoming = known.to_json(), known.next_slot(job, now)
    return {
        **job.heading(),
        "schedule": str(job.timing),
        "suspended": job.timing.suspended,
        "next": upcoming and f"{upcoming:%Y-%m-%dT%H:%M:%SZ}",
        "holder": holder,
        **{key: stored[key] for key in ("running", "lastSuccess", "lastFailure", "recent")},
    }
