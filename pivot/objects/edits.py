"""Declared edits: a target, and a patch for the objects that it matches."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

import jsonpatch
import jsonpointer
import orjson

from pivot.errors import UsageError
from pivot.objects.keys import SECRET, Key, Obj, key_of
from pivot.objects.selectors import Selector
from pivot.objects.shape import find_flaw, normalize

# An API server takes no larger request. Without a bound, each `copy` could double the object.
MAX_OBJECT_BYTES = 3 * 1024 * 1024

# What identifies an object, and what pivot itself rewrites for the target.
_PROTECTED = (
    ("apiVersion",),
    ("kind",),
    ("metadata", "name"),
    ("metadata", "namespace"),
    ("metadata", "uid"),
    ("metadata", "resourceVersion"),
    ("metadata", "ownerReferences"),
    ("metadata", "managedFields"),
)
_POINTER = re.compile(r"(/([^~/]|~[01])*)*")
_DIRECTIVE = re.compile(r"\$(patch$|retainKeys$|setElementOrder/|deleteFromPrimitiveList/)")
_OPERANDS = {
    "add": {"value"},
    "replace": {"value"},
    "test": {"value"},
    "remove": set(),
    "move": {"from"},
    "copy": {"from"},
}

Operation = Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Target:
    """All but the selector are globs. The kind's case does not matter."""

    kind: str
    group: str = "*"
    namespace: str = "*"
    name: str = "*"
    selector: Selector = field(default_factory=Selector)

    def matches(self, obj: Obj) -> bool:
        key = key_of(obj)
        return (
            fnmatchcase(key.kind.lower(), self.kind.lower())
            and fnmatchcase(key.group, self.group)
            and fnmatchcase(key.namespace, self.namespace)
            and fnmatchcase(key.name, self.name)
            and self.selector.matches(obj["metadata"].get("labels"))
        )


@dataclass(frozen=True, slots=True)
class Edit:
    target: Target
    # A mapping is a merge patch (RFC 7386), a tuple a JSON patch (RFC 6902). It may hold secrets.
    patch: dict[str, Any] | tuple[Operation, ...] = field(repr=False)
    # Where it was declared, as "file:line".
    origin: str

    def __post_init__(self) -> None:
        if isinstance(self.patch, dict):
            fault = merge_patch_fault(self.patch)
        else:
            fault = next(filter(None, map(operation_fault, self.patch)), None)
        if fault:
            raise UsageError(f"{self.origin}: the patch {fault}.", "Correct the edit.")

    @property
    def digest(self) -> str:
        """Depends on what the edit does, not on its origin or the file's layout."""
        target = self.target
        chosen = (target.kind.lower(), target.group, target.namespace, target.name)
        meaning = (*chosen, str(target.selector), self.patch)
        return hashlib.sha256(orjson.dumps(meaning, option=orjson.OPT_SORT_KEYS)).hexdigest()

    def matches(self, obj: Obj) -> bool:
        return self.target.matches(obj)

    def apply(self, obj: Obj) -> Obj:
        """The edited object, which shares nothing with `obj` or with the patch."""
        key = key_of(obj)
        edited: Obj = _copy(obj)
        if isinstance(self.patch, dict):
            edited = _merge(edited, _copy(self.patch))
        else:
            for number, operation in enumerate(self.patch, 1):
                self._operate(edited, key, operation, number)
        if flaw := find_flaw(edited):
            raise self._error(key, f"after the edit, {flaw.cause}", flaw.remedy)
        normalize(edited)
        self._check_size(edited, key)
        return edited

    def _operate(self, obj: Obj, key: Key, operation: Operation, number: int) -> None:
        step = f"operation {number} ({operation['op']} {operation['path']!r})"
        if key.group_kind == SECRET and _exposes_data(operation):
            # Elsewhere in the object, nothing would mask it.
            raise self._error(
                key, f"{step} takes a Secret's content out of its data.", "Remove that operation."
            )
        # The library's messages quote values, so none is passed on.
        try:
            jsonpatch.apply_patch(obj, [_copy(operation)], in_place=True)
        except jsonpatch.JsonPatchTestFailed:
            raise self._error(
                key, f"{step} failed.", "Narrow the target, or correct the test."
            ) from None
        except (jsonpatch.JsonPatchException, jsonpointer.JsonPointerException, TypeError):
            raise self._error(
                key,
                f"{step} names a place that the object does not have.",
                "Narrow the target, or use a mergePatch, which creates missing parents.",
            ) from None
        if "from" in operation:
            self._check_size(obj, key)

    def _check_size(self, obj: Obj, key: Key) -> None:
        try:
            fits = len(orjson.dumps(obj)) <= MAX_OBJECT_BYTES
        except orjson.JSONEncodeError:
            fits = False
        if not fits:
            raise self._error(
                key, "it would grow too large or too deep.", "Make the edit add less to the object."
            )

    def _error(self, key: Key, cause: str, remedy: str) -> UsageError:
        return UsageError(f"{self.origin}: cannot edit {key}: {cause}", remedy)


