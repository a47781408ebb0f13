"""--metrics-listen and --metrics-file, around whichever command runs."""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from pivot.cli.arguments import Call
from pivot.cli.styled import write
from pivot.errors import PivotError, RefusedError
from pivot.objects.keys import Obj

if TYPE_CHECKING:
    from pivot.api.controls import Controls
    from pivot.api.events import Event
    from pivot.kube import RequestRecord

_current: ContextVar["_Export | None"] = ContextVar("export", default=None)


def exported(call: Call, command: Callable[[], int]) -> int:
    """Runs the command, and returns its exit code."""
    if call.question or not (call.value("--metrics-listen") or call.value("--metrics-file")):
        return command()
    with ExitStack() as stack:
        export = _Export(call, stack)
        stack.callback(_current.reset, _current.set(export))
        if export.action == "failover" and export.dry_run:
            # It stands if the dry run is refused, and so gives no report.
            export.metrics.failover_checked(export.job, None)
        code = command()
        if export.document is not None:
            export.finish(export.document, code)
        return code


def watched(controls: "Controls") -> "Controls":
    """The controls, with the metrics listening too."""
    if (export := _current.get()) is None:
        return controls

    def listener(event: "Event") -> None:
        export.run.listener(event)
        controls.listener(event)

    def on_request(cluster: str, request: "RequestRecord") -> None:
        export.run.on_request(cluster, request)
        if controls.on_request:
            controls.on_request(cluster, request)

    return replace(controls, listener=listener, on_request=on_request)


def result(document: Obj) -> None:
    if export := _current.get():
        export.document = document


def round_finished(document: Obj) -> None:
    if export := _current.get():
        export.finish(document, 0)
        export.save()


def round_failed(error: PivotError) -> None:
    if export := _current.get():
        export.run.failed(error)
        export.save()


class _Export:
    def __init__(self, call: Call, stack: ExitStack) -> None:
        from pivot.telemetry.export import MetricsFile, serving
        from pivot.telemetry.metrics import Metrics

        self.action = " ".join(call.command)
        # An argument that is not UTF-8 must still make a label.
        self.job = call.value("--metrics-name").encode(errors="replace").decode() or self.action
        self.dry_run = call.value("--dry-run") == "true"
        self.document: Obj | None = None
        self.metrics = Metrics()
        path, address = call.value("--metrics-file"), call.value("--metrics-listen")
        self._file = MetricsFile(self.metrics, Path(path), self.job) if path else None
        if address:
            stack.enter_context(serving(self.metrics, address))
        stack.callback(self.save)
        self.run = stack.enter_context(self.metrics.run(self.job, self.action))

    def finish(self, document: Obj, code: int) -> None:
        if self.action == "status":
            self.metrics.status_seen(self.job, document)
        elif self.action == "snapshots list":
            self.metrics.snapshots_listed(self.job, document)
        result = {0: None, RefusedError.exit_code: "refused"}.get(code, "failed")
        self.run.finished(document, dry_run=self.dry_run, result=result)

    def save(self) -> None:
        try:
            if self._file:
                self._file.write()
        except OSError as error:
            # The exit code is the operation's.
            write([f"The metrics could not be written: {error.strerror}."], sys.stderr)
