"""Moving a part of a fleet, while the rest carries on."""

import pytest

from pivot.sandbox.api import address
from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.parts import build, local, secret
from pivot.sandbox.seeding import seed
from tests.graph.memory import CORE, find, own
from tests.support.commands import between, pivot
from tests.support.dumps import assert_empty, assert_unchanged, dump
from tests.support.history import History
from tests.support.promises import assert_promises
from tests.support.proxy import Answer, FaultProxy

INFRA = "infrastructure.cluster.x-k8s.io/v1beta2"
CONTROL_PLANE = "controlplane.cluster.x-k8s.io/v1beta2"
SHARED = [
    ("Secret", "rack-bmc"),
    ("Metal3MachineTemplate", "shared"),
    ("ClusterClass", "standard"),
    ("Metal3ClusterTemplate", "standard"),
]


def two_clusters_that_share(namespace, classes):
    """They have one BMC Secret, one machine template, and a class in another namespace."""
    fleet = metal3_fleet(namespace, 2, 1, 0)
    bmc = secret(namespace, "rack-bmc", {"password": "password"})
    image = find(fleet, "Metal3Machine", "cluster-0-machine-0")["spec"]["image"]
    template = build(INFRA, "Metal3MachineTemplate", namespace, "shared")
    template["spec"] = {"template": {"spec": {"image": image}}}
    endpoint = {"controlPlaneEndpoint": {"host": "127.0.0.1", "port": 1}}
    infrastructure = build(INFRA, "Metal3ClusterTemplate", classes, "standard")
    infrastructure["spec"] = {"template": {"spec": endpoint}}
    reference = {
        "templateRef": {"apiVersion": INFRA, "kind": "Metal3ClusterTemplate", "name": "standard"}
    }
    cluster_class = build(CORE, "ClusterClass", classes, "standard")
    cluster_class["spec"] = {"infrastructure": reference, "controlPlane": reference}
    own(infrastructure, cluster_class)
    for name in ("cluster-0", "cluster-1"):
        cluster, host = find(fleet, "Cluster", name), find(fleet, "BareMetalHost", f"{name}-host-0")
        class_ref = {"name": "standard", "namespace": classes}
        cluster["spec"]["topology"] = {"classRef": class_ref, "version": "v1.34.1"}
        plane = find(fleet, "KubeadmControlPlane", name)["spec"]["machineTemplate"]["spec"]
        plane["infrastructureRef"] = local(INFRA, "Metal3MachineTemplate", "shared")
        own(template, cluster)
        own(bmc, host)
        fleet.remove(find(fleet, "Secret", f"{name}-host-0-bmc"))
        host["spec"]["bmc"]["credentialsName"] = "rack-bmc"
        for field in ("goodCredentials", "triedCredentials"):
            host["status"][field]["credentials"]["name"] = "rack-bmc"
    return [*fleet, bmc, template, infrastructure, cluster_class]


def owners(plane, obj):
    found = plane.api.get(*address(obj))["metadata"].get("ownerReferences", ())
    for ref in found:
        live = plane.api.get(ref["apiVersion"], ref["kind"], address(obj)[2], ref["name"])
        assert live["metadata"]["uid"] == ref["uid"]
    return sorted(ref["name"] for ref in found)


def assert_unpaused(plane, objects):
    for obj in objects:
        assert "annotations" not in plane.api.get(*address(obj))["metadata"], address(obj)


