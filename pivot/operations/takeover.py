"""A failover with the source down, and `release`. Both need the target alone."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import trio

from pivot import tasks
from pivot.discovery.survey import read_graph
from pivot.engine.events import Notice, PhaseStarted
from pivot.engine.failures import ChecksRefusedError
from pivot.engine.locking import Lock
from pivot.engine.records import Record, State
from pivot.engine.sites import Identity
from pivot.engine.standby import Standby, Standbys
from pivot.errors import UsageError
from pivot.graph.model import TARGET, ClusterGraph
from pivot.objects import meta
from pivot.objects.findings import Finding
from pivot.objects.keys import Key, Obj
from pivot.operations import verdicts
from pivot.operations.activation import TAKEOVER, Activation
from pivot.operations.controls import Controls
from pivot.operations.history import side_of
from pivot.operations.one_sided import release_target
from pivot.operations.options import MoveOptions, TakeoverOptions, refuse_translation
from pivot.operations.session import Session, Stored, all_checks, open_session
from pivot.operations.standby_status import oldest
from pivot.plan import standby
from pivot.plan.allowances import Allowances, parse_allowances
from pivot.plan.copies import Claim
from pivot.plan.steps import Phase
from pivot.providers.described import paused_by_other_rules

TAKEOVER_VERSION = 1


@dataclass(frozen=True, slots=True, kw_only=True)
class Takeover:
    """What was unpaused and what was held back; in a dry run, what would be."""

    outcome: str
    run: str | None = None
    source: str | None
    target: str
    # Of the oldest copy concerned.
    age: float | None = None
    released: Sequence[Key] = ()
    held: Sequence[Finding] = ()
    # Whether nothing is held back but what always is: spares, and a self-hosted source.
    ready: bool = True
    seconds: float

    def to_json(self) -> Obj:
        return {
            "version": TAKEOVER_VERSION,
            "outcome": self.outcome,
            "planned": False,
            "run": self.run,
            "source": self.source,
            "target": self.target,
            "ready": self.ready,
            "standbyAgeSeconds": self.age,
            "released": [key.to_json() for key in self.released],
            "heldBack": [
                {"object": f.key and f.key.to_json(), "reason": f.message} for f in self.held
            ],
            "seconds": round(self.seconds, 3),
            "findings": [],
        }


@asynccontextmanager
async def target_session(options: MoveOptions, controls: Controls) -> AsyncIterator[Session]:
    """A session with no source, whose selection and overrides speak of the target."""
    if options.clusters.target is None:
        raise UsageError("No target is given.", "Give the standby's cluster with --to-kubeconfig.")
    refuse_translation(options)
    async with open_session(options, controls, Stored(Identity("", ""), ())) as session:
        assert session.target is not None
        allowed = parse_allowances(options.allow, all_checks(session.rules))
        request = replace(
            session.request,
            selection=standby.on_target(session.request.selection, session.request.mapping, ()),
            allowances=Allowances(allowed, session.target.catalog),
        )
        yield replace(session, request=request)


async def take_over(
    options: MoveOptions,
    taking: TakeoverOptions,
    controls: Controls,
    source: Identity | None = None,
) -> Takeover:
    """`source` picks the standby where the caller knows whose it is."""
    started = trio.current_time()
    with controls.stop.watching():
        async with target_session(options, controls) as session, session.locking() as lock:
            return await _Taker(session, lock, taking, source, started).run()


async def end_runs(options: MoveOptions, controls: Controls, source: Identity) -> bool:
    """Finish or close what a source's death cut short. Returns whether there was any such run."""
    async with target_session(options, controls) as session, session.locking() as lock:
        return await _Taker(
            session, lock, TakeoverOptions(), source, trio.current_time()
        ).end_runs()


