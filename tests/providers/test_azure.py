"""CAPZ and ASO: no cloud resource is ever exposed to a delete, and the user's policy survives."""

import copy
import random
from functools import partial

import pytest

from pivot.objects import marks
from pivot.objects.keys import NAMESPACE, key_of
from pivot.providers import load_rules
from pivot.providers.azure import PROVIDER
from pivot.providers.scene import Look, Scene
from pivot.sandbox import crds
from pivot.sandbox.api import address, wait_for
from pivot.sandbox.parts import build, owner
from pivot.sandbox.seeding import seed
from pivot.sandbox.systems import Size, azure
from pivot.sandbox.systems.azure import ASO_KINDS, CAPZ_KINDS, POLICY
from pivot.sandbox.workloads import Workload
from tests.providers.kinds import INFRA, annotate, annotations, named, reconciling, serve, warnings
from tests.support.commands import between, pivot
from tests.support.dumps import assert_arrived, assert_unchanged, dump
from tests.support.history import History
from tests.support.planes import SHARED_CRDS, has_real_schemas
from tests.support.promises import PAUSING, THROUGH_CLUSTER, OwnPause, assert_promises
from tests.support.standbys import Sites

STORED = "sigs.k8s.io/cluster-api-provider-azure-pre-pause-reconcile-policy"
OPERATOR = "serviceoperator.azure.com/operator-namespace"
OWNER_UID = "serviceoperator.azure.com/owner-uid"
BLOCK = "clusterctl.cluster.x-k8s.io/block-move"
CLUSTER = ("cluster.x-k8s.io/v1beta2", "Cluster")
USERS = {
    ("ResourceGroup", "cluster-0"): "manage",
    ("VirtualNetwork", "cluster-0"): "skip",
    ("VirtualNetworksSubnet", "cluster-0"): None,
    ("ResourceGroup", "cluster-0-old"): "detach-on-delete",
}


class Skip(OwnPause):
    def holds(self, body):
        return annotations(body).get(POLICY) == "skip"


AZURE = (
    PAUSING
    | {(version.partition("/")[0], kind): Skip(POLICY) for kind, version in ASO_KINDS.items()}
    | {(INFRA, kind): THROUGH_CLUSTER for kind in CAPZ_KINDS if "Identity" not in kind}
)


@pytest.fixture(scope="module")
def pair(planes):
    if has_real_schemas():
        real = crds.real([SHARED_CRDS / "capz", SHARED_CRDS / "aso"])
        serve(planes, [c for c in real if c["spec"]["names"]["kind"] in (*CAPZ_KINDS, *ASO_KINDS)])
    else:
        serve(planes, azure.provider_crds())
    return planes


def everything(plane, namespace):
    return dump(plane, namespace, [(azure.INFRA, kind) for kind in CAPZ_KINDS])


def resources(plane, namespace):
    return [o for kind, at in ASO_KINDS.items() for o in plane.api.list(at, kind, namespace)]


def policies(plane, namespace):
    """Only once no pause is left on any. CAPZ puts back "" for none, which ASO reads alike."""
    found = resources(plane, namespace)
    if any(STORED in annotations(o) or marks.PAUSE in annotations(o) for o in found):
        return None
    return {(o["kind"], o["metadata"]["name"]): annotations(o).get(POLICY) or None for o in found}


def capz(plane, namespace, kind="AzureCluster"):
    """One round of what CAPZ's reconcilers do, going by their source."""
    api = plane.api
    for infra in api.list(azure.INFRA, kind, namespace):
        paused = api.get(*CLUSTER, namespace, infra["metadata"]["name"])["spec"].get("paused")
        if not paused and BLOCK not in annotations(infra):
            annotate(plane, infra, {BLOCK: "true"})
        (apply_embedded if "ASO" in kind else store_or_restore)(plane, infra, paused)
        if paused and BLOCK in annotations(infra):
            annotate(plane, infra, {BLOCK: None})


def store_or_restore(plane, infra, paused):
    for resource in resources(plane, infra["metadata"]["namespace"]):
        present = annotations(resource)
        if not any(o.get("controller") for o in resource["metadata"].get("ownerReferences", ())):
            continue
        if paused and STORED not in present:
            annotate(plane, resource, {STORED: present.get(POLICY, ""), POLICY: "skip"})
        elif not paused and STORED in present and resource.get("status"):
            annotate(plane, resource, {STORED: None, POLICY: present[STORED]})