@pytest.mark.thorough
def test_one_cluster_of_two_moves_then_the_other_and_one_comes_back(planes, namespace):
    source, target = planes
    classes = f"{namespace}-classes"
    fleet = two_clusters_that_share(namespace, classes)
    shared = [find(fleet, *name) for name in SHARED]
    bmc, template = shared[:2]
    seed(source, fleet)
    theirs = {k: v for k, v in dump(source, namespace).items() if "cluster-1" in k.name}

    with History(planes, [namespace, classes]) as history:
        pivot("move", *between(*planes, namespace), "--cluster", "cluster-0").expect(0)

    assert_promises(history.events, shared=SHARED)
    assert [e for e in history.events if e.key in theirs and e.type != "EXISTING"] == []
    assert {key.name for key in dump(source, namespace).keys() - theirs} == {"rack-bmc", "shared"}
    for plane, name in ((source, "cluster-1"), (target, "cluster-0")):
        assert_unpaused(plane, shared)
        assert (owners(plane, template), owners(plane, bmc)) == ([name], [f"{name}-host-0"])

    # The second move fails at its pause, by which time it has given the shared objects owners.
    after_first = dump(target, namespace) | dump(target, classes)
    adopted = []

    def refuse_the_pause(request):
        if request.is_write and request.path.endswith("/clusters/cluster-1"):
            adopted.append(owners(target, template))
            return Answer(403, reason="Forbidden")
        return None

    with FaultProxy(source, refuse_the_pause) as proxy:
        pivot("move", *between(proxy, target, namespace), "--cluster", "cluster-1").expect(1)

    assert adopted[0] == ["cluster-0", "cluster-1"]
    assert_unchanged(after_first, dump(target, namespace) | dump(target, classes))

    with History(planes, [namespace, classes]) as history:
        pivot("move", *between(*planes, namespace), "--cluster", "cluster-1").expect(0)

    assert_promises(history.events, shared=SHARED)
    assert_empty(dump(source, namespace))
    assert owners(target, template) == ["cluster-0", "cluster-1"]
    assert owners(target, bmc) == ["cluster-0-host-0", "cluster-1-host-0"]
    uid = target.api.get(*address(bmc))["metadata"]["uid"]
    assert uid == next(v for k, v in after_first.items() if k.name == "rack-bmc")["metadata"]["uid"]

    with History(planes, [namespace, classes]) as history:
        pivot("move", *between(target, source, namespace), "--cluster", "cluster-0").expect(0)

    assert_promises(history.events, source="target", target="source", shared=SHARED)
    for plane, name in ((source, "cluster-0"), (target, "cluster-1")):
        assert_unpaused(plane, shared)
        assert owners(plane, template) == [name]
        assert len(dump(plane, namespace)) == len(theirs) + 2


@pytest.mark.thorough
def test_what_is_skipped_or_mistyped_never_reads_as_finished(planes, namespace):
    other = f"{namespace}-b"
    ready, unready = metal3_fleet(namespace, 1, 0, 1), metal3_fleet(other, 1, 0, 0)
    for fleet in (ready, unready):
        find(fleet, "Cluster", "cluster-0")["metadata"]["labels"]["env"] = "prod"
    late = find(unready, "Cluster", "cluster-0")
    late["status"]["initialization"]["infrastructureProvisioned"] = False
    seed(planes.source, [*ready, *unready])
    flags = [*between(*planes, namespace, other), "-o", "json"]
    chosen = [*flags, "-l", "env=prod", "--spares", "--skip-unready"]

    typo = pivot("move", *flags, "-l", "env=prd", "--spares").expect(3)
    assert typo.findings() == {("cluster-not-found", None)}
    first = pivot("move", *chosen).expect(0)
    assert first.json["counts"]["move"] == len(ready)
    skipped = ("skipped", "Cluster/cluster-0")
    assert skipped in first.findings("warning")
    assert_empty(dump(planes.target, other))

    assert skipped in pivot("move", *chosen).expect(3).findings("warning")

    status = {"status": {"initialization": {"infrastructureProvisioned": True}}}
    planes.source.api.patch(*address(late), status, subresource="status")
    assert pivot("move", *chosen).expect(0).json["counts"]["move"] == len(unready)
    assert pivot("move", *chosen).expect(0).json["outcome"] == "already-moved"
    assert ("cluster-not-found", None) in pivot("move", *flags, "--cluster", "clustr-0").expect(
        3
    ).findings()
