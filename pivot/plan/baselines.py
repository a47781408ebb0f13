"""What a copy held when its standby took over, so that a later edit of the original shows.

A baseline has only keyed hashes. Its key is kept in a Secret, so it gives no password away.
"""

import hashlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import orjson

from pivot.objects import paths
from pivot.objects.keys import Obj
from pivot.plan import content
from pivot.plan.exemptions import unexempted
from pivot.providers.rules import Rules

Fields = Mapping[paths.FieldPath, Any]

_PATH_DIGITS, _VALUE_DIGITS = 8, 16


def editable_fields(obj: Obj, rules: Rules) -> Fields:
    """All that a person could have edited, and that means the same in both clusters."""
    ignored = (
        f"metadata.annotations[{content.LAST_APPLIED}]",
        *rules.of(obj).uid_fields,
        *(f"metadata.labels[{name}]" for name in rules.controller_labels),
    )
    pause = rules.of(obj).pause
    return {
        at: value
        for at, value in _fields(content.content(unexempted(obj), rules), ())
        if not any(paths.within(at, pattern) for pattern in ignored)
        # A controller's own pause follows from the fence, whoever has written it since.
        and not (pause and at == pause.path and value in pause.borrowed)
    }


def _fields(value: Obj, at: paths.FieldPath) -> Iterator[tuple[paths.FieldPath, Any]]:
    """A list is one field, since its items have no names to merge them by."""
    for name, item in value.items():
        if not isinstance(item, dict):
            yield (*at, name), item
        elif at or name != "status":
            yield from _fields(item, (*at, name))


class Baseline(NamedTuple):
    # In hexadecimal.
    key: str
    # For each field, the hash of its path and then that of its value.
    hashes: str

    @classmethod
    def of(cls, obj: Obj, rules: Rules, key: str) -> "Baseline":
        fields = editable_fields(obj, rules)
        return cls(key, "".join(_hashes(key, at, value) for at, value in fields.items()))

    def has(self, at: paths.FieldPath, value: Any) -> bool:
        """Whether the field had this value. None asks whether it was absent."""
        step = _PATH_DIGITS + _VALUE_DIGITS
        stored = [self.hashes[start : start + step] for start in range(0, len(self.hashes), step)]
        asked = _hashes(self.key, at, value)
        if value is None:
            return not any(each.startswith(asked[:_PATH_DIGITS]) for each in stored)
        return asked in stored


# By the original's UID.
Baselines = Mapping[str, Baseline]


def _hashes(key: str, at: paths.FieldPath, value: Any) -> str:
    def keyed(part: Any, digits: int) -> str:
        text = orjson.dumps(part, option=orjson.OPT_SORT_KEYS)
        return hashlib.blake2b(text, key=bytes.fromhex(key), digest_size=digits // 2).hexdigest()

    return keyed(at, _PATH_DIGITS) + keyed([at, value], _VALUE_DIGITS)
