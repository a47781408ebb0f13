"""What the holder of a job's Lease works with."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from pivot.daemon.home import Ledger
from pivot.daemon.jobs import Job
from pivot.daemon.monitor import Monitor
from pivot.daemon.term import Term
from pivot.telemetry.metrics import Metrics


@dataclass(frozen=True, slots=True)
class Duty:
    job: Job
    term: Term
    ledger: Ledger
    monitor: Monitor
    metrics: Metrics
    now: Callable[[], datetime]
