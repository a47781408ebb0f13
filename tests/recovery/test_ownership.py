"""Who manages a Cluster: rebuilt sources, second standbys, fences, and ways out of dead ends."""

import pytest

from pivot.sandbox.api import address
from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.seeding import seed
from tests.faults.trial import MIRRORED, PAUSED, STAGING
from tests.support.commands import pivot
from tests.support.dumps import assert_arrived, assert_empty, assert_unchanged
from tests.support.history import History
from tests.support.printed import run_printed
from tests.support.promises import assert_promises
from tests.support.standbys import DOWN, Sites, names, writes

CLUSTER = {"cluster-0", "cluster-0-host-0"}
SMALL = CLUSTER | {"spare-0"}
thorough = pytest.mark.thorough


def rebuild(sites, **options):
    """Empty the source, and create again what Git holds: no Machine, no status, and new keys."""
    sites.empty(sites.source)
    from_git = []
    for body in metal3_fleet(sites.namespace, 1, 1, 1, "consumer", **options):
        if body["kind"] in ("Cluster", "Metal3Cluster", "BareMetalHost", "Secret"):
            body["metadata"].pop("ownerReferences", None)
            body.get("spec", {}).pop("consumerRef", None)
            from_git.append({name: part for name, part in body.items() if name != "status"})
    seed(sites.source, from_git)


def ids(result):
    return {check for check, _ in result.findings()}


def test_promise_4_a_source_rebuilt_from_git_does_not_wipe_its_standby(small):
    small.sync()
    before = small.on(small.target)
    rebuild(small)

    for command in ("sync", "failover", "move"):
        assert "source-rebuilt" in ids(small.run(command, code=3))
    refusal = small.sync("--allow", "source-shrank", code=3)
    assert_unchanged(before, small.on(small.target))

    run_printed(refusal, "failover").expect(0)
    assert small.running(small.target) == CLUSTER


@thorough
def test_one_rebuilt_cluster_is_held_back_until_allowed_and_the_others_go_on(sites):
    sites.sync()
    source, before = sites.source, sites.on(sites.target)
    fleet = metal3_fleet(sites.namespace, 2, 1, 1, "consumer")
    for key, body in sites.on(source).items():
        if key.name.startswith("cluster-1"):
            source.api.patch(
                *address(body), {"metadata": {"ownerReferences": None, "finalizers": None}}
            )
    for key, body in sites.on(source).items():
        if key.name.startswith("cluster-1"):
            source.api.delete(*address(body))
    seed(source, [body for body in fleet if body["metadata"]["name"].startswith("cluster-1")])
    sites.patch(source, "Cluster", "cluster-0", {"metadata": {"labels": {"rack": "7"}}})

    held = sites.sync(code=1)
    assert held.findings() == {("source-rebuilt", "Cluster/cluster-1")}
    assert held.json["written"] == {"created": 0, "updated": 1, "pruned": 0}
    ca = ("Secret", "cluster-1-ca")
    assert sites.on(sites.target).one(*ca) == before.one(*ca)

    sites.sync("--allow", "source-rebuilt")
    assert sites.on(sites.target).one(*ca)["metadata"]["uid"] != before.one(*ca)["metadata"]["uid"]
    assert not any(sites.sync().json["written"].values())


@thorough
def test_a_host_that_was_created_again_keeps_its_copy(small):
    small.sync()
    name = ("BareMetalHost", "cluster-0-host-0")
    host, copy = small.on(small.source).one(*name), small.on(small.target).one(*name)
    for kind, part in (("HardwareData", name[1]), ("Secret", f"{name[1]}-bmc")):
        small.patch(small.source, kind, part, {"metadata": {"ownerReferences": None}})
    small.patch(small.source, *name, {"metadata": {"finalizers": None}})
    small.source.api.delete(*address(host))
    place = {field: host["metadata"][field] for field in ("name", "namespace")}
    small.source.api.create(host | {"metadata": place})

    assert small.sync(code=1).findings() == {("source-rebuilt", "/".join(name))}
    assert small.on(small.target).one(*name) == copy


