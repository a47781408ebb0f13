"""Finds, reads and merges kubeconfigs by client-go's rules, and picks one context.

Errors name files, lines and fields, and never a value: any value may be a credential.
"""

import difflib
import json
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import orjson
import yaml

from pivot.errors import UsageError
from pivot.files import yaml_reader
from pivot.kube.access import Access
from pivot.objects.keys import Obj
from pivot.wording import joined

MAX_BYTES = 16 * 2**20
_CHECK = "Correct the file, and check it with `kubectl config view`."


class _TextLoader(yaml.SafeLoader):
    """Leaves scalars as text, so that a context named 2024 or `no` keeps its name."""


_TextLoader.yaml_implicit_resolvers = {
    first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
    for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
}


@dataclass(frozen=True, slots=True)
class Entry:
    """A cluster, user or context, or a part of one, with the file that it came from."""

    label: str
    file: Path
    fields: Obj = field(repr=False)
    name: str = ""

    def wrong(self, problem: str, remedy: str = _CHECK) -> UsageError:
        return UsageError(f"In the kubeconfig {self.file}, {self.label} {problem}.", remedy)

    def text(self, key: str) -> str:
        value = self.fields.get(key)
        if isinstance(value, dict | list):
            raise self.wrong(f"has a `{key}` that is not text")
        return "" if value is None else str(value)

    def flag(self, key: str) -> bool:
        value = self.text(key).lower()
        if value not in ("", "true", "yes", "on", "false", "no", "off"):
            raise self.wrong(f"has a `{key}` that is neither true nor false")
        return value in ("true", "yes", "on")

    def path(self, key: str) -> str:
        """Relative paths start at the file that holds them."""
        value = self.text(key)
        return str(self.file.parent / value) if value else ""

    def texts(self, key: str) -> list[str]:
        return [self._inner(key, {key: each}).text(key) for each in self._list(key)]

    def part(self, key: str) -> "Entry":
        return self._inner(key, self.fields.get(key) or {})

    def parts(self, key: str) -> list["Entry"]:
        return [self._inner(key, each) for each in self._list(key)]

    def _list(self, key: str) -> list[Any]:
        value = self.fields.get(key) or []
        if not isinstance(value, list):
            raise self.wrong(f"has a `{key}` that is not a list")
        return value

    def _inner(self, key: str, value: object) -> "Entry":
        if not isinstance(value, dict):
            raise self.wrong(f"has something other than a mapping under `{key}`")
        return Entry(f"`{key}` of {self.label}", self.file, value)


@dataclass(frozen=True, slots=True)
class Context:
    cluster: Entry
    user: Entry
    namespace: str


def find_context(access: Access) -> Context | None:
    """None only if nothing was named and no kubeconfig exists, so that in-cluster may be tried."""
    files = [read_file(path) for path in _paths(access)]
    if not files:
        if access.context:
            raise UsageError(
                f"The context {access.context!r} was named, but there is no kubeconfig.",
                "Name a kubeconfig file, or set KUBECONFIG.",
            )
        return None
    where = ", ".join(str(each.file) for each in files)
    contexts = named(files, "context")
    name = access.context or next(filter(None, (f.text("current-context") for f in files)), "")
    if not name:
        raise UsageError(
            f"The kubeconfig {where} has no current context.", _suggest("context", "", contexts)
        )

    def pick(kind: str, wanted: str) -> Entry:
        entries = named(files, kind)
        if wanted not in entries:
            user = "" if kind == "context" else f", which the context {name!r} names"
            raise UsageError(
                f"The kubeconfig {where} has no {kind} {wanted!r}{user}.",
                _suggest(kind, wanted, entries),
            )
        return entries[wanted]

    context = pick("context", name)
    user = context.text("user")
    return Context(
        pick("cluster", context.text("cluster")),
        pick("user", user) if user else Entry("the anonymous user", context.file, {}),
        context.text("namespace") or "default",
    )


def named(files: Iterable[Entry], kind: str) -> dict[str, Entry]:
    """The first file to define a name wins it whole."""
    merged: dict[str, Entry] = {}
    for file in files:
        own: dict[str, Entry] = {}
        for item in file.parts(f"{kind}s"):
            name = item.text("name")
            if name in own:
                raise file.wrong(
                    f"defines the {kind} {name!r} twice", "Remove or rename one of the two."
                )
            own[name] = Entry(f"the {kind} {name!r}", file.file, item.part(kind).fields, name)
        merged = own | merged
    return merged


def read_file(path: Path) -> Entry:
    try:
        with path.open("rb") as stream:
            raw = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(
            f"The kubeconfig {path} cannot be read: {error.strerror}.", "Check the path."
        ) from None
    if len(raw) > MAX_BYTES:
        raise UsageError(f"The kubeconfig {path} is larger than 16 MiB.", "Check the path.")
    document = _parse(raw, path)
    if document is not None and not (
        isinstance(document, dict) and document.get("kind", "Config") in ("Config", "", None)
    ):
        raise UsageError(
            f"The file {path} is not a kubeconfig, which has `kind: Config`.",
            "Check the path and its `kind`.",
        )
    return Entry("the top level", path.absolute(), document or {})


def _parse(raw: bytes, path: Path) -> object:
    try:
        text = raw.decode(json.detect_encoding(raw))
    except UnicodeError:
        raise UsageError(
            f"The kubeconfig {path} is not valid UTF-8 or UTF-16 text.", "Save it as UTF-8."
        ) from None
    try:
        # JSON indented with tabs is not YAML.
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        pass
    try:
        return next((each for each in yaml.load_all(text, _TextLoader) if each is not None), None)
    except Exception as error:  # a tag such as !!bool makes PyYAML raise all sorts
        mark = getattr(error, "problem_mark", None)
        place = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
    # This reader's errors name the cause of a syntax error, and quote nothing.
    yaml_reader.parse(text, f"The kubeconfig {path}")
    # Raised out here so that the parser's error, which quotes the line, is not attached.
    raise UsageError(f"The kubeconfig {path} is not valid YAML or JSON{place}.", _CHECK)


def _paths(access: Access) -> list[Path]:
    if access.kubeconfig:
        return [_expand(access.kubeconfig)]
    listed = [each for each in os.environ.get("KUBECONFIG", "").split(os.pathsep) if each]
    candidates = dict.fromkeys(map(_expand, listed or ["~/.kube/config"]))
    found = [path for path in candidates if os.access(path, os.F_OK)]
    if listed and not found:
        raise UsageError(
            f"None of the files in KUBECONFIG exists: {', '.join(listed)}.",
            "Correct or unset the variable.",
        )
    return found


def _expand(path: str) -> Path:
    # A shell leaves the tilde of --kubeconfig=~/x alone.
    return Path(os.path.expanduser(path) if re.match(r"~[/\\]", path) else path)  # noqa: PTH111


def _suggest(kind: str, wanted: str, names: Iterable[str]) -> str:
    known = sorted(names)
    if not known:
        return f"It has no {kind}s at all. Check that it is the right file."
    near = difflib.get_close_matches(wanted, known, n=5)
    near += [each for each in known if wanted and wanted in each and each not in near]
    if near:
        return f"Did you mean {' or '.join(map(repr, near[:5]))}?"
    return f"Name one of {joined([repr(each) for each in known], 10)}."
