"""What pivot says and does about earlier runs, also when their journal is harmed."""

import json

import pytest

from pivot.sandbox.api import address
from tests.faults.trial import (
    BYSTANDER,
    CLUSTER,
    COMMIT,
    HOST,
    MIRRORED,
    PAUSED,
    RETIRING,
    STAGING,
    VERIFIED,
    Trial,
)
from tests.support.commands import between, pivot
from tests.support.dumps import assert_arrived
from tests.support.printed import printed_commands, run_printed


@pytest.mark.thorough
def test_status_follows_a_move_from_either_side(trial):
    def seen(*sides):
        run = trial.status(*sides)
        return run["phase"], run["manager"], run["paused"], run["authoritative"]

    source, target = trial.planes
    trial.stop_at(STAGING)
    assert seen() == seen(source) == ("staging", "source", False, True)
    assert seen(target) == ("staging", "source", False, False)
    assert trial.status(target)["counts"]["onTarget"] == len(trial.names("target"))
    assert trial.status()["pausedSeconds"] is None

    trial.stop_at(PAUSED)
    assert seen() == seen(source) == ("freeze", "neither", True, True)
    assert 0 < trial.status()["pausedSeconds"] < trial.status(target)["pausedSeconds"]

    trial.stop_at(COMMIT)
    assert seen() == seen(source) == ("unpause", "neither", True, True)
    assert seen(target) == ("freeze", "neither", True, False)
    alone = pivot("status", "--kubeconfig", target.kubeconfig, "--state-namespace", trial.state)
    assert "Only the source knows whether it has committed" in alone.expect(0).out

    trial.stop_at(RETIRING)
    assert seen() == seen(source) == seen(target) == ("retire", "target", False, True)
    run = trial.status(source)
    assert run["counts"]["move"] == 9
    assert run["counts"]["leftOnSource"] == len(trial.names("source"))
    assert "Run the same command again" in run["next"] and run["runningOn"] is None

    trial.run("move").expect(0)
    assert seen() == seen(source) == seen(target) == ("done", "target", False, True)
    assert trial.status()["pausedSeconds"] == run["pausedSeconds"]
    assert trial.status()["next"] is None


@pytest.mark.thorough
def test_status_follows_a_rollback(trial):
    trial.stop_at(PAUSED)
    trial.stop_at({"phase": "aborted", "resource": "record"}, "rollback")
    run = trial.status()
    assert (run["phase"], run["manager"]) == ("rollback", "neither")
    assert "pivot rollback" in run["next"]

    trial.run("rollback").expect(0)
    for side in trial.planes:
        run = trial.status(side)
        assert (run["phase"], run["manager"], run["paused"]) == ("rolled-back", "source", False)


@pytest.mark.thorough
def test_promise_5_a_finished_move_says_so_and_the_fleet_can_move_back_and_forth(trial):
    first = trial.run("move").expect(0).json
    so_far = trial.events()

    again = trial.run("move").expect(0).json
    refusal = trial.run("rollback").expect(3).json

    assert (again["outcome"], again["run"]) == ("already-moved", first["run"])
    assert "swapped" in refusal["remedy"]
    assert trial.events() == so_far

    for origin, via in (("target", trial.planes[::-1]), ("source", trial.planes)):
        trial.observe_cluster(via[0])
        before = trial.objects(origin).without(BYSTANDER)
        assert trial.run("move", via=via).expect(0).json["outcome"] == "moved"
        assert_arrived(before, trial.objects(via[1].name).without(BYSTANDER))
        assert not trial.names(origin)


@pytest.mark.thorough
def test_promise_7_field_managers_are_restored_after_a_stop_just_ahead_of_them(trial):
    # The Cluster's managers then differ from its original's only in who owns its finalizer.
    trial.stop_at({"side": "target", "resource": "clusters/status"})
    trial.run("move").expect(0)
    trial.assert_moved()


@pytest.mark.thorough
def test_promise_7_a_rollback_keeps_the_users_own_pauses(trial):
    pause = {"metadata": {"annotations": {"baremetalhost.metal3.io/paused": "mine"}}}
    trial.change(trial.source, HOST, pause, fieldManager="operator")
    before = trial.objects("source")
    trial.stop_at(VERIFIED)

    trial.run("rollback").expect(0)

    trial.assert_rolled_back(before)


@pytest.mark.thorough
def test_rollback_with_other_flags_names_the_run_and_does_not_say_all_is_well(trial):
    assert trial.run("rollback").expect(0).json["outcome"] == "nothing-to-roll-back"
    trial.stop_at(PAUSED)

    here, state = ["-n", trial.namespace], ["--state-namespace", trial.state]
    slips = {
        "another Cluster": [*trial.flags(), "--cluster", CLUSTER[1]],
        "no namespace": [*between(*trial.planes), *state],
        "swapped": [*between(trial.target, trial.source), *here, *state],
        "swapped, and no namespace": [*between(trial.target, trial.source), *state],
        "another state namespace": [*between(*trial.planes), *here, "--state-namespace", "other"],
    }
    refusals = {slip: pivot("rollback", *flags) for slip, flags in slips.items()}

    assert {slip: each.code for slip, each in refusals.items()} == dict.fromkeys(slips, 3)
    right = [["rollback", *map(str, [*between(*trial.planes), *state, *here])]]
    for slip, refusal in refusals.items():
        assert printed_commands(refusal.err) == right, slip
    assert trial.is_paused(trial.source, CLUSTER)
    run_printed(refusals["swapped"], "rollback").expect(0)
    trial.assert_rolled_back()


