"""A plan lists every write that its move makes, by the API servers' own audit logs."""

from collections import Counter

import pytest

from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.own_nodes import OLD_API, add_nodes
from pivot.sandbox.seeding import seed
from pivot.sandbox.systems import Size, cluster_api, openshift
from tests.providers.kinds import named, serve
from tests.support.audit import audited_pair, pivots_writes
from tests.support.commands import between, pivot

# By a step's action: the verbs that it may use, each once. It must use the first, if it has work.
VERBS = {
    "create-namespace": ["create"],
    "create": ["create"],
    "update": ["update"],
    "restore": ["update", "patch"],
    "link": ["update", "patch"],
    "delete": ["delete", "patch"],
}
MAY_HAVE_NO_WORK = {"restore"}


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    with audited_pair(tmp_path_factory.mktemp("audit")) as planes:
        yield planes


def move_as_planned(planes, *flags):
    """Returns the plan's actions, each with its cluster."""
    with pivots_writes(planes) as by_plan:
        plan = pivot("plan", *flags, "-o", "json").expect(0).json
    with pivots_writes(planes) as writes:
        pivot("move", *flags).expect(0)

    def server_of(entry):
        return "source" if plan["source"] == plan["target"] else entry["cluster"]

    def writes_of(step):
        verbs = VERBS.get(step["action"], ["patch"])
        return [(server_of(step), verb, *step["object"].values()) for verb in verbs]

    own = {(server_of(each), each["kind"], each["namespace"]) for each in plan["ownObjects"]}
    to_fleet = Counter(w for w in writes if (w.cluster, w.kind, w.namespace or w.name) not in own)
    due = (step for step in plan["steps"] if step["action"] not in MAY_HAVE_NO_WORK)
    assert by_plan == []
    assert to_fleet - Counter(write for step in plan["steps"] for write in writes_of(step)) == {}
    assert {writes_of(step)[0] for step in due} - to_fleet.keys() == set()
    return {(step["action"], step["cluster"]) for step in plan["steps"]}


@pytest.mark.parametrize("how", [(), pytest.param(("--no-stage",), marks=pytest.mark.thorough)])
def test_a_metal3_fleet(audited, namespace, how):
    seed(audited[0], metal3_fleet(namespace, machines=1, spares=1))
    actions = move_as_planned(audited, *between(*audited, namespace), *how)
    assert actions >= {("create", "target"), ("pause", "source"), ("delete", "source")}


@pytest.mark.thorough
def test_the_end_of_a_standbys_exemption_from_gitops(audited, namespace):
    fleet = metal3_fleet(namespace, machines=0, spares=0)
    labels = {f"kustomize.toolkit.fluxcd.io/{field}": "fleet" for field in ("name", "namespace")}
    named(fleet, "Metal3Cluster", "cluster-0")["metadata"].setdefault("labels", {}).update(labels)
    seed(audited[0], fleet)
    flags = [*between(*audited, namespace), "--state-namespace", f"{namespace}-state"]
    pivot("sync", *flags).expect(0)
    actions = move_as_planned(audited, *flags, "--allow", "gitops-unseen")
    assert ("end-exemption", "target") in actions


@pytest.mark.thorough
def test_the_pause_of_a_resource_set_that_the_target_runs(audited, namespace):
    serve(audited, cluster_api.provider_crds())
    seed(audited[0], cluster_api.fleet(Size(namespace, clusters=2, machines=0)))
    flags = between(*audited, namespace)
    assert ("pause", "target") not in move_as_planned(audited, *flags, "--cluster", "cluster-0")
    assert ("pause", "target") in move_as_planned(audited, *flags, "--cluster", "cluster-1")


@pytest.mark.thorough
@pytest.mark.parametrize("in_place", [False, True])
def test_the_edits_of_a_translation(audited, namespace, in_place):
    serve(audited, openshift.SYSTEM.crds())
    source, target = audited[0], audited[0 if in_place else 1]
    for plane in audited:
        openshift.stop_controllers(plane)
    seed(source, openshift.fleet(Size(namespace), OLD_API))
    add_nodes(target, openshift.link_hosts(source, OLD_API, namespace))
    flags = [*between(source, target, namespace), "--translate", "openshift-machine-api"]
    assert move_as_planned(audited, *flags) >= {("relink", "target"), ("unmark", "target")}
