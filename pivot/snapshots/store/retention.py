"""Which snapshots of one fleet to remove."""

from collections.abc import Callable, Collection, Iterator, Sequence, Set
from datetime import datetime
from functools import cache
from itertools import groupby, islice

from pivot.api.destination import Retention
from pivot.snapshots.store.names import Entry

# So that an outage of the job, or a wrong clock, does not leave a fleet with one snapshot.
FEWEST_BY_AGE = 3
_PERIODS = {"hourly": "%F %H", "daily": "%F", "weekly": "%G %V", "monthly": "%Y %m"}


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
    if retention.keep is None and retention.max_age is None:
        past = set(entries)
    past.difference_update(pinned)
    for period, count in retention.calendar.items():
        past -= set(islice(_last_of_each(period, newest_first, past, is_good), count))
    if not past or not any(map(is_good, newest_first)):
        return []
    # A damaged archive stands for nothing, so the good one before it takes its place.
    for wanted in (newest_first[0], *pinned):
        if any(entry <= wanted for entry in past):
            past -= set(islice((e for e in newest_first if e <= wanted and is_good(e)), 1))
    return sorted(past)


def _last_of_each(
    period: str, newest_first: Sequence[Entry], past: Set[Entry], is_good: Callable[[Entry], bool]
) -> Iterator[Entry]:
    """As in restic, a period without a snapshot does not count. Periods go by UTC."""
    for _, group in groupby(newest_first, lambda entry: entry.time.strftime(_PERIODS[period])):
        last, *others = group
        # Reading an archive is slow, and matters only if another would go in its favour.
        yield next(filter(is_good, (last, *others)), last) if past & {*others} else last
