"""`sync`: makes a standby match its source. It is copy and restore alone: the source is read."""

from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import trio

from pivot.api.controls import Controls
from pivot.api.events import Event, PhaseStarted, StepEnded
from pivot.api.failures import ChecksRefusedError, FindingsError, StoppedError
from pivot.api.options import FleetOptions
from pivot.api.results import JSON_VERSION, Result
from pivot.api.specs import SyncSpec
from pivot.apply.convergence import converge
from pivot.apply.planner import Planner, planner_for
from pivot.apply.request import Request
from pivot.apply.walker import Walker, walker_for
from pivot.cluster.opened import Clusters
from pivot.cluster.reading.survey import Reading
from pivot.cluster.reading.watching import WatchedSource, wall_time
from pivot.cluster.self_hosting import self_hosted
from pivot.errors import PivotError
from pivot.move import preflight
from pivot.move.checking import Checker
from pivot.move.history import History, read_history, rivals
from pivot.move.opening import Stored, open_fleet
from pivot.move.preflight.checks import CREATE_DENIED, QUOTA_EXCEEDED, STATUS_DENIED, WEBHOOK_DOWN
from pivot.move.status.standbys import describe_units
from pivot.objects.findings import Finding
from pivot.objects.keys import Key, Obj
from pivot.plan import checks, standby
from pivot.plan.convergence import stale_copies
from pivot.plan.detaching import review_half_fenced
from pivot.plan.divergence import DIVERGED
from pivot.plan.model import Plan, namespaces_concerned, namespaces_of
from pivot.plan.ownership import HANDED_OVER, Command
from pivot.plan.standby import Unit
from pivot.plan.steps import Action, Phase, Step
from pivot.providers.described import DESCRIBED_KIND_UNKNOWN
from pivot.providers.installed import installed_providers
from pivot.standby.adoption import take_from_others
from pivot.state import standby_updates
from pivot.state.epochs import record_epochs
from pivot.state.journals import Journals
from pivot.state.records import MOVE
from pivot.state.standby import Standby
from pivot.state.standby_store import Standbys

# The cluster or spare that has one of these is left as it is, and the others go on.
_SKIPPED_FOR = frozenset({checks.ALREADY_ON_TARGET, checks.HELD_BY_ANOTHER_RUN})
# A paused copy runs nothing, so whatever else would stop a move only makes it unfit to take over.
_REFUSED_FOR = frozenset(
    {
        checks.ALREADY_ON_TARGET,
        checks.CANNOT_READ,
        checks.PATTERN_UNUSED,
        # Its copy would not be paused.
        checks.POOL_NOT_KNOWN,
        DESCRIBED_KIND_UNKNOWN,
        checks.NAMESPACE_TERMINATING,
        checks.NOT_DETACHED,
        checks.UNFINISHED_RUN,
        DIVERGED,
        standby.SOURCE_SHRANK,
        standby.STANDBY_IS_NEWER,
    }
)
_REJECTIONS = (CREATE_DENIED, QUOTA_EXCEEDED, STATUS_DENIED, WEBHOOK_DOWN)
_WRITTEN = {Action.CREATE: "created", Action.DELETE: "pruned", Action.CREATE_NAMESPACE: ""}


@dataclass(frozen=True, slots=True)
class Origin:
    """What a stored source says of the moment at which it was read."""

    read_at: datetime
    self_hosted: Sequence[Key] = ()
    # As `installed_providers` gives them.
    providers: Sequence[Obj] = ()


@dataclass(frozen=True)
class SyncResult(Result):
    standby: Standby
    # The clusters and spares of this selection, by their keys on the target.
    units: Sequence[Key]
    objects: int
    # Copies by what was done to them: "created", "updated", "pruned".
    written: dict[str, int]
    findings: Sequence[Finding]
    seconds: float
    dry_run: bool = False
    # After a full reading under `--watch`: the changes of which no watch had told.
    missed: int | None = None

    @property
    def failures(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.blocks]

    def to_json(self) -> Obj:
        return {
            "version": JSON_VERSION,
            "outcome": "incomplete" if self.failures else "synced",
            "source": self.standby.source.server,
            "objects": self.objects,
            "written": self.written,
            "units": describe_units(self.standby, self.units),
            "seconds": round(self.seconds, 3),
            "findings": [finding.to_json() for finding in self.findings],
            "dryRun": self.dry_run,
            **({} if self.missed is None else {"missedChanges": self.missed}),
        }


