"""Retention never takes the snapshot that somebody will need, or another fleet's."""

import os

import pytest

from pivot.errors import RefusedError, UsageError
from pivot.objects.marks import CopyMark
from pivot.sandbox.api import address
from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.seeding import seed
from pivot.snapshots.browsing import load
from tests.snapshots.samples import fleet_objects, put, put_as_released
from tests.support.commands import pivot
from tests.support.printed import run_printed
from tests.support.standbys import Sites


def prune(store, *flags):
    return pivot("snapshots", "prune", "--store", store, *flags).expect(0)


def ids(store):
    listed = pivot("snapshots", "list", "--store", store, "-o", "json").expect(0).json
    return [each["id"] for each in listed["snapshots"]]


def without(*names, objects=None):
    return [obj for obj in objects or fleet_objects() if obj["metadata"]["name"] not in names]


def on(site, copied_from=""):
    """The fields of a fleet on another cluster. The names are the same on every one."""
    objects = fleet_objects(site)
    for obj, original in zip(objects, fleet_objects(copied_from), strict=True):
        if copied_from:
            mark = CopyMark("run", original["metadata"]["uid"])
            obj["metadata"]["managedFields"] = [mark.entry(obj["apiVersion"])]
    return {"source_uid": site, "objects": objects}


@pytest.fixture
def take(store, key):
    def run(sites, *flags):
        source = ["--kubeconfig", sites.source.kubeconfig, *sites.alone[2:]]
        where = ["--store", store, "-r", key.public, "--fleet", "backup"]
        return pivot("snapshot", *source, *where, *flags).expect(0)

    return run


@pytest.mark.parametrize("number", ["1", "30", "3599", "0.5"])
def test_a_small_bare_number_is_no_age(store, key, number):
    before = [put(store, key, days_ago=days).id for days in range(5, 0, -1)]
    for command in (["snapshots", "prune"], ["snapshot", "-r", key.public]):
        refusal = pivot(*command, "--store", store, "--keep-for", number).expect(2)
        assert f"{number}d" in refusal.err
    assert ids(store) == before
    prune(store, "--keep-for", "3600")


def test_age_alone_leaves_three_good_ones(store, key):
    *_, third, damaged, second, first = (put(store, key, days_ago=n) for n in range(20, 14, -1))
    os.truncate(store / damaged.name, 10)
    prune(store, "--keep-for", "7d")
    assert ids(store) == [third.id, second.id, first.id]


@pytest.mark.parametrize("limit", [("--keep", 2), ("--keep-for", "1d")])
@pytest.mark.parametrize(
    "left",
    [
        without("cluster-0"),
        without("cluster-0-host-0"),
        without("cluster-0-ca"),
        fleet_objects("rebuilt"),
        [obj for obj in fleet_objects() if obj["kind"] in ("Cluster", "BareMetalHost", "Secret")],
    ],
    ids=["cluster", "host", "ca", "rebuilt", "most"],
)
def test_the_last_snapshot_before_a_loss_stays_until_it_is_unpinned(store, key, left, limit):
    _, good = (put(store, key, days_ago=days) for days in (20, 19))
    put(store, key, days_ago=18, objects=left)
    later = [put(store, key, days_ago=days, objects=left).id for days in (17, 16, 15)]
    prune(store, *limit)
    told = prune(store, *limit)
    kept = later[1:] if limit[0] == "--keep" else later
    assert ids(store) == [good.id, *kept]
    assert "pinned" in pivot("snapshots", "list", "--store", store).out

    run_printed(told, "snapshots").expect(0)
    assert "unpin" not in prune(store, *limit).out
    assert ids(store) == kept
    assert not list(store.glob(f".{good.id}*"))


def test_a_pin_outlasts_the_snapshot_that_showed_the_loss(store, key):
    good = put(store, key, days_ago=3)
    put(store, key, days_ago=2, objects=without("cluster-0"))
    newest = put(store, key, days_ago=1)
    for _ in range(2):
        prune(store, "--keep", 1)
        assert ids(store) == [good.id, newest.id]


def test_a_damaged_snapshot_is_not_the_one_kept_from_before_a_loss(store, key):
    _, good, damaged = (put(store, key, days_ago=days) for days in (4, 3, 2))
    newest = put(store, key, objects=without("cluster-0"))
    os.truncate(store / damaged.name, 10)
    prune(store, "--keep", 1)
    assert ids(store) == [good.id, damaged.id, newest.id]


def test_a_replaced_machine_is_no_loss(store, key):
    put(store, key, days_ago=1)
    newest = put(store, key, objects=without("cluster-0-machine-0"))
    prune(store, "--keep", 1)
    assert ids(store) == [newest.id]
    pivot("snapshots", "unpin", "prod", "--store", store).expect(2)


