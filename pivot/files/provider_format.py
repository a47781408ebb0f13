"""The format of `--provider-file FILE`."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from pivot.files.models import FileModel
from pivot.objects import paths

FORMAT_VERSION = 1

_PATH = re.compile(r"[\w$*-]+(\.[\w$*-]+|\[[A-Za-z0-9_./-]*\])*", re.ASCII)
_DOMAIN = r"[a-z0-9]([-a-z0-9.]*[a-z0-9])?"
_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_MARK = re.compile(rf"({_DOMAIN}/)?[A-Za-z0-9]([-\w.]*[A-Za-z0-9])?", re.ASCII)


def _matching(pattern: str | re.Pattern[str], rule: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(rule)
        return text

    return AfterValidator(check)


def _path(text: str) -> str:
    if not _PATH.fullmatch(text) or re.search(r"\[\d+\]", text) or text.startswith("$"):
        raise ValueError(
            "must be a path such as spec.disks[].name or metadata.annotations[example.com/a]"
        )
    return text


def _plain(value: Any) -> Any:
    if not isinstance(value, str | int):
        raise ValueError("must be text, a whole number, true or false")
    return value


_Path = Annotated[str, AfterValidator(_path)]
_Value = Annotated[Any, AfterValidator(_plain)]
_Mark = Annotated[str, _matching(_MARK, "must be a name such as example.com/paused")]
_KindName = Annotated[
    str, _matching(r"[A-Z][A-Za-z0-9]*", "must be the kind alone, as objects spell it: Widget")
]
_Deployment = Annotated[str, _matching(rf"{_LABEL}/{_DOMAIN}", "must be NAMESPACE/NAME")]
_Group = Annotated[
    str,
    _matching(
        rf"((?!v\d+\Z){_DOMAIN})?",
        'must be an API group without its version; the core group is ""',
    ),
]


class _Model(FileModel):
    model_config = ConfigDict(alias_generator=to_camel)


class PauseEntry(_Model):
    annotation: _Mark = ""
    field: _Path = ""
    value: _Value = None

    @model_validator(mode="after")
    def _is_one_place(self) -> Self:
        if bool(self.annotation) == bool(self.field):
            raise ValueError("needs either an annotation or a field, and not both")
        if self.field and self.value is None:
            raise ValueError("needs the value that the field has while paused")
        parts = self.path
        is_mark = (
            len(parts) == 3 and parts[0] == "metadata" and parts[1] in ("labels", "annotations")
        )
        if paths.EVERY in parts or not (is_mark or (parts[0] == "spec" and parts[1:])):
            raise ValueError("must name one field under spec, one label or one annotation")
        if is_mark and parts[2].startswith("pivot.internal/"):
            raise ValueError("names an annotation that pivot reserves for itself")
        if is_mark and not isinstance(self.value, str | None):
            raise ValueError("has a value that must be text, so put it in quotes")
        return self

    @property
    def path(self) -> tuple[str, ...]:
        return paths.parse(self.field) or ("metadata", "annotations", self.annotation)


class ReadyEntry(_Model):
    condition: _Mark = ""
    field: _Path = ""
    one_of: list[_Value] = Field([], min_length=1)
    unset: bool = False

    @model_validator(mode="after")
    def _is_one_test(self) -> Self:
        of_a_field = self.one_of or self.unset
        if bool(self.condition) == bool(self.field) or (self.condition and of_a_field):
            raise ValueError("needs either a condition, or a field and maybe oneOf or unset")
        return self


class ReferenceEntry(_Model):
    path: _Path
    group: _Group = ""
    kind: _KindName = ""
    relation: Literal["uses", "holds", "joins", "mentions"] = "uses"
    optional: bool = False
    first: bool = False
    shared: bool = False
    namespace_field: Annotated[str, _matching(r"\w+", "must be one field's name")] = ""
    namespace: Annotated[str, _matching(_LABEL, "must be the name of a namespace")] = ""
    when: ReadyEntry | None = None

    @model_validator(mode="after")
    def _names_its_kind_whole(self) -> Self:
        if self.group and not self.kind:
            raise ValueError("has a group, and so needs a kind")
        if self.kind not in ("", "Secret", "ConfigMap") and "group" not in self.model_fields_set:
            raise ValueError('needs the group of its kind; the core group is ""')
        return self


class SelectsEntry(_Model):
    path: _Path
    group: _Group
    kind: _KindName
    same: _Path = ""


class StoredVersionEntry(_Model):
    field: _Path
    of: ReferenceEntry

    @model_validator(mode="after")
    def _is_in_status(self) -> Self:
        parts = paths.parse(self.field)
        if parts[0] != "status" or not parts[1:] or paths.EVERY in parts:
            raise ValueError("must name one field under status")
        return self


class KindEntry(_Model):
    group: _Group
    kind: _KindName
    pause: PauseEntry | None = None
    controller: Literal["follows-cluster", "none", "unstoppable"] | None = None
    root: bool = False
    allocator: bool = False
    shared: bool = False
    one_shot: bool = False
    host: bool = False
    last: bool = False
    cluster_wide: bool = False
    delete_acts: bool | None = None
    stop: list[_Deployment] = Field([])
    refuse: str = ""
    references: list[ReferenceEntry] = Field([])
    selects: list[SelectsEntry] = Field([])
    ready: list[ReadyEntry] = Field([])
    secret_fields: list[_Path] = Field([])
    controller_fields: list[_Path] = Field([])
    uid_fields: list[_Path] = Field([])
    stored_versions: list[StoredVersionEntry] = Field([])

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        # No default is safe: a guess could leave a controller running in both clusters.
        unstoppable = self.controller == "unstoppable"
        if (self.pause is None) == (self.controller is None) and not unstoppable:
            raise ValueError("needs either a pause or a controller, and not both")
        if (self.host or self.last or self.stop) and not unstoppable:
            raise ValueError("needs `controller: unstoppable` to have host, last or stop")
        if self.shared and (self.allocator or self.one_shot or self.cluster_wide or unstoppable):
            raise ValueError("cannot be shared, since it must not be live in both clusters")
        if self.allocator and self.controller == "none":
            raise ValueError("is an allocator, so it cannot have `controller: none`")
        for path in (*self.secret_fields, *self.controller_fields, *self.uid_fields):
            parts = paths.parse(path)
            if parts[0] in ("apiVersion", "kind", paths.EVERY) or (
                parts[0] == "metadata" and not (parts[2:] and parts[1] in ("labels", "annotations"))
            ):
                raise ValueError(f"lists {path}, which is not the object's content")
        return self


class ProviderFile(_Model):
    version: Any = FORMAT_VERSION
    name: Annotated[str, _matching(_DOMAIN, "must be lower-case letters, digits and hyphens")]
    kinds: list[KindEntry] = Field(min_length=1)
    controller_finalizers: list[Annotated[str, Field(min_length=1)]] = Field([])
