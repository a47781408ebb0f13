"""Requests that fail, or seem to."""

import pytest
import yaml

from pivot.sandbox.api import address
from tests.faults.trial import COMMIT, PAUSED, Trial
from tests.support.proxy import DROP, Answer


def first_of_each(tap, verdict, *, answered):
    """The first attempt at each write gets `verdict(request)`. Returns the writes that were hit."""
    hit = {}

    def rule(request):
        if request.write and request.answered == answered and request.attempt == 1:
            # A Lease's body holds the time, so each of its writes looks like a first attempt.
            identity = (
                *request.write[:-1],
                request.write.resource == "leases" or str(request.body),
            )
            if identity not in hit:
                hit[identity] = request.write
                return verdict(request)
        return None

    tap.rules.append(rule)
    return hit.values()


@pytest.mark.thorough
def test_promise_5_every_reply_is_lost_once(either_way):
    with either_way.tap() as tap:
        lost = first_of_each(tap, lambda _: DROP, answered=True)
        either_way.run("move", via=tap).expect(0)

    assert {write.method for write in lost} == {"POST", "PUT", "PATCH", "DELETE"}
    assert any(write.matches(COMMIT) for write in lost)
    either_way.assert_moved()


@pytest.mark.thorough
def test_promise_5_every_reply_of_a_rollback_is_lost_once(trial):
    trial.stop_at(PAUSED)
    with trial.tap() as tap:
        lost = first_of_each(tap, lambda _: DROP, answered=True)
        trial.run("rollback", via=tap).expect(0)

    assert {write.method for write in lost} == {"POST", "PUT", "PATCH", "DELETE"}
    trial.assert_rolled_back()


@pytest.mark.thorough
def test_promise_5_every_write_meets_a_409(trial):
    conflict = Answer(
        409, "Operation cannot be fulfilled: the object has been modified", "Conflict"
    )
    with trial.tap() as tap:
        refused = first_of_each(tap, lambda _: conflict, answered=False)
        trial.run("move", via=tap).expect(0)

    assert {write.method for write in refused} == {"POST", "PUT", "PATCH", "DELETE"}
    trial.assert_moved()


@pytest.mark.thorough
@pytest.mark.parametrize("answered", [False, True], ids=["refused", "applied"])
def test_promise_5_every_write_meets_a_429_or_a_5xx(trial, answered):
    # A gateway can answer 502 or 504 to a write that the server has applied.
    codes = [500, 502, 504] if answered else [429, 500, 503]
    with trial.tap() as tap:
        failed = first_of_each(tap, lambda _: Answer(codes[len(failed) % 3]), answered=answered)
        trial.run("move", via=tap).expect(0)

    assert len(failed) > 50
    trial.assert_moved()


def test_promise_6_lists_that_expire_with_a_410_hide_nothing(trial):
    expired = []

    def expire_second_pages(request):
        """Pages of one object, whose second page is gone each time."""
        if request.method != "GET" or request.answered or trial.namespace not in request.path:
            return None
        if "continue" in request.query:
            expired.append(request.path)
            return Answer(410, "The provided continue parameter is too old", "Expired")
        if "limit" in request.query:
            request.query["limit"] = "1"
        return None

    with trial.tap() as tap:
        tap.rules.append(expire_second_pages)
        trial.run("move", via=tap).expect(0)

    assert any(path.endswith("/baremetalhosts") for path in expired)
    trial.assert_moved()


def test_promise_5_a_commit_whose_outcome_is_unknown_is_never_rolled_back(trial):
    """The commit lands, and pivot hears only of a failure that it does not try again."""
    with trial.tap() as tap:
        tap.after(COMMIT, lambda: Answer(400, "the gateway mangled the reply"))
        result = trial.run("move", via=tap).expect(1)

    assert result.json["state"] == "committed"
    assert trial.status()["manager"] == "neither"
    trial.run("move").expect(0)
    trial.assert_moved()


@pytest.mark.thorough
def test_promise_5_a_token_expires_mid_move(planes, namespace, tmp_path):
    trial, source = Trial(planes, namespace), planes.source
    accounts = f"accounts-{namespace}"
    binding = {
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRoleBinding",
        "metadata": {"name": accounts},
        "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "Group", "name": f"system:serviceaccounts:{accounts}"}],
    }
    first, second, third = (source.service_account_token(accounts, name) for name in "abc")
    file, expired = tmp_path / "token", set()

    def reject_expired(request):
        # A real token lasts ten minutes at least, so the proxy gives the server's answer early.
        if not request.answered and request.headers.get("authorization", "")[7:] in expired:
            return Answer(401, "Unauthorized", "Unauthorized")
        return None

    def expire(old, new):
        file.write_text(new)
        expired.add(old)

    source.api.create(binding)
    try:
        with trial.tap() as tap:
            config = yaml.safe_load(tap.source.kubeconfig.read_text())
            config["users"][0]["user"] = {"tokenFile": str(file)}
            tap.source.kubeconfig.write_text(yaml.safe_dump(config))
            file.write_text(first)
            tap.rules.append(reject_expired)
            tap.after(PAUSED, lambda: expire(first, second))
            # This one is not renewed in time, so the run ends, and the next one finishes it.
            tap.after(COMMIT, lambda: expired.add(second))
            result = trial.run("move", "--retry-for", "2s", via=tap).expect(1)
            assert "Log in again" in result.json["error"]
            assert not trial.is_paused(trial.target, ("Cluster", "cluster-0"))

            file.write_text(third)
            trial.expire_leases()
            trial.run("move", via=tap).expect(0)
    finally:
        source.api.delete(*address(binding))
    trial.assert_moved()
