"""What moves, what is copied and what stays."""

from dataclasses import replace

import pytest

from pivot.graph.mapping import KeyMapping
from pivot.objects.keys import GroupKind, Key, key_of
from pivot.providers import load_rules
from pivot.providers.model import Kind, Provider
from pivot.providers.references import Ref
from pivot.sandbox.fleet import metal3_fleet
from tests.graph.memory import (
    CORE,
    HIERARCHY,
    MOVE,
    WIDGETS,
    fates_of,
    find,
    found,
    named,
    own,
    plan_of,
    stored,
    thing,
)
from tests.graph.replay import converged

INFRA = "infrastructure.cluster.x-k8s.io/v1beta2"


def cluster(name="a", **fields):
    status = {"initialization": {"infrastructureProvisioned": True}}
    status["conditions"] = [{"type": "ControlPlaneInitialized", "status": "True"}]
    return thing("Cluster", name, api=CORE, status=status, **fields)


def having(fates, fate):
    return {name for name, value in named(fates).items() if value == fate}


@pytest.mark.parametrize("ownership", ["owner", "consumer"])
def test_a_fleet_moves_whole_without_any_label(ownership):
    fleet = metal3_fleet("fleet", 2, 2, 1, ownership)
    for obj in fleet:
        obj["metadata"].pop("labels", None)
        if obj["kind"] == "HardwareData" or obj["metadata"]["name"].endswith("-bmc"):
            del obj["metadata"]["ownerReferences"]
    plan = plan_of([*fleet, thing("Secret", "unrelated"), thing("Secret", "cluster-0-notes")])

    assert having(plan.fates, "stay") == {"Secret/unrelated", "Secret/cluster-0-notes"}
    assert len(having(plan.fates, "move")) == len(fleet)
    assert found(plan) == set()


@pytest.mark.parametrize(
    "suffix", ["kubeconfig", "ca", "etcd", "sa", "proxy", "apiserver-etcd-client"]
)
def test_a_secret_is_tied_to_its_cluster_by_name(suffix):
    fates = fates_of([cluster(), thing("Secret", f"a-{suffix}"), thing("Secret", f"b-{suffix}")])
    assert having(fates, "move") == {"Cluster/a", f"Secret/a-{suffix}"}


@pytest.mark.parametrize("label", [MOVE, HIERARCHY])
@pytest.mark.parametrize("on_crd", [True, False])
def test_a_label_makes_a_root(label, on_crd):
    root = thing("Rack", "r", labels=None if on_crd else {label: ""})
    objects = [root, thing("Widget", "part", root), thing("Widget", "other")]
    fates = fates_of(objects, crd_labels={"Rack": {label: ""}} if on_crd else {})
    assert having(fates, "move") == {"Rack/r", "Widget/part"}
    assert fates.why(key_of(root)) == f"it has the label {label}"


def test_classes_and_resource_sets_are_roots_unless_clusters_are_named():
    reference = {"templateRef": {"apiVersion": INFRA, "kind": "XTemplate", "name": "t"}}
    resources = {"resources": [{"kind": "ConfigMap", "name": "cni"}]}
    objects = [
        cluster(),
        thing("ClusterClass", "c", api=CORE, spec={"infrastructure": reference}),
        thing("XTemplate", "t", api=INFRA),
        thing("ClusterResourceSet", "s", api=f"addons.{CORE}", spec=resources),
        thing("ConfigMap", "cni"),
    ]
    assert having(fates_of(objects), "stay") == set()
    assert having(fates_of(objects, clusters=("a",)), "move") == {"Cluster/a"}


def test_a_global_object_and_its_secret_are_copied_and_kept():
    identity = thing("Identity", "i", namespace="", labels={HIERARCHY: ""})
    objects = [cluster(), identity, thing("Secret", "s", identity, namespace="provider")]
    assert having(fates_of(objects), "copy") == {"Identity/i", "Secret/s"}


