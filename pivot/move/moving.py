"""`move`: finds the run that is due, begins or resumes it, and rolls it back if it fails.

`handover.py` has the phases of that run.
"""

import secrets
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import trio

from pivot.api.controls import Controls
from pivot.api.destination import Destination
from pivot.api.events import Checked, Notice
from pivot.api.failures import ChecksRefusedError, FindingsError, LeaseLostError, StoppedError
from pivot.api.options import FleetOptions
from pivot.api.specs import MoveSpec
from pivot.apply.planner import Planner, planner_for
from pivot.apply.walker import walker_for
from pivot.cluster.run_leases import RunLeases
from pivot.errors import PivotError, RefusedError
from pivot.graph.fates import Fate
from pivot.move import preflight
from pivot.move.advice import UnfinishedError, how_far
from pivot.move.announcing import announce_start, announcing
from pivot.move.checking import Checker
from pivot.move.handover import PHASES, Row, run_phases
from pivot.move.history import History, came_back, read_history, refuse_if_overtaken
from pivot.move.narrowing import Narrower, narrowing
from pivot.move.opening import Stored, open_fleet, with_saved_plan
from pivot.move.outage import is_outage, unpause_target, unpause_without_source
from pivot.move.phases.model import Copying, Handover, Verified
from pivot.move.phases.reminders import reminding
from pivot.move.phases.retirement import require_source_unchanged
from pivot.move.phases.rollback import roll_back_in
from pivot.move.rereading import Rereading
from pivot.move.results import MoveResult, Outcome
from pivot.move.waves import RunOutcome, Waves, heading, narrowed
from pivot.objects.findings import Finding
from pivot.plan import checks
from pivot.plan.copies import CopyState, OwnedCopies
from pivot.plan.hooks import points_of
from pivot.plan.model import Plan, namespaces_of
from pivot.plan.ownership import Answer
from pivot.state.epochs import record_epochs
from pivot.state.journal import Journal
from pivot.state.journals import Journals
from pivot.state.manifest import Manifest
from pivot.state.records import FAILOVER, MOVE, Record, State, Wave
from pivot.state.run_store import ManifestLostError


class NothingToResumeError(RefusedError):
    def __init__(self, latest: Record | None) -> None:
        super().__init__("No run of this command is unfinished.")
        self.latest = latest


@dataclass(frozen=True, kw_only=True)
class Variant:
    """What the packages above make of a move: a planned failover, or a move with a backup."""

    operation: str = MOVE
    phases: Sequence[Row] = PHASES
    # Takes the snapshot that the Spec asks for, and returns its id.
    back_up: Callable[[FleetOptions, Destination, Controls], Awaitable[str]] | None = None


_PLAIN = Variant()


async def move(
    spec: MoveSpec, controls: Controls, stored: Stored | None = None, variant: Variant = _PLAIN
) -> MoveResult:
    spec, reviewed = with_saved_plan(spec)
    spec.fleet.require_target("Give --to-kubeconfig, or --dry-run for a plan.")
    started, options = trio.current_time(), spec.handover
    mover: _Mover | None = None
    waves, rereading = Waves(options.wave_size), Rereading()
    try:
        with controls.stop.watching():
            async with open_fleet(spec.fleet, controls, stored, reviewed) as (clusters, request):
                journals = Journals(clusters)
                request = replace(request, probe_health=options.wait_healthy is not None)
                checker = Checker(journals, request, variant.operation, options, stored)
                async with (
                    rereading.on_failure(journals.stores),
                    clusters.leasing() as leases,
                    narrowing(clusters, in_waves=bool(options.wave_size)) as narrower,
                ):
                    while True:
                        mover = _Mover(spec, variant, checker, leases, waves, narrower)
                        async with announcing(journals, mover.record):
                            outcome = await mover.run()
                        if not waves.goes_on_after(outcome) or options.last_wave:
                            narrower.widen()
                            return await mover.result(started)
    except UnfinishedError as error:
        rereading.revise(error)
        raise
    except PivotError as error:
        if record := (mover and mover.record()) or waves.latest:
            raise rereading.revise(UnfinishedError(error, record)) from error
        if mover is None and not stored and is_outage(error):
            await unpause_without_source(spec.fleet, controls, error)
        if isinstance(error, StoppedError):
            raise StoppedError(error.cause, "This run changed nothing.") from error
        raise


