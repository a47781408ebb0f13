"""Failover with the source alive, and with the source taken to be down."""

import orjson
import pytest

from pivot.cluster.node_check import inline_kubeconfig
from pivot.sandbox.api import address
from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.seeding import seed
from tests.recovery.workload import encoded, kubeconfig, node, reach_nodes_on
from tests.support.commands import pivot
from tests.support.dumps import assert_arrived, assert_empty, assert_unchanged
from tests.support.history import History
from tests.support.printed import run_printed
from tests.support.promises import assert_promises
from tests.support.proxy import Answer, FaultProxy
from tests.support.standbys import Sites, as_text, names, writes

SMALL = {"cluster-0", "cluster-0-host-0", "spare-0"}


def epochs(sites):
    found = pivot("status", *sites.alone).expect(0).json["epochs"]
    return {each["object"]["name"]: (each["epoch"], each["here"]) for each in found}


def status_text(sites):
    return pivot("status", *as_text(sites.both)).expect(0).out


@pytest.mark.thorough
def test_promises_1_and_2_hold_for_a_failover_and_its_failback(planes, small, tmp_path):
    source, target = planes
    assert pivot("failover", *small.both).expect(3).findings() == {("no-standby", None)}
    small.sync()
    small.patch(source, "Machine", "cluster-0-machine-0", {"metadata": {"labels": {"rack": "7"}}})
    before = small.on(source)

    with History(planes, small.namespace) as history:
        checked = pivot("failover", "--dry-run", *small.both).expect(0).json
    assert (checked["ready"], checked["behind"]) == (True, 1)
    assert writes(history, "source") == writes(history, "target") == []

    with History(planes, small.namespace) as history:
        report = pivot("failover", *small.both).expect(0).json
    assert_promises(history.events)
    assert_arrived(before, small.on(target))
    assert (small.running(source), small.running(target)) == (set(), SMALL)
    assert small.on(source).keys() == before.keys()
    (stored,) = tmp_path.glob("pivot-failover-*.json")
    assert orjson.loads(stored.read_bytes())["run"] == report["run"]
    assert pivot("failover", *small.both).expect(0).json["outcome"] == "already-failed-over"

    # The older side can neither sync nor move them.
    assert ("handed-over", "Cluster/cluster-0") in small.sync(code=3).findings()
    assert ("handed-over", "Cluster/cluster-0") in pivot("move", *small.both).expect(3).findings()
    assert epochs(small) == {"cluster-0": (1, True), "spare-0": (1, True)}
    assert epochs(small.swapped) == {"cluster-0": (1, False), "spare-0": (1, False)}

    small.patch(target, "Machine", "cluster-0-machine-0", {"metadata": {"labels": {"rack": "8"}}})
    with History(planes, small.namespace) as history:
        pivot("failover", *small.swapped.both).expect(0)
    assert_promises(history.events, source="target", target="source")
    assert (small.running(source), small.running(target)) == (SMALL, set())
    back = small.on(source)
    assert back.one("Machine", "cluster-0-machine-0")["metadata"]["labels"]["rack"] == "8"
    assert all(back[key]["metadata"]["uid"] == before[key]["metadata"]["uid"] for key in before)
    assert epochs(small.swapped) == {"cluster-0": (2, True), "spare-0": (2, True)}
    small.sync()
    assert not any(small.sync().json["written"].values())


@pytest.mark.thorough
def test_a_failed_run_leaves_the_standby_and_a_move_then_uses_it(planes, small):
    small.sync()
    before, copies = small.on(small.source), small.on(small.target)

    def deny_the_pause(request):
        if request.is_write and request.method == "PATCH" and "/clusters/" in request.path:
            return Answer(422, reason="Invalid")
        return None

    with FaultProxy(small.source, deny_the_pause) as proxy:
        failed = pivot("failover", *Sites(proxy, small.target, small.namespace).both).expect(1)
    assert failed.json["state"] == "rolled-back"
    assert_unchanged(before, small.on(small.source))
    assert_unchanged(copies, small.on(small.target))

    with History(planes, small.namespace) as history:
        pivot("move", *small.both).expect(0)
    assert_promises(history.events)
    assert not [event for event in writes(history, "target") if event.type == "ADDED"]
    assert_arrived(before, small.on(small.target))
    assert_empty(small.on(small.source))
    assert pivot("status", *small.alone).expect(0).json["standbys"] == []