@pytest.mark.parametrize("by", ["failover", pytest.param("move", marks=thorough)])
def test_promise_1_a_second_standby_that_has_heard_of_the_handover_stays_paused(
    small, to_third, by
):
    small.sync()
    to_third.sync()
    small.run(by)
    before = small.on(to_third.target)

    to_third.sync(code=3)
    assert ("handed-over", "Cluster/cluster-0") in to_third.lose_source(code=3).findings()
    assert_unchanged(before, small.on(to_third.target))

    # It becomes the new manager's standby, with the copies that it has.
    onward = Sites(small.target, to_third.target, small.namespace)
    assert onward.sync().json["written"]["created"] == 0
    assert len(onward.stored(onward.target)) == 1
    assert not any(onward.sync().json["written"].values())
    assert names(onward.lose_source().json["released"]) == {"cluster-0"}


@thorough
def test_fence_refuses_two_standbys_that_have_both_taken_over(small, to_third):
    for each in (small, to_third):
        each.sync()
    for each in (small, to_third):
        each.lose_source()
    between = Sites(small.target, to_third.target, small.namespace)

    for each in (between, between.swapped):
        assert each.run("fence", code=3).findings() == {("two-managers", "Cluster/cluster-0")}
    between.run("fence", "--allow", "two-managers")
    assert (between.running(between.source), between.running(between.target)) == (set(), CLUSTER)


@pytest.mark.thorough
def test_fence_with_its_clusters_swapped_prints_the_right_command(small):
    small.sync()
    small.lose_source()

    refusal = small.swapped.run("fence", code=3)
    assert small.running(small.target) == CLUSTER
    run_printed(refusal, "fence").expect(0)
    assert (small.running(small.source), small.running(small.target)) == ({"spare-0"}, CLUSTER)


@pytest.mark.thorough
def test_fence_refuses_a_fleet_that_was_created_again(small):
    small.sync()
    small.lose_source()
    rebuild(small)

    assert ("two-managers", "Cluster/cluster-0") in small.run("fence", code=3).findings()
    run_printed(small.sync(code=3), "fence").expect(0)
    assert small.running(small.source) == {"spare-0"}


@thorough
def test_fence_needs_the_namespace_and_its_new_name(planes, namespace):
    seed(planes.source, metal3_fleet(namespace, 0, 0, 1))
    sites, renamed = Sites(*planes, namespace), ("--to-namespace", f"{namespace}-dr")
    sites.sync(*renamed)
    sites.lose_source(*renamed)
    sites.release(*renamed, "--spares")
    elsewhere = [word if word != namespace else "default" for word in sites.both]

    assert ids(pivot("fence", *elsewhere).expect(3)) == {"empty-selection"}
    assert "--namespace-map" in sites.run("fence", code=3).err
    sites.run("fence", *renamed)
    assert sites.running(sites.source) == set()


@thorough
def test_promise_1_a_rollback_does_not_lift_a_fence(small, to_third):
    to_third.sync()
    small.stop_at(PAUSED, "move")
    to_third.lose_source()

    to_third.run("fence", "--cluster", "cluster-0")
    small.run("rollback")
    assert small.running(small.source) == {"spare-0"}


@pytest.mark.thorough
def test_taking_over_nothing_is_refused(small):
    small.sync()
    small.run("move")
    assert small.lose_source().json["outcome"] == "already-failed-over"
    small.swapped.run("move")

    assert small.lose_source(code=3).findings() == {("no-standby", None)}


@pytest.mark.thorough
@pytest.mark.parametrize("side", ["source", pytest.param("target", marks=thorough)])
def test_the_backup_of_a_move_can_be_restored_once_the_fleet_is_lost(small, tmp_path, side):
    before = small.on(small.source)
    small.run("move", "--backup-to", tmp_path, "--no-encryption")
    small.empty(small.target)
    into = small.swapped if side == "source" else small
    # The source is not asked where it is the target too.
    down = DOWN[:1] if side == "source" else DOWN
    restore = ["restore", *into.alone, "--store", tmp_path, *down]

    assert ids(pivot(*restore).expect(3)) == {"handed-over"}
    pivot(*restore, "--allow", "handed-over").expect(0)
    into.release("--spares")
    assert_arrived(before, small.on(into.target))


