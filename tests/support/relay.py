"""The tunnel of a proxy that a test plays."""

import contextlib

import trio


async def relay(stream, plane):
    """Carries bytes both ways between the stream and the plane, until either closes."""

    async def copy(source, sink):
        with contextlib.suppress(trio.BrokenResourceError):
            async for data in source:
                await sink.send_all(data)
        both.cancel_scope.cancel()

    server = await trio.open_tcp_stream("127.0.0.1", int(plane.url.rpartition(":")[2]))
    async with server, trio.open_nursery() as both:
        both.start_soon(copy, stream, server)
        both.start_soon(copy, server, stream)
