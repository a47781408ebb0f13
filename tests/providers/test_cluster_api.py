"""Classes, add-ons, pools and addresses, on a provider that only the contract describes."""

from dataclasses import replace

import pytest

from pivot.providers import cluster_api_readiness
from pivot.sandbox.seeding import seed
from pivot.sandbox.systems import Size, cluster_api
from tests.providers.kinds import CONTRACT_PAUSING, annotate, annotations, named, serve, warnings
from tests.support.commands import between, pivot
from tests.support.dumps import assert_arrived, assert_unchanged, dump
from tests.support.history import History
from tests.support.promises import CAPI_PAUSE, assert_promises

SET = ("addons.cluster.x-k8s.io", "ClusterResourceSet")
CLASS = ("ClusterClass", "standard")
BLOCK = "clusterctl.cluster.x-k8s.io/block-move"


@pytest.fixture(scope="module")
def pair(planes):
    serve(planes, cluster_api.provider_crds())
    return planes


def states(events):
    """After each event: the event, and its side's objects by (kind, name)."""
    sides = {"source": {}, "target": {}}
    for event in events:
        live, name = sides[event.side], (event.key.kind, event.key.name)
        live[name] = event.object
        if event.type == "DELETED":
            del live[name]
        if event.type != "EXISTING":
            yield event, live


def assert_nothing_could_be_applied_twice(events):
    """A set that runs applies its resources to any Cluster without a binding, paused or not."""
    for event, live in states(events):
        resource_set = live.get(("ClusterResourceSet", "cni"))
        if resource_set and CAPI_PAUSE not in annotations(resource_set):
            for kind, name in live:
                assert kind != "Cluster" or ("ClusterResourceSetBinding", name) in live, event


def assert_no_claim_could_be_answered(events):
    for event, live in states(events):
        for (kind, name), claim in live.items():
            if kind == "IPAddressClaim" and not (
                claim.get("status") and ("IPAddress", name) in live
            ):
                pool = live["SandboxIPPool", claim["spec"]["poolRef"]["name"]]
                assert CAPI_PAUSE in annotations(pool), event


@pytest.mark.thorough
def test_a_whole_fleet_arrives_by_the_contract_alone(pair, namespace):
    classes = f"{namespace}-classes"
    seed(pair.source, cluster_api.fleet(Size(namespace)))
    before, shared = dump(pair.source, namespace), dump(pair.source, classes)

    with History(pair, [namespace, classes]) as history:
        result = pivot("move", *between(*pair, namespace), "-o", "json").expect(0)

    assert_promises(history.events, pausing=CONTRACT_PAUSING, shared=[CLASS])
    assert_nothing_could_be_applied_twice(history.events)
    assert_no_claim_could_be_answered(history.events)
    assert_arrived(before, dump(pair.target, namespace))
    assert_arrived(shared, dump(pair.target, classes))
    assert_unchanged(shared, dump(pair.source, classes))
    assert {key.name for key in dump(pair.source, namespace)} == {"account"}
    assert warnings(result) == {("join-token-expires", "MachinePool/cluster-0-pool")}
    writes = [e.key.kind for e in history.events if e.side == "target"]
    assert writes.index("ClusterClass") < writes.index("Cluster")
    assert writes[::-1].index("ClusterResourceSet") < writes[::-1].index("Cluster")


@pytest.mark.thorough
def test_a_set_that_runs_on_both_sides_never_sees_a_cluster_without_its_binding(pair, namespace):
    fleet = cluster_api.fleet(Size(namespace, clusters=2, machines=0))
    seed(pair.source, fleet)
    flags, second = between(*pair, namespace), named(fleet, "SandboxCluster", "cluster-1")

    with History(pair, namespace) as history:
        pivot("move", *flags, "--cluster", "cluster-0").expect(0)
        running = dump(pair.target, namespace)
        annotate(pair.source, second, {BLOCK: ""})
        assert pivot("move", *flags, "--cluster", "cluster-1", "--pause-timeout", "1s").code
        assert_unchanged(running, dump(pair.target, namespace))
        annotate(pair.source, second, {BLOCK: None})
        pivot("move", *flags, "--cluster", "cluster-1").expect(0)

    assert_nothing_could_be_applied_twice(history.events)
    for event in history.events:  # the set is meant to run on both sides, and is judged above
        if event.key[:2] == SET:
            annotations(event.object).pop(CAPI_PAUSE, None)
    assert_promises(history.events, pausing={k: v for k, v in CONTRACT_PAUSING.items() if k != SET})
    after = dump(pair.target, namespace)
    assert annotations(after.one("ClusterResourceSet", "cni")) == {}
    for name in ("cluster-0", "cluster-1"):
        binding = ("ClusterResourceSetBinding", name)
        assert after.one(*binding)["spec"] == named(fleet, *binding)["spec"]
    assert not dump(pair.source, namespace).of_kind("ClusterResourceSetBinding")


def test_a_pool_of_addresses_cannot_serve_both_sides(pair, namespace):
    fleet = cluster_api.fleet(Size(namespace, clusters=2))
    named(fleet, "IPAddressClaim", "cluster-1-machine-0")["spec"]["poolRef"]["name"] = "cluster-0"
    seed(pair.source, fleet)

    plan = pivot("plan", *between(*pair, namespace), "--cluster", "cluster-0", "-o", "json")

    assert plan.expect(3).findings() == {("live-on-both-sides", "SandboxIPPool/cluster-0")}


def test_work_under_way_is_refused(pair, namespace):
    fleet, machine = cluster_api.fleet(Size(namespace)), "cluster-0-machine-0"
    named(fleet, "Cluster", "cluster-0")["metadata"]["annotations"] = {
        "runtime.cluster.x-k8s.io/pending-hooks": "AfterClusterUpgrade"
    }
    named(fleet, "Machine", machine)["metadata"]["annotations"] = {
        "in-place-updates.internal.cluster.x-k8s.io/update-in-progress": ""
    }
    del named(fleet, "IPAddressClaim", machine)["status"]
    status = {"ready": True, "initialization": {"provisioned": False}}
    named(fleet, "SandboxMachinePool", "cluster-0-pool")["status"] = status
    named(fleet, "SandboxMachine", machine)["status"] = status
    seed(pair.source, fleet)

    assert pivot("plan", *between(*pair, namespace), "-o", "json").expect(3).findings() == {
        ("update-in-progress", "Cluster/cluster-0"),
        ("update-in-progress", f"Machine/{machine}"),
        ("machine-not-provisioned", f"Machine/{machine}"),
        ("claim-without-address", f"IPAddressClaim/{machine}"),
        ("machine-pool-not-provisioned", "MachinePool/cluster-0-pool"),
    }


def test_a_long_pause_brings_the_join_token_up_again(pair, namespace, monkeypatch):
    soon = replace(cluster_api_readiness.JOIN_TOKEN_EXPIRES, urgent_after=0.5)
    monkeypatch.setattr(cluster_api_readiness, "JOIN_TOKEN_EXPIRES", soon)
    fleet = cluster_api.fleet(Size(namespace, machines=0))
    named(fleet, "SandboxCluster", "cluster-0")["metadata"]["annotations"] = {BLOCK: ""}
    seed(pair.source, fleet)

    result = pivot("move", *between(*pair, namespace), "--no-stage", "--pause-timeout", "3s")

    before, reminder, after = result.err.partition("Paused for")
    assert reminder and "join-token-expires" in before and "join-token-expires" in after