@thorough
def test_a_restore_into_its_own_source_brings_back_the_lost_cluster_alone(sites, tmp_path):
    store, source = sites.snapshot(tmp_path), sites.source
    lost = [body for key, body in sites.on(source).items() if key.name.startswith("cluster-1")]
    for body in lost:
        source.api.patch(
            *address(body), {"metadata": {"ownerReferences": None, "finalizers": None}}
        )
    for body in lost:
        source.api.delete(*address(body))
    kept = sites.on(source)

    pivot("restore", *sites.swapped.alone, *store, "--source-is-down").expect(0)

    now = sites.on(source)
    assert len(sites.running(source)) == 5
    assert all(now[key] == body for key, body in kept.items())


@pytest.mark.thorough
@pytest.mark.parametrize("demoted", [False, pytest.param(True, marks=thorough)])
def test_a_standby_that_lost_its_record_is_adopted(small, demoted):
    small.sync()
    if demoted:
        small.run("failover")
        small = small.swapped
    (record,) = small.stored(small.target)
    small.target.api.delete(*address(record))
    small.patch(
        small.source, "Machine", "cluster-0-machine-0", {"metadata": {"labels": {"a": "b"}}}
    )

    written = small.sync().json["written"]
    assert (written["created"], written["pruned"]) == (0, 0)
    before = small.on(small.source)
    small.run("failover")
    assert small.running(small.target) == SMALL
    assert small.on(small.target).keys() == before.keys()


@pytest.mark.thorough
@pytest.mark.parametrize("way", ["fence", pytest.param("printed", marks=thorough)])
def test_there_is_a_way_back_from_a_failover_that_was_killed_at_its_commit(small, way):
    small.sync()
    small.stop_at(MIRRORED, "failover")
    small.lose_source()

    if way == "fence":
        assert len(small.run("fence").json["endedRuns"]) == 1
    else:
        run_printed(small.swapped.sync(code=3), "failover").expect(0)
    small.swapped.sync()
    small.swapped.run("failover")
    assert (small.running(small.source), small.running(small.target)) == (SMALL, set())


@thorough
def test_promise_1_a_late_resume_does_not_unpause_a_target_that_has_moved_on(small, to_third):
    small.sync()
    small.stop_at(MIRRORED, "failover")
    small.lose_source()
    onward = Sites(small.target, to_third.target, small.namespace)
    onward.sync()
    onward.run("failover")

    pivot("failover", *small.both)
    assert small.running(small.target) == set()


@pytest.mark.thorough
def test_a_finished_restore_can_be_repeated(planes, namespace, tmp_path):
    seed(planes.source, metal3_fleet(namespace, 1, 1, 0))
    sites = Sites(*planes, namespace)
    restore = ["restore", *sites.alone, *sites.snapshot(tmp_path), *DOWN]
    pivot(*restore).expect(0)

    with History(planes, namespace) as history:
        assert pivot(*restore).expect(0).json["failover"]["outcome"] == "already-failed-over"
    assert writes(history, "target") == []


@thorough
def test_a_restore_takes_over_from_a_move_that_its_source_never_finished(small, tmp_path):
    store = small.snapshot(tmp_path)
    small.stop_at(STAGING, "move")

    pivot("restore", *small.alone, *store, *DOWN).expect(0)
    small.run("rollback", code=3)
    assert small.running(small.target) == CLUSTER


