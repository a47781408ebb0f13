"""Which snapshots of one fleet to remove."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from itertools import islice

from pivot.errors import UsageError
from pivot.snapshots.names import Entry

# So that an outage of the job, or a wrong clock, does not leave a fleet with one snapshot.
FEWEST_BY_AGE = 3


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

    def flags(self) -> list[str]:
        words = [] if self.keep is None else ["--keep", str(self.keep)]
        if self.max_age is None:
            return words
        days, rest = divmod(self.max_age, 86400)
        return [*words, "--keep-for", f"{self.max_age:.12g}s" if rest else f"{days:.0f}d"]

    def expired(
        self,
        entries: Sequence[Entry],
        now: datetime,
        is_good: Callable[[Entry], bool],
        pinned: Collection[Entry] = (),
    ) -> list[Entry]:
        """Oldest first. Never the newest good one, and nothing if none is good."""
        newest_first, is_good = sorted(entries, reverse=True), cache(is_good)
        past = set() if self.keep is None else set(newest_first[self.keep :])
        if self.max_age is not None:
            old = {e for e in entries if (now - e.time).total_seconds() > self.max_age} - past
            past |= old and old - set(islice(filter(is_good, newest_first), FEWEST_BY_AGE))
        past.difference_update(pinned)
        if not past or not any(map(is_good, newest_first)):
            return []
        # A damaged archive stands for nothing, so the good one before it takes its place.
        for wanted in (newest_first[0], *pinned):
            if any(entry <= wanted for entry in past):
                past -= set(islice((e for e in newest_first if e <= wanted and is_good(e)), 1))
        return sorted(past)
