"""What may happen to a copy in a target that stores its kind in another API version."""

import re
from typing import Any

from pivot.objects import paths
from pivot.objects.compare import Difference
from pivot.objects.keys import group_of
from pivot.providers.model import Kind

_DURATION = re.compile(r"(\d+(?:\.\d+)?)([hms])")
_SECONDS = {"h": 3600, "m": 60, "s": 1}


def is_known_loss(difference: Difference, rule: Kind) -> bool:
    """Whether the newer version has no place for the field, so that no write could add it."""
    return difference.actual is None and all(each == "" for each in _unexplained(difference, rule))


def means_the_same(difference: Difference, rule: Kind) -> bool:
    """For a field that has just been written. A controller works a converted status out anew."""
    path, wanted, actual = difference
    if path[0] == "status":
        return True
    if actual is None:
        return not any(_unexplained(difference, rule))
    if not (isinstance(wanted, str) and isinstance(actual, str)):
        return False
    if path[-1] == "apiVersion":
        return group_of(wanted) == group_of(actual)
    return _seconds(wanted) is not None and _seconds(wanted) == _seconds(actual)


def _unexplained(dropped: Difference, rule: Kind) -> list[Any]:
    """A map goes as a whole once it is empty, so its values are judged one by one."""
    return [
        value
        for at, value in paths.leaves(dropped.wanted, dropped.path)
        if not any(paths.within(at, each) for each in rule.lost_in_conversion)
    ]


def _seconds(text: str) -> float | None:
    if not text or _DURATION.sub("", text):
        return None
    return sum(float(count) * _SECONDS[unit] for count, unit in _DURATION.findall(text))
