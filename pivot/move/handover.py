"""The phases of a handover, from the first copy to the last unpause."""

from dataclasses import dataclass

import trio

from pivot.api.events import PhaseStarted
from pivot.api.failures import FindingsError
from pivot.apply import pausing, relinking
from pivot.apply.convergence import converge, unsettled
from pivot.apply.planner import Assessor
from pivot.apply.walker import Walker
from pivot.cluster.live import Site
from pivot.cluster.reading.survey import Reading
from pivot.cluster.run_leases import Lock
from pivot.graph.fates import Fate
from pivot.graph.model import SOURCE
from pivot.move.phases.unpause import Release
from pivot.objects import meta
from pivot.objects.findings import Finding
from pivot.plan import checks, epochs, ownership, pauses
from pivot.plan.model import Assessment, namespaces_of
from pivot.plan.precomputed import Groundwork
from pivot.plan.steps import Action, Dag, Phase, Step
from pivot.providers.rules import Rules
from pivot.state import manifest, standby_updates
from pivot.state.epochs import Transfer
from pivot.state.journal import Journal
from pivot.state.manifest import Manifest
from pivot.state.standby import Standbys

# Each round of the freeze reads both sides. More are needed only if something keeps writing.
_MOST_ROUNDS = 8


@dataclass(frozen=True, kw_only=True)
class Handover:
    rules: Rules
    # None where the objects come from a file, and there is nothing to pause.
    source: Site | None
    target: Site
    assessor: Assessor
    journal: Journal
    lock: Lock
    walker: Walker
    pause_timeout: float

    async def stage(self, assessment: Assessment) -> Assessment:
        """Copy while the source is live, then catch up once, so the freeze has little to do."""
        self._enter(Phase.COPY)
        if not await self._converge(assessment, frozen=False):
            return assessment
        assessment = await self._assess(frozen=False)
        await self._converge(assessment, frozen=False)
        return assessment

    async def freeze(self, assessment: Assessment, *, detach: bool = False) -> Assessment:
        """Returns a reading of the paused and quiet source that leaves nothing to write."""
        if self.source:
            self._enter(Phase.PAUSE)
            await self._note(assessment, frozen=True)
            if detach:
                await self._detach(self.source, assessment)
            await self._pause(self.source, assessment)
        for attempt in range(_MOST_ROUNDS):
            if self.source or attempt:
                self._enter(Phase.VERIFY)
                assessment = await self._assess(frozen=True)
            if self.source and await self._pause(self.source, assessment):
                continue
            if not assessment.prune_steps()[1] and not assessment.write_steps(frozen=True):
                return assessment
            if attempt < _MOST_ROUNDS - 1:
                self._enter(Phase.COPY)
                await self._converge(assessment, frozen=True)
        running = (step.key for step in pauses.plan_pause(assessment.fates)) if self.source else ()
        raise FindingsError(
            "The two sides do not settle: something keeps writing to paused objects.",
            [checks.SOURCE_UNPAUSED.on(key, "it does not stay paused") for key in running]
            or unsettled(assessment, frozen=True),
        )

    async def commit(self, assessment: Assessment, groundwork: Groundwork) -> Manifest:
        self._enter(Phase.COMMIT)
        if assessment.copies.mapping.translation:
            await relinking.relink(self.target, self.journal.record, assessment.copies)
        await self.assessor.lookout.confirm_stopped(assessment.fates.carried)
        verified = manifest.build(assessment, groundwork)
        to_target = assessment.copies.mapping.key
        excused = {to_target(f.key) for f in assessment.findings if f.allowed and f.key}
        units, hosts = _transfers(assessment)
        await self.journal.commit(
            verified,
            counts=assessment.fates.counts(),
            excused=sorted(map(list, excused)),
            transfers=[each.to_json() for each in units],
            host_transfers=[each.to_json() for each in hosts],
        )
        return verified

    @property
    def release(self) -> Release:
        return Release(
            rules=self.rules,
            source=self.source,
            target=self.target,
            journal=self.journal,
            walker=self.walker,
            allowances=self.assessor.request.allowances,
        )

    def _enter(self, phase: Phase) -> None:
        self.walker.stop.check()
        self.walker.listener(PhaseStarted(phase))

    async def _assess(self, *, frozen: bool) -> Assessment:
        focused = frozen and self.assessor.request.selection.wave is not None
        assessment = await self.assessor.assess(Reading.FOCUSED if focused else Reading.QUICK)
        if assessment.blocking:
            raise FindingsError(
                "The fleet changed, and no longer passes the checks.", assessment.blocking
            )
        return assessment

    async def _converge(self, assessment: Assessment, *, frozen: bool) -> bool:
        await self._note(assessment, frozen=frozen)
        record, selection = self.journal.record, self.assessor.request.selection
        async with standby_updates.rewriting(Standbys(self.target), record, assessment, selection):
            return await converge(
                self.target, self.assessor, assessment, self.walker, frozen=frozen
            )

    async def _note(self, assessment: Assessment, *, frozen: bool) -> None:
        """Before writing anywhere new, lock it and say so in the journal."""
        record = self.journal.record
        namespaces = {
            side: sorted({*record.namespaces.get(side, ()), *names})
            for side, names in namespaces_of(assessment).items()
        }
        await self.lock.cover(namespaces)
        unstoppable = frozen and bool(assessment.fates.unstoppable)
        await self.journal.update(
            namespaces=namespaces,
            counts=assessment.fates.counts(),
            standby=record.standby or self.assessor.claim.standby,
            unstoppable=record.unstoppable or unstoppable,
            times=record.stamped("paused") if frozen and self.source else record.times,
        )

    async def _detach(self, source: Site, assessment: Assessment) -> None:
        keys, run = pauses.detachable(assessment.fates), self.assessor.claim.run
        dag: Dag = {Step(Phase.PAUSE, Action.DETACH, SOURCE, key): set() for key in keys}
        failed = await self.walker.run(
            dag, lambda s: pausing.detach(source, self.rules, s.key, run)
        )
        failed = failed or await self._wait(
            source, lambda: pausing.attached(source, self.rules, keys)
        )
        if failed:
            raise FindingsError("Not every host could be detached.", failed)

    async def _pause(self, source: Site, assessment: Assessment) -> bool:
        """Returns whether the reading is out of date, because it had to pause or to wait."""
        fates, run = assessment.fates, self.assessor.claim.run
        dag = pauses.plan_pause(fates)
        if dag:
            await self._note(assessment, frozen=True)
        if failed := await self.walker.run(
            dag, lambda s: pausing.pause(source, self.rules, s.key, run)
        ):
            raise FindingsError("The source could not be paused.", failed)
        allowances = self.assessor.request.allowances
        if not any(finding.blocks for finding in allowances.mark(pausing.unquiet(fates, source))):
            return bool(dag)
        if busy := await self._wait(source, lambda: pausing.unquiet(fates, source)):
            raise FindingsError(f"The source is not quiet after {self.pause_timeout:g} s.", busy)
        return True

    async def _wait(self, site: Site, pending: pausing.Pending) -> list[Finding]:
        deadline = trio.current_time() + self.pause_timeout
        allowances = self.assessor.request.allowances
        return await pausing.wait_until_none(site, pending, allowances, self.walker, deadline)


def _transfers(assessment: Assessment) -> tuple[list[Transfer], list[Transfer]]:
    """The units, and the other hosts that have an epoch to keep current."""
    fates, copies = assessment.fates, assessment.copies
    is_unit = set(epochs.units(fates.graph, fates.anchors))
    units, hosts = [], []
    for key, decision in sorted(assessment.decisions.items()):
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
