"""How a caller watches an operation, and stops it."""

from collections.abc import Callable
from dataclasses import dataclass, field

from pivot.api.events import Listener, ignore
from pivot.api.stopping import Stop
from pivot.kube import RequestRecord


@dataclass(frozen=True, slots=True, kw_only=True)
class Controls:
    listener: Listener = ignore
    stop: Stop = field(default_factory=Stop)
    # Each gets the name of the cluster first.
    on_request: Callable[[str, RequestRecord], None] | None = None
    on_api_warning: Callable[[str, str], None] | None = None
