"""The servers' command lines: loopback only, TLS throughout, and little work while idle."""

import random
import socket
from pathlib import Path

from pivot.errors import PivotError

# Below the ephemeral range, so no outgoing connection takes a port while its server restarts.
_PORTS = range(15000, 32000)
_handed_out: set[int] = set()


def free_url() -> str:
    for port in random.SystemRandom().sample(_PORTS, 200):
        if port in _handed_out:
            continue
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        _handed_out.add(port)
        return f"https://127.0.0.1:{port}"
    raise PivotError("No port on 127.0.0.1 is free.", "Check that loopback is up.")


def etcd(program: Path, folder: Path, url: str) -> list[str]:
    peer_url = free_url()
    return [
        str(program),
        "--name=sandbox",
        f"--data-dir={folder}/data",
        f"--listen-client-urls={url}",
        f"--advertise-client-urls={url}",
        f"--listen-peer-urls={peer_url}",
        f"--initial-advertise-peer-urls={peer_url}",
        f"--initial-cluster=sandbox={peer_url}",
        "--unsafe-no-fsync",
        *(
            f"--{side}{flag}"
            for side in ("", "peer-")
            for flag in (
                "client-cert-auth",
                f"trusted-ca-file={folder}/ca.crt",
                f"cert-file={folder}/server.crt",
                f"key-file={folder}/server.key",
            )
        ),
    ]


def apiserver(program: Path, folder: Path, url: str, etcd_folder: Path, etcd_url: str) -> list[str]:
    return [
        str(program),
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        f"--secure-port={url.rpartition(':')[2]}",
        f"--tls-cert-file={folder}/server.crt",
        f"--tls-private-key-file={folder}/server.key",
        f"--client-ca-file={folder}/ca.crt",
        "--authorization-mode=RBAC",
        f"--etcd-servers={etcd_url}",
        f"--etcd-prefix=/{folder.name}",
        f"--etcd-cafile={etcd_folder}/ca.crt",
        f"--etcd-certfile={etcd_folder}/admin.crt",
        f"--etcd-keyfile={etcd_folder}/admin.key",
        f"--service-account-issuer={url}",
        f"--service-account-key-file={folder}/tokens.key",
        f"--service-account-signing-key-file={folder}/tokens.key",
        "--service-cluster-ip-range=10.96.0.0/24",
        "--endpoint-reconciler-type=none",
        "--profiling=false",
    ]


def collector(program: Path, folder: Path, kubeconfig: Path) -> list[str]:
    """With the token controller, which acts on Secrets."""
    return [
        str(program),
        f"--kubeconfig={kubeconfig}",
        "--controllers=garbagecollector,serviceaccount-token",
        f"--service-account-private-key-file={folder}/tokens.key",
        f"--root-ca-file={folder}/ca.crt",
        "--leader-elect=false",
        "--secure-port=0",
        "--kube-api-qps=500",
        "--kube-api-burst=1000",
    ]
