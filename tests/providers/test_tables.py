"""What the providers' tables make of their fleets, with no server."""

import pytest

from pivot.graph.mapping import KeyMapping
from pivot.objects import paths
from pivot.objects.keys import key_of
from pivot.plan.ordering import order
from pivot.sandbox.parts import local, owner
from tests.graph.memory import HIERARCHY, MOVE, RULES, fates_of, found, named, plan_of, stored
from tests.providers import fleets
from tests.providers.fleets import HOSTED, INFRA, MOVABLE, ORC, READY, credentials, make

NS = "fleet"


def by_name(builder):
    return builder.__name__


def fates(objects, *namespaces, **selection):
    return named(fates_of(objects, *namespaces, **selection))


def creation(fleet):
    """For each kind, the kinds that must be whole before it is created."""
    decided = fates_of(fleet.everything)
    whole = order(decided.graph, decided.carried, decided.anchors).after_whole
    return {key.kind: {each.kind for each in earlier} for key, earlier in whole.items()}


def copy_of(fleet, kind, name=None, **options):
    plan = plan_of(fleet.everything, **options)
    return plan.copies.wanted(plan.copies.mapping.key(key_of(fleet.one(kind, name))))


@pytest.mark.parametrize("builder", MOVABLE, ids=by_name)
def test_each_object_has_its_fate_and_nothing_is_found(builder):
    fleet = builder(NS)
    plan = plan_of(fleet.everything)
    lists = {"move": fleet.objects, "copy": fleet.copied, "stay": fleet.stays}
    assert plan.fates.of == {key_of(o): fate for fate, each in lists.items() for o in each}
    assert found(plan) == fleet.warnings
    assert {key.kind for key in plan.fates.unstoppable} == set(fleet.unstoppable)
    assert {key.kind for key in plan.fates.carried if RULES.kind(key).pause} == {
        "Cluster",
        *fleet.annotated,
    }


@pytest.mark.parametrize("builder", MOVABLE, ids=by_name)
def test_a_renamed_namespace_is_left_in_no_field(builder):
    plan = plan_of(builder(NS).everything, mapping=KeyMapping({NS: "new"}))
    assert [f.message for f in plan.findings if f.check.id == "namespace-left-over"] == []


@pytest.mark.parametrize("builder", HOSTED, ids=by_name)
def test_a_hosted_control_plane_is_refused_unless_its_cluster_stays(builder):
    objects = builder(NS).everything
    plan = plan_of(objects)
    assert found(plan) == {("no-safe-move", name) for name in HOSTED[builder]}
    assert not any(each.check.overridable for each in plan.findings)
    assert found(plan_of(objects, exclude=("Cluster.cluster.x-k8s.io/hosted",))) == set()


@pytest.mark.parametrize(
    ("builder", "kind", "path", "value"),
    [
        (fleets.helm, "HelmReleaseProxy", "status.conditions", []),
        (fleets.openstack, "Image", "status.id", None),
        (fleets.vsphere, "VSphereVM", "spec.biosUUID", None),
        (fleets.vsphere, "VSphereVM", "status.taskRef", "task-1"),
        (fleets.hetzner, "HetznerBareMetalHost", "spec.status.provisioningState", "deprovisioning"),
        (fleets.proxmox, "ProxmoxMachine", "status.taskRef", "UPID:1"),
    ],
)
def test_what_is_in_mid_change_is_refused(builder, kind, path, value):
    fleet = builder(NS)
    body = fleet.one(kind)
    body.update(paths.put(body, paths.parse(path), value))
    assert found(plan_of(fleet.everything)) == {("not-ready", f"{kind}/{key_of(body).name}")}


def test_a_chart_is_shared_by_its_clusters_and_each_release_goes_with_its_own():
    plan = plan_of(fleets.helm(NS, ("a", "b")).everything, clusters=("a",))
    helm = {name: fate for name, fate in named(plan.fates).items() if name.startswith("Helm")}
    assert helm == {
        "HelmChartProxy/cni": "copy",
        "HelmReleaseProxy/cni-a": "move",
        "HelmReleaseProxy/cni-b": "stay",
    }
    assert not plan.blocking


def test_a_release_waits_for_its_clusters_status_and_is_no_copy_until_it_is_installed():
    fleet = fleets.helm(NS)
    assert "Cluster" in creation(fleet)["HelmReleaseProxy"]
    del fleet.one("HelmReleaseProxy")["status"]["revision"]
    assert {key.kind for key in fates_of(fleet.everything).unstoppable} == {"HelmReleaseProxy"}


def test_an_openstack_identity_is_told_from_a_secret_by_its_type():
    fleet = fleets.openstack(NS)
    namesake = credentials(NS, NS)
    assert fates_of([*fleet.everything, namesake]).of[key_of(namesake)] == "stay"


