"""An API server that restarts, or is gone."""

import json
import threading

import pytest

from pivot.kube import sender
from pivot.sandbox.api import address
from tests.faults.planes import lean_pair
from tests.faults.trial import (
    CLUSTER,
    COMMIT,
    HOST,
    MIRRORED,
    PAUSED,
    RETIRING,
    STAGING,
    Trial,
)
from tests.support.dumps import assert_unchanged
from tests.support.planes import Pair
from tests.support.proxy import DROP, Answer

IMPATIENT = ("--retry-for", "1s")


@pytest.fixture(autouse=True)
def brief_first_contact(monkeypatch):
    monkeypatch.setattr(sender, "FIRST_CONTACT_RETRY", 1.0)


def outage(tap, side, verdict=DROP):
    """Returns the set of sides that are down, and the action that adds this side to it."""
    down = set()
    tap.rules.append(lambda r: verdict if r.side in down and not r.answered else None)
    return down, lambda: down.add(side)


def edit_record(trial, plane, **changes):
    page = trial.record_page(plane)
    record = json.loads(page["data"]["record.json"]) | changes
    plane.api.patch(*address(page), {"data": {"record.json": json.dumps(record)}})


@pytest.mark.thorough
def test_promise_5_either_api_server_restarts(namespace):
    with lean_pair() as planes:
        trial, restarts = Trial(Pair(*planes), namespace), []

        def restart(plane):
            plane.kill()
            restarts.append(threading.Thread(target=plane.restart_apiserver))
            restarts[-1].start()
            return DROP

        with trial.tap() as tap:
            tap.after(STAGING, lambda: restart(trial.target))
            tap.after(COMMIT, lambda: restart(trial.source))
            try:
                trial.run("move", "--retry-for", "5m", via=tap).expect(0)
            finally:
                for each in restarts:
                    each.join()
        trial.assert_moved()


@pytest.mark.thorough
@pytest.mark.parametrize("verdict", [DROP, Answer(503, body=b"no backend")], ids=["dead", "503"])
def test_promise_5_with_the_source_down_after_the_commit_the_target_takes_over(trial, verdict):
    with trial.tap() as tap:
        down, fail = outage(tap, "source", verdict)
        tap.after(MIRRORED, tap.die)
        trial.run("move", via=tap).expect(1)
        tap.dead.clear()
        trial.expire_leases()
        fail()

        assert trial.run("rollback", *IMPATIENT, via=tap).expect(1).json["state"] == "committed"
        assert trial.is_paused(trial.target, CLUSTER)
        result = trial.run("move", *IMPATIENT, via=tap).expect(1)

        assert "The target manages the fleet" in result.json["remedy"]
        assert not trial.is_paused(trial.target, CLUSTER) and not trial.is_paused(
            trial.target, HOST
        )
        status = trial.status(*tap)
        assert status["manager"] == "target"
        down.clear()
        trial.run("move", via=tap).expect(0)

    assert trial.status()["times"]["unpaused"] == status["times"]["unpaused"]
    trial.assert_moved()


@pytest.mark.thorough
def test_promise_5_a_source_that_dies_at_the_commit_does_not_hold_up_the_unpause(trial):
    with trial.tap() as tap:
        tap.after(MIRRORED, outage(tap, "source")[1])
        trial.run("move", *IMPATIENT, via=tap).expect(1)

    assert not trial.is_paused(trial.target, CLUSTER)
    trial.expire_leases()
    trial.run("move").expect(0)
    trial.assert_moved()


@pytest.mark.thorough
def test_promise_1_while_the_outcome_is_unknown_the_target_stays_paused(trial):
    with trial.tap() as tap:
        _, fail = outage(tap, "source")
        tap.after(COMMIT, lambda: fail() or DROP)
        trial.run("move", *IMPATIENT, via=tap).expect(1)
        for command in ("move", "rollback"):
            result = trial.run(command, *IMPATIENT, via=tap).expect(1)
            assert "Only the source knows" in result.json["remedy"]

    assert trial.is_paused(trial.target, CLUSTER) and len(trial.names("target")) == 9
    trial.expire_leases()
    trial.run("move").expect(0)
    trial.assert_moved()


@pytest.mark.thorough
def test_promise_5_a_target_that_dies_in_the_freeze_gives_the_source_back(either_way):
    trial = either_way
    with trial.tap() as tap:
        tap.after(PAUSED, outage(tap, "target")[1])
        result = trial.run("move", *IMPATIENT, via=tap).expect(1)

    assert result.json["state"] == "aborted" and "runs on the source" in result.json["remedy"]
    assert not trial.is_paused(trial.source, CLUSTER) and not trial.is_paused(trial.source, HOST)
    trial.expire_leases()
    trial.run("rollback").expect(0)
    trial.assert_rolled_back()


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("moment", "record"),
    [(PAUSED, {}), (PAUSED, {"unstoppable": True}), (COMMIT, {})],
    ids=["open", "unstoppable", "committed"],
)
def test_promise_5_the_runbook_for_a_target_that_is_gone_for_good(trial, moment, record):
    with trial.tap() as tap:
        tap.after(moment, tap.die)
        trial.run("move", via=tap).expect(1)
        tap.dead.clear()
        trial.expire_leases()
        outage(tap, "target")[1]()
        edit_record(trial, trial.source, **record)

        def roll_back(*flags):
            return trial.run("rollback", *IMPATIENT, *flags, via=tap).expect(1).json

        assert "paused" in trial.run("move", *IMPATIENT, via=tap).expect(1).json["remedy"]
        first = roll_back()
        if moment is COMMIT:
            assert first["state"] == "committed" and trial.is_paused(trial.source, CLUSTER)
            edit_record(trial, trial.source, state="aborted")
            roll_back()
        elif record:
            assert "--allow target-gone" in first["error"]
            assert trial.is_paused(trial.source, CLUSTER)
            roll_back("--allow", "target-gone")

    assert_unchanged(trial.before, trial.objects("source"))
    trial.assert_promises()


@pytest.mark.thorough
def test_promise_4_nothing_is_retired_while_the_target_does_not_answer(trial):
    trial.stop_at(RETIRING)
    left = trial.names("source")
    with trial.tap() as tap:
        outage(tap, "target")[1]()
        trial.run("move", *IMPATIENT, via=tap).expect(1)
    assert trial.names("source") == left
