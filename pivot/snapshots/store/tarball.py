"""A few regular files in a tar stream in one zstd frame, never on disk, within stated limits."""

import io
import tarfile
from collections.abc import Iterator, Mapping

import zstandard

from pivot.files.limits import MIB
from pivot.snapshots.store.failures import DamagedError

MAX_ARCHIVE_BYTES = 256 * MIB
MAX_UNPACKED_BYTES = 1024 * MIB
MAX_MEMBERS = 16

_BLOCK = tarfile.BLOCKSIZE
_MAX_PADDING = 1 * MIB
# zstd makes at most 128 KiB out of 4 bytes, so one step yields at most 16 MiB.
_STEP = 512
_PIECE = 1 * MIB


def pack(members: Mapping[str, bytes], mtime: int) -> bytes:
    packed = io.BytesIO()
    compressor = zstandard.ZstdCompressor(level=6, write_checksum=True)
    with (
        compressor.stream_writer(packed, closefd=False) as stream,
        tarfile.open(fileobj=stream, mode="w|", format=tarfile.USTAR_FORMAT) as tar,
    ):
        for name, content in members.items():
            header = tarfile.TarInfo(name)
            header.size, header.mtime, header.mode = len(content), mtime, 0o600
            tar.addfile(header, io.BytesIO(content))
    return packed.getvalue()


class Reader:
    """`tarfile`'s own reader takes in extended headers of any size, so headers are read here."""

    def __init__(self, packed: bytes) -> None:
        self._packed = packed
        self._position = 0
        self._frame = zstandard.ZstdDecompressor().decompressobj()
        self._ready = bytearray()

    def members(self) -> Iterator[tuple[str, int]]:
        """Each name and size. The caller judges them, and then takes all its `pieces`."""
        names: set[str] = set()
        total = 0
        while any(block := self._exactly(_BLOCK)):
            try:
                header = tarfile.TarInfo.frombuf(bytes(block), "utf-8", "replace")
            except tarfile.HeaderError:
                raise DamagedError("it holds no valid tar stream") from None
            if header.type not in (tarfile.REGTYPE, tarfile.AREGTYPE) or header.size < 0:
                raise DamagedError("it has a member that is not a regular file")
            if header.name in names:
                raise DamagedError("it has two members of one name")
            names.add(header.name)
            total += header.size
            if len(names) > MAX_MEMBERS:
                raise DamagedError(f"it has more than the limit of {MAX_MEMBERS} members")
            if total > MAX_UNPACKED_BYTES:
                raise DamagedError(
                    f"it unpacks to more than the limit of {MAX_UNPACKED_BYTES // MIB} MiB"
                )
            yield header.name, header.size
        self._check_end()

    def pieces(self, size: int) -> Iterator[bytearray]:
        for start in range(0, size, _PIECE):
            yield self._exactly(min(_PIECE, size - start))
        self._exactly(-size % _BLOCK)

    def _check_end(self) -> None:
        self._fill(_MAX_PADDING + 1)
        if len(self._ready) > _MAX_PADDING or any(self._ready):
            raise DamagedError("data follows its last member")
        if not self._frame.eof:
            raise DamagedError("it is truncated")
        if self._frame.unused_data or self._position < len(self._packed):
            raise DamagedError("data follows its end")

    def _exactly(self, size: int) -> bytearray:
        self._fill(size)
        if len(self._ready) < size:
            raise DamagedError("it is truncated")
        taken = self._ready[:size]
        del self._ready[:size]
        return taken

    def _fill(self, size: int) -> None:
        while len(self._ready) < size and self._position < len(self._packed):
            if self._frame.eof:
                return
            step = self._packed[self._position : self._position + _STEP]
            self._position += len(step)
            try:
                self._ready += self._frame.decompress(step)
            except zstandard.ZstdError:
                raise DamagedError("it does not decompress") from None


def check_size(size: int) -> None:
    if size > MAX_ARCHIVE_BYTES:
        raise DamagedError(f"it is larger than the limit of {MAX_ARCHIVE_BYTES // MIB} MiB")
