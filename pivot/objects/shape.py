"""The shape that an API server guarantees, checked for objects that people wrote or edited."""

import base64
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from pivot.objects.keys import CONFIG_MAP, NAMESPACE, SECRET, Obj, key_of

_API_VERSION = re.compile(r"([a-z0-9][-a-z0-9.]*/)?[a-z0-9][-a-z0-9]*")
_KIND = re.compile(r"[A-Za-z][-A-Za-z0-9]*")
_NAMESPACE = re.compile(r"([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)?")
_CORE_KINDS = {each.kind.lower(): each.kind for each in (SECRET, CONFIG_MAP, NAMESPACE)}
_METADATA_TYPES: dict[str, type] = {
    "name": str,
    "namespace": str,
    "generateName": str,
    "uid": str,
    "resourceVersion": str,
    "creationTimestamp": str,
    "deletionTimestamp": str,
    "generation": int,
    "labels": dict,
    "annotations": dict,
    "finalizers": list,
    "ownerReferences": list,
    "managedFields": list,
}
_TYPE_NAMES = {
    str: "text",
    int: "a whole number",
    float: "a decimal number",
    bool: "a boolean",
    dict: "a mapping",
    list: "a list",
    type(None): "empty",
}

_Location = tuple[str | int, ...]


class Flaw(NamedTuple):
    """Its words hold neither a value nor a key that the user chose."""

    location: _Location
    cause: str
    remedy: str


def find_flaw(obj: Obj) -> Flaw | None:
    # Each check relies on those before it, so only the first flaw may be drawn.
    return next(_flaws(obj), None)


def normalize(obj: Obj) -> None:
    """Do in place, to an object without flaws, what an API server does on the way in."""
    metadata = obj["metadata"]
    for name in [name for name, value in metadata.items() if value is None]:
        del metadata[name]
    if "generation" in metadata:
        metadata["generation"] = int(metadata["generation"])
    if "stringData" in obj and key_of(obj).group_kind == SECRET:
        texts = obj.pop("stringData") or {}
        encoded = {name: base64.b64encode(text.encode()).decode() for name, text in texts.items()}
        if encoded:
            obj["data"] = (obj.get("data") or {}) | encoded


def _flaws(obj: Obj) -> Iterator[Flaw]:
    yield from _wrong_type(obj.get("apiVersion"), str, ("apiVersion",))
    yield from _wrong_type(obj.get("kind"), str, ("kind",))
    yield from _wrong_type(obj.get("metadata"), dict, ("metadata",))
    metadata = obj["metadata"]
    for name, wanted in _METADATA_TYPES.items():
        value = metadata.get(name)
        if type(value) is not wanted and (value is not None or name == "name"):
            yield from _wrong_type(value, wanted, ("metadata", name))
    yield from _identity_flaws(obj)
    for name in ("labels", "annotations"):
        yield from _text_map_flaws(metadata.get(name), ("metadata", name))
    for name, wanted in (("finalizers", str), ("managedFields", dict), ("ownerReferences", dict)):
        for index, item in enumerate(metadata.get(name) or ()):
            yield from _wrong_type(item, wanted, ("metadata", name, index))
    for index, owner in enumerate(metadata.get("ownerReferences") or ()):
        yield from _owner_flaws(owner, ("metadata", "ownerReferences", index))
    if obj["apiVersion"] == "v1" and obj["kind"] in ("Secret", "ConfigMap"):
        yield from _data_flaws(obj)


def _identity_flaws(obj: Obj) -> Iterator[Flaw]:
    if not _API_VERSION.fullmatch(obj["apiVersion"]):
        yield Flaw(("apiVersion",), "apiVersion is malformed.", "Write it as GROUP/VERSION, or v1.")
    if not _KIND.fullmatch(obj["kind"]):
        yield Flaw(("kind",), "kind is malformed.", "Write it as one word, such as Secret.")
    # A `secret` would be neither found on the target nor masked.
    kind = _CORE_KINDS.get(obj["kind"].lower(), obj["kind"])
    if obj["apiVersion"] == "v1" and kind != obj["kind"]:
        yield Flaw(("kind",), "kind is in the wrong case.", f"Write {kind}.")
    name = obj["metadata"]["name"]
    if name in ("", ".", "..") or "/" in name or "%" in name or not name.isprintable():
        yield Flaw(
            ("metadata", "name"),
            "metadata.name is not a name that Kubernetes allows.",
            "Use one without '/', '%' or control characters.",
        )
    if not _NAMESPACE.fullmatch(obj["metadata"].get("namespace") or ""):
        yield Flaw(
            ("metadata", "namespace"),
            "metadata.namespace is not a name that Kubernetes allows.",
            "Use up to 63 lower-case letters, digits and '-'.",
        )


def _owner_flaws(owner: Obj, location: _Location) -> Iterator[Flaw]:
    for name in ("apiVersion", "kind", "name", "uid"):
        yield from _wrong_type(owner.get(name), str, (*location, name))
    for name in ("controller", "blockOwnerDeletion"):
        if owner.get(name) is not None:
            yield from _wrong_type(owner[name], bool, (*location, name))


def _data_flaws(obj: Obj) -> Iterator[Flaw]:
    for name in ("data", "stringData", "binaryData"):
        yield from _text_map_flaws(obj.get(name), (name,))
    encoded = "data" if obj["kind"] == "Secret" else "binaryData"
    for name, text in (obj.get(encoded) or {}).items():
        try:
            base64.b64decode(text.replace("\n", "").replace("\r", ""), validate=True)
        except ValueError:
            plain = "stringData" if obj["kind"] == "Secret" else "data"
            yield Flaw(
                (encoded, name),
                f"a value in {encoded} is not base64.",
                f"Encode it, or move it to {plain}.",
            )


def _text_map_flaws(mapping: Any, location: _Location) -> Iterator[Flaw]:
    if mapping is None:
        return
    yield from _wrong_type(mapping, dict, location)
    for name, value in mapping.items():
        if type(value) is not str:
            yield from _wrong_type(value, str, (*location, name), f"a value in {_spell(location)}")


def _wrong_type(value: Any, wanted: type, location: _Location, field: str = "") -> Iterator[Flaw]:
    if type(value) is wanted or (wanted is int and type(value) is float and value.is_integer()):
        return
    field = field or _spell(location)
    if value is None:
        remedy = f"Fill it in with {_TYPE_NAMES[wanted]}."
        yield Flaw(location, f"{field} is missing or empty.", remedy)
        return
    cause = f"{field} is {_TYPE_NAMES[type(value)]}, but must be {_TYPE_NAMES[wanted]}."
    needs_quotes = wanted is str and isinstance(value, int | float)
    yield Flaw(
        location,
        cause,
        "Put it in quotes." if needs_quotes else f"Change it to {_TYPE_NAMES[wanted]}.",
    )


def _spell(location: _Location) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in location)[1:]
