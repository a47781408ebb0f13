"""Which cluster to talk to, and how hard. Plain values that are cheap to import."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from pivot.errors import UsageError


@dataclass(frozen=True, slots=True)
class Access:
    """None means the usual discovery of kubeconfigs, and their current context."""

    kubeconfig: str | None = None
    context: str | None = None
    # The pod's service account, even where a kubeconfig could be found.
    in_cluster: bool = False


@dataclass(frozen=True, slots=True)
class RequestRecord:
    """One attempt. `status` is 0 when no answer came, and `attempt` counts from 1."""

    method: str
    resource: str
    path: str
    status: int
    seconds: float
    attempt: int


@dataclass(frozen=True, slots=True)
class ClientSettings:
    # None for a number that suits the distance to the server.
    max_in_flight: int | None = None
    # Seconds of silence after which an attempt is given up.
    timeout: float = 30.0
    # Seconds after its first attempt in which a request may be tried again.
    retry_for: float = 120.0
    qps: float | None = None
    on_request: Callable[[RequestRecord], None] | None = None
    on_warning: Callable[[str], None] | None = None
    ignored_warnings: re.Pattern[str] | None = None

    def __post_init__(self) -> None:
        for what, value in (
            ("number of requests in flight", self.max_in_flight),
            ("request timeout", self.timeout),
            ("number of requests a second", self.qps),
        ):
            if value is not None and not value > 0:
                raise UsageError(f"The {what} cannot be {value}.", "Give a number above 0.")
        if not self.retry_for >= 0:
            raise UsageError(
                f"The time to retry for cannot be {self.retry_for}.", "Give 0 or more seconds."
            )
