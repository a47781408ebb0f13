"""`pivot jobs` and `pivot run`. They need the clusters, and no daemon."""

import signal
from collections.abc import Callable
from contextlib import aclosing, suppress
from datetime import timedelta

import trio

from pivot import tasks
from pivot.api.failures import LeaseLostError, StoppedError
from pivot.cluster.lease_record import process_name
from pivot.daemon.candidate import Candidate, now
from pivot.daemon.config import Config
from pivot.daemon.job_lease import JobLease
from pivot.daemon.job_store import JobStore
from pivot.daemon.jobs import Job
from pivot.daemon.state import JOBS_VERSION, JobState, Request, Run, describe, new_id, requested
from pivot.errors import PivotError
from pivot.objects.keys import Obj
from pivot.telemetry.metrics import Metrics


async def list_jobs(config: Config) -> Obj:
    async def read(job: Job) -> Obj:
        store, lease = JobStore(job, ""), JobLease(job, "")
        try:
            async with aclosing(store.connection), aclosing(lease.connection):
                state, holder = await tasks.both(store.read, lease.live_holder)
        except PivotError as error:
            return describe(job, None, None, now()) | {"problem": str(error)}
        return describe(job, state, holder, now()) | {"problem": None}

    return {"version": JOBS_VERSION, "jobs": await tasks.each(read, config.jobs.values())}


async def run_now(job: Job, say: Callable[[str], None]) -> Run:
    """Asks the holder of the job's Lease for a run, and becomes the holder if there is none."""
    candidate = Candidate(job, process_name(), Metrics())
    with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, signal.SIGHUP) as signals:

        async def relay() -> None:
            async for _ in signals:
                candidate.retire(halt=True)

        async with tasks.nursery() as nursery, candidate.connected():
            nursery.start_soon(relay)
            run = await _Caller(candidate, say).run()
            nursery.cancel_scope.cancel()
    return run


class _Caller:
    def __init__(self, candidate: Candidate, say: Callable[[str], None]) -> None:
        self._candidate = candidate
        self._timing = candidate.job.timing
        self._say = say
        self._said = ""
        self._id = new_id()

    async def run(self) -> Run:
        candidate, job = self._candidate, self._candidate.job
        try:
            while True:
                held = await candidate.lease.hold()
                state = await candidate.store.edit(self._asking)
                if ended := self._ended(state):
                    return ended
                if held:
                    with suppress(LeaseLostError):
                        await candidate.hold(
                            lambda scheduler: scheduler.step(lambda s: requested(s, job, now()))
                        )
                    if ended := self._ended(await candidate.store.read()):
                        return ended
                else:
                    self._report(state)
                if not await candidate.life.sleep(min(self._timing.poll, 0.5)):
                    raise StoppedError(
                        "Stopped on request.",
                        "If the run has begun, the daemon or the next `pivot run` finishes it. "
                        "Run `pivot jobs` to see where it stands.",
                    )
        finally:
            with trio.move_on_after(3, shield=True), suppress(PivotError):
                await candidate.store.edit(self._withdrawn)

    def _ended(self, state: JobState) -> Run | None:
        return next((run for run in state.recent if run.id == self._id), None)

    def _asking(self, state: JobState) -> JobState:
        time, life = now(), timedelta(seconds=4 * self._timing.lease_seconds)
        if self._ended(state):
            return state
        # A second run on top of another could turn an alternating failover straight back.
        if state.running:
            self._id = state.running.id
            return state
        if state.request and state.request.until > time:
            self._id = state.request.id
            if state.request.until > time + life / 2:
                return state
        return state.but(request=Request(id=self._id, until=time + life))

    def _withdrawn(self, state: JobState) -> JobState:
        return state.but(request=None) if state.request and state.request.id == self._id else state

    def _report(self, state: JobState) -> None:
        holder, run = self._candidate.lease.holder, state.running
        text = f"{holder} holds the job's Lease, and has been asked to start the run."
        if run:
            text = f"Run {run.id} is in progress on {holder}. {run.error}".strip()
        if text != self._said:
            self._say(text)
            self._said = text
