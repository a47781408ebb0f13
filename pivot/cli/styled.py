"""Lines with a little colour. Text is only ever text here: nothing in it is read as markup."""

import os
from collections.abc import Iterable
from typing import NamedTuple, TextIO

from pivot.cli.text import one_line


class Styled(NamedTuple):
    text: str
    style: str


Line = str | Styled | list[str | Styled]

_CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "blue": 34, "cyan": 36}


def is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def formatted(line: Line, *, colour: bool) -> str:
    parts = line if isinstance(line, list) else [line]
    return "".join(_part(part, colour) for part in parts).rstrip()


def write(lines: Iterable[Line], stream: TextIO) -> None:
    colour = is_terminal(stream) and not os.environ.get("NO_COLOR")
    text = "".join(f"{formatted(line, colour=colour)}\n" for line in lines)
    encoding = stream.encoding or "utf-8"
    stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
    stream.flush()


def _part(part: str | Styled, colour: bool) -> str:
    if isinstance(part, str):
        return one_line(part)
    text = one_line(part.text)
    return f"\x1b[{_CODES[part.style]}m{text}\x1b[0m" if colour else text
