"""Progress on stderr: a live table of phases on a terminal, plain lines elsewhere."""

import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from pivot.api.events import Checked, Event, Notice, PhaseStarted, StepEnded, StepsPlanned, Waiting
from pivot.cli import render
from pivot.cli.styled import Line, Styled, Verbatim, is_terminal, rendered, write
from pivot.kube import RequestRecord
from pivot.plan.steps import Phase, Step

if TYPE_CHECKING:
    from rich.live import Live
    from rich.table import Table

# Seconds between plain lines within one long phase.
_HEARTBEAT = 10
# A move carries finalizers and API versions as they are, so these warnings ask for nothing.
_ROUTINE_WARNING = re.compile(r"prefer a domain-qualified finalizer name|(is|are) deprecated")


@dataclass(slots=True)
class _Row:
    phase: Phase
    started: float = field(default_factory=time.monotonic)
    ended: float | None = None
    planned: int = 0
    done: int = 0
    failed: int = 0

    @property
    def seconds(self) -> float:
        return (self.ended or time.monotonic()) - self.started

    @property
    def steps(self) -> str:
        failed = f", {self.failed:,} failed" if self.failed else ""
        return f"{self.done:,}/{self.planned:,} steps{failed}" if self.planned else ""


class Progress:
    def __init__(self, verbosity: int, *, quiet: bool, hide: str = "default") -> None:
        self._hide = hide
        self.live: Live | None = None
        self._verbosity = verbosity
        self._quiet = quiet
        self._current: list[_Row] = []
        self._last_line = time.monotonic()
        self._last_wait = ""

    def on_event(self, event: Event) -> None:
        match event:
            case PhaseStarted(phase):
                self.end_phase()
                self._row(phase)
            case StepsPlanned(steps):
                for step in steps:
                    self._row_of(step).planned += 1
            case StepEnded(step, failed):
                row = self._row_of(step)
                row.failed += failed
                row.done += not failed
                if self._verbosity >= 1:
                    self._say(f"  {'FAILED to ' if failed else ''}{step}")
                elif (
                    not self.live
                    and time.monotonic() - max(self._last_line, row.started) > _HEARTBEAT
                ):
                    self._say(_plain(row))
            case Checked(findings):
                self.end_phase()
                self._say(*render.findings([each.to_json() for each in findings], self._verbosity))
            case Waiting(reason) if reason != self._last_wait:
                self._last_wait = reason
                self._say(Styled(f"Waiting {reason}", "dim"))
            case Notice(text, ends_phase):
                if ends_phase:
                    self.end_phase()
                self._say(Styled(text, "yellow"))

    def on_request(self, cluster: str, request: RequestRecord) -> None:
        if self._verbosity >= (5 if request.attempt > 1 else 6):
            self._say(
                f"  {cluster}: {request.method} {request.path} {request.status or 'no answer'} "
                f"in {request.seconds * 1000:.0f} ms, attempt {request.attempt}"
            )

    def on_api_warning(self, cluster: str, text: str) -> None:
        if self._hide == "none" or (self._hide == "default" and not _ROUTINE_WARNING.search(text)):
            self._say(Styled(f"The {cluster} warns: {text}", "yellow"))

    def end_phase(self) -> None:
        ended, self._current = self._current, []
        for row in ended:
            row.ended = time.monotonic()
        if self._quiet or not ended:
            return
        if not self.live:
            self._say(*map(_plain, ended))
            return
        # Whatever is said next appears above the live table, so these rows must leave it.
        with suppress(OSError):
            self.live.refresh()
            self.live.console.print(self._table_of(ended))

    def table(self) -> "Table":
        return self._table_of(list(self._current))

    @staticmethod
    def _table_of(rows: list[_Row]) -> "Table":
        from rich.progress_bar import ProgressBar
        from rich.table import Table

        table = Table.grid(padding=(0, 2))
        for justify in ("left", "left", "right", "left"):
            table.add_column(justify=justify, no_wrap=True)
        for row in rows:
            total = row.planned or (1 if row.ended else None)
            bar = ProgressBar(
                total,
                row.done if row.planned else 1,
                24,
                complete_style="cyan",
                finished_style="green",
            )
            table.add_row(f"{row.phase:8}", bar, f"{row.seconds:5.1f} s", row.steps)
        return table

    def _row_of(self, step: Step) -> _Row:
        """Restoring runs beside copying. Any other step counts for the phase that is under way."""
        under_way = self._current[0].phase if self._current else step.phase
        return self._row(step.phase if under_way is Phase.COPY else under_way)

    def _row(self, phase: Phase) -> _Row:
        for row in self._current:
            if row.phase is phase:
                return row
        row = _Row(phase)
        # The first is the phase under way. Those beside it keep the order of a move.
        beside = sorted([*self._current, row][1:], key=lambda each: list(Phase).index(each.phase))
        self._current = [*(self._current[:1] or [row]), *beside]
        return row

    def _say(self, *lines: Line) -> None:
        self._last_line = time.monotonic()
        # A terminal that has gone away is no reason to abandon a move.
        with suppress(OSError):
            if self.live:
                from rich.text import Text

                for line in rendered(lines, sys.stderr).splitlines():
                    self.live.console.print(Text.from_ansi(line), soft_wrap=True)
            else:
                write(lines, sys.stderr)


@contextmanager
def progress_display(verbosity: int, *, quiet: bool, hide: str = "default") -> Iterator[Progress]:
    progress = Progress(verbosity, quiet=quiet, hide=hide)
    if is_terminal(sys.stderr):
        from rich.console import Console
        from rich.live import Live

        progress.live = Live(
            console=Console(stderr=True),
            get_renderable=progress.table,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        progress.live.start()
    try:
        yield progress
    finally:
        progress.end_phase()
        if progress.live:
            with suppress(OSError):
                progress.live.stop()


def _plain(row: _Row) -> Line:
    return Verbatim(f"{row.phase:8} {row.seconds:6.1f} s  {row.steps}")
