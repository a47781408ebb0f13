"""Every form of credential, judged by whom a real API server takes us for."""

import base64
import json
import os
import ssl
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl

import pytest
import trio
import yaml

from pivot.errors import UsageError
from pivot.kube import Access, UnauthorizedError, UnreachableError, connect, loader, plugin, sender
from pivot.kube.credentials import Credentials, FileSource, Identity
from pivot.kube.tls import Trust
from tests.support.proxy import Answer

EXEC_VERSION = "client.authentication.k8s.io/v1"
# Prints the next of the statuses in its file (the last one for ever), and logs its input.
PLUGIN = f"""#!{sys.executable} -S
import json, os, pathlib
log = pathlib.Path(os.environ["STATE"] + ".log")
with log.open("a") as stream:
    print(os.environ["KUBERNETES_EXEC_INFO"], file=stream)
statuses = json.loads(pathlib.Path(os.environ["STATE"]).read_text())
status = statuses[min(len(log.read_text().splitlines()), len(statuses)) - 1]
print(json.dumps(dict(apiVersion="{EXEC_VERSION}", kind="ExecCredential", status=status)))
"""


async def review(client):
    path = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
    return (await client.request("POST", path, body={}))["status"]["userInfo"]


async def who(client):
    return (await review(client))["username"].rpartition(":")[2]


@pytest.fixture
def write(plane, tmp_path):
    def kubeconfig(user=None, **cluster):
        config = yaml.safe_load(plane.kubeconfig.read_text())
        config["clusters"][0]["cluster"] |= {k.replace("_", "-"): v for k, v in cluster.items()}
        if user is not None:
            config["users"][0]["user"] = user
        (tmp_path / "config").write_text(yaml.safe_dump(config))
        return tmp_path / "config"

    return kubeconfig


@pytest.fixture
def token(plane, ns):
    return lambda name: plane.service_account_token(ns, name)


@pytest.fixture
def with_plugin(write, tmp_path):
    def kubeconfig(*statuses, script=PLUGIN):
        (tmp_path / "plugin").write_text(script)
        (tmp_path / "plugin").chmod(0o700)
        (tmp_path / "state").write_text(json.dumps(statuses))
        env = [{"name": "STATE", "value": str(tmp_path / "state")}]
        run = {"apiVersion": EXEC_VERSION, "command": "./plugin", "env": env}
        return write({"exec": run | {"provideClusterInfo": True, "interactiveMode": "Never"}})

    return kubeconfig


def certificate_of(plane):
    return {
        "clientCertificateData": plane.client_cert.read_text(),
        "clientKeyData": plane.client_key.read_text(),
    }


async def test_an_inline_key_never_reaches_a_directory(plane, dial, tmp_path, monkeypatch):
    # Any attempt to make a temporary file fails, even one that would be removed at once.
    if sys.platform == "linux":
        monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    async with dial(plane) as client:
        assert await who(client) == "admin"


async def test_certificate_files_and_impersonation(plane, write, dial, tmp_path):
    (tmp_path / "me.crt").write_bytes(plane.client_cert.read_bytes())
    user = {"client-certificate": "me.crt", "client-key": str(plane.client_key)}
    user |= {
        "as": "zoë",
        "as-uid": "7",
        "as-groups": ["a", "b"],
        "as-user-extra": {"x.io/y": ["z"]},
    }
    async with dial(write(user)) as client:
        assert await review(client) == {
            "username": "zoë",
            "uid": "7",
            "groups": ["a", "b", "system:authenticated"],
            "extra": {"x.io/y": ["z"]},
        }


async def test_the_server_is_verified(planes, write, dial):
    foreign = base64.b64encode(planes.target.ca_cert.read_bytes()).decode()
    for wrong in ({"certificate_authority_data": foreign}, {"tls_server_name": "other.test"}):
        async with dial(write(**wrong)) as client:
            with pytest.raises(UnreachableError, match="not trusted"):
                await who(client)
            assert client.requests == 1
    for right in (
        {"tls_server_name": "localhost"},
        {"certificate_authority_data": "", "insecure_skip_tls_verify": True},
    ):
        async with dial(write(**right)) as client:
            assert await who(client) == "admin"


