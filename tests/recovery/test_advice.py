"""Each command that pivot prints runs as printed, and what it says of a standby is true."""

import re

import pytest

from pivot.sandbox.api import address
from tests.faults.trial import PAUSED
from tests.support.commands import pivot
from tests.support.printed import printed_commands, run_printed
from tests.support.proxy import FaultProxy
from tests.support.standbys import Sites, as_text, names

CLUSTER = {"cluster-0", "cluster-0-host-0"}
SMALL = CLUSTER | {"spare-0"}


def in_text(command, sites, *flags, code=0, alone=False):
    return pivot(command, *as_text(sites.alone if alone else sites.both), *flags).expect(code)


@pytest.mark.thorough
def test_the_printed_commands_lead_from_a_snapshot_all_the_way_home(small, tmp_path):
    with FaultProxy(small.source) as proxy:
        store = Sites(proxy, small.target, small.namespace).snapshot(tmp_path)
    restored = in_text("restore", small, *store, alone=True)
    taken = run_printed(restored, "failover").expect(0)
    run_printed(taken, "release").expect(0)
    assert small.running(small.target) == SMALL

    # The failover was given no kubeconfig for the source, and so leaves that word to the user.
    (fence,) = (words for words in printed_commands(taken.out) if words[0] == "fence")
    fence[fence.index("SOURCE_KUBECONFIG")] = small.source.kubeconfig
    assert pivot(*fence, "--dry-run").expect(0)
    fenced = run_printed(in_text("status", small), "fence").expect(0)
    for command in ("sync", "failover"):
        run_printed(fenced, command).expect(0)
    assert (small.running(small.source), small.running(small.target)) == (SMALL, set())


@pytest.mark.thorough
def test_a_spare_that_was_held_back_does_not_block_the_way_home(small):
    small.sync()
    small.lose_source()
    small.run("fence")
    back = small.swapped
    back.sync()

    assert ("skipped", "BareMetalHost/spare-0") in back.run("failover").findings("warning")
    assert (small.running(small.source), small.running(small.target)) == (SMALL, set())
    assert back.run("failover").json["outcome"] == "already-failed-over"
    small.release("--spares", code=2)


@pytest.mark.thorough
def test_a_spare_that_nobody_manages_is_released_as_printed(small):
    small.sync()
    small.lose_source()
    small.empty(small.source)

    refusal = in_text("move", small.swapped, code=3)
    run_printed(refusal, "release").expect(0)
    small.swapped.run("move")
    assert small.running(small.source) == SMALL


@pytest.mark.thorough
def test_the_remedies_for_no_standby_and_for_an_unfinished_run_run_as_printed(small):
    run_printed(in_text("failover", small, code=3), "sync").expect(0)
    small.stop_at(PAUSED, "failover")

    assert printed_commands(in_text("status", small).out)[-1][0] == "rollback"
    run_printed(in_text("sync", small, code=3), "rollback").expect(0)
    assert small.running(small.source) == SMALL


@pytest.mark.thorough
def test_no_message_calls_a_standby_a_run(small, to_third):
    small.sync()
    (page,) = small.stored(small.target)
    standby = re.search(r'"id":"(\w+)"', page["data"]["standby.json"])[1]
    onward = Sites(small.target, to_third.target, small.namespace)

    for command, sites in (("sync", onward), ("move", onward), ("move", small.swapped)):
        refusal = in_text(command, sites, code=3)
        assert standby not in refusal.err


@pytest.mark.parametrize("lost", ["all", "a Secret"])
def test_status_does_not_call_a_damaged_standby_good(small, lost):
    small.sync()
    if lost == "all":
        small.empty(small.target)
    else:
        small.target.api.delete(*address(small.on(small.target).one("Secret", "cluster-0-ca")))

    (standby,) = pivot("status", *small.alone).expect(0).json["standbys"]
    damaged = names(unit for unit in standby["units"] if not unit["complete"])
    assert damaged == ({"cluster-0", "spare-0"} if lost == "all" else {"cluster-0"})
    assert "copies are missing" in in_text("status", small, alone=True).out


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("moment", "fit"),
    [
        (
            {"phase": "open", "side": "target", "method": "PUT", "resource": "record"},
            {"cluster-0", "cluster-1"},
        ),
        ({"side": "target", "resource": "machines"}, {"cluster-0"}),
    ],
    ids=["before-its-first-copy", "while-it-copies"],
)
def test_a_killed_failover_spoils_only_the_copies_that_it_was_writing(sites, moment, fit):
    sites.sync()
    sites.patch(
        sites.source, "Machine", "cluster-1-machine-0", {"metadata": {"labels": {"a": "b"}}}
    )
    sites.stop_at(moment, "failover")

    assert names(sites.lose_source(code=2 - len(fit)).json["released"]) == fit
