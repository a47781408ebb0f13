"""Clusters that have a topology. The tests make the writes of Cluster API's controllers."""

import pytest

from pivot.objects.keys import key_of
from pivot.plan import content
from pivot.providers.model import Kind
from pivot.providers.rules import Rules
from pivot.providers.scene import Scene
from pivot.sandbox import workloads
from pivot.sandbox.api import address
from pivot.sandbox.parts import conditions
from pivot.sandbox.seeding import seed
from pivot.sandbox.systems import cluster_api
from tests.graph.memory import RULES, found, plan_of, stored
from tests.providers.kinds import named, serve
from tests.support.commands import between, pivot
from tests.support.dumps import assert_empty, dump
from tests.support.history import History
from tests.support.operators import CLUSTERS, reconcile_cluster
from tests.support.standbys import Sites, names, writes
from tests.support.webhooks import Webhook

READS_UID = ("class-reads-uid", "Cluster/classy")
ALLOW = ("--allow", "class-reads-uid")
TOPOLOGY, PROBE = "TopologyReconciled", "RemoteConnectionProbe"
BY_VARIABLE = {"variable": "builtin.cluster.uid"}


@pytest.fixture(scope="module")
def pair(planes):
    serve(planes, cluster_api.provider_crds())
    return planes


def patch(value_from, **more):
    selector = {
        "apiVersion": cluster_api.INFRA,
        "kind": "SandboxClusterTemplate",
        "matchResources": {"infrastructureCluster": True},
    }
    edit = {"op": "add", "path": "/spec/template/spec/tag", "valueFrom": value_from}
    return {"name": "tag", "definitions": [{"selector": selector, "jsonPatches": [edit]}], **more}


def fleet(namespace, *patches, contract="v1beta2"):
    """The Cluster `classy`, which has a class, and `plain`, which has none."""
    template = cluster_api.part("ClusterTemplate", namespace, "standard")
    shared = workloads.cluster_class(template, contract)
    if patches:
        shared[0]["spec"]["patches"] = list(patches)
    classy, plain = (
        workloads.Workload(cluster_api.part("Cluster", namespace, name), contract)
        for name in ("classy", "plain")
    )
    classy.use_class(shared[0])
    status = classy.cluster["status"]
    status["conditions"] += conditions(PROBE, TOPOLOGY, legacy=contract == "v1beta1")
    if contract == "v1beta2":
        status["deprecated"] = {"v1beta1": {"conditions": conditions(TOPOLOGY, legacy=True)}}
    return [*shared, *classy.objects, *plain.objects]


def reported(cluster, kind):
    return next((c["status"] for c in cluster["status"]["conditions"] if c["type"] == kind), None)


def report(api, cluster, kind, value, reason):
    """Sets one condition, in the older list too if that has it."""
    status, change = cluster["status"], {"status": value, "reason": reason}
    others = [each for each in status["conditions"] if each["type"] != kind]
    status["conditions"] = [*others, conditions(kind)[0] | change]
    for each in status.get("deprecated", {}).get("v1beta1", {}).get("conditions", ()):
        if each["type"] == kind:
            each |= change | {"severity": "Info"}
    api.put_status(cluster)


@pytest.mark.parametrize("contract", ["v1beta1", "v1beta2"])
@pytest.mark.parametrize(
    "reading",
    [
        patch(BY_VARIABLE),
        patch({"variable": "builtin.cluster"}),
        patch({"variable": "builtin"}),
        patch({"template": "id-{{ .builtin.cluster.uid | trunc 8 }}"}),
        patch({"template": "{{- range .disks }}{{ $.builtin.cluster.uid }}{{ end }}"}),
        patch({"template": '{{ index .builtin "cluster" "uid" }}'}),
        patch({"template": '{{ dig "builtin" "cluster" "uid" "" . }}'}),
        patch({"template": "{{ with .builtin.cluster }}\n{{ .uid }}{{ end }}"}),
        patch({"template": "{{ $c := .builtin.cluster }}{{ $c.uid }}"}),
        patch({"template": "{{ .builtin.cluster | toJson }}"}),
        patch({"template": "{{ .builtin.cluster }}"}),
        patch({"template": "{{ toYaml . }}"}),
        patch({"variable": "zone"}, enabledIf='{{ hasPrefix "a" .builtin.cluster.uid }}'),
    ],
)
def test_a_class_that_reads_the_uid_refuses_its_clusters_alone(reading, contract):
    plan = plan_of(fleet("fleet", reading, contract=contract))

    (finding,) = plan.blocking
    assert READS_UID in found(plan)
    assert "ClusterClass/fleet/standard" in finding.message
    assert "builtin.cluster.uid" in finding.message


