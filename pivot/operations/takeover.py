"""A failover with the source down, and `release`. Both need the target alone."""

import secrets
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import trio

from pivot import tasks
from pivot.discovery.survey import read_graph
from pivot.engine import dormant
from pivot.engine.epochs import Transfer, read_epochs
from pivot.engine.events import Notice, PhaseStarted
from pivot.engine.failures import ChecksRefusedError, FindingsError
from pivot.engine.health import await_health
from pivot.engine.journal import Journal
from pivot.engine.locking import Lock
from pivot.engine.manifest import Entry
from pivot.engine.records import Record, State
from pivot.engine.release import Release
from pivot.engine.sites import Identity
from pivot.engine.standby import Standby, Standbys
from pivot.errors import PivotError, UsageError
from pivot.graph.fates import Fate
from pivot.graph.model import SOURCE, TARGET, ClusterGraph, FleetGraph
from pivot.objects import meta, paths
from pivot.objects.findings import Finding
from pivot.objects.keys import Key, Obj
from pivot.operations import verdicts
from pivot.operations.announcing import announcing
from pivot.operations.controls import Controls
from pivot.operations.history import side_of
from pivot.operations.one_sided import release_target
from pivot.operations.options import MoveOptions, TakeoverOptions
from pivot.operations.reports import UnfinishedError
from pivot.operations.session import Session, Stored, all_checks, open_session
from pivot.operations.standby_status import oldest
from pivot.plan import epochs, standby
from pivot.plan.allowances import Allowances, parse_allowances
from pivot.plan.copies import Claim
from pivot.plan.steps import Phase
from pivot.providers.described import paused_by_other_rules

