"""What the holder of a job's Lease works with."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from pivot.daemon.job_store import JobStore
from pivot.daemon.jobs import Job
from pivot.daemon.lifetime import Lifetime
from pivot.daemon.monitor import Monitor
from pivot.telemetry.metrics import Metrics


@dataclass(frozen=True, slots=True)
class JobContext:
    job: Job
    lifetime: Lifetime
    store: JobStore
    monitor: Monitor
    metrics: Metrics
    now: Callable[[], datetime]
