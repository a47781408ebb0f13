"""The older contract, and two sides that store different versions. It needs a pair of its own."""

import copy

import pytest

from pivot.sandbox import hosts, workloads
from pivot.sandbox.api import address
from pivot.sandbox.definitions import definition
from pivot.sandbox.parts import build, secret
from pivot.sandbox.seeding import seed
from tests.providers.kinds import INFRA, named, warnings
from tests.providers.test_cluster_api import assert_nothing_could_be_applied_twice
from tests.support.commands import between, pivot
from tests.support.dumps import assert_arrived, assert_empty, dump
from tests.support.history import History
from tests.support.planes import Pair, start_pair
from tests.support.promises import PAUSING, THROUGH_CLUSTER, assert_promises

OLD, NEW = f"{INFRA}/v1beta1", f"{INFRA}/v1beta2"

pytestmark = pytest.mark.thorough


@pytest.fixture(scope="module")
def pair():
    with start_pair(("cluster-api-1.10", "capm3-1.12", "baremetal-operator-0.13")) as planes:
        yield Pair(*planes)


def infra(kind, namespace, name, version=OLD, **spec):
    status = {} if kind.endswith("Template") else {"status": {"ready": True}}
    return build(version, kind, namespace, name) | {"spec": spec, **status}


def metal3_fleet(namespace):
    endpoint = {"controlPlaneEndpoint": {"host": "127.0.0.1", "port": 1}}
    workload = workloads.Workload(infra("Metal3Cluster", namespace, "old", **endpoint), "v1beta1")
    template = infra("Metal3ClusterTemplate", namespace, "standard", template={"spec": endpoint})
    shared = workloads.cluster_class(template, "v1beta1")
    addons = workloads.resource_set(namespace, "cni", "v1beta1")
    workload.use_class(shared[0])
    workload.add_binding(addons[0])
    workload.add_health_check()
    spec = {"image": hosts.image()}
    workload.add_control_plane(
        infra("Metal3MachineTemplate", namespace, "old", template={"spec": spec}), 1
    )
    machine = infra("Metal3Machine", namespace, "old-0", providerID="metal3://old-0", **spec)
    machine["metadata"]["annotations"] = {"metal3.io/BareMetalHost": f"{namespace}/host"}
    workload.add_machine(machine)
    host = hosts.provisioned("host", 1, "127.0.0.1", machine, {"userData": "old-0"}, True)
    return [*shared, *addons, *workload.objects, *host]


def test_a_v1beta1_fleet_is_judged_by_its_own_fields_and_arrives(pair, namespace):
    fleet = metal3_fleet(namespace)
    seed(pair.source, fleet)
    flags = [*between(*pair, namespace), "-o", "json"]
    plane = address(named(fleet, "KubeadmControlPlane", "old"))

    pair.source.api.patch(*plane, {"status": {"initialized": False}}, subresource="status")
    assert pivot("plan", *flags).expect(3).findings() == {
        ("cluster-not-provisioned", "Cluster/old")
    }
    pair.source.api.patch(*plane, {"status": {"initialized": True}}, subresource="status")

    before = dump(pair.source, namespace)
    with History(pair, namespace) as history:
        assert not warnings(pivot("move", *flags).expect(0))

    assert_promises(history.events)
    assert_nothing_could_be_applied_twice(history.events)
    assert_arrived(before, dump(pair.target, namespace))
    assert_empty(dump(pair.source, namespace))


def test_sides_that_store_different_versions_use_one_that_both_serve(pair, namespace):
    labels = {"cluster.x-k8s.io/v1beta1": "v1beta1"}
    older = definition(OLD, "SkewedCluster", labels=labels)
    newer = definition(
        NEW, "SkewedCluster", labels=labels | {"cluster.x-k8s.io/v1beta2": "v1beta2"}
    )
    newer["spec"]["versions"].append(
        copy.deepcopy(older["spec"]["versions"][0]) | {"storage": False}
    )
    pair.source.install([newer])
    pair.target.install([older])
    skewed = infra("SkewedCluster", namespace, "skewed", NEW, zone="a")
    workload = workloads.Workload(skewed, "v1beta1")
    workload.adopt(secret(namespace, "owned", {"key": "key"}), skewed)
    seed(pair.source, workload.objects)

    with History(pair, namespace) as history:
        pivot("move", *between(*pair, namespace)).expect(0)

    arrived = pair.target.api.get(OLD, "SkewedCluster", namespace, "skewed")
    assert (arrived["spec"], arrived["status"]) == ({"zone": "a"}, {"ready": True})
    # The target's collector and controllers cannot follow a version that it does not serve.
    (owner,) = pair.target.api.get("v1", "Secret", namespace, "owned")["metadata"][
        "ownerReferences"
    ]
    assert (owner["apiVersion"], owner["uid"]) == (OLD, arrived["metadata"]["uid"])
    cluster = pair.target.api.get(*address(workload.cluster))
    assert cluster["spec"]["infrastructureRef"]["apiVersion"] == OLD
    assert not pair.source.api.list(NEW, "SkewedCluster", namespace)
    for event in history.events:
        if event.key.kind == "SkewedCluster":
            event.object["apiVersion"] = OLD
        event.object.get("spec", {}).get("infrastructureRef", {}).pop("apiVersion", None)
    assert_promises(history.events, pausing=PAUSING | {(INFRA, "SkewedCluster"): THROUGH_CLUSTER})

    pivot("move", *between(pair.target, pair.source, namespace)).expect(0)
    assert pair.source.api.get(NEW, "SkewedCluster", namespace, "skewed")["status"]["ready"]
