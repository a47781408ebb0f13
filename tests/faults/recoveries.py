"""What follows a stop, and how it must end. Each gets the trial, the point and the scenario."""

import functools
import json
from typing import NamedTuple

from tests.faults.commands import (
    FENCE,
    MOVE,
    PLANNED,
    RELEASE,
    REMOVE,
    RESTORE,
    ROLLBACK,
    SOURCE_DOWN_FAILOVER,
    SYNC,
)
from tests.faults.end_states import content, differences
from tests.faults.standby_trial import EVERYTHING, POOL, SPARE_PARTS
from tests.faults.starts import fresh
from tests.faults.trial import BYSTANDER, CLUSTER, HOST, SPARE
from tests.faults.way_back import Turned
from tests.support.dumps import assert_arrived, assert_unchanged
from tests.support.journals import page_text

AFTER_COMMIT = ("committed", "released", "done")
# The checker knows only the source as it is now.
OF_AN_OLDER_COPY = (
    ("unpaused without its status", HOST[0]),
    ("unpaused without what it needs", CLUSTER[0]),
)

# By command: what the source and the target run afterwards, of what the source has.
RUNNING_AFTER = {
    SYNC: (EVERYTHING, set()),
    REMOVE: (EVERYTHING, set()),
    PLANNED: (set(), EVERYTHING),
    SOURCE_DOWN_FAILOVER: (EVERYTHING, {CLUSTER, HOST}),
    RESTORE: (EVERYTHING, {CLUSTER, HOST}),
    RELEASE: (EVERYTHING, EVERYTHING),
    FENCE: ({SPARE}, {CLUSTER, HOST}),
}


class Uninterrupted(NamedTuple):
    writes: list
    end_state: dict | None


@functools.cache
def uninterrupted(planes, start, command):
    trial = fresh(planes, start)
    with trial.tap() as tap:
        trial.run(*command, "--concurrency", 1, "--lease-duration", "1h", via=tap).expect(0)
    has_end_state = command in RUNNING_AFTER and not isinstance(trial, Turned)
    return Uninterrupted(tap.writes, done(trial, command)[1] if has_end_state else None)


def done(trial, command):
    """Checks that the command has done its job. Returns the history and the end state."""
    events = trial.judge(vouched=command in (SOURCE_DOWN_FAILOVER, RESTORE, RELEASE, FENCE))
    present = {(key.kind, key.name) for key in trial.before}
    for side, running in zip(("source", "target"), RUNNING_AFTER[command], strict=True):
        assert trial.running(side, events) == running & present, f"what runs on the {side}"
    state = trial.end_state(events)
    if command in (SYNC, REMOVE):
        assert not [e for e in events if e.side == "source" and e.type != "EXISTING"]
        assert not [e for e in events if e.side == "target" and e.key.kind == POOL[0]]
    if command == REMOVE:
        assert state["target"] == {"objects": {}, "epochs": {}, "standbys": {}}
    elif command == SYNC:
        (standby,) = state["target"]["standbys"].values()
        assert standby["data"].keys() == {POOL[1]}
        assert all(unit["complete"] for unit in standby["units"].values())
        copies = trial.objects("target", events)
        assert not differences(content(trial.before.without(POOL)), content(copies))
    elif command != FENCE:
        waiting = () if SPARE in RUNNING_AFTER[command][1] else SPARE_PARTS
        arrived = trial.objects("target", events).without(*waiting)
        assert_arrived(trial.before.without(*waiting), arrived)
    return events, state


def move_on(trial, *_):
    trial.run(*MOVE).expect(0)
    trial.assert_moved()


def assert_rollback_refuses(trial, remedy):
    so_far = trial.events()
    given = trial.run(*ROLLBACK).expect(3).json["remedy"]
    assert remedy in given, f"the remedy is: {given}"
    assert trial.events() == so_far, "a refused rollback wrote something"


def roll_back(trial, point, _):
    if point.phase in AFTER_COMMIT:
        assert_rollback_refuses(trial, "pivot move")
        move_on(trial)
    else:
        trial.run(*ROLLBACK).expect(0)
        trial.assert_rolled_back()


