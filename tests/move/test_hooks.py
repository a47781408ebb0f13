"""Hooks in moves, rollbacks and failovers."""

import json

import pytest

from pivot.sandbox.api import wait_for
from pivot.sandbox.fleet import SECRET_MARKER, SECRET_MARKER_BASE64, metal3_fleet
from pivot.sandbox.seeding import seed
from tests.support.commands import finish, pivot, start
from tests.support.dumps import assert_arrived, assert_empty, assert_unchanged
from tests.support.history import History
from tests.support.hooks import Recorder
from tests.support.promises import assert_promises
from tests.support.standbys import Sites, as_text

RUNNING = {"cluster-0", "cluster-0-host-0"}
FAILED = {("hook-failed", None)}


@pytest.fixture
def sites(planes, namespace):
    seed(planes.source, metal3_fleet(namespace, 1, 1, 0))
    return Sites(*planes, namespace)


@pytest.fixture
def hook(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Recorder(tmp_path)


def test_a_failure_before_the_commit_rolls_back_and_one_after_it_is_called_again(sites, hook):
    before = sites.on(sites.source)
    hook.set("fail", "before-commit")

    with History((sites.source, sites.target), [sites.namespace]) as history:
        failed = sites.run("move", *hook.flags, code=1)
        assert (failed.findings(), failed.json["state"]) == (FAILED, "rolled-back")
        assert "site: the switch did not answer" in failed.err
        assert hook.points == ["before-pause", "before-commit", "after-rollback", "after-run"]
        assert hook.calls[-1]["result"] == "failed"
        assert_unchanged(before, sites.on(sites.source))
        assert_empty(sites.on(sites.target))

        hook.clear()
        hook.set("fail", "after-unpause")
        failed = sites.run("move", *hook.flags, code=1)
    assert (failed.findings(), failed.json["state"]) == (FAILED, "done")
    assert_promises(history.events)
    assert_arrived(before, sites.on(sites.target))
    assert_empty(sites.on(sites.source))

    assert "was not given it" in sites.run("move", code=1).err
    hook.clear()
    for _ in range(2):
        sites.run("move", *hook.flags)
    assert hook.points[4:] == [
        *("before-pause", "before-commit", "after-unpause", "after-run"),
        *("after-unpause", "after-run", "after-run"),
    ]
    assert [each["name"] for each in hook.calls[6]["handedOver"]] == ["cluster-0"]
    told = json.dumps(hook.calls)
    assert SECRET_MARKER not in told and SECRET_MARKER_BASE64 not in told


@pytest.mark.thorough
@pytest.mark.parametrize("point", ["before-pause", "before-commit", "after-unpause"])
def test_a_hook_that_was_killed_is_called_again_and_no_other(sites, hook, point):
    before = sites.on(sites.source)
    hook.set("hang", point)
    with start("move", *sites.both, *hook.flags) as process:
        wait_for(lambda: point in hook.points, "the hook")
        process.kill()
    hook.clear()
    sites.expire_leases()

    sites.run("move", *hook.flags)

    expected = ["before-pause", "before-commit", "after-unpause", "after-run"]
    assert hook.points == sorted([*expected, point], key=expected.index)
    assert len({each["run"] for each in hook.calls[:-1]}) == 1
    assert_arrived(before, sites.on(sites.target))


@pytest.mark.thorough
def test_what_changes_during_the_last_hook_is_seen_before_the_commit(sites, hook):
    hook.set("hang", "before-commit")
    process = start("move", *sites.both, *hook.flags)
    wait_for(lambda: "before-commit" in hook.points, "the hook")
    sites.patch(sites.source, "Cluster", "cluster-0", {"metadata": {"labels": {"late": "yes"}}})
    hook.clear()

    finish(process).expect(0)

    assert "late" in sites.on(sites.target).one("Cluster", "cluster-0")["metadata"]["labels"]


@pytest.mark.thorough
def test_a_rollback_says_which_hook_it_still_owes(sites, hook):
    hook.set("fail", "before-commit")
    sites.run("move", *hook.flags, "--no-rollback", code=1)

    assert sites.run("rollback", code=1).findings() == FAILED
    assert sites.running(sites.source) == RUNNING
    assert sites.run("rollback", *hook.flags).json["outcome"] == "rolled-back"
    assert sites.run("rollback", *hook.flags).json["outcome"] == "nothing-to-roll-back"
    assert hook.points.count("after-rollback") == 1


@pytest.mark.thorough
def test_a_failover_without_the_source_stops_for_a_hook_until_it_is_allowed_by_name(sites, hook):
    sites.sync()
    first = "before-source-down-failover"
    # A source that answers must not be cut off.
    pivot("failover", "--source-is-down", *sites.alone, *hook.flags).expect(3)
    assert first not in hook.points
    for point in (first, "after-unpause"):
        hook.set("fail", point)

    for allowed in ([], ["--allow", "hook-failed=another"]):
        refused = sites.lose_source(*hook.flags, *allowed, code=3)
        assert refused.findings() == FAILED and "hook-failed=site" in refused.err
    sites.lose_source(*hook.flags, "--allow", "hook-failed", code=2)
    assert sites.running(sites.target) == set()

    sites.lose_source(*hook.flags, "--allow", "hook-failed=site")
    assert sites.running(sites.target) == RUNNING
    assert hook.points[-3:] == [first, "after-unpause", "after-run"]


@pytest.mark.thorough
def test_a_failover_without_the_source_calls_a_failed_last_hook_again(sites, hook):
    sites.sync()
    hook.set("fail", "after-unpause")
    for _ in range(2):
        assert sites.lose_source(*hook.flags, code=1).findings() == FAILED
        assert sites.running(sites.target) == RUNNING
    hook.clear()

    sites.lose_source(*hook.flags)

    assert hook.points.count("after-unpause") == 3
    assert hook.points.count("before-source-down-failover") == 1


def test_a_plan_shows_the_hooks_calls_none_and_holds_its_move_to_them(sites, hook, tmp_path):
    shown = pivot("plan", *as_text(sites.both), *hook.flags, "--out", "plan.json").expect(0).out
    assert "before-pause: site will run" in shown and "--hooks" in shown
    assert shown.index("hooks that come first") < shown.index("Pause the source")
    assert "before-source-down-failover" not in shown and hook.calls == []
    assert "other hooks" in sites.run("move", "--plan", "plan.json", code=2).err

    missing = {"hooks": {"dhcp": {"at": "after-rollback", "command": ["./no-such-program"]}}}
    (tmp_path / "missing.json").write_text(json.dumps(missing))
    assert sites.run("move", "--hooks", "missing.json", code=3).findings() == FAILED
