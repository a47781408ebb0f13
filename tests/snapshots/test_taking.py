"""Snapshots of real clusters."""

import itertools
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import trio

from pivot.cluster.live import open_cluster
from pivot.graph.model import SOURCE
from pivot.kube import Access, connect
from pivot.objects import marks
from pivot.objects.keys import key_of
from pivot.providers import load_rules
from pivot.sandbox import binaries, commands, crds, processes
from pivot.sandbox.api import address
from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.plane import start_planes
from pivot.sandbox.seeding import seed, seed_providers
from pivot.snapshots.browsing import load
from pivot.state.epochs import Transfer, record_transfers
from tests.support.commands import between, pivot
from tests.support.dumps import assert_unchanged, dump
from tests.support.proxy import Answer, FaultProxy

CAPI = "cluster.x-k8s.io/v1beta2"
RBAC = "rbac.authorization.k8s.io/v1"


@pytest.fixture
def source(planes, namespace):
    seed(planes.source, metal3_fleet(namespace, 1, 1, 1))
    return planes.source


@pytest.fixture
def snap(namespace, store, key):
    def run(plane, *flags):
        where = ["--kubeconfig", plane.kubeconfig, "-n", namespace, "--store", store]
        return pivot("snapshot", *where, "-r", key.public, "-o", "json", *flags)

    return run


@pytest.fixture
def opened(store, key):
    return lambda result: trio.run(load, str(store), [str(key.file)], result.expect(0).json["id"])


def body(api_version, kind, namespace, name, owner=None, **fields):
    metadata = {"namespace": namespace, "name": name}
    if owner:
        reference = {name: owner[name] for name in ("apiVersion", "kind")}
        reference |= {name: owner["metadata"][name] for name in ("name", "uid")}
        metadata["ownerReferences"] = [reference]
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def by_uid(objects):
    return {obj["metadata"]["uid"]: obj for obj in objects}


def names(keys):
    return sorted(f"{key.kind}/{key.name}" for key in keys)


def test_it_holds_the_fleet_whole_and_reads_nothing_else(source, namespace, snap, opened, store):
    before = dump(source, namespace)
    source.api.create(body("v1", "Secret", namespace, "unrelated", stringData={"a": "not-ours!"}))
    downloaded = []

    with FaultProxy(source, lambda request: downloaded.append(request.response)) as proxy:
        snapshot = opened(snap(proxy))

    assert {request.method for request in proxy.log} == {"GET"}
    assert any(b"-bmc" in each and b'"password"' in each for each in downloaded)
    assert not any(b"bm90LW91cnMh" in each for each in downloaded)
    assert by_uid(snapshot.objects) == by_uid(before.values())
    assert (snapshot.consistency, snapshot.unsettled, snapshot.self_hosted) == ("exact", {}, [])
    assert names(snapshot.epochs) == ["BareMetalHost/spare-0", "Cluster/cluster-0"]
    assert [each["metadata"]["name"] for each in snapshot.namespaces] == [namespace]
    kinds = {obj["kind"] for obj in snapshot.objects} - {"Secret"}
    assert {crd["spec"]["names"]["kind"] for crd in snapshot.crds} == kinds
    (file,) = store.glob("*.age")
    assert file.stat().st_mode & 0o077 == 0 and namespace not in file.name

    # Another selection is another fleet, which this one's retention leaves alone.
    narrow = snap(source, "--cluster", "cluster-0").expect(0).json
    assert narrow["objects"] == len(before) - 3
    assert snap(source, "--keep", 1).expect(0).json["pruned"] == [snapshot.id]
    assert snap(source, "--cluster", "typo").expect(3).findings() >= {("cluster-not-found", None)}
    assert len(list(store.glob("*.age"))) == 2


def test_an_empty_selection_is_refused(planes, snap, store):
    assert snap(planes.source).expect(3).findings() == {("empty-selection", None)}
    assert not store.exists()


def test_read_only_rights_in_two_namespaces_are_enough(source, namespace, snap, opened):
    rules = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}]
    token = source.service_account_token(namespace, "reader")
    subjects = [{"kind": "ServiceAccount", "namespace": namespace, "name": "reader"}]
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "reader"}
    source.api.create(body(RBAC, "Role", namespace, "reader", rules=rules))
    source.api.create(
        body(RBAC, "RoleBinding", namespace, "reader", subjects=subjects, roleRef=role)
    )

    with FaultProxy(source, token=token) as proxy:
        assert ("cannot-read", None) in snap(proxy).expect(3).findings()
        result = snap(proxy, "--state-namespace", namespace)

    snapshot = opened(result)
    assert by_uid(snapshot.objects) == by_uid(dump(source, namespace).values())
    assert (snapshot.consistency, snapshot.crds) == ("exact", [])
    assert result.findings("warning") == {("kinds-not-seen", None)}


