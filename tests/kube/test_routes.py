"""Reaching a real API server through a forward proxy or under a path prefix."""

import base64
import socket
import ssl

import pytest
import trio
import yaml

from pivot.kube import ApiError, UnreachableError
from pivot.objects.resources import NAMESPACES
from tests.support.proxy import FaultProxy
from tests.support.relay import relay

LOGIN = b"me", b"p@ss"


async def connect_handshake(stream):
    head = await stream.receive_some()
    if b"Proxy-Authorization: Basic " + base64.b64encode(b":".join(LOGIN)) not in head:
        await stream.send_all(b"HTTP/1.1 407 Who are you\r\n\r\n")
        return None
    await stream.send_all(b"HTTP/1.1 200 OK\r\n\r\n")
    return head.split()[1].decode()


async def socks_handshake(stream):
    assert await stream.receive_some() == b"\5\2\0\2"
    await stream.send_all(b"\5\2")
    if await stream.receive_some() != b"\1\2%b\4%b" % LOGIN:
        await stream.send_all(b"\1\1")
        return None
    await stream.send_all(b"\1\0")
    request = await stream.receive_some()
    assert request[:4] == b"\5\1\0\1"
    await stream.send_all(b"\5\0\0\1" + bytes(6))
    return f"{socket.inet_ntoa(request[4:8])}:{int.from_bytes(request[8:])}"


@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
async def test_proxy_url_with_a_login(plane, dial, nursery, scheme):
    asked = []

    async def serve(stream):
        if scheme == "https":
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(plane.server_cert, plane.server_key)
            stream = trio.SSLStream(stream, tls, server_side=True, https_compatible=True)
        if address := await (socks_handshake if scheme == "socks5" else connect_handshake)(stream):
            asked.append(f"https://{address}")
            await relay(stream, plane)

    listeners = await trio.open_tcp_listeners(0, host="127.0.0.1")
    await nursery.start(trio.serve_listeners, serve, listeners)

    def through(password):
        path = plane.kubeconfig_for()
        config = yaml.safe_load(path.read_text())
        url = f"{scheme}://me:{password}@127.0.0.1:{listeners[0].socket.getsockname()[1]}"
        config["clusters"][0]["cluster"]["proxy-url"] = url
        path.write_text(yaml.safe_dump(config))
        return path

    async with dial(through("p%40ss")) as client:
        for _ in range(2):
            assert await client.get(NAMESPACES, "", "default")
    assert asked == [plane.url]
    async with dial(through("sesame")) as client:
        with pytest.raises(UnreachableError, match="user name and password") as caught:
            await client.get(NAMESPACES, "", "default")
        assert client.requests == 1
    assert "sesame" not in str(caught.value)


async def test_a_path_prefix(plane, dial):
    with FaultProxy(plane, prefix="/k8s/clusters/c-1") as proxy:
        async with dial(plane.kubeconfig_for(server=f"{proxy.url}/")) as client:
            assert await client.get(NAMESPACES, "", "default")
            assert client.server == proxy.url
        async with dial(plane.kubeconfig_for(server=f"{proxy.url}0")) as client:
            with pytest.raises(ApiError, match="No such route"):
                await client.get(NAMESPACES, "", "default")
