"""Every kind of handover between two real Ironics, judged by the writes at the BMCs.

python -m tests.support.isolation pytest -xs tests/live/ironic_inside.py

The tests share one fleet, and each leaves it running on one of the planes.
"""

import contextlib
import time
from typing import NamedTuple

import pytest

from pivot.sandbox.api import wait_for
from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.seeding import seed
from tests.faults.planes import LEAN_KINDS
from tests.live.ironic_bmcs import Bmcs
from tests.live.ironic_services import Ironic
from tests.support import isolation
from tests.support.commands import pivot
from tests.support.history import History
from tests.support.operators import (
    HOSTS,
    annotations,
    operating,
    pause_hosts_of_paused_clusters,
    reconcile_cluster,
)
from tests.support.planes import schemas, start_pair
from tests.support.standbys import Sites, writes

FLEET, HOST, SPARE = "fleet", "cluster-0-host-0", "spare-0"
ADOPTED = {HOST: "active", "cluster-0-host-1": "active", SPARE: "manageable"}
HEALTHY = ("--wait-healthy", "10m")
PAUSED = {"side": "source", "method": "PATCH", "resource": "clusters"}


class World(NamedTuple):
    planes: tuple
    ironics: dict
    bmcs: Bmcs


@pytest.fixture(scope="module")
def world():
    assert isolation.is_isolated(), "The operator binds every interface."
    fleet = metal3_fleet(FLEET, machines=2, spares=1)
    of_hosts = (crd["spec"] for crd in schemas() if crd["spec"]["group"] == "metal3.io")
    kinds = {
        *LEAN_KINDS,
        *(body["kind"] for body in fleet),
        *(s["names"]["kind"] for s in of_hosts),
    }
    with start_pair(kinds=kinds) as planes, contextlib.ExitStack() as stack:
        hosts = [body for body in fleet if body["kind"] == "BareMetalHost"]
        bmcs = stack.enter_context(contextlib.closing(Bmcs(planes[0].directory, hosts)))
        ironics = {plane.name: Ironic(plane, bmcs.proxy_for(plane.name)) for plane in planes}
        for ironic in ironics.values():
            stack.callback(ironic.close)
        seed(planes[0], fleet)
        for plane in planes:
            ironics[plane.name].start_operator()
            duties = reconcile_cluster, pause_hosts_of_paused_clusters
            stack.enter_context(operating(plane, FLEET, *duties))
        wait_for(lambda: is_adopted(ironics["source"]), "the first enrolment", 600)
        yield World(tuple(planes), ironics, bmcs)


def is_adopted(ironic):
    time.sleep(1)
    return ironic.nodes() == ADOPTED


@pytest.fixture
def sites(world, tmp_path, monkeypatch):
    """From the plane that manages the fleet now, to the other."""
    monkeypatch.chdir(tmp_path)
    sites = Sites(*world.planes, FLEET)
    world.bmcs.writes.clear()
    return sites if sites.running(sites.source) else sites.swapped


def run(sites, command, *flags):
    report = pivot(command, *sites.both, *flags, as_typed=True).expect(0).json
    print(f"\n{command}: {report['seconds']:.1f} s, frozen for {report.get('freezeSeconds')} s")
    return report


def await_power_syncs(world, plane):
    """A sync reads a BMC several times, and can outlast its interval. Both Ironics keep pace."""
    reads, key = world.bmcs.reads, (plane.name, SPARE)
    enough = reads[key] + 24
    wait_for(lambda: reads[key] >= enough, "several power syncs", 300)


def assert_only_the_target_controls_power(world, sites):
    old, new = (world.ironics[plane.name] for plane in (sites.source, sites.target))
    assert new.nodes() == ADOPTED
    assert world.bmcs.writes == []

    # The old Ironic shows itself only once a server differs from what it remembers.
    online = not world.bmcs.is_on(SPARE)
    sites.patch(sites.target, "BareMetalHost", SPARE, {"spec": {"online": online}})
    wait_for(lambda: world.bmcs.is_on(SPARE) == online, "the spare's power to change", 180)
    await_power_syncs(world, sites.target)

    print(*world.bmcs.writes, sep="\n")
    assert {write[:2] for write in world.bmcs.writes} == {(sites.target.name, SPARE)}
    assert old.nodes() == {}
    spare = (*HOSTS, FLEET, SPARE)
    wait_for(lambda: sites.target.api.get(*spare)["status"]["poweredOn"] == online, "its status")


def test_a_default_move(world, sites):
    run(sites, "move", *HEALTHY)
    assert_only_the_target_controls_power(world, sites)


def test_a_killed_move_is_rolled_back(world, sites):
    sites.stop_at(PAUSED, "move", "--detach-hosts")
    assert world.ironics[sites.source.name].nodes() == {}

    run(sites, "rollback")

    assert world.ironics[sites.source.name].nodes() == ADOPTED
    assert not any(map(annotations, sites.source.api.list(*HOSTS, FLEET)))
    assert world.bmcs.writes == []


def test_a_killed_move_is_resumed(world, sites):
    first_detach = PAUSED | {"resource": "baremetalhosts"}
    sites.stop_at(first_detach, "move", "--detach-hosts")
    run(sites, "move", *HEALTHY)
    assert_only_the_target_controls_power(world, sites)


def test_a_standby_comes_to_rest_and_a_planned_failover(world, sites):
    run(sites, "sync")
    with History(world.planes, FLEET) as history:
        run(sites, "sync")
    assert not writes(history, sites.target.name)
    assert world.ironics[sites.target.name].nodes() == {}

    run(sites, "failover", *HEALTHY)
    assert_only_the_target_controls_power(world, sites)


def test_a_failover_without_the_source_and_a_fence(world, sites):
    run(sites, "sync")
    sites.lose_source()
    sites.release("--spares", "--allow", "nodes-differ", *HEALTHY)
    run(sites, "fence")
    assert_only_the_target_controls_power(world, sites)


def test_the_way_back_after_a_fence(world, sites):
    run(sites, "sync")
    run(sites, "failover", *HEALTHY)
    assert_only_the_target_controls_power(world, sites)
