"""Every handover, with Cluster API's own controllers on both sides. The tests share one fleet.

python -m tests.support.isolation pytest -xs tests/live/capi_inside.py
"""

import contextlib

import pytest

from tests.faults.trial import COMMIT, PAUSED, STAGING
from tests.live.capi_fleet import NAME, NAMESPACE
from tests.live.capi_judging import replacements
from tests.live.capi_world import built_world
from tests.support.commands import pivot
from tests.support.dumps import assert_empty
from tests.support.history import History
from tests.support.standbys import writes

pytestmark = [pytest.mark.live, pytest.mark.servers]

HEALTHY = ("--wait-healthy", "5m")


@pytest.fixture(scope="module")
def world():
    with built_world() as built:
        yield built


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    """A failover writes its report into the working directory."""
    monkeypatch.chdir(tmp_path)


@contextlib.contextmanager
def same_machines(world):
    before = world.machines()
    with History(world.planes, NAMESPACE) as history:
        yield
        world.settle()
    assert replacements(history.events) == []
    assert world.machines() == before
    assert not world.has_addon(), "the add-on was applied again"
    sites = world.sites
    assert (sites.running(sites.source), sites.running(sites.target)) == ({NAME}, set())


def assert_standby_rests(world):
    sites = world.sites
    sites.sync()
    # The standby's controllers answer the first sync.
    world.settle()
    with History(world.planes, NAMESPACE) as history:
        second = sites.sync()
    assert second.json["written"] == {"created": 0, "updated": 0, "pruned": 0}
    assert writes(history, sites.target.name) == []


def assert_manager_can_scale(world):
    """It also shows that the judge sees a Machine that a controller creates."""
    before = world.machines()
    with History(world.planes, NAMESPACE) as history:
        world.add_worker()
    assert len(world.machines()) == len(before) + 1
    assert world.machines().items() >= before.items()
    (created,) = (each for each in replacements(history.events) if "was created" in each)
    assert f"on the {world.sites.source.name}" in created


def test_a_move_replaces_no_machine_and_prints_no_warning(world):
    sites = world.sites
    with same_machines(world):
        moved = sites.run("move", *HEALTHY)
        world.follow_handover()

    # These controllers hold no Lease, and have no Deployment.
    assert moved.findings("warning") <= {("no-controllers", None)}
    assert "warns" not in moved.err
    assert_empty(sites.on(sites.source))
    assert_manager_can_scale(world)


def test_a_move_that_is_killed_three_times_finishes(world):
    sites = world.sites
    with same_machines(world):
        for moment in (STAGING, PAUSED, COMMIT):
            sites.stop_at(moment, "move", *HEALTHY)
        sites.run("move", *HEALTHY)
        world.follow_handover()

    assert_empty(sites.on(sites.source))


def test_a_rollback_gives_the_fleet_back_to_the_source(world):
    sites = world.sites
    with same_machines(world):
        sites.stop_at(PAUSED, "move")
        assert sites.running(sites.source) == set()
        sites.run("rollback")

    assert_empty(sites.on(sites.target))
    assert_manager_can_scale(world)


def test_a_second_sync_writes_nothing(world):
    with same_machines(world):
        assert_standby_rests(world)


def test_a_planned_failover_and_its_failback(world):
    for _ in range(2):
        with same_machines(world):
            assert_standby_rests(world)
            world.sites.run("failover", *HEALTHY)
            world.follow_handover()


def test_a_lost_source_is_failed_over_fenced_and_failed_back(world):
    sites = world.sites
    with same_machines(world):
        sites.sync()
        # Its capd-manager lives on, and with it the workload cluster.
        sites.source.kill()
        try:
            pivot("failover", "--source-is-down", *sites.alone, *HEALTHY).expect(0)
        finally:
            sites.source.restart_apiserver()
        sites.run("fence")
        world.follow_handover()
    assert_manager_can_scale(world)

    with same_machines(world):
        assert_standby_rests(world)
        world.sites.run("failover", *HEALTHY)
        world.follow_handover()
    assert world.sites.source is sites.source
