"""What is changed for clusterctl's sake, and whose pause a file holds."""

import random

import networkx as nx
import orjson
import pytest

from pivot.errors import UsageError
from pivot.objects.keys import key_of
from pivot.providers import clusterctl, load_rules
from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.parts import build, owner
from pivot.snapshots.directory.index import Source, as_they_were, index_of
from tests.clusterctl.fleets import CORE, MOVE

RULES = load_rules()
PAUSE, STATUS = "baremetalhost.metal3.io/paused", "baremetalhost.metal3.io/status"


def stored(*bodies):
    for body in bodies:
        body["metadata"] |= {"uid": body["kind"] + body["metadata"]["name"], "resourceVersion": "7"}
        for reference in body["metadata"].get("ownerReferences", ()):
            reference["uid"] = reference["kind"] + reference["name"]
    return {key_of(body): body for body in bodies}


def cluster_and_host():
    fleet = metal3_fleet("ns", 1, 1, 0)
    return [next(b for b in fleet if b["kind"] == kind) for kind in ("Cluster", "BareMetalHost")]


@pytest.mark.parametrize("seed", range(30))
def test_any_web_of_owners_becomes_one_that_clusterctl_can_restore_and_back(seed):
    chance = random.Random(seed)
    cluster = build(CORE, "Cluster", "ns", "c") | {
        "spec": {"topology": {"classRef": {"name": "k"}}}
    }
    named = [build("v1", "Secret", "ns", "c-ca"), build(CORE, "ClusterClass", "ns", "k")]
    bodies = [cluster, *named, *(build("v1", "ConfigMap", "ns", f"m{n}") for n in range(4))]
    candidates = [*bodies, build("v1", "ConfigMap", "ns", "absent")]
    for body in bodies:
        if owners := chance.sample(candidates, chance.randrange(3)):
            body["metadata"]["ownerReferences"] = [owner(each) for each in owners]
    plain = stored(*bodies)

    written = clusterctl.for_clusterctl(plain, RULES)

    order = nx.DiGraph([("ClusterClassk", "Clusterc"), ("Clusterc", "Secretc-ca")])
    for body in written.values():
        metadata = body["metadata"]
        order.add_node(metadata["uid"])
        order.add_edges_from(
            (o["uid"], metadata["uid"]) for o in metadata.get("ownerReferences", ())
        )
    assert nx.is_directed_acyclic_graph(order)
    assert "ConfigMapabsent" not in order
    reached = {"ClusterClassk", *nx.descendants(order, "ClusterClassk")}
    for body in written.values():
        assert body["metadata"]["uid"] in reached or MOVE in body["metadata"]["labels"]
    source = Source(server="there", uid="0c1d", authority="PEM", server_name="localhost")
    files = orjson.loads(orjson.dumps([*written.values(), index_of(written, plain, source)]))
    assert as_they_were(files) == (plain, source)


@pytest.mark.parametrize(
    ("managers", "kept"),
    [
        (["clusterctl"], False),
        (["kubectl-patch"], True),
        (["clusterctl", "flux"], True),
        ([], True),
    ],
)
def test_a_pause_goes_only_if_it_is_the_backups(managers, kept):
    cluster, host = cluster_and_host()
    cluster["spec"]["paused"] = True
    cluster["metadata"]["generation"] = 2
    cluster["metadata"]["managedFields"] = [
        {"manager": name, "operation": "Update", "fieldsV1": {"f:spec": {"f:paused": {}}}}
        for name in managers
    ]
    host["metadata"]["annotations"] = {PAUSE: "metal3.io/capm3", STATUS: "{}"}

    cluster, host = clusterctl.without_backup_pauses(stored(cluster, host), RULES).values()

    assert ("paused" in cluster["spec"], cluster["metadata"]["generation"]) == (kept, 1 + kept)
    assert host["metadata"].get("annotations") == ({PAUSE: "metal3.io/capm3"} if kept else None)


@pytest.mark.parametrize(
    "status", [{"operationalStatus": "servicing"}, {"provisioning": {"state": "provisioning"}}]
)
def test_a_host_at_work_is_written_with_a_pause_that_only_pivot_takes_off(status):
    cluster, host = cluster_and_host()
    host["status"] |= status
    plain = stored(cluster, host)
    written = clusterctl.for_clusterctl(plain, RULES)
    annotations = written[key_of(host)]["metadata"]["annotations"]
    assert annotations[PAUSE] == "pivot"
    assert orjson.loads(annotations[STATUS])["operationalStatus"] == "OK"
    assert [key for key, _ in clusterctl.shortfalls(written, plain, RULES)] == [key_of(host)]
    assert as_they_were([*written.values(), index_of(written, plain, Source())])[0] == plain


def test_the_index_spares_a_newer_file_and_a_damaged_one_is_refused():
    plain = stored(cluster_and_host()[0])
    written = clusterctl.for_clusterctl(plain, RULES)
    index, (cluster,) = index_of(written, plain, Source()), written.values()
    newer = cluster | {"metadata": cluster["metadata"] | {"resourceVersion": "8"}}
    assert list(as_they_were([newer, index])[0].values()) == [newer]
    for damage in ({"changed": 1}, {"changed": [{}]}, {"apiVersion": "pivot.internal/v2"}):
        with pytest.raises(UsageError, match="damaged, or from a newer pivot"):
            as_they_were([cluster, index | damage])
