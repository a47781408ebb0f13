"""Which fields an object has, whatever their values. A large fleet has only a few shapes."""

from collections.abc import Iterator
from typing import Any

from pivot.objects.keys import Obj

# Pairs of a field's name and its shape. The items of a list have the name None.
Shape = frozenset[tuple[str | None, "Shape"]]


_LEAF: Shape = frozenset()
_IMPLICIT = ("apiVersion", "kind", "metadata")


def shape_of(obj: Obj) -> Shape:
    return _shape({name: value for name, value in obj.items() if name not in _IMPLICIT})


def unknown_fields(shape: Shape, schema: Obj) -> set[str]:
    """The fields that an API server would drop under this structural schema."""
    return {path.removeprefix(".") for path in _unknown(shape, schema, "", keep=False)}


def _shape(value: Any) -> Shape:
    if isinstance(value, dict):
        return frozenset([(k, _shape(item)) for k, item in value.items() if item is not None])
    if isinstance(value, list):
        return frozenset([(None, _shape(item)) for item in value])
    return _LEAF


def _unknown(shape: Shape, schema: Obj, at: str, *, keep: bool) -> Iterator[str]:
    keep = keep or bool(schema.get("x-kubernetes-preserve-unknown-fields"))
    properties, additional = schema.get("properties") or {}, schema.get("additionalProperties")
    for name, inner in shape:
        if name is None:
            yield from _unknown(inner, schema.get("items") or {}, f"{at}[]", keep=keep)
        elif name in _IMPLICIT and schema.get("x-kubernetes-embedded-resource"):
            continue
        elif name in properties:
            yield from _unknown(inner, properties[name], f"{at}.{name}", keep=False)
        elif additional is not None:
            # The keys of a map are the user's data, so they are not shown.
            rule = additional if isinstance(additional, dict) else {}
            yield from _unknown(inner, rule, f"{at}.*", keep=False)
        elif not keep:
            yield f"{at}.{name}"
