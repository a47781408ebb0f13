"""What a failover, `release` and `fence` do when no flag tells them otherwise."""

import re
from datetime import UTC, datetime, timedelta

import pytest

from pivot.sandbox.api import address, wait_for
from pivot.sandbox.seeding import seed
from pivot.sandbox.systems import Size, tinkerbell
from tests.recovery.workload import node, reach_nodes_on
from tests.support.commands import pivot
from tests.support.dumps import assert_empty
from tests.support.printed import run_printed
from tests.support.proxy import Answer, FaultProxy
from tests.support.standbys import DOWN, Sites, names

CLUSTER = {"cluster-0", "cluster-0-host-0"}
POOL = ("IPPool", "cluster-0-pool")
UNCHECKED = ("--allow", "nodes-differ")


def managers(body):
    entries = body["metadata"]["managedFields"]
    return {(e["manager"], e.get("subresource")) for e in entries if "pivot/" not in e["manager"]}


def two_hours_older(text):
    when = (datetime.now(UTC) - timedelta(hours=2)).isoformat()
    return re.sub(r'("(?:synced_at|writtenAt)": ?")[^"]+', rf"\g<1>{when}", text)


@pytest.mark.thorough
def test_past_an_hour_only_clusters_that_match_their_nodes_take_over(sites):
    name = reach_nodes_on(sites, sites.source, "cluster-1")
    sites.sync()
    (page,) = sites.stored(sites.target)
    older = {"standby.json": two_hours_older(page["data"]["standby.json"])}
    sites.target.api.patch(*address(page), {"data": older})

    with node(sites.source, name):
        result = sites.lose_source(code=1)
    assert result.findings() == {("held-back", "Cluster/cluster-0")}
    assert sites.running(sites.target) == {"cluster-1", "cluster-1-host-0"}


@pytest.mark.thorough
def test_a_directory_of_over_an_hour_must_match_its_nodes(small, tmp_path):
    source = ["--kubeconfig", small.source.kubeconfig, "-n", small.namespace]
    pivot("move", *source, "--to-directory", tmp_path).expect(0)
    (index,) = tmp_path.glob("BackupIndex*")
    index.write_text(two_hours_older(index.read_text()))

    refusal = pivot("move", "--from-directory", tmp_path, *small.alone, *DOWN[1:]).expect(3)
    assert refusal.findings() == {("nodes-differ", "Cluster/cluster-0")}


@pytest.mark.thorough
def test_a_takeover_that_leaves_a_cluster_paused_exits_1_and_release_checks_nodes(small):
    small.sync()
    assert not small.lose_source("--max-age", "1ms", code=1).json["ready"]

    assert small.release(code=3).findings() == {("nodes-differ", "Cluster/cluster-0")}
    report = small.release("--check-nodes", *UNCHECKED).json
    assert (small.running(small.target), names(report["heldBack"])) == (CLUSTER, {"spare-0"})
    small.release("--spares")
    assert small.running(small.target) == CLUSTER | {"spare-0"}
    assert small.release("--spares").json["released"] == []


@pytest.mark.thorough
def test_the_dead_sites_own_cluster_is_freed_only_by_name(small):
    with node(small.source, reach_nodes_on(small, small.source, "cluster-0")):
        small.sync()
    small.lose_source()

    for flags in ((), ("--only", "Cluster/*")):
        assert small.release(*flags, *UNCHECKED).json["released"] == []
    small.release("--cluster", "cluster-0", *UNCHECKED)
    assert small.running(small.target) == CLUSTER


@pytest.mark.thorough
def test_clusters_that_wait_since_the_sources_nodes_were_hidden_are_a_failure(sites):
    def hide_nodes(request):
        return Answer(403, 'User "me" cannot list nodes') if "/nodes" in request.path else None

    with FaultProxy(sites.source, hide_nodes) as proxy:
        Sites(proxy, sites.target, sites.namespace).sync()
    assert len(sites.lose_source(code=1).findings()) == 2


@pytest.mark.thorough
def test_spare_hardware_is_created_only_when_it_is_released(three, namespace):
    seed(three.source, tinkerbell.fleet(Size(namespace, machines=1, spares=1)))
    sites = Sites(*three.pair, namespace)

    def hardware():
        return {each["metadata"]["name"] for each in sites.on(sites.target).of_kind("Hardware")}

    sites.sync()
    taken = sites.lose_source()
    assert names(taken.json["heldBack"]) == {"spare-0"}
    assert len(hardware()) == 1 and "spare-0" not in hardware()

    run_printed(taken, "release").expect(0)
    assert "spare-0" in hardware()


@pytest.mark.thorough
@pytest.mark.parametrize("clusters", [1, pytest.param(0, marks=pytest.mark.thorough)])
def test_a_directory_leaves_its_spares_paused(small, tmp_path, clusters):
    source = ["--kubeconfig", small.source.kubeconfig, "-n", small.namespace]
    only = [] if clusters else ["--exclude", "Cluster"]
    pivot("move", *source, *only, "--to-directory", tmp_path).expect(0)
    restore = ["move", "--from-directory", tmp_path, *small.alone, *DOWN[1:]]

    for _ in range(2):
        restored = pivot(*restore).expect(0)
        assert small.running(small.target) == (CLUSTER if clusters else set())
    run_printed(restored, "release").expect(0)
    assert "spare-0" in small.running(small.target)


