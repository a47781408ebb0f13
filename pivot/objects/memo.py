"""Remembers what was worked out from an object, which is never changed in place."""

from collections.abc import Callable
from typing import Generic, TypeVar

from pivot.objects.keys import Obj

T = TypeVar("T")


class ByObject(Generic[T]):
    """A dict has no hash, so it goes by identity, and keeps the object so that its id stays."""

    def __init__(self, work_out: Callable[[Obj], T], most: int) -> None:
        self._work_out = work_out
        self._most = most
        self._known: dict[int, tuple[Obj, T]] = {}

    def __call__(self, obj: Obj) -> T:
        if known := self._known.get(id(obj)):
            return known[1]
        if len(self._known) >= self._most:
            self._known.clear()
        result = self._work_out(obj)
        self._known[id(obj)] = obj, result
        return result
