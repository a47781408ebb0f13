"""The graph across clusters, and what `explain` and `plan` read from it."""

from dataclasses import replace

import networkx as nx
import pytest

from pivot.cli import render_graph
from pivot.graph.fleet import Node, ThirdCluster
from pivot.graph.mapping import KeyMapping
from pivot.graph.model import SOURCE, TARGET, ClusterGraph, Edge, EdgeKind
from pivot.objects import paths
from pivot.objects.keys import key_of
from pivot.objects.patterns import Pattern
from pivot.plan import explanation, third_clusters
from pivot.sandbox.fleet import metal3_fleet
from tests.graph.memory import RULES, catalog_of, find, plan_of, stored, thing
from tests.graph.replay import converged

FLEET = metal3_fleet("fleet", 1, 1, 0)
CLUSTER = key_of(find(FLEET, "Cluster", "cluster-0"))
CA = key_of(find(FLEET, "Secret", "cluster-0-ca"))


def graph_of(plan):
    return plan.fleet_graph(plan.graph_of_target())


def test_each_copy_leads_to_its_original_through_the_renaming():
    plan = plan_of(FLEET, mapping=KeyMapping({"fleet": "metal"}))
    assert graph_of(plan).counterpart(CLUSTER) is None

    converged(plan)

    fleet = graph_of(plan)
    for key in plan.fates.carried:
        copy = key._replace(namespace="metal")
        assert fleet.counterpart(key)[:3] == (copy, key, EdgeKind.COPY_OF)
    assert nx.has_path(
        fleet.nx, Node(TARGET, CLUSTER._replace(namespace="metal")), Node(SOURCE, CA)
    )
    with pytest.raises(nx.NetworkXError, match="Frozen"):
        fleet.nx.add_node(Node(TARGET, CA))


@pytest.mark.parametrize("mark", ["none", "of an earlier object"])
def test_an_object_of_the_same_name_is_a_counterpart_but_no_copy(mark):
    earlier = plan_of(FLEET)
    converged(earlier)
    target = stored(FLEET) if mark == "none" else earlier.copies.target
    source = stored(FLEET)
    source[CA] = paths.put(source[CA], ("metadata", "uid"), "created-again")

    edge = graph_of(plan_of(source, target=target)).counterpart(CA)

    assert edge[:3] == (CA, CA, EdgeKind.SAME_NAME)


def test_explain_names_the_counterpart_of_an_object_that_stays():
    secret = thing("Secret", "unrelated")
    plan = plan_of([*FLEET, secret], target=stored([secret]))

    found = explanation.explain(plan, Pattern.parse("Secret/unrelated"))

    assert found["counterpart"] == {"object": key_of(secret).to_json(), "tie": "same-name"}
    assert found["chain"] == []
    assert "The target has an object of that name too." in render_graph.explanation(found, 0)


def test_a_third_cluster_is_reached_from_the_source():
    rack = thing("Rack", "a", namespace="hardware")
    objects = stored([rack, thing("Slot", "b", rack, namespace="hardware")])
    third = ThirdCluster(
        ClusterGraph(RULES, "inventory", objects, catalog_of(objects)),
        [Edge(CLUSTER, key_of(rack), EdgeKind.USES, "spec.rack")],
    )
    plan = replace(plan_of(FLEET), third_clusters=[third])

    assert [each["reason"] for each in third_clusters.describe(plan)] == [
        "Cluster/fleet/cluster-0 names it",
        "it is part of Rack/hardware/a",
    ]
    found = explanation.explain(plan, Pattern.parse("Cluster/cluster-0"))
    assert found["elsewhere"] == [
        {"cluster": "inventory", "object": key_of(rack).to_json(), "via": "spec.rack"}
    ]
    assert (
        "It refers to Rack/hardware/a on the inventory cluster, which a move only reads."
        in render_graph.explanation(found, 0)
    )
