"""Keeps one copy of what objects repeat. That is safe, since none is changed in place."""

from typing import Any

import orjson

from pivot.objects.keys import Obj


def share(obj: Obj, like: Obj | None) -> None:
    """Gives the object those parts of `like` that equal its own. It stays what it was.

    An object repeats most of its last version, of its original, and of its neighbour in a list.
    """
    if like is not None:
        _shared(obj, like)


def _shared(value: Any, other: Any) -> Any:
    sort = type(value)
    if value is other or sort is not type(other):
        return value
    # To Python, 1 equals True and 1.0.
    if value == other and (sort is str or orjson.dumps(value) == orjson.dumps(other)):
        return other
    if sort is dict:
        for name, part in value.items():
            if name in other:
                value[name] = _shared(part, other[name])
    elif sort is list:
        value[: len(other)] = map(_shared, value, other)
    return value
