"""--detach-hosts: the source's Ironic forgets each host before anything is paused."""

from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.seeding import seed
from tests.support.commands import between, pivot
from tests.support.dumps import assert_empty, assert_unchanged, dump
from tests.support.history import History
from tests.support.operators import (
    DETACHED,
    HOSTS,
    annotations,
    operating,
    reconcile_cluster,
    register_host,
)
from tests.support.promises import HOLD, HOST_PAUSE, assert_promises
from tests.support.webhooks import Webhook

USERS_DETACH = '{"deleteAction":"delay"}'


def hosts(plane, namespace):
    return {
        host["metadata"]["name"]: (host["status"]["operationalStatus"], annotations(host))
        for host in plane.api.list(*HOSTS, namespace)
    }


def test_hosts_are_detached_then_paused_and_arrive_attached(planes, namespace):
    fleet = metal3_fleet(namespace, machines=1, spares=3)
    detached, paused = [body for body in fleet if body["kind"] == "BareMetalHost"][-2:]
    detached["metadata"]["annotations"] = {DETACHED: USERS_DETACH}
    detached["status"]["operationalStatus"] = "detached"
    paused["metadata"]["annotations"] = {HOST_PAUSE: "under repair"}
    seed(planes.source, fleet)

    with (
        operating(planes.source, namespace, register_host),
        operating(planes.target, namespace, register_host, reconcile_cluster),
        History(planes, namespace) as history,
    ):
        flags = ["--detach-hosts", "--wait-healthy", "2m"]
        pivot("move", *between(*planes, namespace), *flags).expect(0)

    assert_promises(history.events, probed=True)
    on_source = [event for event in history.events if event.side == "source"]
    first_pause = min(e.revision for e in on_source if HOLD in annotations(e.object))
    by_then = {
        event.key.name: event.object["status"]["operationalStatus"]
        for event in on_source
        if event.key.kind == "BareMetalHost" and event.revision < first_pause
    }
    assert by_then == {
        "cluster-0-host-0": "detached",
        "spare-0": "detached",
        "spare-1": "detached",
        "spare-2": "OK",
    }
    assert hosts(planes.target, namespace) == {
        "cluster-0-host-0": ("OK", {}),
        "spare-0": ("OK", {}),
        "spare-1": ("detached", {DETACHED: USERS_DETACH}),
        "spare-2": ("OK", {HOST_PAUSE: "under repair"}),
    }


def test_a_rollback_attaches_the_source_again(planes, namespace):
    seed(planes.source, metal3_fleet(namespace, machines=1))
    before = dump(planes.source, namespace)
    flags = [*between(*planes, namespace), "--detach-hosts", "--no-stage"]

    def no_hosts(call):
        return None if call.dry_run else "No hosts today"

    with (
        operating(planes.source, namespace, register_host),
        Webhook(
            planes.target, namespace, no_hosts, operations=["CREATE"], resources=["baremetalhosts"]
        ),
    ):
        pivot("move", *flags, "--no-rollback").expect(1)
    assert {status for status, _ in hosts(planes.source, namespace).values()} == {"detached"}

    pivot("rollback", *flags).expect(0)

    for host in planes.source.api.list(*HOSTS, namespace):
        register_host(planes.source.api, host)
    assert hosts(planes.source, namespace) == {
        "cluster-0-host-0": ("OK", {}),
        "spare-0": ("OK", {}),
    }
    played = [("BareMetalHost", name) for name in ("cluster-0-host-0", "spare-0")]
    assert_unchanged(before.without(*played), dump(planes.source, namespace).without(*played))
    assert_empty(dump(planes.target, namespace))


def test_a_host_that_does_not_detach_rolls_the_move_back_before_any_pause(planes, namespace):
    seed(planes.source, metal3_fleet(namespace, machines=1, spares=0))
    before = dump(planes.source, namespace)
    flags = ["--detach-hosts", "--pause-timeout", "1s", "--no-stage", "-o", "json"]

    with History(planes, namespace) as history:
        result = pivot("move", *between(*planes, namespace), *flags).expect(1)

    assert result.findings() == {("detach-failed", "BareMetalHost/cluster-0-host-0")}
    assert not any(HOLD in annotations(event.object) for event in history.events)
    assert_unchanged(before, dump(planes.source, namespace))
    assert_empty(dump(planes.target, namespace))