def test_a_floating_pool_comes_after_its_addresses_and_is_not_taken_from_a_claim():
    fleet = fleets.openstack(NS)
    assert {"IPAddress", "IPAddressClaim"} <= creation(fleet)["OpenStackFloatingIPPool"]
    at = fleet.one("IPAddressClaim")["spec"]["poolRef"]
    claim = make("ipam.cluster.x-k8s.io/v1beta2", "IPAddressClaim", NS, "other", poolRef=at)
    assert found(plan_of([*fleet.everything, claim])) == {
        ("still-in-use", "OpenStackFloatingIPPool/public")
    }


def test_a_server_of_no_cluster_is_unstoppable():
    server = fleets.openstack(NS).one("OpenStackServer")
    assert RULES.control(server) == "through-anchor"
    del server["metadata"]["labels"]
    assert RULES.control(server) == "unstoppable"


def test_orc_objects_keep_what_they_use_and_move_only_if_the_user_insists():
    fleet = fleets.openstack(NS)
    resource = {"imageRef": "node", "keypairRef": "key", "userData": {"secretRef": "orc"}}
    pair = make(ORC, "KeyPair", NS, "key", managementPolicy="unmanaged")
    objects = [*fleet.everything, make(ORC, "Server", NS, "vm", resource=resource), pair]
    assert found(plan_of(objects)) == {("still-in-use", "Image/node")}
    plan = plan_of(objects, include=("Server/vm",))
    assert found(plan) == {("may-be-created-again", "Server/vm")}
    assert named(plan.fates)["KeyPair/key"] == "move"


@pytest.mark.parametrize(
    ("policy", "findings"),
    [("managed", {("live-on-both-sides", "Image/node")}), ("unmanaged", set())],
)
def test_only_an_unmanaged_image_may_serve_both_clusters(policy, findings):
    fleet, other = fleets.openstack(NS), fleets.plain(NS, "other")
    fleet.one("Image")["spec"]["managementPolicy"] = policy
    image = {"imageRef": {"name": "node"}}
    other.add_machine(make(f"{INFRA}/v1beta2", "OpenStackMachine", NS, "o", image=image))
    assert found(plan_of([*fleet.everything, *other.objects], clusters=("c",))) == findings


@pytest.mark.parametrize(
    ("selector", "zones"),
    [
        (None, set()),
        ({}, {NS, f"{NS}-label"}),
        (
            {"matchExpressions": [{"key": "site", "operator": "NotIn", "values": [NS]}]},
            {f"{NS}-label"},
        ),
    ],
)
def test_zones_go_by_selector_and_server(selector, zones):
    fleet = fleets.vsphere(NS)
    fleet.one("VSphereCluster")["spec"]["failureDomainSelector"] = selector
    carried = fates_of(fleet.everything).carried
    assert {key.name for key in carried if key.kind == "VSphereDeploymentZone"} == zones


def test_a_changed_selector_is_a_new_graph():
    fleet = fleets.vsphere(NS)
    graph = fates_of(fleet.everything).graph
    changed = fleets.vsphere(NS)
    changed.one("VSphereCluster")["spec"]["failureDomainSelector"] = {}
    assert graph.refilled(stored(fleet.everything))
    assert graph.refilled(stored(changed.everything)) is None


def test_an_identitys_secret_in_another_namespace_is_found_by_its_owner_or_reported():
    fleet = fleets.aws(NS)
    identity, metadata = fleet.one("AWSClusterStaticIdentity"), fleet.copied[-1]["metadata"]
    metadata["namespace"] = "elsewhere"
    assert found(plan_of(fleet.everything)) == {("reference-missing", f"{identity['kind']}/{NS}")}
    metadata["ownerReferences"] = [owner(identity)]
    plan = plan_of(fleet.everything)
    assert (found(plan), named(plan.fates)[f"Secret/{NS}"]) == (set(), "copy")


@pytest.mark.parametrize(
    ("oidc", "findings"),
    [("Managed", {("no-safe-move", "ROSARoleConfig/r")}), ("Unmanaged", set())],
)
def test_rosa_takes_its_network_and_roles_unless_only_status_names_their_oidc(oidc, findings):
    api, workload = f"{INFRA}/v1beta2", fleets.plain(NS)
    refs = {"rosaNetworkRef": {"name": "n"}, "rosaRoleConfigRef": {"name": "r"}}
    group = f"{fleets.CONTROL_PLANE}/v1beta2"
    fleets.run_by(workload, make(group, "ROSAControlPlane", NS, "c", fleets.INITIALIZED, **refs))
    network = make(api, "ROSANetwork", NS, "n", READY)
    roles = make(api, "ROSARoleConfig", NS, "r", oidcProviderType=oidc)
    plan = plan_of([*workload.objects, network, roles])
    assert found(plan) == findings
    assert plan.fates.unstoppable == {key_of(network), key_of(roles)}


