"""OpenShift's Machine API on its own schemas. Kubermatic's CRDs serve the old group."""

from collections import Counter

import pytest

from pivot.providers import load_rules
from pivot.sandbox.api import address
from pivot.sandbox.own_nodes import OLD_API, add_nodes, scale
from pivot.sandbox.parts import build
from pivot.sandbox.seeding import seed
from pivot.sandbox.systems import Size, openshift
from pivot.sandbox.systems.openshift import NEW_API, translated
from tests.support.commands import between, pivot
from tests.support.dumps import Dump, assert_arrived, assert_empty, assert_unchanged, dump
from tests.support.history import History, key_of
from tests.support.machines import (
    assert_owners_stay_live,
    assert_sets_stay_whole,
    refusals,
    states,
    writes,
)
from tests.support.promises import violations
from tests.support.proxy import Answer, FaultProxy

TRANSLATE = ("--translate", "openshift-machine-api")
NAME = "workers-0-0"


@pytest.fixture(autouse=True)
def stopped(three):
    for plane in three.pair:
        openshift.stop_controllers(plane)


def seeded(three, namespace, api_version=OLD_API, prefix="", nodes_on=None):
    seed(three.source, openshift.fleet(Size(namespace), api_version, prefix))
    add_nodes(nodes_on or three.target, openshift.link_hosts(three.source, api_version, namespace))


def node(plane, namespace):
    return plane.api.get("v1", "Node", "", f"{namespace}-{NAME}")


def with_short_provider_ids(objects):
    for body in objects.of_kind("Machine"):
        body["spec"]["providerID"] = body["spec"]["providerID"].rpartition("/")[0]
    return objects


def test_no_two_providers_list_one_kind():
    listed = Counter(kind for provider in load_rules().providers for kind in provider.kinds)
    assert [kind for kind, count in listed.items() if count > 1] == []


def test_both_groups_move_side_by_side(three, namespace):
    seeded(three, namespace)
    seeded(three, namespace, NEW_API, "new-")
    check = build(NEW_API, "MachineHealthCheck", namespace, "workers")
    seed(three.source, [check | {"spec": {"selector": {}}}])
    before = dump(three.source, namespace)

    with History(three.pair, namespace) as history:
        result = pivot("move", *between(*three.pair, namespace), "-o", "json").expect(0)

    # A Machine's copy differs on purpose, in its providerID.
    assert {(v.rule, v.key.kind, v.detail) for v in violations(history.events)} == {
        ("deleted with an unequal copy", "Machine", "(['spec.providerID'])")
    }
    assert_sets_stay_whole(history.events)
    created = [e.key.kind for e in writes(history.events, "target") if e.type == "ADDED"]
    assert created[-1] == "MachineHealthCheck"
    assert_arrived(with_short_provider_ids(before), dump(three.target, namespace))
    assert_empty(dump(three.source, namespace))
    assert ("provider-id-changes", f"Machine/{NAME}") in result.findings("warning")
    assert "cluster.k8s.io/machine" in node(three.target, namespace)["metadata"]["annotations"]


def test_a_translation_into_another_cluster_and_namespace(three, namespace):
    new = f"{namespace}-new"
    seeded(three, namespace)
    machine = (OLD_API, "Machine", namespace, NAME)
    three.source.api.patch(*machine, {"spec": {"versions": {"kubelet": "1.12.0"}}})
    flags = [*between(*three.pair, namespace), *TRANSLATE, "--to-namespace", new]

    with History(three.pair, {namespace, new}) as history:
        result = pivot("move", *flags, "-o", "json").expect(0)

    assert_sets_stay_whole(history.events)
    assert_owners_stay_live(history.events)
    assert ("field-dropped", f"Machine/{NAME}") in result.findings("warning")
    arrived = dump(three.target, new)
    assert "cluster.k8s.io" not in str(dict(arrived))
    assert "sigs.k8s.io" not in str(dict(arrived))
    copy, host = (arrived.one(kind, NAME) for kind in ("Machine", "BareMetalHost"))
    assert copy["spec"]["providerID"] == f"baremetalhost:///{new}/{NAME}"
    assert copy["metadata"]["finalizers"] == ["machine.machine.openshift.io"]
    consumer = {"apiVersion": NEW_API, "kind": "Machine", "namespace": new, "name": NAME}
    assert host["spec"]["consumerRef"] == consumer
    annotations = node(three.target, namespace)["metadata"]["annotations"]
    assert annotations == {"machine.openshift.io/machine": f"{new}/{NAME}"}
    assert_empty(dump(three.source, namespace))