def test_mid_change_is_recorded_and_only_pivots_pause_is_lifted(source, namespace, snap, opened):
    api = source.api
    cluster = api.get(CAPI, "Cluster", namespace, "cluster-0")
    api.put(load_rules().of(cluster).pause.applied(cluster, "0123456789"))
    theirs = {"metadata": {"annotations": {"baremetalhost.metal3.io/paused": "mine"}}}
    api.patch("metal3.io/v1alpha1", "BareMetalHost", namespace, "spare-0", theirs)
    leaving = body("v1", "Secret", namespace, "leaving", cluster)
    leaving["metadata"]["finalizers"] = ["example.com/hold"]
    api.delete(*address(api.create(leaving)))

    snapshot = opened(snap(source))

    found = {names([key_of(obj)])[0]: obj for obj in snapshot.objects}
    assert not found["Cluster/cluster-0"]["spec"].get("paused")
    assert marks.pause_mark(found["Cluster/cluster-0"]) is None
    assert "mine" in found["BareMetalHost/spare-0"]["metadata"]["annotations"].values()
    assert "Cluster/cluster-0" in names(snapshot.unsettled)
    assert snapshot.unsettled[key_of(leaving)] == "it is being deleted"


@pytest.mark.thorough
def test_constant_writes_leave_no_dangling_owner(source, namespace, snap, opened):
    """At every instant the writer's objects are an unbroken run, each with its owner."""
    api, done, writing = source.api, threading.Event(), threading.Event()
    cluster = api.get(CAPI, "Cluster", namespace, "cluster-0")

    def write():
        live = []
        for number in itertools.count():
            owner = api.create(body("v1", "ConfigMap", namespace, f"churn-{number}", cluster))
            dependent = body("v1", "Secret", namespace, f"churn-{number}", owner)
            # The label makes it part of the snapshot even if its owner is missed.
            dependent["metadata"]["labels"] = {"clusterctl.cluster.x-k8s.io/move": ""}
            live += [api.create(dependent), owner]
            while len(live) > 4:
                api.delete(*address(live.pop(0)))
                writing.set()
            if done.wait(0.01):
                return

    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(write)
        try:
            assert writing.wait(120)
            snapshots = [opened(snap(source)) for _ in range(3)]
        finally:
            done.set()
        writer.result()

    seen = set()
    for snapshot in snapshots:
        objects = by_uid(snapshot.objects)
        churn = [obj for obj in objects.values() if obj["metadata"]["name"].startswith("churn-")]
        assert (snapshot.consistency, snapshot.unsettled) == ("exact", {})
        assert 4 <= len(churn) <= 6
        assert all(obj["metadata"]["ownerReferences"][0]["uid"] in objects for obj in churn)
        seen.add(frozenset(by_uid(churn)))
    assert len(seen) == 3, "the writer stood still"


@pytest.mark.thorough
def test_after_a_compaction_it_reads_until_nothing_changes(source, namespace, snap, opened):
    changes = iter(range(10**6))

    def hook(request):
        if "resourceVersionMatch" in request.query:
            return Answer(410, "The resourceVersion for the provided list is too old.", "Expired")
        listed = request.answered and request.path.endswith(f"{namespace}/machines")
        if listed and (number := next(changes, None)) is not None:
            patch = {"metadata": {"labels": {"turn": str(number)}}}
            source.api.patch(CAPI, "Machine", namespace, "cluster-0-machine-0", patch)
        return None

    with FaultProxy(source, hook) as proxy:
        changing = opened(snap(proxy))
        changes = iter(range(3))
        result = snap(proxy)

    assert names(changing.unsettled) == ["Machine/cluster-0-machine-0"]
    settled = opened(result)
    assert (settled.consistency, settled.unsettled) == ("settled", {})
    assert by_uid(settled.objects) == by_uid(dump(source, namespace).values())
    assert "compacted" in result.err


