"""Where archives are kept. Every call blocks, so trio runs it in a thread."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Protocol
from urllib.parse import unquote

from pivot.errors import UsageError
from pivot.files.limits import printable
from pivot.files.private import NoSpaceError, write_private
from pivot.snapshots.store.failures import StoreDeniedError, StoreError, StoreFullError
from pivot.snapshots.store.names import SUFFIXES
from pivot.snapshots.store.tarball import check_size

# No write takes this long, so whoever began such a draft was killed.
_ABANDONED_SECONDS = 3600
_DRAFTS = ".pivot-*.tmp"
_MAKE_ROOM = "Give the store more room, or keep fewer snapshots."


class Store(Protocol):
    # Safe to print.
    location: str

    def sizes(self) -> dict[str, int]:
        """The files directly inside."""

    def read(self, name: str) -> bytes: ...

    def write(self, name: str, content: bytes) -> None:
        """The name appears with all the content, or not at all."""

    def delete(self, name: str) -> None: ...


def is_url(location: str) -> bool:
    """Or meant as one, like s3:/bucket."""
    return bool(re.match(r"(?i)s3:|[a-z][a-z0-9+.-]+:/", location))


def check_location(location: str) -> None:
    """All that can be known without credentials, and without asking the store."""
    if not location.strip():
        raise UsageError("The store's name is empty.", "Give a directory, or s3://BUCKET/PREFIX.")
    if location.lower().startswith("s3://"):
        from pivot.snapshots.store.s3 import parse_url

        parse_url(location, os.environ)
    elif location.lower().startswith("file:///"):
        return
    elif url := re.match(r"[A-Za-z][A-Za-z0-9+.-]*://", location):
        raise UsageError(
            f"pivot has no store for such a {url[0]} URL.",
            "Give a directory, or s3://BUCKET/PREFIX with AWS_ENDPOINT_URL for your server.",
        )
    elif is_url(location):
        raise UsageError("The store is neither a path nor a URL.", "Write s3://BUCKET/PREFIX.")


def open_store(location: str) -> tuple[Store, str | None]:
    """The store, and the name of one archive in it if that is what the location names."""
    check_location(location)
    if location.lower().startswith("s3://"):
        from pivot.snapshots.store.s3 import open_s3

        return open_s3(location)
    if is_url(location):
        location = unquote(location[len("file://") :])
    if "\0" in location:
        raise UsageError("The store's path has a null character.", "Take it out.")
    path = Path(os.path.expanduser(location))  # noqa: PTH111 (Path's raises for an unknown user)
    with _failing("open", path):
        if path.is_file() or (path.name.endswith(SUFFIXES) and not path.is_dir()):
            return DirectoryStore(path.parent), path.name
    return DirectoryStore(path), None


class DirectoryStore:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.location = printable(path)

    def sizes(self) -> dict[str, int]:
        """A directory that is not there yet is empty."""
        found = {}
        with _failing("list", self._path), suppress(FileNotFoundError):
            for entry in list(os.scandir(self._path)):
                with suppress(FileNotFoundError):
                    if entry.is_file():
                        found[entry.name] = entry.stat().st_size
        return found

    def read(self, name: str) -> bytes:
        path = self._path / name
        # Without O_NONBLOCK, opening a pipe would wait for a writer.
        with (
            _failing("read", path),
            os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file,
        ):
            size = os.fstat(file.fileno()).st_size
            check_size(size)
            return file.read(size)

    def write(self, name: str, content: bytes) -> None:
        with _failing("write to", self._path):
            self._path.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._sweep()
        try:
            write_private(self._path / name, content)
        except NoSpaceError as error:
            raise StoreFullError(error.cause, _MAKE_ROOM) from None
        except UsageError as error:
            raise StoreError(error.cause, error.remedy) from None

    def delete(self, name: str) -> None:
        with _failing("delete", self._path / name):
            (self._path / name).unlink(missing_ok=True)

    def _sweep(self) -> None:
        for path in self._path.glob(_DRAFTS):
            with suppress(OSError):
                age = time.time() - path.stat().st_mtime
                if age > _ABANDONED_SECONDS:
                    path.unlink()


@contextmanager
def _failing(verb: str, path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        kind = StoreDeniedError if isinstance(error, PermissionError) else StoreError
        raise kind(
            f"Cannot {verb} {printable(path)}: {error.strerror}.",
            "Check the path, its permissions and the free space.",
        ) from None