def apply_embedded(plane, infra, paused):
    for body in copy.deepcopy(infra["spec"]["resources"]):
        metadata = body["metadata"]
        metadata["namespace"] = infra["metadata"]["namespace"]
        if paused and (found := plane.api.find(*address(body))):
            # With a UID, the apply cannot create what was deleted since this look.
            metadata["uid"] = found["metadata"]["uid"]
            metadata["annotations"][POLICY] = "skip"
            plane.api.apply(body, "capz-manager")
        elif not paused:
            uid = {"uid": infra["metadata"]["uid"]}
            metadata["ownerReferences"] = [owner(infra, controller=True) | uid]
            plane.api.apply(body, "capz-manager", force="true")


def judge(history, users):
    """The promises, and that `skip` was never on record as a policy that it was not."""
    for event in history.events:
        if annotations(event.object).get(STORED) == "skip":
            assert users[event.key.kind, event.key.name] == "skip", event
    events = copy.deepcopy(history.events)
    for event in events:
        # These differ between the sides by design.
        for name in (STORED, OPERATOR):
            annotations(event.object).pop(name, None)
        event.object["metadata"].get("labels", {}).pop(OWNER_UID, None)
    assert_promises(events, pausing=AZURE, left=[("VirtualNetwork", "guest")])


@pytest.mark.thorough
def test_resources_go_by_owner_or_label_and_credentials_are_copied(pair, namespace):
    elsewhere = f"{namespace}-identities"
    seed(pair.source, azure.fleet(Size(namespace)))
    before, identities = everything(pair.source, namespace), everything(pair.source, elsewhere)

    plan = pivot("plan", *between(*pair, namespace), "-v", "1").expect(0).out
    with History(pair, [namespace, elsewhere]) as history:
        result = pivot("move", *between(*pair, namespace), "-o", "json").expect(0)

    judge(history, USERS)
    assert f"AzureClusterIdentity/{elsewhere}/principal" in plan
    assert f"Secret/{elsewhere}/principal" in plan
    assert warnings(result) == {("azure-resources-stay", None)}
    assert [f"ResourceGroup/{namespace}/brought"] in [f["details"] for f in result.json["findings"]]
    assert_arrived(before.without(("ResourceGroup", "brought")), everything(pair.target, namespace))
    assert policies(pair.target, namespace) == USERS
    assert {key.name for key in everything(pair.source, namespace)} == {"brought", "team"}
    assert_arrived(identities, everything(pair.target, elsewhere))
    assert_unchanged(identities, everything(pair.source, elsewhere))
    on_source = [e.object for e in history.events if e.side == "source" and e.type == "DELETED"]
    assert [annotations(o)[POLICY] for o in on_source if o["kind"] in ASO_KINDS] == ["skip"] * 4


@pytest.mark.thorough
@pytest.mark.parametrize("flags", [[], ["--no-stage"]])
def test_capz_on_both_sides_never_records_pivots_skip(pair, namespace, flags):
    fleet = azure.fleet(Size(namespace, machines=0))
    named(fleet, "ResourceGroup", "cluster-0")["metadata"]["annotations"][OPERATOR] = "capz-system"
    seed(pair.source, fleet)
    capz(pair.source, namespace)

    rounds = (partial(capz, plane, namespace) for plane in pair)
    with reconciling(*rounds), History(pair, namespace) as history:
        pivot("move", *between(*pair, namespace), *flags).expect(0)
        wait_for(lambda: policies(pair.target, namespace) == USERS, "the user's policies", 60)

    judge(history, USERS)
    assert not any(OPERATOR in annotations(o) for o in resources(pair.target, namespace))


def test_a_policy_that_capz_stored_for_the_users_own_pause_comes_back_with_it(pair, namespace):
    fleet = azure.fleet(Size(namespace, machines=0))
    named(fleet, "Cluster", "cluster-0")["spec"]["paused"] = True
    seed(pair.source, fleet)
    capz(pair.source, namespace)

    with History(pair, namespace) as history:
        pivot("move", *between(*pair, namespace)).expect(0)

    judge(history, USERS)
    group = annotations(named(resources(pair.target, namespace), "ResourceGroup", "cluster-0"))
    assert (group[POLICY], group[STORED]) == ("skip", "manage")
    pair.target.api.patch(*CLUSTER, namespace, "cluster-0", {"spec": {"paused": None}})
    capz(pair.target, namespace)
    assert policies(pair.target, namespace) == USERS


