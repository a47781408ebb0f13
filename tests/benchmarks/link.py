"""A slow link on loopback. It relays bytes, so TLS and HTTP/2 stay between client and server."""

import asyncio
import contextlib
import subprocess
import sys
from urllib.parse import urlsplit


@contextlib.contextmanager
def delayed(plane, round_trip):
    """Yields a kubeconfig that reaches the plane with this many more seconds a round trip."""
    if not round_trip:
        yield plane.kubeconfig
        return
    command = [sys.executable, "-m", __name__, str(urlsplit(plane.url).port), str(round_trip)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as relay:
        try:
            yield plane.kubeconfig_for(server=f"https://127.0.0.1:{int(relay.stdout.readline())}")
        finally:
            relay.kill()


async def _relay(port, round_trip):
    loop = asyncio.get_running_loop()

    async def pump(reader, writer, not_before):
        chunks = asyncio.Queue()

        async def deliver():
            while (item := await chunks.get())[1]:
                await asyncio.sleep(item[0] - loop.time())
                writer.write(item[1])
            writer.close()

        delivering = asyncio.create_task(deliver())
        with contextlib.suppress(OSError):
            while chunk := await reader.read(1 << 16):
                chunks.put_nowait((max(loop.time(), not_before) + round_trip / 2, chunk))
        chunks.put_nowait((0, b""))
        await delivering

    async def connected(reader, writer):
        # TCP's own handshake takes one round trip before the first byte can leave.
        opened = loop.time() + round_trip
        their_reader, their_writer = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(pump(reader, their_writer, opened), pump(their_reader, writer, 0))

    server = await asyncio.start_server(connected, "127.0.0.1", 0, backlog=512)
    print(server.sockets[0].getsockname()[1], flush=True)
    # Ends with its parent, however that ends.
    await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    asyncio.run(_relay(int(sys.argv[1]), float(sys.argv[2])))
