"""How the demos speak, and run pivot's real commands."""

import shlex
import sys
from collections.abc import Callable, Sequence

from pivot.cli.styled import Line, Styled, write
from pivot.errors import PivotError

NAMESPACE = "fleet"

# Runs one pivot command line, and returns its exit code.
Run = Callable[[Sequence[str]], int]


def run_command(run: Run, *arguments: str, expected: int = 0) -> None:
    heading(f"$ pivot {shlex.join(arguments)}")
    if (code := run(arguments)) != expected:
        raise PivotError(
            f"The demo stopped, because `pivot {arguments[0]}` exited with code {code}."
        )


def heading(text: str) -> None:
    say("", Styled(text, "cyan"))


def say(*lines: Line) -> None:
    write(lines, sys.stdout)