@pytest.mark.parametrize(
    "sound",
    [
        patch({"variable": "builtin.cluster.name"}),
        patch({"variable": "uid"}),
        patch({"template": "uid: {{ .builtin.cluster.name }}-{{ .user.uid }}"}),
        patch({"template": "# not builtin.cluster.uid\n{{/* nor .builtin.cluster.uid */}}a"}),
        patch({"template": "{{ with .builtin.cluster }}{{ .name }}{{ end }}"}),
        patch({"template": '{{ if hasKey .builtin "controlPlane" }}{{ toJson .files }}{{ end }}'}),
        patch({"template": "{{ range .files }}{{ toJson . }}{{ end }}"}),
        patch({"template": "{{ toJson .builtin.cluster.network }}"}),
        {"name": "extension", "external": {"generatePatchesExtension": "generate.tags"}},
    ],
)
def test_a_class_that_does_not_read_the_uid_has_no_finding(sound):
    assert found(plan_of(fleet("fleet", sound))) == set()


@pytest.mark.parametrize(
    ("tagged", "pinned", "refused"),
    [(True, False, True), (True, True, False), (False, False, False)],
)
def test_an_external_patch_is_judged_by_what_it_wrote(tagged, pinned, refused):
    external = {"name": "extension", "external": {"generatePatchesExtension": "generate.tags"}}
    objects = stored(fleet("fleet", external))
    cluster = named(objects.values(), "Cluster", "classy")
    infra, uid = named(objects.values(), "SandboxCluster", "classy"), cluster["metadata"]["uid"]
    infra["metadata"]["labels"]["topology.cluster.x-k8s.io/owned"] = ""
    infra["spec"]["tag"] = f"id-{uid}" if tagged else "id"
    if pinned:
        cluster["spec"]["topology"]["variables"] = [{"name": "id", "value": uid}]
    scene = Scene(objects=objects, clusters=(), target_key=lambda key: key)

    findings = [each for p in RULES.providers if p.inspect for each in p.inspect(scene)]

    expected = [("class-reads-uid", key_of(cluster))] if refused else []
    assert [(each.check.id, each.key) for each in findings] == expected


def test_a_journal_of_the_first_release_still_knows_its_cluster():
    cluster = named(stored(fleet("fleet")).values(), "Cluster", "classy")
    # That release compared all of a Cluster's conditions but Paused.
    then = Rules(RULES.providers)
    then.of = lambda _: Kind(secret_fields=RULES.of(cluster).secret_fields)
    journalled = content.digest(cluster, then)

    assert journalled != content.digest(cluster, RULES)
    assert content.has_digest(cluster, journalled, RULES)
    assert not content.has_digest(cluster | {"spec": {}}, journalled, RULES)


@pytest.mark.thorough
def test_a_standby_comes_to_rest_beside_the_topology_controller(pair, namespace):
    seed(pair.source, fleet(namespace))
    sites, at = Sites(*pair, namespace), (*CLUSTERS, namespace, "classy")
    api = pair.target.api
    reconcile_cluster(pair.source.api, pair.source.api.get(*at))
    sites.sync()
    reconcile_cluster(api, api.get(*at))
    report(api, api.get(*at), TOPOLOGY, "False", "ReconcilePaused")

    with History(pair, namespace) as history:
        assert not any(sites.sync().json["written"].values())
    assert writes(history, "target") == []

    pair.source.api.patch(*at, {"status": {"phase": "Failed"}}, subresource="status")
    sites.sync()
    copy = api.get(*at)
    assert copy["status"]["phase"] == "Failed"
    assert (reported(copy, "Paused"), reported(copy, TOPOLOGY)) == ("True", "False")
    assert copy["status"]["deprecated"]["v1beta1"]["conditions"][0]["status"] == "False"


