"""`sync` keeps a paused copy, and only reads the source."""

import signal

import pytest

from pivot.sandbox.api import address, wait_for
from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.seeding import seed
from tests.support.commands import finish, pivot, start
from tests.support.dumps import assert_unchanged
from tests.support.history import History
from tests.support.promises import assert_promises
from tests.support.proxy import Answer, FaultProxy
from tests.support.standbys import Sites, names, writes

NOTHING = {"created": 0, "updated": 0, "pruned": 0}


def remove(plane, *bodies):
    for body in bodies:
        plane.api.patch(*address(body), {"metadata": {"finalizers": None}})
        plane.api.delete(*address(body))


def test_sync_creates_updates_replaces_and_prunes_and_then_rests(planes, small):
    source, target, namespace = small.source, small.target, small.namespace
    small.patch(source, "Secret", "cluster-0-ca", {"immutable": True})
    count = len(small.on(source))
    with History(planes, namespace) as first, FaultProxy(source) as proxy:
        report = Sites(proxy, target, namespace).sync().json
    assert proxy.writes == []
    assert report["written"] == NOTHING | {"created": count}
    assert all(unit["complete"] for unit in report["units"])
    assert small.running(target) == set()
    assert_promises(first.events)

    objects = small.on(source)
    ca = objects.one("Secret", "cluster-0-ca")
    remove(source, ca, objects.one("HardwareData", "spare-0"))
    source.api.create(
        ca | {"metadata": {"name": "cluster-0-ca", "namespace": namespace}, "data": {"k": "bmV3"}}
    )
    small.patch(source, "Machine", "cluster-0-machine-0", {"metadata": {"labels": {"rack": "7"}}})
    with History(planes, namespace) as second:
        assert small.sync().json["written"] == {"created": 0, "updated": 1, "pruned": 2}
    assert_promises(second.events)
    copies = small.on(target)
    assert copies.one("Secret", "cluster-0-ca")["data"] == {"k": "bmV3"}
    assert copies.one("Machine", "cluster-0-machine-0")["metadata"]["labels"]["rack"] == "7"
    assert copies.keys() == small.on(source).keys()

    with History(planes, namespace) as third:
        assert small.sync().json["written"] == NOTHING
    assert writes(third, "target") == writes(third, "source") == []


@pytest.mark.thorough
def test_a_source_that_lost_most_of_its_objects_does_not_empty_the_standby(sites):
    sites.sync()
    before = sites.on(sites.target)
    doomed = [
        body for key, body in sites.on(sites.source).items() if key.name.startswith("cluster")
    ]
    for body in doomed:
        sites.source.api.patch(*address(body), {"metadata": {"ownerReferences": None}})
    remove(sites.source, *doomed)

    assert sites.sync(code=3).findings() == {("source-shrank", None)}
    assert_unchanged(before, sites.on(sites.target))

    sites.sync("--allow", "source-shrank")
    assert {key.name for key in sites.on(sites.target)} == {"spare-0", "spare-0-bmc"}

    remove(sites.source, sites.on(sites.source).one("BareMetalHost", "spare-0"))
    assert ("empty-selection", None) in sites.sync("--allow", "source-shrank", code=3).findings()
    assert sites.on(sites.target).of_kind("BareMetalHost")


def test_one_cluster_never_blocks_another_and_each_has_its_own_record(sites):
    unready = {"status": {"nodeRef": None}}
    sites.patch(sites.source, "Machine", "cluster-0-machine-0", unready, subresource="status")

    def deny(request):
        name = (
            (request.body or {}).get("metadata", {}).get("name") if request.method == "POST" else ""
        )
        if name == "spare-0" and request.path.endswith("/hardwaredata"):
            return Answer(422, reason="Invalid")
        return None

    with FaultProxy(sites.target, deny) as proxy:
        report = Sites(sites.source, proxy, sites.namespace).sync(code=1).json
    units = {
        unit["object"]["name"]: (unit["complete"], bool(unit["unsettled"]))
        for unit in report["units"]
    }
    assert units == {
        "cluster-0": (True, True),
        "cluster-1": (True, False),
        "spare-0": (False, False),
    }

    report = sites.lose_source(code=1).json
    held = {each["object"]["name"]: each["reason"] for each in report["heldBack"]}
    assert names(report["released"]) == {"cluster-1"}
    assert "mid-change" in held["cluster-0"]
    assert "did not finish" in held["spare-0"]
    assert sites.running(sites.target) == {"cluster-1", "cluster-1-host-0"}
    refusal = pivot("release", *sites.alone, "--only", "BareMetalHost/spare-0").expect(3)
    assert refusal.findings() == {("standby-incomplete", "BareMetalHost/spare-0")}


@pytest.mark.thorough
def test_a_narrower_sync_leaves_the_rest_of_the_standby_alone(planes, sites):
    sites.sync()
    with History(planes, sites.namespace) as history:
        assert sites.sync("--cluster", "cluster-1").json["written"] == NOTHING
    assert writes(history, "target") == []
    assert names(sites.lose_source("--dry-run").json["released"]) == {"cluster-0", "cluster-1"}


