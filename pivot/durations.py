"""Durations as Kubernetes users write them: 90s, 5m, 1h30m, 7d."""

import re

from pivot.errors import UsageError

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_NUMBER = r"[0-9]{1,9}(?:\.[0-9]{1,9})?"
_PART = re.compile(rf"({_NUMBER}) *(ms|[smhdw]) *")
DURATION_PATTERN = f" *(?:{_NUMBER} *|(?:{_PART.pattern})+)"


def parse_duration(text: str) -> float:
    """In seconds. A bare number is seconds too."""
    trimmed = text.strip(" ")
    if re.fullmatch(_NUMBER, trimmed):
        return float(trimmed)
    if not re.fullmatch(f"(?:{_PART.pattern})+", trimmed):
        raise UsageError(f"{text!r} is not a duration.", "Write it like 90s, 5m or 1h30m.")
    return sum(float(number) * _SECONDS[unit] for number, unit in _PART.findall(trimmed))


def show_duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days} d {hours} h"
    return f"{hours} h {minutes} min" if hours else f"{minutes} min {rest} s"
