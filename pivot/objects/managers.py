"""Field managers (`metadata.managedFields`): who owns which field of an object.

They decide what a server-side apply may later change or remove, so a copy must have the same.
"""

import hashlib
from collections.abc import Mapping
from typing import Any

import orjson

from pivot.objects import paths
from pivot.objects.keys import Obj

PIVOT = "pivot"

_OWNER_FIELDS = ("fieldsV1", "f:metadata", "f:ownerReferences")
_FINALIZER_FIELDS = ("f:metadata", "f:finalizers")


def entries(obj: Obj) -> list[Obj]:
    return obj["metadata"].get("managedFields") or []


def is_pivots(entry: Obj) -> bool:
    name = str(entry.get("manager", ""))
    return name == PIVOT or name.startswith(f"{PIVOT}/")


def identity(entry: Obj) -> tuple[str, ...]:
    # Updates are tracked for each API version, applies are not.
    version = entry.get("apiVersion", "") if entry.get("operation") == "Update" else ""
    return (
        entry.get("manager", ""),
        entry.get("operation", ""),
        entry.get("subresource", ""),
        version,
    )


def first_writer(wanted: list[Obj], subresource: str = "") -> str:
    """The name to write under. If that manager was the only one, nothing needs restoring."""
    for entry in wanted:
        if entry.get("subresource", "") == subresource and not is_pivots(entry):
            return str(entry.get("manager") or PIVOT)
    return PIVOT


def same(wanted: list[Obj], actual: list[Obj]) -> bool:
    """Whether ownership is the same, leaving out what controllers do to paused objects."""
    if identical(wanted, actual):
        return True
    finalizers = {name for entry in wanted for name in _owned_finalizers(entry)}
    return _main_fields(wanted, finalizers) == _main_fields(actual, finalizers) and (
        {identity(entry) for entry in wanted if entry.get("subresource")}
        <= {identity(entry) for entry in actual}
    )


def identical(wanted: list[Obj], actual: list[Obj]) -> bool:
    return _fields(wanted) == _fields(actual)


def digest(found: list[Obj]) -> bytes:
    """The same for entries that are `identical`, and far smaller to keep."""
    text = orjson.dumps(sorted(_fields(found).items()), option=orjson.OPT_SORT_KEYS)
    return hashlib.sha256(text).digest()


def with_owner_uids(found: list[Obj], uids: Mapping[str, str]) -> list[Obj]:
    """Owner references are listed by UID: rename those in `uids`, and drop the others."""
    remapped = []
    for entry in found:
        if owned := paths.get(entry, _OWNER_FIELDS):
            renamed = {}
            for item, fields in owned.items():
                if not item.startswith("k:"):
                    renamed[item] = fields
                elif new := uids.get(orjson.loads(item[2:]).get("uid")):
                    renamed[f'k:{{"uid":"{new}"}}'] = fields
            entry = paths.put(entry, _OWNER_FIELDS, renamed)
            if not uids or not renamed:
                entry = {**entry, "fieldsV1": _without(entry["fieldsV1"], _OWNER_FIELDS[1:])}
        if entry.get("fieldsV1"):
            remapped.append(entry)
    return remapped


def owners_of(found: list[Obj], path: paths.FieldPath) -> list[Obj]:
    """The entries that own a field, each cut down to its name."""
    fields = ("fieldsV1", *_field_path(path))
    return [
        {name: value for name, value in entry.items() if name not in ("fieldsV1", "time")}
        for entry in found
        if paths.get(entry, fields) is not None
    ]


def writers_of(found: list[Obj], path: paths.FieldPath) -> set[str]:
    """The managers that own a field, or own as one piece something that holds it."""

    def owns(entry: Obj) -> bool:
        fields = entry.get("fieldsV1")
        for part in _field_path(path):
            if not fields:
                break
            fields = fields.get(part)
        return fields is not None

    return {entry.get("manager", "") for entry in found if entry.get("fieldsV1") and owns(entry)}


def granted(found: list[Obj], path: paths.FieldPath, owners: list[Obj]) -> list[Obj]:
    """Give a field back to the entries that `owners_of` returned."""
    by_identity = {identity(entry): entry for entry in found}
    for owner in owners:
        entry = by_identity.get(identity(owner), owner)
        by_identity[identity(owner)] = paths.put(entry, ("fieldsV1", *_field_path(path)), {})
    return list(by_identity.values())


def revoked(found: list[Obj], path: paths.FieldPath) -> list[Obj]:
    """Take a field that no longer exists from whoever owned it."""
    cut = ({**e, "fieldsV1": _without(e.get("fieldsV1", {}), _field_path(path))} for e in found)
    return [entry for entry in cut if entry["fieldsV1"]]


def _field_path(path: paths.FieldPath) -> tuple[str, ...]:
    return tuple(f"f:{part}" for part in path)


def _without(fields: Obj, path: tuple[str, ...]) -> Obj:
    if path[0] not in fields:
        return fields
    rest = _without(fields[path[0]], path[1:]) if path[1:] else {}
    others = {name: value for name, value in fields.items() if name != path[0]}
    return {**others, path[0]: rest} if rest else others


def _fields(found: list[Obj]) -> dict[tuple[str, ...], Any]:
    return {identity(entry): entry.get("fieldsV1", {}) for entry in found}


def _owned_finalizers(entry: Obj) -> set[str]:
    return set(paths.get(entry, ("fieldsV1", *_FINALIZER_FIELDS), ())) - {"."}


def _main_fields(found: list[Obj], finalizers: set[str]) -> dict[tuple[str, ...], Any]:
    """Of the finalizers only those given count, since controllers add their own."""
    owned = {
        identity(entry): (
            _without(entry.get("fieldsV1", {}), _FINALIZER_FIELDS),
            _owned_finalizers(entry) & finalizers,
        )
        for entry in found
        if not entry.get("subresource")
    }
    return {name: fields for name, fields in owned.items() if any(fields)}
