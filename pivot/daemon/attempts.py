"""Sees one run through: its attempts, their timeouts, and the waits between them."""

from collections.abc import Awaitable, Callable
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

import orjson
import trio

from pivot import tasks
from pivot.api.controls import Controls
from pivot.api.failures import BusyError, StoppedError
from pivot.api.results import Result
from pivot.api.stopping import Stop
from pivot.daemon import actions
from pivot.daemon.complaints import error_text
from pivot.daemon.context import JobContext
from pivot.daemon.observing import observing
from pivot.daemon.state import Run
from pivot.daemon.threads import FullCollections, apart
from pivot.durations import show_duration
from pivot.errors import PivotError, UsageError
from pivot.files import write_private
from pivot.kube import KubeError
from pivot.move.advice import UnfinishedError, manager
from pivot.move.moving import NothingToResumeError
from pivot.objects.keys import Obj
from pivot.state.records import State
from pivot.telemetry import logs

R = TypeVar("R", bound=Result)
Operation = Callable[[Controls], Awaitable[R]]


class _FinalError(PivotError):
    """The run has failed, and another attempt would be wrong."""


class Attempts:
    def __init__(self, context: JobContext, run: Run, *, resumed: bool) -> None:
        job = context.job
        self._context = context
        self._run = run
        self._log = logs.logger(job=job.name, run=run.id)
        self._first = not resumed
        # Whether the fleet may be without a manager. The run does not end while it is.
        self._frozen = resumed and job.hands_over
        # Until an attempt of this run has failed, any rollback was somebody's decision.
        self._unexplained = resumed and not run.error

    async def see_through(self) -> Run | None:
        """The run as it ended, or None if it is left to the next holder."""
        job, timing = self._context.job, self._context.job.timing
        self._log.info("run started" if self._first else "run resumed", action=job.action)
        while True:
            try:
                if not (problem := await self._attempt()):
                    return self._run.but(finished=self._context.now(), result="succeeded", error="")
                error: Exception = PivotError(problem)
            except Exception as raised:
                error = raised
            if self._context.lifetime.halted.is_set():
                self._log.info("run interrupted", error=error)
                return None
            self._log.error("attempt failed", attempt=self._run.attempt, error=error)
            self._first = False
            if isinstance(error, UnfinishedError):
                self._unexplained = False
                self._frozen = (
                    manager(error.record) == "neither" and not error.record.state.finished
                )
            run = self._run = self._run.but(error=error_text(error))
            # An earlier holder may take a moment to reach its safe point.
            waiting = self._frozen and isinstance(error, BusyError)
            stuck = self._frozen and (job.rolls_back or run.timed_out)
            spent = run.attempt > timing.retries and not (stuck or waiting)
            if spent or isinstance(error, _FinalError):
                return run.but(finished=self._context.now(), result="failed")
            await self._note(attempt=run.attempt + (not waiting))
            wait = timing.poll if waiting else timing.wait_after(run.attempt)
            if not await self._context.lifetime.sleep(min(wait, 30) if stuck else wait):
                self._log.info("run interrupted", error=error)
                return None

    async def _attempt(self) -> str:
        """Returns what is wrong with the report, if anything."""
        job = self._context.job
        if job.hands_over and not job.has_fingerprint(self._run.subject):
            raise _FinalError(
                "The job was changed while this run was interrupted.",
                "See `pivot status`, and finish or roll back the run by hand.",
            )
        if job.hands_over:
            result = await self._hand_over()
        else:
            cluster = job.source
            if job.follows and len(job.cluster_names) > 1:
                # If no cluster can say, the operation itself will refuse or fail, and say why.
                with suppress(KubeError, UsageError):
                    cluster = await self._context.monitor.look()
            self._run = self._run.but(side=cluster)
            result = await self._timed(partial(actions.perform, job, cluster))
        document = result.to_json()
        plain = {key: v for key, v in document.items() if not isinstance(v, dict | list)}
        self._run = self._run.but(report=plain)
        if job.report:
            await self._write_report(document)
        return actions.problem_in(result)

    async def _hand_over(self) -> Result:
        job, run = self._context.job, self._run
        if not (run.timed_out or job.only_ends_runs):
            try:
                return await self._resume_or_begin()
            except _TimedOutError:
                self._frozen = True
                await self._note(timed_out=True)
        try:
            ending = partial(actions.end_soon, job, self._run.side or job.source, run.started)
            outcome = actions.how_it_ended(await self._observed(ending, None))
        except NothingToResumeError as nothing:
            outcome = "It is rolled back." if _rolled_back(run, nothing) else "Nothing had begun."
        if not self._run.timed_out:
            raise _FinalError(f"The job was refused while this run was interrupted. {outcome}")
        raise _FinalError(f"The {job.action} timed out. {outcome}", "Consider a longer `timeout`.")

    async def _resume_or_begin(self) -> Result:
        job, run = self._context.job, self._run
        if run.side and not self._first:
            try:
                return await self._timed(partial(actions.resume, job, run.side, run.started))
            except NothingToResumeError as nothing:
                if _rolled_back(run, nothing) and self._unexplained:
                    raise _FinalError("It was rolled back while it was interrupted.") from None
        self._frozen = False
        if not run.side:
            cluster = await self._context.monitor.look() if job.follows else job.source
            await self._context.store.change(lambda state: state.but(running=run.but(side=cluster)))
            self._run = run.but(side=cluster)
        if run.is_late(job, self._context.now()):
            raise _FinalError(
                "The run did not begin, because its start deadline has passed.", run.error
            )
        return await self._timed(partial(actions.perform, job, self._run.side))

    async def _timed(self, operation: Operation[R]) -> R:
        return await self._observed(operation, self._context.job.timing.timeout)

    async def _observed(self, operation: Operation[R], timeout: float | None) -> R:
        job, log = self._context.job, logs.listener(self._run.id, job=self._context.job.name)

        async def inside(stop: Stop) -> R:
            with self._context.metrics.run(job.name, job.action) as observed:
                controls = observing(log, observed, stop)
                try:
                    result = await _within(timeout, partial(operation, controls), stop)
                except NothingToResumeError as error:
                    nothing = error
                else:
                    # Cleaning up is no success of the job.
                    is_clean_up = self._run.timed_out or job.only_ends_runs
                    observed.finished(result.to_json(), dry_run=job.dry_run or is_clean_up)
                    return result
            # Outside the block, since it is an answer and no failure.
            raise nothing

        with FullCollections.deferred() if job.hands_over else nullcontext():
            return await apart(inside, self._context.lifetime.halted)

    async def _note(self, **changes: object) -> None:
        """A home that does not answer must not keep a frozen fleet waiting."""
        run = self._run = self._run.but(**changes)
        with suppress(KubeError, UsageError):
            await self._context.store.change(lambda state: state.but(running=run))

    async def _write_report(self, document: Obj) -> None:
        stamped = {
            "operation": self._context.job.action,
            "startedAt": self._run.started,
            **document,
        }
        text = orjson.dumps(stamped, option=orjson.OPT_INDENT_2) + b"\n"
        try:
            await trio.to_thread.run_sync(write_private, Path(self._context.job.report), text)
        except (PivotError, OSError) as error:
            self._log.warning("the report could not be written", error=error)


def _rolled_back(run: Run, nothing: NothingToResumeError) -> bool:
    last = nothing.latest
    return bool(last and last.state is State.ROLLED_BACK and last.began_since(run.started))


class _TimedOutError(PivotError):
    pass


async def _within(seconds: float | None, work: Callable[[], Awaitable[R]], stop: Stop) -> R:
    expired = False

    async def expire(after: float) -> None:
        nonlocal expired
        await trio.sleep(after)
        expired = True
        stop.request_once()

    try:
        async with tasks.nursery() as nursery:
            if seconds is not None:
                nursery.start_soon(expire, seconds)
            result = await work()
            nursery.cancel_scope.cancel()
    except PivotError as error:
        if expired and seconds and StoppedError in (type(error), type(error.__cause__)):
            raise _TimedOutError(f"It timed out after {show_duration(seconds)}.") from None
        raise
    return result
