"""The metrics of one process. A time is a datetime, or seconds since the Unix epoch."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime

from prometheus_client import CollectorRegistry, Gauge, disable_created_metrics, generate_latest

from pivot.objects.keys import Obj
from pivot.telemetry.families import Families
from pivot.telemetry.readings import Clock, Readings
from pivot.telemetry.runs import RESULTS, Run

__all__ = ["Metrics", "Run"]

When = datetime | float | None

_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class Metrics:
    def __init__(self, clock: Clock = time.time) -> None:
        # They would add a series to each counter and histogram, which no query here reads.
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        self._clock = clock
        self._families = Families(self.registry)
        self._readings = Readings(self._families, clock)
        self._reloads: tuple[Gauge, Gauge] | None = None
        self._known: set[str] = set()
        self._held: set[str] = set()

    def render(self) -> tuple[bytes, str]:
        """The body and the content type of /metrics."""
        return generate_latest(self.registry), _CONTENT_TYPE

    @contextmanager
    def run(self, name: str, action: str) -> Iterator[Run]:
        """An exception counts as the run's end. A cancellation counts as a stop, not a failure."""
        if name not in self._known:
            self.job(name, action)
        run = Run(self._families, self._readings, self._clock, name, action)
        try:
            yield run
        except BaseException as error:
            run.close(error)
            raise
        run.close(None)

    def job(self, name: str, action: str, source: str = "", target: str = "") -> None:
        """Declares a job, at the start and after each reload. The alerts go by its action."""
        families = self._families
        families.drop(name, families.job)
        families.job.labels(name, action, source, target).set(1)
        if name not in self._known:
            self._known.add(name)
            families.loaded.labels(name).set(self._clock())
        families.running.labels(name, action)
        for result in RESULTS:
            families.runs.labels(name, action, result)

    def last_success(self, name: str, when: When) -> None:
        self._readings.optional(self._families.last_success, name, _seconds(when))

    def last_failure(self, name: str, when: When) -> None:
        self._readings.optional(self._families.last_failure, name, _seconds(when))

    def last_report(self, name: str, document: Obj, when: When) -> None:
        """The stored report of a run that ended in another process, such as the last drill's."""
        self._readings.report(name, document, _seconds(when) or self._clock())

    def next_run(self, name: str, when: When) -> None:
        self._readings.optional(self._families.next_run, name, _seconds(when))

    def expected_interval(self, name: str, seconds: float | None) -> None:
        """None for a job that does not repeat."""
        self._readings.optional(self._families.interval, name, seconds)

    def suspended(self, name: str, suspended: bool) -> None:
        self._families.suspended.labels(name).set(suspended)

    def lease(self, name: str, holder: str | None, *, mine: bool) -> None:
        """A replica that loses the Lease drops what only the holder keeps up to date."""
        each = self._families
        each.lease_held.labels(name).set(mine)
        each.drop(name, each.lease_holder)
        if holder:
            each.lease_holder.labels(name, holder).set(1)
        if mine:
            self._held.add(name)
        elif name in self._held:
            self._held.remove(name)
            self.stop_watching(name)

    def stop_watching(self, name: str) -> None:
        """Drops what this process no longer keeps up to date."""
        each = self._families
        self._readings.forget(name)
        each.drop(name, each.ready, each.checked, each.held_back, each.lag, each.drift)
        each.drop(name, each.units, each.snapshot_age, each.snapshot_size, each.snapshots)
        each.drop(name, each.drill_passed, each.drilled, each.recovery, each.findings)
        each.drop(name, each.active, each.epoch, each.reachable, each.contested, each.pause_age)
        each.drop(name, each.steps, each.objects, each.phase_seconds, each.freeze_seconds)
        each.drop(name, each.recovery_ready, each.source_reachable, each.held_age, each.diverged)

    def config_reloaded(self, succeeded: bool) -> None:
        """The first load counts too."""
        name = "pivot_config_last_reload_success"
        self._reloads = self._reloads or (
            Gauge(f"{name}ful", "1 if the file was last found valid.", registry=self.registry),
            Gauge(f"{name}_timestamp_seconds", "When it was last loaded.", registry=self.registry),
        )
        self._reloads[0].set(succeeded)
        if succeeded:
            self._reloads[1].set(self._clock())

    def failover_checked(self, name: str, document: Obj | None) -> None:
        """The report of a failover dry run, or None if that was refused or failed."""
        self._readings.failover(name, document)

    def recovery_checked(self, name: str, *, ready: bool) -> None:
        self._families.recovery_ready.labels(name).set(ready)

    def source_seen(self, name: str, *, reachable: bool) -> None:
        self._families.source_reachable.labels(name).set(reachable)

    def status_seen(self, name: str, document: Obj, names: Mapping[str, str] | None = None) -> None:
        """`names` renames the clusters that `status` was given, such as {"source": "a"}."""
        self._readings.status(name, document, names or {})

    def snapshots_listed(self, name: str, document: Obj) -> None:
        """The document of `list_snapshots`, for the job's fleet."""
        self._readings.snapshots(name, document["snapshots"])

    def forget(self, name: str) -> None:
        """For a job that has left the configuration, once its run has ended."""
        self._families.drop(name)
        self._readings.forget(name)
        self._known.discard(name)
        self._held.discard(name)


def _seconds(when: When) -> float | None:
    return when.timestamp() if isinstance(when, datetime) else when
