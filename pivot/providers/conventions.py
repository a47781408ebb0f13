"""References that no table declares. The contract has no field for them, but providers name
theirs alike."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from pivot.objects import paths
from pivot.objects.keys import CONFIG_MAP, SECRET, GroupKind, Obj
from pivot.providers.references import Link, Ref

_SUFFIX = r"(KeyRef|Ref|Reference|Name)s?"
_NAMES = {
    SECRET: re.compile(rf"(secret|.+Secret){_SUFFIX}|(credential|.+Credential)s?Ref|identityRef"),
    CONFIG_MAP: re.compile(rf"(configMap|.+ConfigMap){_SUFFIX}"),
}
# As text, such a field may hold the secret itself. Only a map with a name is a reference.
_MAP_NAMES = {
    SECRET: re.compile(r"(secret|.+Secret)s?"),
    CONFIG_MAP: re.compile(r"(configMap|.+ConfigMap)s?"),
}
_REFERS = re.compile(rf"(?P<stem>.*?){_SUFFIX}")
_OBJECT_NAME = re.compile(r"([a-z0-9-]+/)?[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?")
_ANY = Ref("", optional=True)


class Mention(NamedTuple):
    """A field of the spec that may name another object."""

    at: paths.FieldPath
    field: str
    # The name, or a map that has one.
    value: Any

    @property
    def stem(self) -> str | None:
        """`network` for `networkRef` or `networkName`. None for a field with no such ending."""
        match = _REFERS.fullmatch(self.field)
        return match["stem"].lower() if match else None

    def typed(self, obj: Obj) -> Link | None:
        """The reference, if it spells out its kind."""
        return _ANY.link(obj, self.at, self.value)

    def to(self, kind: GroupKind, obj: Obj) -> Link | None:
        """The reference, taken to mean this kind unless it gives its own."""
        beside = f"{self.field}space" if self.field.endswith("Name") else ""
        # A cluster-scoped object may not say where its Secret is, and then a person must look.
        optional = bool(obj["metadata"].get("namespace"))
        ref = Ref("", kind, optional=optional, namespace_field=beside, shared=True)
        return ref.link(obj, self.at, self.value)


def is_name(value: object) -> bool:
    return isinstance(value, str) and _OBJECT_NAME.fullmatch(value) is not None


def mentions(obj: Obj) -> Iterator[Mention]:
    return _mentions(obj.get("spec"), ("spec",), "spec")


def _mentions(value: object, at: paths.FieldPath, field: str) -> Iterator[Mention]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _mentions(item, (*at, index), field)
    elif isinstance(value, dict):
        if len(at) > 1 and is_name(value.get("name")):
            yield Mention(at, field, value)
        for name, item in value.items():
            yield from _mentions(item, (*at, name), name)
    elif _REFERS.fullmatch(field) and is_name(value):
        yield Mention(at, field, value)


def links(obj: Obj) -> Iterator[Link]:
    """Only to plain data, which does no harm in two clusters. `plan.unfollowed` has the rest."""
    for mention in mentions(obj):
        if typed := mention.typed(obj):
            to = typed.to
            is_providers = ".cluster." in to.group
            if is_providers and to.kind.endswith("Template"):
                yield typed
            elif (
                to.group_kind in _NAMES
                or (is_providers and to.kind.endswith("Identity"))
                or mention.field == "credentialsRef"
            ):
                yield typed._replace(shared=True)
        elif (kind := _kind_meant(mention)) and (link := mention.to(kind, obj)):
            yield link


def _kind_meant(mention: Mention) -> GroupKind | None:
    for kind, names in _NAMES.items():
        if names.fullmatch(mention.field) or (
            isinstance(mention.value, dict) and _MAP_NAMES[kind].fullmatch(mention.field)
        ):
            return kind
    return None
