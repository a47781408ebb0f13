"""The phases of a handover, from the first copy to the last unpause."""

from dataclasses import dataclass

import trio

from pivot.api.events import PhaseStarted
from pivot.api.failures import FindingsError
from pivot.apply import pausing, relinking
from pivot.apply.convergence import converge, unsettled
from pivot.apply.planner import Planner
from pivot.apply.walker import Walker
from pivot.cluster.live import LiveCluster
from pivot.cluster.reading.survey import Reading
from pivot.cluster.run_leases import RunLeases
from pivot.graph.fates import Fate
from pivot.graph.model import SOURCE
from pivot.move.phases.unpause import Unpause
from pivot.objects import meta
from pivot.objects.findings import Finding
from pivot.plan import checks, epochs, ownership, pauses
from pivot.plan.model import Plan, namespaces_of
from pivot.plan.precomputed import Precomputed
from pivot.plan.steps import Action, Dag, Phase, Step
from pivot.providers.rules import Rules
from pivot.state import manifest, standby_updates
from pivot.state.epochs import Transfer
from pivot.state.journal import Journal
from pivot.state.manifest import Manifest
from pivot.state.standby_store import Standbys

# Each round of the freeze reads both sides. More are needed only if something keeps writing.
_MOST_ROUNDS = 8


