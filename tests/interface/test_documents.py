"""What programs read: each command's JSON, the daemon's reports, and what is stored."""

import json

import pytest

from pivot.sandbox.api import address
from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.parts import build
from pivot.sandbox.seeding import seed
from pivot.sandbox.systems import Size, kubermatic
from tests.daemon.replicas import Replica, write_config
from tests.faults.trial import PAUSED
from tests.interface.pinning import assert_pinned
from tests.interface.shapes import shape
from tests.interface.stored import LEASE, stored_shapes
from tests.support.commands import pivot
from tests.support.history import History
from tests.support.standbys import DOWN, Sites

# The Flux that tracks the fleet is in neither cluster.
ALLOW = ("--allow", "gitops-unseen")
DETACHING = {"side": "source", "method": "PATCH", "resource": "baremetalhosts"}
POOL = ("ipam.metal3.io/v1alpha1", "IPPool")
MOVES = {"clusterctl.cluster.x-k8s.io/move": ""}


class Documents(dict):
    """Shapes, by a heading that says where each came from."""

    def __init__(self, namespace):
        self._namespace = namespace

    def add(self, heading, document):
        assert heading not in self
        self[heading] = shape(document, self._namespace)
        return document

    def run(self, heading, *flags, code=0):
        """The heading is the command line's start, and then perhaps a remark in brackets."""
        words = heading.partition(" (")[0].split()
        return self.add(heading, pivot(*words, *flags, "-o", "json").expect(code).json)


