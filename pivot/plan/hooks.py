"""What a run asks others to do, and when. docs/guides/hooks.md describes them."""

from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, field
from enum import StrEnum

from pivot.objects.keys import Obj


class Point(StrEnum):
    BEFORE_PAUSE = "before-pause"
    BEFORE_COMMIT = "before-commit"
    AFTER_UNPAUSE = "after-unpause"
    AFTER_ROLLBACK = "after-rollback"
    SOURCE_DOWN = "before-source-down-failover"
    AFTER_RUN = "after-run"


class HookState(StrEnum):
    """As a run's record has it."""

    DUE = "due"
    DONE = "done"
    FAILED = "failed"
    # It failed, and the user has let the run go on.
    ALLOWED = "allowed"


@dataclass(frozen=True, slots=True, kw_only=True)
class Hook:
    """A program, or else an HTTP POST. Arguments and URLs may be secret, so none is ever shown."""

    name: str
    points: tuple[Point, ...]
    timeout: float
    command: tuple[str, ...] = field(default=(), repr=False)
    url: str = field(default="", repr=False)
    url_file: str = ""
    token_file: str = ""
    # The file that defines it, as the user named it.
    origin: str = field(default="", compare=False)

    @property
    def action(self) -> str:
        return f"run {self.command[0]}" if self.command else "send an HTTP POST"


@dataclass(frozen=True, slots=True)
class Hooks:
    """Those of one command, in the order in which they run."""

    defined: tuple[Hook, ...] = ()
    # The names of those whose failure the user has allowed.
    may_fail: frozenset[str] = frozenset()

    def at(self, point: Point) -> dict[str, Hook]:
        return {hook.name: hook for hook in self.defined if point in hook.points}

    def due(self, points: Set[Point]) -> dict[str, str]:
        """For a new record, so that whoever finishes the run knows what it began with."""
        return {
            entry(point, name): HookState.DUE
            for point in Point
            if point in points
            for name in self.at(point)
        }

    def to_json(self, points: Set[Point]) -> list[Obj]:
        return [
            {"name": name, "at": point, "action": hook.action, "timeoutSeconds": hook.timeout}
            for point in Point
            if point in points or point is Point.AFTER_RUN
            for name, hook in self.at(point).items()
        ]


NO_HOOKS = Hooks()


def points_of(*, live_source: bool) -> frozenset[Point]:
    """Of a run that copies."""
    first = Point.BEFORE_PAUSE if live_source else Point.SOURCE_DOWN
    return frozenset({first, Point.BEFORE_COMMIT, Point.AFTER_UNPAUSE, Point.AFTER_ROLLBACK})


def entry(point: Point, name: str) -> str:
    return f"{point}/{name}"


def pending(recorded: Mapping[str, str], point: Point) -> Iterator[str]:
    """The names of the hooks that a record still awaits there."""
    for key, state in recorded.items():
        at, _, name = key.partition("/")
        if at == point and state in (HookState.DUE, HookState.FAILED):
            yield name
