"""One process's part in one job: it competes for the Lease, and works while it holds it."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime

import trio

from pivot import tasks
from pivot.api.failures import StoppedError
from pivot.cluster.lease_record import RELEASE_SECONDS
from pivot.daemon.complaints import Complaints
from pivot.daemon.context import JobContext
from pivot.daemon.job_lease import JobLease
from pivot.daemon.job_store import JobStore
from pivot.daemon.jobs import Job
from pivot.daemon.lifetime import Lifetime
from pivot.daemon.monitor import Monitor
from pivot.daemon.scheduler import Scheduler
from pivot.daemon.state import JobState, describe
from pivot.errors import PivotError
from pivot.objects.keys import Obj
from pivot.standby.following import HEARTBEAT_SECONDS
from pivot.telemetry import logs
from pivot.telemetry.metrics import Metrics


def now() -> datetime:
    return datetime.now(UTC)


class Candidate:
    def __init__(
        self,
        job: Job,
        me: str,
        metrics: Metrics,
        is_wanted: Callable[[], bool] = lambda: False,
    ) -> None:
        """`is_wanted` says whether this replica should ask another for the job."""
        self.job = job
        self._is_wanted = is_wanted
        self.store = JobStore(job, me, self._publish)
        self.lease = JobLease(job, me)
        # Ends when the job leaves this process. The work under the Lease ends with it.
        self.life = Lifetime()
        self._metrics = metrics
        self._log = logs.logger(job=job.name)
        self._complaints = Complaints(self._log)
        self._loaded = now()
        self._lifetime: Lifetime | None = None
        # Set while this process holds the job, and has claimed its state.
        self.monitor: Monitor | None = None
        self._published: object = None
        # While the job's home does not answer, this process watches the fleet without the Lease.
        self._is_homeless = False
        self._watching: Lifetime | None = None

    def retire(self, *, halt: bool) -> None:
        for lifetime in filter(None, (self.life, self._lifetime)):
            lifetime.end(halt=halt)

    def describe(self) -> Obj:
        described = describe(self.job, self.store.state, self.lease.holder, now())
        return described | {"problem": self.problem}

    @property
    def problem(self) -> str | None:
        return next(iter(self._complaints.current.values()), None)

    async def run(self) -> None:
        job = self.job
        self._metrics.job(job.name, job.action, job.source, job.target)
        self._metrics.suspended(job.name, job.timing.suspended)
        self._metrics.lease(job.name, None, mine=False)
        async with self.connected(), tasks.nursery() as nursery:
            while not self.life.ending.is_set():
                with self._complaints.about("home"):
                    await self._compete()
                if self._is_homeless and self._watching is None:
                    self._watching = Lifetime()
                    nursery.start_soon(self._watch, self._watching)
                await self.life.sleep(job.timing.poll)
            self._stop_watching()

    async def _watch(self, lifetime: Lifetime) -> None:
        """Nobody can hold the Lease in a cluster that is down, which is when the gauges matter."""
        async with tasks.nursery() as nursery:
            nursery.start_soon(_cancel_on, lifetime.halted, nursery.cancel_scope)
            await Monitor(self.job, lifetime, self._metrics, fences=False).run()

    def _stop_watching(self) -> None:
        if self._watching:
            self._watching.end(halt=True)
            self._watching = None
            self._metrics.stop_watching(self.job.name)

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        try:
            yield
        finally:
            with trio.move_on_after(RELEASE_SECONDS, shield=True), suppress(PivotError):
                if self.lease.trusted_for:
                    await self.lease.release()
            await self.lease.connection.aclose()
            await self.store.connection.aclose()

    async def _compete(self) -> None:
        held = False
        try:
            # A home that hangs must not hold up a reload or the exit.
            async with tasks.nursery() as nursery:
                nursery.start_soon(_cancel_on, self.life.ending, nursery.cancel_scope)
                held = await self.lease.hold()
                await self.store.ask_for_job(is_wanted=not held and self._is_wanted())
                self._is_homeless = False
                self._stop_watching()
                nursery.cancel_scope.cancel()
        except PivotError:
            self._is_homeless = True
            if not held:
                self.lease.holder = None
            raise
        finally:
            self._metrics.lease(self.job.name, self.lease.holder, mine=held)
        if self.life.ending.is_set():
            raise StoppedError(f"This process is giving up the job {self.job.name}.")
        if held:
            self._complaints.current.clear()
            await self.hold(lambda scheduler: scheduler.run(self._loaded), monitored=True)
            await self._make_way()

    async def _make_way(self) -> None:
        """If the successor has died meanwhile, this replica takes the job again."""
        if self.store.state and self.store.state.successor and self.lease.trusted_for:
            await self.lease.release()
            await self.life.sleep(self.job.timing.poll)

    async def hold(
        self, work: Callable[[Scheduler], Awaitable[object]], *, monitored: bool = False
    ) -> None:
        """Call it with the Lease just taken."""
        lifetime = self._lifetime = Lifetime()
        monitor = Monitor(self.job, lifetime, self._metrics)
        self._log.info("holding the Lease")
        try:
            async with tasks.nursery() as nursery:
                nursery.start_soon(self._keep_renewing, lifetime)
                self._published = None
                await self.store.claim()
                self.monitor = monitor
                if monitored:
                    nursery.start_soon(monitor.run)
                context = JobContext(self.job, lifetime, self.store, monitor, self._metrics, now)
                await work(Scheduler(context))
                nursery.cancel_scope.cancel()
        finally:
            self._lifetime = self.monitor = None
            self._metrics.lease(self.job.name, None, mine=False)

    async def _keep_renewing(self, lifetime: Lifetime) -> None:
        job, lease = self.job, self.lease
        while True:
            await trio.sleep(job.timing.poll)
            lost = False
            with (
                trio.move_on_after(lease.trusted_for or job.timing.lease_seconds),
                self._complaints.about("renewing the Lease"),
            ):
                lost = not await lease.hold()
            # A handover has Leases of its own, on the same cluster. If that has died, the run
            # must go on to unpause the source, so only a new holder stops it.
            handing_over = job.hands_over and self.store.state and self.store.state.running
            if lost or not (lease.trusted_for or handing_over):
                self._log.warning("lost the Lease", holder=lease.holder if lost else None)
                lifetime.end(halt=True)
                return

    def _publish(self, state: JobState) -> None:
        job, metrics, time = self.job, self._metrics, now()
        upcoming = state.next_slot(job, time)
        if (state, upcoming) == self._published:
            return
        if self._published is None and self._lifetime and job.action == "drill":
            for run in [each for each in state.recent if each.report][:1]:
                metrics.last_report(job.name, run.report or {}, run.finished)
        self._published = state, upcoming
        metrics.last_success(job.name, state.last_success)
        metrics.last_failure(job.name, state.last_failure)
        metrics.next_run(job.name, upcoming)
        metrics.expected_interval(job.name, _expected_interval(job, time))


def _expected_interval(job: Job, time: datetime) -> float | None:
    if job.timing.continuous:
        return HEARTBEAT_SECONDS + job.timing.poll
    return job.timing.schedule.interval(time) if job.timing.schedule else None


async def _cancel_on(event: trio.Event, scope: trio.CancelScope) -> None:
    await event.wait()
    scope.cancel()
