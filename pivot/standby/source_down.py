"""A failover with the source down, and `release`. Both need the target alone."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

import trio

from pivot import tasks
from pivot.api.controls import Controls
from pivot.api.events import Notice, PhaseStarted
from pivot.api.failures import ChecksRefusedError, after_writing
from pivot.api.options import FleetOptions
from pivot.api.results import JSON_VERSION, Result
from pivot.api.specs import FailoverSpec, ReleaseSpec
from pivot.apply.request import Request
from pivot.apply.walker import walker_for
from pivot.cluster import probing
from pivot.cluster.opened import Clusters
from pivot.cluster.run_leases import RunLeases
from pivot.cluster.whole_namespaces import namespaces_with_units, read_namespaces
from pivot.errors import PivotError, RefusedError
from pivot.graph.model import TARGET, ClusterGraph
from pivot.kube import Access
from pivot.move.hooks.running import review_hooks, run_hooks, run_unjournalled
from pivot.move.opening import open_target
from pivot.move.outage import unpause_target
from pivot.move.phases.health import require_health
from pivot.move.status.standbys import oldest
from pivot.objects import meta
from pivot.objects.findings import Finding
from pivot.objects.identity import Identity
from pivot.objects.keys import Key, Obj
from pivot.objects.patterns import Pattern
from pivot.plan import standby
from pivot.plan.copies import OwnedCopies
from pivot.plan.hooks import Point, pending
from pivot.plan.steps import Phase
from pivot.providers.described import paused_by_other_rules
from pivot.providers.model import Anchor
from pivot.standby import fitness, readiness, restored
from pivot.standby.readiness import Asked
from pivot.standby.unpausing import Unpausing
from pivot.state.epochs import Transfer
from pivot.state.evidence import ClusterState, read_state
from pivot.state.journals import Journals
from pivot.state.records import SOURCE_DOWN_FAILOVER, Record, State
from pivot.state.standby import Standby
from pivot.state.standby_graph import graph_with_data
from pivot.state.standby_store import Standbys


@dataclass(frozen=True, kw_only=True)
class SourceDownResult(Result):
    """What was unpaused and what was held back; in a dry run, what would be."""

    outcome: str
    run: str | None = None
    source: str | None
    target: str
    # Of the oldest copy concerned.
    age: float | None = None
    released: Sequence[Key] = ()
    held: Mapping[Key, str] = field(default_factory=dict)
    # For each cluster that stays paused, and was not meant to.
    failures: Sequence[Finding] = ()
    next_steps: Sequence[str] = ()
    seconds: float = 0

    @property
    def exit_code(self) -> int:
        if not self.failures:
            return 0
        return RefusedError.exit_code if self.outcome == "checked" else PivotError.exit_code

    def to_json(self) -> Obj:
        return {
            "version": JSON_VERSION,
            "outcome": self.outcome,
            "planned": False,
            "run": self.run,
            "source": self.source,
            "target": self.target,
            "ready": not self.failures,
            "standbyAgeSeconds": self.age,
            "released": [key.to_json() for key in self.released],
            "heldBack": [
                {"object": key.to_json(), "reason": why} for key, why in sorted(self.held.items())
            ],
            "seconds": round(self.seconds, 3),
            "findings": [finding.to_json() for finding in self.failures],
            "nextSteps": list(self.next_steps),
        }


async def fail_over_without_source(
    spec: FailoverSpec, controls: Controls, source: Identity | None = None
) -> SourceDownResult:
    """`source` picks the standby where the caller knows whose it is, and has found it down."""
    asked = Asked(
        source_is_down=spec.source_is_down,
        max_age=spec.max_age,
        wait_healthy=spec.handover.wait_healthy,
        dry_run=spec.dry_run,
    )
    return await _run(spec.fleet, asked, controls, source)


async def release(spec: ReleaseSpec, controls: Controls) -> SourceDownResult:
    asked = Asked(
        release=True, only=spec.only, wait_healthy=spec.wait_healthy, dry_run=spec.dry_run
    )
    return await _run(spec.fleet, asked, controls, None)


async def end_runs(fleet: FleetOptions, controls: Controls, source: Identity) -> bool:
    """Refuses if the source answers. Otherwise finishes or closes what its death cut short, and
    returns whether there was any such run."""
    async with open_target(fleet, controls) as (clusters, request), clusters.leasing() as leases:
        return await _SourceDown(clusters, request, leases, Asked(), source).end_runs()


async def _run(
    fleet: FleetOptions, asked: Asked, controls: Controls, source: Identity | None
) -> SourceDownResult:
    started = trio.current_time()
    with controls.stop.watching():
        async with (
            open_target(fleet, controls) as (clusters, request),
            clusters.leasing() as leases,
        ):
            result = await _SourceDown(clusters, request, leases, asked, source).run()
    return replace(result, seconds=trio.current_time() - started)


class _SourceDown:
    def __init__(
        self,
        clusters: Clusters,
        request: Request,
        leases: RunLeases,
        asked: Asked,
        source: Identity | None,
    ) -> None:
        assert clusters.target is not None
        self._clusters, self._request = clusters, request
        self._journals = Journals(clusters)
        self._target = clusters.target
        self._store = self._journals.stores[0]
        self._standbys = Standbys(self._target)
        self._selection = request.selection
        self._leases = leases
        self._asked = asked
        self._source = source
        # The runs that had committed, and that this command has finished.
        self._finished: list[Record] = []
        self._hook_failures: list[Finding] = []

    async def run(self) -> SourceDownResult:
        self._clusters.controls.listener(PhaseStarted(Phase.DISCOVER))
        if not self._asked.dry_run:
            await self._finish_committed()
        last = self._finished[-1].id if self._finished else ""
        so_far = f"Run {last} is finished, but the rest is refused."
        with after_writing(so_far) if last else nullcontext():
            result = await self._take()
        return replace(result, failures=[*result.failures, *self._hook_failures])

    async def end_runs(self) -> bool:
        assert self._source is not None
        if answering := await self._ask_source(self._source):
            raise ChecksRefusedError(answering)
        if any_run := any(map(_needs_ending, (await self._read())[1])):
            await self._finish_committed()
            found, records = await self._read()
            cut_short = _cut_short(records, self._source)
            graph = await self._graph(found, ClusterState())
            await self._vouch(found, cut_short, graph, {})
        return any_run

    async def _take(self) -> SourceDownResult:
        stored, records = await self._read()
        state = await read_state(self._target, self._standbys)
        graph = await self._graph(stored, state)
        asked, request = self._asked, self._request
        ours = restored.select(graph, request, asked.only) if asked.release else None
        if not (ours and (ours.going or ours.held)):
            return await self._take_standby(stored, records, state, graph)
        if ours.going:
            await restored.release(
                self._clusters, request, self._leases, graph, ours.going, dry_run=asked.dry_run
            )
        result = SourceDownResult(
            outcome="checked" if asked.dry_run else "released",
            source=None,
            target=self._target.identity.server,
        )
        waits = stored and any(unit.source_down for unit in stored.units.values())
        if waits and not (asked.only and ours.going):
            result = await self._take_standby(stored, records, state, graph)
        return replace(
            result, released=[*ours.going, *result.released], held={**ours.held, **result.held}
        )

    async def _take_standby(
        self,
        stored: Standby | None,
        records: list[Record],
        state: ClusterState,
        graph: ClusterGraph,
    ) -> SourceDownResult:
        clusters, request, asked = self._clusters, self._request, self._asked
        cut_short = _cut_short(records, stored.source) if stored else []
        found = stored and _completed(stored, cut_short, graph)
        if found:
            copies = filter(found.owned().covers, graph.objects.values())
            if unknown := list(paused_by_other_rules(copies, clusters.rules)):
                raise ChecksRefusedError(unknown)
            standbys = [found if each.id == found.id else each for each in state.standbys]
            state = replace(state.without_runs({run.id for run in cut_short}), standbys=standbys)
        review = await readiness.ReadinessReview(
            self._target, request, state, found, graph, asked
        ).review()
        last = next((run for run in reversed(records) if run.transfers), None)
        source = found.source if found else last and last.source
        result = SourceDownResult(
            outcome="checked",
            source=source.server if source else None,
            target=self._target.identity.server,
            age=oldest(found, [*review.going, *review.releasable]) if found else None,
            released=review.going,
            held=review.held,
            failures=review.failures,
        )
        await self._refuse_if_alive(found, review)
        unpausing = run = None
        if found and (review.namespaces or review.releasable):
            unpausing = await Unpausing.prepare(
                self._journals, request, self._leases, found, graph, review, dry_run=asked.dry_run
            )
        if asked.dry_run:
            if not (found and unpausing) or asked.release:
                return result
            risks = request.allowances.mark(await fitness.review(self._target, found, unpausing))
            risks += review_hooks(request.hooks, {Point.SOURCE_DOWN, Point.AFTER_UNPAUSE})
            return replace(result, failures=[*result.failures, *(f for f in risks if f.blocks)])
        if unpausing:
            called = {}
            if not asked.release:
                called = await self._call_first_hooks(result)
                await self._vouch(stored, cut_short, graph, review.epochs)
            if review.namespaces:
                command = "release" if asked.release else "failover"
                run = await unpausing.run(state, asked.wait_healthy, command, called)
        record = run or last
        if record and review.done and not run and asked.wait_healthy is not None:
            clusters.controls.listener(PhaseStarted(Phase.HEALTH))
            await require_health(clusters, request.allowances, record, asked.wait_healthy)
        outcome = "released" if asked.release else "failed-over"
        return replace(
            result,
            outcome=outcome if run or review.held else "already-failed-over",
            run=record.id if record and (run or not review.held) else None,
            next_steps=list(
                self._next_steps(found, review, run or next(iter(self._finished), None))
            ),
        )

    async def _call_first_hooks(self, checked: SourceDownResult) -> dict[str, str]:
        """Only now that the source has not answered, since these may cut its site off."""
        run = {
            "operation": "failover",
            "source": checked.source,
            "target": checked.target,
            "selection": self._selection.to_json(),
            "handedOver": [key.to_json() for key in checked.released],
        }
        hooks, listener = self._request.hooks, self._clusters.controls.listener
        called, failures = await run_unjournalled(hooks, Point.SOURCE_DOWN, run, listener)
        if failures:
            raise ChecksRefusedError(failures, "A hook has failed. The standby is as it was.")
        return called

    async def _refuse_if_alive(self, found: Standby | None, review: readiness.Readiness) -> None:
        """`release` goes by the word that a failover has recorded, and a dry run asks only a
        source that the user has named."""
        asked = self._asked
        if not (found and asked.source_is_down) or self._source:
            return
        unvouched = [key for key in review.releasable if not found.units[key].source_down]
        if review.namespaces or unvouched:
            recorded = None if asked.dry_run else found.source
            if answering := await self._ask_source(recorded):
                raise ChecksRefusedError(answering)

    async def _ask_source(self, recorded: Identity | None) -> list[Finding]:
        request = self._request
        given = request.commands.kubeconfigs.source
        return await probing.ask_source(self._clusters, request.allowances, recorded, given)

    def _next_steps(
        self, found: Standby | None, review: readiness.Readiness, run: Record | None
    ) -> Iterator[str]:
        commands = self._request.commands.whole
        waiting = {key: found.units[key] for key in review.releasable} if found else {}
        failed = {each.key for each in review.failures}
        if any(unit.spare for unit in waiting.values()):
            yield commands.to_release_spares()
        for key in (key for key, unit in waiting.items() if unit.self_hosted and key not in failed):
            release = commands.on_target("release", "--only", str(key))
            yield f"When the old source's own machines are up and isolated, run {release}."
        if run and not (run.source.stored_as or run.source.same_as(run.target)):
            handed = map(Transfer.from_json, run.transfers)
            renames = {each.source.namespace: each.target.namespace for each in handed}
            renames = renames or {name: name for name in run.namespaces[TARGET] if name}
            commands = commands.selecting(renames, renames)
            if commands.kubeconfigs.source == Access():
                commands = commands.between(run.source, run.target)
            yield (
                "Keep the old source isolated, since it may still run these. "
                f"When its API server is back, run {commands.of('fence')}."
            )

    async def _graph(self, found: Standby | None, state: ClusterState) -> ClusterGraph:
        inventory, selection = self._target.inventory, self._selection
        known = {key.namespace for key in (*(found.keys if found else ()), *state.epochs)}
        names = selection.namespaces or known
        if self._asked.release and not selection.namespaces:
            # No record says where a restore has held something back.
            with suppress(ChecksRefusedError):
                names = known | await namespaces_with_units(self._target, self._clusters.rules)
        graph = await read_namespaces(
            self._target, self._clusters.rules, self._request.allowances, names
        )
        if found and found.data.unstoppable:
            return graph_with_data(inventory, graph, found)
        return graph

    async def _read(self) -> tuple[Standby | None, list[Record]]:
        """The selection's standby, and the runs that have had its namespaces as their target."""
        everything, records = await tasks.both(self._standbys.all, self._store.records)
        covers, source = self._selection.covers, self._source
        found = [
            each
            for each in everything
            if any(
                map(self._may_be_selected, each.units if self._selection.narrowed else each.keys)
            )
            and (source is None or each.source.same_as(source))
        ]
        if self._asked.release:
            # It frees only what a failover has held back.
            vouched = [s for s in found if any(unit.source_down for unit in s.units.values())]
            found = vouched or found
        if len(found) > 1:
            sources = "; ".join(
                f"{each.source.server} ({', '.join(sorted(key.name for key in each.units))})"
                for each in found
            )
            raise RefusedError(
                f"The target has standbys of several sources: {sources}.",
                "Pick one with -n or --cluster.",
            )
        return next(iter(found), None), [
            record
            for record in records
            if record.role_of(self._target.identity) == TARGET
            and any(map(covers, record.namespaces.get(TARGET, ())))
        ]

    def _may_be_selected(self, key: Key) -> bool:
        selection, catalog = self._selection, self._target.catalog
        only = [Pattern.parse(text).bind(catalog) for text in self._asked.only]
        is_spare = self._clusters.rules.kind(key).anchor is Anchor.HOST
        named = not selection.clusters or (
            selection.spares if is_spare else key.name in selection.clusters
        )
        return selection.covers(key.namespace) and (
            any(each.matches(key) for each in only) if only else named
        )

    async def _finish_committed(self) -> None:
        """Takes the Leases, which the rest of the failover needs too."""
        clusters = self._clusters
        found, records = await self._read()
        names = {
            name for each in records if not each.state.finished for name in each.namespaces[TARGET]
        }
        names |= {k.namespace for k in (found.keys if found else ()) if self._may_be_selected(k)}
        # A sync that follows changes takes the Lease for a moment at a time.
        await self._leases.cover({TARGET: names}, patience=30)
        records = (await self._read())[1]
        for record in records:
            journal = self._journals.of(record)
            if record.state is State.COMMITTED:
                clusters.controls.listener(
                    Notice(f"Finishing run {record.id}, which had committed.", ends_phase=True)
                )
                await unpause_target(
                    clusters.rules,
                    self._target,
                    journal,
                    walker_for(clusters),
                    self._request.allowances,
                )
                self._finished.append(record)
            if journal.record.state.handed_over and any(pending(record.hooks, Point.AFTER_UNPAUSE)):
                self._hook_failures += await run_hooks(
                    self._request.hooks, Point.AFTER_UNPAUSE, journal, clusters.controls.listener
                )
            if record.operation == SOURCE_DOWN_FAILOVER and (
                _needs_ending(record) or record is records[-1]
            ):
                # Also for one that was killed after its last record, and left its manifest.
                await journal.finish(State.DONE)

    async def _vouch(
        self,
        found: Standby | None,
        cut_short: list[Record],
        graph: ClusterGraph,
        chosen: Mapping[Key, int],
    ) -> None:
        """Record the user's word. A run that the source's death cut short ends here, and its
        record then keeps a rollback from removing copies that are about to be live."""
        when = datetime.now(UTC).isoformat(timespec="seconds")

        def change(now: Standby | None) -> Standby | None:
            if now is None:
                return None
            now = _completed(now, cut_short, graph)
            vouched = {
                key: replace(unit, source_down=unit.source_down or when, epoch=epoch)
                for key, epoch in chosen.items()
                if (unit := now.units.get(key))
            }
            return replace(now, units={**now.units, **vouched})

        if found:
            await self._standbys.change(found, change)
        for record in cut_short:
            await self._store.close(record)


