"""What the holder of a job's Lease does: one run at a time, each when it is due."""

from collections.abc import Callable
from datetime import datetime

from pivot.daemon import continuous
from pivot.daemon.attempts import Attempts
from pivot.daemon.context import JobContext
from pivot.daemon.state import JobState, Run, advanced
from pivot.errors import UsageError
from pivot.kube import KubeError
from pivot.move.hooks.running import notify
from pivot.telemetry import logs


class Scheduler:
    def __init__(self, context: JobContext) -> None:
        self._context = context
        self._log = logs.logger(job=context.job.name)

    async def run(self, loaded: datetime) -> None:
        job, lifetime, now = self._context.job, self._context.lifetime, self._context.now
        while not lifetime.ending.is_set():
            state = await self.step(lambda state: advanced(state, job, now(), loaded))
            if state.running:
                continue
            if state.successor:
                self._log.info("giving the job up", successor=state.successor)
                return
            if job.timing.continuous and not job.timing.suspended:
                await continuous.follow(self._context)
                continue
            # Never for long, since the wall clock may be set and `pivot run` may ask.
            slot = state.next_slot(job, state.last_slot or now())
            await lifetime.sleep(
                min((slot - now()).total_seconds(), job.timing.poll) if slot else job.timing.poll
            )

    async def step(self, advance: Callable[[JobState], JobState]) -> JobState:
        """Advances the state, and carries out the run that it then has. Returns that state."""
        before = JobState()

        def noting(state: JobState) -> JobState:
            nonlocal before
            before = state
            return advance(state)

        state = await self._context.store.change(noting)
        if state.recent[:1] != before.recent[:1]:
            self._log.warning("run missed", run=state.recent[0].id, slot=state.recent[0].slot)
            await self._notify(state.recent[0])
        if state.running:
            attempts = Attempts(self._context, state.running, resumed=before.running is not None)
            if ended := await attempts.see_through():
                # First, so that the next holder does it if this one is killed.
                await self._notify(ended)
                await self._record(ended)
        return state

    async def _notify(self, run: Run) -> None:
        job = self._context.job
        told = {"operation": job.action, "job": job.name, "run": run.id, "result": run.result}
        listener = logs.listener(run.id, job=job.name)
        await notify(
            job.spec.fleet.hooks, {**told, "error": run.error, "report": run.report}, listener
        )

    async def _record(self, run: Run) -> None:
        self._log.info("run finished", run=run.id, result=run.result, report=run.report)
        self._context.monitor.synced()

        def recorded(state: JobState) -> JobState:
            # A handover never begins on the heels of another, for a slot that passed meanwhile.
            if self._context.job.hands_over and state.last_slot and run.finished:
                state = state.but(last_slot=max(state.last_slot, run.finished))
            return state.ended(run)

        while True:
            try:
                await self._context.store.change(recorded)
                return
            except (KubeError, UsageError):
                if not await self._context.lifetime.sleep(self._context.job.timing.poll):
                    raise