@pytest.mark.parametrize(
    ("builder", "kind"),
    [(fleets.hetzner, "HetznerBareMetalHost"), (fleets.k0smotron, "PooledRemoteMachine")],
)
def test_a_spare_stays_with_a_narrowed_move_unless_it_is_asked_for(builder, kind):
    objects = builder(NS).everything
    narrowed = fates(objects, clusters=("c",))
    assert (narrowed[f"{kind}/used"], narrowed[f"{kind}/spare"]) == ("move", "stay")
    assert fates(objects, clusters=("c",), spares=True)[f"{kind}/spare"] == "move"


def test_a_hetzner_host_finds_its_key_under_the_new_namespace():
    options = {"mapping": KeyMapping({NS: "new"})}
    host = copy_of(fleets.hetzner(NS), "HetznerBareMetalHost", "used", **options)
    assert paths.get(host, "spec.status.sshStatus.currentOS.credentials.namespace") == "new"


@pytest.mark.parametrize("seen", ["its Cluster", "its address", "only its claim"])
def test_a_global_pool_that_serves_another_namespace_is_refused(seen):
    fleet, other = fleets.ipam(NS), fleets.plain("other", "o")
    pool = fleet.one("GlobalInClusterIPPool", NS)
    claim = other.add_address(other.objects[1], pool, "127.0.1.9")
    theirs = {"its Cluster": other.objects, "its address": other.objects[-2:]}.get(seen, [claim])
    objects = [*fleet.everything, *theirs]
    assert ("live-on-both-sides", f"{pool['kind']}/{NS}") in found(plan_of(objects))
    if seen == "its Cluster":
        assert found(plan_of(objects, (NS, "other"))) == set()


def test_an_unused_global_pool_goes_only_with_every_namespace_or_by_name():
    objects, name = fleets.ipam(NS).everything, f"GlobalInClusterIPPool/{NS}-unused"
    labels = {"crd_labels": {"GlobalInClusterIPPool": {HIERARCHY: ""}}}
    assert fates(objects, **labels)[name] == "stay"
    assert fates(objects, (), **labels)[name] == "move"
    assert fates(objects, include=(name,), **labels)[name] == "move"


def test_a_server_never_exists_without_its_binding_and_a_spare_stays():
    fleet = fleets.sidero(NS)
    assert "ServerBinding" in creation(fleet)["Server"]
    labels = {"Server": {MOVE: ""}}
    assert fates(fleet.everything, (), crd_labels=labels)[f"Server/{NS}-spare"] == "stay"


@pytest.mark.parametrize("users_pause", [None, False, True])
def test_turtles_is_held_off_for_exactly_as_long_as_pivots_pause(users_pause):
    cluster = paths.put(fleets.turtles(NS).one("Cluster"), ("spec", "paused"), users_pause)
    pause = RULES.of(cluster).pause
    assert not pause.is_paused(cluster)
    paused = pause.applied(cluster, "run")
    assert pause.is_paused(paused)
    assert "imported" in paused["metadata"]["annotations"]
    assert pause.without_pause(paused) == cluster
    assert "imported" not in pause.removed(paused)["metadata"]["annotations"]


def test_a_users_own_imported_survives_and_other_clusters_get_none():
    cluster, other = fleets.turtles(NS).one("Cluster"), fleets.plain(NS).cluster
    cluster["metadata"]["annotations"] = {"imported": "true"}
    pause = RULES.of(cluster).pause
    assert pause.without_pause(pause.applied(cluster, "run")) == cluster
    assert "imported" not in pause.applied(other, "run")["metadata"]["annotations"]
    other["metadata"]["labels"]["cluster-api.cattle.io/rancher-auto-import"] = "true"
    assert "imported" in pause.applied(other, "run")["metadata"]["annotations"]


def test_a_pool_that_only_a_template_names_goes_too():
    fleet, api = fleets.vsphere(NS), f"{INFRA}/v1beta2"
    pool = fleets.pool_of("GlobalInClusterIPPool", "", "later")
    device = {"addressesFromPools": [local(fleets.IPAM, pool["kind"], "later")]}
    spec = {"spec": {"network": {"devices": [device]}}}
    template = make(api, "VSphereMachineTemplate", NS, "t", template=spec)
    template["metadata"]["ownerReferences"] = [owner(fleet.one("Cluster"))]
    assert fates([*fleet.everything, template, pool])["GlobalInClusterIPPool/later"] == "move"
