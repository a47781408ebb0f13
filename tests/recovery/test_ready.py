"""`ready`, `diff`, `history`, and the rows of `status`."""

import base64
import json
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding

from pivot.sandbox.api import address, wait_for
from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.parts import build
from pivot.sandbox.seeding import seed, seed_providers
from pivot.snapshots.store.sidecars import Drill
from pivot.snapshots.store.snapshot_store import SnapshotStore
from pivot.state.past_runs import MOST_RUNS
from tests.support.commands import pivot
from tests.support.standbys import Sites, as_text

CLUSTER = "Cluster/cluster-0"


@pytest.fixture
def sites(planes, namespace, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    seed(planes.source, metal3_fleet(namespace, 1, 1, 1))
    return Sites(*planes, namespace)


def ready(sites, *flags):
    """The reasons against. Without a store, the failover's dry run must have the same."""
    result = pivot("ready", *sites.alone, *flags)
    result.expect(0 if result.json["ready"] else 3)
    if "--store" not in flags:
        dry_run = pivot("failover", "--dry-run", "--source-is-down", *sites.alone, *flags)
        assert (dry_run.code, dry_run.findings()) == (result.code, result.findings())
    return result.findings()


def edit_record(sites, **fields):
    (page,) = sites.stored(sites.target)
    record = json.loads(page["data"]["standby.json"]) | fields
    sites.target.api.patch(*address(page), {"data": {"standby.json": json.dumps(record)}})


def test_it_looks_at_the_real_objects(sites):
    assert ready(sites) == {("no-standby", None)}
    sites.sync()
    assert ready(sites) == set()
    assert ready(sites, "--max-age", "1ms") == {("held-back", CLUSTER)}

    sites.target.api.delete("v1", "Secret", sites.namespace, "cluster-0-ca")

    assert ready(sites) == {("held-back", CLUSTER)}
    assert "Not ready to recover" in pivot("ready", *as_text(sites.alone)).expect(3).out


def test_an_expired_certificate_and_older_crds_are_named(sites):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=admin")
    end = datetime.now(UTC) - timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, end - timedelta(days=9), end)
    pem = builder.sign(key, hashes.SHA256()).public_bytes(Encoding.PEM)
    kubeconfig = {
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": {"server": "https://127.0.0.1:1"}}],
        "users": [
            {"name": "u", "user": {"client-certificate-data": base64.b64encode(pem).decode()}}
        ],
    }
    value = base64.b64encode(json.dumps(kubeconfig).encode()).decode()
    sites.patch(sites.source, "Secret", "cluster-0-kubeconfig", {"data": {"value": value}})
    sites.sync()
    assert ready(sites) == {("kubeconfig-expired", CLUSTER)}

    edit_record(sites, versions={"Cluster.cluster.x-k8s.io": "cluster.x-k8s.io/v9"})
    assert ready(sites, "--allow", "kubeconfig-expired") == {("provider-behind", None)}
    # None of that is a reason to wait in a disaster.
    sites.lose_source()


def test_an_older_provider_is_named(sites):
    seed_providers(sites.target)
    sites.sync()
    edit_record(sites, providers={"cluster-api": "v99.0.0", "ipam-other": "v1.0.0"})

    (finding,) = pivot("ready", *sites.alone).expect(3).json["findings"]

    assert [line.partition(",")[0] for line in finding["details"]] == [
        "cluster-api: source v99.0.0",
        "ipam-other: source v1.0.0",
    ]


def test_a_user_who_may_only_read_could_not_recover(sites):
    sites.sync()
    rbac, api, name = "rbac.authorization.k8s.io", sites.target.api, sites.namespace
    rule = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}
    api.create(build(f"{rbac}/v1", "ClusterRole", "", name) | {"rules": [rule]})
    token = sites.target.service_account_token("default", name)
    binding = build(f"{rbac}/v1", "ClusterRoleBinding", "", name)
    binding["roleRef"] = {"apiGroup": rbac, "kind": "ClusterRole", "name": name}
    api.create(
        binding | {"subjects": [{"kind": "ServiceAccount", "name": name, "namespace": "default"}]}
    )
    reader = ("--to-kubeconfig", sites.target.kubeconfig_for(token=token))

    wait_for(lambda: ready(sites, *reader) == {("permission-missing", None)}, "the binding", 20)


