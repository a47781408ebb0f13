"""Reads objects from a directory that clusterctl, pivot, kubectl or a person wrote."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from pivot.errors import UsageError
from pivot.files.documents import JSON_SUFFIXES, YAML_SUFFIXES, Document, read_documents
from pivot.files.limits import Location, printable
from pivot.objects.keys import Key, Obj, group_of, key_of
from pivot.objects.shape import find_flaw, normalize
from pivot.snapshots.directory.layout import CLEARING, PLACING, WRITING, locked_entries
from pivot.wording import joined

# Other tools' files, which lie beside manifests. Objects in them are still read.
_TOOL_FILES = frozenset(
    ("kustomization", "kustomizeconfig", "chart", "values", "clusterctl", "renovate")
)
_TOOL_GROUPS = frozenset(("kustomize.config.k8s.io",))
# Without metadata, these are a kubeconfig and a provider's release file.
_TOOL_KINDS = ("Config", "Metadata")
_OBJECT_FILE = re.compile(r"[A-Z][A-Za-z0-9]*_[-a-z0-9]*_.+\.yaml")


class Skipped(NamedTuple):
    """An entry that gave no object. Both parts are safe to print."""

    name: str
    reason: str

    def __str__(self) -> str:
        return f"{self.name} ({self.reason})"


class _Found(NamedTuple):
    obj: Obj
    document: Document
    location: Location


def read_directory(path: Path, on_skip: Callable[[Skipped], object] | None = None) -> list[Obj]:
    """Every object in the directory, once, in the order of the files' names."""
    found: dict[Key, _Found] = {}
    skipped: list[Skipped] = []
    with locked_entries(path, exclusive=False) as entries:
        _refuse_unfinished(path, {entry.name for entry in entries})
        for entry in entries:
            if reason := _reason_to_skip(entry):
                skipped.append(Skipped(printable(entry.name), reason))
                continue
            for each in _read_file(path / entry.name, skipped):
                _keep_once(each, found)
    if not found:
        raise _nothing_found(path, skipped)
    if on_skip:
        for skip in skipped:
            on_skip(skip)
    return [each.obj for each in found.values()]


def _refuse_unfinished(path: Path, names: set[str]) -> None:
    remedies = {
        CLEARING: f"Read {printable(path / CLEARING)} instead, which holds all of them.",
        PLACING: f"Move the files in {PLACING} up beside the others, then remove it.",
    }
    for name, remedy in remedies.items():
        if name in names:
            raise UsageError(
                f"A write to {printable(path)} stopped before its files were in place.", remedy
            )
    if path.resolve().name in (WRITING, PLACING):
        raise UsageError(
            f"{printable(path)} holds only part of a write that stopped.",
            "Read its parent directory.",
        )


def _reason_to_skip(entry: os.DirEntry[str]) -> str | None:
    if entry.name == WRITING:
        return "left by a write that stopped; the files beside it are from the write before"
    if entry.name.startswith("."):
        return "hidden"
    if os.path.isdir(entry):  # noqa: PTH112 - unlike is_dir(), silent about a link it cannot follow
        return "a subdirectory"
    if not entry.name.lower().endswith(YAML_SUFFIXES + JSON_SUFFIXES):
        return "not named as YAML or JSON"
    return None


def _read_file(path: Path, skipped: list[Skipped]) -> Iterator[_Found]:
    documents = read_documents(path)
    if not documents:
        if _OBJECT_FILE.fullmatch(path.name) and not path.stat().st_size:
            raise UsageError(
                f"{printable(path)}:1: the file is named for an object but is empty, "
                "as after a full disk.",
                "Write the directory again, or delete the file to go without that object.",
            )
        skipped.append(Skipped(printable(path.name), "empty"))
    for document in documents:
        if _belongs_to_a_tool(document.value, path):
            name = f"{printable(path.name)}:{document.line}"
            skipped.append(Skipped(name, "another tool's settings"))
        else:
            yield from _objects_in(document.value, document, ())


def _belongs_to_a_tool(value: Any, path: Path) -> bool:
    if not isinstance(value, dict):
        return False
    if group_of(str(value.get("apiVersion"))) in _TOOL_GROUPS:
        return True
    if "metadata" in value or "items" in value:
        return False
    return value.get("kind") in _TOOL_KINDS or path.stem.lower() in _TOOL_FILES


def _objects_in(value: Any, document: Document, location: Location) -> Iterator[_Found]:
    if isinstance(value, list) and not location:  # as from `jq .items`
        for index, item in enumerate(value):
            yield from _objects_in(item, document, (index,))
    elif not isinstance(value, dict) or not value.keys() & {"apiVersion", "kind"}:
        raise document.error(
            location,
            "this is not a Kubernetes object: it has no apiVersion and kind.",
            "Add them, or move the file out of the directory.",
        )
    elif "sops" in value:
        raise document.error(
            (*location, "sops"), "the object is encrypted with SOPS.", "Decrypt the file first."
        )
    elif _is_list(value):
        yield from _items_of(value, document, location)
    elif "items" in value and not value.get("metadata"):
        raise document.error(
            (*location, "kind"), "this has items, but its kind is not a list.", "Write kind: List."
        )
    elif flaw := find_flaw(value):
        raise document.error((*location, *flaw.location), flaw.cause, flaw.remedy)
    else:
        normalize(value)
        yield _Found(value, document, location)


def _is_list(value: Obj) -> bool:
    # A custom kind may end in "List" too, but only an object has a name.
    kind, metadata = str(value.get("kind")), value.get("metadata")
    named = isinstance(metadata, dict) and metadata.get("name")
    return kind == "List" or (kind.endswith("List") and "items" in value and not named)


def _items_of(value: Obj, document: Document, location: Location) -> Iterator[_Found]:
    if "items" not in value or not isinstance(value["items"], list | None):
        raise document.error(
            (*location, "items"), "a List needs a list under `items`.", "Put its objects there."
        )
    if isinstance(metadata := value.get("metadata"), dict) and metadata.get("continue"):
        raise document.error(
            (*location, "metadata", "continue"),
            "this is one page of a longer list.",
            "Save the whole list, as `kubectl get -o yaml` does.",
        )
    # An API server leaves the type out of a typed list's items.
    kind = value["kind"].removesuffix("List")
    implied = {"apiVersion": value.get("apiVersion"), "kind": kind} if kind else {}
    for index, item in enumerate(value["items"] or ()):
        typed = implied | item if isinstance(item, dict) else item
        yield from _objects_in(typed, document, (*location, "items", index))


def _keep_once(new: _Found, found: dict[Key, _Found]) -> None:
    key = key_of(new.obj)
    first = found.setdefault(key, new)
    if first is not new and first.obj != new.obj:
        raise new.document.error(
            new.location,
            f"{key} is also at {first.document.place(first.location)}, with other content.",
            "Remove one of the two.",
        )


def _nothing_found(path: Path, skipped: list[Skipped]) -> UsageError:
    cause = f"{printable(path)} holds no Kubernetes objects."
    if skipped:
        cause += f" Skipped: {joined(skipped, 5)}."
    return UsageError(cause, "Name the directory that directly holds the .yaml or .json files.")
