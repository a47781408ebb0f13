"""How the demos speak, and run pivot's real commands."""

import shlex
import sys

from pivot.cli.styled import Line, Styled, write
from pivot.errors import PivotError

NAMESPACE = "fleet"


def run_command(*arguments: str, expected: int = 0) -> None:
    from pivot.cli.app import run

    heading(f"$ pivot {shlex.join(arguments)}")
    if (code := run(arguments)) != expected:
        raise PivotError(f"The demo ends here, since pivot {arguments[0]} exited with {code}.")


def heading(text: str) -> None:
    say("", Styled(text, "cyan"))


def say(*lines: Line) -> None:
    write(lines, sys.stdout)
