"""What the directory's reader and writer agree on: names, the marks of a write, and the lock."""

import fcntl
import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import orjson

from pivot.errors import RefusedError, UsageError
from pivot.files.limits import printable
from pivot.objects.keys import Key

# New files wait in one subdirectory, whose name says how far the write has come. clusterctl fails
# on any subdirectory, so it cannot restore from a write that stopped. None is hidden, so that a
# copy made with `*` keeps it.
WRITING = "pivot-unfinished-writing"  # The earlier files are whole.
CLEARING = "pivot-unfinished-clearing"  # The new files are whole, inside; the earlier ones go.
PLACING = "pivot-unfinished-placing"  # The earlier files are gone; the new ones move out.

_MAX_NAME_BYTES = 255
_UNSAFE = re.compile(r"[^A-Za-z0-9_.:@+-]|^[^A-Za-z]")


def shown(path: Path) -> str:
    return str(path.absolute()).encode(errors="backslashreplace").decode()


def file_names(keys: Sequence[Key]) -> list[str]:
    """clusterctl's name for each key, wherever that is safe and unique on any file system."""
    names = [clusterctl_name(key) for key in keys]
    uses = Counter(name.lower() for name in names)
    return [
        name
        if uses[name.lower()] == 1 and len(name) <= _MAX_NAME_BYTES and not _UNSAFE.search(name)
        else distinct_name(key)
        for key, name in zip(keys, names, strict=True)
    ]


def clusterctl_name(key: Key) -> str:
    return f"{key.kind}_{key.namespace}_{key.name}.yaml"


def distinct_name(key: Key) -> str:
    stem = _UNSAFE.sub("-", clusterctl_name(key).removesuffix(".yaml"))[:200]
    return f"{stem}~{hashlib.sha256(orjson.dumps(list(key))).hexdigest()[:16]}.yaml"


@contextmanager
def locked_entries(path: Path, *, exclusive: bool) -> Iterator[list[os.DirEntry[str]]]:
    """The directory's entries by name, which no other pivot changes until the block ends."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    except FileNotFoundError:
        raise UsageError(
            f"The directory {printable(path)} does not exist.", "Check the path, or create it."
        ) from None
    except OSError as error:
        raise UsageError(
            f"Cannot open the directory {printable(path)}: {error.strerror}.",
            "Name a directory that you may read.",
        ) from None
    try:
        _lock_directory(path, descriptor, fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH)
        yield sorted(os.scandir(path), key=lambda entry: entry.name)
    finally:
        os.close(descriptor)


def _lock_directory(path: Path, descriptor: int, mode: int) -> None:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        raise RefusedError(
            f"Another process is using {printable(path)}.", "Run again when it has finished."
        ) from None
    except OSError:
        # Some network file systems cannot lock a directory. That is no reason to lose a backup.
        return
