"""Firmware, images, subscriptions, remediations, claims and hosts that wait for reuse."""

import pytest

from pivot.sandbox import hosts
from pivot.sandbox.api import address
from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.parts import build, conditions, owner, secret
from pivot.sandbox.seeding import seed
from tests.providers.kinds import INFRA, named, reconciling, warnings
from tests.support.commands import between, pivot
from tests.support.dumps import assert_arrived, assert_empty, dump
from tests.support.history import History
from tests.support.promises import assert_promises

METAL3 = "metal3.io/v1alpha1"
HOST, SPARE = "cluster-0-host-0", "spare-0"
SUBSCRIBED = "bmceventsubscription.metal3.io"


def child(host, kind, spec, status=None, finalizers=()):
    namespace, name = host["metadata"]["namespace"], host["metadata"]["name"]
    body = build(METAL3, kind, namespace, name, [owner(host)], finalizers) | {"spec": spec}
    return body | ({"status": status} if status else {})


def firmware(host, *, changed):
    found = conditions("Valid", "ChangeDetected")
    found[1]["status"] = str(changed)
    schema = {"name": "schema", "namespace": host["metadata"]["namespace"]}
    updates = {"updates": [{"component": "bios", "url": "http://127.0.0.1:1/bios"}]}
    settings = {"settings": {"Turbo": "On"}}
    return [
        child(
            host,
            "HostFirmwareSettings",
            settings,
            settings | {"schema": schema, "conditions": found},
        ),
        child(host, "HostFirmwareComponents", updates, updates | {"conditions": found}),
    ]


def with_firmware(namespace, *, spare_changed=False):
    fleet = metal3_fleet(namespace, 1, 1, 1, "consumer")
    host, spare = (named(fleet, "BareMetalHost", name) for name in (HOST, SPARE))
    # A provisioned host keeps a change for later, so that is no reason to refuse.
    parts = [*firmware(host, changed=True), *firmware(spare, changed=spare_changed)]
    schema = build(METAL3, "FirmwareSchema", namespace, "schema", map(owner, parts[::2]))
    return [*fleet, *parts, schema | {"spec": {"schema": {"Turbo": {"attribute_type": "String"}}}}]


@pytest.mark.thorough
def test_everything_around_a_host_arrives_and_nothing_unsubscribes(planes, namespace):
    fleet = with_firmware(namespace)
    host, url = named(fleet, "BareMetalHost", HOST), {"url": "http://127.0.0.1:1/data.iso"}
    subscription = build(METAL3, "BMCEventSubscription", namespace, "events", (), [SUBSCRIBED])
    subscription["spec"] = {"hostName": HOST, "httpHeadersRef": {"name": "headers"}}
    subscription["status"] = {"subscriptionID": "7"}
    image = child(host, "PreprovisioningImage", {"networkDataName": "network"}, {"format": "iso"})
    stored = seed(
        planes.source,
        [
            *fleet,
            *(subscription, image),
            *(secret(namespace, name, {"key": "value"}) for name in ("headers", "network")),
            child(host, "DataImage", url, {"attachedImage": url}, ["dataimage.metal3.io"]),
            child(host, "HostUpdatePolicy", {"firmwareUpdates": "onReboot"}),
        ],
    )
    api, version = (
        planes.source.api,
        named(stored, "Secret", "network")["metadata"]["resourceVersion"],
    )
    built = {"networkData": {"name": "network", "version": version}}
    api.patch(*address(image), {"status": built}, subresource="status")
    # A second generation, which its conditions have observed and the copy will not have.
    settings = address(named(fleet, "HostFirmwareSettings", SPARE))
    seen = api.patch(*settings, {"spec": {"settings": {"Turbo": "Off"}}})["status"]["conditions"]
    seen = [each | {"observedGeneration": 2} for each in seen]
    api.patch(*settings, {"status": {"conditions": seen}}, subresource="status")
    before = dump(planes.source, namespace)

    def put_the_finalizer_back():
        found = api.get(*address(subscription))
        if not found["metadata"].get("finalizers"):
            api.put(found | {"metadata": found["metadata"] | {"finalizers": [SUBSCRIBED]}})

    with reconciling(put_the_finalizer_back), History(planes, namespace) as history:
        result = pivot("move", *between(*planes, namespace), "-o", "json").expect(0)

    after = dump(planes.target, namespace)
    network = after.one("PreprovisioningImage", HOST)["status"]["networkData"]
    assert network["version"] == after.one("Secret", "network")["metadata"]["resourceVersion"]
    for body in (after.one("PreprovisioningImage", HOST), *(e.object for e in history.events)):
        if body["kind"] == "PreprovisioningImage":
            body.get("status", {}).get("networkData", {})["version"] = version
    assert_promises(history.events)
    assert_arrived(before, after)
    assert_empty(dump(planes.source, namespace))
    observed = after.one("HostFirmwareSettings", SPARE)["status"]["conditions"]
    assert [each["observedGeneration"] for each in observed] == [1, 1]
    assert warnings(result) == {("subscription-repeats", "BMCEventSubscription/events")}
    for event in history.events:
        if event.key.kind == "BMCEventSubscription":
            assert "deletionTimestamp" not in event.object["metadata"]


