"""`move`: hands a fleet over, or takes up a run of the same command that was cut short."""

import secrets
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import trio

from pivot.api.controls import Controls
from pivot.api.destination import Destination
from pivot.api.events import Checked, Notice, PhaseStarted
from pivot.api.failures import ChecksRefusedError, FindingsError, LeaseLostError, StoppedError
from pivot.api.options import FleetOptions
from pivot.api.specs import MoveSpec
from pivot.apply.planner import planner_for
from pivot.apply.walker import walker_for
from pivot.cluster.opened import Clusters
from pivot.cluster.run_leases import RunLeases
from pivot.errors import PivotError, RefusedError
from pivot.graph.fates import Fate
from pivot.graph.model import SOURCE, TARGET
from pivot.move import preflight
from pivot.move.advice import UnfinishedError
from pivot.move.announcing import announce_start, announcing
from pivot.move.checking import Checker
from pivot.move.handover import Handover
from pivot.move.history import History, came_back, read_history, refuse_if_overtaken
from pivot.move.opening import Stored, open_fleet, with_saved_plan
from pivot.move.outage import is_outage, unpause_target, unpause_without_source
from pivot.move.phases.health_wait import require_health
from pivot.move.phases.reminders import reminding
from pivot.move.phases.retirement import Retirement
from pivot.move.phases.rollback import roll_back_in
from pivot.move.rereading import Rereading
from pivot.move.results import MoveResult, Outcome
from pivot.move.waves import RunOutcome, Waves, heading, narrowed
from pivot.objects.findings import Finding
from pivot.plan import checks
from pivot.plan.copies import CopyState, OwnedCopies
from pivot.plan.model import Plan, namespaces_of
from pivot.plan.ownership import Answer
from pivot.plan.precomputed import Precomputed
from pivot.plan.steps import Phase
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


class ExtraPhases(NamedTuple):
    """What the packages above add to a move."""

    back_up: Callable[[FleetOptions, Destination, Controls], Awaitable[str]] | None = None
    step_down: Callable[[Clusters, Record, Manifest], Awaitable[Manifest]] | None = None


