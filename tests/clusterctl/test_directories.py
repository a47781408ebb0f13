"""pivot writes a directory and restores it, on the shared planes."""

import shutil

import orjson
import pytest
import yaml

from pivot.sandbox.api import address
from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.seeding import seed
from pivot.snapshots.directory.index import as_they_were
from pivot.snapshots.directory.reader import read_directory
from tests.support.commands import finish, pivot, start
from tests.support.dumps import assert_arrived, assert_empty, dump
from tests.support.history import History
from tests.support.printed import run_printed
from tests.support.promises import violations
from tests.support.proxy import Answer, FaultProxy
from tests.support.standbys import Sites


def back_up(plane, namespace, folder, *flags):
    where = ("--kubeconfig", plane.kubeconfig, "-n", namespace, "--to-directory", folder)
    return pivot("move", *where, "-ojson", *flags)


def restoring(plane, folder):
    target = ["--to-kubeconfig", plane.kubeconfig, "--allow", "source-answers"]
    return ["--from-directory", folder, *target, "-ojson"]


def writes(proxy):
    return [request.path for request in proxy.log if request.is_write]


@pytest.mark.thorough
def test_a_backup_only_reads_and_its_restore_undoes_all_that_it_added(planes, namespace, tmp_path):
    fleet = metal3_fleet(namespace, 2, 1, 1)
    clusters = [body for body in fleet if body["kind"] == "Cluster"]
    clusters[1]["spec"]["paused"] = True
    seed(planes.source, fleet)
    planes.source.api.patch("v1", "Namespace", "", namespace, {"metadata": {"labels": {"a": "b"}}})
    before = dump(planes.source, namespace)

    with FaultProxy(planes.source) as source, FaultProxy(planes.target) as target:
        assert back_up(source, namespace, tmp_path, "--dry-run").expect(0).json["objects"]
        assert list(tmp_path.iterdir()) == []
        written = back_up(source, namespace, tmp_path).expect(0)
        planned = pivot("move", *restoring(target, tmp_path), "--dry-run").expect(0)
    assert writes(source) == writes(target) == []
    assert written.json["counts"]["written"] == len(before)
    assert planned.json["counts"]["move"] == len(before) - len(metal3_fleet(namespace, 0, 0, 1))
    assert written.findings("warning") == {("clusterctl-falls-short", "Cluster/cluster-1")}

    with History(planes, namespace) as history:
        restored = pivot("move", *restoring(planes.target, tmp_path)).expect(0)
        assert "spare-0" not in Sites(*planes, namespace).running(planes.target)
        run_printed(restored, "release").expect(0)

    assert_arrived(before, dump(planes.target, namespace))
    assert planes.target.api.get("v1", "Namespace", "", namespace)["metadata"]["labels"]["a"] == "b"
    # The source was left running, which is the one breach, and the user was told.
    assert {breach.promise for breach in violations(history.events)} == {1}
    assert restored.findings("warning") == {
        ("no-controllers", None),
        ("source-may-run", None),
        ("spare-waits", "BareMetalHost/spare-0"),
        ("stays-paused", "Cluster/cluster-1"),
    }
    again = pivot("move", *restoring(planes.target, tmp_path)).expect(0)
    assert again.json["outcome"] == "already-moved"


@pytest.mark.thorough
def test_a_backup_takes_an_unready_fleet_and_a_change_between_readings(planes, namespace, tmp_path):
    fleet = metal3_fleet(namespace, 1, 1, 1)
    for body in fleet:
        if body["kind"] == "Machine" or body["metadata"]["name"] == "cluster-0-host-0":
            body.pop("status", None)
    seed(planes.source, fleet)
    secret, changes = ("v1", "Secret", namespace, "spare-0-bmc"), []

    def change_after_the_first_reading(request):
        if request.answered and "/secrets" in request.path and not changes:
            changes.append(planes.source.api.patch(*secret, {"metadata": {"labels": {"n": "2"}}}))

    def change_after_every_reading(request):
        if request.answered and f"{namespace}/secrets" in request.path:
            planes.source.api.patch(*secret, {"metadata": {"labels": {"n": f"{request.time}"}}})

    with FaultProxy(planes.source, change_after_the_first_reading) as source:
        result = back_up(source, namespace, tmp_path).expect(0)
    stored = orjson.loads((tmp_path / f"Secret_{namespace}_spare-0-bmc.yaml").read_bytes())
    assert stored["metadata"]["resourceVersion"] == changes[0]["metadata"]["resourceVersion"]
    assert {check for check, _ in result.findings("warning")} == {
        "machine-not-provisioned",
        "host-transient",
        "clusterctl-falls-short",
    }
    with FaultProxy(planes.source, change_after_every_reading) as source:
        result = back_up(source, namespace, tmp_path).expect(0)
    assert ("taken-mid-change", "Secret/spare-0-bmc") in result.findings("warning")

    allowed = ("--allow", "host-transient", "--allow", "machine-not-provisioned")
    refused = pivot("move", *restoring(planes.target, tmp_path), *allowed).expect(3)
    assert refused.findings() == {("host-without-status", "BareMetalHost/cluster-0-host-0")}
    assert_empty(dump(planes.target, namespace))

    files = sorted(tmp_path.iterdir())
    assert back_up(planes.source, f"{namespace}-x", tmp_path).expect(3).findings() == {
        ("empty-selection", None)
    }
    assert sorted(tmp_path.iterdir()) == files


