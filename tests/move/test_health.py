"""--wait-healthy: exit 0 means that the target's controllers have taken over."""

import pytest

from pivot.sandbox.api import address
from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.plane import start_planes
from pivot.sandbox.seeding import seed
from tests.support.commands import between, pivot
from tests.support.dumps import assert_empty, dump
from tests.support.operators import CLUSTERS, HOSTS, operating, reconcile_cluster, register_host
from tests.support.planes import schemas
from tests.support.promises import HOST_PAUSE

CLUSTER, HOST, SPARE = (
    "Cluster/cluster-0",
    "BareMetalHost/cluster-0-host-0",
    "BareMetalHost/spare-0",
)


def unhealthy(*names):
    return {("target-unhealthy", name) for name in names}


@pytest.mark.thorough
def test_exit_0_is_held_until_each_controller_has_taken_over(planes, namespace):
    seed(planes.source, metal3_fleet(namespace, machines=1))
    command = ["move", *between(*planes, namespace), "-o", "json", "--wait-healthy"]
    host = (*HOSTS, namespace, "cluster-0-host-0")

    # The carried status looks healthy, but no controller runs.
    assert pivot(*command, "1s").expect(1).findings() == unhealthy(CLUSTER, HOST, SPARE)
    assert_empty(dump(planes.source, namespace))

    reconcile_cluster(planes.target.api, planes.target.api.get(*CLUSTERS, namespace, "cluster-0"))
    register_host(planes.target.api, planes.target.api.get(*HOSTS, namespace, "spare-0"))
    # CAPM3 does this between the release of a host and that of its Cluster.
    planes.target.api.patch(*host, {"metadata": {"annotations": {HOST_PAUSE: "metal3.io/capm3"}}})
    assert pivot(*command, "1s").expect(1).findings() == unhealthy(HOST)

    planes.target.api.patch(*host, {"metadata": {"annotations": {HOST_PAUSE: None}}})
    with operating(planes.target, namespace, register_host):
        pivot(*command, "2m").expect(0)
    assert planes.target.api.get(*host)["status"]["goodCredentials"]["credentialsVersion"]


@pytest.mark.thorough
def test_what_its_user_keeps_paused_is_not_waited_for(planes, namespace):
    fleet = metal3_fleet(namespace, machines=1)
    pauses = {"cluster-0-host-0": "metal3.io/capm3", "spare-0": "under repair"}
    for body in fleet:
        if body["kind"] == "Cluster":
            body["spec"]["paused"] = True
        elif body["kind"] == "BareMetalHost":
            body["metadata"]["annotations"] = {HOST_PAUSE: pauses[body["metadata"]["name"]]}
    seed(planes.source, fleet)

    pivot("move", *between(*planes, namespace), "--wait-healthy", "1s").expect(0)


@pytest.mark.thorough
def test_bootstrap_to_self_hosted_to_a_fresh_bootstrap(planes, namespace):
    self_hosted, fresh = planes
    duties = (reconcile_cluster, register_host)
    wait = ("--wait-healthy", "2m")

    with operating(self_hosted, namespace, *duties), operating(fresh, namespace, *duties):
        with start_planes(["bootstrap"], crds=schemas()) as (bootstrap,):
            seeded = seed(bootstrap, metal3_fleet(namespace, machines=1))
            pivot("move", *between(bootstrap, self_hosted, namespace), *wait).expect(0)
            bootstrap.kill()
        pivot("move", *between(self_hosted, fresh, namespace), *wait).expect(0)

    assert_empty(dump(self_hosted, namespace))
    assert len(dump(fresh, namespace)) == len(seeded)
    for original in seeded:
        copy = fresh.api.get(*address(original))
        for field in ("spec", "data"):
            assert copy.get(field) == original.get(field), f"{address(original)}: {field}"
        assert copy["metadata"].get("annotations") == original["metadata"].get("annotations")
    states = [host["status"]["provisioning"]["state"] for host in fresh.api.list(*HOSTS, namespace)]
    assert states == ["provisioned", "available"]
