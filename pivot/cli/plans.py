"""The flags --plan and --out."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

from cyclopts import Parameter

from pivot.api.specs import MoveOptions
from pivot.cli.flags import BEHAVIOUR
from pivot.errors import UsageError

if TYPE_CHECKING:
    from pivot.api.controls import Controls
    from pivot.move.session import Stored

T = TypeVar("T")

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
        raise UsageError(f"{flag} needs two live clusters.", "Leave the directory out.")
    return Path(name)


def following(
    operation: "Callable[[MoveOptions, Controls, Stored | None], Awaitable[T]]",
    path: Path | None,
    *,
    undoing: bool = False,
) -> "Callable[[MoveOptions, Controls, Stored | None], Awaitable[T]]":
    """The operation, with the options of the saved plan if one is given."""
    if path is None:
        return operation
    from pivot.move import saved_plans

    return lambda options, controls, stored: operation(
        saved_plans.following(path, options, undoing=undoing), controls, stored
    )
