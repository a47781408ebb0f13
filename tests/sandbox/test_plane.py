import http.client
import json
import os
import signal
import socket
import ssl
import subprocess
import sys
from pathlib import Path

import pytest

from pivot.errors import PivotError, UsageError
from pivot.sandbox import crds, processes
from pivot.sandbox.api import Api, ApiError, address, wait_for
from pivot.sandbox.parts import build, owner
from pivot.sandbox.plane import attach, start_planes, stop
from pivot.sandbox.seeding import seed
from tests.support.history import History

OWNER = """
import sys, time
from pathlib import Path
from pivot.sandbox.plane import start_planes
import signal; signal.signal(signal.SIGINT, signal.default_int_handler)
with start_planes(["one"], garbage_collector=False, directory=Path(sys.argv[1])) as planes:
    if "detach" in sys.argv:
        planes.detach()
    else:
        print("up", flush=True)
        time.sleep(600)
"""


def start_owner(directory, *arguments):
    command = [sys.executable, "-c", OWNER, directory, *arguments]
    return subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True)


def alive(pids):
    return [pid for pid in pids if processes.birth(pid)]


@pytest.mark.servers
@pytest.mark.parametrize(
    ("ending", "ready"),
    [
        (signal.SIGINT, True),
        (signal.SIGINT, False),
        (signal.SIGTERM, False),
        (signal.SIGKILL, False),
    ],
)
def test_no_process_outlives_its_owner(tmp_path, ending, ready):
    directory = tmp_path / "sandbox"
    with start_owner(directory) as parent:
        try:
            wait_for((directory / "one.apiserver.process").exists, "the servers")
            if ready:
                assert parent.stdout.readline() == b"up\n"
            pids = attach(directory)[0].pids.values()
            assert len(alive(pids)) == 2
            assert all(os.getsid(pid) == pid for pid in pids)
        finally:
            os.killpg(parent.pid, ending)  # the whole group, as a terminal does
    wait_for(lambda: not alive(pids) and not directory.exists(), "the clear-up", 30)


@pytest.mark.thorough
@pytest.mark.servers
def test_detached_planes_live_until_stopped(tmp_path):
    directory = tmp_path / "sandbox"
    with start_owner(directory, "detach") as parent:
        assert parent.wait() == 0
    with subprocess.Popen(["sleep", "600"]) as bystander:
        try:
            (plane,) = attach(directory)
            pids = plane.pids.values()
            assert plane.api.request("GET", "/readyz") == "ok"
            reused = {"pid": bystander.pid, "birth": "an earlier process with this id"}
            (directory / "one.collector.process").write_text(json.dumps(reused))
        finally:
            stop(directory)
            survived = bystander.poll() is None
            bystander.kill()
    assert survived
    assert len(pids) == 2 and not alive(pids) and not directory.exists()


def test_stop_refuses_any_other_directory(tmp_path):
    with pytest.raises(UsageError, match="not a sandbox"):
        stop(tmp_path)
    assert tmp_path.exists()


@pytest.mark.parametrize("names", [[], "ab", ["a", "a"], ["../a"]])
def test_bad_names_are_refused(names):
    with pytest.raises(UsageError, match="Cannot name planes"), start_planes(names):
        pass


def test_a_server_that_exits_is_quoted(tmp_path):
    starting = start_planes(["one"], apiserver_flags=["--bogus"], directory=tmp_path / "sandbox")
    with pytest.raises(PivotError, match="unknown flag: --bogus"), starting:
        pass
    assert not (tmp_path / "sandbox").exists()


@pytest.mark.thorough
def test_history_and_new_kinds_survive_a_restart():
    parent = build("example.com/v1", "Widget", "shop", "parent")
    child = build("example.com/v1", "Widget", "shop", "child", [owner(parent)])
    with start_planes(["one"], shared_etcd=True) as (plane,):
        crds.add(plane, "example.com/v1", "Widget")
        history = History([plane], "shop")
        seed(plane, [child, parent])
        plane.restart_apiserver()
        plane.api.delete(*address(parent))
        wait_for(lambda: not plane.api.find(*address(child)), "the collector", 20)
        assert [(event.type, event.key.name) for event in history.finish()] == [
            ("ADDED", "parent"),
            ("ADDED", "child"),
            ("DELETED", "parent"),
            ("DELETED", "child"),
        ]
        pids = plane.pids.values()
        plane.kill()
        assert len(pids) == 3 and not alive(pids)
    assert not plane.directory.exists()


def test_access_needs_credentials_and_rights(planes, namespace):
    plane = planes.source
    assert plane.directory.stat().st_mode & 0o777 == 0o700
    assert plane.kubeconfig.stat().st_mode & 0o777 == 0o600
    anonymous = ssl.create_default_context(cafile=plane.ca_cert)
    with pytest.raises(ApiError, match="403"):
        Api(plane.url, plane.ca_cert).request("GET", "/api/v1/secrets")
    with pytest.raises(OSError):
        Api(plane.etcd_url, plane.etcd_folder / "ca.crt").request("GET", "/version")

    token = plane.service_account_token(namespace, "nobody")
    assert "client-key" not in plane.kubeconfig_for(token=token).read_text()
    connection = http.client.HTTPSConnection(plane.url.removeprefix("https://"), context=anonymous)
    connection.request("GET", "/api/v1/secrets", headers={"Authorization": f"Bearer {token}"})
    with connection.getresponse() as response:
        assert response.status == 403
        assert f"system:serviceaccount:{namespace}:nobody" in response.read().decode()
    connection.close()


def test_the_admin_client_takes_no_proxy_from_the_environment(planes, monkeypatch):
    plane = planes.source
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{refusing.getsockname()[1]}")
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        api = Api(plane.url, plane.ca_cert, plane.client_cert, plane.client_key)
        assert api.request("GET", "/readyz") == "ok"


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_every_listener_is_on_loopback(planes):
    sockets = {
        os.path.realpath(descriptor).rpartition("[")[2].rstrip("]")
        for pid in planes.source.pids.values()
        for descriptor in Path(f"/proc/{pid}/fd").iterdir()
    }
    tables = [table.read_text() for table in Path("/proc/net").glob("tcp*")]
    rows = [line.split() for table in tables for line in table.splitlines()[1:]]
    hosts = [row[1].partition(":")[0] for row in rows if row[3] == "0A" and row[9] in sockets]
    assert hosts == ["0100007F"] * 3
