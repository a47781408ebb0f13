"""TLS over a socket, for one task at a time.

trio's SSLStream lets tasks share a stream, and its locks and checkpoints are about a quarter of a
small request's CPU. A pooled connection has one user.
"""

import os
import ssl

import trio
from trio.lowlevel import checkpoint_if_cancelled, wait_readable, wait_writable

_READ_SIZE = 2**16


class TlsStream(trio.abc.Stream):
    """After an error or a cancelled `send_all`, it can only be closed."""

    def __init__(self, tcp: trio.SocketStream, context: ssl.SSLContext, name: str) -> None:
        self._tcp = tcp
        self._socket = tcp.socket
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_hostname=name)

    async def do_handshake(self) -> None:
        while True:
            try:
                self._tls.do_handshake()
            except ssl.SSLWantReadError:
                await self._fill()
            else:
                return await self._flush()

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        await checkpoint_if_cancelled()
        self._tls.write(data)
        await self._flush()

    async def receive_some(self, max_bytes: int | None = None) -> bytes:
        """Nothing once the server has hung up, with or without saying so. HTTP knows its ends."""
        if not (self._incoming.pending or self._tls.pending() or await self._fill()):
            return b""
        while True:
            try:
                return self._tls.read(max_bytes or _READ_SIZE)
            except ssl.SSLWantReadError:
                if not await self._fill():
                    return b""

    async def wait_send_all_might_not_block(self) -> None:
        await self._tcp.wait_send_all_might_not_block()

    async def aclose(self) -> None:
        await self._tcp.aclose()

    async def _flush(self) -> None:
        unsent = memoryview(self._outgoing.read())
        while unsent:
            try:
                unsent = unsent[os.write(self._descriptor(), unsent) :]
            except BlockingIOError:
                await wait_writable(self._descriptor())

    async def _fill(self) -> bool:
        """Waits for more of what the server sends. False if no more will come."""
        if self._outgoing.pending:
            await self._flush()
        while True:
            await wait_readable(self._descriptor())
            try:
                data = os.read(self._descriptor(), _READ_SIZE)
            except BlockingIOError:
                continue
            if data:
                self._incoming.write(data)
            else:
                self._incoming.write_eof()
            return bool(data)

    def _descriptor(self) -> int:
        """Never kept: once the socket is closed, its number may be another's."""
        if (descriptor := self._socket.fileno()) < 0:
            raise trio.ClosedResourceError
        return descriptor