@pytest.mark.thorough
def test_rollback_of_one_run_names_another_that_is_unfinished(trial):
    other = Trial(trial.planes, f"{trial.namespace}-2")
    other.state = trial.state
    other.stop_at(PAUSED)
    trial.stop_at(STAGING)

    done = pivot("rollback", *trial.flags()).expect(0)
    again = pivot("rollback", *trial.flags()).expect(3)

    assert printed_commands(done.out) == printed_commands(again.err)
    run_printed(done, "rollback").expect(0)
    assert not other.is_paused(other.source, CLUSTER)
    pivot("rollback", *trial.flags()).expect(0)


@pytest.mark.thorough
def test_rollback_prints_the_way_on_and_the_way_back_after_the_commit(trial):
    trial.stop_at(COMMIT)
    elsewhere = pivot("rollback", *between(*trial.planes), "--state-namespace", trial.state)
    committed = pivot("rollback", *trial.flags()).expect(3)

    assert printed_commands(elsewhere.expect(3).err) == printed_commands(committed.err)
    run_printed(committed, "move").expect(0)
    trial.assert_moved()

    trial.observe_cluster(trial.target)
    run_printed(pivot("rollback", *trial.flags()).expect(3), "move").expect(0)
    assert not trial.names("target") and not trial.is_paused(trial.source, CLUSTER)


@pytest.mark.thorough
def test_promise_5_a_mirror_that_missed_the_end_of_a_rollback_blocks_nothing(trial):
    trial.stop_at(STAGING)
    trial.stop_at({"phase": "rolled-back", "resource": "record"}, "rollback")
    trial.stop_at(PAUSED)

    trial.run("move").expect(0)

    trial.assert_moved()


@pytest.mark.thorough
@pytest.mark.parametrize("moment", [PAUSED, MIRRORED], ids=["open", "committed"])
def test_promise_5_the_runbook_for_a_deleted_record(trial, moment):
    trial.stop_at(moment)
    trial.source.api.delete(*address(trial.record_page(trial.source)))

    assert "The runbook" in trial.run("rollback").expect(3).json["remedy"]
    assert "Its record on the source was deleted" in trial.run("move").expect(3).err

    twin = trial.record_page(trial.target)
    metadata = {field: twin["metadata"][field] for field in ("name", "namespace", "labels")}
    trial.source.api.create(twin | {"metadata": metadata})
    trial.run("move").expect(0)
    trial.assert_moved()


@pytest.mark.thorough
def test_a_rollback_speaks_of_the_run_whose_record_is_gone_and_not_of_an_older_one(trial):
    trial.run("move").expect(0)
    older = trial.status()["id"]
    back = between(trial.target, trial.source, trial.namespace)
    pivot("move", *back, "--state-namespace", trial.state).expect(0)
    trial.stop_at(STAGING)
    stopped = trial.status()["id"]
    trial.source.api.delete("v1", "ConfigMap", trial.state, f"pivot-run-{stopped}")

    refusal = trial.run("rollback").expect(3).out

    assert f"Run {stopped} is open" in refusal and older not in refusal


@pytest.mark.thorough
def test_promise_6_a_record_from_an_old_backup_cannot_take_live_copies_back(trial):
    trial.stop_at(PAUSED)
    backup = trial.record_page(trial.source)
    trial.stop_at({"phase": "released", "side": "target", "resource": "record"})
    trial.source.api.patch(*address(backup), {"data": backup["data"]})
    so_far = trial.events()

    for command in ("rollback", "move"):
        assert trial.run(command).expect(1).json["state"] == "released"

    assert trial.events() == so_far


@pytest.mark.thorough
def test_promise_4_the_runbook_for_a_lost_manifest(trial):
    trial.stop_at(COMMIT)
    (shard,) = json.loads(trial.record_page(trial.source)["data"]["record.json"])["manifest"]
    trial.source.api.delete("v1", "ConfigMap", trial.state, shard)

    result = trial.run("move").expect(1).json

    assert "a part of it is missing" in result["error"] and "runbook" in result["remedy"]
    assert not trial.is_paused(trial.target, CLUSTER) and trial.is_paused(trial.source, CLUSTER)
    assert len(trial.objects("source")) == len(trial.before)
    assert trial.status()["manager"] == "target"
    assert trial.run("move").expect(1).json["error"] == result["error"]
    trial.assert_promises()
