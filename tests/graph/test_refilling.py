"""A graph is reused for a newer reading only if nothing that decides a fate has changed."""

import pytest

from pivot.graph.fleet import build_fleet_graph
from pivot.objects import paths
from pivot.objects.keys import key_of
from pivot.sandbox.fleet import metal3_fleet
from tests.graph.memory import MOVE, fates_of, stored

FLEET = stored(metal3_fleet("fleet", 1, 1, 0))


def changed(kind, path, value):
    obj = next(obj for key, obj in FLEET.items() if key.kind == kind)
    return FLEET | {key_of(obj): paths.put(obj, path, value)}


def test_a_new_status_or_a_pause_keeps_the_edges_and_leaves_the_old_reading_alone():
    graph = fates_of(FLEET).graph
    for objects in (
        changed("Machine", ("status", "phase"), "Deleting"),
        changed("Cluster", ("spec", "paused"), True),
    ):
        refilled, rebuilt = graph.refilled(objects), fates_of(objects).graph
        assert refilled.objects == objects
        assert all(refilled.edges_from(key) == rebuilt.edges_from(key) for key in objects)
        assert build_fleet_graph(refilled, None, lambda key: key).clusters == {graph.name: refilled}
    assert graph.objects == FLEET


@pytest.mark.parametrize(
    "objects",
    [
        changed("Machine", ("metadata", "uid"), "another"),
        changed("Machine", ("metadata", "ownerReferences"), None),
        changed("Secret", ("metadata", "labels", MOVE), ""),
        changed("BareMetalHost", ("spec", "bmc", "credentialsName"), "another"),
        changed("IPPool", ("spec", "clusterName"), None),
        dict(list(FLEET.items())[1:]),
    ],
    ids=["replaced", "disowned", "labelled", "repointed", "unpausable", "deleted"],
)
def test_anything_else_needs_a_new_graph(objects):
    assert fates_of(FLEET).graph.refilled(objects) is None
