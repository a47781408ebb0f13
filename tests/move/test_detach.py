"""The source's Ironic forgets each host. tests/live has the same against the real one."""

import threading
from datetime import UTC, datetime

import pytest

from pivot.sandbox.api import wait_for
from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.seeding import seed
from tests.providers.kinds import named
from tests.support.commands import between, pivot
from tests.support.dumps import assert_empty, assert_unchanged, dump
from tests.support.history import History
from tests.support.operators import (
    CAPM3_PAUSE,
    DETACHED,
    HOSTS,
    annotations,
    baremetal_operator,
    operating,
    pause_hosts_of_paused_clusters,
    reconcile_cluster,
    register_host,
)
from tests.support.promises import HOLD, HOST_PAUSE, assert_promises
from tests.support.webhooks import Webhook

USERS_DETACH = '{"deleteAction":"delay"}'
USERS_PAUSE = {HOST_PAUSE: "under repair"}
HOST = "cluster-0-host-0"


def move(planes, namespace, *flags):
    return pivot("move", *between(*planes, namespace), "-o", "json", *flags, as_typed=True)


def hosts(plane, namespace):
    return {
        host["metadata"]["name"]: (host["status"]["operationalStatus"], annotations(host))
        for host in plane.api.list(*HOSTS, namespace)
    }


def with_paused_spare(namespace, spares=1):
    fleet = metal3_fleet(namespace, machines=1, spares=spares)
    named(fleet, "BareMetalHost", "spare-0")["metadata"]["annotations"] = dict(USERS_PAUSE)
    return fleet


def retired(history):
    events = (e for e in history.events if e.type == "DELETED" and e.key.kind == "BareMetalHost")
    return {event.key.name: event.object["status"]["operationalStatus"] for event in events}


def assert_never_free(history, name):
    """Unpaused and without the annotation, the operator would act on the host."""
    for event in history.events:
        if (event.side, event.key.kind, event.key.name) == ("source", "BareMetalHost", name):
            assert {HOST_PAUSE, DETACHED} & annotations(event.object).keys(), event


def test_by_default_hosts_leave_detached_and_arrive_as_they_were(planes, namespace):
    fleet = with_paused_spare(namespace, spares=2)
    detached = named(fleet, "BareMetalHost", "spare-1")
    detached["metadata"]["annotations"] = {DETACHED: USERS_DETACH}
    detached["status"]["operationalStatus"] = "detached"
    seed(planes.source, fleet)

    with (
        baremetal_operator(planes.source, namespace),
        operating(planes.target, namespace, register_host, reconcile_cluster),
        History(planes, namespace) as history,
    ):
        move(planes, namespace, "--wait-healthy", "2m").expect(0)

    assert_promises(history.events, probed=True)
    assert retired(history) == dict.fromkeys((HOST, "spare-0", "spare-1"), "detached")
    assert_never_free(history, "spare-0")
    assert hosts(planes.target, namespace) == {
        HOST: ("OK", {}),
        "spare-0": ("detached", USERS_PAUSE),
        "spare-1": ("detached", {DETACHED: USERS_DETACH}),
    }


@pytest.mark.thorough
def test_a_host_under_a_paused_cluster_is_detached(planes, namespace):
    fleet = metal3_fleet(namespace, machines=1, spares=0)
    named(fleet, "Cluster", "cluster-0")["spec"]["paused"] = True
    named(fleet, "BareMetalHost", HOST)["metadata"]["annotations"] = {HOST_PAUSE: CAPM3_PAUSE}
    seed(planes.source, fleet)
    interrupted = []

    def slow_operator(api, host):
        """The Cluster's controller gets there first, once."""
        if DETACHED in annotations(host) and not interrupted:
            interrupted.append(pause_hosts_of_paused_clusters(api, host))
        else:
            register_host(api, host)

    slow_operator.kind = HOSTS
    with operating(planes.source, namespace, slow_operator), History(planes, namespace) as history:
        move(planes, namespace, "--detach-hosts", "--pause-timeout", "20s").expect(0)

    assert interrupted and retired(history) == {HOST: "detached"}
    assert_never_free(history, HOST)


@pytest.mark.thorough
def test_a_host_that_joins_during_the_freeze_is_detached_too(planes, namespace):
    seed(planes.source, metal3_fleet(namespace, machines=1, spares=0))
    spare, once = metal3_fleet(namespace, 0, 0, 1), threading.Lock()

    def add_spare(call):
        if not call.dry_run and once.acquire(blocking=False):
            seed(planes.source, [body for body in spare if "spare" in body["metadata"]["name"]])

    with (
        baremetal_operator(planes.source, namespace),
        Webhook(planes.target, namespace, add_spare, operations=["CREATE"], resources=["secrets"]),
        History(planes, namespace) as history,
    ):
        move(planes, namespace, "--no-stage").expect(0)

    assert retired(history) == {HOST: "detached", "spare-0": "detached"}


@pytest.mark.thorough
def test_without_an_operator_the_refusal_names_the_way_on(planes, namespace):
    seed(planes.source, metal3_fleet(namespace, machines=0, spares=1))

    refused = move(planes, namespace).expect(3)

    assert refused.findings() == {("no-operator", None)}
    assert "--no-detach-hosts" in refused.out
    move(planes, namespace, "--detach-hosts", "--no-detach-hosts").expect(2)
    moved = move(planes, namespace, "--no-detach-hosts").expect(0)
    assert ("hosts-still-known", None) in moved.findings("warning")