@pytest.mark.thorough
def test_one_cluster_fails_over_and_no_later_sync_touches_it(planes, sites):
    sites.sync()
    with History(planes, sites.namespace) as history:
        pivot("failover", *sites.both, "--cluster", "cluster-1").expect(0)
    assert_promises(history.events)
    assert sites.running(sites.target) == {"cluster-1", "cluster-1-host-0"}
    assert sites.running(sites.source) == {"cluster-0", "cluster-0-host-0", "spare-0"}

    with History(planes, sites.namespace) as history:
        report = sites.sync()
    assert ("skipped", "Cluster/cluster-1") in report.findings("warning")
    assert names(report.json["units"]) == {"cluster-0", "spare-0"}
    assert writes(history, "target") == []


def test_without_the_source_only_settled_clusters_take_over_and_fence_stops_them_there(sites):
    source, target = sites.source, sites.target
    with node(source, reach_nodes_on(sites, source, "cluster-0")):
        sites.sync()
    assert pivot("release", *sites.alone).expect(2).json["outcome"] == "wrong-usage"
    alive = pivot("failover", "--source-is-down", *sites.both).expect(3)
    assert alive.findings() == {("source-answers", None)}
    too_old = sites.lose_source("--dry-run", "--max-age", "1ms", code=3).json
    assert too_old["released"] == []
    assert sites.running(target) == set()

    report = sites.lose_source().json
    held = {each["object"]["name"]: each["reason"] for each in report["heldBack"]}
    assert "the source may run on it" in held["cluster-0"]
    assert "spare" in held["spare-0"]
    assert report["standbyAgeSeconds"] > 0
    assert sites.running(target) == {"cluster-1", "cluster-1-host-0"}

    assert names(pivot("fence", *sites.both).expect(0).json["fenced"]) == {"cluster-1"}
    assert sites.running(source) == {"cluster-0", "cluster-0-host-0", "spare-0"}
    assert pivot("fence", *sites.both).expect(0).json["paused"] == 0

    pivot("release", *sites.alone, "--only", "BareMetalHost/spare-*").expect(0)
    assert sites.running(target) == {"cluster-1", "cluster-1-host-0", "spare-0"}
    own = ("--cluster", "cluster-0", "--allow", "nodes-differ")
    assert "`pivot fence " in pivot("release", *as_text(sites.alone), *own).expect(0).out
    assert f"machines:\n  Cluster/{sites.namespace}/cluster-0\n" in status_text(sites)
    pivot("fence", *sites.both).expect(0)
    assert "Both clusters" not in status_text(sites)
    assert (len(sites.running(target)), sites.running(source)) == (5, set())

    # A fenced source is a standby that nobody may trust before a sync.
    assert sites.swapped.lose_source("--dry-run", code=3).json["released"] == []
    pivot("failover", *sites.swapped.both).expect(0)
    assert (len(sites.running(source)), sites.running(target)) == (5, set())


def test_promise_2_a_damaged_standby_is_not_unpaused(sites):
    sites.sync()
    copies = sites.on(sites.target)
    secret = address(copies.one("Secret", "cluster-0-host-0-bmc"))
    sites.target.api.patch(*secret, {"metadata": {"finalizers": None}})
    sites.target.api.delete(*secret)
    host = copies.one("BareMetalHost", "cluster-1-host-0")
    sites.target.api.put_status({name: value for name, value in host.items() if name != "status"})

    assert sites.lose_source(code=1).json["released"] == []
    allowed = ("--allow", "standby-incomplete", "--allow", "nodes-differ")
    refusal = pivot("release", *sites.alone, "--spares", *allowed).expect(3)
    assert refusal.findings() == {
        ("standby-defective", "Cluster/cluster-1"),
        ("standby-defective", "BareMetalHost/cluster-1-host-0"),
    }
    assert sites.running(sites.target) == set()


@pytest.mark.thorough
def test_what_no_pause_stops_is_kept_as_data_until_the_failover(planes, small):
    source, target = planes
    small.patch(source, "IPPool", "cluster-0-pool", {"spec": {"clusterName": None}})
    before = small.on(source)

    def address_owners(plane):
        (found,) = small.on(plane).of_kind("IPAddress")
        return {owner["kind"] for owner in found["metadata"]["ownerReferences"]}

    small.sync()
    assert (small.on(target).of_kind("IPPool"), address_owners(target)) == ([], {"IPClaim"})

    pivot("failover", *small.both).expect(0)
    assert_arrived(before, small.on(target))
    assert (small.on(source).of_kind("IPPool"), address_owners(source)) == ([], {"IPClaim"})

    assert names(small.swapped.lose_source().json["released"]) == {"cluster-0"}
    pool, original = (each.one("IPPool", "cluster-0-pool") for each in (small.on(source), before))
    assert (pool["spec"], pool["status"]) == (original["spec"], original["status"])
    assert pool["metadata"].get("annotations") == original["metadata"].get("annotations")
    assert address_owners(source) == {"IPClaim", "IPPool"}