@pytest.mark.thorough
def test_a_kind_in_another_etcd_is_noticed(namespace, snap, opened, monkeypatch):
    apiserver = commands.apiserver

    def with_second_etcd(program, folder, url, etcd_folder, etcd_url):
        second, other = commands.free_url(), folder.parent / "other.etcd"
        shutil.copytree(etcd_folder, other)
        etcd = commands.etcd(binaries.find(["etcd"])["etcd"], other, second)
        processes.spawn(folder.parent, other.name, etcd)
        override = f"--etcd-servers-overrides=/configmaps#{second}"
        return [*apiserver(program, folder, url, etcd_folder, etcd_url), override]

    monkeypatch.setattr(commands, "apiserver", with_second_etcd)
    with start_planes(["split"], garbage_collector=False, crds=crds.own()) as (plane,):
        api = plane.api
        seed(plane, metal3_fleet(namespace, 1, 1, 0))
        seed_providers(plane)
        cluster = api.get(CAPI, "Cluster", namespace, "cluster-0")
        exact = opened(snap(plane))

        # Once it is ahead, that etcd accepts the other's revision and shows its own past.
        note = api.create(body("v1", "ConfigMap", namespace, "note", cluster))
        ahead = int(cluster["metadata"]["resourceVersion"]) + 400
        while (version := int(note["metadata"]["resourceVersion"])) < ahead:
            note = api.put(note | {"data": {"version": str(version)}})
        result = snap(plane)

    assert exact.consistency == "exact", "a stray kind with no objects does no harm"
    assert "cluster-api" in [each["name"] for each in exact.providers]
    assert all(each["version"].startswith("v") for each in exact.providers)
    snapshot = opened(result)
    assert by_uid(snapshot.objects)[note["metadata"]["uid"]] == note
    assert snapshot.consistency == "settled"
    assert "ConfigMap is not in the same etcd" in result.err


def test_a_dead_owner_is_dropped_and_said(source, namespace, snap, opened):
    cluster = source.api.get(CAPI, "Cluster", namespace, "cluster-0")
    gone = body("v1", "ConfigMap", namespace, "hidden", cluster)
    orphan = body("v1", "Secret", namespace, "orphan", source.api.create(gone))
    orphan["metadata"]["labels"] = {"clusterctl.cluster.x-k8s.io/move": ""}
    source.api.create(orphan)

    # The collector is too quick to be caught between an owner's end and its dependent's.
    def hide_the_owner(request):
        if request.path.endswith(f"{namespace}/configmaps"):
            request.query["labelSelector"] = "nothing"

    with FaultProxy(source, hide_the_owner) as proxy:
        snapshot = opened(snap(proxy))

    assert snapshot.unsettled == {key_of(orphan): f"its owner {key_of(gone)} is gone"}
    (stored,) = (obj for obj in snapshot.objects if key_of(obj) == key_of(orphan))
    assert "ownerReferences" not in str(stored)


def test_what_another_site_manages_is_not_published(source, namespace, snap, opened):
    """The cluster was handed over, and then the spare becomes another site's paused copy."""
    cluster = source.api.get(CAPI, "Cluster", namespace, "cluster-0")
    key = key_of(cluster)

    async def hand_over():
        async with connect(Access(str(source.kubeconfig))) as client:
            transfer = Transfer(key, cluster["metadata"]["uid"], key, "elsewhere", 1)
            await record_transfers(await open_cluster(client, namespace), SOURCE, [transfer])

    trio.run(hand_over)
    result = snap(source, "--state-namespace", namespace)
    assert [each["object"] for each in result.expect(0).json["leftOut"]] == [key.to_json()]
    assert {obj["metadata"]["name"] for obj in opened(result).objects} == {"spare-0", "spare-0-bmc"}

    spare = source.api.get("metal3.io/v1alpha1", "BareMetalHost", namespace, "spare-0")
    spare["metadata"]["managedFields"].append(marks.CopyMark("s1", "u").entry(spare["apiVersion"]))
    source.api.put(load_rules().of(spare).pause.applied(spare, "s1"))
    assert "manages none" in snap(source, "--state-namespace", namespace).expect(3).err


@pytest.mark.thorough
def test_a_move_backs_up_once_before_its_first_write(planes, source, namespace, store, key, snap):
    before = dump(source, namespace)
    stored_at_first_write, refusing = [], True

    def hook(request):
        if request.is_write and not stored_at_first_write:
            stored_at_first_write.append(len(list(store.glob("*.age"))))
        if refusing and request.method == "POST" and request.path.endswith("/machines"):
            return None if "dryRun" in request.query else Answer(400, "not now")
        return None

    with FaultProxy(source, hook) as old, FaultProxy(planes.target, hook) as new:
        move = ["move", *between(old, new, namespace), "--recipient", key.public, "--backup-to"]
        assert "backup failed" in pivot(*move, key.file / "below").expect(3).err
        assert not stored_at_first_write
        assert_unchanged(before, dump(source, namespace))

        assert "Took snapshot" in pivot(*move, store, "--no-rollback").expect(1).err
        refusing = False
        pivot(*move, store).expect(0)

    assert stored_at_first_write == [1] and len(list(store.glob("*.age"))) == 1
    snapshot = trio.run(load, str(store), [str(key.file)])
    assert by_uid(snapshot.objects) == by_uid(before.values())
    later = snap(planes.target).expect(0).json
    assert [each["epoch"] for each in later["epochs"]] == [1, 1]
