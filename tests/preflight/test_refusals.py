"""What is refused before any write, and what the flags do about it."""

import base64
import copy

import pytest

from pivot.sandbox.api import address
from pivot.sandbox.definitions import definition, establish
from pivot.sandbox.fleet import SECRET_MARKER, metal3_fleet
from pivot.sandbox.seeding import seed
from tests.preflight.helpers import HOST, ids, only, planned, refused
from tests.support.commands import between, pivot
from tests.support.dumps import assert_unchanged, dump
from tests.support.planes import Pair
from tests.support.proxy import FaultProxy

GROUP = "preflight.pivot.test"
MOVES = {"clusterctl.cluster.x-k8s.io/move": ""}


def find(objects, kind, name=None):
    return next(o for o in objects if o["kind"] == kind and name in (None, o["metadata"]["name"]))


def thing(kind, namespace, name="one", **fields):
    metadata = {"namespace": namespace, "name": name, "labels": MOVES}
    return {"apiVersion": f"{GROUP}/v1", "kind": kind, "metadata": metadata, **fields}


def set_state(plane, namespace, **status):
    plane.api.patch(*HOST, namespace, "spare-0", {"status": status}, subresource="status")


def test_every_cause_is_listed_at_once(planes, namespace):
    kinds = ("Unserved", "Outdated", "Narrow")
    narrow = definition(f"{GROUP}/v1", "Narrow")
    kept = {"type": "object", "properties": {"kept": {"type": "string"}}}
    narrow["spec"]["versions"][0]["schema"]["openAPIV3Schema"] = {
        "type": "object",
        "properties": {"spec": kept, "status": kept},
    }
    establish(planes.source.api, [definition(f"{GROUP}/v1", kind) for kind in kinds])
    establish(planes.target.api, [definition(f"{GROUP}/v2", "Outdated"), narrow])
    objects = metal3_fleet(namespace, machines=1, spares=1)
    del find(objects, "Cluster")["status"]
    del find(objects, "Machine")["status"]["nodeRef"]
    find(objects, "BareMetalHost", "spare-0")["status"]["provisioning"]["state"] = "inspecting"
    objects += [thing(kind, namespace, spec={"kept": "a"}) for kind in kinds]
    objects.append(thing("Narrow", namespace, "two", spec={"new": 1}, status={"id": SECRET_MARKER}))
    seed(planes.source, objects)
    planes.source.api.delete(*address(find(objects, "HardwareData", "spare-0")))

    result = refused(planes, namespace)

    assert result.findings() == {
        ("cluster-not-provisioned", "Cluster/cluster-0"),
        ("machine-not-provisioned", "Machine/cluster-0-machine-0"),
        ("host-transient", "BareMetalHost/spare-0"),
        ("object-terminating", "HardwareData/spare-0"),
        ("kind-not-served", None),
        ("field-pruned", "Narrow/two"),
    }
    assert only(result, "field-pruned")["details"] == ["spec.new", "status.id"]
    assert [f["message"] for f in result.json["findings"] if f["id"] == "kind-not-served"] == [
        f"the target serves Outdated.{GROUP} as v2, but not as v1 (1 object to copy)",
        f"the target does not serve Unserved.{GROUP} (1 object to copy)",
    ]


@pytest.mark.thorough
def test_an_empty_selection_and_one_cluster_under_two_urls(planes, namespace, spare):
    assert refused(planes, f"{namespace}-typo").findings() == {("empty-selection", None)}
    twice = Pair(planes.source, planes.source)
    assert refused(twice, namespace).findings() == {("same-cluster", None)}


@pytest.mark.thorough
def test_plan_and_dry_run_write_nothing_and_agree(planes, namespace):
    seed(planes.source, metal3_fleet(namespace, machines=1, spares=0))
    before = dump(planes.source, namespace)
    with FaultProxy(planes.source) as source, FaultProxy(planes.target) as target:
        flags = [*between(source, target, namespace), "-o", "json"]
        plan = pivot("plan", *flags).expect(0)
        assert pivot("move", "--dry-run", *flags).expect(0).json == plan.json

    assert source.writes == target.writes == []
    assert {each.method for each in source.log} == {"GET", "POST", "PATCH", "DELETE"}
    assert_unchanged(before, dump(planes.source, namespace))
    assert planes.target.api.find("v1", "Namespace", "", namespace) is None
    assert ids(plan) == {"no-controllers", "hosts-still-known"}