def committed_waves(trial):
    pages = trial.objects("source", namespace=trial.state).of_kind("ConfigMap")
    records = (json.loads(page_text(p)) for p in pages if "record.json" in p.get("data", ()))
    return max(each["wave"]["number"] for each in records if each["state"] in AFTER_COMMIT)


def roll_back_wave(trial, point, scenario):
    """The Cluster is the first wave, and the spare the second."""
    if point.phase in AFTER_COMMIT:
        # Only the user's own command has the patches and overrides that a later wave needs.
        is_last = committed_waves(trial) == 2
        assert_rollback_refuses(trial, "pivot move" if is_last else "the same move again")
        move_on(trial)
        return
    if CLUSTER in trial.names("source"):
        roll_back(trial, point, scenario)
        return
    trial.run(*ROLLBACK).expect(0)
    first = {(key.kind, key.name) for key in trial.before.without(*SPARE_PARTS)}
    assert_unchanged(trial.before.without(*first), trial.objects("source").without(BYSTANDER))
    assert_arrived(trial.before.without(*SPARE_PARTS, BYSTANDER), trial.objects("target"))
    move_on(trial)


def run_again(trial, _, scenario):
    """It ends as if it had not been stopped, and one more run changes nothing."""
    expected = uninterrupted(trial.planes, scenario.start, scenario.command).end_state
    trial.run(*scenario.command).expect(0)
    events, state = done(trial, scenario.command)
    assert not (found := differences(expected, state)), f"it ends otherwise: {found}"
    trial.run(*scenario.command).expect(0)
    later = trial.history()
    assert not [e for e in later[len(events) :] if e.key.namespace == trial.namespace]
    assert not (found := differences(state, trial.end_state(later))), f"a rerun changes {found}"


def roll_back_failover(trial, point, scenario):
    if point.phase in AFTER_COMMIT:
        assert_rollback_refuses(trial, "pivot failover")
        run_again(trial, point, scenario)
        return
    trial.run(*ROLLBACK).expect(0)
    events = trial.judge()
    assert_unchanged(trial.before, trial.objects("source", events))
    assert not trial.running("target", events)
    trial.end_state(events)
    trial.start_history()
    run_again(trial, point, scenario._replace(command=SYNC))


def take_over(trial, *_):
    """It may hold the Cluster back, but runs only a whole one. Returns whether it does."""
    result = trial.run(*SOURCE_DOWN_FAILOVER)
    events = trial.history()
    running = trial.running("target", events)
    if CLUSTER not in running:
        assert result.code in (1, 3), f"exit {result.code}, and no Cluster runs: {result.out}"
        assert not running, f"{running} runs without its Cluster"
        trial.judge(vouched=True)
        return False
    result.expect(0)
    assert HOST in running
    is_older = trial.version_on_target(events) is not trial.versions[-1]
    trial.judge(vouched=True, but=OF_AN_OLDER_COPY if is_older else ())
    return True


def take_over_and_go_back(trial, point, _):
    """The source dies with the run, comes back, and in the end has its fleet and a standby."""
    if point.phase == "done":
        # The next failover in the same direction drops a finished one's manifest.
        run = json.loads(page_text(trial.record_page(trial.source)))["id"]
        trial.overlooked = (f"pivot-run-{run}-",)
    is_taken = take_over(trial)
    if str(point) == "open source POST record 0":
        # The target never heard of this run, so no takeover has ended it.
        assert trial.run(*FENCE).expect(1).findings() == {("unfinished-run", None)}
        trial.run(*ROLLBACK).expect(0)
    trial.run(*FENCE).expect(0)
    events = trial.judge(vouched=True, but=OF_AN_OLDER_COPY)
    running = [trial.running(side, events) for side in ("source", "target")]
    assert running[0] == EVERYTHING - running[1], f"after the fence, the sides run {running}"
    trial.end_state(events)
    whole = trial.version_on_target(events) if is_taken else trial.before
    if is_taken:
        trial.start_history()
        for command in (SYNC, PLANNED):
            trial.run(*command, via=trial.planes[::-1]).expect(0)
        trial.judge(source="target", target="source")
    trial.start_history()
    assert not (found := differences(content(whole), content(trial.before))), f"lost: {found}"
    trial.run(*SYNC).expect(0)
    done(trial, SYNC)
