"""Graphs of awkward shapes, moved with the real garbage collector running on both sides."""

import pytest

from pivot.sandbox import crds
from pivot.sandbox.api import address, wait_for
from pivot.sandbox.definitions import definition
from pivot.sandbox.fleet import SECRET_MARKER_BASE64, metal3_fleet
from pivot.sandbox.parts import build, owner, secret
from pivot.sandbox.plane import start_planes
from pivot.sandbox.seeding import seed, seed_providers
from tests.graph.memory import HIERARCHY, MOVE, WIDGETS, find, own, thing
from tests.support.commands import between, pivot
from tests.support.dumps import assert_arrived, assert_unchanged, dump
from tests.support.history import History
from tests.support.planes import Pair
from tests.support.promises import PAUSING, assert_promises
from tests.support.proxy import FaultProxy

OTHER_WIDGETS = "widgets.example.org/v1"


def names(objects):
    return {f"{key.kind}/{key.name}" for key in objects}


def await_collector(plane, namespace):
    """Returns once the garbage collector has dealt with a delete made after all earlier ones."""
    parent = thing("ConfigMap", "canary-owner", namespace=namespace)
    child = thing("ConfigMap", "canary", parent, namespace=namespace)
    seed(plane, [parent, child])
    plane.api.delete(*address(parent))
    wait_for(lambda: plane.api.find(*address(child)) is None, "the garbage collector")


@pytest.mark.thorough
def test_cycles_move_whole_and_what_stays_survives_the_collector(planes, namespace):
    fleet = metal3_fleet(namespace, 1, 1, 0)
    cluster = find(fleet, "Cluster", "cluster-0")
    machine = find(fleet, "Machine", "cluster-0-machine-0")
    first = thing("ConfigMap", "first", cluster, namespace=namespace)
    second = thing("ConfigMap", "second", first, namespace=namespace)
    own(first, second)
    own(second, second)
    outsider = thing("ConfigMap", "outsider", namespace=namespace)
    two_owners = thing("ConfigMap", "two-owners", outsider, machine, namespace=namespace)
    spec = {"clusterIP": "None", "ports": [{"port": 1}]}
    service = thing("Service", "console", machine, namespace=namespace, spec=spec)
    unrelated = [secret(namespace, f"unrelated-{n}", {"key": "value"}) for n in range(2)]
    stored = seed(planes.source, [*fleet, first, second, outsider, two_owners, service, *unrelated])
    before = dump(planes.source, namespace)
    private = [each["data"]["key"].encode() for each in unrelated]
    downloaded = []

    def inspect(request):
        downloaded.extend(value for value in private if value in request.response)
        if SECRET_MARKER_BASE64.encode() in request.response:
            downloaded.append("some Secret")

    with FaultProxy(planes.source, inspect) as proxy, History(planes, namespace) as history:
        result = pivot("move", *between(proxy, planes.target, namespace), "-o", "json").expect(0)

    assert set(downloaded) == {"some Secret"}
    assert {each for each in result.findings("warning") if each[1]} == {
        ("owner-stays", "ConfigMap/two-owners"),
        ("dependent-stays", "Service/console"),
    }
    assert_promises(history.events, left=[("Service", "console")])
    for plane in planes:
        await_collector(plane, namespace)
    left = dump(planes.source, namespace)
    assert names(left) == {"ConfigMap/outsider", "Secret/unrelated-0", "Secret/unrelated-1"}
    assert_unchanged({key: before[key] for key in left}, left)
    assert_arrived(
        {k: v for k, v in before.items() if k not in left}, dump(planes.target, namespace)
    )
    survivor = planes.source.api.get(*address(service))["metadata"]
    assert survivor["uid"] == find(stored, "Service", "console")["metadata"]["uid"]
    assert "ownerReferences" not in survivor
    assert planes.target.api.find(*address(service)) is None


