"""Runs an operation under trio, with signals, progress on stderr and the result on stdout."""

import signal
import sys
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

import orjson
import trio

from pivot import tasks
from pivot.cli import render
from pivot.cli.flags import OutputFlags
from pivot.cli.progress import Progress, progress_display
from pivot.cli.styled import Line, write
from pivot.engine.events import Notice
from pivot.engine.failures import FindingsError
from pivot.errors import PivotError
from pivot.objects.keys import Obj
from pivot.operations.controls import Controls
from pivot.operations.reports import REPORT_VERSION, UnfinishedError

T = TypeVar("T")


def run(
    operation: Callable[[Controls], Awaitable[T]], shown: OutputFlags, *, quiet: bool = False
) -> T:
    """`quiet` leaves out the phases, for operations that only read."""

    async def supervised(progress: Progress) -> T:
        controls = Controls(
            listener=progress.on_event,
            on_request=progress.on_request,
            on_api_warning=progress.on_api_warning,
        )
        with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, signal.SIGHUP) as signals:

            async def relay() -> None:
                async for _ in signals:
                    controls.stop.request()
                    progress.on_event(Notice("Stopping at the next safe point."))

            async with tasks.nursery() as nursery:
                nursery.start_soon(relay)
                result = await operation(controls)
                nursery.cancel_scope.cancel()
        return result

    try:
        with progress_display(shown.verbosity, quiet=quiet) as progress:
            return trio.run(supervised, progress)
    except PivotError as error:
        _show_failure(error, shown)
        raise


def show(document: Obj, as_text: Callable[[Obj, int], Iterable[Line]], shown: OutputFlags) -> None:
    if shown.output == "json":
        sys.stdout.buffer.write(orjson.dumps(document, option=orjson.OPT_INDENT_2) + b"\n")
        sys.stdout.flush()
    else:
        write(as_text(document, shown.verbosity), sys.stdout)


def _show_failure(error: PivotError, shown: OutputFlags) -> None:
    found = error.findings if isinstance(error, FindingsError) else []
    findings = [finding.to_json() for finding in found]
    write(render.findings(findings, shown.verbosity), sys.stderr)
    if shown.output == "json":
        record = error.record if isinstance(error, UnfinishedError) else None
        document = {
            "version": REPORT_VERSION,
            "outcome": {2: "wrong-usage", 3: "refused"}.get(error.exit_code, "stopped"),
            "error": error.cause,
            "remedy": error.remedy,
            "run": record.id if record else None,
            "state": record.state.value if record else None,
            "findings": findings,
        }
        show(document, lambda *_: (), shown)
