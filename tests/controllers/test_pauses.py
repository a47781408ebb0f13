"""Pauses beside a user's own (promise 7), and beside what controllers do about them."""

import pytest

from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.parts import SETTLED_AT
from pivot.sandbox.seeding import seed
from tests.support.commands import between, pivot
from tests.support.dumps import assert_arrived, assert_empty, dump
from tests.support.history import History
from tests.support.operators import (
    CLUSTERS,
    HOSTS,
    annotate,
    annotations,
    duty,
    operating,
    reconcile_cluster,
)
from tests.support.promises import HOST_PAUSE, RETIRING, assert_promises
from tests.support.webhooks import Webhook

BLOCK_MOVE = "clusterctl.cluster.x-k8s.io/block-move"
INFRA = "infrastructure.cluster.x-k8s.io/v1beta2"
HOST = "cluster-0-host-0"


def one(fleet, kind, name):
    return next(b for b in fleet if (b["kind"], b["metadata"]["name"]) == (kind, name))


def condition(name, status):
    fields = {"type": name, "status": status, "reason": "Paused", "message": ""}
    return fields | {"lastTransitionTime": SETTLED_AT}


@pytest.mark.thorough
def test_promise_7_each_pause_field_arrives_as_its_user_left_it(planes, namespace):
    fleet = metal3_fleet(namespace, clusters=2, machines=1)
    one(fleet, "Cluster", "cluster-0")["spec"]["paused"] = True
    one(fleet, "Cluster", "cluster-1")["spec"]["paused"] = False
    for name, value in {HOST: "metal3.io/capm3", "spare-0": "under repair"}.items():
        one(fleet, "BareMetalHost", name)["metadata"]["annotations"] = {HOST_PAUSE: value}
    seed(planes.source, fleet)
    running = {"namespace": namespace, "name": "cluster-1"}
    body = {"apiVersion": CLUSTERS[0], "kind": "Cluster", "metadata": running}
    planes.source.api.apply(body | {"spec": {"paused": False}}, "gitops")
    before = dump(planes.source, namespace)

    with History(planes, namespace) as history:
        pivot("move", *between(*planes, namespace)).expect(0)

    assert_promises(history.events)
    after = dump(planes.target, namespace)
    assert_arrived(before, after)
    assert {
        entry["manager"]
        for entry in after.one("Cluster", "cluster-1")["metadata"]["managedFields"]
        if "f:paused" in entry["fieldsV1"].get("f:spec", {})
    } == {"gitops", "kubectl"}
    # CAPM3 takes its own value off as it sees fit, so pivot's must stand in for it meanwhile.
    seen = [e for e in history.events if e.key[1::2] == ("BareMetalHost", HOST)]
    ends = [e for e in seen if e.type in ("ADDED", "DELETED")]
    assert [annotations(e.object)[HOST_PAUSE] for e in ends] == ["pivot", "pivot"]


@pytest.mark.thorough
def test_the_freeze_waits_only_for_what_a_controller_will_report(planes, namespace):
    fleet = metal3_fleet(namespace, machines=1, ownership="consumer")
    for name in (HOST, "spare-0"):
        one(fleet, "BareMetalHost", name)["metadata"]["annotations"] = {BLOCK_MOVE: ""}
    for kind in ("Cluster", "Metal3Cluster"):
        one(fleet, kind, "cluster-0")["status"]["conditions"].append(condition("Paused", "False"))
    seed(planes.source, fleet)
    command = ["move", *between(*planes, namespace), "--no-stage", "-o", "json"]

    # Nothing clears a released spare's block-move, and a pause does not wake a Metal3Cluster.
    assert pivot(*command, "--pause-timeout", "1s").expect(1).findings() == {
        ("move-blocked", f"BareMetalHost/{HOST}"),
        ("pause-unacknowledged", "Cluster/cluster-0"),
    }

    @duty(HOSTS)
    def let_go(api, host):
        if "consumerRef" in host["spec"] and {HOST_PAUSE, BLOCK_MOVE} <= annotations(host).keys():
            annotate(api, host, {BLOCK_MOVE: None})

    with operating(planes.source, namespace, reconcile_cluster, let_go):
        pivot(*command).expect(0)
    assert [annotations(host) for host in planes.target.api.list(*HOSTS, namespace)] == [{}, {}]


def test_the_echo_of_a_pause_is_neither_copied_nor_taken_for_a_change(planes, namespace):
    """The webhooks do to the source what CAPM3 and its own webhook were seen to do."""
    seed(planes.source, metal3_fleet(namespace, machines=1, spares=0))
    api, machine = planes.source.api, (INFRA, "Metal3Machine", namespace, "cluster-0-machine-0")
    infra, raced = (INFRA, "Metal3Cluster", namespace, "cluster-0"), []
    stamp = {"lastUpdated": "2026-02-01T00:00:00Z"}

    def act(call):
        if call.dry_run:
            return
        if call.kind == "Cluster" and not call.old["spec"].get("paused"):
            echo = [condition(name, "False") for name in ("Ready", "AssociateBareMetalHost")]
            api.patch(*machine, {"status": stamp | {"conditions": echo}}, subresource="status")
        elif call.kind == "Metal3Cluster" and call.object and RETIRING in annotations(call.object):
            call.object["spec"]["cloudProviderEnabled"] = True
        elif call.kind == "Metal3Cluster" and call.operation == "DELETE" and not raced:
            raced.append(api.patch(*infra, {"status": stamp}, subresource="status"))

    watched = ["clusters", "metal3clusters"]
    with (
        Webhook(planes.source, namespace, act, mutating=True, resources=watched),
        History(planes, namespace) as history,
    ):
        pivot("move", *between(*planes, namespace)).expect(0)

    assert raced
    assert_empty(dump(planes.source, namespace))
    stamps = {
        (event.side, event.object.get("status", {}).get("lastUpdated"))
        for event in history.events
        if event.key.kind == "Metal3Machine"
    }
    assert ("source", stamp["lastUpdated"]) in stamps
    assert ("target", stamp["lastUpdated"]) not in stamps