class _Taker:
    def __init__(
        self,
        session: Session,
        lock: Lock,
        taking: TakeoverOptions,
        source: Identity | None,
        started: float,
    ) -> None:
        assert session.target is not None
        self._session = session
        self._target = session.target
        self._book = session.books[0]
        self._standbys = Standbys(self._target)
        self._selection = session.request.selection
        self._lock = lock
        self._taking = taking
        self._source = source
        self._started = started

    async def run(self) -> Takeover:
        session, taking = self._session, self._taking
        session.controls.listener(PhaseStarted(Phase.DISCOVER))
        if not taking.dry_run:
            await self._finish_committed()
        found, records = await self._read()
        if found is None:
            return self._without_standby(records)
        stored, cut_short = found, _cut_short(records, found)
        graph = await self._graph(found)
        found = _completed(found, cut_short, graph)
        copies = filter(found.claim().covers, graph.objects.values())
        if unknown := list(paused_by_other_rules(copies, session.rules)):
            raise ChecksRefusedError(unknown)
        verdict = await verdicts.judge(session, found, graph, taking)
        result = Takeover(
            outcome="checked",
            source=found.source.server,
            target=self._target.identity.server,
            age=oldest(found, [*verdict.going, *(each.key for each in verdict.held if each.key)]),
            released=verdict.going,
            held=verdict.held,
            ready=verdict.ready,
            seconds=0,
        )
        if not taking.dry_run:
            chosen = [*verdict.going, *(each.key for each in verdict.held if each.key)]
            await self._vouch(stored, cut_short, graph, chosen)
            activation = Activation(session, self._lock)
            run = await activation.run(found, graph, verdict.going) if verdict.going else None
            result = replace(
                result, outcome="released" if taking.release else "failed-over", run=run
            )
        return replace(result, seconds=trio.current_time() - self._started)

    async def end_runs(self) -> bool:
        _, records = await self._read()
        if not any(map(_needs_ending, records)):
            return False
        await self._finish_committed()
        found, records = await self._read()
        if found and (cut_short := _cut_short(records, found)):
            await self._vouch(found, cut_short, await self._graph(found), ())
        return True

    async def _graph(self, found: Standby) -> ClusterGraph:
        return await read_graph(
            self._target.inventory, self._session.rules, TARGET, self._namespaces(found)
        )

    async def _read(self) -> tuple[Standby | None, list[Record]]:
        """The selection's standby, and the runs that have had its namespaces as their target."""
        everything, records = await tasks.both(self._standbys.all, self._book.records)
        covers, source = self._selection.covers, self._source
        found = [
            each
            for each in everything
            if any(covers(key.namespace) for key in each.units)
            and (source is None or each.source.same_as(source))
        ]
        if len(found) > 1:
            sources = ", ".join(sorted(each.source.server for each in found))
            raise UsageError(
                f"The target has standbys of several sources: {sources}.", "Pick one with -n."
            )
        return next(iter(found), None), [
            record
            for record in records
            if side_of(record, self._target.identity) == TARGET
            and any(map(covers, record.namespaces.get(TARGET, ())))
        ]

    def _namespaces(self, found: Standby | None) -> list[str]:
        units = found.units if found else {}
        return sorted({key.namespace for key in units if self._selection.covers(key.namespace)})

    async def _finish_committed(self) -> None:
        """Takes the Leases, which the rest of the takeover needs too."""
        session = self._session
        found, records = await self._read()
        names = {
            name for each in records if not each.state.finished for name in each.namespaces[TARGET]
        }
        # A sync that follows changes takes the Lease for a moment at a time.
        await self._lock.cover({TARGET: names | set(self._namespaces(found))}, patience=30)
        for record in (await self._read())[1]:
            journal = session.journal(record)
            if record.state is State.COMMITTED:
                session.controls.listener(
                    Notice(f"Finishing run {record.id}, which had committed.")
                )
                await release_target(
                    session.rules, self._target, journal, session.walker, session.options.allow
                )
            if record.operation == TAKEOVER and not record.state.finished:
                await journal.finish(State.DONE)

    def _without_standby(self, records: list[Record]) -> Takeover:
        last = records[-1] if records else None
        if last and last.standby and last.state.handed_over and not self._taking.dry_run:
            seconds = trio.current_time() - self._started
            return Takeover(
                outcome="already-failed-over",
                run=last.id,
                source=last.source.server,
                target=last.target.server,
                seconds=seconds,
            )
        where = ", ".join(self._selection.namespaces) or "any namespace"
        finding = standby.NO_STANDBY.on(None, f"the target holds no standby in {where}")
        raise ChecksRefusedError([finding])

    async def _vouch(
        self, found: Standby, cut_short: list[Record], graph: ClusterGraph, chosen: Sequence[Key]
    ) -> None:
        """Record the user's word. A run that the source's death cut short ends here, and its
        record then keeps a rollback from removing copies that are about to be live."""
        when = datetime.now(UTC).isoformat(timespec="seconds")

        def change(now: Standby | None) -> Standby | None:
            if now is None:
                return None
            now = _completed(now, cut_short, graph)
            vouched = {
                key: replace(unit, source_down=unit.source_down or when)
                for key in chosen
                if (unit := now.units.get(key))
            }
            return replace(now, units={**now.units, **vouched})

        await self._standbys.change(found, change)
        for record in cut_short:
            await self._book.close(record)


def _needs_ending(record: Record) -> bool:
    """A move that is released has only its source left to retire, and that is down."""
    if record.state is State.RELEASED:
        return record.operation == TAKEOVER
    return not record.state.finished


def _cut_short(records: Sequence[Record], found: Standby) -> list[Record]:
    return [
        each
        for each in records
        if each.state in (State.OPEN, State.ABORTED) and each.source.same_as(found.source)
    ]


def _completed(found: Standby, runs: Sequence[Record], graph: ClusterGraph) -> Standby:
    """The record with all that is on the target in its name, whether or not it was written down."""
    found = _with_runs(found, runs, graph)
    return replace(
        found, units={**found.units, **standby.strays(graph, found.claim(), found.units.keys())}
    )


def _with_runs(found: Standby, runs: Sequence[Record], graph: ClusterGraph) -> Standby:
    """The standby with the copies of runs that were writing to it when the source died."""
    if not runs:
        return found
    claim = Claim("", frozenset(record.id for record in runs))
    adopted = {
        meta.uid(obj): origin for obj in graph.objects.values() if (origin := claim.origin(obj))
    }
    touched = {name for record in runs for name in record.namespaces.get(TARGET, ())}
    units = {
        key: replace(unit, complete=unit.complete and key.namespace not in touched)
        for key, unit in found.units.items()
    }
    return replace(
        found, units=units, vault=replace(found.vault, adopted={**found.vault.adopted, **adopted})
    )
