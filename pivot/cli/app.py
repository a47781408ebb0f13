"""The commands, and the one place where an error becomes a message and an exit code."""

import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from cyclopts import App, CycloptsError, Parameter

from pivot import __version__
from pivot.cli import demo, moving
from pivot.cli.text import clean
from pivot.errors import PivotError, UsageError

app = App(
    name="pivot",
    version=__version__,
    help="Hands a Cluster API fleet from one management cluster to another, safely.",
    help_format="plaintext",
    default_parameter=Parameter(negative=(), show_default=False),
    result_action="return_value",
)
for command in (moving.move, moving.plan, moving.status, moving.rollback, demo.demo):
    app.command(command)


def run(arguments: Sequence[str]) -> int:
    try:
        return int(app(list(arguments), exit_on_error=False, print_error=False) or 0)
    except CycloptsError as error:
        return _fail(UsageError(str(error), "Add --help to see the flags."))
    except PivotError as error:
        return _fail(error)
    except KeyboardInterrupt:
        return _fail(PivotError("Interrupted."))
    except BrokenPipeError:
        # Whoever read the output has had enough. Python would complain again when it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PivotError.exit_code


def main() -> NoReturn:
    sys.exit(run(sys.argv[1:]))


def _fail(error: PivotError) -> int:
    print(f"pivot: {clean(error.cause)}", file=sys.stderr)
    if error.remedy:
        print(clean(error.remedy), file=sys.stderr)
    return error.exit_code