@pytest.fixture
def shown(namespace, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Documents(namespace)


@pytest.fixture
def sites(planes, namespace):
    """A Cluster that Flux tracks, a spare, and a pool that no pause stops."""
    fleet = metal3_fleet(namespace, 1, 1, 1, "consumer")
    pool = build(*POOL, namespace, "loose")
    pool["metadata"]["labels"] = MOVES
    pool["spec"] = {"namePrefix": "loose"}
    (cluster,) = (body for body in fleet if body["kind"] == "Cluster")
    cluster["metadata"].setdefault("labels", {}).update(
        {f"kustomize.toolkit.fluxcd.io/{key}": "gone" for key in ("name", "namespace")}
    )
    seed(planes.source, [*fleet, pool])
    return Sites(*planes, namespace)


def recording(sites):
    return History(
        (sites.source, sites.target), [sites.namespace, f"{sites.namespace}-state"], [LEASE]
    )


@pytest.mark.thorough
def test_moves(sites, shown, recipient, tmp_path):
    both = [*sites.both, *ALLOW]
    source = ["--kubeconfig", sites.source.kubeconfig, "-n", sites.namespace]
    (tmp_path / "files").mkdir()
    with recording(sites) as history:
        shown.run("move --wait soon", *both, code=2)
        shown.run("move (refused)", *sites.both, code=3)
        shown.run("graph", *sites.both)
        shown.run("explain BareMetalHost/cluster-0-host-0", *sites.both)
        shown.run("plan --out plan.json", *both)
        shown.add("plan.json", json.loads((tmp_path / "plan.json").read_bytes()))
        shown.run("move --dry-run --wave-size 1", *both)
        shown.run("move --to-directory files", *source)
        sites.stop_at(PAUSED, "move", *ALLOW)
        shown.run("status (in a move)", *sites.both)
        shown.run("rollback", *both)
        shown.run("rollback (again)", *both)
        sites.stop_at(DETACHING, "move", "--detach-hosts", *ALLOW)
        pivot("rollback", *both).expect(0)
        shown.run("move --wave-size 1 --backup-to store", *both, "--recipient", recipient)
        shown.run("move (again)", *both)
        shown.run("status (after a move)", *sites.both)
    assert_pinned("moves", shown | stored_shapes(history.events, sites.namespace))


@pytest.mark.thorough
def test_recovery(sites, shown, recipient, tmp_path):
    both, alone = [*sites.both, *ALLOW], [*sites.alone, *ALLOW]
    source = ["--kubeconfig", sites.source.kubeconfig, "-n", sites.namespace]
    store, key = ["--store", "store"], ["--identity", "key.txt"]
    # A snapshot is pinned when the next one has lost a private key.
    lost = build("v1", "Secret", sites.namespace, "lost") | {"stringData": {"tls.key": "none"}}
    lost["metadata"]["labels"] = MOVES
    sites.source.api.create(lost)
    with recording(sites) as history:
        first = shown.run("snapshot", *source, *store, "--recipient", recipient)
        sites.source.api.delete(*address(lost))
        sites.patch(sites.source, "Cluster", "cluster-0", {"metadata": {"labels": {"rack": "1"}}})
        shown.run("snapshot (again)", *source, *store, "--recipient", recipient)
        shown.run("snapshots list", *store)
        for command in ("show", "verify", "diff"):
            shown.run(f"snapshots {command}", *store, *key)
        shown.run("snapshots unpin", first["id"], *store)
        shown.run("snapshots prune --keep 1", *store)
        shown.run("drill", *alone, *store, *key)
        shown.run("restore", *alone, *store, *key)
        shown.run("sync --remove", *alone)
        shown.run("sync", *both)
        shown.run("status (with a standby)", *sites.both)
        shown.run("failover --dry-run", *both)
        shown.run("failover (from a dead source)", *DOWN, *alone)
        shown.run("release --spares", *alone)
        shown.run("status (before the fence)", *sites.both)
        shown.run("fence (stopped by the pool)", *both, code=1)
        sites.source.api.delete(*POOL, sites.namespace, "loose")
        shown.run("fence", *both)
        shown.run("failover --report report.json (planned)", *sites.swapped.both, *ALLOW)
        shown.add("report.json", json.loads((tmp_path / "report.json").read_bytes()))
    assert_pinned("recovery", shown | stored_shapes(history.events, sites.namespace))


@pytest.mark.thorough
def test_the_daemon(sites, shown, recipient, tmp_path):
    there, back = {"from": "a", "to": "b"}, {"from": "b", "to": "a"}
    jobs = {
        "snapshot": {"action": "snapshot", "from": "a", "store": "store", "recipients": recipient},
        "drill": {"action": "drill", "to": "b", "store": "store", "identities": "key.txt"},
        "sync": {"action": "sync", **there},
        "failover": {"action": "failover", **there},
        "move": {"action": "move", "schedule": "2099-01-01T00:00", **back},
        "failing": {"action": "drill", "to": "b", "store": "missing"},
    }
    for name, job in jobs.items():
        job |= {"report": f"{name}.json", "allow": ALLOW[1], "retries": 0}
    clusters = {"a": sites.source, "b": sites.target}
    file = write_config(tmp_path / "daemon.json", sites.namespace, clusters, jobs, home="b")
    with recording(sites) as history:
        shown.run("config check", "--config", file)
        for name in jobs:
            shown.run(f"run {name}", "--config", file, code=int(name == "failing"))
            if name != "failing":
                shown.add(f"report of {name}", json.loads((tmp_path / f"{name}.json").read_bytes()))
        shown.run("jobs", "--config", file)
    with Replica(file, tmp_path / "log") as daemon:
        daemon.until(lambda: all(daemon.job(name)["holder"] for name in jobs), "every Lease")
        for route in ("/jobs", "/jobs/move", "/runs"):
            shown.add(f"GET {route}", json.loads(daemon.request(route)[1]))
        for route in ("/healthz", "/readyz", "/metrics", "/jobs/unknown"):
            shown[f"GET {route}"] = {f"status {daemon.request(route)[0]}"}
    stored = stored_shapes(history.events, sites.namespace)
    assert_pinned("daemon", shown | {name: stored[name] for name in stored if "job" in name})


def test_copy_hardware(three, namespace, shown):
    size, where = Size(namespace, machines=1), f"{namespace}-hw"
    seed(three.source, [*kubermatic.machines(size, where), *kubermatic.servers(size, where)])
    clusters = ["--kubeconfig", three.source.kubeconfig]
    clusters += ["--tinkerbell-kubeconfig", three.tinkerbell.kubeconfig]
    shown.run("copy-hardware", *clusters, "-n", namespace)
    assert_pinned("hardware", shown)