async def sync(spec: SyncSpec, controls: Controls) -> SyncResult:
    """The result's `failures` say which Clusters or spares could not be brought up to date."""
    try:
        with controls.stop.watching():
            async with open_for_standby(spec.fleet, controls) as (clusters, request):
                return await Syncer(clusters, request).round(dry_run=spec.dry_run)
    except StoppedError as error:
        raise StoppedError(error.cause, "The source is untouched. Sync again to go on.") from error


@asynccontextmanager
async def open_for_standby(
    fleet: FleetOptions, controls: Controls, stored: Stored | None = None
) -> AsyncIterator[tuple[Clusters, Request]]:
    """The source is only read, so it gets no journal and no Lease."""
    fleet.require_target()
    fleet.refuse_translation()
    async with open_fleet(fleet, controls, stored) as (clusters, request):
        assert clusters.target is not None
        request = replace(request, command=Command.SYNC, skip=_SKIPPED_FOR, skip_unready=False)
        yield clusters.writing_only_to(clusters.target), request


def triaged(clusters: Clusters, planner: Planner, plan: Plan) -> list[Finding]:
    """The findings as they bear on paused copies. Raises if one of them rules those out."""
    findings = [*plan.findings, *clusters.review_identities()]
    refusals = [
        each
        for each in findings
        if each.blocks
        and (each.check in _REFUSED_FOR or not (each.check.overridable or each.check.transient))
    ]
    if planner.skipped and not plan.has_units_to_go:
        runs = [each for each in refusals if each.check is checks.UNFINISHED_RUN]
        refusals = runs or list(planner.skipped.values())
    elif refusals:
        refusals += [each for each in findings if each.check is checks.SKIPPED]
    if refusals:
        raise ChecksRefusedError(refusals)
    # Being left out is as it should be for what was handed over, and a failure for anything else.
    failed = {key: why for key, why in planner.skipped.items() if why.check.id != HANDED_OVER.id}
    return [
        *failed.values(),
        *(
            each.as_warning()
            for each in findings
            if not (each.check is checks.SKIPPED and each.key in failed)
        ),
    ]


def _is_same(earlier: History, later: History) -> bool:
    return (earlier.records, earlier.owned("")) == (later.records, later.owned(""))


