"""Turns a PivotRun into one request to its job, as `pivot run` would make it."""

import hashlib
from datetime import datetime, timedelta

from pivot.daemon.jobs import Job
from pivot.daemon.resources import statuses
from pivot.daemon.state import RUNS_KEPT, JobState, Request
from pivot.objects import meta, paths
from pivot.objects.keys import Obj


def run_id(obj: Obj) -> str:
    """Every replica arrives at the same one, so none can ask for a second run."""
    return hashlib.sha256(meta.uid(obj).encode()).hexdigest()[:10]


def is_finished(obj: Obj) -> bool:
    return bool(paths.get(obj, "status.finished"))


def outcome(obj: Obj, job: Job, state: JobState, now: datetime) -> Obj | None:
    """Its status, or None while it has yet to begin."""
    runs = filter(None, (state.running, *state.recent))
    if run := next((each for each in runs if each.id == run_id(obj)), None):
        return statuses.of_run(obj, run, now)
    if _may_have_run(obj, state):
        why = "The job no longer remembers this run. `pivot history` may have it."
        return statuses.given_up(obj, "Unknown", why, now)
    deadline, is_asked = (
        job.timing.start_deadline,
        state.request and state.request.id == run_id(obj),
    )
    waited = now - datetime.fromisoformat(obj["metadata"]["creationTimestamp"])
    if deadline is not None and waited.total_seconds() > deadline and not is_asked:
        why = "The run did not start, because its job's `start_deadline` had passed."
        return statuses.given_up(obj, "Missed", why, now)
    return None


def asking(state: JobState, obj: Obj | None, job: Job, now: datetime) -> JobState:
    """With the request of this PivotRun alone. With none, an earlier request is withdrawn."""
    if obj is None or outcome(obj, job, state, now):
        return state.but(request=None)
    life, request = timedelta(seconds=4 * job.timing.lease_seconds), state.request
    if request and request.id == run_id(obj) and request.until > now + life / 2:
        return state
    # It is made only once the job is free, so that the start deadline counts until then.
    if state.running:
        return state.but(request=None)
    return state.but(request=Request(id=run_id(obj), until=now + life))


def _may_have_run(obj: Obj, state: JobState) -> bool:
    if paths.get(obj, "status.started"):
        return True
    requested = paths.get(obj, "status.requested")
    is_full = len(state.recent) == RUNS_KEPT
    return bool(
        requested and is_full and state.recent[-1].started >= datetime.fromisoformat(requested)
    )
