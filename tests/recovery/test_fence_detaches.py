"""`fence` and a planned failover end the old Ironic's control of power, or say that it goes on."""

import pytest

from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.seeding import seed
from tests.support.commands import pivot
from tests.support.history import History
from tests.support.operators import (
    DETACHED,
    HOSTS,
    annotations,
    baremetal_operator,
    pause_hosts_of_paused_clusters,
)
from tests.support.promises import HOST_PAUSE
from tests.support.standbys import Sites, writes

HOST = "cluster-0-host-0"


@pytest.fixture
def sites(planes, namespace, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    seed(planes.source, metal3_fleet(namespace, machines=1, spares=1))
    sites = Sites(*planes, namespace)
    sites.sync()
    return sites


@pytest.fixture
def taken_over(sites):
    sites.lose_source()
    sites.release("--spares", "--allow", "nodes-differ")
    return sites


def run(sites, command, *flags):
    return pivot(command, *sites.both, "-o", "json", *flags, as_typed=True)


def old_hosts(sites):
    """Whether each is detached, and whether it is paused."""
    return {
        (host["status"]["operationalStatus"] == "detached", HOST_PAUSE in annotations(host))
        for host in sites.source.api.list(*HOSTS, sites.namespace)
    }


def test_without_an_operator_it_pauses_and_fails_and_later_detaches(planes, taken_over):
    sites, back = taken_over, Sites(*reversed(planes), taken_over.namespace)

    result = run(sites, "fence").expect(1)

    assert result.findings() == {("no-operator", None)}
    assert "Ironic still controls the hosts' power" in result.out
    assert sites.running(sites.source) == set() and old_hosts(sites) == {(False, True)}

    # A sync would overwrite the id by which the operator finds each node.
    assert {check for check, _ in back.sync(code=3).findings()} == {"not-detached"}

    with (
        baremetal_operator(sites.source, sites.namespace, pause_hosts_of_paused_clusters),
        History(planes, sites.namespace) as history,
    ):
        assert run(sites, "fence").expect(0).json["detached"] == 2

    assert old_hosts(sites) == {(True, True)}
    for event in history.events:
        if event.side == "source" and event.key.kind == "BareMetalHost":
            assert {HOST_PAUSE, DETACHED} & annotations(event.object).keys(), event

    back.sync()
    with History(planes, sites.namespace) as history:
        assert run(sites, "fence").expect(0).json["detached"] == 0
    assert not writes(history, "source")


def test_hosts_that_do_not_detach_in_time_are_paused_again(taken_over):
    result = run(taken_over, "fence", "--detach-hosts", "--pause-timeout", "1s").expect(1)

    assert {check for check, _ in result.findings()} == {"detach-failed"}
    assert old_hosts(taken_over) == {(False, True)}


def test_a_host_in_mid_change_never_loses_its_pause(planes, taken_over):
    sites, status = taken_over, {"status": {"provisioning": {"state": "deprovisioning"}}}
    sites.source.api.patch(*HOSTS, sites.namespace, HOST, status, subresource="status")

    with baremetal_operator(sites.source, sites.namespace):
        result = run(sites, "fence").expect(1)
        assert result.findings() == {("not-detached", f"BareMetalHost/{HOST}")}
        run(sites, "fence", "--allow", "not-detached").expect(0)

    assert DETACHED not in annotations(sites.source.api.get(*HOSTS, sites.namespace, HOST))
    assert old_hosts(sites) == {(False, True), (True, True)}


@pytest.mark.thorough
def test_a_planned_failover_detaches_and_so_does_the_way_back(planes, sites):
    back = Sites(*reversed(planes), sites.namespace)
    with baremetal_operator(sites.source, sites.namespace):
        run(sites, "failover").expect(0)
        assert old_hosts(sites) == {(True, True)}
        with baremetal_operator(sites.target, sites.namespace):
            run(back, "failover").expect(0)
    assert old_hosts(back) == {(True, True)}
    assert not any(map(annotations, sites.source.api.list(*HOSTS, sites.namespace)))
