"""Reading and editing nested fields. Edits copy along the path and never change their input."""

from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any

from pivot.objects.keys import Obj

FieldPath = tuple[str | int, ...]

EVERY = "*"


@cache
def parse(pattern: str) -> tuple[str, ...]:
    """Split `spec.disks[].name`. `[]` and `*` match every item; `[a.b/c]` quotes a key."""
    parts: list[str] = []
    rest = pattern
    while rest:
        if rest.startswith("["):
            quoted, closed, rest = rest[1:].partition("]")
            if not closed:
                raise ValueError(f"the field path {pattern!r} has a [ with no ]")
            parts.append(quoted or EVERY)
        else:
            end = min((at for at in (rest.find("."), rest.find("[")) if at >= 0), default=len(rest))
            if end == 0:
                raise ValueError(f"the field path {pattern!r} has an empty part")
            parts.append(rest[:end])
            rest = rest[end:]
        rest = rest.removeprefix(".")
    return tuple(parts)


@lru_cache(maxsize=4096)
def show(path: FieldPath) -> str:
    text = ""
    for part in path:
        plain = isinstance(part, str) and part.replace("-", "_").isidentifier()
        text += f".{part}" if plain else f"[{part}]"
    return text.removeprefix(".")


def get(value: Any, path: str | FieldPath, default: Any = None) -> Any:
    for part in parse(path) if isinstance(path, str) else path:
        if isinstance(value, dict):
            value = value.get(part)
        elif isinstance(value, list) and isinstance(part, int) and part < len(value):
            value = value[part]
        else:
            return default
    return default if value is None else value


def find(value: Any, pattern: str) -> list[tuple[FieldPath, Any]]:
    """Every value that the pattern matches, with its own path."""
    plain, rest = _split_at_wildcard(pattern)
    for part in plain:
        if not isinstance(value, dict) or (value := value.get(part)) is None:
            return []
    found: list[tuple[FieldPath, Any]] = [(plain, value)]
    for part in rest:
        if part == EVERY:
            found = [((*at, step), item) for at, node in found for step, item in _items(node)]
        else:
            found = [
                ((*at, part), node[part])
                for at, node in found
                if isinstance(node, dict) and node.get(part) is not None
            ]
        if not found:
            break
    return found


def leaves(value: Any, at: FieldPath = ()) -> Iterator[tuple[FieldPath, Any]]:
    if isinstance(value, dict | list):
        for step, item in _items(value):
            yield from leaves(item, (*at, step))
    else:
        yield at, value


def within(path: FieldPath, pattern: str) -> bool:
    """Whether the path is at or below a field that the pattern matches."""
    parts = parse(pattern)
    return len(path) >= len(parts) and all(
        want in (EVERY, have) for want, have in zip(parts, path, strict=False)
    )


def put(obj: Obj, path: FieldPath, value: Any) -> Obj:
    """A copy with the field set, or removed if the value is None."""
    edited: Obj = _put(obj, path, value)
    return edited


def nest(path: FieldPath, value: Any) -> Obj:
    """The merge patch that sets one field."""
    for part in reversed(path):
        value = {part: value}
    patch: Obj = value
    return patch


def merge_patch(before: Obj, after: Obj) -> Obj:
    """The merge patch (RFC 7386) that turns one object into the other."""
    patch: Obj = dict.fromkeys(before.keys() - after.keys())
    for name, value in after.items():
        old = before.get(name)
        if isinstance(value, dict) and isinstance(old, dict):
            if value != old:
                patch[name] = merge_patch(old, value)
        elif value != old:
            patch[name] = value
    return patch


@cache
def _split_at_wildcard(pattern: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    parts = parse(pattern)
    at = parts.index(EVERY) if EVERY in parts else len(parts)
    return parts[:at], parts[at:]


def _put(node: Any, path: FieldPath, value: Any) -> Any:
    step, rest = path[0], path[1:]
    if isinstance(node, list) and isinstance(step, int):
        items = list(node)
        items[step] = _put(node[step], rest, value) if rest else value
        return items
    if value is None and not (isinstance(node, dict) and step in node):
        return node
    fields = dict(node) if isinstance(node, dict) else {}
    if rest:
        fields[step] = _put(fields.get(step), rest, value)
    elif value is None:
        del fields[step]
    else:
        fields[step] = value
    return fields


def _items(node: Any) -> Iterator[tuple[str | int, Any]]:
    if isinstance(node, dict):
        yield from node.items()
    elif isinstance(node, list):
        yield from enumerate(node)