def test_promise_5_a_failover_that_is_cut_short_finishes(small):
    small.sync()

    def refuse_the_cluster(request):
        return (
            Answer(422, reason="Invalid")
            if request.method == "PATCH" and "/clusters/" in request.path
            else None
        )

    with FaultProxy(small.target, refuse_the_cluster) as proxy:
        assert (
            Sites(small.source, proxy, small.namespace).lose_source(code=1).json["state"]
            == "committed"
        )
    assert small.running(small.target) == {"cluster-0-host-0"}
    assert ("unfinished-run", None) in small.sync(code=3).findings()
    small.lose_source()
    assert small.running(small.target) == {"cluster-0", "cluster-0-host-0"}
    assert epochs(small) == {"cluster-0": (1, True)}


@pytest.mark.thorough
def test_release_compares_machines_with_nodes(small, tmp_path):
    """The source's plane stands in for the workload cluster."""
    workload, trap = small.source, tmp_path / "ran"
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "touch"}
    name = reach_nodes_on(small, workload, "cluster-0", exec=plugin | {"args": [str(trap)]})
    small.sync()
    small.lose_source("--max-age", "1ms", code=1)

    (finding,) = pivot("release", *small.alone).expect(3).json["findings"]
    assert finding["id"] == "nodes-differ"
    assert any(f"has no Node {name}" in detail for detail in finding["details"])
    assert small.running(small.target) == set()

    with node(workload, name):
        small.release()
    assert small.running(small.target) == SMALL - {"spare-0"}
    assert not trap.exists()


@pytest.mark.parametrize(
    "user",
    [
        {"tokenFile": "/etc/hostname"},
        {"client-key": "key.pem"},
        {"exec": {"command": "true"}},
        {"auth-provider": {"name": "oidc"}},
    ],
)
def test_a_stored_kubeconfig_gives_no_program_and_no_path(user):
    cluster = {
        "server": "https://127.0.0.1:1",
        "certificate-authority": "ca.pem",
        "proxy-url": "http://127.0.0.1:2",
    }
    assert inline_kubeconfig(kubeconfig(cluster, user)) is None
    kept = inline_kubeconfig(kubeconfig(cluster, user | {"token": "t"}))
    assert kept["users"][0]["user"] == {"token": "t"}
    assert kept["clusters"][0]["cluster"] == {"server": "https://127.0.0.1:1"}


@pytest.mark.parametrize(
    "stored", ["", "!!!", encoded(b"[]"), encoded(b"contexts: [1]"), encoded(b"a: [")]
)
def test_a_stored_kubeconfig_that_is_broken_is_no_kubeconfig(stored):
    assert inline_kubeconfig(stored) is None


@pytest.mark.thorough
def test_promise_4_no_sync_prunes_a_host_that_only_the_fenced_source_knows(small):
    small.sync()
    consumer = small.on(small.source).one("BareMetalHost", "cluster-0-host-0")["spec"][
        "consumerRef"
    ]
    seed(small.source, metal3_fleet(small.namespace, 0, 0, 1, prefix="late-"))
    small.patch(small.source, "BareMetalHost", "late-spare-0", {"spec": {"consumerRef": consumer}})
    small.lose_source()

    fenced = pivot("fence", *small.both).expect(0)
    assert fenced.findings("warning") == {
        ("only-on-old-source", "BareMetalHost/late-spare-0"),
        ("hosts-still-known", None),
    }
    assert small.running(small.source) == {"spare-0"}
    small.swapped.sync("--cluster", "cluster-0")
    assert len([key for key in small.on(small.source) if key.name.startswith("late-")]) == 3


@pytest.mark.thorough
def test_a_planned_failover_that_a_takeover_overtook_ends_at_the_fence(small):
    small.sync()

    def deny_the_commit(request):
        return Answer(422, reason="Invalid") if "manifest.gz" in str(request.body) else None

    with FaultProxy(small.source, deny_the_commit) as proxy:
        cut_short = Sites(proxy, small.target, small.namespace)
        pivot("failover", *cut_short.both, "--no-rollback").expect(1)
    assert names(small.lose_source().json["released"]) == {"cluster-0"}
    assert small.running(small.source) == set()

    for command in ("failover", "rollback"):
        refusal = pivot(command, *small.both).expect(3)
    assert "Ended run" in run_printed(refusal, "fence").expect(0).out
    assert small.running(small.source) == {"spare-0"}
    assert pivot("failover", *small.both).expect(0).json["outcome"] == "failed-over"
    assert (small.running(small.source), small.running(small.target)) == (set(), SMALL)
