"""Lines with a little colour. Text is only ever text here: nothing in it is read as markup."""

import os
import textwrap
from collections.abc import Iterable, Iterator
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


def fitted(lines: Iterable[Line], stream: TextIO) -> Iterator[Line]:
    """On a terminal, prose breaks between words and keeps its indent. Elsewhere it stays whole."""
    width = os.get_terminal_size(stream.fileno()).columns if is_terminal(stream) else 0
    for line in lines:
        if isinstance(line, list) or not width:
            yield line
            continue
        text = one_line(line if isinstance(line, str) else line.text)
        indent = " " * (len(text) - len(text.lstrip()) + 2)
        for piece in textwrap.wrap(
            text, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
        ) or [""]:
            yield piece if isinstance(line, str) else Styled(piece, line.style)


def _part(part: str | Styled, colour: bool) -> str:
    if isinstance(part, str):
        return one_line(part)
    text = one_line(part.text)
    return f"\x1b[{_CODES[part.style]}m{text}\x1b[0m" if colour else text
