"""Real processes: killed, interrupted, stalled, and two at once."""

import os
import shutil
import signal
import threading

import pytest

from pivot.sandbox.api import address, wait_for
from tests.faults.trial import (
    CLUSTER,
    COMMIT,
    COPYING,
    HOST,
    LEASE,
    PAUSED,
    PAUSING,
    RETIRING,
    STAGING,
    UNPAUSING,
    VERIFIED,
    Trial,
    ending,
)
from tests.support.commands import finish, start
from tests.support.proxy import DROP


def elsewhere(trial, tap, folder, *flags):
    """`pivot move` on a machine that has nothing but the two kubeconfigs."""
    folder.mkdir()
    words = trial.flags(tap)
    for side, name in zip(tap, ("a", "b"), strict=True):
        shutil.copy(side.kubeconfig, folder / name)
        words[words.index(side.kubeconfig)] = name
    kept = {name: value for name, value in os.environ.items() if name.startswith("PYTHON")}
    return start("move", *words, *flags, cwd=folder, env={"HOME": str(folder), **kept})


def resumed(moment):
    """A resumed run need not write the record before this, so the tap cannot know the phase."""
    return {field: value for field, value in moment.items() if field != "phase"}


@pytest.mark.thorough
@pytest.mark.parametrize(
    "flags",
    [[], pytest.param(["--no-stage"], marks=pytest.mark.thorough)],
    ids=["staged", "unstaged"],
)
def test_promise_5_sigkill_in_each_phase_and_another_machine_finishes(
    planes, namespace, flags, tmp_path
):
    trial = Trial(planes, namespace, flags)
    copying, pausing = resumed(COPYING), resumed(PAUSING)
    early = [pausing, copying] if "--no-stage" in trial.flags() else [copying, pausing]
    unpausing = resumed(UNPAUSING) | {"method": "PATCH"}
    for number, moment in enumerate([*early, COMMIT, unpausing, resumed(RETIRING)]):
        with trial.tap() as tap:
            tap.after(moment, lambda: process.kill() or DROP)  # noqa: B023
            process = elsewhere(trial, tap, tmp_path / str(number))
            finish(process).expect(-signal.SIGKILL)
        trial.expire_leases()
    assert 0 < len(trial.names("source")) < len(trial.before) - 1, "half of the source is gone"

    with trial.tap() as tap:
        last = finish(elsewhere(trial, tap, tmp_path / "last")).expect(0)

    assert "Resuming run" in last.err
    trial.assert_moved()


@pytest.mark.thorough
def test_a_killed_run_delays_the_next_by_its_own_lease_duration(trial):
    with trial.tap() as tap:
        tap.after(STAGING, tap.die)
        trial.run("move", "--lease-duration", "3s", via=tap).expect(1)

    result = trial.run("move", "--lease-duration", "1h").expect(0)

    assert "up to 3 s for the Lease" in result.err
    trial.assert_moved()


@pytest.mark.thorough
def test_promise_5_signals_stop_at_a_safe_point_and_say_where_things_stand(trial):
    stops = [
        (signal.SIGINT, STAGING, "source", "still runs on the source"),
        (signal.SIGTERM, PAUSING, "neither", "The fleet is paused"),
        # Once it has begun to commit, it goes on until the fleet has a manager again.
        (signal.SIGINT, COMMIT, "target", "The target manages the fleet"),
    ]
    for number, moment, manager, words in stops:

        def interrupt(number=number):
            process.send_signal(number)
            assert any("Stopping at the next safe point" in line for line in process.stderr)

        with trial.tap() as tap:
            tap.after(moment, interrupt)
            with ending(start("move", *trial.flags(tap), "-o", "json")) as process:
                process.wait(180)
                result = finish(process).expect(1)

        assert result.json["error"] == "Stopped on request."
        assert words in result.json["remedy"]
        assert trial.status()["manager"] == manager
        assert not any(plane.api.list(*LEASE, trial.state) for plane in trial.planes)

    assert not trial.is_paused(trial.target, CLUSTER)
    trial.run("move").expect(0)
    trial.assert_moved()


@pytest.mark.thorough
def test_promise_1_of_two_runs_at_once_the_second_is_refused(trial):
    held = threading.Event()
    with trial.tap() as tap:
        tap.before(STAGING, lambda: held.set() or tap.target.block(180))
        flags = ["--lease-duration", "10s", "--request-timeout", "5m"]
        with ending(start("move", *trial.flags(tap), *flags)) as first:
            assert held.wait(180)
            for command in ("move", "rollback"):
                assert "Another run" in trial.run(command).expect(3).json["error"]
            assert f"/{first.pid}/" in trial.status()["runningOn"]
            tap.target.release()
            finish(first).expect(0)
    trial.assert_moved()


@pytest.mark.thorough
def test_promise_1_two_runs_that_start_together_move_the_fleet_once(trial):
    flags = [*trial.flags(), "--lease-duration", "10s"]
    with ending(start("move", *flags)) as one, ending(start("move", *flags)) as other:
        codes = sorted(finish(process).code for process in (one, other))
    assert codes in ([0, 0], [0, 3])
    trial.assert_moved()


