"""Asks an HTTP or SOCKS5 proxy for a byte stream to a server."""

import base64
import ipaddress

import trio

from pivot.kube.endpoint import Url

_MAX_HEAD = 65536


class TunnelError(Exception):
    def __init__(self, problem: str, *, can_pass: bool = False) -> None:
        super().__init__(problem)
        self.can_pass = can_pass


async def open_tunnel(stream: trio.abc.Stream, proxy: Url, server: Url) -> None:
    await (_socks if proxy.scheme.startswith("socks") else _connect)(stream, proxy, server)


async def _connect(stream: trio.abc.Stream, proxy: Url, server: Url) -> None:
    lines = [f"CONNECT {server.address} HTTP/1.1", f"Host: {server.address}"]
    if proxy.username:
        login = base64.b64encode(f"{proxy.username}:{proxy.password}".encode()).decode()
        lines.append(f"Proxy-Authorization: Basic {login}")
    await stream.send_all("\r\n".join([*lines, "", ""]).encode())
    # The server says nothing until we do, so this cannot read past the proxy's answer.
    head = b""
    while b"\r\n\r\n" not in head and len(head) < _MAX_HEAD:
        head += await _some(stream, 4096)
        if not b"HTTP/".startswith(head[:5]):
            raise TunnelError("the proxy does not speak HTTP")
    code = head[9:12]
    if code == b"407":
        raise TunnelError("the proxy needs a valid user name and password (HTTP 407)")
    if not code.startswith(b"2"):
        raise TunnelError(
            f"the proxy refused the tunnel (HTTP {int(code) if code.isdigit() else '?'})",
            can_pass=code.startswith(b"5") or code in (b"408", b"429"),
        )


async def _socks(stream: trio.abc.Stream, proxy: Url, server: Url) -> None:
    """RFC 1928, with the login of RFC 1929. The proxy resolves names, as it does for Go."""
    await stream.send_all(b"\5\2\0\2" if proxy.username else b"\5\1\0")
    version, method = await _exactly(stream, 2)
    if version != 5:
        raise TunnelError("the proxy does not speak SOCKS5")
    if method == 2 and proxy.username:
        await stream.send_all(b"\1" + _counted(proxy.username) + _counted(proxy.password))
        method = (await _exactly(stream, 2))[1]
    if method != 0:
        raise TunnelError("the proxy needs a valid user name and password")
    try:
        address = ipaddress.ip_address(server.host)
        target = (b"\1" if address.version == 4 else b"\4") + address.packed
    except ValueError:
        target = b"\3" + _counted(server.host)
    await stream.send_all(b"\5\1\0" + target + server.port.to_bytes(2))
    _, outcome, _, form = await _exactly(stream, 4)
    if outcome != 0:
        raise TunnelError(
            f"the proxy refused the tunnel (SOCKS5 reply {outcome})",
            can_pass=outcome in (1, 3, 4, 5, 6),
        )
    length = {1: 4, 4: 16}.get(form) or (await _exactly(stream, 1))[0]
    await _exactly(stream, length + 2)


def _counted(text: str) -> bytes:
    if len(raw := text.encode()) > 255:
        raise TunnelError("SOCKS5 allows 255 bytes in a name or password")
    return bytes([len(raw)]) + raw


async def _exactly(stream: trio.abc.Stream, count: int) -> bytes:
    data = b""
    while len(data) < count:
        data += await _some(stream, count - len(data))
    return data


async def _some(stream: trio.abc.Stream, most: int) -> bytes:
    if not (data := await stream.receive_some(most)):
        raise TunnelError("the proxy closed the connection", can_pass=True)
    return bytes(data)