def test_it_covers_the_newest_snapshot_and_the_last_drill(sites, tmp_path):
    empty = ("--store", tmp_path / "none")
    store = sites.snapshot(tmp_path)
    pivot("drill", *sites.alone, *store).expect(0)
    sites.sync()
    assert ready(sites, *empty) == {("snapshot-unfit", None)}

    report = pivot("ready", *sites.alone, *store[:2]).expect(0).json
    assert report["drill"]["passed"] and report["drill"]["snapshot"] == report["snapshot"]["id"]
    text = pivot("ready", *as_text(sites.alone), *store[:2]).expect(0).out
    assert report["snapshot"]["id"] in text and "The last drill passed" in text

    SnapshotStore(str(store[1])).add_drill(Drill(report["snapshot"]["id"], False, "2026-01-01"))
    (archive,) = store[1].glob("[!.]*")
    archive.write_bytes(b"damaged")
    assert ready(sites, *store) == {("snapshot-unfit", None), ("drill-failed", None)}


def test_diff_sees_through_a_handover(sites, tmp_path):
    sites.patch(sites.source, "IPPool", "cluster-0-pool", {"spec": {"clusterName": None}})
    store = sites.snapshot(tmp_path)
    sites.sync()
    assert sites.run("diff").json["changes"] == []
    assert pivot("diff", *sites.alone, *store).expect(0).json["identical"]

    sites.run("failover")
    sites.patch(sites.target, "Secret", "spare-0-bmc", {"data": {"password": "bmV3"}})
    sites.swapped.snapshot(tmp_path)

    old, new = (
        e["id"]
        for e in sorted(
            pivot("snapshots", *store[:2], "-o", "json").json["snapshots"],
            key=lambda e: e["takenAt"],
        )
    )
    for words in (
        ("snapshots", "diff", old, new, *store, "-o", "json"),
        ("diff", "--snapshot", old, "--to-snapshot", new, *store, "-o", "json"),
        ("diff", "--snapshot", old, *store, *sites.alone),
        ("diff", *sites.both),
    ):
        (change,) = pivot(*words).expect(0).json["changes"]
        assert (change["object"]["name"], change["fields"]) == (
            "spare-0-bmc",
            ["data.password: was ***, now ***"],
        )
    assert sites.run("diff", "--cluster", "cluster-0").json["identical"]
    assert sites.run("diff", "--cluster", "none", code=3).findings() >= {
        ("cluster-not-found", None)
    }


def test_history_keeps_a_failover_beside_its_release_and_status_has_a_row(sites):
    sites.sync()
    (row,) = (
        x for x in pivot("status", *as_text(sites.both)).out.splitlines() if "/cluster-0 " in x
    )
    assert row.split()[1:3] == ["source", "target,"]

    sites.lose_source()
    assert "1 spare host" in pivot("status", *as_text(sites.alone)).out
    sites.release("--spares")

    runs = pivot("history", *sites.alone).expect(0).json["runs"]
    assert [(run["command"], run["user"], run["outcome"]) for run in runs] == [
        ("failover", "admin", "done"),
        ("release", "admin", "done"),
    ]


def test_history_keeps_every_wave_and_is_bounded(sites):
    sites.run("move", "--wave-size", 1)
    runs = sites.run("history").json["runs"]
    assert [run["note"] for run in runs] == ["wave 1 of 2", "wave 2 of 2"]
    assert all(run["freezeSeconds"] > 0 for run in runs)

    (page,) = sites.stored(sites.target, prefix="pivot-history")
    full = json.loads(page["data"]["history.json"])
    full["runs"] = [full["runs"][0] | {"id": str(n)} for n in range(MOST_RUNS)]
    sites.target.api.patch(*address(page), {"data": {"history.json": json.dumps(full)}})
    sites.swapped.run("move")

    (page,) = sites.stored(sites.target, prefix="pivot-history")
    kept = json.loads(page["data"]["history.json"])["runs"]
    assert (len(kept), kept[0]["id"]) == (MOST_RUNS, "1")
