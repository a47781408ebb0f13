"""A class that the fleets of two namespaces share, when only one of them changes hands."""

import pytest

from pivot.sandbox.api import address
from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.seeding import seed
from tests.move.test_selection import two_clusters_that_share
from tests.support.commands import pivot
from tests.support.dumps import assert_unchanged, dump
from tests.support.standbys import Sites


@pytest.fixture
def shared(planes, namespace):
    """The first fleet's sites, the class's namespace, and the flags that select the second."""
    classes, second = f"{namespace}-cl", f"{namespace}-b"
    seed(planes.source, two_clusters_that_share(namespace, classes))
    fleet = metal3_fleet(second, 1, 1, 0)
    (cluster,) = (body for body in fleet if body["kind"] == "Cluster")
    reference = {"name": "standard", "namespace": classes}
    cluster["spec"]["topology"] = {"classRef": reference, "version": "v1.34.1"}
    seed(planes.source, fleet)
    return Sites(*planes, namespace), classes, second


def in_namespace(flags, old, new):
    return [new if word == old else word for word in flags]


@pytest.mark.thorough
def test_promise_6_what_was_handed_over_is_neither_adopted_nor_removed(shared):
    first, classes, second = shared
    first.sync()
    first.run("failover")
    (template,) = dump(first.target, classes).of_kind("Metal3ClusterTemplate")
    first.target.api.patch(*address(template), {"metadata": {"labels": {"edited": "here"}}})
    before = dump(first.target, classes)

    pivot("sync", *in_namespace(first.both, first.namespace, second)).expect(0)
    for name in (second, classes):
        pivot("sync", "--remove", *in_namespace(first.alone, first.namespace, name)).expect(0)

    assert_unchanged(before, dump(first.target, classes))
    assert not dump(first.target, second)


@pytest.mark.thorough
def test_remove_leaves_what_the_standby_of_another_namespace_uses(shared):
    first, classes, second = shared
    first.sync("-n", second)
    before = dump(first.target, classes)

    pivot("sync", "--remove", *in_namespace(first.alone, first.namespace, second)).expect(0)

    assert_unchanged(before, dump(first.target, classes))
    assert first.lose_source("--dry-run").json["ready"]