TAKEOVER = "takeover"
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
        found, records = await self._read()
        if not taking.dry_run:
            names = {
                name
                for record in records
                if not record.state.finished
                for name in record.namespaces[TARGET]
            }
            # A sync that follows changes takes the Lease for a moment at a time.
            await self._lock.cover({TARGET: names | set(self._namespaces(found))}, patience=30)
            for record in (await self._read())[1]:
                await self._finish_committed(record)
            found, records = await self._read()
        if found is None:
            return self._without_standby(records)
        if taking.release and not found.source_down:
            raise UsageError(
                "There has been no failover, so the source may still manage the fleet.",
                "Run `pivot failover`, with --source-is-down if that is so.",
            )
        cut_short = [
            r
            for r in records
            if r.state in (State.OPEN, State.ABORTED) and r.source.same_as(found.source)
        ]
        graph = await read_graph(
            self._target.inventory, session.rules, TARGET, self._namespaces(found)
        )
        found = _with_runs(found, cut_short, graph)
        copies = filter(found.claim().covers, graph.objects.values())
        if unknown := list(paused_by_other_rules(copies, session.rules)):
            raise ChecksRefusedError("Refused. Nothing was changed.", unknown)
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
            await self._vouch(found, cut_short, graph)
            run = await self._hand_over(found, graph, verdict.going) if verdict.going else None
            result = replace(
                result, outcome="released" if taking.release else "failed-over", run=run
            )
        return replace(result, seconds=trio.current_time() - self._started)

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

    async def _finish_committed(self, record: Record) -> None:
        session, journal = self._session, Journal([self._book], record)
        if record.state is State.COMMITTED:
            session.controls.listener(Notice(f"Finishing run {record.id}, which had committed."))
            await release_target(session.rules, self._target, journal, session.walker)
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
        raise ChecksRefusedError("Refused. Nothing was changed.", [finding])

    async def _vouch(self, found: Standby, cut_short: list[Record], graph: ClusterGraph) -> None:
        """Record the user's word. A run that the source's death cut short ends here, and its
        record then keeps a rollback from removing copies that are about to be live."""
        when = found.source_down or datetime.now(UTC).isoformat(timespec="seconds")
        await self._standbys.change(
            found, lambda now: now and replace(_with_runs(now, cut_short, graph), source_down=when)
        )
        for record in cut_short:
            await self._book.close(record)

    async def _hand_over(self, found: Standby, graph: ClusterGraph, going: Sequence[Key]) -> str:
        session, inventory, claim = self._session, self._target.inventory, found.claim()
        graph = await verdicts.with_needs(inventory, graph, going)
        namespaces = tuple(self._namespaces(found))
        live = {
            key
            for key in standby.handed_over(graph, set(going), found.units, namespaces)
            if claim.covers(graph.objects[key])
        }
        await self._lock.cover({TARGET: {key.namespace for key in live}}, patience=30)
        asleep = dormant.needed_by(found.vault.dormant, live)
        await dormant.wake(self._target, asleep)
        live |= {Key(*each["key"]) for each in asleep}
        if session.options.wait_healthy is not None:
            await tasks.each(self._clear_probe, sorted(live))
        record = await self._record(found, going, live)
        verified = {
            key: Entry(
                key,
                Fate.COPY,
                "",
                copy=key,
                copy_uid=meta.uid(obj),
                has_status=bool(obj.get("status")),
            )
            for key in sorted(live)
            if (obj := inventory.objects.get(key))
        }
        journal = Journal([self._book], record)
        graph = FleetGraph(session.rules).add_cluster(TARGET, inventory.objects, inventory.catalog)
        release = Release(
            rules=session.rules,
            source=None,
            target=self._target,
            journal=journal,
            walker=session.walker,
            allowances=session.request.allowances,
        )
        async with announcing(session, lambda: journal.record):
            with session.controls.stop.deferred():
                session.controls.listener(PhaseStarted(Phase.COMMIT))
                # With no source to agree with, the record's first write is the commit.
                journal.record = replace(record, manifest=await journal.save_manifest(verified))
                try:
                    await journal.begin()
                    await release.run(verified, {TARGET: graph})
                    await journal.finish(State.DONE)
                except PivotError as error:
                    raise UnfinishedError(error, journal.record) from error
        await self._await_health(journal.record)
        return record.id

    async def _record(self, found: Standby, going: Sequence[Key], live: set[Key]) -> Record:
        objects, known = self._target.inventory.objects, await read_epochs(self._target)
        transfers = [
            Transfer(
                unit.source,
                unit.source_uid,
                key,
                meta.uid(objects[key]),
                max(unit.epoch, epochs.number_of(known, key, objects[key])) + 1,
            )
            for key in going
            if (unit := found.units[key])
        ]
        record = Record(
            id=secrets.token_hex(5),
            operation=TAKEOVER,
            state=State.COMMITTED,
            source=found.source,
            target=self._target.identity,
            request=self._session.describe_request(),
            namespaces={
                SOURCE: sorted({each.source.namespace for each in transfers}),
                TARGET: sorted({key.namespace for key in live}),
            },
            counts={Fate.MOVE.value: len(live)},
            standby=True,
            transfers=[each.to_json() for each in transfers],
        )
        return replace(record, times=record.stamped("started") | record.stamped("committed"))

    async def _clear_probe(self, key: Key) -> None:
        site, probe = self._target, self._session.rules.kind(key).health_probe
        if probe and paths.get(site.inventory.objects.get(key), probe):
            patch, resource = paths.nest(paths.parse(probe), None), site.inventory.resource(key)
            site.inventory.put(
                await site.write(
                    lambda: site.client.patch(
                        resource, key.namespace, key.name, patch, subresource="status"
                    )
                )
            )

    async def _await_health(self, record: Record) -> None:
        session, seconds = self._session, self._session.options.wait_healthy
        if seconds is not None and (
            unhealthy := await await_health(
                self._target,
                session.rules,
                record,
                Claim.of(record.id),
                session.request.allowances,
                session.walker,
                seconds,
            )
        ):
            raise FindingsError(
                f"The target's controllers have not taken over after {seconds:g} s.", unhealthy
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