@pytest.mark.thorough
@pytest.mark.parametrize("restored", [False, True], ids=["synced", "restored"])
def test_no_command_unpauses_a_copy_whose_class_reads_the_uid(pair, namespace, tmp_path, restored):
    seed(pair.source, fleet(namespace, patch(BY_VARIABLE)))
    sites = Sites(*pair, namespace)

    assert sites.run("move", code=3).findings() == {READS_UID}
    assert_empty(dump(pair.target, namespace))
    if restored:
        store = sites.snapshot(tmp_path)[:2]
        source = ("--kubeconfig", pair.source.kubeconfig, "-n", namespace, "-o", "json")
        taken = pivot("snapshot", *source, *store, "--no-encryption").expect(0)
        assert READS_UID in taken.findings("warning")
        assert taken.json["unsettled"] == []
        synced = pivot("restore", *sites.alone, *store).expect(0)
    else:
        synced = sites.sync()
        assert sites.run("failover", code=3).findings() == {READS_UID}
    assert READS_UID in synced.findings("warning")
    assert names(unit for unit in synced.json["units"] if unit["unsettled"]) == {"classy"}

    (held,) = sites.lose_source(code=1).json["heldBack"]
    assert "builtin.cluster.uid" in held["reason"] and "mid-change" not in held["reason"]
    assert sites.release("--allow", "nodes-differ", code=3).findings() == {READS_UID}
    assert sites.running(pair.target) == {"plain"}
    if restored:
        sites.lose_source(*ALLOW)
    else:
        sites.release("--allow", "nodes-differ", *ALLOW)
    assert sites.running(pair.target) == {"plain", "classy"}


@pytest.mark.thorough
def test_a_sound_move_of_a_class_prints_no_warning(pair, namespace):
    seed(pair.source, fleet(namespace, patch({"variable": "builtin.cluster.name"})))
    flags, strangers = between(*pair, namespace), []

    def protect_class(call):
        if users := strangers or pair.source.api.find(*CLUSTERS, namespace, "classy"):
            listed = ", ".join([f"{namespace}/classy", *strangers])
            return (
                users and f"ClusterClass cannot be deleted, as it is used by Cluster(s): {listed}"
            )
        return None

    def miss_class(call):
        where = call.object["metadata"]["namespace"]
        if call.name == "classy" and not pair.target.api.list(CLUSTERS[0], "ClusterClass", where):
            call.warnings.append("Cluster refers to a ClusterClass that does not exist.")

    creates = {"operations": ["CREATE"], "resources": ["clusters"]}
    deletes = {"operations": ["DELETE"], "resources": ["clusterclasses"]}
    with (
        Webhook(pair.source, namespace, protect_class, **deletes),
        Webhook(pair.target, "default", miss_class, **creates) as elsewhere,
        Webhook(pair.target, namespace, miss_class, **creates) as at_home,
    ):
        strangers.append("unseen/other")
        doubted = pivot("plan", *flags, "-o", "json").expect(0)
        strangers.clear()
        pair.target.api.ensure_namespace(namespace)
        moved = pivot("move", *flags, "-o", "json").expect(0)

    assert ("delete-unconfirmed", "ClusterClass/standard") in doubted.findings("warning")
    assert all(any(call.warnings for call in hook.calls) for hook in (elsewhere, at_home))
    assert moved.findings("warning") <= {("no-controllers", None)}
    assert "warns" not in doubted.err + moved.err


@pytest.mark.thorough
@pytest.mark.parametrize("how", ["move", "failover", "source-down"])
def test_health_needs_the_targets_own_probe_of_the_workload_cluster(pair, namespace, how):
    objects = [each for each in fleet(namespace) if "plain" not in each["metadata"]["name"]]
    cluster = named(seed(pair.source, objects), "Cluster", "classy")
    sites, api, at = Sites(*pair, namespace), pair.target.api, address(cluster)
    if how != "move":
        sites.sync()

    def wait(code):
        if how == "source-down":
            return sites.lose_source("--wait-healthy", "1s", code=code)
        return sites.run(how, "--wait-healthy", "1s", code=code)

    wait(1)
    # The controller leaves a condition that is there alone, until five probes have failed.
    assert reported(api.get(*at), PROBE) is None
    reconcile_cluster(api, api.get(*at))
    report(api, api.get(*at), PROBE, "False", "ProbeFailed")
    unreachable = wait(1)
    assert unreachable.findings() == {("target-unhealthy", "Cluster/classy")}
    assert PROBE in unreachable.out

    report(api, api.get(*at), PROBE, "True", "ProbeSucceeded")
    wait(0)
