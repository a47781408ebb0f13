"""A stop at each write: it lands, and the process never hears of it nor writes again."""

import functools
import secrets

import pytest

from tests.faults.sweep import TALLY, chosen
from tests.faults.trial import VERIFIED, Trial

AFTER_COMMIT = ("committed", "released", "done")
SCENARIOS = {
    "staged-then-resume": ((), "move", "move"),
    "staged-then-rollback": ((), "move", "rollback"),
    "unstaged-then-resume": (("--no-stage",), "move", "move"),
    "unstaged-then-rollback": (("--no-stage",), "move", "rollback"),
    "waves-then-resume": (("--wave-size", "1"), "move", "move"),
    "rollback-then-rollback": ((), "rollback", "rollback"),
    "rollback-then-move": ((), "rollback", "move"),
}


def ready_for(planes, flags, command):
    trial = Trial(planes, f"sweep-{secrets.token_hex(4)}", flags)
    if command == "rollback":
        trial.stop_at(VERIFIED)
    return trial


@functools.cache
def writes_of(planes, flags, command):
    trial = ready_for(planes, flags, command)
    with trial.tap() as tap:
        trial.run(command, "--concurrency", 1, "--lease-duration", "1h", via=tap).expect(0)
    return tap.writes


def recover(trial, point, command):
    if command == "rollback" and point.phase not in AFTER_COMMIT:
        trial.run("rollback").expect(0)
        trial.assert_rolled_back()
        return
    if command == "rollback":
        so_far = trial.events()
        assert "pivot move" in trial.run("rollback").expect(3).json["remedy"]
        assert trial.events() == so_far
    trial.run("move").expect(0)
    trial.assert_moved()


@pytest.mark.parametrize(
    "scenario",
    [pytest.param(name, marks=[pytest.mark.thorough] * ("waves" in name)) for name in SCENARIOS],
)
def test_promise_5_a_stop_at_any_write_loses_nothing(planes, scenario):
    flags, first, then = SCENARIOS[scenario]
    points, lost = writes_of(planes, flags, first), []
    tally = TALLY[scenario] = [len(points), 0, 0]
    for point in chosen(points, scenario):
        trial = ready_for(planes, flags, first)
        try:
            trial.stop_at(point._asdict(), first)
            recover(trial, point, then)
        except AssertionError as error:
            lost.append(f"after {point} (in {trial.namespace}): {error}")
        tally[1:] = tally[1] + 1, len(lost)
    assert not lost, "\n\n".join(lost)
