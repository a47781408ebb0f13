"""The flags --plan and --out."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from pivot.cli.flags import BEHAVIOUR
from pivot.errors import UsageError

PlanFile = Annotated[
    str | None,
    Parameter(
        name="--plan",
        group=BEHAVIOUR,
        metavar="FILE",
        help="Follow a plan that `pivot plan --out` saved, unless it has gone stale.",
    ),
]
OutFile = Annotated[
    str | None,
    Parameter(group=BEHAVIOUR, metavar="FILE", help="Save the plan for `pivot move --plan`."),
]


def plan_path(flag: str, name: str | None, directory: str) -> Path | None:
    if name is None:
        return None
    # An unset variable in a script must not turn a reviewed move into an unreviewed one.
    if not name:
        raise UsageError(f"{flag} is empty.", "Give a file's name.")
    if directory:
        raise UsageError(
            f"{flag} needs two live clusters.", "Leave out --to-directory and --from-directory."
        )
    return Path(name)
