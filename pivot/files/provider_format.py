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
    model_config = ConfigDict(alias_generator=to_camel, use_attribute_docstrings=True)


class PauseEntry(_Model):
    annotation: _Mark = ""
    """The annotation that pauses it."""
    field: _Path = ""
    """Or the field that does, under spec or labels."""
    value: _Value = None
    """The value that pauses it. An annotation needs one only if its value matters."""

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
    """A condition that must be True."""
    field: _Path = ""
    """Or a field that must be set."""
    one_of: list[_Value] = Field([], min_length=1)
    """The values that the field may have."""
    unset: bool = False
    """The field may be missing. With `oneOf`, either will do."""

    @model_validator(mode="after")
    def _is_one_test(self) -> Self:
        of_a_field = self.one_of or self.unset
        if bool(self.condition) == bool(self.field) or (self.condition and of_a_field):
            raise ValueError("needs either a condition, or a field and maybe oneOf or unset")
        return self


class ReferenceEntry(_Model):
    path: _Path
    """Holds `name`, `namespace/name`, or a map with `name` and maybe `namespace`, `kind` and
    `apiVersion`."""
    group: _Group = ""
    """The group of what it names, unless the map says."""
    kind: _KindName = ""
    """Likewise its kind."""
    relation: Literal["uses", "holds", "joins", "mentions"] = "uses"
    """`uses` takes the other along, or copies it if something that stays needs it. `holds` makes
    the other a part of this, and `joins` this a part of the other. `mentions` only follows a
    renamed namespace."""
    optional: bool = False
    """Give no warning if the other is missing."""
    first: bool = False
    """The other must be complete on the target before this is created."""
    shared: bool = False
    """Keep the other on the source, unless the Cluster owns it."""
    namespace_field: Annotated[str, _matching(r"\w+", "must be one field's name")] = ""
    """A sibling field that holds the other's namespace."""
    namespace: Annotated[str, _matching(_LABEL, "must be the name of a namespace")] = ""
    """Where the other is if the reference does not say, such as the controller's namespace."""
    when: ReadyEntry | None = None
    """It counts only if its own map, or the one around a plain name, passes this test."""

    @model_validator(mode="after")
    def _names_its_kind_whole(self) -> Self:
        if self.group and not self.kind:
            raise ValueError("has a group, and so needs a kind")
        if self.kind not in ("", "Secret", "ConfigMap") and "group" not in self.model_fields_set:
            raise ValueError('needs the group of its kind; the core group is ""')
        return self


class SelectsEntry(_Model):
    path: _Path
    """Holds a label selector."""
    group: _Group
    """The group of what it selects, in its own namespace or among cluster-scoped objects."""
    kind: _KindName
    """Likewise the kind."""
    same: _Path = ""
    """A field in which both objects must agree."""


class StoredVersionEntry(_Model):
    field: _Path
    """A status field that holds another object's resourceVersion, and gets its copy's."""
    of: ReferenceEntry
    """The reference to that object."""

    @model_validator(mode="after")
    def _is_in_status(self) -> Self:
        parts = paths.parse(self.field)
        if parts[0] != "status" or not parts[1:] or paths.EVERY in parts:
            raise ValueError("must name one field under status")
        return self


class KindEntry(_Model):
    group: _Group
    """Its API group."""
    kind: _KindName
    """Its kind."""
    pause: PauseEntry | None = None
    """How one is paused. A kind needs this or `controller`, and only an unstoppable one may have
    both."""
    controller: Literal["follows-cluster", "none", "unstoppable"] | None = None
    """`follows-cluster` stops while the Cluster is paused, and `none` is plain data. `unstoppable`
    is created inside the freeze, and deleted first."""
    root: bool = False
    """It goes with its namespace, unless --cluster or -l narrows the selection."""
    allocator: bool = False
    """It hands something out, so a move that would leave it in both clusters is refused."""
    shared: bool = False
    """It is copied, and kept on the source."""
    one_shot: bool = False
    """It is a job that would run again. It is deleted with its owner, and never created."""
    host: bool = False
    """For an unstoppable kind: a machine that goes with the Cluster that holds it, or as a
    spare."""
    last: bool = False
    """For an unstoppable kind: it is created after everything else."""
    cluster_wide: bool = False
    """It is cluster-scoped, but moves with what needs it. With `root`, it also goes with -A."""
    delete_acts: bool | None = None
    """A delete under its finalizer reaches the real thing in spite of a pause, so the finalizer
    always comes off first. Default: true for an unstoppable kind."""
    stop: list[_Deployment] = Field([])
    """For an unstoppable kind: the Deployments, as NAMESPACE/NAME, that must be scaled to zero in
    both clusters."""
    refuse: str = ""
    """A sentence that says why no safe move exists. It is shown as `no-safe-move`."""
    references: list[ReferenceEntry] = Field([])
    """The fields that name other objects."""
    selects: list[SelectsEntry] = Field([])
    """The label selectors that name other objects."""
    ready: list[ReadyEntry] = Field([])
    """Tests that must all hold before it moves."""
    secret_fields: list[_Path] = Field([])
    """Paths that are never shown or journalled."""
    controller_fields: list[_Path] = Field([])
    """Paths that are written even while it is paused, and so are not compared."""
    uid_fields: list[_Path] = Field([])
    """Paths that hold another object's UID, and get its copy's."""
    stored_versions: list[StoredVersionEntry] = Field([])
    """Fields that hold another object's resourceVersion."""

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
    """The format's version, which is 1."""
    name: Annotated[str, _matching(_DOMAIN, "must be lower-case letters, digits and hyphens")]
    """A name for these descriptions."""
    kinds: list[KindEntry] = Field(min_length=1)
    """The kinds. One that the contract or a short table covers keeps what those give it."""
    controller_finalizers: list[Annotated[str, Field(min_length=1)]] = Field([])
    """Globs of the finalizers that controllers add to paused objects."""