async def test_a_wrong_token_fails_at_once_and_is_not_repeated(write, proxy, dial):
    async with dial(write({"token": "sesame"}, server=proxy.url)) as client:
        with pytest.raises(UnauthorizedError):
            await who(client)
        assert client.requests == 1
        proxy.hook = lambda request: Answer(401, f"bad: {request.headers['authorization']}")
        with pytest.raises(UnauthorizedError, match=r"bad: Bearer \[redacted\]"):
            await who(client)


async def test_a_token_file_gets_a_while_to_rotate(write, token, dial, tmp_path, monkeypatch):
    file = tmp_path / "token"
    file.write_text("expired\n")

    def rotate(record):
        if record.attempt == 3:
            file.write_text(f"{token('rotated')}\r\n")

    async with dial(write({"tokenFile": "token"}), on_request=rotate) as client:
        assert await who(client) == "rotated"
    monkeypatch.setattr(sender, "CREDENTIAL_PATIENCE", 0.2)
    file.write_text("expired\n")
    async with dial(tmp_path / "config") as client:
        with pytest.raises(UnauthorizedError):
            await who(client)


async def test_a_token_file_is_read_again_each_minute(tmp_path, mock_clock):
    file = tmp_path / "token"
    credentials = Credentials(FileSource(Identity(), str(file)), Trust(verify=False))
    seen = []
    for content in ("one", "two", "two", ""):
        file.write_text(content)
        seen.append((await credentials.current()).identity.authorization)
        mock_clock.jump(30 if len(seen) < 3 else 60)
    assert seen == ["Bearer one", "Bearer one", "Bearer two", "Bearer two"]


async def test_a_plugin_reruns_once_for_many_401s(plane, with_plugin, token, dial, tmp_path):
    config = with_plugin({"token": "revoked"}, {"token": token("second")})
    async with dial(config) as client:
        async with trio.open_nursery() as nursery:
            for _ in range(8):
                nursery.start_soon(who, client)
        assert await who(client) == "second"
    runs = (tmp_path / "state.log").read_text().splitlines()
    assert len(runs) == 2
    assert json.loads(runs[0])["spec"]["cluster"]["server"] == plane.url


async def test_a_plugin_rotates_certificates_and_expires(planes, with_plugin, token, dial):
    expired = {"expirationTimestamp": "2020-01-01T00:00:00Z"}
    config = with_plugin(
        certificate_of(planes.target),
        certificate_of(planes.source) | expired,
        {"token": token("third")},
    )
    async with dial(config) as client:
        assert await who(client) == "admin"
        await trio.sleep(1.1)
        assert await who(client) == "third"


@pytest.mark.parametrize(
    ("script", "says"),
    [
        ("echo sesame; exit 3", "exit code 3"),
        ("echo sesame", "valid ExecCredential"),
        ("exec sleep 60", "did not finish"),
    ],
)
async def test_a_failing_plugin_is_an_error(with_plugin, dial, monkeypatch, script, says):
    if "sleep" in script:
        monkeypatch.setattr(plugin, "TIMEOUT", 0.2)
    with pytest.raises(UsageError, match=says) as caught:
        async with dial(with_plugin(script=f"#!/bin/sh\n{script}\n")):
            pass
    assert "sesame" not in str(caught.value)