def test_any_moving_owner_takes_an_object_along_and_what_is_cut_is_reported():
    a, outsider = cluster(), thing("Widget", "outsider")
    orphan = thing("Widget", "orphan", a, thing("Widget", "gone"))
    plan = plan_of(
        [a, outsider, orphan, thing("Widget", "w", outsider, a), thing("Service", "s", a)]
    )

    assert having(plan.fates, "stay") == {"Widget/outsider", "Service/s"}
    assert found(plan) == {
        ("owner-stays", "Widget/w"),
        ("owner-stays", "Widget/orphan"),
        ("dependent-stays", "Service/s"),
    }


def test_two_groups_may_share_a_kind_name():
    a = cluster()
    ours, theirs = thing("Widget", "w", a), thing("Widget", "w", api="example.org/v1")
    fates = fates_of([a, ours, theirs, thing("Cluster", "a", api="postgres.example.com/v1")])
    assert fates.having("move") == sorted([key_of(a), key_of(ours)])


@pytest.mark.parametrize("ownership", ["owner", "consumer"])
@pytest.mark.parametrize(
    ("selection", "going"),
    [
        ({"clusters": ("cluster-1",)}, ("cluster-1",)),
        ({"clusters": ("cluster-1",), "spares": True}, ("cluster-1", "spare")),
        ({"selector": "cluster.x-k8s.io/cluster-name=cluster-0"}, ("cluster-0",)),
        (
            {"clusters": ("cluster-0",), "include": ("BareMetalHost/spare-1",)},
            ("cluster-0", "spare-1"),
        ),
        ({"clusters": ("cluster-0",), "include": ("BareMetalHost/cluster-1-*",)}, ("cluster-0",)),
        ({"exclude": ("Cluster/cluster-0", "BareMetalHost/spare-0")}, ("cluster-1", "spare-1")),
        (
            {"skipped": frozenset({Key("cluster.x-k8s.io", "Cluster", "fleet", "cluster-0")})},
            ("cluster-1", "spare"),
        ),
    ],
)
def test_a_selection_takes_whole_clusters_and_hosts(ownership, selection, going):
    fates = fates_of(metal3_fleet("fleet", 2, 2, 2, ownership), **selection)
    assert fates.of == {key: "move" if key.name.startswith(going) else "stay" for key in fates.of}


@pytest.mark.parametrize(("namespaces", "going"), [(("a", "c"), {"a", "c"}), ((), {"a", "b", "c"})])
def test_several_namespaces_or_all(namespaces, going):
    fates = fates_of([obj for name in "abc" for obj in metal3_fleet(name, 1, 1, 1)], namespaces)
    assert fates.of == {key: "move" if key.namespace in going else "stay" for key in fates.of}


def test_a_class_is_kept_for_a_cluster_in_another_namespace():
    topology = {"topology": {"classRef": {"name": "c", "namespace": "fleet"}}}
    cluster_class = thing("ClusterClass", "c", api=CORE)
    objects = [cluster(), cluster("b", namespace="other", spec=topology), cluster_class]
    fates = fates_of([*objects, thing("XTemplate", "t", cluster_class, api=INFRA)])
    assert having(fates, "copy") == {"ClusterClass/c", "XTemplate/t"}
    assert fates.why(key_of(cluster_class)) == "Cluster/other/b stays and needs it"


def test_a_shared_identity_is_kept_and_then_adopted_with_both_owners():
    a, b = cluster("a"), cluster("b")
    uses = {"identityRef": {"apiVersion": WIDGETS, "kind": "XIdentity", "name": "i"}}
    identity = thing("XIdentity", "i", a, b)
    parts = [thing("XCluster", c["metadata"]["name"], c, api=INFRA, spec=uses) for c in (a, b)]
    objects = stored([a, b, identity, *parts])
    first = plan_of(objects, clusters=("a",), run="first")
    assert having(first.fates, "copy") == {"XIdentity/i"}
    target = converged(first)

    rest = {key: obj for key, obj in objects.items() if key.name != "a"}
    second = plan_of(rest, target=target, run="second")

    assert second.blocking == []
    owners = converged(second)[key_of(identity)]["metadata"]["ownerReferences"]
    assert [ref["name"] for ref in owners] == ["a", "b"]
    # A namesake that no move made is somebody else's.
    target[key_of(identity)]["metadata"]["managedFields"] = []
    assert ("already-on-target", "XIdentity/i") in found(plan_of(rest, target=target, run="second"))


