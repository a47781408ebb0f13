"""Keeps secret content out of everything that pivot shows or stores."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import orjson

from pivot.objects import paths
from pivot.objects.compare import Difference
from pivot.objects.keys import Obj

MASK = "***"

# Any kind may hold a credential inline, so field names count as well as the providers' lists.
_TELLING_NAME = re.compile(
    r"passw|token|secret$|secretkey|credential|kubeconfig|privatekey|apikey|accesskey"
    r"|userdata|vendordata|cloud.?init|last-applied-configuration",
    re.IGNORECASE,
)
_URL_WITH_PASSWORD = re.compile(r"://[^/\s]*:[^/\s]*@")
_REFERENCE_FIELDS = frozenset({"name", "namespace", "kind", "apiVersion", "apiGroup"})
# A shorter value would match all over a message, and masking it there would give it away.
_SHORTEST_REDACTED = 4
_LONGEST_SHOWN = 80


def is_secret(path: paths.FieldPath, value: Any, listed: Sequence[str]) -> bool:
    if any(paths.within(path, pattern) for pattern in listed):
        return True
    if not isinstance(value, str):
        return False
    if _URL_WITH_PASSWORD.search(value):
        return True
    return bool(path) and path[-1] not in _REFERENCE_FIELDS and _is_telling(path)


def secrets(obj: Obj, listed: Sequence[str]) -> Iterator[tuple[paths.FieldPath, Any]]:
    return ((at, value) for at, value in paths.leaves(obj) if is_secret(at, value, listed))


def masked(value: Any, listed: Sequence[str], at: paths.FieldPath = ()) -> Any:
    if isinstance(value, dict):
        return {name: masked(item, listed, (*at, name)) for name, item in value.items()}
    if isinstance(value, list):
        return [masked(item, listed, (*at, index)) for index, item in enumerate(value)]
    return MASK if value is not None and is_secret(at, value, listed) else value


def describe(
    difference: Difference, listed: Sequence[str], names: tuple[str, str] = ("source", "target")
) -> str:
    """One line that says which field differs, with its values unless they may be secret."""
    wanted, actual = (
        _show(masked(value, listed, difference.path))
        for value in (difference.wanted, difference.actual)
    )
    return f"{paths.show(difference.path)}: {names[0]} {wanted}, {names[1]} {actual}"


def redact(message: str, obj: Obj, listed: Sequence[str]) -> str:
    """Take the object's secret values out of a message that may quote them."""
    values = {value for _, value in secrets(obj, listed) if isinstance(value, str)}
    forms = values | {orjson.dumps(value).decode()[1:-1] for value in values}
    forms |= {line.strip() for value in values for line in value.splitlines()}
    for form in sorted(forms, key=len, reverse=True):
        if len(form) >= _SHORTEST_REDACTED:
            message = message.replace(form, MASK)
    return message


def _is_telling(path: paths.FieldPath) -> bool:
    return any(isinstance(part, str) and _TELLING_NAME.search(part) for part in path)


def _show(value: Any) -> str:
    if value is None:
        return "(absent)"
    text = MASK if value == MASK else orjson.dumps(value).decode()
    return text if len(text) <= _LONGEST_SHOWN else f"{text[: _LONGEST_SHOWN - 3]}..."
