"""Connects an operation to the logs and the metrics."""

from pivot.api.controls import Controls
from pivot.api.events import Event, Listener
from pivot.api.stopping import Stop
from pivot.telemetry.metrics import Run


def observing(log: Listener, metrics: Run, stop: Stop) -> Controls:
    def listener(event: Event) -> None:
        metrics.listener(event)
        log(event)

    return Controls(listener=listener, stop=stop, on_request=metrics.on_request)
