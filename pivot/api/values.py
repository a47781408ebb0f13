"""Turns what a user typed for an option into its value, alike for a flag and a job's key."""

from collections.abc import Sequence

from pivot.api.destination import Retention
from pivot.api.options import contradiction
from pivot.durations import parse_duration
from pivot.errors import OptionError, UsageError

# Whoever gives a smaller number with no unit more likely means days or hours.
_LEAST_BARE_SECONDS = 3600


def seconds(flag: str, text: str) -> float:
    try:
        return parse_duration(text)
    except UsageError as error:
        raise OptionError.wrong_value(flag, error) from None


def seconds_if_given(flag: str, text: str) -> float | None:
    return seconds(flag, text) if text else None


def names(values: Sequence[str]) -> tuple[str, ...]:
    """Each value may hold several, with commas between them."""
    return tuple(part.strip() for value in values for part in value.split(",") if value)


def narrowing_names(flag: str, values: Sequence[str]) -> tuple[str, ...]:
    refuse_empty(flag, *values)
    return names(values)


def refuse_empty(flag: str, *values: str) -> None:
    """An unset variable in a script must not turn one Cluster into all of them."""
    if not all(value.replace(",", "").strip() for value in values):
        raise OptionError("{0} is empty.", "Give it a value, or leave it out.", flag)


def retention(keep: int | None, keep_for: str | None, **counts: int | None) -> Retention:
    calendar = {period: count for period, count in counts.items() if count is not None}
    if keep_for is None:
        return Retention(keep, None, calendar)
    text, max_age = keep_for.strip(), seconds("--keep-for", keep_for)
    if not text[-1].isalpha() and 0 < max_age < _LEAST_BARE_SECONDS:
        unclear = UsageError(
            f"{text} has no unit, and would mean seconds.",
            f"Add the unit, as in {text}d or {text}h.",
        )
        raise OptionError.wrong_value("--keep-for", unclear)
    return Retention(keep, max_age, calendar)


def detach_hosts(yes: bool, no: bool) -> bool | None:
    if yes and no:
        raise contradiction("--detach-hosts", "--no-detach-hosts")
    return yes or (False if no else None)
