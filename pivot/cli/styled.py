"""Lines with a little colour. Text is only ever text here: nothing in it is read as markup."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TextIO

from pivot.cli.text import one_line


class Styled(NamedTuple):
    text: str
    style: str


Text = str | Styled | list[str | Styled]


class Verbatim(NamedTuple):
    """A line that is never wrapped: a row of a table or a tree, or something to paste."""

    text: Text


Line = Text | Verbatim

_CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "blue": 34, "cyan": 36}
# Object names and URLs have no spaces, and what is in backticks counts as one word.
_WORD = re.compile(r"(?:`[^`]*`|[^ ])+")
# An item's number, or a label with a gap after it. Further lines begin below what follows that.
_LEAD = re.compile(r" *(?:\d+\. |\S.{0,11}?  +)")


def table(rows: Sequence[Sequence[str]]) -> Iterator[Verbatim]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return (Verbatim("  ".join(map(str.ljust, row, widths)).rstrip()) for row in rows)


def is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def write(lines: Iterable[Line], stream: TextIO) -> None:
    stream.write(rendered(lines, stream))
    stream.flush()


def rendered(lines: Iterable[Line], stream: TextIO) -> str:
    """On a terminal, prose is wrapped and coloured. Elsewhere lines stay whole, for grep."""
    terminal = is_terminal(stream)
    colour = terminal and not os.environ.get("NO_COLOR")
    if terminal and (width := os.get_terminal_size(stream.fileno()).columns):
        lines = (piece for line in lines for piece in _wrapped(line, width))
    text = "".join(f"{formatted(line, colour=colour)}\n" for line in lines)
    encoding = stream.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def formatted(line: Line, *, colour: bool) -> str:
    return "".join(
        f"\x1b[{_CODES[style]}m{text}\x1b[0m" if colour and style else text
        for text, style in _parts(line)
    ).rstrip()


def prefixed(prefix: str | Styled, line: Line) -> Line:
    if isinstance(line, Verbatim):
        return Verbatim([prefix, *_parts(line)])
    return [prefix, *_parts(line)]


def paragraph(text: str, width: int) -> list[str]:
    """For text that is laid out in columns, with or without a terminal."""
    return [text[start:end] for start, end in _spans(text, width, hang=0)]


def _parts(line: Line) -> list[Styled]:
    text = line.text if isinstance(line, Verbatim) else line
    return [
        Styled(one_line(part), "")
        if isinstance(part, str)
        else Styled(one_line(part.text), part.style)
        for part in (text if isinstance(text, list) else [text])
    ]


def _wrapped(line: Line, width: int) -> Iterator[Line]:
    parts = _parts(line)
    text = "".join(part.text for part in parts)
    if isinstance(line, Verbatim) or len(text.rstrip()) <= width:
        yield line
        return
    lead = _LEAD.match(text)
    hang = lead.end() if lead else len(text) - len(text.lstrip()) + 2
    for start, end in _spans(text, width, hang):
        yield [" " * hang if start else "", *_between(parts, start, end)]


def _spans(text: str, width: int, hang: int) -> Iterator[tuple[int, int]]:
    """Where each line begins and ends. A word that is too long gets a line to itself."""
    start = end = 0
    for word in _WORD.finditer(text):
        room = width - hang if start else width
        # A break within the hanging indent would gain nothing.
        if word.end() - start > room and (start or end > hang):
            yield start, end
            start = word.start()
        end = word.end()
    if end:
        yield start, end


def _between(parts: list[Styled], start: int, end: int) -> Iterator[Styled]:
    at = 0
    for text, style in parts:
        if piece := text[max(start - at, 0) : max(end - at, 0)]:
            yield Styled(piece, style)
        at += len(text)
