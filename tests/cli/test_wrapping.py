"""Output at 80 columns, and without a terminal."""

import os
import pty
import re
import subprocess
import sys
import termios
from contextlib import suppress

import pytest

COMMAND = "`pivot rollback --kubeconfig a.yaml --to-kubeconfig b.yaml -n fleet`"
OBJECT = "BareMetalHost/a-long-namespace/a-host-with-a-rather-long-name"
URL = "https://management-cluster-one.example.com:6443"
PROSE = f"The copy of the object {OBJECT} on {URL} is paused. To remove it, run {COMMAND}."
ROW = "  ".join(["a cell of a table"] * 6)
PRELUDE = f"""
import sys
from pivot.api.events import Notice, PhaseStarted
from pivot.cli.failure import show_failure
from pivot.cli.progress import progress_display
from pivot.cli.styled import Styled, Verbatim, write
from pivot.errors import PivotError
from pivot.plan.steps import Phase
PROSE, ROW = {PROSE!r}, {ROW!r}
"""
WAYS = {
    "result": "write([PROSE], sys.stdout)",
    "parts": "write([[Styled(PROSE[:30], 'red'), PROSE[30:]]], sys.stdout)",
    "error": "show_failure(PivotError('It failed.', PROSE), verbosity=0, as_json=False)",
    "notice": "with progress_display(0, quiet=True) as shown: shown.on_event(Notice(PROSE))",
}
PHASES = """
with progress_display(0, quiet=False) as shown:
    shown.on_event(PhaseStarted(Phase.DISCOVER))
    shown.on_event(PhaseStarted(Phase.CHECK))
    shown.on_event(Notice("during"))
    shown.on_event(PhaseStarted(Phase.COPY))
    shown.on_event(Notice("after", ends_phase=True))
    shown.on_event(PhaseStarted(Phase.ROLLBACK))
"""


def screen(code: str, *, terminal: bool) -> list[str]:
    """The lines that are left to see when the code has ended."""
    ours, theirs = pty.openpty() if terminal else os.pipe()
    if terminal:
        termios.tcsetwinsize(theirs, (24, 80))
    command, seen = [sys.executable, "-c", PRELUDE + code], b""
    environment = os.environ | {"TERM": "xterm"}
    with (
        subprocess.Popen(command, stdout=theirs, stderr=theirs, env=environment) as process,
        os.fdopen(ours, "rb", 0) as stream,
    ):
        os.close(theirs)
        with suppress(OSError):  # how a terminal ends
            while chunk := stream.read(4096):
                seen += chunk
    assert process.returncode == 0, seen
    assert terminal or not re.search(rb"[\x1b\r]", seen)
    lines = [""]
    for piece in re.findall(r"\x1b\[[\d;?]*\w|[^\r]", seen.decode()):
        if piece == "\n":
            lines.append("")
        elif piece == "\x1b[1A":
            lines.pop()
        elif piece == "\x1b[2K":
            lines[-1] = ""
        elif not piece.startswith("\x1b"):
            lines[-1] += piece
    return [line for line in lines if line]


@pytest.mark.parametrize("way", WAYS)
def test_prose_fits_a_terminal_and_keeps_names_and_commands_whole(way):
    assert screen(WAYS[way], terminal=True)[-4:] == [
        "The copy of the object",
        f"  {OBJECT} on",
        f"  {URL} is paused. To remove it, run",
        f"  {COMMAND}.",
    ]


@pytest.mark.parametrize("way", WAYS)
def test_lines_stay_whole_without_a_terminal(way):
    assert screen(WAYS[way], terminal=False)[-1] == PROSE


def test_tables_are_left_alone_and_lists_hang_under_their_text():
    code = "write([Verbatim(ROW), '  1. ' + 'word ' * 16, '  next    ' + 'word ' * 16], sys.stdout)"
    row, _, numbered, _, labelled = screen(code, terminal=True)
    assert (row, numbered, labelled) == (ROW, "     word", "          word word")


@pytest.mark.parametrize("terminal", [True, False])
def test_a_notice_follows_the_phases_that_have_ended(terminal):
    firsts = [line.split()[0] for line in screen(PHASES, terminal=terminal)]
    assert firsts == ["discover", "during", "check", "copy", "after", "rollback"]