async def move(
    spec: MoveSpec,
    controls: Controls,
    stored: Stored | None = None,
    extra: ExtraPhases = ExtraPhases(),  # noqa: B008
) -> MoveResult:
    spec, reviewed = with_saved_plan(spec)
    spec.fleet.require_target("Give --to-kubeconfig, or --dry-run for a plan.")
    started, options = trio.current_time(), spec.handover
    mover: _Mover | None = None
    waves, rereading = Waves(options.wave_size), Rereading()
    try:
        with controls.stop.watching():
            async with open_fleet(spec.fleet, controls, stored, reviewed) as (clusters, request):
                journals, operation = Journals(clusters), FAILOVER if extra.step_down else MOVE
                request = replace(request, probe_health=options.wait_healthy is not None)
                checker = Checker(journals, request, operation, options, stored)
                async with rereading.on_failure(journals.stores), clusters.leasing() as leases:
                    while True:
                        mover = _Mover(spec, checker, leases, waves, started, extra)
                        async with announcing(journals, mover.record):
                            outcome = await mover.run()
                        if not waves.goes_on_after(outcome) or options.last_wave:
                            return await mover.report()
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
    def __init__(
        self,
        spec: MoveSpec,
        checker: Checker,
        leases: RunLeases,
        waves: Waves,
        started: float,
        extra: ExtraPhases,
    ) -> None:
        self._spec, self._options = spec, spec.handover
        self._checker, self._request = checker, checker.request
        self._journals, self._clusters = checker.journals, checker.journals.clusters
        assert self._clusters.target is not None
        self._target = self._clusters.target
        self._listener = self._clusters.controls.listener
        self._leases = leases
        self._started = started
        self._waves = waves
        self._extra = extra
        # Set from the moment that the clusters may differ from how they were found.
        self.journal: Journal | None = None
        # Set once this process has moved something.
        self._owned: OwnedCopies | None = None

    async def _read_history(self) -> History:
        return await read_history(self._journals, self._request, self._checker.operation)

    def _narrow(self, wave: Wave | None) -> None:
        self._request = narrowed(self._request, wave)
        self._checker = replace(self._checker, request=self._request)

    def record(self) -> Record | None:
        return self.journal.record if self.journal else None

    async def run(self) -> RunOutcome:
        history = await self._checker.first_history()
        while True:
            if earlier := history.unfinished:
                refuse_if_overtaken(history, self._request.commands, earlier)
                await self._leases.cover(earlier.namespaces)
                seen, history = history, await self._read_history()
                if history.latest != seen.latest:
                    continue
                if earlier.state is not State.ABORTED:
                    self._narrow(earlier.wave)
                    return await self._resume(earlier, history)
                self._listener(Notice(f"Finishing the rollback of run {earlier.id} first."))
                self.journal = self._journals.of(earlier)
                await roll_back_in(self._clusters, self._request.allowances, self.journal)
                self.journal, history = None, await self._read_history()
                continue

            if finished := self._finished_before(history):
                return await self._outcome(Outcome.ALREADY_MOVED, finished)
            previous = None if came_back(history) else history.latest
            wave = self._waves.next_wave(previous)
            self._narrow(wave)
            if wave:
                self._listener(Notice(heading(wave)))
            handover = self._handover(self._new_record(wave), history)
            plan = await self._checker.check(
                handover.planner,
                history,
                is_finished=partial(self._is_finished, history),
                inspect=wave is None,
            )
            if wave and not wave.is_last and not plan.fates.having(Fate.MOVE):
                self._listener(Notice("None of its clusters is there to move."))
                self._waves.pass_wave()
                continue
            if history.latest and self._is_finished(history, plan):
                await self._journals.of(history.latest).tidy()
                return await self._outcome(Outcome.ALREADY_MOVED, history.latest)
            await record_epochs(self._target, plan.notes)
            if plan.blocking and self._waves.latest:
                raise ChecksRefusedError(plan.findings, "The next wave is refused.")
            if plan.blocking:
                raise ChecksRefusedError(plan.findings)
            if self._spec.backup and not self._waves.backup:
                assert self._extra.back_up is not None
                self._waves.backup = await self._extra.back_up(
                    self._spec.fleet, self._spec.backup, self._clusters.controls
                )
            if wave is None:
                self._waves.divide(plan)
                if self._waves.next_wave(previous):
                    self._show(plan.findings)
                    continue
            # A sync that follows changes takes the standby's Lease for a moment at a time.
            await self._leases.cover(namespaces_of(plan), patience=30 if history.standby else 0)
            # Another run may have come and gone before the Leases were ours.
            seen, history = history, await self._read_history()
            same_copies = history.owned("") == seen.owned("")
            if same_copies and not _concerns(seen, history, plan):
                handover.journal.record = replace(
                    handover.journal.record,
                    namespaces=namespaces_of(plan),
                    counts=plan.fates.counts(),
                )
                self._waves.pass_wave()
                return await self._drive(handover, plan)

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

    def _show(self, findings: Sequence[Finding]) -> None:
        earlier = tuple(self._waves.findings)
        self._listener(Checked(self._waves.note(findings), earlier))

    async def _resume(self, record: Record, history: History) -> RunOutcome:
        self._listener(Notice(f"Resuming run {record.id}, which is {record.state}."))
        if record.wave:
            self._listener(Notice(heading(record.wave)))
        handover = self._handover(record, history)
        self.journal = handover.journal
        if record.state is State.OPEN:
            return await self._drive(handover, await self._checker.check(handover.planner, history))
        if self._spec.fleet.selection.patch_files:
            self._listener(Notice("Its copies are final, so --patch changes nothing now."))
        await handover.journal.mirror()
        verified = await self._manifest(handover.journal)
        if record.state is State.COMMITTED:
            # Much can happen to a fleet while nobody finishes its move.
            retirement = self._retirement(handover, verified)
            unreleased = "unpaused" not in handover.journal.record.times
            if retirement and unreleased and (changes := await retirement.changes()):
                raise FindingsError("The source has changed since the commit.", changes)
            with self._clusters.controls.stop.deferred():
                await handover.release.run(verified)
        return await self._finish(handover, verified)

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
            self.journal = mirror
            raise

    def _retirement(self, handover: Handover, verified: Manifest) -> Retirement | None:
        run = handover.journal.record.id
        if self._clusters.source is None:
            return None
        return Retirement(
            self._clusters.source, self._target, self._clusters.rules, self._request, verified, run
        )

    async def _drive(self, handover: Handover, plan: Plan) -> RunOutcome:
        journal = self.journal = handover.journal
        try:
            await journal.begin()
            await announce_start(self._journals, journal.record)
            if plan.blocking:
                raise FindingsError("The fleet no longer passes the checks.", plan.blocking)
            self._show(plan.findings)
            if self._options.stage and handover.source and "paused" not in journal.record.times:
                plan = await handover.stage(plan)
            verified = await self._hand_over(handover, plan)
        except (StoppedError, LeaseLostError):
            raise
        except Exception as error:
            if self._options.rollback and journal.record.state is State.OPEN:
                await self._roll_back_after(error, journal)
            raise
        return await self._finish(handover, verified)

    async def _hand_over(self, handover: Handover, plan: Plan) -> Manifest:
        """From the first pause to the last unpause."""
        precomputed, journal = Precomputed(plan), handover.journal
        async with reminding(
            plan.findings, lambda: journal.record.seconds_paused(), self._listener
        ):
            plan = await handover.freeze(plan, detach=self._options.detach_hosts)
        if not set(self._waves.findings).issuperset(plan.findings):
            self._show(plan.findings)
        with self._clusters.controls.stop.deferred():
            verified = await handover.commit(plan, precomputed)
            copies = precomputed.graph_of_copies(plan)
            await handover.release.run(verified, {TARGET: copies, SOURCE: plan.fates.graph})
        return verified

    async def _roll_back_after(self, error: Exception, journal: Journal) -> None:
        cause = error.cause if isinstance(error, PivotError) else "pivot met a bug."
        self._listener(Notice(f"Rolling back. {cause}"))
        try:
            left = await roll_back_in(self._clusters, self._request.allowances, journal)
        except PivotError as then:
            if isinstance(error, PivotError):
                raise UnfinishedError(error, journal.record, then=then) from then
        else:
            if isinstance(error, FindingsError):
                error.findings += left

    async def _finish(self, handover: Handover, verified: Manifest) -> RunOutcome:
        journal = handover.journal
        if self._extra.step_down:
            verified = await self._extra.step_down(self._clusters, journal.record, verified)
        leaving = any(entry.fate in (Fate.MOVE, Fate.DROP) for entry in verified.values())
        if leaving and (retirement := self._retirement(handover, verified)):
            self._listener(PhaseStarted(Phase.RETIRE))
            await handover.planner.outside.confirm_stopped(verified)
            if kept := await retirement.run(walker_for(self._clusters)):
                raise FindingsError("Some objects had to stay on the source.", kept)
        await journal.finish(State.DONE)
        self._owned = handover.planner.owned
        return await self._outcome(Outcome.MOVED, journal.record)

    async def _outcome(self, outcome: Outcome, record: Record) -> RunOutcome:
        try:
            await require_health(self._clusters, self._request, record, self._options.wait_healthy)
        except FindingsError as error:
            raise UnfinishedError(error, record) from error
        return RunOutcome(outcome, record)

    async def report(self) -> MoveResult:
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
            seconds=trio.current_time() - self._started,
            requests=self._clusters.requests,
            findings=waves.findings,
            next_steps=steps,
            backup=waves.backup,
        )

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
        )
        return replace(record, times=record.stamped("started"))

    def _handover(self, record: Record, history: History) -> Handover:

        return Handover(
            rules=self._clusters.rules,
            source=self._clusters.source,
            target=self._target,
            planner=planner_for(self._clusters, self._request, history.owned(record.id), record),
            journal=self._journals.of(record),
            leases=self._leases,
            walker=walker_for(self._clusters),
            pause_timeout=self._clusters.limits.pause_timeout,
        )


def _concerns(before: History, after: History, plan: Plan) -> bool:
    """Whether a record that has changed has a hand in the assessment's namespaces."""
    ours = {name for names in namespaces_of(plan).values() for name in names}
    return any(
        record not in before.records[cluster]
        and any(ours.intersection(names) for names in record.namespaces.values())
        for cluster, records in after.records.items()
        for record in records
    )
