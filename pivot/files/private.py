"""Writes files that may hold Secrets."""

import errno
import os
import tempfile
from contextlib import suppress
from pathlib import Path

from pivot.errors import UsageError
from pivot.files.limits import printable


class NoSpaceError(UsageError):
    """The file system is full, or the user's quota is."""


def write_private(path: Path, data: bytes) -> None:
    """Replace `path` with a file of mode 0600, whole or not at all.

    A link at `path` is refused: following it writes elsewhere, and /dev/stdout is one.
    """
    try:
        if path.is_symlink() or (path.exists() and not path.is_file()):
            raise UsageError(
                f"{printable(path)} is a directory, link, pipe or device.",
                "Give the path of a regular file.",
            )
        descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=".pivot-", suffix=".tmp")
        temporary = Path(name)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(data)
                file.flush()
                os.fsync(descriptor)
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise (NoSpaceError if error.errno in (errno.ENOSPC, errno.EDQUOT) else UsageError)(
            f"Cannot write {printable(path)}: {error.strerror}.",
            "Check that its directory exists, is writable and has free space.",
        ) from None
    sync_directory(path.parent)


def sync_directory(path: Path) -> None:
    """Make renames in it survive a power cut, on the file systems that offer that."""
    with suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
