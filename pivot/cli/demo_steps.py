"""How the demos speak, and run pivot's real commands."""

import shlex
import sys
from collections.abc import Callable, Sequence

from pivot.cli.styled import Line, Styled, Verbatim, write
from pivot.errors import PivotError

NAMESPACE = "fleet"

# Runs one pivot command line, and returns its exit code.
Run = Callable[[Sequence[str]], int]


def run_command(run: Run, *arguments: str, expected: int = 0) -> None:
    show_command(f"pivot {shlex.join(arguments)}")
    if (code := run(arguments)) != expected:
        raise PivotError(
            f"The demo stopped, because `pivot {arguments[0]}` exited with code {code}."
        )


def show_command(command: str) -> None:
    say("", Verbatim(Styled(f"$ {command}", "cyan")))


def say_verbatim(*lines: str) -> None:
    say(*map(Verbatim, lines))


def heading(text: str) -> None:
    say("", Styled(text, "cyan"))


def say(*lines: Line) -> None:
    write(lines, sys.stdout)
