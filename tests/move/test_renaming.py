"""New namespaces, renames and edits."""

import base64
import json

import pytest

from pivot.sandbox.api import address
from pivot.sandbox.fleet import SECRET_MARKER, metal3_fleet
from pivot.sandbox.seeding import seed
from tests.graph.memory import find
from tests.support.commands import between, pivot
from tests.support.dumps import assert_empty, assert_unchanged, dump
from tests.support.proxy import Answer, FaultProxy


@pytest.mark.thorough
def test_a_rename_is_refused_for_a_provider_id_and_works_for_a_legacy_one(planes, namespace):
    source, target = planes
    new = f"new-{namespace[-6:]}"
    fleet = metal3_fleet(namespace, 1, 1, 0, "consumer")
    find(fleet, "Cluster", "cluster-0")["metadata"]["annotations"]["backup"] = f"{namespace}/daily"
    seed(source, fleet)
    marks = {"labels": {"team": "metal"}, "annotations": {"example.com/owner": "ops"}}
    source.api.patch("v1", "Namespace", "", namespace, {"metadata": marks})
    flags = [*between(*planes, namespace), "--to-namespace", new, "-o", "json"]
    before = dump(source, namespace)

    refused = pivot("move", *flags).expect(3)

    assert refused.findings() == {("namespace-in-provider-id", "Metal3Machine/cluster-0-machine-0")}
    assert_unchanged(before, dump(source, namespace))
    assert target.api.find("v1", "Namespace", "", new) is None

    for kind in ("Machine", "Metal3Machine"):
        legacy = {"spec": {"providerID": "metal3://5e1c8a3e-0000-4000-8000-000000000000"}}
        source.api.patch(*address(find(fleet, kind, "cluster-0-machine-0")), legacy)
    before = dump(source, namespace)

    moved = pivot("move", *flags).expect(0)

    assert {each for each in moved.findings("warning") if each[1]} == {
        ("namespace-left-over", "Cluster/cluster-0")
    }
    assert_empty(dump(source, namespace))
    after = dump(target, new)
    assert after.keys() == {key._replace(namespace=new) for key in before}
    assert [key.kind for key, obj in after.items() if namespace in json.dumps(obj)] == ["Cluster"]
    for key, obj in before.items():
        spec = json.loads(json.dumps(obj.get("spec")).replace(namespace, new))
        assert after[key._replace(namespace=new)].get("spec") == spec
    host = find(after.values(), "BareMetalHost", "cluster-0-host-0")
    bmc = find(after.values(), "Secret", "cluster-0-host-0-bmc")
    assert host["status"]["goodCredentials"] == {
        "credentials": {"name": "cluster-0-host-0-bmc", "namespace": new},
        "credentialsVersion": bmc["metadata"]["resourceVersion"],
    }
    created = target.api.get("v1", "Namespace", "", new)["metadata"]
    assert created["labels"] == {"team": "metal", "kubernetes.io/metadata.name": new}
    assert created["annotations"] == marks["annotations"]


@pytest.mark.thorough
def test_edits_are_shown_masked_and_a_resumed_move_takes_the_new_ones(planes, namespace, tmp_path):
    fleet = metal3_fleet(namespace, 1, 0, 0)
    cluster, ca = find(fleet, "Cluster", "cluster-0"), find(fleet, "Secret", "cluster-0-ca")
    seed(planes.source, fleet)

    def patch(label):
        edits = [
            {"target": {"kind": "Cluster"}, "mergePatch": {"metadata": {"labels": {label: "yes"}}}},
            {"target": {"kind": "Secret"}, "mergePatch": {"stringData": {label: SECRET_MARKER}}},
        ]
        path = tmp_path / f"{label}.json"
        path.write_text(json.dumps({"version": 1, "edits": edits}))
        return "--patch", path

    shown = pivot("plan", *between(*planes, namespace), *patch("old")).expect(0).out
    assert 'metadata.labels.old: was (absent), becomes "yes"' in shown
    assert "data.old: was (absent), becomes ***" in shown

    def refuse_the_pause(request):
        pausing = request.is_write and request.path.endswith("/clusters/cluster-0")
        return Answer(403, reason="Forbidden") if pausing else None

    with FaultProxy(planes.source, refuse_the_pause) as proxy:
        flags = between(proxy, planes.target, namespace)
        pivot("move", *flags, *patch("old"), "--no-rollback").expect(1)
    assert "old" in planes.target.api.get(*address(ca))["data"]
    assert "old" not in planes.source.api.get(*address(ca))["data"]

    resumed = pivot("move", *between(*planes, namespace), *patch("new")).expect(0)

    assert "Resuming" in resumed.err
    labels = planes.target.api.get(*address(cluster))["metadata"]["labels"]
    assert labels == cluster["metadata"]["labels"] | {"new": "yes"}
    added = {"new": base64.b64encode(SECRET_MARKER.encode()).decode()}
    assert planes.target.api.get(*address(ca))["data"] == ca["data"] | added
    assert_empty(dump(planes.source, namespace))
