"""A move from Cluster API 1.10 to 1.13, through the target's real conversion webhooks.

python -m tests.support.isolation pytest -xs tests/live/upgrade_inside.py
"""

import contextlib

import pytest

from pivot.sandbox import crds, workloads
from pivot.sandbox.api import address
from pivot.sandbox.definitions import definition
from pivot.sandbox.parts import build
from pivot.sandbox.plane import start_planes
from pivot.sandbox.seeding import seed
from tests.live.capi_managers import Managers
from tests.providers.kinds import named
from tests.support import isolation
from tests.support.dumps import assert_empty
from tests.support.planes import SHARED_CRDS, TEST_FLAGS, Pair
from tests.support.standbys import Sites

INFRA, FLEET = "infrastructure.cluster.x-k8s.io/v1beta1", "fleet"
KINDS = ("OldCluster", "OldMachine", "OldMachineTemplate")


@pytest.fixture(scope="module")
def sites():
    assert isolation.is_isolated(), "The controllers bind every interface."
    contract = {"cluster.x-k8s.io/v1beta1": "v1beta1"}
    with start_planes(
        Pair._fields,
        shared_etcd=True,
        crds=[definition(INFRA, kind, labels=contract) for kind in KINDS],
        apiserver_flags=TEST_FLAGS,
    ) as (source, target):
        source.install(crds.real([SHARED_CRDS / "cluster-api-1.10"]))
        with contextlib.closing(Managers(target)) as managers:
            managers.start()
            yield Sites(source, target, FLEET)


def infra(kind, name, **spec):
    status = {} if kind.endswith("Template") else {"status": {"ready": True}}
    return build(INFRA, kind, FLEET, name) | {"spec": spec, **status}


def older_fleet():
    """With the fields that the controllers of 1.10 fill in, and that v1beta2 has no place for."""
    workload = workloads.Workload(infra("OldCluster", "old"), "v1beta1")
    workload.add_health_check()
    template = infra("OldMachineTemplate", "old", template={"spec": {}})
    workload.add_control_plane(template, 1)
    workload.add_machine(infra("OldMachine", "old-0", providerID="old://0"))
    machine = named(workload.objects, "Machine", "old-0")["spec"]
    pool = build("cluster.x-k8s.io/v1beta1", "MachineDeployment", FLEET, "pool")
    marks = {"cluster.x-k8s.io/cluster-name": "old"}
    of_pool = machine | {
        "infrastructureRef": machine["infrastructureRef"] | {"kind": KINDS[2], "name": "old"},
        "bootstrap": {"dataSecretName": "old-0"},
        "providerID": None,
    }
    pool["spec"] = {
        "clusterName": "old",
        "replicas": 0,
        "selector": {"matchLabels": marks},
        "template": {"metadata": {"labels": marks}, "spec": of_pool},
    }
    workload.adopt(pool, workload.cluster, controller=False)
    objects = workload.objects
    for body in objects:
        spec = body.get("spec", {})
        if body["kind"] == "Machine":
            spec |= {"nodeDrainTimeout": "5m", "nodeDeletionTimeout": "10s"}
            spec["infrastructureRef"]["uid"] = "0f6d"
            body["status"]["nodeRef"] |= {"apiVersion": "v1", "kind": "Node", "uid": "9b2e"}
        elif body["kind"] == "MachineDeployment":
            spec |= {
                "progressDeadlineSeconds": 600,
                "revisionHistoryLimit": 1,
                "minReadySeconds": 0,
            }
        elif body["kind"] == "KubeadmConfig":
            spec["clusterConfiguration"] = {
                "apiVersion": "kubeadm.k8s.io/v1beta3",
                "kind": "ClusterConfiguration",
                "clusterName": "old",
                "kubernetesVersion": "v1.31.0",
                "networking": {"dnsDomain": "cluster.local", "podSubnet": "127.1.0.0/16"},
                "etcd": {},
                "dns": {},
            }
    return objects


def test_a_fleet_is_upgraded_by_moving_it(sites):
    fleet = older_fleet()
    seed(sites.source, fleet)

    assert sites.run("plan").findings() == set()
    sites.sync()
    sites.run("move")

    assert_empty(sites.on(sites.source))
    _, *rest = address(named(fleet, "Machine", "old-0"))
    machine = sites.target.api.get("cluster.x-k8s.io/v1beta2", *rest)
    assert machine["spec"]["deletion"]["nodeDrainTimeoutSeconds"] == 300
    assert machine["status"]["nodeRef"]["name"]
    assert sites.running(sites.target) == {"old"}
