"""What a command's exit code says about the clusters. It shares no code with pivot."""

from dataclasses import dataclass

from tests.faults.sequence_fleet import CLUSTERS, SPARE, UNIT_OF, UNITS, parts_of
from tests.faults.sequence_state import PAUSABLE, State, annotations, is_paused, paused_by
from tests.faults.sequence_steps import Command
from tests.support.commands import Result
from tests.support.dumps import differences, without_remapped
from tests.support.promises import HOST_PAUSE, RETIRING


@dataclass
class Outcome:
    command: Command
    result: Result
    events: list
    # For a restore, its source's side is as the snapshot found it.
    before: State
    after: State
    gateways: dict
    new_snapshots: int

    def faults(self):
        code, command = self.result.code, self.command
        changes = [e for e in self.events if not e.key.name.startswith("pivot-epochs.")]
        if code in (2, 3) and (changes or self.new_snapshots):
            yield f"exit {code}, but it changed {changes[:3] or 'the store'}"
        yield from self._ignored_source()
        if command.name == "fence":
            yield from self._fenced_for_nobody()
        if command.is_mistyped:
            if touched := [e for e in self.events if e.key.namespace == self.after.namespace]:
                yield f"it selects nothing, but changed {touched[:3]}"
            if code == 0 and not (command.name == "rollback" or command.flags.remove):
                yield "exit 0, but it selects nothing"
        if code == 0 and (command.name == "rollback" or not command.is_mistyped):
            name = "remove" if command.flags.remove else command.name
            yield from (f"exit 0, but {fault}" for fault in getattr(self, f"_{name}")())

    @property
    def _report(self):
        """Empty for a printed command, which gives text."""
        return self.result.json if self.result.out.startswith("{") else {}

    @property
    def _left_alone(self):
        """The units that the output says were handed over."""
        if not self._report:
            text = self.result.out + self.result.err
            return {unit for unit in UNITS if unit in text and "handed-over" in text}
        findings = (each for each in self._report["findings"] if each["object"])
        names = (each["object"] for each in findings if each["id"] in ("handed-over", "skipped"))
        return {UNIT_OF.get((name["kind"], name["name"])) for name in names}

    def _ignored_source(self):
        command, report = self.command, self._report.get("failover") or self._report
        if not command.flags.source_is_down or command.allows("source-answers"):
            return
        for side, gateway in self.gateways.items():
            answers = side != command.target and gateway.state != "down"
            if answers and report.get("released") and report["source"] == gateway.url:
                yield f"it took over from {side}, which answers"

    def _fenced_for_nobody(self):
        source, target = self.command.source, self.command.target
        for name, unit in UNIT_OF.items():
            if name[0] in PAUSABLE and unit in self.after.active(source):
                stopped = self.before.runs(source, name) and not self.after.runs(source, name)
                if stopped and not self.after.runs(target, name):
                    yield f"it paused {'/'.join(name)}, whose Cluster runs on"

    def _sync(self):
        source, target = self.command.source, self.command.target
        if self.command.name == "sync" and any(event.side == source for event in self.events):
            yield "it wrote to the source"
        committed = self.before.committed_to(source, self.gateways[source].url)
        for unit in set(self.command.units) - self._left_alone:
            if unit in {*self.before.active(source), *committed}:
                yield from self._unequal(unit)
                yield from self._in_state(target, unit, paused=True)
            elif unit in self.after.paused(target) and self._has_standby(target, unit, of=source):
                yield f"the standby has {unit}, which the source does not run"

    def _has_standby(self, side, unit, *, of):
        return any(
            page["source"]["server"] == self.gateways[of].url and key[3] == unit
            for page in self.after.pages(side, "standby")
            for key, _ in page["units"]
        )

    def _remove(self):
        target = self.command.target
        for unit in self.command.units:
            if any(self._has_standby(target, unit, of=side) for side in self.gateways):
                yield f"a standby's record still has {unit}"
            for name, body in self.after.objects(target, unit).items():
                if paused_by(body).startswith("s"):
                    yield f"the standby's {'/'.join(name)} is left"

    def _snapshot(self):
        if self.events:
            yield "it wrote to a cluster"
        if self.new_snapshots != 1:
            yield f"the store has {self.new_snapshots} new snapshots"

    def _restore(self):
        if self.command.flags.in_place:
            yield from self._restored_in_place()
        elif self.command.vouches:
            yield from self._taken_over()
            for unit in set(self.before.active(self.command.source)) & set(self.command.units):
                if unit not in {*self.after.present(self.command.target), *self._left_alone}:
                    yield f"{unit} is not restored"
        elif self.command.source != self.command.target:
            yield from self._sync()

    def _restored_in_place(self):
        source, target = self.command.source, self.command.target
        for unit in set(self.before.active(source)) & set(self.command.units):
            if (
                missing := self.before.objects(source, unit).keys()
                - self.after.fleet[target].keys()
            ):
                yield f"{sorted(missing)} is not restored"
        for event in self.events:
            is_theirs = "pivot/copy/v1/restoring/" not in str(event.object["metadata"])
            if event.key.namespace == self.after.namespace and is_theirs:
                yield f"it touched {event.key}"

    def _resolve(self):
        keeps_manager = "manager" in self.command.words
        for event in self.events:
            may_edit = event.side == self.command.source and not keeps_manager
            if event.key.namespace == self.after.namespace and not may_edit:
                yield f"it changed {event!r}"

    def _failover(self):
        yield from self._taken_over() if self.command.vouches else self._handed_over()

    def _release(self):
        target, flags = self.command.target, self.command.flags
        units = set(self.command.units) - (set() if flags.spares or flags.only else {SPARE})
        if not (flags.cluster or flags.only):
            units &= self.before.held_back(target)
        for unit in units:
            yield from self._in_state(target, unit, paused=False)

    def _move(self):
        yield from self._handed_over()
        source, target = self.command.source, self.command.target
        for unit in set(self.command.units) & set(self.after.active(target)) - self._left_alone:
            # The source may be the standby for what the target had already.
            had = unit in self.before.active(target)
            standby = had and self._has_standby(source, unit, of=target)
            if (left := self.after.objects(source, unit)) and not standby:
                yield f"the source still has {sorted(left)}"

    def _fence(self):
        sides = self.command.source, self.command.target
        for name in (name for unit in self.command.units for name in parts_of(unit)):
            if name[0] in PAUSABLE and all(self.after.runs(side, name) for side in sides):
                yield f"both run {'/'.join(name)}"

    def _rollback(self):
        sides = self.command.source, self.command.target
        for run in self._unfinished():
            # It may undo one run and point to another.
            if not (self.events and run["id"] in self.result.out + self.result.err):
                yield f"run {run['id']} is {run['state']}"
        for side in sides:
            undone = {r["id"] for r in self.after.pages(side, "record") if "rolled" in r["state"]}
            for name, body in self.after.fleet[side].items():
                if paused_by(body) in undone and UNIT_OF[name] in self.command.units:
                    yield f"a run that is rolled back holds {'/'.join(name)} on {side}"

    def _unfinished(self):
        sides = self.command.source, self.command.target
        urls = [self.gateways[side].url for side in sides]
        return [
            run
            for run in self.after.unfinished(*sides)
            if [run["source"]["server"], run["target"]["server"]] == urls
            and run["operation"] != "takeover"
        ]

    def _taken_over(self):
        target, units = self.command.target, self.command.units
        if not set(units) & set(self.after.present(target)):
            yield "the target has none of it"
        for unit in set(units) & set(CLUSTERS):
            yield from self._in_state(target, unit, paused=False)

    def _handed_over(self):
        source, target = self.command.source, self.command.target
        if not set(self.command.units) & set(self.after.active(target)):
            yield "the target runs none of it"
        for unit in self.command.units:
            yield from self._in_state(source, unit, paused=True)
            if unit in self.before.active(source):
                yield from self._unequal(unit)
                yield from self._in_state(target, unit, paused=False)
        for run in self._unfinished():
            if run["id"] == self._report.get("run"):
                yield f"its run is {run['state']}"

    def _in_state(self, side, unit, *, paused):
        for name, body in self.after.objects(side, unit).items():
            if name[0] in PAUSABLE and is_paused(body) != paused:
                yield f"{'/'.join(name)} {'runs' if paused else 'is paused'} on {side}"

    def _unequal(self, unit):
        originals = self.before.objects(self.command.source, unit)
        copies = self.after.objects(self.command.target, unit)
        views = (
            {"/".join(name): _content(body) for name, body in objects.items()}
            for objects in (originals, copies)
        )
        if paths := differences(*views):
            yield f"the copies differ at {paths[:5]}"


def _content(body):
    metadata = body["metadata"]
    return without_remapped(body) | {
        "spec": body.get("spec", {}) | {"paused": None},
        "metadata": {
            "labels": metadata.get("labels", {}),
            "annotations": {
                name: value
                for name, value in annotations(body).items()
                if name not in (HOST_PAUSE, RETIRING) and not name.startswith("pivot.internal/")
            },
            "finalizers": sorted(metadata.get("finalizers", ())),
            "owners": sorted((o["kind"], o["name"]) for o in metadata.get("ownerReferences", ())),
        },
    }