@pytest.mark.thorough
def test_a_pool_that_nothing_pauses_exists_on_the_target_only_inside_the_freeze(planes, namespace):
    fleet = metal3_fleet(namespace, 1, 1, 0)
    pool = find(fleet, "IPPool", "cluster-0-pool")
    del pool["spec"]["clusterName"], pool["metadata"]["ownerReferences"], pool["metadata"]["labels"]
    seed(planes.source, fleet)
    before = dump(planes.source, namespace)

    steps = pivot("plan", *between(*planes, namespace), "-o", "json").expect(0).json["steps"]
    with History(planes, namespace) as history:
        pivot("move", *between(*planes, namespace)).expect(0)

    late = {
        (step["action"], step["object"]["kind"])
        for step in steps
        if (step["stage"], step["phase"]) == ("freeze", "copy")
    }
    assert late == {("create", "IPPool"), ("link", "IPAddress")}
    assert_promises(history.events, pausing=PAUSING)
    assert_arrived(before, dump(planes.target, namespace))

    def when(side, kind, happened):
        events = (e for e in history.events if (e.side, e.key.kind) == (side, kind))
        return next(event.revision for event in events if happened(event))

    created = when("target", "IPPool", lambda event: True)
    assert when("source", "Cluster", lambda event: event.object["spec"].get("paused")) < created
    assert when("target", "IPClaim", lambda event: event.object.get("status")) < created
    assert when("target", "IPAddress", lambda event: True) < created


@pytest.fixture(scope="module")
def private_planes():
    """A global object with a move label would join every other test's move."""
    definitions = [
        *crds.own(["cluster-api-1.13"]),
        definition(WIDGETS, "Widget"),
        definition(OTHER_WIDGETS, "Widget"),
        definition(WIDGETS, "Gadget", labels={MOVE: ""}),
        definition(WIDGETS, "Rack", labels={HIERARCHY: ""}),
        definition(WIDGETS, "GlobalIdentity", namespaced=False, labels={HIERARCHY: ""}),
    ]
    with start_planes(Pair._fields, shared_etcd=True, crds=definitions) as pair:
        yield Pair(*pair)


@pytest.mark.thorough
def test_labels_global_objects_and_every_namespace(private_planes):
    source, target = private_planes
    seed_providers(source)
    seed_providers(target)
    identity = build(WIDGETS, "GlobalIdentity", "", "cloud")
    credentials = secret("capm3-system", "cloud", {"key": "value"}, [owner(identity)])
    bystander = secret("capm3-system", "webhook", {"key": "value"})
    rack = thing("Rack", "rack", namespace="east")
    labelled = thing("Widget", "labelled", namespace="east", labels={HIERARCHY: ""})
    twins = [
        thing("Widget", "twin", rack, namespace="east", api=a, spec={"of": a})
        for a in (WIDGETS, OTHER_WIDGETS)
    ]
    east = [
        rack,
        labelled,
        *twins,
        thing("ConfigMap", "below", labelled, namespace="east"),
        thing("ConfigMap", "flagged", namespace="east", labels={MOVE: ""}),
        thing("Gadget", "gadget", namespace="east"),
    ]
    plain = thing("Widget", "plain", namespace="east")
    west = [thing("Gadget", "gadget", namespace=name) for name in ("west", "north")]
    seed(source, [identity, credentials, bystander, *east, plain, *west])
    before = dump(source, "east")

    report = pivot("move", *between(source, target, "east"), "-o", "json").expect(0).json

    assert (report["counts"]["move"], report["counts"]["copy"]) == (len(east), 2)
    assert names(dump(source, "east")) == {"Widget/plain"}
    assert_arrived({k: v for k, v in before.items() if k.name != "plain"}, dump(target, "east"))
    for plane in private_planes:
        await_collector(plane, "capm3-system")
        kept = plane.api.get(*address(credentials))
        uid = plane.api.get(*address(identity))["metadata"]["uid"]
        assert [ref["uid"] for ref in kept["metadata"]["ownerReferences"]] == [uid]
        assert kept["data"] == credentials["data"]
    assert target.api.find(*address(bystander)) is None
    assert target.api.find(*address(west[0])) is None

    pivot("move", *between(source, target), "-A", "--exclude", "Secret/cloud").expect(0)

    for gadget in west:
        assert target.api.find(*address(gadget)) and not source.api.find(*address(gadget))
    assert source.api.find(*address(identity)) and source.api.find(*address(plain))