@pytest.mark.thorough
def test_one_cluster_takes_its_reserved_hosts_and_shares_the_schema(planes, namespace):
    by_label, by_consumer = (hosts.spare(namespace, n, at) for at, n in enumerate("ab", start=7))
    by_label[0]["metadata"]["labels"][f"{INFRA}/node-reuse"] = "cp-cluster-0"
    fleet = with_firmware(namespace)
    cluster = owner(named(fleet, "Cluster", "cluster-0"))
    by_consumer[0]["spec"]["consumerRef"] = cluster | {"namespace": namespace}
    seed(planes.source, [*fleet, *by_label, *by_consumer])

    def owners(plane):
        schema = plane.api.get(METAL3, "FirmwareSchema", namespace, "schema")
        return sorted(each["name"] for each in schema["metadata"]["ownerReferences"])

    with History(planes, namespace) as history:
        pivot("move", *between(*planes, namespace), "--cluster", "cluster-0").expect(0)
        left = planes.source.api.list(METAL3, "BareMetalHost", namespace)
        assert [host["metadata"]["name"] for host in left] == [SPARE]
        assert (owners(planes.source), owners(planes.target)) == ([SPARE], [HOST])
        pivot("move", *between(*planes, namespace)).expect(0)

    assert_promises(history.events)
    assert owners(planes.target) == [HOST, SPARE]
    assert_empty(dump(planes.source, namespace))


def test_pending_firmware_remediations_and_claims_are_refused(planes, namespace):
    fleet = with_firmware(namespace, spare_changed=True)
    machine = owner(named(fleet, "Machine", "cluster-0-machine-0"))
    remediation = build(f"{INFRA}/v1beta2", "Metal3Remediation", namespace, "fix", [machine])
    claim = build(METAL3, "HostClaim", namespace, "claim") | {"spec": {"poweredOn": False}}
    named(fleet, "BareMetalHost", SPARE)["spec"]["consumerRef"] = owner(claim)
    seed(planes.source, [*fleet, remediation | {"spec": {"strategy": {"type": "Reboot"}}}, claim])
    flags = [*between(*planes, namespace), "-o", "json"]

    always = {
        ("host-change-pending", f"HostFirmwareSettings/{SPARE}"),
        ("host-change-pending", f"HostFirmwareComponents/{SPARE}"),
        ("remediation-in-progress", "Metal3Remediation/fix"),
    }
    assert pivot("plan", *flags).expect(3).findings() == always | {
        ("host-consumer-stays", f"BareMetalHost/{SPARE}")
    }
    assert pivot("plan", *flags, "--include", "HostClaim").expect(3).findings() == always | {
        ("host-claim-not-paused", "HostClaim/claim")
    }
