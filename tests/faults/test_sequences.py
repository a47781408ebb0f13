"""Random sequences of commands and mishaps on three clusters, judged after every step.

PIVOT_SEQUENCES=long runs the long ones, which PIVOT_FAULT_SEED shifts and PIVOT_FAULT_SHARD
splits. A failure prints its steps, and PIVOT_SEQUENCES="sync a b; ..." replays them.
"""

import os
import random
import re
from collections import Counter

import pytest

from pivot.sandbox.plane import start_planes
from tests.faults.sequence_choice import Chooser
from tests.faults.sequence_outcomes import Outcome
from tests.faults.sequence_promises import Promises
from tests.faults.sequence_state import SIDES
from tests.faults.sequence_steps import USER_STEPS
from tests.faults.sequence_world import World
from tests.support.planes import TEST_FLAGS, schemas

_KINDS = ("Cluster", "Machine", "Metal3Cluster", "Metal3Machine", "BareMetalHost", "HardwareData")
_WANTED = os.environ.get("PIVOT_SEQUENCES", "short")
_SHORT_SEEDS, _SHORT_STEPS = ("2.1", "2.15", "2.33"), 7
_LONG_SEQUENCES, _LONG_STEPS = 40, 25


def _seeds():
    if _WANTED != "long":
        return _SHORT_SEEDS if _WANTED == "short" else ["replay"]
    shard = re.fullmatch(r"([1-9]\d*)/([1-9]\d*)", os.environ.get("PIVOT_FAULT_SHARD", "1/1"))
    shift = os.environ.get("PIVOT_FAULT_SEED", "1")
    if not shard or int(shard[1]) > int(shard[2]):
        pytest.exit("PIVOT_FAULT_SHARD must be like 2/4: the second of four shards.", 4)
    seeds = [f"{shift}.{number}" for number in range(_LONG_SEQUENCES)]
    return seeds[int(shard[1]) - 1 :: int(shard[2])]


class Tally:
    def __init__(self):
        self.counts = Counter()

    def pytest_terminal_summary(self, terminalreporter):
        terminalreporter.section("sequences")
        terminalreporter.line(
            "{sequences} sequences, {steps} steps, {broken} broke a rule\n"
            "{commands} steps were commands: {wrote} wrote, {killed} were killed, "
            "{printed} were run as printed".format_map(self.counts)
        )


@pytest.fixture(scope="module")
def tally(request):
    request.config.pluginmanager.register(plugin := Tally())
    return plugin.counts


@pytest.fixture(scope="module")
def sites():
    crds = [crd for crd in schemas() if crd["spec"]["names"]["kind"] in _KINDS]
    with start_planes(SIDES, shared_etcd=True, crds=crds, apiserver_flags=TEST_FLAGS) as planes:
        yield planes


@pytest.fixture
def world(sites, tmp_path, monkeypatch):
    # A failover writes its report here, and no command may find a cluster of the user's.
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "none"))
    with World(sites, tmp_path) as world:
        yield world


class Referee:
    def __init__(self, world, tally):
        self._world, self._tally = world, tally
        self._promises = Promises(world.state)
        # What each side held at its latest snapshot.
        self._stored = {}
        self.log, self.output = [], ""

    def play(self, step):
        """The rules that the step broke."""
        world, (verb, *words) = self._world, step.split()
        self.log.append(step)
        if verb in USER_STEPS:
            getattr(world, verb)(*words)
            self._promises.user_did(verb, world.tail.news())
            return []
        before, snapshots = world.state.copy(), self._count_snapshots()
        command, result, killed = world.run(step)
        events = world.tail.news()
        new = self._count_snapshots() - snapshots
        self._note(command, result, killed, events, printed=verb == "printed")
        broken = self._promises.pivot_did(command, events)
        if new:
            self._stored[command.source] = (
                before.fleet[command.source],
                before.journal[command.source],
            )
        if command.name == "restore":
            stored = self._stored.get(command.source, ({}, {}))
            before.fleet[command.source], before.journal[command.source] = stored
        if verb == "printed" and result.code == 2:
            broken.append("a printed command is wrong usage")
        if not killed:
            outcome = Outcome(command, result, events, before, world.state, world.gateways, new)
            broken += outcome.faults()
        return broken

    def _count_snapshots(self):
        return sum(len(self._world.snapshots(side)) for side in SIDES)

    def _note(self, command, result, killed, events, printed):
        self._tally.update(commands=1, wrote=int(bool(events)), killed=killed, printed=printed)
        self.output = result.err[-1500:]
        if printed:
            self.log[-1] += f" ({command.name} {command.source or '-'} {command.target})"
        checks = sorted(set(re.findall(r'"id": ?"([a-z]+(?:-[a-z]+)+)"', result.out)))
        ending = "killed" if killed else f"exit {result.code}"
        self.log[-1] += f"  -> {ending}, {len(events)} changes {' '.join(checks)}"


@pytest.mark.parametrize("seed", _seeds())
def test_a_sequence_keeps_the_promises_and_exit_0_means_done(world, tally, seed):
    referee = Referee(world, tally)
    referee.play("rebuild a settled")
    if seed == "replay":
        steps = (step.strip() for step in _WANTED.split(";"))
    else:
        chooser = Chooser(random.Random(seed), world)
        steps = (chooser.next() for _ in range(_LONG_STEPS if _WANTED == "long" else _SHORT_STEPS))
    tally["sequences"] += 1
    played = []
    try:
        for step in steps:
            played.append(step)
            tally["steps"] += 1
            broken = referee.play(step)
            if broken:
                raise AssertionError("\n".join([*broken[:10], "", referee.output]))
    except Exception as error:
        tally["broken"] += 1
        error.add_note(f"Seed {seed}. To replay it: PIVOT_SEQUENCES='{'; '.join(played)}'")
        raise
    finally:
        print("\n".join(referee.log[1:]))
