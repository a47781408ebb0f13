"""Builds values from libyaml's events.

PyYAML's own composer recurses in C, so a deep file ends the process, and it shares aliased values.
Building from the event stream avoids both, and lets each limit stop the parse where it is passed.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import orjson
import yaml

from pivot.errors import UsageError
from pivot.files import scalars
from pivot.files.limits import (
    MAX_ALIAS_BYTES,
    MAX_DEPTH,
    MIB,
    Location,
    depth_of,
    error_at,
    too_deep,
)

_LOADER = yaml.CBaseLoader if yaml.__with_libyaml__ else yaml.BaseLoader
_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]")
_STARTS = {"*": "`*`", "@": "`@`", "%": "`%`", "`": "a backquote"}
_MERGE_TAG = scalars.TAG_PREFIX + "merge"


def parse(text: str, source: str) -> list[tuple[int, Any]]:
    """Each document's first line and value."""
    return list(_Builder(text, source, None).documents())


def locate(text: str, source: str) -> list[tuple[Location, int]]:
    """The line of every key and item. A location starts with its document's index."""
    places: list[tuple[Location, int]] = []
    list(_Builder(text, source, places).documents())
    return places


@dataclass(slots=True)
class _Open:
    """A mapping or list whose end has not been reached."""

    value: Any
    anchor: str | None
    line: int
    location: Location
    # The key that waits for its value.
    key: str | None = None
    merging: bool = False