def refuse_commit(request):
    if request.is_write and '"state": "committed"' in str(request.body):
        return Answer(403, "Forbidden")
    return None


@pytest.mark.thorough
def test_a_translation_within_one_cluster_can_be_undone_and_deletes_no_host(three, namespace):
    plane = three.source
    seeded(three, namespace, nodes_on=plane)
    seeded(three, namespace, NEW_API, "new-", nodes_on=plane)
    before, old_node = dump(plane, namespace), node(plane, namespace)
    flags = between(plane, plane, namespace)
    assert ("same-cluster", None) in refusals(*flags)
    pivot("move", *flags, *TRANSLATE, "--to-namespace", "other").expect(2)

    with History(three.pair, namespace) as history:
        with FaultProxy(plane, refuse_commit) as proxy:
            pivot("move", *between(proxy, proxy, namespace), *TRANSLATE, "--no-rollback").expect(1)
        assert "machine.openshift.io/machine" in node(plane, namespace)["metadata"]["annotations"]
        assert "--translate openshift-machine-api" in pivot("rollback", *flags).expect(3).err
        pivot("rollback", *flags, *TRANSLATE).expect(0)
        restored = dump(plane, namespace)
        assert (
            node(plane, namespace)["metadata"]["annotations"] == old_node["metadata"]["annotations"]
        )

        # Stopped after the relinking once more, and then resumed.
        with FaultProxy(plane, refuse_commit) as proxy:
            pivot("move", *between(proxy, proxy, namespace), *TRANSLATE, "--no-rollback").expect(1)
        pivot("move", *flags, *TRANSLATE).expect(0)
    again = pivot("move", *flags, *TRANSLATE, "-o", "json").expect(0)

    def unmanaged(objects):
        return Dump(
            {k: v | {"metadata": v["metadata"] | {"managedFields": []}} for k, v in objects.items()}
        )

    assert_unchanged(unmanaged(before), unmanaged(restored))
    assert again.json["outcome"] == "already-moved"
    assert_sets_stay_whole(history.events)
    assert_owners_stay_live(history.events)
    deleted = {e.key.kind for e, _ in states(history.events) if e.type == "DELETED"}
    assert deleted == {"Machine", "MachineSet"}
    after = dump(plane, namespace)
    assert set(after) == {key_of(translated(body)) for body in before.values()}
    for key, body in before.items():
        if key.group != "cluster.k8s.io":
            assert after[key]["metadata"]["uid"] == body["metadata"]["uid"]
    machine, host = (after.one(kind, NAME) for kind in ("Machine", "BareMetalHost"))
    assert machine["spec"]["providerID"] == old_node["spec"]["providerID"]
    assert host["spec"]["consumerRef"]["apiVersion"] == NEW_API
    assert [(ref["apiVersion"], ref["uid"]) for ref in host["metadata"]["ownerReferences"]] == [
        (NEW_API, machine["metadata"]["uid"])
    ]
    assert "pivot.internal/relink" not in str(dict(after))
    annotations = node(plane, namespace)["metadata"]["annotations"]
    assert annotations == {"machine.openshift.io/machine": f"{namespace}/{NAME}"}


def test_every_hazard_is_refused_at_once(three, namespace):
    seeded(three, namespace, NEW_API)
    api, flags = three.source.api, between(*three.pair, namespace)
    machine = api.get(NEW_API, "Machine", namespace, NAME)
    changes = {
        "metadata": {"annotations": {"host.metal3.io/external-remediation": ""}},
        "spec": {
            "providerID": f"baremetalhost:///{namespace}/{NAME}/another-uid",
            "providerSpec": {"value": {"kind": "VSphereMachineProviderSpec"}},
        },
    }
    api.patch(*address(machine), changes)
    api.patch(*address(machine), {"status": {"phase": "Provisioned"}}, subresource="status")
    scale(three.source, openshift.VERSION_OPERATOR, 1)
    scale(three.target, openshift.OPERATOR, 1)
    scale(three.target, openshift.CONTROLLERS, 1)

    own = ("machine-not-provisioned", "machine-in-transition", "provider-id-stale")
    running = ("cluster-version-operator", "machine-api-operator", "machine-api-controllers")
    assert refusals(*flags) == {
        *((check, f"Machine/{NAME}") for check in (*own, "instance-may-be-lost")),
        *(("controller-running", f"Deployment/{name}") for name in running),
    }
    assert "openshift-machine-api" in pivot("plan", *flags, "--translate", "x").expect(2).err
