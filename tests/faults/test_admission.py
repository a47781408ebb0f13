"""Webhooks and controllers that get in the way once a move has begun."""

import threading

import pytest

from pivot.sandbox.api import wait_for
from tests.faults.trial import (
    CLUSTER,
    COPYING,
    HOST,
    INFRA_MACHINE,
    MACHINE,
    PAUSED,
    PAUSING,
    RETIRING,
)
from tests.support.webhooks import Webhook

BLOCK_MOVE = "clusterctl.cluster.x-k8s.io/block-move"


def denying(operation, name):
    """Dry runs pass, so the checks cannot see it coming."""

    def review(call):
        if (call.operation, call.kind, call.name) == (operation, *name) and not call.dry_run:
            return "not this one"
        return None

    return review


@pytest.mark.thorough
@pytest.mark.parametrize(("side", "moment"), [("target", COPYING), ("source", PAUSING)])
def test_promise_5_a_webhook_is_down_for_a_while(trial, side, moment):
    def recover(request):
        if webhook.missed >= 3:
            webhook.up()

    with Webhook(getattr(trial, side), trial.namespace) as webhook, trial.tap() as tap:
        tap.before(moment, webhook.down)
        tap.rules.append(recover)
        trial.run("move", via=tap).expect(0)

    assert webhook.missed >= 3
    trial.assert_moved()


def test_promise_5_a_denied_create_rolls_back_by_itself(either_way):
    trial = either_way
    with Webhook(trial.target, trial.namespace, denying("CREATE", HOST)):
        result = trial.run("move").expect(1)

    assert result.findings() == {("step-failed", "/".join(HOST))}
    assert "not this one" in result.err
    assert result.json["state"] == "rolled-back"
    trial.assert_rolled_back()


def test_promise_5_with_no_rollback_a_denied_create_leaves_a_move_to_resume(either_way):
    trial = either_way
    with Webhook(trial.target, trial.namespace, denying("CREATE", HOST)):
        result = trial.run("move", "--no-rollback").expect(1)

    assert result.json["state"] == "open"
    assert CLUSTER in trial.names("target")
    assert bool(trial.is_paused(trial.source, CLUSTER)) == ("--no-stage" in trial.flags())
    assert trial.run("move").expect(0).json["run"] == result.json["run"]
    trial.assert_moved()


def test_promise_5_a_denied_pause_rolls_back_by_itself(trial):
    with Webhook(trial.source, trial.namespace, denying("UPDATE", CLUSTER)):
        assert trial.run("move").expect(1).json["state"] == "rolled-back"
    trial.assert_rolled_back()


@pytest.mark.thorough
def test_promise_4_a_denied_delete_keeps_the_object_whole_and_its_owners(trial):
    # The finalizers are off already, and the process that took them off is dead.
    trial.stop_at({"phase": "released", "method": "PATCH", "resource": "metal3machines"})

    with Webhook(trial.source, trial.namespace, denying("DELETE", INFRA_MACHINE)):
        result = trial.run("move").expect(1)

    assert result.findings() == {("step-failed", "/".join(INFRA_MACHINE))}
    assert trial.names("source") == {INFRA_MACHINE, MACHINE, CLUSTER}
    kept, original = (each.one(*INFRA_MACHINE) for each in (trial.objects("source"), trial.before))
    for field in ("finalizers", "annotations"):
        assert kept["metadata"][field] == original["metadata"][field]
    assert trial.is_paused(trial.source, CLUSTER) and not trial.is_paused(trial.target, CLUSTER)
    trial.run("move").expect(0)
    trial.assert_moved()


@pytest.mark.thorough
def test_promise_5_a_rollback_that_cannot_delete_still_gives_the_source_back(trial):
    trial.stop_at(PAUSED)
    with Webhook(trial.target, trial.namespace, denying("DELETE", HOST)):
        assert trial.run("rollback").expect(1).json["state"] == "aborted"

    assert not trial.is_paused(trial.source, CLUSTER) and trial.is_paused(trial.target, HOST)
    trial.run("rollback").expect(0)
    trial.assert_rolled_back()


def test_promise_3_a_controller_that_puts_finalizers_back_wins_every_race(trial):
    put_back = set()

    def controller(request):
        write = request.write
        if (
            write
            and not request.answered
            and write.matches(RETIRING | {"resource": write.resource})
        ):
            for name, plural in ((CLUSTER, "clusters"), (MACHINE, "machines")):
                if write.resource == plural:
                    finalizers = trial.before.one(*name)["metadata"]["finalizers"]
                    trial.change(trial.source, name, {"metadata": {"finalizers": finalizers}})
                    put_back.add(name)

    with trial.tap() as tap:
        tap.rules.append(controller)
        trial.run("move", via=tap).expect(0)

    assert put_back == {CLUSTER, MACHINE}
    trial.assert_moved()


def block(trial, value):
    trial.change(trial.source, HOST, {"metadata": {"annotations": {BLOCK_MOVE: value}}})


def test_promise_4_block_move_is_waited_for_and_the_last_write_is_carried(either_way):
    trial, polls = either_way, []
    block(trial, "")

    def controller():
        """It lets pivot ask twice, then finishes its work and lifts its hold."""
        seen = len(tap.source.log)

        def asked_twice():
            polls[:] = [r for r in tap.source.log[seen:] if r.path.endswith(f"hosts/{HOST[1]}")]
            return len(polls) >= 2

        wait_for(asked_twice, "pivot to wait")
        trial.change(trial.source, HOST, {"metadata": {"labels": {"last": "word"}}})
        block(trial, None)

    thread = threading.Thread(target=controller, daemon=True)
    with trial.tap() as tap:
        tap.after(PAUSED, thread.start)
        trial.run("move", via=tap).expect(0)
    thread.join()

    arrived = trial.objects("target").one(*HOST)["metadata"]
    assert arrived["labels"]["last"] == "word" and BLOCK_MOVE not in arrived.get("annotations", {})
    assert not trial.names("source")
    trial.assert_promises()


@pytest.mark.thorough
def test_promise_5_a_block_move_that_never_clears_rolls_back(either_way):
    trial = either_way
    block(trial, "")
    blocked = trial.objects("source")

    result = trial.run("move", "--pause-timeout", "1s").expect(1)

    assert result.findings() == {("move-blocked", "/".join(HOST))}
    trial.assert_rolled_back(blocked)