@thorough
def test_a_spare_that_a_cluster_took_keeps_a_true_epoch(small):
    small.sync()
    small.run("failover")
    consumer = small.on(small.target).one("BareMetalHost", "cluster-0-host-0")["spec"][
        "consumerRef"
    ]
    state = {"status": {"provisioning": {"state": "provisioned"}}}
    small.patch(small.target, "BareMetalHost", "spare-0", {"spec": {"consumerRef": consumer}})
    small.patch(small.target, "BareMetalHost", "spare-0", state, subresource="status")
    small.swapped.run("failover")

    state["status"]["provisioning"]["state"] = "available"
    small.patch(small.source, "BareMetalHost", "spare-0", {"spec": {"consumerRef": None}})
    small.patch(small.source, "BareMetalHost", "spare-0", state, subresource="status")
    assert names(small.sync().json["units"]) == {"cluster-0", "spare-0"}


@pytest.mark.thorough
def test_promise_3_remove_takes_a_standby_away_and_sets_nothing_off(planes, sites):
    sites.patch(sites.source, "IPPool", "cluster-0-pool", {"spec": {"clusterName": None}})
    sites.sync()
    before = sites.on(sites.source)

    def remove(*flags):
        return pivot("sync", "--remove", *sites.alone, *flags).expect(0).json

    with History(planes, sites.namespace) as history:
        assert remove("--dry-run")["removed"] == len(sites.on(sites.target))
        assert names(remove("--cluster", "cluster-1")["units"]) == {"cluster-1"}
        assert not [key for key in sites.on(sites.target) if key.name.startswith("cluster-1")]
        assert names(sites.lose_source("--dry-run").json["released"]) == {"cluster-0"}
        remove()
    assert_promises(history.events)
    assert_empty(sites.on(sites.target))
    assert sites.stored(sites.target) == sites.stored(sites.target, "Secret") == []
    assert_unchanged(before, sites.on(sites.source))
    assert remove()["removed"] == 0


@thorough
def test_remove_leaves_what_the_target_manages_and_asks_about_what_was_held_back(small):
    small.sync()
    small.lose_source()
    remove = ["sync", "--remove", *small.alone]

    assert pivot(*remove).expect(3).findings() == {("only-copy", "BareMetalHost/spare-0")}
    kept = {key: body for key, body in small.on(small.target).items() if "spare" not in key.name}
    pivot(*remove, "--allow", "only-copy").expect(0)
    assert small.on(small.target) == kept


@thorough
def test_remove_finds_the_copies_of_a_lost_record(to_third):
    to_third.sync()
    to_third.target.api.delete(*address(*to_third.stored(to_third.target)))
    everywhere = ["--to-kubeconfig", to_third.target.kubeconfig, "-A", "-ojson"]

    found = pivot("sync", "--remove", "--dry-run", *everywhere).expect(0).json["units"]
    assert to_third.namespace in {each["namespace"] for each in found}
    pivot("sync", "--remove", *to_third.alone, "-n", "mistyped").expect(3)
    pivot("sync", "--remove", *to_third.alone).expect(0)
    assert_empty(to_third.on(to_third.target))


@thorough
def test_fence_does_not_take_an_unpaused_copy_for_a_failover(small):
    small.sync()
    small.patch(small.target, "Cluster", "cluster-0", {"spec": {"paused": None}})

    run_printed(small.run("fence", "--allow", "two-managers", code=3), "failover").expect(0)
    small.run("fence")
    assert (small.running(small.source), small.running(small.target)) == ({"spare-0"}, CLUSTER)


@thorough
def test_a_restore_that_has_ended_a_run_does_not_say_that_nothing_changed(small, tmp_path):
    store = small.snapshot(tmp_path)
    small.sync()
    small.stop_at(PAUSED, "failover")
    assert ids(pivot("restore", *small.alone, *store, *DOWN).expect(1)) == {"standby-is-newer"}


@thorough
def test_release_does_not_pass_over_spares_that_no_failover_took(small):
    small.sync()
    small.lose_source("--cluster", "cluster-0", "--max-age", "1ms", code=1)
    assert "may still manage" in small.release("--spares", "--allow", "nodes-differ", code=2).err