def test_a_pool_that_both_clusters_use_refuses_the_move():
    fleet = metal3_fleet("fleet", 2, 1, 0)
    find(fleet, "IPClaim", "cluster-1-data-0-cluster-1-pool")["spec"]["pool"]["name"] = (
        "cluster-0-pool"
    )
    plan = plan_of(fleet, clusters=("cluster-0",))
    assert ("live-on-both-sides", "IPPool/cluster-0-pool") in found(plan)


def test_a_host_that_is_cut_off_from_its_cluster_keeps_what_it_needs():
    fleet = metal3_fleet("fleet", 1, 1, 1, "consumer")
    host = find(fleet, "BareMetalHost", "cluster-0-host-0")
    del host["metadata"]["labels"]
    host["spec"]["bmc"]["credentialsName"] = "spare-0-bmc"
    fates = named(fates_of(fleet, exclude=("Metal3Machine",)))
    assert (fates["BareMetalHost/cluster-0-host-0"], fates["Secret/spare-0-bmc"]) == (
        "stay",
        "copy",
    )


def test_a_finished_job_is_never_copied():
    job = GroupKind("widgets.example.com", "Job")
    kinds = {
        job: Kind(one_shot=True),
        job._replace(kind="Widget"): Kind(refs=(Ref("spec.job", job),)),
    }
    rules = load_rules([Provider(name="jobs", kinds=kinds)])
    a, b = cluster("a"), cluster("b")
    objects = [a, b, thing("Job", "own", a), thing("Job", "shared", a, b)]
    fates = named(fates_of(objects, rules=rules, clusters=("a",)))
    assert (fates["Job/own"], fates["Job/shared"]) == ("drop", "stay")


@pytest.mark.parametrize(
    ("options", "check"),
    [
        ({"clusters": ("cluster-0", "clustr-1")}, "cluster-not-found"),
        ({"selector": "env=prd", "spares": True}, "cluster-not-found"),
        ({"namespaces": ("fleet", "flet")}, "pattern-unused"),
        ({"include": ("Secret/nope",)}, "pattern-unused"),
        ({"exclude": ("Secrt",)}, "pattern-unused"),
        ({"mapping": KeyMapping({"flet": "new"})}, "pattern-unused"),
    ],
)
def test_a_mistyped_flag_is_an_error_even_if_something_else_would_move(options, check):
    plan = plan_of(metal3_fleet("fleet", 1, 1, 1), **options)
    assert plan.fates.having("move")
    assert [finding.check.id for finding in plan.blocking] == [check]


def test_a_cluster_that_an_earlier_run_took_is_no_typo():
    target = converged(plan_of([cluster("a")], run="first"))
    assert found(plan_of([cluster("b")], target=target, clusters=("a", "b"))) == set()


def test_a_rename_rewrites_known_references_and_reports_the_rest():
    template = {"apiVersion": INFRA, "kind": "XTemplate", "name": "t", "namespace": "fleet"}
    health = {"machineHealthCheck": {"remediationTemplate": template}}
    topology = {"controlPlane": health, "workers": {"machineDeployments": [health]}}
    a = cluster(spec={"topology": {**topology, "class": "c", "classNamespace": "fleet"}})
    widget = thing("Widget", "w", a, spec={"peer": {"namespace": "fleet"}, "colour": "fleet"})
    own(widget, widget)
    mapping = KeyMapping({"fleet": "new"})
    plan = plan_of([a, widget], mapping=mapping)

    assert "fleet" not in str(mapping.apply(a, plan.copies.rules))
    left = [f.message for f in plan.findings if f.check.id == "namespace-left-over"]
    assert left == ["spec.peer.namespace still names the old namespace fleet"]
    merged = replace(mapping, namespaces={"fleet": "new", "other": "new"})
    both = plan_of([cluster(), cluster(namespace="other")], (), mapping=merged)
    assert found(both) == {("name-collision", "Cluster/a")}
