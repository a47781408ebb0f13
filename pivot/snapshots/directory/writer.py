"""Writes objects into a directory, as files that clusterctl can restore.

Swapping the whole directory would be atomic, but it may be a mount point, or have a parent that is
not ours to write. So the new files are staged inside it, and a whole set exists at every moment.
"""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import orjson

from pivot.errors import PivotError, RefusedError, UsageError
from pivot.files.limits import MAX_FILE_BYTES, printable
from pivot.files.private import sync_directory
from pivot.files.text import read_bytes
from pivot.objects.keys import Key, Obj, key_of
from pivot.snapshots.directory.layout import (
    CLEARING,
    PLACING,
    WRITING,
    clusterctl_name,
    distinct_name,
    file_names,
    locked_entries,
)
from pivot.wording import joined

# A file system commits flushes that wait together as one.
_FLUSHES_AT_ONCE = 8
# clusterctl reads the JSON with a YAML parser, which refuses these or takes them for line ends.
_NOT_FOR_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


class Written(NamedTuple):
    files: tuple[str, ...]
    # Earlier files whose object is no longer there.
    removed: tuple[str, ...]


def check_writable(path: Path) -> None:
    """Raise what `write_directory` would refuse with, and write nothing."""
    with locked_entries(path, exclusive=False) as entries:
        _earlier_files(path, entries)


def write_directory(path: Path, merge: Callable[[Mapping[Key, Obj]], Iterable[Obj]]) -> Written:
    """Make the directory hold what `merge` makes of its objects, and nothing else."""
    with locked_entries(path, exclusive=True) as entries:
        earlier = _earlier_files(path, entries)
        try:
            earlier = _finish_earlier_write(path, earlier)
            stored = {name: _stored(path / name) for name in earlier}
            objects = list(merge({key_of(obj): obj for obj, _ in stored.values()}))
            if entries and not objects:
                raise RefusedError(
                    f"There are no objects to write, so {printable(path)} keeps its earlier files.",
                    "Check the namespace and the selection.",
                )
            files = _encode_all(objects, {id(obj): content for obj, content in stored.values()})
            _stage(path, files)
            _put_in_place(path, earlier)
        except OSError as error:
            raise _stopped(path, error) from None
    keys = set(map(key_of, objects))
    removed = (name for name, (obj, _) in stored.items() if key_of(obj) not in keys)
    return Written(tuple(files), tuple(removed))


def _stored(path: Path) -> tuple[Obj, bytes]:
    content = read_bytes(path, MAX_FILE_BYTES)
    try:
        return orjson.loads(content), content
    except orjson.JSONDecodeError:
        raise UsageError(f"{printable(path)} is damaged.", "Remove it, and run again.") from None


def _encode_all(objects: Iterable[Obj], unchanged: Mapping[int, bytes]) -> dict[str, bytes]:
    """An object that only passes through, known by its `id`, keeps its bytes."""
    contents: dict[Key, bytes] = {}
    for obj in objects:
        key, content = key_of(obj), unchanged.get(id(obj)) or _encode(obj)
        if contents.setdefault(key, content) != content:
            raise ValueError(f"two different objects are both {key}")
    return dict(zip(file_names(list(contents)), contents.values(), strict=True))


def _encode(obj: Obj) -> bytes:
    text = orjson.dumps(obj, option=orjson.OPT_SORT_KEYS | orjson.OPT_APPEND_NEWLINE).decode()
    return _NOT_FOR_YAML.sub(lambda match: f"\\u{ord(match[0]):04x}", text).encode()


def _earlier_files(path: Path, entries: list[os.DirEntry[str]]) -> list[str]:
    """The names of the object files, once it is known that nothing else is there."""
    if not os.access(path, os.W_OK | os.X_OK):
        raise UsageError(
            f"The directory {printable(path)} is not writable.",
            "Change its permissions, or name another.",
        )
    others = [entry for entry in entries if not _is_staging(entry)]
    if foreign := [printable(entry.name) for entry in others if not _is_object_file(entry)]:
        raise UsageError(
            f"{printable(path)} holds what neither pivot nor clusterctl wrote: "
            f"{joined(foreign, 5)}.",
            "clusterctl would read that as objects. Move it away, or name an empty directory.",
        )
    return [entry.name for entry in others]


def _is_staging(entry: os.DirEntry[str]) -> bool:
    if entry.name not in (WRITING, CLEARING, PLACING) or not entry.is_dir(follow_symlinks=False):
        return False
    try:
        staged = list(os.scandir(entry))
    except OSError:
        return False
    # Their content proves nothing, since a kill may have cut any of them short.
    return all(
        each.is_file(follow_symlinks=False) and each.name.endswith(".yaml") and "_" in each.name
        for each in staged
    )


def _is_object_file(entry: os.DirEntry[str]) -> bool:
    """Whether it is one line of JSON, under the name that belongs to the object in it."""
    if not entry.name.endswith(".yaml") or not entry.is_file(follow_symlinks=False):
        return False
    content = read_bytes(Path(entry), MAX_FILE_BYTES)
    if b"\n" in content.rstrip():
        return False
    try:
        key = key_of(orjson.loads(content))
    except (orjson.JSONDecodeError, AttributeError, KeyError, TypeError):
        return False
    return entry.name == clusterctl_name(key) or entry.name == distinct_name(key)


def _finish_earlier_write(path: Path, earlier: list[str]) -> list[str]:
    """Leave one whole set of files and no subdirectory. Returns the set's names."""
    _discard(path / WRITING)
    if (path / CLEARING).exists():
        earlier = _put_in_place(path, earlier)
    elif (path / PLACING).exists():
        earlier = sorted({*earlier, *_move_out(path)})
    return earlier


def _stage(path: Path, files: dict[str, bytes]) -> None:
    staging = path / WRITING
    staging.mkdir(mode=0o700)
    pool = ThreadPoolExecutor(_FLUSHES_AT_ONCE)
    try:
        list(pool.map(_create, (staging / name for name in files), files.values()))
        sync_directory(staging)
        staging.rename(path / CLEARING)
    finally:
        pool.shutdown(cancel_futures=True)
        with suppress(OSError):
            _discard(staging)


def _create(path: Path, content: bytes) -> None:
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _discard(staging: Path) -> None:
    if staging.exists():
        for file in list(staging.iterdir()):
            file.unlink()
        staging.rmdir()


def _put_in_place(path: Path, earlier: list[str]) -> list[str]:
    sync_directory(path)
    for name in earlier:
        (path / name).unlink(missing_ok=True)
    sync_directory(path)
    (path / CLEARING).rename(path / PLACING)
    return _move_out(path)


def _move_out(path: Path) -> list[str]:
    sync_directory(path)
    names = sorted(file.name for file in (path / PLACING).iterdir())
    for name in names:
        (path / PLACING / name).rename(path / name)
    sync_directory(path)
    (path / PLACING).rmdir()
    sync_directory(path)
    return names


def _stopped(path: Path, error: OSError) -> PivotError:
    if any(os.path.lexists(path / name) for name in (CLEARING, PLACING)):
        state = "It is marked unfinished, so nothing will restore from it."
    else:
        state = "It holds no mix of earlier and new files."
    return PivotError(
        f"Cannot write to {printable(path)}: {error.strerror}. {state}",
        "Free some space or correct the permissions, then run the same command again.",
    )
