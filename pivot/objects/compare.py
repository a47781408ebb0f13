"""Field-by-field comparison."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from pivot.objects.paths import FieldPath


class Difference(NamedTuple):
    """Whichever lacks the field has None."""

    path: FieldPath
    wanted: Any
    actual: Any

    @property
    def only_adds(self) -> bool:
        """Whether all that was wanted is there: a new field, or new items in a list."""
        if isinstance(self.wanted, list) and isinstance(self.actual, list):
            return all(item in self.actual for item in self.wanted)
        return self.wanted is None


def differences(wanted: Any, actual: Any, at: FieldPath = ()) -> Iterator[Difference]:
    if wanted == actual:
        return
    if isinstance(wanted, dict) and isinstance(actual, dict):
        for name in sorted(wanted.keys() | actual.keys()):
            yield from differences(wanted.get(name), actual.get(name), (*at, name))
    elif isinstance(wanted, list) and isinstance(actual, list) and len(wanted) == len(actual):
        for index, (left, right) in enumerate(zip(wanted, actual, strict=True)):
            yield from differences(left, right, (*at, index))
    else:
        yield Difference(at, wanted, actual)
