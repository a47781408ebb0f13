"""Getting a frozen fleet its manager back when the other cluster of its run does not answer."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from pivot.discovery.survey import read_graph
from pivot.engine import pausing
from pivot.engine.events import Notice, PhaseStarted
from pivot.engine.failures import FindingsError, HeldBackError
from pivot.engine.journal import Book, Journal
from pivot.engine.locking import locking
from pivot.engine.records import State
from pivot.engine.sites import Site, open_site
from pivot.engine.undo import roll_back
from pivot.engine.walker import Walker
from pivot.errors import PivotError
from pivot.graph.model import SOURCE, TARGET
from pivot.kube import UnreachableError
from pivot.objects.keys import Obj, key_of
from pivot.operations.controls import Controls
from pivot.operations.history import MOVE, side_of
from pivot.operations.options import MoveOptions
from pivot.operations.reports import UnfinishedError
from pivot.operations.session import connected, describe_request, renames_of, selection_of
from pivot.plan import checks, pauses
from pivot.plan.steps import Phase
from pivot.providers import load_rules
from pivot.providers.rules import Rules


@dataclass(frozen=True, slots=True)
class _Half:
    rules: Rules
    site: Site
    journal: Journal
    walker: Walker


async def release_without_source(
    options: MoveOptions, controls: Controls, cause: PivotError
) -> None:
    """If the target knows of the commit, unpause it. Returns only if there was nothing to do."""
    async with _half(TARGET, (State.COMMITTED,), options, controls, cause) as half:
        if half is None:
            return
        site, rules, record = half.site, half.rules, half.journal.record
        controls.listener(PhaseStarted(Phase.UNPAUSE))
        graph = await read_graph(site.inventory, rules, TARGET, record.namespaces[TARGET])
        runs = frozenset({record.id})

        def guard(obj: Obj) -> None:
            if rules.of(obj).anchor and not obj.get("status"):
                raise HeldBackError(
                    checks.COPY_LOST.on(key_of(obj), "its copy has lost its status")
                )

        failed = await half.walker.run(
            pauses.plan_unpause(graph, runs, Phase.UNPAUSE),
            lambda step: pausing.unpause(site, rules, step.key, runs, guard),
            persist=True,
        )
        if failed:
            raise UnfinishedError(
                FindingsError("Some objects could not be unpaused.", failed), record
            )
        await half.journal.update(state=State.RELEASED, times=record.stamped("unpaused"))
        raise UnfinishedError(cause, half.journal.record)


async def abort_without_target(options: MoveOptions, controls: Controls, cause: PivotError) -> None:
    """If the source has not committed, unpause it. Returns only if there was nothing to do."""
    async with _half(SOURCE, (State.OPEN, State.ABORTED), options, controls, cause) as half:
        if half is None:
            return
        try:
            await roll_back(half.rules, half.site, None, half.journal, half.walker)
        except PivotError as then:
            raise UnfinishedError(cause, half.journal.record, then=then) from then


@asynccontextmanager
async def _half(
    side: str,
    states: tuple[State, ...],
    options: MoveOptions,
    controls: Controls,
    cause: PivotError,
) -> AsyncIterator[_Half | None]:
    """The side that answers, locked, with this command's run if it is in one of the states."""
    rules, pace, clusters = load_rules(), options.pace, options.clusters
    assert clusters.target is not None
    async with (
        connected(SOURCE, clusters.source, pace, controls, rules) as source,
        connected(TARGET, clusters.target, pace, controls, rules) as target,
    ):
        here, there = (source, target) if side == SOURCE else (target, source)
        if here.server in cause.cause and there.server not in cause.cause:
            yield None
            return
        try:
            site = await open_site(here, clusters.state_namespace)
        except UnreachableError:
            yield None
            return
        selection = selection_of(options.choice, source)
        request = describe_request(selection, renames_of(options.choice, selection))
        book = Book(site)
        for record in await book.records():
            other = record.target if side == SOURCE else record.source
            if (
                (record.operation, record.request, other.server) == (MOVE, request, there.server)
                and side_of(record, site.identity) == side
                and record.state in states
            ):
                controls.listener(
                    Notice(f"The {there.name} does not answer. Going on with the {side}.")
                )
                async with locking(
                    [site], controls.listener, seconds=pace.lease_seconds, patience=pace.retry_for
                ) as lock:
                    await lock.cover(record.namespaces)
                    walker = Walker(pace.concurrency, controls.listener, controls.stop)
                    yield _Half(rules, site, Journal([book], record), walker)
                return
        yield None
