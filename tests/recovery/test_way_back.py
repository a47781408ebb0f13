"""An old source returns with edits that its standby never got."""

import base64

import orjson
import pytest

from pivot.sandbox.api import address
from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.parts import owner, secret
from pivot.sandbox.seeding import seed
from tests.support.commands import pivot
from tests.support.dumps import assert_unchanged
from tests.support.history import History
from tests.support.planes import Pair, start_pair
from tests.support.printed import run_printed
from tests.support.promises import assert_promises
from tests.support.standbys import Sites, as_text, names

BMC, HOST, CLUSTER = "cluster-0-host-0-bmc", "cluster-0-host-0", "cluster-0"
ROTATED = base64.b64encode(b"rotated").decode()
ROTATION = {"data": {"password": ROTATED}}


@pytest.fixture
def synced(planes, namespace, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    seed(planes.source, metal3_fleet(namespace, 1, 1, 0))
    sites = Sites(*planes, namespace)
    sites.sync()
    return sites


def lose_and_fence(sites):
    sites.lose_source()
    sites.run("fence")
    return sites.swapped


def label(sites, plane, kind, name, value, **options):
    sites.patch(plane, kind, name, {"metadata": {"labels": value}}, **options)


def password(sites, plane):
    return sites.on(plane).one("Secret", BMC)["data"]["password"]


def details(result):
    found = (each for each in result.json["findings"] if each["id"] == "diverged")
    return {each["object"]["name"]: each["details"] for each in found}


@pytest.mark.thorough
def test_the_whole_way_loses_no_edit_and_exposes_no_host(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with start_pair() as planes:
        a, b = Pair(*planes)
        seed(a, metal3_fleet("fleet", 1, 2, 0))
        there = Sites(a, b, "fleet")
        back = there.swapped
        there.sync()
        assert pivot("ready", *there.alone).expect(0).json["ready"] is True

        there.patch(a, "Secret", BMC, ROTATION)
        a.kill()
        pivot("failover", "--source-is-down", *there.alone).expect(0)
        label(there, b, "Cluster", CLUSTER, {"edited": "during-the-outage"})
        a.restart_apiserver()
        there.run("fence")

        with History((a, b), "fleet") as history:
            assert back.sync(code=3).findings() == {("diverged", f"Secret/{BMC}")}
            assert names(back.run("diff").json["changes"]) == {BMC, CLUSTER}
            back.run("resolve", "--keep", "old-source")
            back.sync()
            back.run("failover")
        assert_promises(history.events, source="target", target="source")

        store = there.snapshot(tmp_path)
        there.patch(a, "Secret", BMC, {"metadata": {"finalizers": None}})
        a.api.delete("v1", "Secret", "fleet", BMC)
        pivot("restore", "--in-place", *back.alone, *store).expect(0)

        assert password(there, a) == ROTATED
        assert (
            there.on(a).one("Cluster", CLUSTER)["metadata"]["labels"]["edited"]
            == "during-the-outage"
        )
        assert (len(there.running(a)), there.running(b)) == (3, set())
        runs = there.run("history").json["runs"]
        assert [run["command"] for run in runs] == ["failover", "resolve", "failover", "restore"]


def test_promise_4_no_command_overwrites_a_late_edit(synced):
    synced.patch(synced.source, "Secret", BMC, ROTATION)
    back = lose_and_fence(synced)
    before = synced.on(synced.source)

    for command in ("sync", "failover", "move"):
        refused = back.run(command, code=3)
        assert details(refused) == {BMC: ["data.password: manager ***, old source ***"]}

    assert_unchanged(before, synced.on(synced.source))
    assert ROTATED not in refused.out + refused.err
    run_printed(pivot("sync", *as_text(back.both)).expect(3), "resolve").expect(0)
    assert password(synced, synced.target) == ROTATED
    back.sync()


def test_the_managers_edits_and_the_old_controllers_writes_are_no_divergence(synced):
    old, new = synced.source, synced.target
    label(
        synced,
        old,
        "Machine",
        "cluster-0-machine-0",
        {"seen": "late"},
        fieldManager="capi-machineset",
    )
    synced.patch(old, "BareMetalHost", HOST, {"status": {"errorCount": 3}}, subresource="status")
    synced.lose_source()
    synced.patch(new, "Secret", BMC, ROTATION)
    label(synced, new, "Cluster", CLUSTER, {"tier": "gold"})
    synced.run("fence")

    synced.swapped.sync()

    assert password(synced, old) == ROTATED
    # From now on it is a standby like any other.
    synced.patch(new, "Secret", BMC, {"data": {"password": "YWdhaW4="}})
    synced.swapped.sync()
    assert not synced.stored(new, prefix="pivot-baseline-")


def test_each_object_can_go_its_own_way_and_the_loser_is_saved(synced, tmp_path):
    old, new = synced.source, synced.target
    cluster = synced.on(old).one("Cluster", CLUSTER)
    seed(old, [secret(synced.namespace, "late", {"key": "key"}, [owner(cluster)])])
    label(synced, old, "Cluster", CLUSTER, {"rack": "old"})
    synced.patch(old, "Secret", BMC, ROTATION)
    back = lose_and_fence(synced)
    label(synced, new, "Cluster", CLUSTER, {"tier": "gold"})
    assert details(back.sync(code=3)).keys() == {"late", CLUSTER, BMC}

    only = ("--only", "Secret/late", "--only", f"Cluster/{CLUSTER}")
    assert back.run("resolve", "--keep", "old-source", *only).json["undecided"] == 1
    assert details(back.sync(code=3)).keys() == {BMC}
    backup = ("--backup-to", tmp_path / "lost", "--no-encryption")
    back.run("resolve", "--keep", "manager", *backup)
    back.sync()

    for plane in (old, new):
        objects = synced.on(plane)
        assert (
            objects.one("Cluster", CLUSTER)["metadata"]["labels"].items()
            >= {"rack": "old", "tier": "gold"}.items()
        )
        (reference,) = objects.one("Secret", "late")["metadata"]["ownerReferences"]
        assert reference["uid"] == objects.one("Cluster", CLUSTER)["metadata"]["uid"]
        assert password(synced, plane) != ROTATED
    saved = ("--store", tmp_path / "lost", "--only", f"Secret/{BMC}", "--overwrite")
    pivot("restore", "--in-place", *synced.alone, *saved).expect(0)
    assert password(synced, new) == ROTATED


def test_an_edit_after_the_decision_needs_another(synced):
    label(synced, synced.source, "Cluster", CLUSTER, {"rack": "1"})
    back = lose_and_fence(synced)
    back.run("resolve", "--keep", "manager")

    label(synced, synced.source, "Cluster", CLUSTER, {"rack": "2"})

    assert details(back.sync(code=3)).keys() == {CLUSTER}
    back.sync("--allow", f"diverged=Cluster/{CLUSTER}")


def test_an_old_edit_that_would_reinstall_a_host_is_not_made_unasked(synced):
    image = {"spec": {"image": {"url": "http://127.0.0.1:1/other.img"}}}
    synced.patch(synced.source, "BareMetalHost", HOST, image)
    back = lose_and_fence(synced)

    refused = back.run("resolve", "--keep", "old-source", code=3)

    assert refused.findings() == {("host-change-pending", f"BareMetalHost/{HOST}")}


def test_without_a_baseline_it_says_so_and_refuses_only_what_differs(synced):
    synced.lose_source()
    for page in synced.stored(synced.target, prefix="pivot-baseline-"):
        synced.target.api.delete(*address(page))
    synced.run("fence")
    label(synced, synced.target, "Cluster", CLUSTER, {"tier": "gold"})

    refused = synced.swapped.sync(code=3)

    assert details(refused).keys() == {CLUSTER}
    assert "no record that could tell" in refused.out


def test_promise_8_no_password_can_be_guessed_from_a_baseline(synced):
    synced.lose_source()
    other = Sites(synced.source, synced.target, f"{synced.namespace}-2")
    seed(other.source, metal3_fleet(other.namespace, 1, 1, 0))
    other.sync()
    other.lose_source()

    pages = [each.stored(each.target, prefix="pivot-baseline-")[0] for each in (synced, other)]
    hashes = [set(orjson.loads(p["data"]["baseline.json"])["objects"].values()) for p in pages]

    # The two fleets have the same passwords.
    assert password(synced, synced.target) == password(other, other.target)
    assert hashes[0] and hashes[0].isdisjoint(hashes[1])
