"""The metrics of a one-shot command: served while it runs, and left in a file when it ends."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from prometheus_client import CollectorRegistry, start_http_server, write_to_textfile
from prometheus_client.metrics_core import Metric
from prometheus_client.parser import text_string_to_metric_families

from pivot.errors import UsageError
from pivot.files.limits import printable
from pivot.telemetry.families import JOB
from pivot.telemetry.metrics import Metrics

_LARGEST_FILE = 8 << 20


@contextmanager
def serving(metrics: Metrics, address: str) -> Iterator[None]:
    """`address` is HOST:PORT, or a port alone for loopback."""
    host, _, port = address.strip().rpartition(":")
    if not (port.isascii() and port.isdigit() and len(port) < 6 and 0 < int(port) < 65536):
        raise UsageError(
            f"--metrics-listen {address!r} has no port.", "Give one such as 127.0.0.1:9464."
        )
    try:
        server, thread = start_http_server(
            int(port), host.strip("[]") or "127.0.0.1", metrics.registry
        )
    except (OSError, UnicodeError) as error:
        reason = error.strerror if isinstance(error, OSError) else "that is no host name"
        what = "host" if isinstance(error, socket.gaierror | UnicodeError) else "address"
        raise UsageError(
            f"Cannot listen on {address!r}: {reason}.", f"Give --metrics-listen another {what}."
        ) from None
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()
        thread.join()


class MetricsFile:
    """For node_exporter's textfile collector, so readable by others and replaced atomically."""

    def __init__(self, metrics: Metrics, path: Path, job: str) -> None:
        self._metrics = metrics
        self._path = path
        self._job = job
        flag = f"--metrics-file {printable(path)}"
        try:
            irregular = path.is_symlink() or (path.exists() and not path.is_file())
            if irregular or not os.access(path.parent, os.W_OK) or not path.parent.is_dir():
                raise UsageError(
                    f"{flag} cannot be written.",
                    "Name a regular file in a directory that you may write to.",
                )
            if path.exists():
                self._recall()
        except OSError as error:
            raise UsageError(f"{flag}: {error.strerror}.", "Name another file.") from None
        except ValueError:
            raise UsageError(
                f"{flag} holds something other than pivot's metrics.", "Name another file."
            ) from None

    def write(self) -> None:
        registry = CollectorRegistry()
        registry.register(self)
        write_to_textfile(str(self._path), registry)

    def collect(self) -> Iterator[Metric]:
        """The collector has process metrics of its own, and rejects a series seen twice."""
        for family in self._metrics.registry.collect():
            if family.name.startswith("pivot_") and family.samples:
                family.samples = [
                    sample._replace(labels={JOB: self._job, **sample.labels})
                    for sample in family.samples
                ]
                yield family

    def _recall(self) -> None:
        """A run that fails must not erase when the last one succeeded."""
        with self._path.open(encoding="utf-8") as file:
            text = file.read(_LARGEST_FILE)
        if text.strip() and "\npivot_" not in text:
            raise ValueError
        setters = {
            "pivot_last_success_timestamp_seconds": self._metrics.last_success,
            "pivot_last_failure_timestamp_seconds": self._metrics.last_failure,
        }
        with suppress(ValueError):
            for family in text_string_to_metric_families(text):
                for sample in family.samples:
                    if sample.name in setters and sample.labels.get(JOB) == self._job:
                        setters[sample.name](self._job, sample.value)
