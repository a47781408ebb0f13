"""Which snapshots of one fleet to remove."""

from collections.abc import Callable, Collection, Sequence
from datetime import datetime
from functools import cache
from itertools import islice

from pivot.api.destination import Retention
from pivot.snapshots.store.names import Entry

# So that an outage of the job, or a wrong clock, does not leave a fleet with one snapshot.
FEWEST_BY_AGE = 3


def expired(
    retention: Retention,
    entries: Sequence[Entry],
    now: datetime,
    is_good: Callable[[Entry], bool],
    pinned: Collection[Entry] = (),
) -> list[Entry]:
    """Oldest first. Never the newest good one, and nothing if none is good."""
    newest_first, is_good = sorted(entries, reverse=True), cache(is_good)
    past = set() if retention.keep is None else set(newest_first[retention.keep :])
    if retention.max_age is not None:
        old = {e for e in entries if (now - e.time).total_seconds() > retention.max_age} - past
        past |= old and old - set(islice(filter(is_good, newest_first), FEWEST_BY_AGE))
    past.difference_update(pinned)
    if not past or not any(map(is_good, newest_first)):
        return []
    # A damaged archive stands for nothing, so the good one before it takes its place.
    for wanted in (newest_first[0], *pinned):
        if any(entry <= wanted for entry in past):
            past -= set(islice((e for e in newest_first if e <= wanted and is_good(e)), 1))
    return sorted(past)
