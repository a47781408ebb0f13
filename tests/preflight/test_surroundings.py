"""The warnings about providers, controllers, images and Ironic."""

from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest

from pivot.move.preflight.surroundings import version_order
from pivot.sandbox.api import address
from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.seeding import seed
from tests.preflight.helpers import HOST, ids, only, planned


@pytest.fixture
def place(namespace):
    """Creates objects that pivot looks for in every namespace, and so takes them away again."""
    made = []

    def create(plane, api_version, kind, name, **fields):
        metadata = {"namespace": namespace, "name": name}
        plane.api.ensure_namespace(namespace)
        body = {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}
        made.append((plane, plane.api.create(body)))
        return made[-1][1]

    yield create
    for plane, body in made:
        plane.api.delete(*address(body))


def test_versions_are_ordered_by_number():
    texts = ["nightly", "v1.9.5", "v1.10.0-rc.1", "v1.10.0", "2.0.0"]
    assert all(version_order(a) < version_order(b) for a, b in pairwise(texts))


def test_warnings_are_few_and_do_not_refuse(planes, namespace, place):
    objects = metal3_fleet(namespace, machines=1, spares=0)
    url = "http://user:hunter2@127.0.0.2:6180/node.qcow2"
    for obj in objects:
        if obj["kind"] == "BareMetalHost":
            obj["spec"]["image"]["url"] = obj["status"]["provisioning"]["image"]["url"] = url
    seed(planes.source, objects)
    inventory = ("clusterctl.cluster.x-k8s.io/v1alpha3", "Provider")
    for plane, name, version in (
        (planes.source, "older", "v1.10.0"),
        (planes.target, "older", "v1.9.5"),
        (planes.source, "by-operator", "v1.0.0"),
    ):
        place(plane, *inventory, name, providerName=name, type="IPAMProvider", version=version)
    for name, age in (("controller-leader-election-capi", 0), ("baremetal-operator", 1)):
        renewed = f"{datetime.now(UTC) - timedelta(hours=age):%Y-%m-%dT%H:%M:%S.%fZ}"
        spec = {"holderIdentity": "pod", "renewTime": renewed}
        place(planes.target, "coordination.k8s.io/v1", "Lease", name, spec=spec)
    labels = {"app": "capm3"}
    pod = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "c", "image": "none"}]}}
    spec = {"selector": {"matchLabels": labels}, "template": pod}
    capm3 = place(planes.target, "apps/v1", "Deployment", "capm3-controller-manager", spec=spec)
    ready = dict.fromkeys(("replicas", "readyReplicas", "availableReplicas"), 1)
    planes.target.api.put_status(capm3 | {"status": ready})

    result = planned(planes, namespace).expect(0)

    assert only(result, "provider-older")["details"] == [
        "older (IPAMProvider): source v1.10.0, target v1.9.5"
    ]
    assert only(result, "no-controllers")["message"].endswith("Deployment for baremetal-operator")
    assert only(result, "images-on-source")["details"] == ["127.0.0.2:6180, in 1 of the objects"]
    assert "hunter2" not in result.out
    assert "Ironic will still know 1 of" in only(result, "hosts-still-known")["message"]


def test_ironic_is_no_concern_once_hosts_are_detached(planes, namespace, spare):
    assert "hosts-still-known" not in ids(planned(planes, namespace, "--detach-hosts"))
    detached = {"status": {"operationalStatus": "detached"}}
    planes.source.api.patch(*HOST, namespace, "spare-0", detached, subresource="status")
    # The status alone may be left over, and the operator about to enrol the host again.
    assert "hosts-still-known" in ids(planned(planes, namespace))
    asked = {"metadata": {"annotations": {"baremetalhost.metal3.io/detached": ""}}}
    planes.source.api.patch(*HOST, namespace, "spare-0", asked)
    assert "hosts-still-known" not in ids(planned(planes, namespace))
