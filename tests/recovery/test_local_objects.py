"""Objects that Kubernetes itself acts on, and copies that do not stay."""

import contextlib
import threading

import pytest

from pivot.sandbox.api import address, wait_for
from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.parts import build, owner, secret
from pivot.sandbox.seeding import seed
from tests.support.commands import pivot
from tests.support.standbys import DOWN, Sites
from tests.support.webhooks import Webhook

ACCOUNT = {"kubernetes.io/service-account.name": "agent"}
TOKEN = ("left-behind", "Secret/agent-token")


def fleet_with(planes, namespace, extra):
    fleet = metal3_fleet(namespace, 1, 1, 0)
    (cluster,) = (each for each in fleet if each["kind"] == "Cluster")
    for body in extra:
        body["metadata"]["ownerReferences"] = [owner(cluster)]
    seed(planes.source, [*fleet, *extra])
    return Sites(*planes, namespace)


@pytest.fixture
def with_token(planes, namespace):
    planes.source.api.ensure_namespace(namespace)
    planes.source.api.create(build("v1", "ServiceAccount", namespace, "agent"))
    token = build("v1", "Secret", namespace, "agent-token", annotations=ACCOUNT)
    token["type"] = "kubernetes.io/service-account-token"
    # Only the type makes a token of it.
    lookalike = build("v1", "Secret", namespace, "lookalike", annotations=ACCOUNT)
    sites = fleet_with(planes, namespace, [token, lookalike])
    wait_for(lambda: planes.source.api.get(*address(token)).get("data"), "the token controller")
    return sites


def test_a_service_account_token_is_left_behind_with_its_reason(with_token):
    sites = with_token
    moved = sites.run("move")

    assert TOKEN in moved.findings("warning")
    left = sites.source.api.get("v1", "Secret", sites.namespace, "agent-token")
    assert "ownerReferences" not in left["metadata"]
    assert sites.target.api.find("v1", "Secret", sites.namespace, "lookalike")
    assert len(sites.running(sites.target)) == 2


def test_a_service_account_token_holds_up_no_recovery(with_token, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sites = with_token
    store = sites.snapshot(tmp_path)

    pivot("restore", *DOWN, *sites.alone, *store).expect(0)

    assert len(sites.running(sites.target)) == 2
    assert not sites.target.api.find("v1", "Secret", sites.namespace, "agent-token")


def test_a_snapshot_names_the_token_that_it_leaves_out(with_token, tmp_path):
    flags = ["--kubeconfig", with_token.source.kubeconfig, "-n", with_token.namespace, "-o", "json"]
    taken = pivot("snapshot", *flags, "--store", tmp_path, "--no-encryption").expect(0)
    assert TOKEN in taken.findings("warning")


@pytest.mark.thorough
def test_promise_4_a_copy_that_does_not_stay_stops_the_commit(planes, namespace):
    doomed = secret(namespace, "doomed", {"key": "key"})
    sites = fleet_with(planes, namespace, [doomed])
    creates, timers = [], []

    def delete():
        with contextlib.suppress(Exception):
            planes.target.api.delete(*address(doomed))

    def reap(call):
        """The first copy goes before the pause. The next outlasts any quick reading."""
        if call.name == "doomed" and not call.dry_run:
            creates.append(call)
            timers.append(threading.Timer(1.5 if creates[1:] else 0.05, delete))
            timers[-1].start()

    with Webhook(planes.target, namespace, reap, operations=["CREATE"]):
        stopped = sites.run("move", code=1)
    for timer in timers:
        timer.join()

    assert stopped.findings() == {("copy-differs", "Secret/doomed")}
    assert (len(sites.running(sites.source)), sites.running(sites.target)) == (2, set())
