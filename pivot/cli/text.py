"""Text from clusters and files, made safe for a terminal."""

import re
from collections.abc import Sequence

from pivot.wording import shortened

LISTS_THEM = " (-v 1 lists them)"

# Control characters could move the cursor or retitle the window; these others reorder a line.
_UNSAFE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def clean(text: str) -> str:
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def one_line(text: str) -> str:
    return clean(text).replace("\n", "\\n")


def listed(lines: Sequence[str], most: int, verbosity: int, indent: str = "  ") -> list[str]:
    shown = shortened(lines, len(lines) if verbosity else most, LISTS_THEM)
    return [indent + line for line in shown]