def test_allow_overrides_one_object(planes, namespace):
    objects = metal3_fleet(namespace, clusters=0, spares=2)
    for host in (each for each in objects if each["kind"] == "BareMetalHost"):
        host["status"] |= {"operationalStatus": "error", "errorType": "registration error"}
    seed(planes.source, objects)

    result = refused(planes, namespace, "--allow", "host-error=BareMetalHost/spare-0")

    assert result.findings() == {("host-error", "BareMetalHost/spare-1")}
    flags = between(*planes, namespace)
    assert "cannot be overridden" in pivot("move", *flags, "--allow", "field-pruned").expect(2).err
    assert "gitops-active?" in pivot("move", *flags, "--allow", "gitops-activ").expect(2).err


def test_wait_runs_the_costly_checks_once_the_rest_pass(planes, namespace, spare):
    set_state(planes.source, namespace, provisioning={"state": "inspecting"})

    def settle_on_second_reading(request):
        if request.path.endswith(f"{namespace}/baremetalhosts") and request.answered:
            readings.append(request)
            if len(readings) == 2:
                set_state(planes.source, namespace, provisioning={"state": "available"})

    readings = []
    with FaultProxy(planes.source, settle_on_second_reading) as source:
        flags = between(source, planes.target, namespace)
        result = pivot("plan", *flags, "--wait", "2m", "-o", "json").expect(0)

    assert result.findings() == set()
    reviews = [each for each in source.log if each.path.endswith("accessreviews")]
    assert len(reviews) == 1
    assert reviews[0].time > readings[2].time


@pytest.mark.thorough
def test_a_finished_move_is_reported_without_checking_again(planes, namespace, spare):
    pivot("move", *between(*planes, namespace)).expect(0)
    with FaultProxy(planes.source) as source, FaultProxy(planes.target) as target:
        again = pivot("move", *between(source, target, namespace), "-o", "json").expect(0)
    assert again.json["outcome"] == "already-moved"
    assert [each.path for each in source.log + target.log if "dryRun" in each.query] == []


def test_namesakes_on_the_target(planes, namespace, spare):
    host, _, secret = copy.deepcopy(spare)
    del secret["metadata"]["ownerReferences"]
    other = base64.b64encode(f"{SECRET_MARKER}other".encode()).decode()
    seed(planes.target, [host, secret | {"data": secret["data"] | {"password": other}}])

    result = refused(planes, namespace)

    assert result.findings() == {
        ("already-on-target", "BareMetalHost/spare-0"),
        ("target-differs", "Secret/spare-0-bmc"),
    }
    assert only(result, "target-differs")["details"] == ["data.password: source ***, target ***"]


def test_an_identical_shared_object_is_adopted(planes, namespace, spare):
    secret = copy.deepcopy(spare[2])
    del secret["metadata"]["ownerReferences"]
    uid = planes.target.api.create(secret)["metadata"]["uid"]

    pivot("move", *between(*planes, namespace)).expect(0)

    metadata = planes.target.api.get(*address(secret))["metadata"]
    assert metadata["uid"] == uid
    assert [owner["name"] for owner in metadata["ownerReferences"]] == ["spare-0"]


def test_an_allocator_is_never_live_on_both_sides(planes, namespace):
    objects = metal3_fleet(namespace, machines=1, spares=0)
    seed(planes.source, objects)
    pool = copy.deepcopy(find(objects, "IPPool"))
    del pool["metadata"]["ownerReferences"]
    seed(planes.target, [pool])

    result = planned(planes, namespace)

    assert ("live-on-both-sides", "IPPool/cluster-0-pool") in result.findings()
