"""Restores and drills from snapshots, and the real death of a source."""

import signal

import orjson
import pytest

from pivot.sandbox.api import wait_for
from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.plane import start_planes
from pivot.sandbox.seeding import seed
from tests.support.commands import finish, pivot, start
from tests.support.dumps import assert_arrived, assert_empty, assert_unchanged
from tests.support.history import History
from tests.support.planes import schemas
from tests.support.promises import assert_promises
from tests.support.proxy import FaultProxy
from tests.support.standbys import Sites, names, writes


@pytest.mark.thorough
def test_after_the_source_is_killed_failover_and_restore_bring_back_equal_objects(
    planes, namespace, tmp_path
):
    with start_planes(["doomed"], garbage_collector=False, crds=schemas()) as (doomed,):
        warm, cold = (Sites(doomed, planes.target, f"{namespace}-{name}") for name in ("a", "b"))
        for each in (warm, cold):
            seed(doomed, metal3_fleet(each.namespace, 1, 2, 1))
        before = [each.on(doomed) for each in (warm, cold)]
        store = cold.snapshot(tmp_path)

        with History(planes, [warm.namespace, cold.namespace]) as history:
            warm.sync()
            doomed.kill()
            refusal = pivot("failover", *warm.both).expect(3)
            assert "The standby is" in refusal.err
            assert "--source-is-down" in refusal.err
            assert warm.running(planes.target) == set()
            pivot("failover", "--source-is-down", *warm.both).expect(0)
            pivot("restore", "--source-is-down", *cold.alone, *store).expect(0)
            for each in (warm, cold):
                assert each.running(planes.target) == {
                    "cluster-0",
                    "cluster-0-host-0",
                    "cluster-0-host-1",
                }
                pivot("release", *each.alone, "--spares").expect(0)

    assert_promises(history.events)
    for each, original in zip((warm, cold), before, strict=True):
        assert_arrived(original, each.on(planes.target))


def test_a_restore_stays_paused_takes_one_cluster_and_skips_what_was_handed_over(
    planes, sites, tmp_path
):
    store = sites.snapshot(tmp_path)
    report = pivot("restore", *sites.alone, *store, "--cluster", "cluster-1").expect(0).json
    assert names(report["units"]) == {"cluster-1"}
    assert all(key.name.startswith("cluster-1") for key in sites.on(sites.target))
    assert sites.running(sites.target) == set()

    sites.lose_source()
    sites.patch(sites.target, "Cluster", "cluster-1", {"metadata": {"labels": {"since": "then"}}})
    with History(planes, sites.namespace) as history:
        result = pivot("restore", *sites.alone, *store).expect(0)
    assert ("skipped", "Cluster/cluster-1") in result.findings("warning")
    assert names(result.json["units"]) == {"cluster-0", "spare-0"}
    assert not [
        event for event in writes(history, "target") if event.key.name.startswith("cluster-1")
    ]

    sites.sync()
    older = pivot("restore", *sites.alone, *store).expect(3)
    assert older.findings() == {("standby-is-newer", None)}


def test_a_damaged_archive_is_refused_before_any_write(small, tmp_path):
    store = small.snapshot(tmp_path)
    (archive,) = (path for path in (tmp_path / "store").rglob("*.age"))
    archive.write_bytes(archive.read_bytes()[:-20])
    with FaultProxy(small.target) as proxy:
        pivot("restore", *Sites(None, proxy, small.namespace).alone, *store).expect(3)
    assert proxy.writes == []


@pytest.mark.thorough
def test_follow_keeps_a_standby_from_the_store_alone(small, tmp_path):
    store = small.snapshot(tmp_path)
    process = start("restore", "--follow", "--interval", "0.3s", *small.alone, *store)
    try:
        assert orjson.loads(process.stdout.readline())["outcome"] == "synced"
        small.patch(small.source, "Cluster", "cluster-0", {"metadata": {"labels": {"rack": "9"}}})
        small.snapshot(tmp_path)
        wait_for(
            lambda: (
                "rack"
                in small.on(small.target).one("Cluster", "cluster-0")["metadata"].get("labels", {})
            ),
            "the second snapshot to be restored",
        )
    finally:
        process.send_signal(signal.SIGINT)
        result = finish(process)
    result.expect(0)
    assert small.running(small.target) == set()


@pytest.mark.thorough
def test_promises_2_and_3_hold_for_a_drill_which_refuses_a_cluster_in_use(planes, small, tmp_path):
    store, count = small.snapshot(tmp_path), len(small.on(small.source))
    with History(planes, small.namespace) as history:
        pivot("drill", *small.alone, *store, "--report", "drill.json").expect(0)
    report = orjson.loads((tmp_path / "drill.json").read_bytes())
    assert (report["outcome"], report["objects"]) == ("passed", count)
    assert report["recoverySeconds"] > 0
    assert report["snapshot"]["ageSeconds"] > 0
    assert sum(event.type == "ADDED" for event in writes(history, "target")) == count
    assert_promises(history.events)
    assert_empty(small.on(small.target))

    small.sync()
    for sites in (small, small.swapped):
        before = sites.on(sites.target)
        refusal = pivot("drill", *sites.alone, *store).expect(3)
        assert {check for check, _ in refusal.findings()} == {"scratch-in-use"}
        assert_unchanged(before, sites.on(sites.target))


@pytest.mark.thorough
def test_a_drill_starts_a_sandbox_with_the_snapshots_own_crds(small, tmp_path):
    report = pivot("drill", *small.snapshot(tmp_path), "-o", "json").expect(0).json
    assert (report["outcome"], report["objects"]) == ("passed", len(small.on(small.source)))
    assert report["target"] not in (small.source.url, small.target.url)


@pytest.mark.thorough
def test_a_restore_prunes_nothing_that_its_snapshot_did_not_cover(sites, tmp_path):
    for name in ("cluster-0", "cluster-1"):
        sites.patch(sites.source, "Cluster", name, {"metadata": {"labels": {"env": "prod"}}})
    sites.sync()
    store = sites.snapshot(tmp_path, "--cluster", "cluster-0")
    assert (
        pivot("restore", *sites.alone, *store, "-l", "env=prod").expect(0).json["written"]["pruned"]
        == 0
    )
    assert sites.on(sites.target).keys() == sites.on(sites.source).keys()
