"""A file as a list of documents, each of which can say on which line a value stands."""

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from pivot.errors import UsageError
from pivot.files import json_reader, yaml_reader
from pivot.files.limits import MAX_FILE_BYTES, Location, error_at, printable
from pivot.files.text import decode, read_bytes

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
YAML_SUFFIXES = (".yaml", ".yml")

_MAY_BE_JSON = re.compile(r"\s*([{\[]|/[/*])")
_MEANT_AS_JSON = re.compile(r'[\s\[]*\{\s*"')


@dataclass
class _Lines:
    """Only errors need lines, so they are found by a second pass, when first asked for."""

    text: str
    source: str
    locate: Callable[[str, str], Iterable[tuple[Location, int]]]

    @cached_property
    def by_location(self) -> dict[Location, int]:
        return dict(self.locate(self.text, self.source))

    def refuse_repeated_keys(self) -> None:
        seen: dict[Location, int] = {}
        for location, line in self.locate(self.text, self.source):
            if location in seen and "<<" not in location:
                raise error_at(
                    self.source,
                    line,
                    f"this key is already set on line {seen[location]}.",
                    "Keep one of the two.",
                )
            seen[location] = line


@dataclass(frozen=True, slots=True)
class Document:
    value: Any = field(repr=False)
    source: str
    line: int
    _index: int = field(repr=False)
    _lines: _Lines = field(repr=False, compare=False)

    def line_of(self, location: Location = ()) -> int:
        """The line of that value, or of the nearest one around it that the file spells out."""
        for length in range(len(location), 0, -1):
            if line := self._lines.by_location.get((self._index, *location[:length])):
                return line
        return self.line

    def place(self, location: Location = ()) -> str:
        return f"{printable(self.source)}:{self.line_of(location)}"

    def error(self, location: Location, cause: str, remedy: str) -> UsageError:
        return error_at(self.source, self.line_of(location), cause, remedy)


def read_documents(
    path: Path, *, max_bytes: int = MAX_FILE_BYTES, unique_keys: bool = False
) -> list[Document]:
    """The file's documents, without the empty ones.

    Of a repeated key the last counts, as in kubectl, unless `unique_keys` makes that an error.
    """
    return parse_documents(read_bytes(path, max_bytes), str(path), unique_keys=unique_keys)


def parse_documents(data: bytes, source: str, *, unique_keys: bool = False) -> list[Document]:
    """Like `read_documents`, for bytes that errors will call `source`."""
    text = decode(data, source)
    values, lines = _parse(text, source)
    if unique_keys:
        lines.refuse_repeated_keys()
    return [
        Document(value, source, line, index, lines)
        for index, (line, value) in enumerate(values)
        if value is not None
    ]


def _parse(text: str, source: str) -> tuple[list[tuple[int, Any]], _Lines]:
    json_error = None
    if _MAY_BE_JSON.match(text):
        try:
            return json_reader.parse(text, source), _Lines(text, source, json_reader.locate)
        except json.JSONDecodeError as error:
            json_error = _json_error(error, source)
            # Read as YAML, a `//` comment would become part of a value.
            if source.lower().endswith(JSON_SUFFIXES) or text.startswith(("//", "/*"), error.pos):
                raise json_error from None
    try:
        return yaml_reader.parse(text, source), _Lines(text, source, yaml_reader.locate)
    except UsageError:
        if json_error and _MEANT_AS_JSON.match(text):
            raise json_error from None
        raise


def _json_error(error: json.JSONDecodeError, source: str) -> UsageError:
    rest = error.doc[error.pos :].strip()
    if not rest or error.msg.startswith("Unterminated"):
        remedy = "The file looks cut short. Copy or write it again."
    elif rest.startswith(("//", "/*", "#")):
        remedy = "Remove the comments, which JSON does not allow."
    else:
        remedy = "Check the commas, quotes and brackets there."
    problem = error.msg.removesuffix(" at").removesuffix(" starting")
    cause = f"this is not valid JSON at column {error.colno}: {problem[:1].lower()}{problem[1:]}."
    return error_at(source, error.lineno, cause, remedy)
