"""A real S3 server on loopback: conda-forge's SeaweedFS, installed when first needed."""

import contextlib
import os
import secrets
import socket
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import orjson

from pivot.sandbox import binaries, processes
from pivot.sandbox.api import wait_for

VERSION = "4.18"
BUCKET = "snapshots"
# Each key's name, and what it may do.
RIGHTS = {"admin": ["Admin", "Read", "List", "Write"], "writer": ["Write"]}


@dataclass(frozen=True)
class S3Server:
    endpoint: str
    secret: str
    directory: Path

    def use(self, monkeypatch, key="admin"):
        """Point this process and its children here, with no way to fall through to elsewhere."""
        for name in list(os.environ):
            if name.startswith("AWS_") or name.lower().endswith("_proxy"):
                monkeypatch.delenv(name)
        monkeypatch.setenv("AWS_ENDPOINT_URL", self.endpoint)
        monkeypatch.setenv("AWS_METADATA_ENDPOINT", self.endpoint)
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", key)
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", self.secret)


@contextlib.contextmanager
def s3_server():
    """It has one empty bucket, `BUCKET`."""
    prefix = binaries.cache_directory().with_name(f"seaweedfs-{VERSION}")
    weed = str(binaries.find_in("weed", [f"seaweedfs {VERSION}.*"], prefix))
    directory = Path(tempfile.mkdtemp(prefix="pivot-s3-"))
    keeper = processes.Keeper(directory)
    try:
        secret, ports = secrets.token_hex(16), _free_ports()
        identities = [
            {"name": key, "credentials": [{"accessKey": key, "secretKey": secret}], "actions": may}
            for key, may in RIGHTS.items()
        ]
        (directory / "s3.json").write_bytes(orjson.dumps({"identities": identities}))
        processes.spawn(directory, "weed", _command(weed, directory, ports))

        def listens():
            assert processes.running(directory, "weed"), processes.last_words(directory, "weed")
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", ports["s3.port"])) == 0

        wait_for(listens, "SeaweedFS to listen")
        master = f"127.0.0.1:{ports['master.port']}.{ports['master.port.grpc']}"
        subprocess.run(
            [weed, "shell", f"-master={master}"],
            input=f"s3.bucket.create -name {BUCKET}\n".encode(),
            capture_output=True,
            cwd=directory,
            check=True,
            timeout=180,
        )
        yield S3Server(f"http://127.0.0.1:{ports['s3.port']}", secret, directory)
    finally:
        processes.clear(directory)
        keeper.dismiss()


def _free_ports():
    parts = ("master", "volume", "filer", "s3")
    names = [f"{part}.port{protocol}" for part in parts for protocol in ("", ".grpc")]
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in names]
        return {name: each.getsockname()[1] for name, each in zip(names, held, strict=True)}


def _command(weed, directory, ports):
    return [
        weed,
        f"-logdir={directory}",
        "server",
        f"-dir={directory}",
        # By default it binds the machine's outward address, and opens a port for Iceberg too.
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        "-s3.ip.bind=127.0.0.1",
        "-s3.port.iceberg=0",
        "-master.telemetry=false",
        "-master.peers=none",
        "-master.volumeSizeLimitMB=64",
        "-volume.max=32",
        "-volume.minFreeSpace=1MiB",
        "-s3",
        f"-s3.config={directory / 's3.json'}",
        f"-s3.localSocket={directory / 's3.sock'}",
        f"-filer.localSocket={directory / 'filer.sock'}",
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
