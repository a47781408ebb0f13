"""`pivot graph` and `pivot explain` on real clusters."""

from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.seeding import seed
from tests.graph.memory import find
from tests.support.commands import between, pivot
from tests.support.proxy import FaultProxy


def test_both_clusters_are_drawn_and_explained_without_a_write(planes, namespace):
    fleet = metal3_fleet(namespace, 1, 1, 0)
    ca = find(fleet, "Secret", "cluster-0-ca")
    seed(planes.source, fleet)
    seed(planes.target, [*metal3_fleet(namespace, 0, 0, 1), ca])

    with FaultProxy(planes.source) as source, FaultProxy(planes.target) as target:
        flags = between(source, target, namespace)
        tree = pivot("graph", *flags).expect(0).out
        story = pivot("explain", "bmh/cluster-0-host-0", *flags, "-o", "json").expect(0).json

    assert not [request for request in (*source.log, *target.log) if request.is_write]
    on_source, _, on_target = tree.partition("Target ")
    assert f"> Cluster {namespace}/cluster-0" in on_source
    assert f". BareMetalHost {namespace}/spare-0" in on_target
    assert f"& Secret {namespace}/cluster-0-ca" in on_target
    assert f"+ Cluster {namespace}/cluster-0  (" in on_target
    assert [edge["to"]["kind"] for edge in story["chain"]] == [
        "KubeadmControlPlane",
        "Machine",
        "Metal3Machine",
        "BareMetalHost",
    ]
