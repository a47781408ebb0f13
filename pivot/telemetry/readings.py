"""Turns the operations' JSON documents into the gauges of disaster recovery."""

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime

from prometheus_client import Gauge

from pivot.objects.keys import Obj
from pivot.telemetry.families import Families

Clock = Callable[[], float]

_MANAGED = ("released", "done", "rolled-back")


class Readings:
    def __init__(self, families: Families, clock: Clock) -> None:
        self._families = families
        self._clock = clock
        # By job, since when it is paused: going by the clusters' "records", by the run that is
        # "running" here, and by what a failed one "left". Runs have threads of their own.
        self._lock = threading.Lock()
        self._paused: dict[str, dict[str, float]] = {}

    def report(self, job: str, document: Obj, at: float) -> None:
        """What a run's report says. `at` is when the run ended."""
        families = self._families
        if "findings" in document:
            self.findings(job, document["findings"])
        match document.get("outcome"):
            case "synced" | "incomplete":
                self._standby(job, document.get("units", []))
                families.drift.labels(job).set(sum(document.get("written", {}).values()))
                families.missed.labels(job).inc(document.get("missedChanges", 0))
            case "taken":
                self._snapshot(job, document)
            case "passed" | "failed":
                families.drill_passed.labels(job).set(document["outcome"] == "passed")
                families.drilled.labels(job).set(at)
                self.optional(families.recovery, job, document.get("recoverySeconds"))
            case "checked":
                self.failover(job, document)

    def findings(self, job: str, findings: Iterable[Obj]) -> None:
        self._families.drop(job, self._families.findings)
        found = list(findings)
        for labels, count in Counter((each["id"], each["severity"]) for each in found).items():
            self._families.findings.labels(job, *labels).set(count)
        waiting = (each["id"] == "diverged" and not each.get("allowed") for each in found)
        self._families.diverged.labels(job).set(sum(waiting))

    def failover(self, job: str, document: Obj | None) -> None:
        families, document = self._families, document or {}
        families.ready.labels(job).set(bool(document.get("ready")))
        families.checked.labels(job).set(self._clock())
        held = document.get("heldBack")
        self.optional(families.held_back, job, None if held is None else len(held))
        if "behind" in document:
            families.drift.labels(job).set(document["behind"])
        if (age := document.get("standbyAgeSeconds")) is not None:
            self._age(families.lag, job, self._clock() - age)

    def snapshots(self, job: str, entries: Sequence[Obj]) -> None:
        families = self._families
        families.snapshots.labels(job).set(len(entries))
        if entries:
            self._snapshot(job, max(entries, key=lambda entry: _seconds(entry["takenAt"])))
        else:
            families.drop(job, families.snapshot_age, families.snapshot_size)

    def status(self, job: str, document: Obj, names: Mapping[str, str]) -> None:
        families = self._families
        families.drop(job, families.active, families.epoch, families.reachable)
        for name in document["unreachable"]:
            families.reachable.labels(job, names.get(name, name)).set(0)
        for cluster in document.get("sides", []):
            name = names.get(cluster["name"], cluster["name"])
            families.reachable.labels(job, name).set(1)
            if cluster["active"] is not None:
                families.active.labels(job, name).set(cluster["active"])
            families.epoch.labels(job, name).set(cluster["epoch"])
        families.contested.labels(job).set(len(document.get("contested", [])))
        held = (*document.get("units", ()), *document.get("restored", ()))
        since = (_seconds(time) for each in held if (time := each.get("heldBackSince")))
        self._age(families.held_age, job, min(since, default=None))
        if document["standbys"]:
            self._standby(job, [unit for each in document["standbys"] for unit in each["units"]])
        elif not document["unreachable"]:
            families.drop(job, families.lag, families.units)
        runs = document["runs"]
        pauses = [_seconds(run["times"]["paused"]) for run in runs if _is_frozen(run)]
        self.paused(job, "records", min(pauses, default=None))
        # One cluster's record can lag, but once it shows the fleet with a manager, that is final.
        known = not document["unreachable"] or (runs and runs[0]["state"] in _MANAGED)
        if known and not pauses:
            self.paused(job, "left", None)

    def paused(self, job: str, witness: str, since: float | None) -> None:
        """The gauge shows the oldest pause that any witness knows of."""
        with self._lock:
            known = self._paused.setdefault(job, {})
            known.pop(witness, None)
            if since is not None:
                known[witness] = since
            self._age(self._families.pause_age, job, min(known.values(), default=None))

    def forget(self, job: str) -> None:
        self._paused.pop(job, None)

    def optional(self, family: Gauge, job: str, value: float | None) -> None:
        if value is None:
            self._families.drop(job, family)
        else:
            family.labels(job).set(value)

    def _standby(self, job: str, units: Sequence[Obj]) -> None:
        states = Counter(
            "incomplete" if not unit["complete"] else "unsettled" if unit["unsettled"] else "whole"
            for unit in units
        )
        for state in ("whole", "unsettled", "incomplete"):
            self._families.units.labels(job, state).set(states[state])
        if times := [_seconds(unit["syncedAt"]) for unit in units if unit["syncedAt"]]:
            self._age(self._families.lag, job, min(times))
        else:
            self._families.drop(job, self._families.lag)

    def _snapshot(self, job: str, entry: Obj) -> None:
        self._age(self._families.snapshot_age, job, _seconds(entry["takenAt"]))
        self._families.snapshot_size.labels(job).set(entry["bytes"])

    def _age(self, family: Gauge, job: str, since: float | None) -> None:
        """Worked out at each scrape, so that it keeps growing when nothing else works."""
        family.labels(job).set_function(
            lambda: 0.0 if since is None else max(self._clock() - since, 0.0)
        )


def _is_frozen(run: Obj) -> bool:
    return bool(run["paused"]) and run["state"] not in _MANAGED


def _seconds(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()
