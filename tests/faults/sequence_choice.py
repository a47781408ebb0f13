"""Picks a sequence's next step at random, mostly among those that would do something."""

import itertools

from tests.faults.sequence_fleet import CLUSTERS, SPARE, UNIT_OF, UNITS
from tests.faults.sequence_state import SIDES
from tests.faults.sequence_steps import WRONG_CLUSTER, WRONG_NAMESPACE, Command

_PAIRS = list(itertools.permutations(SIDES, 2))
_OUTAGES = ("down", "down", "down", "503", "404", "404-baremetalhosts", "404-secrets")
# About as many writes as the command makes for the whole fleet.
_WRITES = {"move": 80, "failover": 36, "sync": 24, "restore": 40, "rollback": 20}
_OVERRIDES = {
    "sync": ("source-rebuilt", "source-shrank", "handed-over"),
    "restore": ("source-rebuilt", "standby-is-newer", "handed-over"),
    "failover": ("handed-over",),
    "fence": ("two-managers",),
    "release": ("standby-incomplete",),
}


class Chooser:
    def __init__(self, random, world):
        self._random, self._world = random, world
        self._last = ""
        # The latest command with a fault in it, without the fault.
        self._cut_short = None

    def next(self):
        options = [*self._follow_ups(), *self._commands(), *self._mishaps()]
        steps, weights = zip(*(each for each in options if each[0]), strict=True)
        step = self._last = self._random.choices(steps, weights)[0]
        if "@" in step:
            self._cut_short = step.partition(" ")[2]
        return step

    def _pick(self, options):
        options = list(options)
        return self._random.choice(options) if options else None

    def _chance(self, share):
        return self._random.random() < share

    def _follow_ups(self):
        world, step = self._world, self._cut_short
        # As printed, a command would try a failing cluster for minutes.
        if world.printed and not world.failing and not self._last.startswith("gateway"):
            yield f"printed {self._random.randrange(len(world.printed))}", 12
        if step and (world.state.unfinished() or world.was_cut_short):
            yield step, 12
            name, _, rest = step.partition(" ")
            if name in ("move", "failover") and not Command.parse(step).vouches:
                flags = (
                    word for word in rest.split() if word not in ("--no-stage", "--wave-size=1")
                )
                yield self._faulty(f"rollback {' '.join(flags)}"), 10
        for side in world.failing:
            yield f"gateway {side} up", 7

    def _commands(self):
        world, state = self._world, self._world.state
        up = [side for side in SIDES if side not in world.failing]
        down = [side for side in SIDES if world.gateways[side].state == "down"]
        from_manager = [(s, t) for s, t in _PAIRS if state.active(s) and (t in up or s in up)]
        contested = [(s, t) for s, t in _PAIRS if set(state.active(s)) & set(state.active(t))]
        free = [pair for pair in from_manager if pair not in contested]
        to_standby = [(s, t) for s, t in free if state.paused(t)]
        standbys = [("-", side) for side in up if state.paused(side)]
        stored = [(s, t) for s in SIDES if world.snapshots(s) for t in up if not state.active(t)]
        live = [(s, t) for s in SIDES if world.snapshots(s) for t in up if state.active(t)]
        keep = f"--keep {self._pick(['manager', 'old-source'])}"
        held = [("-", side) for side in up if state.held_back(side)]
        vouch = "--source-is-down" + " --allow source-answers" * self._chance(0.1 if down else 0.7)
        release = self._pick(["--spares", "--spares", f"--only BareMetalHost/{SPARE}", ""])
        calm = 0.2 if world.failing else 0.4 if state.unfinished() else 1
        for weight, name, pairs, flags in (
            ((5 if to_standby else 14) * calm, "sync", free, ""),
            (2 * calm, "sync", from_manager, ""),
            (4 * calm, "move", free, self._pick(["", "", "--no-stage", "--wave-size=1"])),
            (5 * calm, "failover", to_standby, ""),
            (14 if down else 3, "failover", standbys, vouch),
            (12 * calm, "fence", contested, ""),
            (calm, "fence", to_standby, ""),
            (5, "release", held, f"{release} --allow nodes-differ"),
            (1.5, "sync", standbys, "--remove"),
            (2, "restore", stored, ""),
            (4, "restore", live, "--in-place"),
            (2, "resolve", to_standby, keep),
            (6 if down else 2, "restore", stored, vouch),
            # It has no flag that shortens its retries.
            (2, "snapshot", [(side, "-") for side in up if state.active(side)], ""),
            (2, self._pick(["sync", "move", "failover", "fence", "rollback"]), _PAIRS, ""),
            (0.5, "failover", [("-", side) for side in SIDES], vouch),
        ):
            if pairs:
                yield self._faulty(self._varied(name, *self._pick(pairs), flags)), weight

    def _varied(self, name, source, target, flags):
        words = [name, source, target, *flags.split()]
        if self._chance(0.2) and name != "snapshot" and "--only" not in words:
            words += ["--cluster", self._pick(CLUSTERS), *["--spares"] * self._chance(0.3)]
        elif self._chance(0.06):
            words += self._pick([("-n", WRONG_NAMESPACE), ("--cluster", WRONG_CLUSTER)])
        elif self._chance(0.04) and "-" not in (source, target) and name != "restore":
            words[1:3] = target, source
        if name in _OVERRIDES and self._chance(0.4 if name == "fence" else 0.12):
            words += ["--allow", self._pick(_OVERRIDES[name])]
        return " ".join(words)

    def _faulty(self, step):
        command = Command.parse(step)
        if command.name == "snapshot" or not self._chance(0.4 if command.name == "move" else 0.25):
            return step
        most = _WRITES.get(command.name, 10) if command.source else 14
        most = max(most * len(command.units) // len(UNITS), 4)
        side = self._pick(filter(None, (command.source, command.target)))
        fault = f"cut-{side}" if self._chance(0.25) else "kill"
        return f"{fault}@{self._random.randint(2, most)} {step}"

    def _mishaps(self):
        world, state = self._world, self._world.state
        holders = [side for side in SIDES if state.present(side)]
        if side := self._pick(holders):
            names = sorted("/".join(name) for name in state.fleet[side] if name in UNIT_OF)
            yield f"edit {side} {self._pick(names)}", 3
            yield f"delete {side} {self._pick(self._pick([names, state.present(side)]))}", 2
        if len(holders) > 1 or any(map(world.snapshots, SIDES)):
            yield side and f"empty {side}", 0.5
            yield f"rebuild {side or 'a'} {self._pick(['settled', 'bare'])}", 1.2
        if not holders:
            yield "rebuild a settled", 20
        if side := self._pick(side for side in SIDES if state.pages(side, "standby")):
            yield f"forget {side}", 1
        if len(holders) > 1 and not world.failing:
            side = self._pick([*holders, *(side for side in SIDES if state.active(side))])
            yield f"gateway {side} {self._pick(_OUTAGES)}", 4
