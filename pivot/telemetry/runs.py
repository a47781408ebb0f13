"""Follows one run's events and requests, and keeps the gauges of progress."""

from collections import Counter
from collections.abc import Sequence

from pivot.api.events import Checked, Event, PhaseStarted, StepEnded, StepsPlanned
from pivot.api.failures import FindingsError, LeaseLostError, StoppedError
from pivot.errors import RefusedError
from pivot.kube import RequestRecord
from pivot.move.advice import UnfinishedError
from pivot.objects.keys import Key, Obj
from pivot.plan.steps import Phase, Step
from pivot.telemetry.families import Families
from pivot.telemetry.readings import Clock, Readings

RESULTS = ("succeeded", "failed", "refused", "stopped")
_STATES = ("planned", "done", "failed")


class Run:
    """A continuous job has one of these for all its rounds. Each round counts as a run."""

    def __init__(
        self, families: Families, readings: Readings, clock: Clock, job: str, action: str
    ) -> None:
        self._families = families
        self._readings = readings
        self._clock = clock
        self._job = job
        self._action = action
        self._open = False
        self._begin()

    def listener(self, event: Event) -> None:
        match event:
            case PhaseStarted(phase):
                if not self._open:
                    self._begin()
                self._enter(phase)
            case StepsPlanned(steps):
                self._plan(steps)
            case StepEnded(step, failed):
                self._count(step, failed)
            case Checked(findings, earlier):
                found = (each.to_json() for each in (*earlier, *findings))
                self._readings.findings(self._job, found)
            case _:
                return
        self._families.progressed.labels(self._job).set(self._clock())

    def on_request(self, cluster: str, request: RequestRecord) -> None:
        families, job = self._families, self._job
        families.requests.labels(job, cluster, request.method, request.status).inc()
        families.retries.labels(job, cluster).inc(request.attempt > 1)
        families.request_seconds.labels(job, cluster).observe(request.seconds)

    def finished(self, document: Obj, *, dry_run: bool = False, result: str | None = None) -> None:
        """`document` is the operation's JSON report. A dry run is no success of the job.

        `result` is for a caller that knows better than the report's outcome.
        """
        outcome = document.get("outcome")
        self._readings.report(self._job, document, self._clock())
        if dry_run or outcome == "checked":
            self._end(None)
        else:
            self._end(result or ("failed" if outcome in ("failed", "incomplete") else "succeeded"))
        if (seconds := document.get("freezeSeconds")) is not None:
            self._families.freeze_seconds.labels(self._job).set_function(lambda: seconds)
        if "freezeSeconds" in document:
            for witness in ("records", "left"):
                self._readings.paused(self._job, witness, None)

    def failed(self, error: BaseException) -> None:
        """For an error that a continuous job outlasts. One that ends the run is seen anyway."""
        if isinstance(error, FindingsError):
            self._readings.findings(self._job, (each.to_json() for each in error.findings))
        since = self._frozen_at
        self._end(_result_of(error))
        if isinstance(error, UnfinishedError):
            record = error.record
            paused = record.time("paused")
            ended = record.state.finished or "unpaused" in record.times
            since = paused.timestamp() if paused and not ended else None
            self._readings.paused(self._job, "left", since)
        elif since is not None:
            self._readings.paused(self._job, "left", since)

    def close(self, error: BaseException | None) -> None:
        between_rounds = not self._open and error is not None and _result_of(error) == "stopped"
        if error is not None and not between_rounds:
            self.failed(error)
        elif self._open:
            self._end(None)

    def _begin(self) -> None:
        families, job = self._families, self._job
        self._open, self._began = True, self._clock()
        self._phase: tuple[Phase, float] | None = None
        self._spent: dict[Phase, float] = {}
        self._frozen_at: float | None = None
        # By phase and object: its steps that have yet to end, and its state.
        self._left: Counter[tuple[Phase, Key]] = Counter()
        self._ended: dict[tuple[Phase, Key], str] = {}
        families.drop(
            job, families.steps, families.objects, families.phase_seconds, families.freeze_seconds
        )
        families.running.labels(job, self._action).set(1)
        families.started.labels(job).set(self._began)
        families.progressed.labels(job).set(self._began)
        for result in RESULTS:
            families.runs.labels(job, self._action, result)
        for phase in Phase:
            families.phase.labels(job, phase).set(0)

    def _end(self, result: str | None) -> None:
        families, job, now = self._families, self._job, self._clock()
        self._leave()
        self._thaw()
        families.running.labels(job, self._action).set(0)
        if result:
            families.runs.labels(job, self._action, result).inc()
            if self._open:
                families.run_seconds.labels(job).observe(now - self._began)
            if result != "stopped":
                last = families.last_success if result == "succeeded" else families.last_failure
                last.labels(job).set(now)
        self._open = False

    def _enter(self, phase: Phase) -> None:
        families, job, now = self._families, self._job, self._clock()
        if self._phase and self._phase[0] is Phase.UNPAUSE:
            self._thaw()
        self._leave()
        self._phase, before = (phase, now), self._spent.get(phase, 0.0)
        families.phase.labels(job, phase).set(1)
        families.phase_seconds.labels(job, phase).set_function(lambda: before + self._clock() - now)
        # A fence pauses too, but what it pauses has a manager.
        if phase is Phase.PAUSE and self._frozen_at is None and self._action != "fence":
            self._frozen_at = now
            families.freeze_seconds.labels(job).set_function(lambda: self._clock() - now)
            self._readings.paused(job, "running", now)

    def _leave(self) -> None:
        if self._phase:
            (phase, since), self._phase = self._phase, None
            spent = self._spent[phase] = self._spent.get(phase, 0.0) + self._clock() - since
            self._families.phase.labels(self._job, phase).set(0)
            self._families.phase_seconds.labels(self._job, phase).set_function(lambda: spent)

    def _thaw(self) -> None:
        if self._frozen_at is not None:
            seconds, self._frozen_at = self._clock() - self._frozen_at, None
            self._families.freeze_seconds.labels(self._job).set_function(lambda: seconds)
            self._readings.paused(self._job, "running", None)

    def _plan(self, steps: Sequence[Step]) -> None:
        families, job = self._families, self._job
        for (phase, kind), count in Counter((s.phase, s.key.kind) for s in steps).items():
            for state in _STATES:
                families.steps.labels(job, phase, kind, state).inc(count * (state == "planned"))
                families.objects.labels(job, phase, kind, state)
        for step in steps:
            item = (step.phase, step.key)
            if item not in self._left:
                families.objects.labels(job, step.phase, step.key.kind, "planned").inc()
            elif state := self._ended.pop(item, ""):
                # It has changed since, and is written again.
                families.objects.labels(job, step.phase, step.key.kind, state).dec()
                self._left[item] = 0
            self._left[item] += 1

    def _count(self, step: Step, failed: bool) -> None:
        labels = (self._job, step.phase, step.key.kind, "failed" if failed else "done")
        self._families.steps.labels(*labels).inc()
        item = (step.phase, step.key)
        self._left[item] -= 1
        if (failed or not self._left[item]) and item not in self._ended:
            self._ended[item] = labels[-1]
            self._families.objects.labels(*labels).inc()


def _result_of(error: BaseException) -> str:
    cause = error.__cause__ if isinstance(error, UnfinishedError) else error
    if isinstance(cause, StoppedError | LeaseLostError) or not isinstance(error, Exception):
        return "stopped"
    return "refused" if isinstance(error, RefusedError) else "failed"
