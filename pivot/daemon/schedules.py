"""When a job is due. Every time that goes in or out is in UTC, and nothing here reads a clock."""

import difflib
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from pivot.durations import parse_duration
from pivot.errors import UsageError

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_FORMS = 'Write it like "0 2 * * 6", "@daily", "every 15m" or "2030-01-05T02:00".'
_LONGEST_INTERVAL = timedelta(days=366)
_TICK = timedelta(microseconds=1)


class Schedule(ABC):
    """A series of instants, called slots. Its `str` changes whenever the series does."""

    @abstractmethod
    def after(self, time: datetime) -> datetime | None:
        """The first slot that is later than `time`."""

    def upcoming(self, time: datetime) -> Iterator[datetime]:
        while slot := self.after(time):
            yield (time := slot)

    def latest(self, since: datetime, now: datetime) -> datetime | None:
        """The last slot that is later than `since`, and not later than `now`."""
        found, end = self.after(since), now
        if found is None or found > now:
            return None
        # By bisection, since a daemon may have been away for millions of slots.
        while (following := self.after(found)) and following <= end:
            middle = following + (end - following) / 2
            probe = self.after(middle)
            found, end = (probe, end) if probe and probe <= end else (following, middle)
        return found

    def interval(self, now: datetime) -> float | None:
        """The longer of this gap between slots and the last, so that a weekend is no delay."""
        last = self.latest(now - 5 * _LONGEST_INTERVAL, now)
        following = self.after(now)
        if not (last and following):
            return None
        before = self.latest(last - 5 * _LONGEST_INTERVAL, last - _TICK) or last
        return max(following - last, last - before).total_seconds()


@dataclass(frozen=True)
class Cron(Schedule):
    expression: str
    zone: ZoneInfo

    def after(self, time: datetime) -> datetime | None:
        # In the second pass of a repeated hour, cronsim offers the slots of the first.
        slots = CronSim(_as_cronjob_reads(self.expression), time.astimezone(self.zone))
        return next((slot for each in slots if (slot := each.astimezone(UTC)) > time), None)

    def __str__(self) -> str:
        return f"{self.expression} ({self.zone.key})"


@dataclass(frozen=True)
class Interval(Schedule):
    """Counted from 1970, so that replicas and restarts agree on the slots."""

    length: timedelta

    def after(self, time: datetime) -> datetime:
        return EPOCH + ((time - EPOCH) // self.length + 1) * self.length

    def __str__(self) -> str:
        seconds = self.length.total_seconds()
        units = (("d", 86400), ("h", 3600), ("m", 60))
        unit, size = next((each for each in units if seconds % each[1] == 0), ("s", 1))
        return f"every {seconds / size:.12g}{unit}"


@dataclass(frozen=True)
class Once(Schedule):
    instant: datetime

    def after(self, time: datetime) -> datetime | None:
        return self.instant if self.instant > time else None

    def __str__(self) -> str:
        return f"once, at {self.instant:%Y-%m-%dT%H:%M:%SZ}"


def _as_cronjob_reads(expression: str) -> str:
    """cronsim follows Debian's cron, which reads the two fields for days in another way."""
    minute, hour, day, month, weekday = expression.replace("?", "*").split()
    return " ".join((minute, hour, _days(day, 1, 31), month, _days(weekday, 0, 6)))


def _days(field: str, first: int, last: int) -> str:
    """Only a star without a step leaves the choice to the other field. A step ends at `last`."""
    terms = field.split(",")
    if {"*", "*/1"}.intersection(terms):
        return "*"
    spelt_out = (re.sub(r"^\*/", f"{first}/", term) for term in terms)
    return ",".join(re.sub(r"^(\d+|[A-Za-z]{3})/", rf"\1-{last}/", term) for term in spelt_out)


def parse_zone(name: str) -> ZoneInfo:
    known = {each.lower(): each for each in available_timezones() - {"localtime", "Factory"}}
    if found := known.get(name.strip().lower()):
        return ZoneInfo(found)
    cities = {key.rpartition("/")[2]: each for key, each in sorted(known.items())} | known
    close = difflib.get_close_matches(name.lower()[:100], cities, n=1)
    raise UsageError(
        f"{name!r} is not a time zone.",
        f"Did you mean {cities[close[0]]}?" if close else "Give a name like Europe/Berlin.",
    )


def parse_schedule(text: str, zone: ZoneInfo) -> Schedule:
    text = " ".join(text.split())
    if re.match(r"\d{4}-\d\d-\d\d", text):
        return Once(_instant(text, zone))
    if every := re.fullmatch(r"@?every (.+)|((?:[\d.]+ ?[a-z]+ ?)+)", text.lower()):
        seconds = parse_duration(every[1] or every[2])
        if not 1 <= seconds <= _LONGEST_INTERVAL.total_seconds():
            raise UsageError(f"The interval {text!r} is out of range.", "Give one from 1s to 366d.")
        return Interval(timedelta(seconds=seconds))
    if re.match(r"(CRON_)?TZ=", text):
        raise UsageError("The schedule names a time zone.", "Put that in `time_zone`.")
    expression = _NICKNAMES.get(text.lower(), text)
    # With six fields, some crons put seconds first and others the year last.
    if len(expression.split()) != 5:
        close = difflib.get_close_matches(text.lower()[:100], _NICKNAMES, n=1)
        raise UsageError(
            f"{text!r} is not a schedule.", f'Did you mean "{close[0]}"?' if close else _FORMS
        )
    cron = Cron(expression, zone)
    try:
        if cron.after(EPOCH):
            return cron
        problem = "no date matches it"
    except CronSimError as error:
        problem = str(error).lower()
    raise UsageError(
        f"{text!r} is not a cron schedule: {problem}.",
        "The fields are minute, hour, day of the month, month and day of the week.",
    )


def _instant(text: str, zone: ZoneInfo) -> datetime:
    try:
        time = datetime.fromisoformat(text.upper().replace(" UTC", "Z"))
        readings = {
            time.replace(tzinfo=time.tzinfo or zone, fold=fold).astimezone(UTC) for fold in (0, 1)
        }
    except (ValueError, OverflowError):
        raise UsageError(f"{text!r} is not a date and time.", _FORMS) from None
    if not re.match(r".{10}[Tt ]\d", text):
        raise UsageError(f"{text!r} has no time of day.", f"Write it like {text[:10]}T02:00.")
    if len(readings) > 1:
        raise UsageError(
            f"A clock change in {zone.key} skips or repeats {text}.", "Add an offset, like +01:00."
        )
    return readings.pop()
