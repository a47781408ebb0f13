"""What an API server would refuse is found before the first write."""

import copy
import secrets

import pytest

from pivot.sandbox.api import address, wait_for
from pivot.sandbox.definitions import definition, establish
from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.parts import build, owner, secret
from pivot.sandbox.seeding import seed
from tests.preflight.helpers import only, planned, refused
from tests.support.commands import between, pivot
from tests.support.webhooks import Webhook

TEXT = {"type": "string"}


def racks(planes, namespace, rule, odd, part="spec"):
    """Twelve objects, of which the eighth has a value that only the source's schema takes."""
    version = f"{secrets.token_hex(3)}.pivot.test/v1"
    for plane, zone in zip(planes, (TEXT, TEXT | rule), strict=True):
        crd = definition(version, "Rack")
        fields = {part: {"type": "object", "properties": {"zone": zone}}}
        schema = {"type": "object", "properties": fields}
        crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"] = schema
        establish(plane.api, [crd])
    fleet = metal3_fleet(namespace, 1, 1, 0)
    (cluster,) = (each for each in fleet if each["kind"] == "Cluster")
    objects = [
        build(version, "Rack", namespace, f"rack-{n:02}", [owner(cluster)])
        | {part: {"zone": odd if n == 7 else f"zone-{n:02}"}}
        for n in range(12)
    ]
    seed(planes.source, [*fleet, *objects])


@pytest.mark.parametrize(
    ("rule", "odd"),
    [
        ({"minLength": 1}, ""),
        pytest.param({"pattern": "^[-a-z0-9]*$"}, "zone_07", marks=pytest.mark.thorough),
    ],
)
def test_one_odd_value_among_many_is_found(planes, namespace, rule, odd):
    racks(planes, namespace, rule, odd)
    assert refused(planes, namespace).findings() == {("create-denied", "Rack/rack-07")}


def test_a_status_that_the_targets_schema_rejects_is_found(planes, namespace):
    racks(planes, namespace, {"minLength": 1}, "", part="status")

    result = refused(planes, namespace)

    assert result.findings() == {("status-denied", "Rack/rack-07")}
    assert only(result, "status-denied")["details"] == ["status.zone breaks the rule `minLength`"]


def test_a_plan_tries_every_object(planes, namespace):
    seed(planes.source, metal3_fleet(namespace, 0, spares=8))
    planes.target.api.ensure_namespace(namespace)

    def deny(call):
        return "It is reserved." if call.name == "spare-5" else None

    with Webhook(planes.target, namespace, deny, resources=["baremetalhosts"]):
        assert planned(planes, namespace).findings() == {("create-denied", "BareMetalHost/spare-5")}


def test_objects_that_exceed_a_quota_only_together_are_found(planes, namespace):
    seed(planes.source, metal3_fleet(namespace, 0, spares=3))
    api, hosts = planes.target.api, "count/baremetalhosts.metal3.io"
    api.ensure_namespace(namespace)
    quota = build("v1", "ResourceQuota", namespace, "limits")

    def set_quota(hard):
        # The sandbox runs no quota controller.
        status = {"hard": hard, "used": {"secrets": "1", hosts: "0"}}
        api.patch(*address(quota), {"spec": {"hard": hard}})
        api.patch(*address(quota), {"status": status}, subresource="status")

    api.create(quota)
    set_quota({"secrets": "3", hosts: "1k"})
    result = refused(planes, namespace)
    assert result.findings() == {("quota-exceeded", "ResourceQuota/limits")}
    assert only(result, "quota-exceeded")["details"] == ["secrets: 3 more are needed, and 2 fit"]

    set_quota({"secrets": "4", hosts: "3"})
    pivot("move", *between(*planes, namespace)).expect(0)


def test_an_owner_in_a_version_that_neither_side_serves_is_rewritten(planes, namespace):
    fleet = metal3_fleet(namespace, 1, 1, 0)
    (cluster,) = (each for each in fleet if each["kind"] == "Cluster")
    owned = secret(namespace, "owned", {"key": "key"}, [owner(cluster)])
    seed(planes.source, [*fleet, owned])
    owners = copy.deepcopy(planes.source.api.get(*address(owned))["metadata"]["ownerReferences"])
    owners[0]["apiVersion"] = "cluster.x-k8s.io/v1alpha3"
    planes.source.api.patch(*address(owned), {"metadata": {"ownerReferences": owners}})

    pivot("move", *between(*planes, namespace)).expect(0)

    api = planes.target.api
    (arrived,) = api.get(*address(owned))["metadata"]["ownerReferences"]
    assert arrived["apiVersion"] == cluster["apiVersion"]
    api.patch(*address(cluster), {"metadata": {"finalizers": None}})
    api.delete(*address(cluster))
    wait_for(lambda: not api.find(*address(owned)), "the dependent to follow its owner")