class Syncer:
    """Keeps what it has read, so that a later round fetches only what has changed."""

    def __init__(self, clusters: Clusters, request: Request, origin: Origin | None = None) -> None:
        self.clusters, self.request = clusters, request
        self._journals = Journals(clusters)
        assert clusters.target is not None
        self._target = clusters.target
        self._origin = origin
        self.standbys = Standbys(self._target)
        self._fresh = Standby.new(clusters.source_identity)
        self.planner = planner_for(clusters, request, self._fresh.owned())
        self.latest: Plan | None = None
        self._inspected = False
        # Set where watches keep the source's inventory current.
        self.watched: WatchedSource | None = None

    @property
    def target_manages_all(self) -> bool:
        """Whether the latest reading found nothing that the target has not taken over."""
        return self.latest is not None and self.latest.target_manages_all

    async def has_units(self) -> bool:
        """Whether a round would keep a copy of any cluster or spare."""
        history = await self._read_history()
        return (await self._read_plan(history, datetime.now(UTC))).has_units_to_go

    async def round(self, *, dry_run: bool = False, full: bool = False) -> SyncResult:
        clusters, started = self.clusters, trio.current_time()
        clusters.controls.listener(PhaseStarted(Phase.DISCOVER))
        while True:
            # The source is read before the Lease is taken. If it dies, a failover needs that Lease.
            history = await (self._read_history() if self.latest else self._first_history())
            read_at = self._begin_reading(by_events=not full)
            plan = await self._read_plan(history, read_at, full=full)
            if self.watched and self.watched.scopes and (plan.adopted or stale_copies(plan.copies)):
                # A watch may be behind, and only what is known to be current may cost a copy.
                read_at = self._begin_reading(by_events=False)
                plan = await self._read_plan(history, read_at)
            if not dry_run:
                # Even a refusal leaves this note, or the standby could take over a second time.
                await record_epochs(self._target, plan.notes)
            try:
                findings = triaged(clusters, self.planner, plan)
            except ChecksRefusedError:
                # A run that began during the reading may have made it inconsistent.
                if self.watched and not _is_same(history, await self._read_history()):
                    continue
                raise
            findings += await self._inspect(plan, dry_run=dry_run)
            if dry_run:
                found = history.standby or self._fresh
                result = self._report(found, plan, _planned(plan), findings, started)
                return replace(result, dry_run=True)
            hosting = await self._self_hosted(plan)
            units = standby_updates.units_of(plan, hosting)
            async with clusters.leasing() as leases:
                await leases.cover(namespaces_of(plan))
                # A failover may have come and gone before the Lease was ours.
                now = await self._read_history()
                if _is_same(history, now):
                    return await self._write(now.standby, plan, units, findings, read_at, started)

    def _begin_reading(self, *, by_events: bool) -> datetime:
        """The time as of which the reading will be current."""
        if self._origin:
            return self._origin.read_at
        if watched := self.watched:
            # Clusters and hosts show who manages them, which is never taken from a watch.
            anchors = {
                each for each in watched.scopes if self.clusters.rules.kind(each.kind).anchor
            }
            watched.expire(anchors if by_events else watched.scopes)
            return wall_time(watched.current_at(filter(watched.is_current, watched.scopes)))
        return datetime.now(UTC)

    async def _first_history(self) -> History:
        return await Checker(self._journals, self.request).first_history()

    async def _read_history(self) -> History:
        return await read_history(self._journals, self.request, MOVE)

    async def _read_plan(self, history: History, read_at: datetime, *, full: bool = False) -> Plan:
        if history.standby is None and self.latest:
            # The last standby was handed over whole, and its id must never mark a copy again.
            self._fresh = Standby.new(self.clusters.source_identity)
        self.planner.owned = (history.standby or self._fresh).owned()
        self.planner.reconsider()
        reading = Reading.QUICK if self.latest and not full else Reading.FULL
        plan = self.latest = await self.planner.plan(reading)
        # No run is a sync's own, not even a move with the same flags.
        others = replace(history, latest=None)
        more = list(rivals(others, self.request.commands, namespaces_concerned(plan)))
        remedy = f"Finish the fence first: run {self.request.commands.swapped.of('fence')}."
        more += self.request.allowances.mark(
            review_half_fenced(plan.copies.target, self.clusters.rules, plan.adopted, remedy)
        )
        if self._origin and history.standby:
            newer = standby.review_age(history.standby.units, plan.copies, read_at.isoformat())
            more += self.request.allowances.mark(newer)
        if not any(each.check is standby.SOURCE_SHRANK for each in plan.findings):
            peak = standby_updates.peak_of(history.standby, self.request.selection, read_at)
            decline = standby.review_decline(standby_updates.size_of(plan), peak)
            more += self.request.allowances.mark(decline)
        return replace(plan, findings=[*more, *plan.findings])

    async def _inspect(self, plan: Plan, *, dry_run: bool) -> list[Finding]:
        """A move's preflight, before the first round that has something to write."""
        if self._inspected or not any(_planned(plan).values()):
            return []
        clusters, request = self.clusters, self.request
        planned = preflight.PlannedWrites(
            plan=replace(plan, findings=[]),
            source=clusters.source,
            target=self._target,
            journals=clusters.writable,
            selected=request.selection.namespaces or [""],
            writes=preflight.Writes.COPY,
        )
        found = request.allowances.mark(await preflight.inspect(planned))
        if refusals := [each for each in found if each.blocks and not each.check.overridable]:
            raise ChecksRefusedError(refusals)
        self._inspected = True
        # What the target rejects fails at its real write, and keeps no other cluster waiting.
        return [
            each if dry_run and each.check in _REJECTIONS else each.as_warning() for each in found
        ]

    async def _write(
        self,
        found: Standby | None,
        plan: Plan,
        units: dict[Key, Unit],
        findings: list[Finding],
        read_at: datetime,
        started: float,
    ) -> SyncResult:
        clusters, request = self.clusters, self.request
        # Before the first copy: it says whose the copies are, and that they are not whole yet.
        behind = standby_updates.behind(plan, units)
        if adopted := plan.adopted:
            await take_from_others(self.standbys, self.planner.owned.run, plan)
        if behind or adopted or found is None:
            await self._save(
                lambda now: standby_updates.with_incomplete(now.adopting(adopted), units, behind)
            )
        done: list[Step] = []
        walker = counting_walker(clusters, done)
        try:
            await converge(self._target, self.planner, plan, walker, frozen=False, persist=True)
            behind = set()
        except FindingsError as error:
            findings = [*findings, *error.findings]
            behind = standby_updates.behind(plan, units)
        origin = self._origin
        installed = origin.providers if origin else installed_providers(plan.fates.graph.objects)
        saved = await self._save(
            lambda now: standby_updates.completed(
                replace(now, providers={each["name"]: each["version"] for each in installed}),
                plan,
                self._target.inventory,
                request.selection,
                {k: u for k, u in units.items() if k not in behind},
                read_at,
            )
        )
        return self._report(saved, plan, counted_writes(done), findings, started)

    async def _self_hosted(self, plan: Plan) -> Sequence[Key]:
        if source := self.clusters.source:
            return await self_hosted(source, plan.fates)
        return self._origin.self_hosted if self._origin else ()

    async def _save(self, change: Callable[[Standby], Standby]) -> Standby:
        def checked(now: Standby | None) -> Standby:
            standby_id = self.planner.owned.run
            if (now or self._fresh).id != standby_id:
                raise PivotError("Another run has replaced the standby's record.", "Sync again.")
            # The source's address and its CA may have changed since the record was made.
            return change(replace(now or self._fresh, source=self._fresh.source))

        saved = await self.standbys.change(self._fresh, checked)
        assert saved is not None
        return saved

    def _report(
        self,
        saved: Standby,
        plan: Plan,
        written: dict[str, int],
        findings: list[Finding],
        started: float,
    ) -> SyncResult:
        units = [key for key in saved.units if key in plan.copies.sources]
        objects = len(plan.copies.sources)
        return SyncResult(saved, units, objects, written, findings, trio.current_time() - started)


def counting_walker(clusters: Clusters, done: list[Step]) -> Walker:
    """Begins the copy phase. The walker adds each step that succeeds to `done`."""

    def count(event: Event) -> None:
        if isinstance(event, StepEnded) and not event.failed:
            done.append(event.step)
        clusters.controls.listener(event)

    clusters.controls.listener(PhaseStarted(Phase.COPY))
    return replace(walker_for(clusters), listener=count)


def _planned(plan: Plan) -> dict[str, int]:
    _, prune = plan.prune_steps()
    return counted_writes([*prune, *plan.write_steps(frozen=False, after=prune)])


def counted_writes(steps: Iterable[Step]) -> dict[str, int]:
    """Each object counts once, for the first thing that is done to it."""
    first: dict[Key, str] = {}
    for step in steps:
        if step.action is not Action.DISOWN:
            first.setdefault(step.key, _WRITTEN.get(step.action, "updated"))
    counts = Counter(first.values())
    return {what: counts[what] for what in ("created", "updated", "pruned")}