@dataclass(frozen=True, kw_only=True)
class Handover:
    rules: Rules
    # None where the objects come from a file, and there is nothing to pause.
    source: LiveCluster | None
    target: LiveCluster
    planner: Planner
    journal: Journal
    leases: RunLeases
    walker: Walker
    pause_timeout: float

    async def stage(self, plan: Plan) -> Plan:
        """Copy while the source is live, then catch up once, so the freeze has little to do."""
        self._enter(Phase.COPY)
        if not await self._converge(plan, frozen=False):
            return plan
        plan = await self._read_plan(frozen=False)
        await self._converge(plan, frozen=False)
        return plan

    async def freeze(self, plan: Plan, *, detach: bool = False) -> Plan:
        """Returns a reading of the paused and quiet source that leaves nothing to write."""
        if self.source:
            self._enter(Phase.PAUSE)
            await self._note(plan, frozen=True)
            if detach:
                await self._detach(self.source, plan)
            await self._pause(self.source, plan)
        for attempt in range(_MOST_ROUNDS):
            if self.source or attempt:
                self._enter(Phase.VERIFY)
                plan = await self._read_plan(frozen=True)
            if self.source and await self._pause(self.source, plan):
                continue
            if not plan.prune_steps()[1] and not plan.write_steps(frozen=True):
                return plan
            if attempt < _MOST_ROUNDS - 1:
                self._enter(Phase.COPY)
                await self._converge(plan, frozen=True)
        running = (step.key for step in pauses.plan_pause(plan.fates)) if self.source else ()
        raise FindingsError(
            "The two sides do not settle: something keeps writing to paused objects.",
            [checks.SOURCE_UNPAUSED.on(key, "it does not stay paused") for key in running]
            or unsettled(plan, frozen=True),
        )

    async def commit(self, plan: Plan, precomputed: Precomputed) -> Manifest:
        self._enter(Phase.COMMIT)
        if plan.copies.mapping.translation:
            await relinking.relink(self.target, self.journal.record, plan.copies)
        await self.planner.outside.confirm_stopped(plan.fates.carried)
        verified = manifest.build(plan, precomputed)
        to_target = plan.copies.mapping.key
        excused = {to_target(f.key) for f in plan.findings if f.allowed and f.key}
        units, hosts = _transfers(plan)
        await self.journal.commit(
            verified,
            counts=plan.fates.counts(),
            excused=sorted(map(list, excused)),
            transfers=[each.to_json() for each in units],
            host_transfers=[each.to_json() for each in hosts],
        )
        return verified

    @property
    def release(self) -> Unpause:
        return Unpause(
            rules=self.rules,
            source=self.source,
            target=self.target,
            journal=self.journal,
            walker=self.walker,
            allowances=self.planner.request.allowances,
        )

    def _enter(self, phase: Phase) -> None:
        self.walker.stop.check()
        self.walker.listener(PhaseStarted(phase))

    async def _read_plan(self, *, frozen: bool) -> Plan:
        focused = frozen and self.planner.request.selection.wave is not None
        plan = await self.planner.plan(Reading.FOCUSED if focused else Reading.QUICK)
        if plan.blocking:
            raise FindingsError(
                "The fleet changed, and no longer passes the checks.", plan.blocking
            )
        return plan

    async def _converge(self, plan: Plan, *, frozen: bool) -> bool:
        await self._note(plan, frozen=frozen)
        record, selection = self.journal.record, self.planner.request.selection
        async with standby_updates.rewriting(Standbys(self.target), record, plan, selection):
            return await converge(self.target, self.planner, plan, self.walker, frozen=frozen)

    async def _note(self, plan: Plan, *, frozen: bool) -> None:
        """Before writing anywhere new, lock it and say so in the journal."""
        record = self.journal.record
        namespaces = {
            role: sorted({*record.namespaces.get(role, ()), *names})
            for role, names in namespaces_of(plan).items()
        }
        await self.leases.cover(namespaces)
        unstoppable = frozen and bool(plan.fates.unstoppable)
        await self.journal.update(
            namespaces=namespaces,
            counts=plan.fates.counts(),
            standby=record.standby or self.planner.owned.standby,
            unstoppable=record.unstoppable or unstoppable,
            times=record.stamped("paused") if frozen and self.source else record.times,
        )

    async def _detach(self, source: LiveCluster, plan: Plan) -> None:
        keys, run = pauses.detachable(plan.fates), self.planner.owned.run
        dag: Dag = {Step(Phase.PAUSE, Action.DETACH, SOURCE, key): set() for key in keys}
        failed = await self.walker.run(
            dag, lambda s: pausing.detach(source, self.rules, s.key, run)
        )
        failed = failed or await self._wait(
            source, lambda: pausing.attached(source, self.rules, keys)
        )
        if failed:
            raise FindingsError("Not every host could be detached.", failed)

    async def _pause(self, source: LiveCluster, plan: Plan) -> bool:
        """Returns whether the reading is out of date, because it had to pause or to wait."""
        fates, run = plan.fates, self.planner.owned.run
        dag = pauses.plan_pause(fates)
        if dag:
            await self._note(plan, frozen=True)
        if failed := await self.walker.run(
            dag, lambda s: pausing.pause(source, self.rules, s.key, run)
        ):
            raise FindingsError("The source could not be paused.", failed)
        allowances = self.planner.request.allowances
        if not any(finding.blocks for finding in allowances.mark(pausing.unquiet(fates, source))):
            return bool(dag)
        if busy := await self._wait(source, lambda: pausing.unquiet(fates, source)):
            raise FindingsError(f"The source is not quiet after {self.pause_timeout:g} s.", busy)
        return True

    async def _wait(self, cluster: LiveCluster, pending: pausing.Pending) -> list[Finding]:
        deadline = trio.current_time() + self.pause_timeout
        allowances = self.planner.request.allowances
        return await pausing.wait_until_none(cluster, pending, allowances, self.walker, deadline)


def _transfers(plan: Plan) -> tuple[list[Transfer], list[Transfer]]:
    """The units, and the other hosts that have an epoch to keep current."""
    fates, copies = plan.fates, plan.copies
    is_unit = set(epochs.units(fates.graph, fates.anchors))
    units, hosts = [], []
    for key, decision in sorted(plan.decisions.items()):
        if fates.of.get(key) is Fate.MOVE:
            there, number = (
                copies.mapping.key(key),
                ownership.next_epoch(decision.source, decision.target),
            )
            transfer = Transfer(
                key, decision.source.uid, there, meta.uid(copies.target[there]), number
            )
            if key in is_unit:
                units.append(transfer)
            elif number > 1:
                hosts.append(transfer)
    return units, hosts
