"""Cluster API's four controllers on one plane, with their admission and conversion webhooks."""

import base64
import contextlib
import shutil
import ssl
import sys
from urllib.parse import urlsplit

import orjson
import yaml

from pivot.sandbox import commands, crds, processes
from pivot.sandbox.api import wait_for
from tests.live import capi_relays
from tests.support import controllers, isolation
from tests.support.planes import SHARED_CRDS

CAPD = "capd-manager"
# Each program, and the release whose webhooks it serves.
MANAGERS = {
    "capi-manager": "cluster-api-1.13",
    "cabpk-manager": "kubeadm-bootstrap-1.13",
    "kcp-manager": "kubeadm-control-plane-1.13",
    CAPD: "capd-1.13",
}
# Where capd-manager serves its first workload cluster. No flag changes it.
WORKLOAD_PORT = 20000

_FOLDERS = (SHARED_CRDS / "cluster-api-1.13", SHARED_CRDS / "capd-1.13")
# By the first word of an API group. capi-manager converts the others.
_CONVERTERS = {"bootstrap": "cabpk-manager", "controlplane": "kcp-manager", "infrastructure": CAPD}


def why_unavailable():
    """None if the controllers can run on this machine."""
    if missing := [program for program in MANAGERS if not shutil.which(program)]:
        return f"not on PATH: {', '.join(missing)}"
    webhooks = (SHARED_CRDS.with_name("webhooks") / f"{name}.yaml" for name in MANAGERS.values())
    if absent := [str(path) for path in (*_FOLDERS, *webhooks) if not path.exists()]:
        return f"the providers' own definitions are not at {', '.join(absent)}"
    return isolation.why_unavailable()


class Managers:
    """The sandbox ends these processes together with its own.

    capd-manager has fixed ports, so it runs in a network namespace of its own.
    """

    def __init__(self, plane):
        self.plane = plane
        self._ports = {name: urlsplit(commands.free_url()).port for name in MANAGERS}
        self._home = plane.directory / f"{plane.name}.managers"
        self._home.mkdir()
        shutil.copy(plane.server_cert, self._home / "tls.crt")
        shutil.copy(plane.server_key, self._home / "tls.key")
        api, webhook, self.workload = (
            str(self._home / f"{name}.sock") for name in ("api", "webhook", "workload")
        )
        api_port, webhook_port = urlsplit(plane.url).port, self._ports[CAPD]
        self._relays = [capi_relays.Relay(api, api_port), capi_relays.Relay(webhook_port, webhook)]
        self._routes = [(api_port, api), (webhook, webhook_port), (self.workload, WORKLOAD_PORT)]

    def start(self):
        self.plane.install(self.definitions())
        for name, release in MANAGERS.items():
            controllers.register_webhooks(self.plane, release, self._ports[name])
            self._spawn(name)
        for name in MANAGERS:
            self._await(name)

    def forget_workload(self):
        """The workload cluster lives in capd-manager's memory."""
        processes.kill(self.plane.directory, f"{self.plane.name}.{CAPD}")
        self._spawn(CAPD)
        self._await(CAPD)

    def assert_running(self):
        for name in MANAGERS:
            controllers.assert_running(self.plane, name)

    def close(self):
        for relay in self._relays:
            relay.close()

    def definitions(self):
        """The providers' CRDs with all their versions, which the controllers convert."""
        authority = base64.b64encode(self.plane.ca_cert.read_bytes()).decode()
        loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
        versions = {
            crd["metadata"]["name"]: crd["spec"]["versions"]
            for folder in _FOLDERS
            for file in folder.glob("*.yaml")
            for crd in filter(None, yaml.load_all(file.read_bytes(), loader))
        }
        found = crds.real(_FOLDERS)
        for crd in found:
            spec = crd["spec"]
            spec["versions"] = versions[crd["metadata"]["name"]]
            if len(spec["versions"]) > 1:
                port = self._ports[_CONVERTERS.get(spec["group"].partition(".")[0], "capi-manager")]
                client = {"url": f"https://127.0.0.1:{port}/convert", "caBundle": authority}
                webhook = {"clientConfig": client, "conversionReviewVersions": ["v1"]}
                spec["conversion"] = {"strategy": "Webhook", "webhook": webhook}
        return found

    def _spawn(self, name):
        environment = ["env", "-i", f"KUBECONFIG={self.plane.kubeconfig}"]
        flags = [
            f"--webhook-port={self._ports[name]}",
            f"--webhook-cert-dir={self._home}",
            "--diagnostics-address=0",
            "--health-addr=0",
            "--feature-gates=ClusterTopology=true" + (",MachinePool=false" if name == CAPD else ""),
            "--skip-crd-migration-phases=StorageVersionMigration,CleanupManagedFields",
        ]
        wrapper = []
        if name == CAPD:
            environment += ["POD_IP=127.0.0.1", f"DOCKER_HOST=unix://{self._home}/no-docker.sock"]
            # Control-plane machines that are rebuilt together may each found an etcd cluster.
            flags.append("--concurrency=1")
            routes = orjson.dumps(self._routes).decode()
            wrapper = isolation.isolated(sys.executable, "-I", capi_relays.__file__, routes)
        command = [*wrapper, *environment, shutil.which(name), *flags]
        processes.spawn(self.plane.directory, f"{self.plane.name}.{name}", command)

    def _await(self, name):
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.load_verify_locations(self.plane.ca_cert)

        # A relay accepts a connection whether or not anything is behind it.
        def shakes_hands():
            controllers.assert_running(self.plane, name)
            with contextlib.suppress(OSError), capi_relays.connect(self._ports[name]) as stream:
                stream.settimeout(10)
                tls.wrap_socket(stream, server_hostname="127.0.0.1").close()
                return True
            return False

        wait_for(shakes_hands, f"the webhooks of {name} on the {self.plane.name}")