class _Mover:
    """Sees one run through. A move in waves has one of these for each wave."""

    def __init__(
        self,
        spec: MoveSpec,
        variant: Variant,
        checker: Checker,
        leases: RunLeases,
        waves: Waves,
        narrower: Narrower,
    ) -> None:
        self._spec, self._options, self._variant = spec, spec.handover, variant
        self._checker, self._request = checker, checker.request
        self._journals, self._clusters = checker.journals, checker.journals.clusters
        assert self._clusters.target is not None
        self._target = self._clusters.target
        self._listener = self._clusters.controls.listener
        self._leases = leases
        self._waves, self._narrower = waves, narrower
        # Set from the moment that the clusters may differ from how they were found.
        self._journal: Journal | None = None
        # Set once this process has moved something.
        self._owned: OwnedCopies | None = None

    def record(self) -> Record | None:
        return self._journal.record if self._journal else None

    async def run(self) -> RunOutcome:
        history = await self._checker.first_history()
        while True:
            if earlier := history.unfinished:
                next_up = await self._take_up(earlier, history)
            elif finished := self._finished_before(history):
                return await self._already_moved(finished)
            else:
                next_up = await self._begin(history)
            if isinstance(next_up, RunOutcome):
                return next_up
            history = next_up

    async def _take_up(self, earlier: Record, seen: History) -> RunOutcome | History:
        """Finishes an unfinished run, or returns the history from which to decide again."""
        refuse_if_overtaken(seen, self._request.commands, earlier)
        await self._leases.cover(earlier.namespaces)
        history = await self._read_history()
        if history.latest != seen.latest:
            return history
        if earlier.state is not State.ABORTED:
            return await self._resume(earlier, history)
        self._listener(
            Notice(f"Finishing the rollback of run {earlier.id} first.", ends_phase=True)
        )
        self._journal = self._journals.of(earlier)
        for left in await roll_back_in(self._clusters, self._request, self._journal):
            self._listener(Notice(str(left)))
        self._journal = None
        return await self._read_history()

    async def _begin(self, history: History) -> RunOutcome | History:
        """Checks and makes a new run, or returns the history from which to decide again."""
        previous = None if came_back(history) else history.latest
        wave = self._waves.next_wave(previous)
        self._enter(wave)
        has_standby = history.standby is not None
        self._request = await self._narrower.narrow(self._request, has_standby=has_standby)
        record = self._new_record(wave)
        planner = planner_for(self._clusters, self._request, history.owned(record.id), record)
        is_finished = partial(self._is_finished, history)
        plan = await self._checker.check(
            planner, history, is_finished=is_finished, inspect=wave is None
        )
        if wave and not wave.is_last and not plan.fates.having(Fate.MOVE):
            self._listener(
                Notice("Skipping this wave: none of its Clusters is left to move.", ends_phase=True)
            )
            self._waves.pass_wave()
            return history
        if history.latest and is_finished(plan):
            await self._journals.of(history.latest).tidy()
            return await self._already_moved(history.latest)
        await record_epochs(self._target, plan.notes)
        if plan.blocking and self._waves.latest:
            raise ChecksRefusedError(plan.findings, "The next wave is refused.")
        if plan.blocking:
            raise ChecksRefusedError(plan.findings)
        await self._back_up()
        if wave is None:
            self._waves.divide(plan)
            if self._waves.next_wave(previous):
                self._show(plan.findings)
                return history
        # A sync that follows changes takes the standby's Lease for a moment at a time.
        await self._leases.cover(namespaces_of(plan), patience=30 if history.standby else 0)
        # Another run may have come and gone before the Leases were ours.
        now = await self._read_history()
        if now.owned("") != history.owned("") or _concerns(history, now, plan):
            return now
        self._waves.pass_wave()
        record = replace(record, namespaces=namespaces_of(plan), counts=plan.fates.counts())
        self._journal = self._journals.of(record)
        return await self._from_the_start(self._journal, planner, plan)

    async def _resume(self, record: Record, history: History) -> RunOutcome:
        self._listener(Notice(f"Resuming run {record.id}. {how_far(record)}", ends_phase=True))
        self._enter(record.wave)
        self._narrower.widen()
        journal = self._journal = self._journals.of(record)
        owned = history.owned(record.id)
        if record.state is State.OPEN:
            planner = planner_for(self._clusters, self._request, owned, record)
            plan = await self._checker.check(planner, history)
            return await self._from_the_start(journal, planner, plan)
        if self._spec.fleet.selection.patch_files:
            self._listener(Notice("The run has committed, so --patch changes nothing now."))
        await journal.mirror()
        handover = self._handover(journal)
        handover.verified = Verified(await self._manifest(journal))
        still_paused = record.state is State.COMMITTED and "unpaused" not in journal.record.times
        if self._clusters.source and still_paused:
            await require_source_unchanged(handover)
        await run_phases(handover, self._variant.phases)
        self._owned = owned
        return RunOutcome(Outcome.MOVED, journal.record)

    async def _from_the_start(self, journal: Journal, planner: Planner, plan: Plan) -> RunOutcome:
        handover = self._handover(journal)
        handover.copying = Copying(planner=planner, plan=plan, show=self._show_if_new)
        try:
            await journal.begin()
            await announce_start(self._journals, journal.record)
            if plan.blocking:
                raise FindingsError("The fleet no longer passes the checks.", plan.blocking)
            self._show(plan.findings)
            async with reminding(
                plan.findings, lambda: journal.record.seconds_paused(), self._listener
            ):
                await run_phases(handover, self._variant.phases)
        except (StoppedError, LeaseLostError):
            raise
        except Exception as error:
            if self._options.rollback and journal.record.state is State.OPEN:
                await self._roll_back_after(error, journal)
            raise
        self._owned = planner.owned
        return RunOutcome(Outcome.MOVED, journal.record)

    async def _already_moved(self, record: Record) -> RunOutcome:
        """Only the wait for health is left."""
        try:
            await run_phases(self._handover(self._journals.of(record)), self._variant.phases)
        except FindingsError as error:
            raise UnfinishedError(error, record) from error
        return RunOutcome(Outcome.ALREADY_MOVED, record)

    async def _roll_back_after(self, error: Exception, journal: Journal) -> None:
        cause = error.cause if isinstance(error, PivotError) else "pivot met a bug."
        self._listener(Notice(f"Rolling back. {cause}", ends_phase=True))
        try:
            left = await roll_back_in(self._clusters, self._request, journal)
        except PivotError as then:
            if isinstance(error, PivotError):
                raise UnfinishedError(error, journal.record, then=then) from then
        else:
            if isinstance(error, FindingsError):
                error.findings += left
            else:
                self._listener(Checked(left))

    async def _manifest(self, journal: Journal) -> Manifest:
        """Without it the source cannot be retired, but the fleet still gets its manager."""
        try:
            return await journal.manifest()
        except ManifestLostError:
            store = self._journals.stores[-1]
            mirrored = next(each for each in store.seen() if each.id == journal.record.id)
            mirror = Journal([store], mirrored)
            if mirrored.state is State.COMMITTED:
                await unpause_target(
                    self._clusters.rules,
                    self._target,
                    mirror,
                    walker_for(self._clusters),
                    self._request.allowances,
                )
            self._journal = mirror
            raise

    async def _back_up(self) -> None:
        fleet, destination, back_up = self._spec.fleet, self._spec.backup, self._variant.back_up
        if destination and not self._waves.backup:
            assert back_up is not None
            self._waves.backup = await back_up(fleet, destination, self._clusters.controls)

    async def result(self, started: float) -> MoveResult:
        """On the whole command, whose last run this was."""
        waves = self._waves
        outcome, record = waves.summed()
        owned = self._owned or OwnedCopies.of(record.id)
        steps = await preflight.next_steps(
            self._clusters.source,
            self._target,
            replace(owned, runs=owned.runs | waves.runs),
            self._request.mapping.namespaces,
        )
        return MoveResult(
            outcome,
            record,
            seconds=trio.current_time() - started,
            requests=self._clusters.requests,
            findings=waves.findings,
            next_steps=steps,
            backup=waves.backup,
        )

    def _finished_before(self, history: History) -> Record | None:
        """An earlier process's run that this one reports on before it begins any.

        A wave is such a run: running the command again must not get round its health wait.
        """
        last, since = history.latest, self._options.resume_since
        if self._waves.latest:
            return None
        done = last if last and last.state is State.DONE else None
        if since and not (done and done.began_since(since)):
            raise NothingToResumeError(last)
        under_way = done and done.more_waves and not came_back(history)
        return done if since or under_way else None

    def _is_finished(self, history: History, plan: Plan) -> bool:
        if history.latest is None or history.latest.state is not State.DONE:
            return False
        if self._waves.has_moved and not plan.fates.having(Fate.MOVE):
            return True
        # With something set aside or out of sight, an empty selection proves nothing.
        if any(each.check in (checks.SKIPPED, checks.CANNOT_READ) for each in plan.findings):
            return False
        if self._checker.operation == FAILOVER:
            return plan.target_manages_all
        if self._clusters.source is None:
            copies = plan.copies
            whole = all(copies.state(key) is not CopyState.MISSING for key in copies.sources)
            refused = (each for each in plan.decisions.values() if each.check)
            return whole and all(each.answer is Answer.TARGET for each in refused)
        return not plan.fates.having(Fate.MOVE) and not came_back(history)

    def _new_record(self, wave: Wave | None) -> Record:
        record = Record(
            id=secrets.token_hex(5),
            operation=self._checker.operation,
            source=self._clusters.source_identity,
            target=self._target.identity,
            request=self._request.as_stored,
            tracks_standby=True,
            wave=wave,
            hooks=self._request.hooks.due(points_of(live_source=self._clusters.source is not None)),
        )
        return replace(record, times=record.stamped("started"))

    def _handover(self, journal: Journal) -> Handover:
        return Handover(
            clusters=self._clusters,
            request=self._request,
            options=self._options,
            journal=journal,
            leases=self._leases,
        )

    def _enter(self, wave: Wave | None) -> None:
        self._request = narrowed(self._request, wave)
        self._checker = replace(self._checker, request=self._request)
        if wave:
            self._listener(Notice(heading(wave), ends_phase=True))

    async def _read_history(self) -> History:
        return await read_history(self._journals, self._request, self._variant.operation)

    def _show(self, findings: Sequence[Finding]) -> None:
        earlier = tuple(self._waves.findings)
        self._listener(Checked(self._waves.note(findings), earlier))

    def _show_if_new(self, findings: Sequence[Finding]) -> None:
        if not set(self._waves.findings).issuperset(findings):
            self._show(findings)


def _concerns(before: History, after: History, plan: Plan) -> bool:
    """Whether a record that has changed has a hand in the plan's namespaces."""
    ours = {name for names in namespaces_of(plan).values() for name in names}
    return any(
        record not in before.records[cluster]
        and any(ours.intersection(names) for names in record.namespaces.values())
        for cluster, records in after.records.items()
        for record in records
    )
