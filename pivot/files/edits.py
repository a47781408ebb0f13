"""The format of `--patch FILE`."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, field_validator, model_validator

from pivot.errors import UsageError
from pivot.files.models import FileModel, read_settings, validate
from pivot.objects.edits import Edit, Target, merge_patch_fault, operation_fault
from pivot.objects.selectors import parse_selector

FORMAT_VERSION = 1


def _glob(text: str) -> str:
    if set(text) & set("^$|()\\/,\u2018\u2019\u201c\u201d") or any(char.isspace() for char in text):
        raise ValueError("must be one name, or a glob with *, ? and [...]")
    return text


_Glob = Annotated[str, AfterValidator(_glob)]


class _Model(FileModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class _Target(_Model):
    # None of these may be null: a template's unset variable would widen the edit to everything.
    kind: _Glob = Field(min_length=1)
    """A glob, in any case."""
    group: str = "*"
    """A glob. The core group is ""."""
    namespace: _Glob = "*"
    """A glob, of the source's names. "" matches cluster-scoped objects."""
    name: _Glob = Field("*", min_length=1)
    """A glob. Quote one that starts with `*`."""
    selector: str = Field("", alias="labelSelector")
    """As for `kubectl -l`."""

    @field_validator("kind")
    @classmethod
    def _kind_alone(cls, kind: str) -> str:
        if "." in kind:
            raise ValueError("must be the kind alone; give its group under `group`")
        if not kind.isascii():
            raise ValueError("must be in ASCII letters, as every kind is")
        return kind

    @field_validator("group")
    @classmethod
    def _group_alone(cls, group: str) -> str:
        if "/" in group or group == "v1":
            raise ValueError('must be an API group without its version; the core group is ""')
        return _glob(group)

    @field_validator("selector")
    @classmethod
    def _parses(cls, text: str) -> str:
        if not text.strip():
            raise ValueError("is empty; leave it out to match any labels")
        try:
            parse_selector(text)
        except UsageError as error:
            raise ValueError(str(error)) from None
        return text


class _Operation(_Model):
    op: Literal["add", "remove", "replace", "move", "copy", "test"]
    """The operation. A missing path or a failed `test` is an error."""
    path: str
    """A JSON pointer, in which `~1` is `/` and `~0` is `~`."""
    source: str = Field("", alias="from")
    """For `move` and `copy`. A Secret's content may not leave `data`."""
    value: Any = None
    """For `add`, `replace` and `test`."""

    def as_written(self) -> dict[str, Any]:
        return self.model_dump(by_alias=True, exclude_unset=True)

    @model_validator(mode="after")
    def _is_allowed(self) -> Self:
        if fault := operation_fault(self.as_written()):
            raise ValueError(fault)
        return self


class _Edit(_Model):
    target: _Target
    """An object must match all of it."""
    merge: dict[str, Any] | None = Field(None, alias="mergePatch")
    """RFC 7386: null removes a field, and a list is replaced whole. No edit may change an object's
    kind, name, namespace, UID, owners or field managers."""
    operations: list[_Operation] | None = Field(None, alias="jsonPatch")
    """Or RFC 6902."""

    @field_validator("merge")
    @classmethod
    def _is_allowed(cls, patch: dict[str, Any] | None) -> dict[str, Any] | None:
        if patch and (fault := merge_patch_fault(patch)):
            raise ValueError(fault)
        return patch

    @model_validator(mode="after")
    def _has_one_patch(self) -> Self:
        if bool(self.merge) == bool(self.operations):
            raise ValueError("needs either a mergePatch or a jsonPatch, and not both")
        return self


class PatchFile(_Model):
    version: Any = FORMAT_VERSION
    """The format's version, which is 1."""
    edits: list[_Edit]
    """They apply in order, across all the file's documents."""


def load_edits(path: Path) -> tuple[Edit, ...]:
    """The edits of all the file's documents, in the order in which they apply."""
    documents = read_settings(path)
    for document in documents:
        # Ahead of validation, whose complaints about a later format would mislead.
        fields = document.value if isinstance(document.value, dict) else {}
        if str(fields.get("version", FORMAT_VERSION)) != str(FORMAT_VERSION):
            raise document.error(
                ("version",),
                f"this pivot reads only version {FORMAT_VERSION} of the patch format.",
                f"Write `version: {FORMAT_VERSION}`, or upgrade pivot.",
            )
    return tuple(
        _build(edit, document.place(("edits", index)))
        for document, file in zip(documents, validate(documents, PatchFile), strict=True)
        for index, edit in enumerate(file.edits)
    )


def _build(edit: _Edit, origin: str) -> Edit:
    target = edit.target
    return Edit(
        Target(
            target.kind,
            target.group,
            target.namespace,
            target.name,
            parse_selector(target.selector),
        ),
        edit.merge or tuple(each.as_written() for each in edit.operations or ()),
        origin,
    )
