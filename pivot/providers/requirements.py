"""A test of one condition or field, as a table declares it."""

from dataclasses import dataclass
from typing import Any

import orjson

from pivot.objects import meta, paths
from pivot.objects.keys import Obj


@dataclass(frozen=True, slots=True)
class Requirement:
    """A condition that is true, or a field that has one of the values or, with none, any."""

    condition: str = ""
    field: str = ""
    values: tuple[Any, ...] = ()
    # The field may be absent or empty. With no values, it must be.
    unset: bool = False

    def unmet(self, obj: Obj) -> str | None:
        if self.condition:
            met = meta.is_true(obj, self.condition)
            return None if met else f"Its condition {self.condition} is not True."
        # What the field does hold may be secret, and is not shown.
        found = [value for _, value in paths.find(obj, self.field)]
        if self.unset and all(value in ("", [], {}) for value in found):
            return None
        if not self.values:
            if self.unset:
                return f"Its {self.field} is still set."
            return None if found and all(found) else f"Its {self.field} is not set."
        if found and all(value in self.values for value in found):
            return None
        wanted = " or ".join(orjson.dumps(value).decode() for value in self.values)
        return f"Its {self.field} is not {wanted}."
