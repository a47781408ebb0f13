"""Between a job's runs: asks where its fleet stands, fences an old source, and feeds the gauges."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import trio

from pivot import tasks
from pivot.api.controls import Controls
from pivot.api.failures import StoppedError
from pivot.api.specs import (
    FenceSpec,
    ListSnapshotsSpec,
    ReadySpec,
    SnapshotSpec,
    StatusSpec,
)
from pivot.api.stopping import Stop
from pivot.daemon import managers
from pivot.daemon.complaints import Complaints
from pivot.daemon.jobs import Job
from pivot.daemon.lifetime import Lifetime
from pivot.daemon.state import new_id
from pivot.daemon.threads import apart
from pivot.errors import PivotError
from pivot.move.status.report import StatusResult, status
from pivot.plan import checks
from pivot.snapshots import browsing
from pivot.snapshots.readiness import ReadyResult, ready
from pivot.standby.fencing import fence
from pivot.telemetry import logs
from pivot.telemetry.metrics import Metrics

# A cluster that is down must not delay a run for long. It is asked again soon.
_REQUEST_SECONDS, _RETRY_SECONDS = 10.0, 1.0
# A source that comes back runs its controllers until it is fenced.
_OUTAGE_SECONDS = 10.0
_STILL_ATTACHED = (checks.NO_OPERATOR, checks.DETACH_FAILED, checks.NOT_DETACHED)


class Monitor:
    def __init__(
        self, job: Job, lifetime: Lifetime, metrics: Metrics, *, fences: bool = True
    ) -> None:
        """Only the holder of the job's Lease `fences`. All else here only reads."""
        self._fences = fences
        self._job = job
        self._lifetime = lifetime
        self._metrics = metrics
        self._log = logs.logger(job=job.name)
        self._complaints = Complaints(self._log)
        self._limits = replace(
            job.spec.fleet.limits, request_timeout=_REQUEST_SECONDS, retry_for=_RETRY_SECONDS
        )
        self._looking = trio.Lock()
        self._fenced: dict[str, managers.Lost] = {}
        # Old sources that are paused, but whose hosts could not be detached yet.
        self._attached: set[str] = set()
        self._ever_fenced: set[str] = set()
        self._ready = self._outage = False
        # Why the fleet could not be recovered. None until that has been checked.
        self.reasons: list[str] | None = None
        self._stale = trio.Event()
        self.manager = job.source

    async def run(self) -> None:
        job, timing = self._job, self._job.timing
        async with tasks.nursery() as nursery:
            if job.source and job.target:
                nursery.start_soon(self._repeat, "status", self.look, timing.status_interval)
            if job.ready:
                nursery.start_soon(self._keep_checking, job.ready)
            if job.action == "snapshot":
                nursery.start_soon(
                    self._repeat, "listing", self._list_store, timing.failover_check_interval
                )

    def synced(self) -> None:
        """A standby that was not ready may be so now."""
        if not self._ready:
            self._stale.set()

    async def look(self) -> str:
        """The cluster that manages the fleet, once any other that thinks it does is fenced."""
        job = self._job
        async with self._looking:
            found = await apart(self._status, self._lifetime.halted)
            # A snapshot job looks only before its runs, so its gauges would go stale.
            if job.target:
                self._metrics.status_seen(job.name, found.to_json())
                self._outage = bool(found.unreachable)
            manager = managers.managing_cluster(job, found) if job.follows else job.source
            if manager != self.manager:
                self._log.info("following the epoch", manager=manager)
                self.manager = manager
                self._stale.set()
            if job.target:
                self._metrics.source_seen(job.name, reachable=manager not in found.unreachable)
            if job.target and self._fences and not job.dry_run:
                # A fence that an earlier process began is taken up, once.
                self._attached |= managers.half_fenced(job, found) - self._ever_fenced
                await self._fence(managers.unaware(job, found))
            return manager

    async def _repeat(self, what: str, work: Callable[[], Awaitable[object]], every: float) -> None:
        while not self._lifetime.halted.is_set():
            with self._complaints.about(what):
                await work()
            await trio.sleep(min(every, _OUTAGE_SECONDS) if self._outage else every)

    async def _status(self, stop: Stop) -> StatusResult:
        job, controls = self._job, Controls(stop=stop)
        names = job.spec.fleet.selection.namespaces
        namespaces = (*names, *job.renames.values()) if names else ()

        async def of(wanted: list[str]) -> StatusResult:
            clusters = {cluster: job.access[cluster] for cluster in wanted}
            spec = StatusSpec(
                clusters=clusters,
                namespaces=namespaces,
                state_namespace=job.state_namespace,
                limits=self._limits,
            )
            found = await status(spec, controls)
            left_out = job.cluster_names - clusters.keys()
            return replace(found, unreachable=sorted({*found.unreachable, *left_out}))

        try:
            return await of(list(job.cluster_names))
        except StoppedError:
            raise
        except PivotError as error:
            # A cluster's credentials may have died with it.
            usable = []
            for cluster in job.cluster_names:
                with suppress(PivotError):
                    await of([cluster])
                    usable.append(cluster)
            if not usable:
                raise
            self._log.debug("a cluster cannot be read", error=error)
            return await of(usable)

    async def _fence(self, news: dict[str, managers.Lost]) -> None:
        job = self._job
        # What a third cluster handed over stays news for ever, and needs only one look.
        self._fenced = {cluster: done for cluster, done in self._fenced.items() if cluster in news}
        for cluster in self._attached - news.keys():
            with self._complaints.about("fence"):
                await self._fence_cluster(cluster)
        for cluster in news:
            if self._fenced.get(cluster) == news[cluster]:
                continue
            # The first reading may have met a handover between its records and its epochs.
            again = managers.unaware(job, await apart(self._status, self._lifetime.halted))
            if again.get(cluster) == news[cluster]:
                with self._complaints.about("fence"):
                    await self._fence_cluster(cluster)
                    self._fenced[cluster] = news[cluster]

    async def _fence_cluster(self, cluster: str) -> None:
        run = new_id()
        spec = FenceSpec(fleet=self._job.fleet_from(cluster), detach_hosts=self._job.detach_hosts)
        self._attached.add(cluster)
        self._ever_fenced.add(cluster)
        listener = logs.listener(run, job=self._job.name, action="fence")
        report = await apart(
            lambda stop: fence(spec, Controls(listener=listener, stop=stop)),
            self._lifetime.halted,
        )
        if not any(each.check in _STILL_ATTACHED for each in report.failures):
            self._attached.discard(cluster)
        if report.fenced or report.findings:
            document = report.to_json()
            shown = {key: document[key] for key in ("fenced", "paused", "detached", "findings")}
            self._log.warning("fenced an old source", run=run, side=cluster, **shown)

    async def _keep_checking(self, spec: ReadySpec) -> None:
        timing = self._job.timing
        while not self._lifetime.halted.is_set():
            self._stale, checked = trio.Event(), None
            fleet = replace(self._job.fleet_from(self.manager), limits=self._limits)
            with self._complaints.about("failover dry run"):
                asking = partial(_check, replace(spec, fleet=fleet))
                checked = await apart(asking, self._lifetime.halted)
            self._ready = checked is not None and not checked.failures
            document = checked.standby.to_json() if checked and checked.standby else None
            self._metrics.failover_checked(self._job.name, document)
            self._metrics.recovery_checked(self._job.name, ready=self._ready)
            reasons = [str(each) for each in checked.failures] if checked else []
            if reasons and reasons != self.reasons:
                self._log.warning("not ready to recover", reasons=reasons)
            failure = self._complaints.current.get("failover dry run", "The check was stopped.")
            self.reasons = reasons if checked else [failure]
            with trio.move_on_after(timing.failover_check_interval):
                # A standby that stays unready must not cost a dry run for each round.
                await trio.sleep(timing.status_interval if document else 1)
                await self._stale.wait()

    async def _list_store(self) -> None:
        assert isinstance(self._job.spec, SnapshotSpec)
        where = self._job.spec.destination
        spec = ListSnapshotsSpec(store=where.store, fleet_name=where.fleet)
        listed = await browsing.list_snapshots(spec, Controls())
        self._metrics.snapshots_listed(self._job.name, listed.to_json())


async def _check(spec: ReadySpec, stop: Stop) -> ReadyResult:
    return await ready(spec, Controls(stop=stop))