@pytest.mark.thorough
def test_a_copy_that_someone_unpaused_is_not_overwritten(small):
    small.sync()
    small.patch(small.target, "Cluster", "cluster-0", {"spec": {"paused": None}})
    assert small.sync(code=1).findings() == {("standby-unpaused", "Cluster/cluster-0")}
    assert small.running(small.target) == {"cluster-0"}


@pytest.mark.thorough
def test_copies_are_exempt_from_gitops_until_the_failover(small):
    prune = "kustomize.toolkit.fluxcd.io/prune"
    labels = {f"kustomize.toolkit.fluxcd.io/{field}": "fleet" for field in ("name", "namespace")}
    tracked = {"metadata": {"labels": labels, "annotations": {prune: "enabled"}}}
    original = small.patch(small.source, "Metal3Cluster", "cluster-0", tracked)

    def annotations():
        return small.on(small.target).one("Metal3Cluster", "cluster-0")["metadata"]["annotations"]

    small.sync()
    assert (
        annotations()[prune] == annotations()["kustomize.toolkit.fluxcd.io/reconcile"] == "disabled"
    )
    assert small.sync().json["written"] == NOTHING
    small.lose_source()
    assert annotations() == original["metadata"]["annotations"]


@pytest.mark.thorough
def test_watch_follows_changes_and_lets_a_failover_in(small):
    source, target = small.source, small.target
    process = start("sync", "--watch", *small.both)
    try:
        process.stdout.readline()
        small.patch(source, "BareMetalHost", "spare-0", {"metadata": {"labels": {"rack": "9"}}})
        seed(source, metal3_fleet(small.namespace, 0, 0, 1, prefix="new-"))

        def arrived():
            hosts = {h["metadata"]["name"]: h for h in small.on(target).of_kind("BareMetalHost")}
            labels = hosts["spare-0"]["metadata"].get("labels", {})
            return labels.get("rack") == "9" and "status" in hosts.get("new-spare-0", {})

        wait_for(arrived, "the changes to reach the standby")
        assert names(small.lose_source().json["released"]) == {"cluster-0"}
        small.patch(source, "Cluster", "cluster-0", {"metadata": {"labels": {"stale": "yes"}}})
        small.patch(source, "BareMetalHost", "spare-0", {"metadata": {"labels": {"rack": "10"}}})
        wait_for(
            lambda: (
                small.on(target).one("BareMetalHost", "spare-0")["metadata"]["labels"]["rack"]
                == "10"
            ),
            "the spare to be synced",
        )
    finally:
        process.send_signal(signal.SIGTERM)
        result = finish(process)
    result.expect(0)
    assert small.running(target) == {"cluster-0", "cluster-0-host-0"}
    assert "stale" not in small.on(target).one("Cluster", "cluster-0")["metadata"].get("labels", {})


@pytest.mark.thorough
def test_a_source_cannot_empty_the_standby_step_by_step(planes, namespace):
    seed(planes.source, metal3_fleet(namespace, 0, 0, 5))
    sites = Sites(*planes, namespace)
    sites.sync()

    def lose(*spares):
        objects = sites.on(sites.source).items()
        doomed = [body for key, body in objects if key.name.startswith(spares)]
        remove(sites.source, *sorted(doomed, key=lambda body: body["kind"] == "BareMetalHost"))

    lose("spare-0", "spare-1")
    sites.sync()
    lose("spare-2")
    assert sites.sync(code=3).findings() == {("source-shrank", None)}
    sites.sync("--allow", "source-shrank")
    assert sites.sync().json["objects"] == 6


@pytest.mark.thorough
def test_promise_2_a_host_that_a_sync_left_without_its_cluster_stays_paused(small):
    small.sync()
    seed(small.source, metal3_fleet(small.namespace, 1, 1, 0, "consumer", prefix="new-"))
    small.sync()
    # As if that sync had died after the host's create, and before its Metal3Machine's.
    copies = small.on(small.target)
    host = copies.one("BareMetalHost", "new-cluster-0-host-0")
    small.target.api.patch(*address(host), {"spec": {"consumerRef": None}})
    machine = copies.one("Metal3Machine", "new-cluster-0-machine-0")
    small.target.api.patch(*address(machine), {"metadata": {"annotations": None}})

    report = small.lose_source(code=1).json
    assert names(report["heldBack"]) == {"new-cluster-0", "new-cluster-0-host-0", "spare-0"}
    assert small.running(small.target) == {"cluster-0", "cluster-0-host-0"}


def test_promise_1_release_does_not_free_what_a_live_source_has_synced_since(small):
    small.sync()
    small.lose_source()
    small.sync()
    assert "may still manage" in pivot("release", *small.alone).expect(2).err
    assert "spare-0" not in small.running(small.target)
