"""Slots, also on the nights when the clocks change."""

import random
from datetime import UTC, datetime, timedelta
from itertools import islice, takewhile

import pytest

from pivot.daemon.schedules import parse_schedule, parse_zone
from pivot.errors import UsageError

BERLIN = parse_zone("Europe/Berlin")


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def slots(text, after, count=3):
    upcoming = parse_schedule(text, BERLIN).upcoming(utc(after))
    return [f"{slot:%m-%d %H:%M}" for slot in islice(upcoming, count)]


@pytest.mark.parametrize(
    ("text", "after", "expected"),
    [
        # On 28 March 2027 Berlin has no 02:30, and on 31 October it has two.
        ("30 2 * * *", "2027-03-27", ["03-27 01:30", "03-28 01:00", "03-29 00:30"]),
        ("30 2 * * *", "2027-10-30", ["10-30 00:30", "10-31 00:30", "11-01 01:30"]),
        ("30 2 * * *", "2027-10-31T01:10", ["11-01 01:30", "11-02 01:30", "11-03 01:30"]),
        ("0,30 2 * * *", "2027-03-28", ["03-28 01:00", "03-29 00:00", "03-29 00:30"]),
        ("@hourly", "2027-03-27T23:30", ["03-28 00:00", "03-28 01:00", "03-28 02:00"]),
        ("@hourly", "2027-10-30T23:30", ["10-31 00:00", "10-31 01:00", "10-31 02:00"]),
        ("@Daily", "2027-03-27", ["03-27 23:00", "03-28 22:00", "03-29 22:00"]),
        ("every 1d", "2027-03-27", ["03-28 00:00", "03-29 00:00", "03-30 00:00"]),
        ("@every 1h30m", "2027-03-27", ["03-27 01:30", "03-27 03:00", "03-27 04:30"]),
        ("15m", "2027-03-27T00:01", ["03-27 00:15", "03-27 00:30", "03-27 00:45"]),
        ("0  6 * * sat#1", "2027-01-01", ["01-02 05:00", "02-06 05:00", "03-06 05:00"]),
        ("2027-07-01 02:00", "2027-01-01", ["07-01 00:00"]),
        ("2027-10-31T02:30+01:00", "2027-01-01", ["10-31 01:30"]),
        ("2027-07-01T02:00:00Z", "2027-07-01T02:00", []),
    ],
)
def test_slots(text, after, expected):
    assert slots(text, after) == expected


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/Havana", "Australia/Lord_Howe"])
def test_the_latest_slot_is_the_last_that_a_running_daemon_would_have_met(zone):
    chance = random.Random(zone)
    for text in ("30 2 * * *", "*/20 0-3 * * *", "0 0 * * 0", "every 7h", "15 2 * * 1-5"):
        schedule = parse_schedule(text, parse_zone(zone))
        for night in ("03-14", "03-28", "04-03", "10-02", "10-31", "11-07"):
            since = utc(f"2027-{night}") - timedelta(hours=chance.uniform(0, 60))
            now = utc(f"2027-{night}") + timedelta(hours=chance.uniform(0, 20))
            met = list(takewhile(now.__ge__, schedule.upcoming(since)))
            assert schedule.latest(since, now) == max(met, default=None)


def test_a_weekend_is_an_expected_interval():
    schedule = parse_schedule("0 9 * * 1-5", BERLIN)
    days = [schedule.interval(utc(f"2027-01-{day:02}T12:00")) / 86400 for day in (7, 9, 11, 12)]
    assert days == [1, 3, 3, 1]
    assert parse_schedule("2027-07-01 02:00", BERLIN).interval(utc("2027-01-01")) is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("@dayly", 'Did you mean "@daily"'),
        ("daily", 'Did you mean "@daily"'),
        ("0 0 2 * * 6", "is not a schedule"),
        ("0 25 * * *", "bad hour"),
        ("0 0 30 2 *", "bad day-of-month"),
        ("TZ=Europe/Berlin 0 2 * * *", "time_zone"),
        ("every 0s", "out of range"),
        ("every fortnight", "not a duration"),
        ("2027-03-28T02:30", "skips or repeats"),
        ("2027-10-31T02:30", "skips or repeats"),
        ("2027-10-31", "no time of day"),
        ("2027-13-01T00:00", "not a date"),
        ("1" * 5000 + "!", "is not a schedule"),
        ("1a" * 5000 + "!", "is not a schedule"),
    ],
    ids=lambda value: value[:24],
)
def test_refusals(text, message):
    with pytest.raises(UsageError, match=message):
        parse_schedule(text, BERLIN)
