"""Retention by hours, days, weeks and months."""

from datetime import UTC, datetime, timedelta

import pytest

from pivot.api.destination import Retention
from pivot.snapshots.store.names import Entry
from pivot.snapshots.store.retention import expired
from tests.snapshots.samples import put
from tests.support.commands import pivot

# A Wednesday.
NOW = datetime(2027, 3, 3, 10, 45, tzinfo=UTC)
EVERY_HALF_HOUR = [Entry(NOW - timedelta(minutes=30 * n), "prod", "", True, 1) for n in range(3000)]


def kept(retention, entries=EVERY_HALF_HOUR, is_good=lambda _: True):
    gone = set(expired(retention, entries, NOW, is_good))
    return [f"{entry.time:%m-%d %H:%M}" for entry in entries if entry not in gone]


@pytest.mark.parametrize(
    ("retention", "earlier"),
    [
        (Retention(calendar={"hourly": 3}), ["03-03 09:45", "03-03 08:45"]),
        (Retention(calendar={"daily": 3}), ["03-02 23:45", "03-01 23:45"]),
        (Retention(calendar={"weekly": 3}), ["02-28 23:45", "02-21 23:45"]),
        (Retention(calendar={"monthly": 3}), ["02-28 23:45", "01-31 23:45"]),
        (
            Retention(2, calendar={"daily": 2, "monthly": 2}),
            ["03-03 10:15", "03-02 23:45", "02-28 23:45"],
        ),
        (
            Retention(max_age=3600, calendar={"daily": 2}),
            ["03-03 10:15", "03-03 09:45", "03-02 23:45"],
        ),
    ],
)
def test_each_period_keeps_its_last(retention, earlier):
    assert kept(retention) == ["03-03 10:45", *earlier]


def test_a_day_without_a_snapshot_does_not_count():
    entries = [EVERY_HALF_HOUR[0], *EVERY_HALF_HOUR[48 * 5 :]]
    assert kept(Retention(calendar={"daily": 2}), entries) == ["03-03 10:45", "02-26 10:45"]


def test_a_damaged_snapshot_does_not_stand_for_its_day():
    found = kept(Retention(calendar={"daily": 2}), is_good=lambda e: f"{e.time:%H:%M}" != "23:45")
    assert found == ["03-03 10:45", "03-02 23:15"]


def test_the_flags(store, key):
    entries = [put(store, key, days_ago=days) for days in (3, 2, 1)]
    prune = ("snapshots", "prune", "--store", store, "-o", "json")
    assert "--keep-daily is 0" in pivot(*prune, "--keep-daily", 0).expect(2).out

    pivot(*prune, "--keep-daily", 2).expect(0)

    assert sorted(path.name for path in store.glob("[!.]*")) == [each.name for each in entries[1:]]