def test_promise_1_a_run_that_loses_its_lease_stops_writing(trial):
    def refused_renewal(request):
        return request.method == "GET" and "/leases/" in request.path and request.answered

    def take_the_lease():
        seen = len(tap.target.log)
        for lease in trial.target.api.list(*LEASE, trial.state):
            trial.target.api.patch(*address(lease), {"spec": {"holderIdentity": "a rival"}})
        wait_for(lambda: any(map(refused_renewal, tap.target.log[seen:])), "a renewal")
        taken.append(len(tap.writes))
        tap.target.block(2)

    taken = []
    with trial.tap() as tap:
        tap.after(STAGING, take_the_lease)
        result = trial.run("move", "--concurrency", 1, "--lease-duration", "2s", via=tap).expect(1)

    assert "lost its Lease on the target to a rival" in result.json["error"]
    assert "pivot status" in result.json["remedy"]
    assert [write for write in tap.writes[taken[0] :] if write.resource != "leases"] == []


def stall_while(trial, moment, meanwhile):
    """SIGSTOP a move with this write on its way. It lands after `meanwhile`; then the run wakes."""
    stalled, landed = threading.Event(), threading.Event()
    with trial.tap() as tap:

        def stall():
            process.send_signal(signal.SIGSTOP)
            stalled.set()
            return getattr(tap, moment["side"]).block(300)

        tap.before(moment, stall)
        tap.after(moment, landed.set)
        flags = ["--concurrency", 1, "--lease-duration", "3s", "--request-timeout", "10m"]
        with ending(start("move", *trial.flags(tap), *flags, "-o", "json")) as process:
            assert stalled.wait(180)
            meanwhile()
            seen = len(tap.writes)
            getattr(tap, moment["side"]).release()
            assert landed.wait(180)
            process.send_signal(signal.SIGCONT)
            result = finish(process).expect(1)
    assert [write for write in tap.writes[seen:] if write.resource != "leases"] == []
    return result


@pytest.mark.thorough
@pytest.mark.parametrize("moment", [COMMIT, VERIFIED], ids=["commit", "manifest"])
def test_promise_1_a_stalled_run_cannot_commit_after_a_rollback(trial, moment):
    stall_while(trial, moment, lambda: trial.run("rollback").expect(0))

    assert trial.status()["state"] == "rolled-back"
    trial.run("rollback").expect(0)
    trial.assert_rolled_back()


@pytest.mark.thorough
@pytest.mark.parametrize(
    "moment", [PAUSING, COPYING | {"resource": "clusters"}], ids=["pause", "create"]
)
def test_promise_5_a_write_that_lands_after_the_rollback_is_rolled_back_too(trial, moment):
    stall_while(trial, moment, lambda: trial.run("rollback").expect(0))

    assert trial.run("rollback").expect(0).json["outcome"] == "rolled-back"
    trial.assert_rolled_back()
    assert trial.run("rollback").expect(0).json["outcome"] == "nothing-to-roll-back"


@pytest.mark.thorough
def test_promise_6_a_stalled_run_cannot_touch_copies_that_are_live(trial):
    restoring = {"side": "target", "resource": "baremetalhosts/status", "name": HOST[1]}

    result = stall_while(trial, restoring, lambda: trial.run("move").expect(0))

    assert "lost its Lease" in result.json["error"]
    trial.assert_moved()


@pytest.mark.thorough
def test_a_stalled_run_that_is_told_to_stop_speaks_of_the_journal_as_it_is_now(trial):
    stalled = threading.Event()
    with trial.tap() as tap:

        def stall():
            process.send_signal(signal.SIGSTOP)
            stalled.set()
            return tap.source.block(300)

        def never_renew(request):
            return DROP if stalled.is_set() and "/leases/" in request.path else None

        tap.after(PAUSED, stall)
        tap.rules.append(never_renew)
        with ending(start("move", *trial.flags(tap), "-o", "json")) as process:
            assert stalled.wait(180)
            trial.expire_leases()
            trial.run("move").expect(0)
            # As a daemon does to its run when it wakes without the job's Lease.
            process.terminate()
            process.send_signal(signal.SIGCONT)
            said = finish(process).expect(1).json

    assert said["remedy"] == "The target has the fleet, and the source is cleaned up."
    assert said["state"] == "done"
    trial.assert_moved()


@pytest.mark.parametrize("command", ["move", "rollback"])
def test_a_run_that_cannot_read_the_journal_again_says_that_it_does_not_know(trial, command):
    moment = PAUSED
    if command == "rollback":
        trial.stop_at(PAUSED)
        moment = {"phase": "aborted", "resource": "record"}
    with trial.tap() as tap:
        tap.after(moment, tap.die)
        remedy = trial.run(command, via=tap).expect(1).json["remedy"]

    assert "is not known" in remedy and "is paused" not in remedy
