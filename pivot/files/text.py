"""From a path to text: regular files of bounded size, in any Unicode encoding."""

import codecs
import os
import stat
from pathlib import Path

from pivot.errors import UsageError
from pivot.files.limits import MIB, error_at, printable

# UTF-32 comes first, because its little-endian mark begins with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "UTF-32-LE"),
    (codecs.BOM_UTF32_BE, "UTF-32-BE"),
    (codecs.BOM_UTF16_LE, "UTF-16-LE"),
    (codecs.BOM_UTF16_BE, "UTF-16-BE"),
)
# Without a mark the first character, which is ASCII, tells by where its zero bytes are.
_ZEROS = (
    ((False, True, True, True), "UTF-32-LE"),
    ((True, True, True, False), "UTF-32-BE"),
    ((False, True), "UTF-16-LE"),
    ((True, False), "UTF-16-BE"),
)


def read_bytes(path: Path, max_bytes: int) -> bytes:
    try:
        # Look before opening: opening a pipe waits for a writer, and opening a device can act.
        _check(path, path.stat(), max_bytes)
        with os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            status = os.fstat(file.fileno())
            _check(path, status, max_bytes)
            data = file.read(status.st_size + 1)
            if len(data) > status.st_size:
                data += file.read(max_bytes)
    except OSError as error:
        raise UsageError(
            f"Cannot read {printable(path)}: {error.strerror}.",
            "Check the path and its permissions.",
        ) from None
    _check_size(path, len(data), max_bytes)
    return data


def _check(path: Path, status: os.stat_result, max_bytes: int) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise UsageError(f"{printable(path)} is a directory.", "Name a file.")
    if not stat.S_ISREG(status.st_mode):
        raise UsageError(
            f"{printable(path)} is a pipe, socket or device.",
            "Save its content to a regular file and name that.",
        )
    _check_size(path, status.st_size, max_bytes)


def _check_size(path: Path, size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise UsageError(
            f"{printable(path)} is larger than the limit of {max_bytes / MIB:g} MiB.",
            "Check that it is the right file, or split it.",
        )


def decode(data: bytes, source: str) -> str:
    """The text, with LF line ends and no byte-order marks."""
    encoding = _encoding_of(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise error_at(
            source, line, f"the text is not valid {encoding}.", "Save the file as UTF-8."
        ) from None
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    # Files joined with `cat` keep a mark at the start of each part.
    return text.lstrip("\ufeff").replace("\n\ufeff", "\n")


def _encoding_of(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    if 0 in data[:2]:
        zeros = tuple(byte == 0 for byte in data[:4])
        for pattern, encoding in _ZEROS:
            if zeros[: len(pattern)] == pattern:
                return encoding
    return "UTF-8"
