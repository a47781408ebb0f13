"""Which snapshots of one fleet to remove."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime

from pivot.errors import UsageError
from pivot.snapshots.names import Entry


@dataclass(frozen=True, slots=True)
class Retention:
    """A snapshot goes once it is past either limit."""

    keep: int | None = None
    # In seconds.
    max_age: float | None = None

    def __post_init__(self) -> None:
        if self.keep is None and self.max_age is None:
            raise UsageError("The retention sets no limit.", "Give --keep, --keep-for or both.")
        if self.keep is not None and self.keep < 1:
            raise UsageError(f"--keep is {self.keep}.", "Give 1 or more.")
        if self.max_age is not None and not self.max_age > 0:
            raise UsageError("--keep-for is zero.", "Give a duration such as 30d.")

    def expired(
        self, entries: Sequence[Entry], now: datetime, is_good: Callable[[Entry], bool]
    ) -> list[Entry]:
        """Oldest first. Never the newest good one, and nothing if none is good."""
        newest_first = sorted(entries, reverse=True)
        past = [
            entry
            for index, entry in enumerate(newest_first)
            if (self.keep is not None and index >= self.keep)
            or (self.max_age is not None and (now - entry.time).total_seconds() > self.max_age)
        ]
        spared = next(filter(is_good, newest_first), None) if past else None
        return [entry for entry in reversed(past) if spared and entry != spared]
