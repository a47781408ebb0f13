"""`pivot kubeconfig`: credentials for the daemon that carry none of their maker's rights."""

import base64
from dataclasses import dataclass
from pathlib import Path

import yaml

from pivot.api.controls import Controls
from pivot.api.options import check_namespace
from pivot.api.results import JSON_VERSION, Result
from pivot.api.specs import KubeconfigSpec
from pivot.errors import OptionError, RefusedError, UsageError
from pivot.files import write_private
from pivot.files.limits import printable
from pivot.kube import Client, ClientSettings, connect
from pivot.kube.endpoint import parse_url
from pivot.objects.keys import Obj
from pivot.objects.resources import Resource

_ACCOUNTS = Resource("", "v1", "ServiceAccount", "serviceaccounts")
# Kubernetes issues no token for less, or for more.
_SHORTEST, _LONGEST = 600, 2**32


@dataclass(frozen=True, kw_only=True)
class KubeconfigResult(Result):
    path: Path
    server: str
    account: str
    expires: str

    def to_json(self) -> Obj:
        return {
            "version": JSON_VERSION,
            "path": printable(self.path),
            "server": self.server,
            "account": self.account,
            "expiresAt": self.expires,
        }


async def write_kubeconfig(spec: KubeconfigSpec, controls: Controls) -> KubeconfigResult:
    check_namespace(spec.namespace, "--namespace")
    if not _SHORTEST <= spec.seconds <= _LONGEST:
        raise OptionError("{0} is out of range.", "Give 10m or more, such as 30d.", "--duration")
    _refuse_overwriting(spec)
    account = f"{spec.namespace}/{spec.account}"
    with controls.stop.watching():
        async with connect(spec.access, ClientSettings(retry_for=10), "cluster") as client:
            cluster = _cluster(client, spec.server)
            if await client.get(_ACCOUNTS, spec.namespace, spec.account) is None:
                raise RefusedError(
                    f"The cluster at {client.server} has no ServiceAccount {account}.",
                    "Install the chart there with role=source, or apply deploy/rbac/mover.",
                )
            path = f"/api/v1/namespaces/{spec.namespace}/serviceaccounts/{spec.account}/token"
            asked = {"spec": {"expirationSeconds": int(spec.seconds)}}
            issued = (await client.request("POST", path, body=asked))["status"]
    document = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "pivot", "cluster": cluster}],
        "users": [{"name": spec.account, "user": {"token": issued["token"]}}],
        "contexts": [{"name": "pivot", "context": {"cluster": "pivot", "user": spec.account}}],
        "current-context": "pivot",
    }
    write_private(spec.out, yaml.safe_dump(document, sort_keys=False).encode())
    return KubeconfigResult(
        path=spec.out,
        server=cluster["server"],
        account=account,
        expires=issued["expirationTimestamp"],
    )


def _cluster(client: Client, server: str) -> Obj:
    if not client.verifies:
        raise RefusedError(
            "Your kubeconfig does not verify the server, so the token could go to an impostor.",
            "Give it the cluster's certificate authority, and take insecure-skip-tls-verify out.",
        )
    try:
        url = parse_url(server or client.server, ("https",))
    except ValueError as error:
        raise UsageError(
            f"The server's address {error}.", "Give --server https://HOST:PORT."
        ) from None
    cluster = {
        "server": str(url),
        "certificate-authority-data": base64.b64encode(client.authority.encode()).decode(),
        "tls-server-name": client.server_name,
    }
    return {key: value for key, value in cluster.items() if value}


def _refuse_overwriting(spec: KubeconfigSpec) -> None:
    """Renewing a token overwrites the last file. A slip must not overwrite the user's own."""
    try:
        text = spec.out.read_bytes() if spec.out.is_file() else b""
    except OSError:
        text = b"unreadable"
    if text and not text.endswith(b"current-context: pivot\n"):
        raise UsageError(
            f"{printable(spec.out)} exists, and this command did not write it.",
            "Name another file, or delete that one.",
        )
