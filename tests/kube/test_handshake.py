"""Asking a server whether it is up, without credentials."""

import contextlib
import socket
import ssl
from datetime import UTC, datetime, timedelta

import pytest
import trio
import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from pivot.errors import UsageError
from pivot.kube import answers, transport
from tests.support.proxy import FaultProxy
from tests.support.relay import relay

PATIENCE = 30


@pytest.fixture
def authority(plane):
    return plane.ca_cert.read_text()


def edited(plane, **cluster):
    path = plane.kubeconfig_for()
    config = yaml.safe_load(path.read_text())
    config["clusters"][0]["cluster"] = {"server": plane.url, **cluster}
    path.write_text(yaml.safe_dump(config))
    return path


async def serving(nursery, handler):
    listeners = await trio.open_tcp_listeners(0, host="127.0.0.1")
    await nursery.start(trio.serve_listeners, handler, listeners)
    return f"127.0.0.1:{listeners[0].socket.getsockname()[1]}"


async def test_what_a_client_knows_is_enough_to_ask_again(plane, dial, authority, tmp_path):
    bundle = tmp_path / "bundle.pem"
    bundle.write_text(f"# Zürich\n{authority}{plane.client_key.read_text()}")
    settings = {"certificate-authority": str(bundle), "tls-server-name": "localhost"}
    async with dial(edited(plane, **settings)) as client:
        assert (client.authority, client.server_name) == (authority.strip(), "localhost")
        assert await client.answers(PATIENCE)
        assert await answers(client.server, client.authority, client.server_name, PATIENCE)
    async with dial(edited(plane, **{"insecure-skip-tls-verify": True})) as client:
        assert (client.authority, client.server_name) == ("", "")
        assert await client.answers(PATIENCE)


async def test_a_server_that_is_not_verified_has_not_answered(plane, authority):
    assert await answers(plane.url, "", "", PATIENCE)
    assert not await answers(plane.url, plane.client_cert.read_text(), "", PATIENCE)
    assert not await answers(plane.url, authority, "other.invalid", PATIENCE)


async def test_a_silent_or_closed_port_has_not_answered(authority):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"https://127.0.0.1:{silent.getsockname()[1]}"
        assert not await answers(url, authority, "", 0.2)
    assert not await answers(url, authority, "", PATIENCE)


async def test_a_slow_link_gets_the_whole_timeout_and_no_request(plane, authority, monkeypatch):
    monkeypatch.setattr(transport, "CONNECT_TIMEOUT", 0.1)
    with FaultProxy(plane, delay=0.8) as slow:
        assert await answers(slow.url, authority, "", PATIENCE)
    assert not slow.log


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
async def test_a_server_that_demands_a_client_certificate(plane, authority, nursery, version):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(plane.server_cert, plane.server_key)
    tls.load_verify_locations(plane.ca_cert)
    tls.verify_mode, tls.maximum_version = ssl.CERT_REQUIRED, version

    async def demand(stream):
        with pytest.raises(trio.BrokenResourceError):
            await trio.SSLStream(stream, tls, server_side=True).do_handshake()

    url = f"https://{await serving(nursery, demand)}"
    assert await answers(url, authority, "", PATIENCE)
    assert not await answers(url, plane.client_cert.read_text(), "", PATIENCE)
    assert not await answers(url, authority, "other.invalid", PATIENCE)


async def test_the_way_leads_through_the_proxy(plane, dial, authority, nursery, monkeypatch):
    asked = []

    async def tunnel(stream):
        asked.append((await stream.receive_some()).split()[1].decode())
        await stream.send_all(b"HTTP/1.1 200 OK\r\n\r\n")
        await relay(stream, plane)

    proxy = f"http://{await serving(nursery, tunnel)}"
    settings = {"certificate-authority": str(plane.ca_cert), "proxy-url": proxy}
    async with dial(edited(plane, **settings)) as client:
        assert await client.answers(PATIENCE)
    # Only the proxy sees this name. A loopback address would not be sent to a proxy.
    monkeypatch.setenv("HTTPS_PROXY", proxy)
    assert await answers("https://source.localhost:6443", authority, "localhost", PATIENCE)
    assert asked == [plane.url.removeprefix("https://"), "source.localhost:6443"]


async def test_what_cannot_be_asked_is_not_taken_for_silence(plane, authority):
    for server, trusted, name in (
        ("https://", authority, ""),
        (plane.url, "not a certificate", ""),
        (plane.url, authority, ".dot"),
    ):
        with pytest.raises(UsageError):
            await answers(server, trusted, name, PATIENCE)


async def test_a_server_name_may_end_in_a_dot(plane, dial, authority):
    settings = {"certificate-authority": str(plane.ca_cert), "tls-server-name": "localhost."}
    async with dial(edited(plane, **settings)) as client:
        assert await client.request("GET", "/version")
    assert await answers(plane.url, authority, "localhost.", PATIENCE)


async def test_a_certificate_with_only_a_common_name_is_not_trusted(tmp_path, nursery):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=api")
    now, day = datetime.now(UTC), timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = builder.sign(key, hashes.SHA256()).public_bytes(Encoding.PEM)
    file = tmp_path / "server.pem"
    file.write_bytes(
        certificate + key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(file)

    async def shake_hands(stream):
        with contextlib.suppress(trio.BrokenResourceError):
            await trio.SSLStream(stream, tls, server_side=True).do_handshake()

    server = await serving(nursery, shake_hands)
    assert await answers(server, "", "api", PATIENCE)
    assert not await answers(server, certificate.decode(), "api", PATIENCE)
