import base64
from collections import Counter

import pytest

from pivot.errors import UsageError
from pivot.sandbox import crds
from pivot.sandbox.api import ApiError
from pivot.sandbox.fleet import SECRET_MARKER, SECRET_MARKER_BASE64, metal3_fleet
from pivot.sandbox.parts import build, owner, secret
from pivot.sandbox.plane import start_planes
from pivot.sandbox.seeding import seed, seed_providers
from tests.support.history import key_of
from tests.support.promises import dump


def kinds(**counts):
    return Counter(body["kind"] for body in metal3_fleet("fleet", **counts))


def test_a_machine_is_twelve_objects_and_a_spare_three():
    singles = "Machine KubeadmConfig Metal3Machine BareMetalHost HardwareData Metal3DataClaim"
    expected = Counter([*singles.split(), "Metal3Data", "IPClaim", "IPAddress"], Secret=3)
    assert kinds(machines=4) - kinds(machines=3) == expected
    assert kinds(clusters=0) == Counter(["BareMetalHost", "HardwareData", "Secret"])


def test_a_large_cluster_stays_within_the_indexes_that_a_data_template_may_have():
    fleet = metal3_fleet("fleet", 1, 600, 0)
    held = {
        each["metadata"]["name"]: {entry["name"] for entry in each["status"]["indexes"]}
        for each in fleet
        if each["kind"] == "Metal3DataTemplate"
    }
    assert [len(names) for names in held.values()] == [512, 88]
    for claim in (each for each in fleet if each["kind"] == "Metal3DataClaim"):
        assert claim["metadata"]["name"] in held[claim["spec"]["template"]["name"]]


def test_names_are_distinct_and_every_secret_is_marked():
    objects = metal3_fleet("fleet", clusters=3, machines=12, spares=2)
    assert len({key_of(body) for body in objects}) == len(objects)
    values = [value for body in objects for value in body.get("data", {}).values()]
    assert len(values) > 100
    assert all(value.startswith(SECRET_MARKER_BASE64) for value in values)
    assert all(SECRET_MARKER.encode() in base64.b64decode(value) for value in values)


@pytest.mark.parametrize(
    "bad", [{"machines": -1}, {"clusters": 10**9}, {"ownership": "x"}, {"namespace": "A/b"}]
)
def test_bad_requests_are_refused(bad):
    with pytest.raises(UsageError):
        metal3_fleet(**{"namespace": "fleet"} | bad)


@pytest.mark.parametrize("name", crds.SETS)
def test_our_crds_have_the_outline_of_the_real_ones(shared_crds, name):
    def outline(definitions):
        return {
            crd["metadata"]["name"]: (
                crd["metadata"]["labels"],
                crd["spec"]["names"]["kind"],
                crd["spec"]["scope"],
                [
                    (v["name"], "status" in v.get("subresources", {}))
                    for v in crd["spec"]["versions"]
                ],
            )
            for crd in definitions
        }

    assert outline(crds.own([name])) == outline(crds.real([shared_crds / name]))


@pytest.mark.parametrize("ownership", ["owner", "consumer"])
def test_a_seeded_fleet_is_stored_whole(planes, namespace, ownership):
    objects = metal3_fleet(namespace, machines=2, ownership=ownership)
    seed(planes.source, objects)
    stored = dump(planes.source, namespace)
    assert set(stored) == {key_of(body) for body in objects}
    uids = {body["metadata"]["uid"] for body in stored.values()}
    for body in objects:
        live = stored[key_of(body)]
        assert live.get("spec") == body.get("spec")
        assert set(live.get("status", ())) == set(body.get("status", ()))
        assert live["metadata"].get("finalizers") == body["metadata"].get("finalizers")
        owners = live["metadata"].get("ownerReferences", ())
        assert len(owners) == len(body["metadata"].get("ownerReferences", ()))
        assert all(each["uid"] in uids for each in owners)
    host = stored.one("BareMetalHost", "cluster-0-host-1")
    assert ("ownerReferences" in host["metadata"]) == (ownership == "owner")
    version = stored.one("Secret", "cluster-0-host-1-bmc")["metadata"]["resourceVersion"]
    assert host["status"]["goodCredentials"]["credentialsVersion"] == version
    machine = stored.one("Machine", "cluster-0-machine-1")
    assert machine["status"]["observedGeneration"] == machine["metadata"]["generation"]
    assert "Apply" in {entry["operation"] for entry in machine["metadata"]["managedFields"]}


def test_an_owner_cycle_is_closed(planes, namespace):
    egg = build("v1", "ConfigMap", namespace, "egg")
    hen = secret(namespace, "hen", {}, [owner(egg)])
    egg["metadata"]["ownerReferences"] = [owner(hen)]
    egg, hen = (body["metadata"] for body in seed(planes.source, [egg, hen]))
    assert egg["ownerReferences"][0]["uid"] == hen["uid"]
    assert hen["ownerReferences"][0]["uid"] == egg["uid"]


@pytest.mark.thorough
def test_the_early_schema_takes_its_own_shape_only(shared_crds):
    sets = [name.replace("capm3-1.14", "capm3-1.13-dev") for name in crds.DEFAULT_SETS]
    real = crds.real(shared_crds / name for name in sets)
    with start_planes(["one"], garbage_collector=False, crds=real) as (plane,):
        objects = metal3_fleet("early", machines=2, capm3="1.13-dev")
        assert len(seed(plane, objects)) == len(objects)
        with pytest.raises(ApiError, match="unknown field"):
            seed(plane, metal3_fleet("late", machines=2))
        seed_providers(plane)
        seed_providers(plane)
        assert len(plane.api.list("clusterctl.cluster.x-k8s.io/v1alpha3", "Provider")) == 5
