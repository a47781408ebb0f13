"""A stop at each write: it lands, and the process never hears of it nor writes again."""

from collections.abc import Callable
from typing import NamedTuple

import pytest

from tests.faults import starts, way_back
from tests.faults.commands import (
    FENCE,
    IN_PLACE,
    MOVE,
    PLANNED,
    RELEASE,
    REMOVE,
    RESOLVE,
    RESTORE,
    ROLLBACK,
    SOURCE_DOWN_FAILOVER,
    SYNC,
)
from tests.faults.recoveries import (
    move_on,
    roll_back,
    roll_back_failover,
    roll_back_wave,
    run_again,
    take_over,
    take_over_and_go_back,
    uninterrupted,
)
from tests.faults.sweep import TALLY, chosen


class Scenario(NamedTuple):
    start: Callable
    command: tuple
    then: Callable
    thorough: bool = True


SCENARIOS = {
    "staged-then-resume": Scenario(starts.staged, MOVE, move_on, thorough=False),
    "staged-then-rollback": Scenario(starts.staged, MOVE, roll_back, thorough=False),
    "unstaged-then-resume": Scenario(starts.unstaged, MOVE, move_on),
    "unstaged-then-rollback": Scenario(starts.unstaged, MOVE, roll_back),
    "waves-then-resume": Scenario(starts.in_waves, MOVE, move_on),
    "rollback-then-rollback": Scenario(starts.verified, ROLLBACK, roll_back),
    "rollback-then-move": Scenario(starts.verified, ROLLBACK, move_on),
    "takeover-then-resume": Scenario(
        starts.synced, SOURCE_DOWN_FAILOVER, run_again, thorough=False
    ),
    "release-then-resume": Scenario(starts.all_held_back, RELEASE, run_again),
    "fence-then-resume": Scenario(starts.taken_over, FENCE, run_again),
    "later-sync-then-resume": Scenario(starts.drifted_and_without_spare, SYNC, run_again),
    "later-sync-then-takeover": Scenario(starts.drifted_and_without_spare, SYNC, take_over),
    "lost-record-then-resume": Scenario(starts.record_lost, SYNC, run_again),
    "lost-record-then-takeover": Scenario(starts.record_lost, SYNC, take_over),
    "other-record-then-resume": Scenario(starts.record_of_another_source, SYNC, run_again),
    "other-record-then-takeover": Scenario(starts.record_of_another_source, SYNC, take_over),
    "planned-then-takeover": Scenario(starts.drifted, PLANNED, take_over_and_go_back),
    "planned-then-resume": Scenario(starts.drifted, PLANNED, run_again),
    "planned-then-rollback": Scenario(starts.drifted, PLANNED, roll_back_failover),
    "remove-then-resume": Scenario(starts.synced, REMOVE, run_again),
    "remove-then-takeover": Scenario(starts.synced, REMOVE, take_over),
    "first-sync-then-resume": Scenario(starts.unsynced, SYNC, run_again),
    "first-sync-then-takeover": Scenario(starts.unsynced, SYNC, take_over),
    "restore-then-resume": Scenario(starts.snapshot_taken, RESTORE, run_again),
    "in-place-then-resume": Scenario(way_back.deleted, IN_PLACE, way_back.restore_again),
    "in-place-release-then-resume": Scenario(way_back.restored, RELEASE, way_back.release_again),
    "resolve-then-resume": Scenario(way_back.diverged, RESOLVE, way_back.resolve_again),
    "waves-then-rollback": Scenario(starts.in_waves, MOVE, roll_back_wave),
}


@pytest.mark.usefixtures("in_own_folder")
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.thorough] * scenario.thorough)
        for name, scenario in SCENARIOS.items()
    ],
)
def test_promise_5_a_stop_at_any_write_loses_nothing(planes, name):
    scenario = SCENARIOS[name]
    points, lost = uninterrupted(planes, scenario.start, scenario.command).writes, []
    tally = TALLY[name] = [len(points), 0, 0]
    for point in chosen(points, name):
        trial = starts.fresh(planes, scenario.start)
        try:
            trial.stop_at(point._asdict(), *scenario.command)
            scenario.then(trial, point, scenario)
        except AssertionError as error:
            lost.append(f"after {point} (in {trial.namespace}): {error}")
        tally[1:] = tally[1] + 1, len(lost)
    assert not lost, "\n\n".join(lost)
