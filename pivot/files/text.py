"""From a path to text: regular files of bounded size, in any Unicode encoding."""

import json
import os
import stat
from pathlib import Path

from pivot.errors import UsageError
from pivot.files.limits import MIB, error_at, printable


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
        raise UsageError(f"{printable(path)} is a directory.", "Give the path of a file.")
    if not stat.S_ISREG(status.st_mode):
        raise UsageError(
            f"{printable(path)} is a pipe, socket or device.",
            "Save its content to a regular file, and give that file's path.",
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
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(error.encoding, "replace").count("\n") + 1
        raise error_at(
            source,
            line,
            f"the text is not valid {error.encoding.upper()}.",
            "Save the file as UTF-8.",
        ) from None
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    # Files joined with `cat` keep a mark at the start of each part.
    return text.replace("\n\ufeff", "\n")
