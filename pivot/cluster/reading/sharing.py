"""Keeps one copy of what the objects of a kind repeat: their field managers' lists of fields."""

from functools import lru_cache

import orjson

from pivot.objects.keys import Obj

_parsed = lru_cache(maxsize=1024)(orjson.loads)
# A longer list names the object's own keys, so no other has it.
_LONGEST = 8192


def share_field_sets(obj: Obj) -> None:
    """The object stays equal to what it was. Sharing is safe, since none is changed in place."""
    for entry in obj["metadata"].get("managedFields") or ():
        if isinstance(entry, dict):
            _share(entry.get("fieldsV1"))


def _share(fields: object) -> None:
    if not isinstance(fields, dict):
        return
    for name, below in fields.items():
        if name == "f:metadata":
            _share(below)
        # Owners are listed by UID.
        elif name != "f:ownerReferences" and len(text := orjson.dumps(below)) <= _LONGEST:
            fields[name] = _parsed(text)