def test_a_host_that_is_allowed_in_mid_change_is_not_left_in_ironic_unsaid(planes, namespace):
    fleet = metal3_fleet(namespace, clusters=0, machines=0, spares=1)
    named(fleet, "BareMetalHost", "spare-0")["status"]["provisioning"]["state"] = "inspecting"
    seed(planes.source, fleet)
    spare = "BareMetalHost/spare-0"

    assert move(planes, namespace).expect(3).findings() == {("host-transient", spare)}
    refused = move(planes, namespace, "--allow", "host-transient").expect(3)
    assert refused.findings() == {("not-detached", spare)}


def stop_in_the_freeze(planes, namespace):
    def no_hosts(call):
        return None if call.dry_run else "No hosts today"

    rule = {"operations": ["CREATE"], "resources": ["baremetalhosts"]}
    with (
        baremetal_operator(planes.source, namespace),
        Webhook(planes.target, namespace, no_hosts, **rule),
    ):
        move(planes, namespace, "--no-stage", "--no-rollback").expect(1)
    assert {status for status, _ in hosts(planes.source, namespace).values()} == {"detached"}


def test_a_rollback_waits_until_the_source_has_adopted_its_hosts_again(planes, namespace):
    seed(planes.source, with_paused_spare(namespace))
    before = dump(planes.source, namespace)
    stop_in_the_freeze(planes, namespace)

    with baremetal_operator(planes.source, namespace):
        pivot("rollback", *between(*planes, namespace)).expect(0)
        after = dump(planes.source, namespace)

    assert hosts(planes.source, namespace) == {
        HOST: ("OK", {}),
        "spare-0": ("detached", USERS_PAUSE),
    }
    played = [("BareMetalHost", name) for name in (HOST, "spare-0")]
    assert_unchanged(before.without(*played), after.without(*played))
    assert before.one(*played[0])["status"] == after.one(*played[0])["status"]
    assert_empty(dump(planes.target, namespace))


@pytest.mark.thorough
def test_a_rollback_does_not_take_a_cleared_status_for_an_adoption(planes, namespace):
    seed(planes.source, metal3_fleet(namespace, machines=1, spares=0))
    stop_in_the_freeze(planes, namespace)

    def operator_without_ironic(api, host):
        if not annotations(host):
            status = {"status": {"operationalStatus": "OK"}}
            api.patch(*HOSTS, namespace, HOST, status, subresource="status")

    operator_without_ironic.kind = HOSTS
    flags = [*between(*planes, namespace), "--pause-timeout", "2s", "-o", "json"]
    with operating(planes.source, namespace, operator_without_ironic):
        result = pivot("rollback", *flags).expect(1)
        # No host has pivot's mark now, as after a kill during the wait.
        again = pivot("rollback", *flags).expect(1)

    assert result.findings() == again.findings() == {("not-adopted", f"BareMetalHost/{HOST}")}
    with baremetal_operator(planes.source, namespace):
        pivot("rollback", *between(*planes, namespace)).expect(0)
    assert pivot("rollback", *flags).expect(0).json["outcome"] == "nothing-to-roll-back"


@pytest.mark.thorough
def test_a_host_that_does_not_detach_rolls_the_move_back_before_any_pause(planes, namespace):
    seed(planes.source, with_paused_spare(namespace))
    before = dump(planes.source, namespace)

    with History(planes, namespace) as history:
        flags = ["--detach-hosts", "--pause-timeout", "1s", "--no-stage"]
        result = move(planes, namespace, *flags).expect(1)

    assert result.findings() == {
        ("detach-failed", f"BareMetalHost/{name}") for name in (HOST, "spare-0")
    }
    assert not any(HOLD in annotations(e.object) for e in history.events if e.key.name != "spare-0")
    assert_never_free(history, "spare-0")
    assert_unchanged(before, dump(planes.source, namespace))
    assert_empty(dump(planes.target, namespace))


@pytest.mark.thorough
def test_a_host_that_fails_after_it_has_looked_healthy_fails_the_wait(planes, namespace):
    seed(planes.source, metal3_fleet(namespace, clusters=0, machines=0, spares=1))

    def report(**status):
        host = (*HOSTS, namespace, "spare-0")
        planes.target.api.patch(*host, {"status": status}, subresource="status")

    def register_then_fail():
        def is_unpaused():
            found = planes.target.api.list(*HOSTS, namespace)
            return found and not annotations(found[0])

        wait_for(is_unpaused, "the unpause")
        report(goodCredentials={"credentialsVersion": "1"}, lastUpdated=now())
        threading.Event().wait(8)
        report(operationalStatus="error", errorType="provisioned registration error")

    operator = threading.Thread(target=register_then_fail)
    operator.start()
    result = move(planes, namespace, "--no-detach-hosts", "--wait-healthy", "10s").expect(1)
    operator.join()

    assert result.findings() == {("target-unhealthy", "BareMetalHost/spare-0")}


def now():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def test_a_live_iso_host_is_named_before_the_first_write(planes, namespace):
    fleet = metal3_fleet(namespace, machines=1, spares=0)
    named(fleet, "BareMetalHost", HOST)["spec"]["image"]["format"] = "live-iso"
    seed(planes.source, fleet)

    planned = pivot("plan", *between(*planes, namespace), "-o", "json").expect(0)

    assert ("live-iso-host", f"BareMetalHost/{HOST}") in planned.findings("warning")
    assert "instance_info/boot_iso" in planned.out