def test_a_rollback_deletes_copies_at_skip_and_gives_the_source_its_policies(pair, namespace):
    fleet = azure.fleet(Size(namespace, machines=0))
    seed(pair.source, fleet)
    # No CAPZ answers, so this stays and the move gives up in the freeze.
    annotate(pair.source, named(fleet, "AzureCluster", "cluster-0"), {BLOCK: "true"})
    before = everything(pair.source, namespace)

    with History(pair, namespace) as history:
        result = pivot("move", *between(*pair, namespace), "--pause-timeout", "1s")

    assert result.code and "move-blocked" in result.err
    judge(history, USERS)
    copies = [e for e in history.events if e.side == "target" and e.key.kind in ASO_KINDS]
    assert sum(e.type == "DELETED" for e in copies) == 4
    assert {annotations(e.object)[POLICY] for e in copies} == {"skip"}
    assert_unchanged(before, everything(pair.source, namespace))


@pytest.mark.thorough
def test_what_the_user_put_under_a_clusters_group_goes_only_when_asked_for(pair, namespace):
    fleet = azure.fleet(Size(namespace, machines=0))
    group = named(fleet, "ResourceGroup", "cluster-0")
    guest = azure.resource("VirtualNetwork", namespace, "guest", "team", group)
    stored = seed(pair.source, [*fleet, guest])
    label = {OWNER_UID: named(stored, "ResourceGroup", "cluster-0")["metadata"]["uid"]}
    pair.source.api.patch(*address(guest), {"metadata": {"labels": label}})
    flags = [*between(*pair, namespace), "-o", "json"]

    refused = pivot("plan", *flags).expect(3)
    assert refused.findings() == {("azure-owner-leaves", "VirtualNetwork/guest")}

    with History(pair, namespace) as history:
        moved = pivot("move", *flags, "--include", "VirtualNetwork/guest").expect(0)

    judge(history, USERS)
    assert warnings(moved) == {("azure-resources-stay", None)}
    new_uid = pair.target.api.get(*address(group))["metadata"]["uid"]
    assert pair.target.api.get(*address(guest))["metadata"]["labels"][OWNER_UID] == new_uid


def embedding(namespace, extra):
    group = azure.resource("ResourceGroup", namespace, "aks", "team", None)
    metadata = {"name": "aks", "annotations": annotations(group) | extra}
    body = {"apiVersion": group["apiVersion"], "kind": group["kind"], "spec": group["spec"]}
    infra = azure.capz(
        "AzureASOManagedCluster", namespace, "aks", resources=[body | {"metadata": metadata}]
    )
    return [*Workload(infra).objects, named(azure.fleet(Size(namespace)), "Secret", "team")]


def test_embedded_resources_go_although_capzs_pause_drops_their_owner(pair, namespace):
    seed(pair.source, embedding(namespace, {}))
    rounds = [partial(capz, plane, namespace, "AzureASOManagedCluster") for plane in pair]
    rounds[0]()
    users = {("ResourceGroup", "aks"): None}

    with reconciling(*rounds), History(pair, namespace) as history:
        pivot("move", *between(*pair, namespace)).expect(0)
        wait_for(lambda: policies(pair.target, namespace) == users, "the user's policy", 60)

    judge(history, users)
    (gone,) = (e for e in history.events if (e.type, e.key.kind) == ("DELETED", "ResourceGroup"))
    assert "ownerReferences" not in gone.object["metadata"]
    assert [key.name for key in everything(pair.source, namespace)] == ["team"]


def test_every_azure_hazard_is_named_at_once(pair, namespace):
    fleet = azure.fleet(Size(namespace))
    named(fleet, "AzureMachine", "cluster-0-machine-0")["status"]["longRunningOperationStates"] = [
        {"data": "d", "name": "vm", "serviceName": "vm", "type": "PUT"}
    ]
    ready = named(fleet, "ResourceGroup", "cluster-0")["status"]["conditions"][0]
    ready |= {"status": "False", "reason": "Reconciling"}
    identity = named(fleet, "AzureClusterIdentity", "principal")["spec"]
    identity["type"], _ = "WorkloadIdentity", identity.pop("clientSecret")
    seed(pair.source, [*fleet, *embedding(namespace, {POLICY: "detach-on-delete"})[:-1]])

    plan = pivot(
        "plan", *between(*pair, namespace), "--to-namespace", f"{namespace}-b", "-o", "json"
    )

    assert plan.expect(3).findings() == {
        ("azure-operation-in-progress", "AzureMachine/cluster-0-machine-0"),
        ("azure-operation-in-progress", "ResourceGroup/cluster-0"),
        ("azure-policy-blocks-pause", "AzureASOManagedCluster/aks"),
        ("azure-namespace-not-allowed", "AzureCluster/cluster-0"),
    }
    assert ("azure-identity-external", "AzureClusterIdentity/principal") in plan.findings("warning")


