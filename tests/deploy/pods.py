"""What a kubelet would do for the chart's Deployment, less the container."""

import base64
import os
import subprocess
from urllib.parse import urlsplit

import pytest

from tests.daemon.replicas import Replica

_UNSHARE = ("unshare", "--mount", "--map-root-user")
# A mount of its own, so that the account's files are where a pod has them.
_MOUNT = (
    "mount -t tmpfs none /var/run && mkdir -p /var/run/secrets/kubernetes.io && "
    'ln -s "$0" /var/run/secrets/kubernetes.io/serviceaccount && exec "$@"'
)


def pod(plane, folder):
    """A replica with the Deployment's own account, ConfigMap and Secret."""
    if subprocess.run([*_UNSHARE, "true"], capture_output=True).returncode:
        pytest.skip("this user may not make a mount namespace")
    api, server = plane.api, urlsplit(plane.url)
    spec = api.get("apps/v1", "Deployment", "pivot", "pivot")["spec"]["template"]["spec"]
    volumes = {each["name"]: each for each in spec["volumes"]}
    config = api.get("v1", "ConfigMap", "pivot", volumes["config"]["configMap"]["name"])
    secret = api.get("v1", "Secret", "pivot", volumes["credentials"]["secret"]["secretName"])
    files = {
        **{f"config/{name}": text.encode() for name, text in config["data"].items()},
        **{f"credentials/{name}": base64.b64decode(text) for name, text in secret["data"].items()},
        "account/token": plane.service_account_token("pivot", spec["serviceAccountName"]).encode(),
        "account/ca.crt": plane.ca_cert.read_bytes(),
        "account/namespace": b"pivot",
    }
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    address = {"KUBERNETES_SERVICE_HOST": server.hostname, "KUBERNETES_SERVICE_PORT": server.port}
    return Replica(
        folder / "config/pivot.yaml",
        folder / "log",
        prefix=[*_UNSHARE, "sh", "-c", _MOUNT, folder / "account"],
        env=os.environ | {name: str(value) for name, value in address.items()},
    )
