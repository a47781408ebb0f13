"""Chooses the objects to try, so that a few stand for all."""

import string
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any

from pivot.objects import meta
from pivot.objects.bulk import in_bulk
from pivot.objects.keys import GroupKind, Key, Obj

# A field with no more values than this may be an enumeration, so each value is tried.
FEW_VALUES = 4
_LONGEST_READ = 256
_CLASSES = str.maketrans(
    dict.fromkeys(string.ascii_lowercase + string.digits, "a")
    | dict.fromkeys(string.ascii_uppercase, "A")
)


def admitted_part(obj: Obj) -> Obj:
    """What the admission of a create or an update judges, but for the name."""
    marks = {"labels": meta.labels(obj), "annotations": meta.annotations(obj)}
    metadata = {
        **{
            f"{field}.{name}": bool(value)
            for field in marks
            for name, value in marks[field].items()
        },
        **dict.fromkeys(meta.finalizers(obj), True),
    }
    part: Obj = {**obj, "metadata": metadata, "status": None}
    if obj["apiVersion"] == "v1":
        # A Secret's or a ConfigMap's data is opaque to admission.
        part.update(data=list(obj.get("data") or ()), binaryData=None)
    return part


@in_bulk()
def sample(keys: Iterable[Key], part_of: Callable[[Key], Any]) -> list[Key]:
    """One of each namespace, and enough of each kind to show every trait that any object has.

    A field's traits are the fields beside it, and its value if it has few. Otherwise they are the
    sorts of character in its value, and being the least or the greatest.
    """
    by_kind: dict[GroupKind, list[Key]] = defaultdict(list)
    for key in sorted(keys):
        by_kind[key.group_kind].append(key)
    chosen = {key for of_kind in by_kind.values() for key in _covering(of_kind, part_of)}
    covered = {key.namespace for key in chosen}
    others = {key.namespace: key for each in by_kind.values() for key in each}
    return sorted(chosen.union(key for name, key in others.items() if name not in covered))


def _covering(keys: list[Key], part_of: Callable[[Key], Any]) -> set[Key]:
    # By field: each value, with the first object that has it.
    values: dict[str, dict[Hashable, Key]] = defaultdict(dict)
    for key in keys:
        for field, value in _values(part_of(key), ""):
            values[field].setdefault(value, key)
    chosen = {keys[0]}
    for firsts in values.values():
        if len(firsts) <= FEW_VALUES:
            chosen.update(firsts.values())
            continue
        sorts: dict[Hashable, Key] = {}
        for value, key in firsts.items():
            sorts.setdefault(_sort_of(value), key)
        chosen.update(sorts.values(), (firsts[end(firsts, key=_size)] for end in (min, max)))
    return chosen


def _values(value: Any, at: str) -> Iterator[tuple[str, Hashable]]:
    if isinstance(value, dict):
        yield f"{at}{{}}", frozenset(value)
        for name, item in value.items():
            yield from _values(item, f"{at}.{name}")
    elif isinstance(value, list):
        yield f"{at}#", len(value)
        for item in value:
            yield from _values(item, f"{at}[]")
    else:
        yield at, value


def _size(value: Any) -> float:
    return len(value) if isinstance(value, str | frozenset) else value or 0


def _sort_of(value: Hashable) -> Hashable:
    if isinstance(value, str):
        text = value[:_LONGEST_READ].translate(_CLASSES)
        return text[:1], frozenset(text), text[-1:]
    return value if isinstance(value, frozenset) else type(value)