class _Builder:
    def __init__(self, text: str, source: str, places: list[tuple[Location, int]] | None) -> None:
        self._text = text
        self._source = source
        self._places = places
        self._anchors: dict[str, Any] = {}
        self._alias_bytes = 0
        self._line = 1
        # The bottom entry collects the documents.
        self._stack = [_Open([], None, 1, ())]

    def documents(self) -> Iterator[tuple[int, Any]]:
        first_line = 1
        try:
            for event in yaml.parse(self._text, Loader=_LOADER):
                self._line = event.start_mark.line + 1 if event.start_mark else self._line
                if isinstance(event, yaml.DocumentEndEvent):
                    self._anchors.clear()
                    yield first_line, self._stack[0].value[-1]
                    continue
                if len(self._stack) == 1:
                    first_line = self._line
                self._take(event)
        except scalars.ScalarError as error:
            raise self._error(f"{error}.", "Put it in quotes if it is text.") from None
        except yaml.YAMLError as error:
            raise self._syntax_error(error) from None

    def _take(self, event: yaml.Event) -> None:
        if isinstance(event, yaml.ScalarEvent):
            self._scalar(event)
        elif isinstance(event, yaml.CollectionStartEvent):
            if len(self._stack) > MAX_DEPTH:
                raise too_deep(self._source, self._line)
            self._anchors.pop(event.anchor or "", None)
            empty: Any = {} if isinstance(event, yaml.MappingStartEvent) else []
            self._stack.append(_Open(empty, event.anchor, self._line, self._next_location()))
        elif isinstance(event, yaml.CollectionEndEvent):
            closed = self._stack.pop()
            if closed.anchor:
                self._anchors[closed.anchor] = closed.value
            self._line = closed.line
            self._add(closed.value)
        elif isinstance(event, yaml.AliasEvent):
            self._add(self._expand(event.anchor or ""))

    def _scalar(self, event: yaml.ScalarEvent) -> None:
        value: scalars.Scalar = event.value
        if event.tag:
            value = scalars.resolve_tagged(event.tag, event.value)
        elif not event.style:
            value = scalars.resolve_plain(event.value)
        if event.anchor:
            self._anchors[event.anchor] = value
        self._add(value, merges=value == "<<" and (event.implicit[0] or event.tag == _MERGE_TAG))

    def _add(self, value: Any, *, merges: bool = False) -> None:
        parent = self._stack[-1]
        if type(parent.value) is dict and parent.key is None:
            parent.key, parent.merging = scalars.as_key(value), merges
            if not merges:
                self._note_place()
            return
        value = scalars.as_value(value)
        if type(parent.value) is list:
            self._note_place()
            parent.value.append(value)
        elif parent.merging:
            self._merge(parent.value, value)
        else:
            parent.value[parent.key] = value
        parent.key = None

    def _merge(self, into: dict[str, Any], value: Any) -> None:
        # As in kubectl, and against the YAML standard, `<<` overrides the keys above it.
        for mapping in reversed(value) if isinstance(value, list) else [value]:
            if not isinstance(mapping, dict):
                raise self._error(
                    "`<<` needs a mapping or a list of mappings.", "Merge only mappings."
                )
            into.update(orjson.loads(orjson.dumps(mapping)))

    def _expand(self, anchor: str) -> Any:
        if anchor not in self._anchors:
            raise self._error(
                "an alias refers to no anchor that ends above it in this document.",
                "Define the anchor first, or quote a value that starts with `*`.",
            )
        value = self._anchors[anchor]
        encoded = orjson.dumps(value)
        self._alias_bytes += len(encoded)
        if self._alias_bytes > MAX_ALIAS_BYTES:
            raise self._error(
                f"aliases expand to more than {MAX_ALIAS_BYTES // MIB} MiB.",
                "Use fewer aliases, or split the file.",
            )
        if len(self._stack) - 1 + depth_of(value) > MAX_DEPTH:
            raise too_deep(self._source, self._line)
        return orjson.loads(encoded) if isinstance(value, dict | list) else value

    def _next_location(self) -> Location:
        if self._places is None:
            return ()
        parent = self._stack[-1]
        step = len(parent.value) if type(parent.value) is list else parent.key or ""
        return (*parent.location, step)

    def _note_place(self) -> None:
        if self._places is not None:
            self._places.append((self._next_location(), self._line))

    def _error(self, cause: str, remedy: str) -> UsageError:
        return error_at(self._source, self._line, cause, remedy)

    def _syntax_error(self, error: yaml.YAMLError) -> UsageError:
        if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
            if found := _UNPRINTABLE.search(self._text):
                self._line = self._text.count("\n", 0, found.start()) + 1
            return self._error(
                "the text holds a control character.",
                "Remove it, or write it as an escape within double quotes.",
            )
        lines = self._text.removesuffix("\n").split("\n")
        self._line = min(error.problem_mark.line + 1, len(lines))
        # Newer releases of libyaml have a limit of their own, which looking ahead can reach first.
        if "nesting depth" in (error.problem or ""):
            return too_deep(self._source, self._line)
        # libyaml's messages are fixed strings. Those of the Python parser quote the file.
        cause = "this is not valid YAML" + (f": {error.problem}" if yaml.__with_libyaml__ else "")
        if error.context_mark and error.context_mark.line + 1 < self._line:
            cause += f" (in what starts on line {error.context_mark.line + 1})"
        # A key that a no-break space follows is noticed only on the next line.
        for number in (self._line, max(self._line - 1, 1)):
            if re.search("[:-]\xa0", lines[number - 1]):
                return self._error(f"{cause}.", f"Retype the no-break space on line {number}.")
        return self._error(f"{cause}.", _syntax_remedy(lines[self._line - 1]))


def _syntax_remedy(line: str) -> str:
    indentation = line[: len(line) - len(line.lstrip())]
    if indentation.strip(" "):
        return "Indent with plain spaces, not tabs or no-break spaces."
    if line.startswith("```"):
        return "Remove the Markdown fence."
    if line.startswith(("<<<<<<<", "=======", ">>>>>>>")):
        return "Resolve the merge conflict."
    if found := re.search(r"(?:[-:,]\s+|\[\s*)([*@`%])", line):
        return f"Quote a value that starts with {_STARTS[found[1]]}."
    return "Check the indentation, quotes and brackets there."
