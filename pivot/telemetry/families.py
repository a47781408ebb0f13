"""Every metric that pivot exports."""

import platform

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from pivot import __version__

# Prometheus gives `job` to the scrape configuration.
JOB = "job_name"

_RUN_BUCKETS = (1, 5, 15, 60, 300, 900, 3600)
_REQUEST_BUCKETS = (0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30)


class Families:
    def __init__(self, registry: CollectorRegistry) -> None:
        self._registry = registry
        self._of_jobs: list[Gauge | Counter | Histogram] = []
        ProcessCollector(registry=registry)
        Gauge(
            "pivot_build_info",
            "Always 1. The labels give the versions.",
            ["version", "python_version"],
            registry=registry,
        ).labels(__version__, platform.python_version()).set(1)
        gauge, counter, histogram = self._gauge, self._counter, self._histogram

        self.job = gauge("job_info", "Always 1, for each job.", "action", "source", "target")
        self.loaded = gauge("job_loaded_timestamp_seconds", "When this process learnt of the job.")
        self.suspended = gauge("job_suspended", "1 if the job is suspended.")
        self.interval = gauge("expected_interval_seconds", "The longest gap between two runs.")
        self.next_run = gauge("next_run_timestamp_seconds", "When the job is due next.")
        self.last_success = gauge("last_success_timestamp_seconds", "When the job last succeeded.")
        self.last_failure = gauge("last_failure_timestamp_seconds", "When the job last failed.")
        self.lease_held = gauge("lease_held", "1 if this replica holds the job's Lease.")
        self.lease_holder = gauge("lease_holder_info", "Always 1. Who holds the Lease.", "holder")
        self.runs = counter(
            "runs_total",
            "Runs that have succeeded, failed, been refused or stopped.",
            "action",
            "result",
        )
        self.run_seconds = histogram("run_duration_seconds", "How long runs took.", _RUN_BUCKETS)

        self.running = gauge("run_in_progress", "1 while this process runs the job.", "action")
        self.started = gauge("run_start_timestamp_seconds", "When the latest run began.")
        self.progressed = gauge(
            "run_progress_timestamp_seconds", "When the latest run last ended a step or a phase."
        )
        self.phase = gauge("run_phase", "1 for the phase that the run is in.", "phase")
        self.phase_seconds = gauge(
            "run_phase_duration_seconds", "The latest run's time in each phase so far.", "phase"
        )
        self.freeze_seconds = gauge(
            "run_freeze_duration_seconds", "How long the latest run has kept the fleet paused."
        )
        by_state = ("phase", "kind", "state")
        self.steps = gauge(
            "run_steps", "The latest run's steps that are planned, done or failed.", *by_state
        )
        self.objects = gauge("run_objects", "The objects of the latest run's steps.", *by_state)
        self.findings = gauge("findings", "The latest run's findings.", "id", "severity")

        self.requests = counter(
            "api_requests_total",
            "Attempts at API requests. The code is 0 if no answer came.",
            "side",
            "method",
            "code",
        )
        self.retries = counter("api_retries_total", "Attempts after the first.", "side")
        self.request_seconds = histogram(
            "api_request_duration_seconds", "How long attempts took.", _REQUEST_BUCKETS, "side"
        )

        self.ready = gauge("failover_ready", "1 if the latest failover dry run passed.")
        self.checked = gauge("failover_check_timestamp_seconds", "When that dry run ended.")
        self.held_back = gauge("failover_held_back", "Clusters and hosts that would stay paused.")
        self.recovery_ready = gauge("recovery_ready", "1 if `pivot ready` would exit 0.")
        self.source_reachable = gauge("source_reachable", "1 if the managing cluster answered.")
        self.held_age = gauge("held_back_age_seconds", "The longest wait for `release`, or 0.")
        self.diverged = gauge("diverged_objects", "Objects that wait for `pivot resolve`.")
        self.lag = gauge("standby_lag_seconds", "The age of the standby's oldest copy.")
        self.drift = gauge("standby_drift_objects", "Copies that differed when last compared.")
        self.missed = counter(
            "watch_missed_changes_total", "Changes that a full reading found, and no watch had."
        )
        self.units = gauge(
            "standby_units", "Clusters and spares that are whole, unsettled or incomplete.", "state"
        )
        self.snapshot_age = gauge("snapshot_age_seconds", "The age of the newest snapshot.")
        self.snapshot_size = gauge("snapshot_size_bytes", "The size of the newest snapshot.")
        self.snapshots = gauge("snapshots_stored", "The fleet's snapshots in the store.")
        self.drill_passed = gauge("drill_passed", "1 if the latest drill passed.")
        self.drilled = gauge("drill_timestamp_seconds", "When the latest drill ended.")
        self.recovery = gauge("drill_recovery_seconds", "The recovery time of the latest drill.")
        self.active = gauge("side_active", "1 if the cluster manages part of the fleet.", "cluster")
        self.epoch = gauge("epoch", "The highest epoch that the cluster knows.", "cluster")
        self.reachable = gauge("cluster_reachable", "1 if the cluster answered.", "cluster")
        self.contested = gauge("contested_units", "Clusters and hosts that have two managers.")
        self.pause_age = gauge(
            "oldest_pause_age_seconds", "How long an unfinished run has paused the fleet, or 0."
        )

    def drop(self, job: str, *families: Gauge | Counter | Histogram) -> None:
        """Removes the job's series from these families, or from all."""
        for family in families or self._of_jobs:
            family.remove_by_labels({JOB: job})

    def _gauge(self, name: str, text: str, *labels: str) -> Gauge:
        family = Gauge(f"pivot_{name}", text, [JOB, *labels], registry=self._registry)
        self._of_jobs.append(family)
        return family

    def _counter(self, name: str, text: str, *labels: str) -> Counter:
        family = Counter(f"pivot_{name}", text, [JOB, *labels], registry=self._registry)
        self._of_jobs.append(family)
        return family

    def _histogram(
        self, name: str, text: str, buckets: tuple[float, ...], *labels: str
    ) -> Histogram:
        family = Histogram(
            f"pivot_{name}", text, [JOB, *labels], registry=self._registry, buckets=buckets
        )
        self._of_jobs.append(family)
        return family