@pytest.mark.thorough
def test_fence_takes_the_selection(sites):
    sites.patch(sites.source, "Cluster", "cluster-1", {"metadata": {"labels": {"env": "prod"}}})
    sites.sync()
    sites.lose_source()

    fenced = sites.run("fence", "-l", "env=prod")
    warnings = {("skipped", "Cluster/cluster-0"), ("hosts-still-known", None)}
    assert fenced.findings("warning") == warnings
    assert sites.running(sites.source) == CLUSTER | {"spare-0"}
    assert sites.run("fence", "--cluster", "typo", code=3).findings() == {
        ("cluster-not-found", None)
    }
    sites.run("fence", "--cluster", "cluster-0")
    assert sites.running(sites.source) == {"spare-0"}


@pytest.fixture
def unstoppable(small):
    """A standby that keeps the pool as data. The pool has two field managers."""
    small.patch(small.source, *POOL, {"spec": {"clusterName": None}})
    small.patch(small.source, *POOL, {"metadata": {"labels": {"a": "b"}}}, fieldManager="other")
    small.sync()
    return small


@pytest.mark.thorough
def test_promises_1_and_7_hold_for_what_no_pause_stops(unstoppable):
    small, before = unstoppable, unstoppable.on(unstoppable.source).one(*POOL)
    small.lose_source()
    assert managers(small.on(small.target).one(*POOL)) == managers(before)

    fenced = small.run("fence", code=1)
    assert fenced.findings() == {("not-fenced", "/".join(POOL))}
    assert small.running(small.source) == {"spare-0"}
    small.run("fence", "--allow", "not-fenced")


def test_promise_6_an_object_under_the_name_of_data_is_not_taken_for_its_copy(unstoppable):
    small, pool = unstoppable, unstoppable.on(unstoppable.source).one(*POOL)
    place = {field: pool["metadata"][field] for field in ("name", "namespace")}
    theirs = small.target.api.create(pool | {"metadata": place})

    assert small.lose_source(code=3).findings() == {("target-differs", "/".join(POOL))}
    assert small.running(small.target) == set()
    assert small.on(small.target).one(*POOL) == theirs


@pytest.mark.thorough
def test_a_copy_that_is_replaced_just_before_its_status_is_patched_is_left_alone(small):
    small.sync()
    name, replaced = ("BareMetalHost", "cluster-0-host-0"), []

    def replace_it(request):
        if request.path.endswith(f"{name[1]}/status") and not (request.answered or replaced):
            for kind, part in (("HardwareData", name[1]), ("Secret", f"{name[1]}-bmc")):
                small.patch(small.target, kind, part, {"metadata": {"ownerReferences": None}})
            host = small.patch(small.target, *name, {"metadata": {"finalizers": None}})
            small.target.api.delete(*address(host))
            place = {field: host["metadata"][field] for field in ("name", "namespace")}
            new = small.target.api.create(host | {"metadata": place})
            replaced.append(small.target.api.put_status(new | {"status": host["status"]}))

    with FaultProxy(small.target, replace_it) as proxy:
        Sites(None, proxy, small.namespace).lose_source("--wait-healthy", "1s", code=1)
    assert small.on(small.target).one(*name) == replaced[0]
    assert "cluster-0" not in small.running(small.target)


@pytest.mark.parametrize("mishap", ["conflict", "kill"])
def test_a_standbys_secrets_do_not_outlast_its_record(unstoppable, mishap):
    small = unstoppable
    small.patch(small.source, *POOL, {"metadata": {"labels": {"a": "c"}}})
    if mishap == "kill":
        small.stop_at({"side": "target", "method": "POST", "resource": "vault"}, "sync")
    touched = []

    def touch_the_record(request):
        if request.answered and request.is_write and "/secrets" in request.path and not touched:
            (page,) = small.stored(small.target)
            touched.append(
                small.target.api.patch(*address(page), {"metadata": {"labels": {"a": "b"}}})
            )

    with FaultProxy(small.target, touch_the_record if mishap == "conflict" else None) as proxy:
        Sites(small.source, proxy, small.namespace).sync()

    (secret,) = small.stored(small.target, "Secret")
    assert secret["metadata"]["name"] in small.stored(small.target)[0]["data"]["standby.json"]


@pytest.mark.thorough
@pytest.mark.parametrize("command", ["sync", "restore"])
def test_a_standby_is_not_begun_where_a_permission_is_missing(small, tmp_path, command):
    store = small.snapshot(tmp_path) if command == "restore" else []

    api, namespace = small.target.api, small.namespace
    api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}})
    token = small.target.service_account_token(namespace, "pivot")
    rbac = "rbac.authorization.k8s.io"
    rules = [
        {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "create", "patch"]},
        {"apiGroups": ["", "coordination.k8s.io"], "resources": ["*"], "verbs": ["*"]},
    ]
    head = {"apiVersion": f"{rbac}/v1", "metadata": {"name": namespace}}
    api.create(head | {"kind": "ClusterRole", "rules": rules})
    role = {"apiGroup": rbac, "kind": "ClusterRole", "name": namespace}
    account = {"kind": "ServiceAccount", "name": "pivot", "namespace": namespace}
    api.create(head | {"kind": "ClusterRoleBinding", "roleRef": role, "subjects": [account]})
    wait_for(lambda: may_list(small.target, token), "the role to apply")

    with FaultProxy(small.target, token=token) as proxy:
        refusal = Sites(small.source, proxy, namespace).run(command, *store, code=3)
    assert refusal.findings() == {("permission-missing", None)}
    assert_empty(small.on(small.target))


def may_list(plane, token):
    status = pivot("status", "--kubeconfig", plane.kubeconfig_for(token=token), "-n", "default")
    return status.code == 0
