"""References that only a CRD's schema gives away, since their fields follow no convention."""

import re
from collections.abc import Iterable, Iterator

from pivot.objects import paths
from pivot.objects.keys import GroupKind, Obj
from pivot.providers.conventions import Mention, is_name
from pivot.providers.references import Link

# A field path, and the core kind that it names.
SchemaReference = tuple[str, str]

_KINDS = {"Secret": r"secrets?", "ConfigMap": r"config ?maps?"}
_POINTS = r"\b(names? of|names|references?|refers? to|points? to|selects)\b[^.]{0,60}?"
_SAYS = {kind: re.compile(rf"{_POINTS}\b{word}\b", re.IGNORECASE) for kind, word in _KINDS.items()}


def references_in(crd: Obj) -> tuple[SchemaReference, ...]:
    found = {
        each
        for version in paths.get(crd, "spec.versions", ())
        for each in _walk(paths.get(version, "schema.openAPIV3Schema.properties.spec", {}), "spec")
    }
    return tuple(sorted(found))


def links(obj: Obj, references: Iterable[SchemaReference]) -> Iterator[Link]:
    for pattern, kind in references:
        for at, value in paths.find(obj, pattern):
            if is_name(value.get("name") if isinstance(value, dict) else value) and (
                link := Mention(at, str(at[-1]), value).to(GroupKind("", kind), obj)
            ):
                # Prose can mislead, so a name that nothing has is never shown.
                yield link._replace(optional=True)


def _walk(schema: Obj, path: str, above: str = "") -> Iterator[SchemaReference]:
    """`above` describes the list or map of which this is an item."""
    text, fields = f"{above} {schema.get('description', '')}", schema.get("properties") or {}
    for each in (schema.get("items"), schema.get("additionalProperties")):
        if isinstance(each, dict):
            yield from _walk(each, f"{path}[]", text)
    is_map = "name" in fields and path != "spec"
    if is_map or schema.get("type") == "string":
        text += f". {paths.get(fields, 'name.description', '')}"
        yield from ((path, kind) for kind, says in _SAYS.items() if says.search(text))
    for name, field in fields.items():
        # The key within a Secret is described in much the same words as the Secret.
        if name.isidentifier() and not (is_map and name in ("name", "namespace", "key", "kind")):
            yield from _walk(field, f"{path}.{name}")