@pytest.mark.parametrize("policy", ["", "manage", "skip", "detach-on-delete"])
def test_the_policy_survives_any_order_of_pivots_and_capzs_writes(policy):
    first = azure.resource("ResourceGroup", "a", "b", "c", None, policy)
    pause, chance = load_rules().of(first).pause, random.Random(5)

    def capz_pauses(body):
        present = body["metadata"]["annotations"]
        if STORED not in present:
            present |= {STORED: present.get(POLICY, ""), POLICY: "skip"}
        return body

    def capz_resumes(body):
        present = body["metadata"]["annotations"]
        if STORED in present:
            present[POLICY] = present.pop(STORED)
        return body

    writes = [capz_pauses, capz_resumes, pause.without_pause, partial(pause.applied, run="run")]
    for _ in range(200):
        body = first
        for write in chance.choices(writes, k=8):
            body = write(copy.deepcopy(body))
            assert annotations(body).get(STORED, policy) == policy
        assert pause.is_paused(pause.applied(body, "run"))
        final = annotations(capz_resumes(copy.deepcopy(pause.without_pause(body))))
        assert final.get(POLICY, "") == policy
        assert marks.PAUSE not in final


@pytest.mark.parametrize(
    ("own", "source", "target", "refused"),
    [
        ({}, "skip", "", True),
        ({}, "detach-on-delete", "manage", True),
        ({}, "", "skip", True),
        ({}, None, "", True),
        ({POLICY: ""}, "skip", "", True),
        ({POLICY: "skip", STORED: ""}, "detach-on-delete", "", True),
        ({POLICY: "skip", STORED: "manage"}, "detach-on-delete", "", False),
        ({POLICY: "manage"}, "skip", "", False),
        ({}, "skip", "skip", False),
        ({}, "", "manage", False),
    ],
)
def test_a_resource_must_inherit_the_same_policy_on_the_target(own, source, target, refused):
    group = azure.resource("ResourceGroup", "old", "b", "c", None)
    annotations(group).update(own)
    scene = Scene(
        objects={key_of(group): group},
        clusters=(),
        target_key=lambda key: key._replace(namespace="new"),
    )
    for side, name, policy in (("source", "old", source), ("target", "new", target)):
        body = build("v1", "Namespace", "", name, annotations={POLICY: policy} if policy else {})
        if policy is not None:
            scene.answers[Look(side, NAMESPACE, "", name)] = {key_of(body): body}

    assert [each.key for each in PROVIDER.inspect(scene)] == [key_of(group)] * refused


def inheriting(pair, namespace):
    seed(pair.source, azure.fleet(Size(namespace, machines=0)))
    body = build("v1", "Namespace", "", namespace)
    annotate(pair.source, body, {POLICY: "detach-on-delete"})
    return body, Sites(*pair, namespace)


@pytest.mark.thorough
@pytest.mark.parametrize("restored", [False, True], ids=["synced", "restored"])
def test_no_command_lets_a_resource_lose_its_namespaces_policy(pair, namespace, tmp_path, restored):
    body, sites = inheriting(pair, namespace)
    pair.target.api.create(body)
    differs = ("azure-policy-differs", "VirtualNetworksSubnet/cluster-0")
    store = sites.snapshot(tmp_path) if restored else ()

    def copy():
        return pivot("restore", *sites.alone, *store).expect(0) if restored else sites.sync()

    assert sites.run("move", code=3).findings() == {differs}
    assert differs in copy().findings("warning")
    assert sites.run("failover", code=3).findings() == {differs}
    assert sites.lose_source(code=1).findings() == {("held-back", "Cluster/cluster-0")}
    assert {annotations(each)[POLICY] for each in resources(pair.target, namespace)} == {"skip"}

    annotate(pair.target, body, {POLICY: "detach-on-delete"})
    copy()
    sites.lose_source()
    assert policies(pair.target, namespace) == USERS


@pytest.mark.thorough
def test_a_namespace_that_pivot_creates_has_the_policy(pair, namespace):
    body, sites = inheriting(pair, namespace)

    sites.run("move")

    assert annotations(pair.target.api.get(*address(body)))[POLICY] == "detach-on-delete"
    assert policies(pair.target, namespace) == USERS
