"""Reads PivotJobs and PivotRuns, gives the daemon their jobs, and writes their status.

Every replica reads them all. The one that holds a job's Lease speaks for the job and its runs.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import aclosing, suppress
from functools import partial

import trio

from pivot.daemon.candidate import Candidate, now
from pivot.daemon.complaints import Complaints
from pivot.daemon.home import HomeConnection
from pivot.daemon.job_maker import JobMaker
from pivot.daemon.jobs import Job
from pivot.daemon.resources import runs, statuses
from pivot.daemon.resources.admission import Admission, admit, job_name
from pivot.daemon.resources.definitions import JOBS, RUNS
from pivot.kube import ConflictError, NotFoundError
from pivot.objects import meta, paths
from pivot.objects.keys import Obj, key_of
from pivot.objects.resources import Resource
from pivot.telemetry import logs

# Keeps a move or failover job, and so its run, until that has ended.
FINALIZER = "pivot.internal/finish-run"
MOST_JOBS_IN_A_NAMESPACE = 200


class Controller:
    def __init__(
        self,
        maker: JobMaker,
        candidates: Mapping[str, Candidate],
        set_jobs: Callable[[str, dict[str, Job]], None],
    ) -> None:
        """`set_jobs` is given a namespace, and all its jobs."""
        file = maker.file
        assert file.resources is not None
        cluster, self._namespaces = file.resources.cluster, list(file.resources.namespaces)
        self._connection = HomeConnection(
            cluster, maker.access[cluster], file.state_namespace, maker.timing
        )
        self._maker, self._candidates, self._set_jobs = maker, candidates, set_jobs
        self._complaints = Complaints(logs.logger())
        # By namespace: the versions of its jobs, and what was made of each.
        self._admitted: dict[str, tuple[object, list[Admission]]] = {}

    async def run(self) -> None:
        """A namespace that cannot be read keeps the jobs that it had."""
        async with aclosing(self._connection):
            while True:
                for namespace in self._namespaces:
                    with self._complaints.about(f"reading the resources in {namespace}"):
                        await self._reconcile(namespace)
                await trio.sleep(self._maker.timing.poll)

    async def _reconcile(self, namespace: str) -> None:
        objects = await self._list(JOBS, namespace)
        admissions = await self._admit(namespace, objects)
        waiting: dict[str, list[Obj]] = {}
        for obj in await self._list(RUNS, namespace):
            if not (runs.is_finished(obj) or meta.terminating(obj)):
                waiting.setdefault(paths.get(obj, "spec.job", ""), []).append(obj)
        self._set_jobs(
            namespace,
            {
                job.name: job
                for obj, admission in zip(objects, admissions, strict=True)
                if (job := admission.job)
                and (FINALIZER in meta.finalizers(obj) or not job.hands_over)
            },
        )
        for obj, admission in zip(objects, admissions, strict=True):
            name = key_of(obj).name
            with (
                self._complaints.about(f"reporting on {job_name(namespace, name)}"),
                suppress(ConflictError, NotFoundError),
            ):
                await self._tend(obj, admission, waiting.pop(name, []))
        for name, orphans in waiting.items():
            await self._hold_up(orphans, "JobNotFound", f"There is no PivotJob {name} here.")

    async def _admit(self, namespace: str, objects: Sequence[Obj]) -> list[Admission]:
        def admit_all() -> list[Admission]:
            too_many = Admission(
                None, f"A namespace may have up to {MOST_JOBS_IN_A_NAMESPACE} PivotJobs."
            )
            return [
                admit(obj, objects, self._maker) if number < MOST_JOBS_IN_A_NAMESPACE else too_many
                for number, obj in enumerate(objects)
            ]

        versions = [(meta.uid(o), o["metadata"]["generation"], meta.finalizers(o)) for o in objects]
        if namespace not in self._admitted or self._admitted[namespace][0] != versions:
            self._admitted[namespace] = versions, await trio.to_thread.run_sync(admit_all)
        return self._admitted[namespace][1]

    async def _tend(self, obj: Obj, admission: Admission, asked: list[Obj]) -> None:
        job, finalizers = admission.job, meta.finalizers(obj)
        if job and job.hands_over and admission.is_open and FINALIZER not in finalizers:
            await self._patch(
                JOBS, obj, meta.with_metadata(obj, finalizers=[*finalizers, FINALIZER])
            )
            return
        if admission.refusal:
            obj = await self._report(JOBS, obj, statuses.refused(obj, admission.refusal, now()))
        if job is None:
            await self._hold_up(asked, *_why_closed(admission))
            return
        candidate = self._candidates.get(job.name)
        if candidate is None or candidate.job != job:
            return
        if candidate.monitor:
            await self._tend_as_holder(obj, admission, candidate, asked)
        elif candidate.problem and not candidate.lease.holder and not admission.refusal:
            await self._report(
                JOBS, obj, statuses.waiting(obj, "NoHolder", candidate.problem, now())
            )

    async def _tend_as_holder(
        self, obj: Obj, admission: Admission, candidate: Candidate, asked: list[Obj]
    ) -> None:
        job, store = candidate.job, candidate.store
        state, queue = await store.read(), []
        for run in asked:
            if status := runs.outcome(run, job, state, now()):
                await self._report(RUNS, run, status)
            elif admission.is_open:
                # Before the request, so that a run is never made twice for want of this record.
                since = paths.get(run, "status.requested") or now()
                status = statuses.waiting(
                    run, "Queued", "It waits for its job.", now(), requested=since
                )
                queue.append(await self._report(RUNS, run, status))
            else:
                await self._hold_up([run], *_why_closed(admission))
        if queue or state.request:
            state = await store.change(
                partial(runs.asking, obj=next(iter(queue), None), job=job, now=now())
            )
        if meta.terminating(obj) and not (state.running or any(map(_has_begun, asked))):
            rest = [name for name in meta.finalizers(obj) if name != FINALIZER]
            await self._patch(JOBS, obj, meta.with_metadata(obj, finalizers=rest))
        elif not admission.refusal:
            reasons = candidate.monitor.reasons if candidate.monitor else None
            await self._report(JOBS, obj, statuses.of_job(obj, job, state, reasons, now()))

    async def _hold_up(self, asked: Sequence[Obj], reason: str, why: str) -> None:
        for obj in asked:
            kept = {name: paths.get(obj, ("status", name)) for name in ("requested", "started")}
            with suppress(ConflictError, NotFoundError):
                await self._report(RUNS, obj, statuses.waiting(obj, reason, why, now(), **kept))

    async def _list(self, resource: Resource, namespace: str) -> list[Obj]:
        """Oldest first."""
        async with self._connection.cluster() as cluster:
            found = (await cluster.client.list(resource, namespace)).items
        return sorted(found, key=lambda obj: (obj["metadata"]["creationTimestamp"], key_of(obj)))

    async def _report(self, resource: Resource, obj: Obj, status: Obj) -> Obj:
        return await self._patch(resource, obj, obj | {"status": status}, "status")

    async def _patch(self, resource: Resource, obj: Obj, changed: Obj, part: str = "") -> Obj:
        if not (patch := paths.merge_patch(obj, changed)):
            return obj
        key = key_of(obj)
        patch = paths.put(patch, ("metadata", "resourceVersion"), meta.version(obj))
        async with self._connection.cluster() as cluster:
            return await cluster.client.patch(
                resource, key.namespace, key.name, patch, subresource=part
            )


def _has_begun(run: Obj) -> bool:
    """As it was listed. Its result must be written while its job is still there."""
    return bool(paths.get(run, "status.started"))


def _why_closed(admission: Admission) -> tuple[str, str]:
    if admission.refusal:
        return "JobRefused", f"Its job is refused. {admission.refusal}"
    return "JobNotFound", "Its job is being deleted."
