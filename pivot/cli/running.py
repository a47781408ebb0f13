"""Runs an operation under trio, with signals, progress on stderr and the result on stdout."""

import signal
import sys
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

import trio

from pivot import tasks
from pivot.api.controls import Controls
from pivot.api.events import Notice
from pivot.api.results import Result
from pivot.api.specs import FleetSpec
from pivot.cli import exporting
from pivot.cli.failure import write_json
from pivot.cli.flags import OutputFlags
from pivot.cli.progress import Progress, progress_display
from pivot.cli.styled import Line, write
from pivot.objects.keys import Obj

S = TypeVar("S")
T = TypeVar("T")
# Given a result's JSON and the verbosity.
AsText = Callable[[Obj, int], Iterable[Line]]


def run_and_show(
    operation: Callable[[S, Controls], Awaitable[Result]],
    spec: S,
    as_text: AsText,
    shown: OutputFlags,
    *,
    quiet: bool = False,
    notifies: str = "",
) -> int:
    """Returns the exit code."""
    return show(run(operation, spec, shown, quiet=quiet, notifies=notifies), as_text, shown)


def run(
    operation: Callable[[S, Controls], Awaitable[T]],
    spec: S,
    shown: OutputFlags,
    *,
    quiet: bool = False,
    notifies: str = "",
) -> T:
    """`quiet` leaves out the phases, for operations that only read.

    `notifies` is the operation's name for its after-run hooks. A dry run calls none.
    """
    hooks = spec.fleet.hooks if notifies and isinstance(spec, FleetSpec) else ()

    async def perform(controls: Controls) -> T:
        if not hooks or getattr(spec, "dry_run", False):
            return await operation(spec, controls)
        from pivot.move.hooks.running import notifying

        return await notifying(
            hooks, notifies, lambda: operation(spec, controls), controls.listener
        )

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
                result = await perform(exporting.watched(controls))
                nursery.cancel_scope.cancel()
        return result

    with progress_display(shown.verbosity, quiet=quiet, hide=shown.hide_api_warnings) as progress:
        return trio.run(supervised, progress)


def show(result: Result, as_text: AsText, shown: OutputFlags) -> int:
    """Returns the exit code."""
    document = result.to_json()
    exporting.result(document)
    if shown.output == "json":
        write_json(document)
    else:
        write(as_text(document, shown.verbosity), sys.stdout)
    return result.exit_code
