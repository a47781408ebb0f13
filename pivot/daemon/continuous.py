"""A sync job with `watch`: follows the fleet whenever the job has nothing else to do."""

from contextlib import suppress

import trio

from pivot import tasks
from pivot.api.specs import SyncSpec
from pivot.api.stopping import Stop
from pivot.daemon.actions import problem_in
from pivot.daemon.complaints import error_text
from pivot.daemon.context import JobContext
from pivot.daemon.observing import observing
from pivot.daemon.state import Run, new_id
from pivot.daemon.threads import apart
from pivot.errors import PivotError, UsageError
from pivot.kube import KubeError
from pivot.standby import following
from pivot.standby.syncing import SyncResult
from pivot.telemetry import logs


async def follow(context: JobContext) -> None:
    """Returns when a run is requested, another cluster takes the fleet, or the sync is refused."""
    job, lifetime, monitor, now = context.job, context.lifetime, context.monitor, context.now
    with suppress(KubeError, UsageError):
        await monitor.look()
    cluster, over = monitor.manager, trio.Event()
    # One entry among the recent runs stands for all the rounds, and shows the latest.
    begun = Run(id=new_id(), trigger="watch", slot=now(), started=now(), side=cluster)
    log, token = logs.logger(job=job.name, run=begun.id), trio.lowlevel.current_trio_token()
    latest = stored = begun

    def note(problem: str) -> None:
        nonlocal latest
        result = "failed" if problem else "succeeded"
        latest = begun.but(finished=now(), result=result, error=problem)

    async def inside(stop: Stop) -> None:
        with context.metrics.run(job.name, job.action) as observed:

            def on_round(report: SyncResult) -> None:
                observed.finished(report.to_json())
                note(problem_in(report))
                token.run_sync_soon(monitor.synced)
                if any(report.written.values()):
                    log.info("synced", **report.written)

            def on_error(error: PivotError) -> None:
                observed.failed(error)
                note(error_text(error))

            spec = job.spec_from(cluster)
            assert isinstance(spec, SyncSpec)
            controls = observing(logs.listener(begun.id, job=job.name), observed, stop)
            await following.watch(spec, controls, on_round, on_error)

    async def watch() -> None:
        try:
            await apart(inside, over)
        except Exception as error:
            # Usually the fleet has been handed over, and the job has only to turn round.
            with suppress(PivotError):
                await monitor.look()
            if monitor.manager == cluster or not isinstance(error, PivotError):
                log.error("the sync has stopped", error=error)
                note(error_text(error))
                with trio.move_on_after(job.timing.backoff):
                    await over.wait()
        over.set()

    async def store() -> None:
        nonlocal stored
        run = latest
        with suppress(KubeError, UsageError):
            state = await context.store.change(lambda was: was if run is stored else was.ended(run))
            stored = run
            if state.request or state.successor:
                over.set()

    log.info("following changes", side=cluster)
    async with tasks.nursery() as nursery:
        nursery.start_soon(watch)
        while (
            not over.is_set()
            and await lifetime.sleep(job.timing.poll)
            and monitor.manager == cluster
        ):
            await store()
        over.set()
    if not lifetime.halted.is_set():
        await store()