def _needs_ending(record: Record) -> bool:
    """A move that is released has only its source left to retire, and that is down."""
    if record.state is State.RELEASED:
        return record.operation == SOURCE_DOWN_FAILOVER
    return not record.state.finished


def _cut_short(records: Sequence[Record], source: Identity) -> list[Record]:
    return [
        each
        for each in records
        if each.state in (State.OPEN, State.ABORTED) and each.source.same_as(source)
    ]


def _completed(found: Standby, runs: Sequence[Record], graph: ClusterGraph) -> Standby:
    """The record with all that is on the target in its name, whether or not it was written down."""
    found = _with_runs(found, runs, graph)
    strays = standby.strays(graph, found.owned(), found.units.keys())
    return replace(found, units={**found.units, **strays})


def _with_runs(found: Standby, runs: Sequence[Record], graph: ClusterGraph) -> Standby:
    """The standby with the copies of runs that were writing to it when the source died."""
    if not runs:
        return found
    owned = OwnedCopies("", frozenset(record.id for record in runs))
    adopted = {
        meta.uid(obj): origin for obj in graph.objects.values() if (origin := owned.origin(obj))
    }
    # Of a run that did not say which copies it was writing, it may have been any.
    touched = {
        name
        for record in runs
        if not record.tracks_standby
        for name in record.namespaces.get(TARGET, ())
    }
    units = {
        key: replace(unit, complete=unit.complete and key.namespace not in touched)
        for key, unit in found.units.items()
    }
    return replace(found.adopting(adopted), units=units)