def test_without_summaries_a_smaller_archive_shows_the_loss(store, key):
    _, good = (put_as_released(store, key, days_ago=days) for days in (4, 3))
    spare = without("cluster-0")[-1:]
    _, newest = (put_as_released(store, key, days_ago=days, objects=spare) for days in (2, 1))
    told = prune(store, "--keep", 1)
    assert ids(store) == [good.id, newest.id]
    run_printed(told, "snapshots").expect(0)
    prune(store, "--keep", 1)
    assert ids(store) == [newest.id]


@pytest.mark.parametrize("add", [put, put_as_released])
async def test_a_name_that_two_fleets_share_is_not_enough_to_restore(store, key, add):
    ours = add(store, key, days_ago=9, **on("a"))
    theirs = [add(store, key, days_ago=days, **on("b")) for days in (10, 2, 1)]
    for wanted in ("", "prod"):
        with pytest.raises(UsageError, match=rf"(?s){theirs[-1].id}.*{ours.id}"):
            await load(str(store), [str(key.file)], wanted)
    assert (await load(str(store), [str(key.file)], ours.id)).source_uid == "a"

    os.truncate(store / theirs[1].name, 10)
    if add is put:
        with pytest.raises(RefusedError, match=f"next good one is {theirs[0].id}"):
            await load(str(store), [str(key.file)], theirs[1].id)


@pytest.mark.parametrize("add", [put, put_as_released])
async def test_a_fleet_that_changes_clusters_stays_one_fleet(store, key, add):
    sites = [on("a"), on("b", "a"), on("c", "b"), on("a", "c")]
    *_, newest = (add(store, key, days_ago=9 - n, **site) for n, site in enumerate(sites))
    assert (await load(str(store), [str(key.file)])).id == newest.id


def test_a_cluster_that_was_given_away_is_another_fleet(store, key):
    whole = put(store, key, days_ago=5, **on("a"))
    rest = without("cluster-0", "cluster-0-host-0", objects=fleet_objects("a"))
    ours = put(store, key, days_ago=4, source_uid="a", objects=rest)
    _, theirs = (put(store, key, days_ago=days, **on("b", "a")) for days in (3, 2))
    prune(store, "--keep", 1, "--all-fleets")
    assert ids(store) == [whole.id, ours.id, theirs.id]


def test_deleting_all_but_a_spare_costs_no_good_snapshot(planes, namespace, store, take):
    fleet, sites = seed(planes.source, metal3_fleet(namespace, 1, 1, 1)), Sites(*planes, namespace)
    good = take(sites, "--keep", 1).json["id"]
    for body in reversed(fleet):
        name = body["metadata"]["name"]
        if not name.startswith("spare") and planes.source.api.get(*address(body)):
            planes.source.api.patch(*address(body), {"metadata": {"finalizers": None}})
            planes.source.api.delete(*address(body))

    first, second = (take(sites, "--keep", 1) for _ in range(2))

    assert ids(store) == [good, second.json["id"]]
    assert first.findings("warning") == second.findings("warning") == {("snapshot-pinned", None)}
    assert "1 Cluster" in second.err
    run_printed(second, "snapshots").expect(0)
    assert take(sites, "--keep", 1).json["pruned"] == [good, second.json["id"]]


@pytest.mark.thorough
def test_two_fleets_of_one_name_prune_only_their_own(planes, namespace, store, key, take):
    ours, theirs = Sites(*planes, namespace), Sites(*reversed(planes), namespace)
    for plane in planes:
        seed(plane, metal3_fleet(namespace, 1, 1, 0))
    first, other = (take(sites, "--keep", 1).json["id"] for sites in (ours, theirs))
    again = take(ours, "--keep", 1)
    assert (again.json["pruned"], ids(store)) == ([first], [other, again.json["id"]])
    assert again.findings("warning") == {("fleet-name-shared", None)}
    for command in ("restore", "drill"):
        flags = ("--store", store, "-i", key.file, "--snapshot", "backup")
        assert other in pivot(command, *ours.alone, *flags).expect(2).err


@pytest.mark.thorough
def test_the_series_goes_on_after_a_move(planes, namespace, take):
    seed(planes.source, metal3_fleet(namespace, 1, 1, 1))
    sites = Sites(*planes, namespace)
    before = take(sites, "--keep", 1).json["id"]
    pivot("move", *sites.both).expect(0)
    after = take(sites.swapped, "--keep", 1)
    assert (after.json["pruned"], after.findings("warning")) == ([before], set())


def test_snapshots_that_may_be_another_fleets_are_pruned_only_on_request(
    planes, namespace, store, key, take
):
    seed(planes.source, metal3_fleet(namespace, 1, 1, 0))
    earlier = [put_as_released(store, key, "backup", days).id for days in (2, 1)]
    told = take(Sites(*planes, namespace), "--keep", 1, "--keep-for", "7d")
    assert ids(store) == [*earlier, told.json["id"]]
    run_printed(told, "snapshots").expect(0)
    assert ids(store) == [told.json["id"]]