def merge_patch_fault(patch: dict[str, Any]) -> str | None:
    """Why no object may be given this merge patch, as the rest of a sentence about it."""
    metadata = patch.get("metadata", {})
    if not isinstance(metadata, dict):
        return _protection_fault(("metadata",))
    written = [*((name,) for name in patch if name != "metadata")]
    for path in [*written, *(("metadata", name) for name in metadata)]:
        if fault := _protection_fault(path):
            return fault
    if _has_directive(patch):
        return "has a strategic merge directive such as $patch; use a jsonPatch to edit a list"
    return None


def operation_fault(operation: Operation) -> str | None:
    """Why no object may be given this JSON patch operation, as the rest of a sentence about it."""
    op = operation.get("op")
    if op not in _OPERANDS:
        return f"needs an `op` out of {', '.join(_OPERANDS)}"
    wanted = {"op", "path"} | _OPERANDS[op]
    if missing := wanted - operation.keys():
        return f"needs `{min(missing)}` for {op}"
    if extra := operation.keys() - wanted:
        return f"takes no `{min(extra)}` for {op}"
    for name in ("path", "from"):
        if not _POINTER.fullmatch(operation.get(name, "")):
            return f"needs a `{name}` like /spec/a/0, with ~1 for a '/' in a key and ~0 for a '~'"
    if op == "move" and (fault := _protection_fault(_steps(operation["from"]))):
        return fault
    return None if op == "test" else _protection_fault(_steps(operation["path"]))


def _protection_fault(path: tuple[str, ...]) -> str | None:
    for protected in _PROTECTED:
        if path[: len(protected)] == protected[: len(path)]:
            hint = "; use --to-namespace" if path == ("metadata", "namespace") else ""
            return f"would touch {'.'.join(protected)}, which no edit may change{hint}"
    return None


def _steps(pointer: str) -> tuple[str, ...]:
    return tuple(jsonpointer.JsonPointer(pointer).parts)


def _exposes_data(operation: Operation) -> bool:
    return (
        "from" in operation
        and _steps(operation["from"])[:1] in ((), ("data",))
        and _steps(operation["path"])[:1] != ("data",)
    )


def _has_directive(value: Any) -> bool:
    if isinstance(value, dict):
        return any(_DIRECTIVE.match(name) or _has_directive(value[name]) for name in value)
    return isinstance(value, list) and any(map(_has_directive, value))


def _merge(value: Any, patch: Any) -> Any:
    if not isinstance(patch, dict):
        return patch
    merged = value if isinstance(value, dict) else {}
    for name, change in patch.items():
        if change is None:
            merged.pop(name, None)
        else:
            merged[name] = _merge(merged.get(name), change)
    return merged


def _copy(value: Any) -> Any:
    return orjson.loads(orjson.dumps(value))
