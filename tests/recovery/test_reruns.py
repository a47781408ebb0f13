"""Failovers and restores that are killed and run again, and the warnings that a failover prints."""

import signal
from collections import Counter

import orjson
import pytest

from pivot.sandbox.api import address
from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.seeding import seed
from tests.support.commands import finish, pivot, start
from tests.support.dumps import assert_arrived
from tests.support.history import History
from tests.support.promises import assert_promises
from tests.support.proxy import DROP, FaultProxy
from tests.support.standbys import DOWN, HOST_PAUSE, Sites, names, writes

pytestmark = pytest.mark.thorough

CLUSTER = {"cluster-0", "cluster-0-host-0"}
SMALL = CLUSTER | {"spare-0"}


def writing(method, resource, holding=""):
    """Matches a write to this resource that has this text in its body."""
    return lambda request: (
        request.is_write
        and request.method == method
        and resource in request.path.split("/")
        and holding in str(request.body)
    )


def unpausing_a_host(request):
    if not writing("PATCH", "baremetalhosts")(request):
        return False
    return HOST_PAUSE not in orjson.loads(request.response)["metadata"].get("annotations", {})


def kill_after(moment, plane, command):
    """SIGKILL once that write has landed on the plane. `command` makes the words from its proxy."""

    def kill(request):
        if request.answered and request.status < 300 and moment(request):
            process.kill()
            return DROP
        return None

    with FaultProxy(plane, kill) as proxy:
        process = start(*command(proxy))
        finish(process).expect(-signal.SIGKILL)


def run_states(sites):
    return [run["state"] for run in pivot("status", *sites.alone).expect(0).json["runs"]]


def test_promises_1_and_5_hold_for_a_failover_killed_while_the_source_steps_down(planes, small):
    source, target = planes
    # These give the step-down an object to exempt from Flux, and one to keep as data.
    labels = {f"kustomize.toolkit.fluxcd.io/{field}": "fleet" for field in ("name", "namespace")}
    small.patch(source, "Metal3Cluster", "cluster-0", {"metadata": {"labels": labels}})
    small.patch(source, "IPPool", "cluster-0-pool", {"spec": {"clusterName": None}})
    before = small.on(source)
    small.sync()

    def failover(via):
        return ["failover", *Sites(via, target, small.namespace).both, "--allow", "gitops-unseen"]

    with History(planes, small.namespace) as history:
        for moment in (
            writing("PATCH", "metal3clusters", "pivot.internal/exempt"),
            writing("POST", "configmaps", "pivot-standby-"),
            writing("POST", "secrets", "pivot-standby-"),
            writing("PUT", "configmaps", '"complete":true'),
            # From here on, only the standby's record knows that the pool owned the address.
            writing("PATCH", "ipaddresses", "ownerReferences"),
        ):
            kill_after(moment, source, failover)
            small.expire_leases()
            assert (small.running(source), small.running(target)) == (set(), SMALL)
        result = pivot(*failover(source)).expect(0)

    assert result.json["outcome"] == "failed-over"
    assert run_states(small) == ["done"]
    assert_promises(history.events)
    assert_arrived(before, small.on(target))
    standby = small.on(source)
    assert standby.keys() == before.without(("IPPool", "cluster-0-pool")).keys()
    tracked = standby.one("Metal3Cluster", "cluster-0")["metadata"]["annotations"]
    assert tracked["kustomize.toolkit.fluxcd.io/reconcile"] == "disabled"

    # The old source is a whole standby, which can take over with no sync first.
    assert names(small.swapped.lose_source().json["released"]) == {"cluster-0"}
    (ip_address,) = small.on(source).of_kind("IPAddress")
    owners = {owner["kind"] for owner in ip_address["metadata"]["ownerReferences"]}
    assert owners == {"IPClaim", "IPPool"}


def test_promise_2_a_takeover_that_lost_a_copy_after_its_commit_stops_until_allowed(planes, small):
    source, target = planes
    small.sync()

    def failover(via):
        return ["failover", *DOWN, *Sites(source, via, small.namespace).alone]

    kill_after(writing("POST", "configmaps", "committed"), target, failover)
    small.expire_leases()
    assert run_states(small) == ["committed"]
    lost = small.patch(target, "Secret", "cluster-0-kubeconfig", {"metadata": {"finalizers": None}})
    target.api.delete(*address(lost))

    with History(planes, small.namespace) as history:
        stopped = small.lose_source(code=1)
    assert stopped.findings() == {("copy-lost", "Secret/cluster-0-kubeconfig")}
    assert writes(history, "target") == []
    assert small.running(target) == set()

    small.lose_source("--allow", "copy-lost")
    assert small.running(target) == CLUSTER
    assert run_states(small) == ["done"]


# A spare is held back, which leaves the last run something to restore. Without one it has nothing.
@pytest.mark.parametrize("spares", [0, 1], ids=["no-spare", "spare"])
def test_promise_5_a_restore_that_is_cut_short_finishes(planes, namespace, spares, tmp_path):
    source, target = planes
    seed(source, metal3_fleet(namespace, 1, 1, spares, "consumer"))
    sites = Sites(source, target, namespace)
    before, store = sites.on(source), sites.snapshot(tmp_path)

    def restore(via):
        return ["restore", *DOWN, *Sites(source, via, namespace).alone, *store]

    with History([target], namespace) as history:
        kill_after(writing("POST", "machines"), target, restore)
        sites.expire_leases()
        assert 0 < len(sites.on(target)) < len(before)
        assert sites.running(target) == set()

        kill_after(unpausing_a_host, target, restore)
        sites.expire_leases()
        assert sites.running(target) == {"cluster-0-host-0"}
        assert run_states(sites) == ["committed"]

        report = pivot(*restore(target)).expect(0).json

    assert sites.running(target) == CLUSTER
    assert run_states(sites) == ["done"]
    assert names(report["failover"]["heldBack"]) == ({"spare-0"} if spares else set())
    assert_promises(history.events)
    if spares:
        pivot("release", *sites.alone, "--spares").expect(0)
    assert_arrived(before, sites.on(target))


def test_promise_5_a_restore_killed_before_its_last_record_finishes(planes, namespace, tmp_path):
    source, target = planes
    seed(source, metal3_fleet(namespace, 1, 1, 0, "consumer"))
    sites = Sites(source, target, namespace)
    store = sites.snapshot(tmp_path)

    def restore(via):
        return ["restore", *DOWN, *Sites(source, via, namespace).alone, *store]

    kill_after(writing("PUT", "configmaps", '"released"'), target, restore)
    sites.expire_leases()
    assert run_states(sites) == ["released"]

    pivot(*restore(target)).expect(0)

    assert run_states(sites) == ["done"]
    assert sites.running(target) == CLUSTER


def test_a_planned_failover_prints_each_warning_once(small, tmp_path):
    small.sync()
    as_text = [word for word in small.both if word not in ("-o", "json")]

    result = pivot("failover", *as_text, "--report", "report.json").expect(0)

    warnings = orjson.loads((tmp_path / "report.json").read_bytes())["findings"]
    assert "hosts-still-known" in {each["id"] for each in warnings}
    lines = (result.err + result.out).splitlines()
    printed = Counter(line for line in lines if line.startswith("warning "))
    assert printed == {f"warning {each['id']}": 1 for each in warnings}
