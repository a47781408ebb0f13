"""A pair of planes with the real Cluster API, CAPM3 and baremetal-operator, and their webhooks.

    restart_isolated()
    with controlled_pair(controlled_fleet("fleet", machines=10)) as (source, target):
        ...

baremetal-operator runs in test mode, with no Ironic. No workload cluster answers.
"""

import base64
import contextlib
import shutil
import socket
import time
from urllib.parse import urlsplit

import yaml

from pivot.sandbox import commands, crds, processes
from pivot.sandbox.api import wait_for
from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.plane import start_planes
from pivot.sandbox.seeding import seed, seed_providers
from tests.support import isolation
from tests.support.dumps import dump
from tests.support.planes import SHARED_CRDS, Pair

SETS = ("cluster-api-1.13", "capm3-1.13-dev", "baremetal-operator-0.13", "metal3-ipam-1.12")
# Each program, and the release whose webhooks it serves.
MANAGERS = {
    "capi-manager": "cluster-api-1.13",
    "capm3-manager": "capm3-1.13-dev",
    "bmo-manager": "baremetal-operator-0.13",
}
_WEBHOOKS = SHARED_CRDS.with_name("webhooks")


def why_unavailable():
    """None if the controllers can run on this machine."""
    if missing := [program for program in MANAGERS if not shutil.which(program)]:
        return f"not on PATH: {', '.join(missing)}"
    if absent := [str(folder) for folder in (SHARED_CRDS, _WEBHOOKS) if not folder.is_dir()]:
        return f"the providers' own definitions are not at {' and '.join(absent)}"
    return isolation.why_unavailable()


def controlled_fleet(namespace, clusters=1, machines=10, spares=1):
    """A fleet on which these controllers come to rest."""
    objects = metal3_fleet(namespace, clusters, machines, spares, capm3="1.13-dev")
    for body in objects:
        if body["kind"] == "BareMetalHost":
            # Test mode has one power switch for all hosts. They would fight over it for ever.
            body["spec"]["online"] = body["status"]["poweredOn"] = True
    return objects


@contextlib.contextmanager
def controlled_pair(objects):
    """`objects` are on the source, and its controllers have finished with them."""
    if not isolation.is_isolated():
        raise RuntimeError("The controllers bind every interface: call restart_isolated() first.")
    with start_planes(
        Pair._fields,
        shared_etcd=True,
        crds=crds.real(SHARED_CRDS / name for name in SETS),
        apiserver_flags=["--etcd-compaction-interval=0"],
    ) as planes:
        pair = Pair(*planes)
        seed(pair.source, objects)
        for plane in pair:
            seed_providers(plane)
        ports = {(plane, name): _start(plane, name) for plane in pair for name in MANAGERS}
        for (plane, name), port in ports.items():
            _await_webhooks(plane, name, port)
        for namespace in {body["metadata"]["namespace"] for body in objects}:
            settle(pair.source, namespace)
        yield pair


def settle(plane, namespace, quiet=3.0):
    """Waits until each controller has been at its objects, and nothing has changed for a while."""
    last, since = None, 0.0

    def at_rest():
        nonlocal last, since
        time.sleep(quiet / 3)
        for name in MANAGERS:
            assert_running(plane, name)
        objects = dump(plane, namespace)
        versions = {key: body["metadata"]["resourceVersion"] for key, body in objects.items()}
        if versions != last:
            last, since = versions, time.monotonic()
        return time.monotonic() - since >= quiet and all(map(_reconciled, objects.values()))

    wait_for(at_rest, f"the controllers of the {plane.name} to come to rest", 600)


def log_of(plane, name):
    return (plane.directory / f"{plane.name}.{name}.log").read_text(errors="replace")


def _reconciled(body):
    """The generated fleet has no condition on a host and no Paused condition anywhere."""
    conditions = body.get("status", {}).get("conditions", ())
    if body["kind"] in ("Cluster", "Machine", "Metal3Cluster"):
        return any(each["type"] == "Paused" for each in conditions)
    return body["kind"] != "BareMetalHost" or bool(conditions)


def _start(plane, name):
    """The sandbox ends these processes together with its own."""
    home = plane.directory / f"{plane.name}.{name}"
    # baremetal-operator has no flag for this folder, and looks for it under TMPDIR.
    certificates = home / "k8s-webhook-server" / "serving-certs"
    certificates.mkdir(parents=True)
    shutil.copy(plane.server_cert, certificates / "tls.crt")
    shutil.copy(plane.server_key, certificates / "tls.key")
    port = urlsplit(commands.free_url()).port
    flags = [f"--webhook-port={port}", "--health-addr=0"]
    if name == "bmo-manager":
        flags += ["--test-mode", "--metrics-addr=0"]
    else:
        flags += [
            f"--webhook-cert-dir={certificates}",
            "--diagnostics-address=0",
            "--skip-crd-migration-phases=StorageVersionMigration",
            "--skip-crd-migration-phases=CleanupManagedFields",
        ]
    register_webhooks(plane, MANAGERS[name], port)
    environment = ["env", "-i", f"KUBECONFIG={plane.kubeconfig}", f"TMPDIR={home}"]
    processes.spawn(plane.directory, home.name, [*environment, shutil.which(name), *flags])
    return port


def register_webhooks(plane, release, port):
    authority = base64.b64encode(plane.ca_cert.read_bytes()).decode()
    for body in filter(None, yaml.safe_load_all((_WEBHOOKS / f"{release}.yaml").read_text())):
        body["metadata"]["name"] = release
        for webhook in body["webhooks"]:
            url = f"https://127.0.0.1:{port}{webhook['clientConfig']['service']['path']}"
            webhook["clientConfig"] = {"url": url, "caBundle": authority}
        plane.api.create(body)


def _await_webhooks(plane, name, port):
    def listens():
        assert_running(plane, name)
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    wait_for(listens, f"the webhooks of {name} on the {plane.name}")


def assert_running(plane, name):
    process = f"{plane.name}.{name}"
    if not processes.running(plane.directory, process):
        raise AssertionError(f"{process} exited:\n{processes.last_words(plane.directory, process)}")
