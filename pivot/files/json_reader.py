"""Reads one JSON value, or several in a row."""

import json
import re
from collections.abc import Iterator
from typing import Any

import orjson

from pivot.files.limits import MAX_DEPTH, Location, depth_of, too_deep

_BETWEEN_VALUES = re.compile(r"(?:[ \t\n\ufeff]|^---$)*+", re.MULTILINE)
_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[{}\[\],:\n]|(?!^---$)[^\s\ufeff{}\[\],:"]+|---', re.M)
# Only finds where a value ends, so it need not convert numbers.
_SPLITTER = json.JSONDecoder(parse_int=str, parse_float=str)


def parse(text: str, source: str) -> list[tuple[int, Any]]:
    """Each value's first line and value. Raises `json.JSONDecodeError`, which quotes nothing."""
    try:
        documents = [(text.count("\n", 0, _skip(text, 0)) + 1, orjson.loads(text))]
    except orjson.JSONDecodeError:
        documents = list(_one_by_one(text, source))
    if text.count("{") + text.count("[") > MAX_DEPTH:
        for line, value in documents:
            if depth_of(value) > MAX_DEPTH:
                raise too_deep(source, line)
    return documents


def _skip(text: str, position: int) -> int:
    match = _BETWEEN_VALUES.match(text, position)
    return match.end() if match else position


def _one_by_one(text: str, source: str) -> Iterator[tuple[int, Any]]:
    line, counted, end = 1, 0, 0
    while (start := _skip(text, end)) < len(text):
        line += text.count("\n", counted, start)
        counted = start
        try:
            end = _SPLITTER.raw_decode(text, start)[1]
        except RecursionError:
            raise too_deep(source, line) from None
        try:
            yield line, orjson.loads(text[start:end])
        except orjson.JSONDecodeError as error:
            raise json.JSONDecodeError(error.msg, text, start + error.pos) from None


def locate(text: str, source: str) -> Iterator[tuple[Location, int]]:
    """The line of every key and item of valid JSON. A location starts with its value's index."""
    path: list[str | int] = [-1]
    line, previous = 1, ""
    for match in _TOKEN.finditer(text):
        token = match[0]
        if token in ("\n", "---"):
            line += token == "\n"
            continue
        if token in ("}", "]"):
            path.pop()
        elif token not in (",", ":") and previous != ":":
            path[-1] = path[-1] + 1 if isinstance(path[-1], int) else orjson.loads(token)
            yield tuple(path), line
        if token in ("{", "["):
            path.append("" if token == "{" else -1)
        previous = token