@pytest.fixture
def provider(plane, token):
    """An OIDC provider whose refresh tokens work once. Its ID tokens are a ServiceAccount's."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.reply(200, {"token_endpoint": f"{server.url}/token"})

        def do_POST(self):
            form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
            server.posts.append(self.headers["Authorization"])
            if form["refresh_token"] == f"once-{len(server.posts)}":
                renewed = f"once-{len(server.posts) + 1}"
                self.reply(200, {"id_token": token("person"), "refresh_token": renewed})
            else:
                self.reply(400, {"error": "invalid_grant", "error_description": str(form)})

        def reply(self, status, body):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_):
            pass

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(plane.server_cert, plane.server_key)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.url, server.posts = f"https://127.0.0.1:{server.server_port}", []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_oidc_refreshes_over_verified_tls_and_saves_a_rotated_token(
    plane, provider, write, dial, encoding
):
    claims = base64.urlsafe_b64encode(json.dumps({"exp": time.time() - 1}).encode()).decode()
    settings = {"idp-issuer-url": provider.url, "client-id": "a", "client-secret": "b"}
    settings |= {"id-token": f"x.{claims.rstrip('=')}.y", "refresh-token": "once-1"}
    user = {"auth-provider": {"name": "oidc", "config": settings}}
    with pytest.raises(UsageError, match="not trusted"):
        async with dial(write(user)):
            pass
    assert provider.posts == []

    settings["idp-certificate-authority"] = str(plane.ca_cert)
    config = write(user)
    config.write_text(f"# mine\n{config.read_text()}", encoding)

    async def use():
        async with dial(config) as client:
            assert await who(client) == "person"

    async with trio.open_nursery() as nursery:
        nursery.start_soon(use)
        nursery.start_soon(use)
    assert provider.posts == ["Basic YTpi"]
    assert config.read_bytes().startswith("# mine\n".encode(encoding))
    assert "refresh-token: once-2\n" in config.read_text(encoding)

    settings["refresh-token"] = "revoked"
    with pytest.raises(UsageError, match="invalid_grant") as caught:
        async with dial(write(user)):
            pass
    assert "revoked" not in str(caught.value)


@pytest.mark.parametrize("writable", [True, False], ids=["writable", "read-only"])
def test_oidc_jobs_in_threads_spend_a_refresh_token_once(
    plane, provider, write, dial, monkeypatch, writable
):
    settings = {"idp-issuer-url": provider.url, "idp-certificate-authority": str(plane.ca_cert)}
    settings |= {"client-id": "a", "id-token": "expired", "refresh-token": "once-1"}
    config = write({"auth-provider": {"name": "oidc", "config": settings}})
    if not writable:
        # Modes mean nothing to root, as whom tests may run.
        monkeypatch.setattr(os, "access", lambda *_, **__: False)
    together = threading.Barrier(4)

    async def job():
        together.wait(60)
        async with dial(config) as client:
            return await who(client)

    with ThreadPoolExecutor(together.parties) as pool:
        jobs = [pool.submit(trio.run, job) for _ in range(together.parties)]

    assert [each.result() for each in jobs] == ["person"] * together.parties
    assert len(provider.posts) == 1
    assert ("once-2" in config.read_text()) == writable


async def test_in_cluster_only_when_nothing_was_named(plane, token, tmp_path, monkeypatch):
    with pytest.raises(UsageError, match="no kubeconfig"):
        loader.load_profile(Access())
    monkeypatch.setattr(loader, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", plane.url.rpartition(":")[2])
    monkeypatch.delenv("POD_NAMESPACE", raising=False)
    (tmp_path / "token").write_text(token("pod"))
    (tmp_path / "ca.crt").write_bytes(plane.ca_cert.read_bytes())
    (tmp_path / "namespace").write_text("home\n")
    async with connect(Access()) as client:
        assert (await who(client), client.default_namespace) == ("pod", "home")

    for access in (
        Access(context="typo"),
        Access(str(tmp_path / "absent")),
        Access(str(plane.kubeconfig), "typo"),
    ):
        with pytest.raises(UsageError):
            loader.load_profile(access)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    with pytest.raises(UsageError, match="KUBECONFIG"):
        loader.load_profile(Access())