def test_manifests_without_namespace_or_uid_go_to_the_current_context(
    planes, namespace, tmp_path, monkeypatch
):
    host, _, secret = metal3_fleet(namespace, 0, 0, 1)
    stray = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "notes"}}
    for body in (host, secret):
        del body["metadata"]["namespace"]
    del secret["metadata"]["ownerReferences"]
    (tmp_path / "hosts.yaml").write_text(yaml.safe_dump_all([host, secret, stray]))
    (tmp_path / "README.md").write_text("Rack 7")

    with FaultProxy(planes.target, namespace=namespace) as target:
        monkeypatch.setenv("KUBECONFIG", str(target.kubeconfig))
        result = pivot("move", "--from-directory", tmp_path).expect(0)

    arrived = dump(planes.target, namespace)
    assert {key.name for key in arrived} == {"spare-0", "spare-0-bmc"}
    assert arrived.one("BareMetalHost", "spare-0")["status"]["provisioning"]["state"] == "available"
    assert "annotations" not in arrived.one("BareMetalHost", "spare-0")["metadata"]
    assert result.out.startswith("Restored 2 objects to https://127.0.0.1")
    for said in ("Skipped README.md", "No --to-kubeconfig", f"ConfigMap/{namespace}/notes: noth"):
        assert said in result.err


@pytest.mark.thorough
@pytest.mark.parametrize("then", ["move", "rollback"])
def test_a_restore_that_was_cut_short_is_found_again_from_another_path(
    planes, namespace, tmp_path, then
):
    fleet = seed(planes.source, metal3_fleet(namespace, 1, 1, 0))
    (host,) = (body for body in fleet if body["kind"] == "BareMetalHost")
    before, first, second = dump(planes.source, namespace), tmp_path / "a", tmp_path / "b"
    first.mkdir()
    back_up(planes.source, namespace, first).expect(0)

    def cut_short(request):
        if request.is_write and request.path.endswith("-host-0/status"):
            if then == "move":
                process.kill()
            return Answer(403)
        return None

    with FaultProxy(planes.target, cut_short) as target:
        flags = ("--lease-duration=5s", "--no-rollback")
        process = start("move", *restoring(target, first), *flags)
        stopped = finish(process).expect(-9 if then == "move" else 1)
    assert "source" not in (stopped.out and stopped.json["remedy"])
    copy = planes.target.api.get(*address(host))
    assert "baremetalhost.metal3.io/paused" in copy["metadata"]["annotations"]

    shutil.move(first, second)
    result = pivot(then, *restoring(planes.target, second)).expect(0)
    if then == "move":
        assert "Resuming run" in result.err
        assert_arrived(before, dump(planes.target, namespace))
    else:
        assert result.json["outcome"] == "rolled-back"
        assert_empty(dump(planes.target, namespace))


def names_in(folder):
    return {file.name for file in folder.iterdir()}


@pytest.mark.thorough
def test_a_backup_leaves_other_namespaces_and_selections_whole(planes, namespace, tmp_path):
    source, other = planes.source, f"{namespace}-2"
    seed(source, metal3_fleet(namespace, 2, 1, 0))
    seed(source, metal3_fleet(other, 1, 1, 0))
    before = {name: dump(source, name) for name in (namespace, other)}

    for name, flags in (
        (other, ()),
        (namespace, ("--cluster", "cluster-0")),
        (namespace, ("--cluster", "cluster-1")),
        (namespace, ("--cluster", "cluster-1")),
    ):
        assert back_up(source, name, tmp_path, *flags).expect(0).json["counts"]["removed"] == 0

    stored, origin = as_they_were(read_directory(tmp_path))
    assert {obj["metadata"]["uid"]: obj for key, obj in stored.items() if key.namespace} == {
        obj["metadata"]["uid"]: obj for objects in before.values() for obj in objects.values()
    }
    assert origin.uid == source.api.get("v1", "Namespace", "", "kube-system")["metadata"]["uid"]
    assert "BEGIN CERTIFICATE" in origin.authority


@pytest.mark.thorough
@pytest.mark.parametrize("indexed", [True, False])
def test_a_backup_removes_its_own_stale_files_but_not_a_lost_clusters(
    planes, namespace, tmp_path, indexed
):
    source = planes.source
    seed(source, metal3_fleet(namespace, 1, 1, 1))
    note = {"apiVersion": "v1", "kind": "ConfigMap"}
    labels = {"clusterctl.cluster.x-k8s.io/move": ""}
    note["metadata"] = {"namespace": namespace, "name": "note", "labels": labels}
    source.api.create(note)
    back_up(source, namespace, tmp_path).expect(0)
    files = names_in(tmp_path) - {f"ConfigMap_{namespace}_note.yaml"}
    if not indexed:
        (tmp_path / "BackupIndex__pivot.yaml").unlink()

    source.api.delete(*address(note))
    assert back_up(source, namespace, tmp_path).expect(0).json["counts"]["removed"] == 1
    assert names_in(tmp_path) == files

    cluster = dump(source, namespace).one("Cluster", "cluster-0")
    source.api.patch(*address(cluster), {"metadata": {"finalizers": None}})
    source.api.delete(*address(cluster))
    for _ in range(2):
        result = back_up(source, namespace, tmp_path).expect(0)
        assert ("stale-files", "Cluster/cluster-0") in result.findings("warning")
        assert names_in(tmp_path) == files
    (tmp_path / f"Cluster_{namespace}_cluster-0.yaml").unlink()
    assert back_up(source, namespace, tmp_path).expect(0).json["counts"]["removed"]
