"""`fence`: on a source that has come back, pauses what was handed over while it was away."""

from dataclasses import dataclass, replace

import trio

from pivot import tasks
from pivot.discovery.survey import read_graph
from pivot.engine import pausing
from pivot.engine.demotion import demote
from pivot.engine.epochs import Transfer, read_epochs, record_transfers
from pivot.engine.events import PhaseStarted
from pivot.engine.failures import FindingsError, HeldBackError
from pivot.engine.records import Record, State
from pivot.engine.sites import Site
from pivot.engine.standby import Standbys
from pivot.errors import UsageError
from pivot.graph import walks
from pivot.graph.fates import Fate, decide
from pivot.graph.model import SOURCE, TARGET, ClusterGraph
from pivot.graph.selection import Selection
from pivot.kube import DeniedError
from pivot.objects import marks, meta
from pivot.objects.findings import Finding
from pivot.objects.keys import Key, Obj
from pivot.operations.controls import Controls
from pivot.operations.options import MoveOptions
from pivot.operations.session import Session, open_session
from pivot.plan import checks, epochs, pauses, standby
from pivot.plan.steps import Action, Phase, Step
from pivot.providers.model import Anchor

FENCE_VERSION = 1


@dataclass(frozen=True, slots=True)
class _Fenced:
    transfers: list[Transfer]
    # Those of them that the source does not know to be handed over yet.
    news: list[Transfer]
    # All that belongs to them alone, each with the UID of its twin on the target, if it has one.
    twins: dict[Key, str]
    # These, and the allocators that they share with what carries on.
    stopped: set[Key]
    # Hosts of theirs that the target does not know.
    unknown: list[Key]
    # The source's unfinished runs that a failover on the target has ended.
    overtaken: list[Record]


async def fence(options: MoveOptions, controls: Controls, *, dry_run: bool = False) -> Obj:
    if options.clusters.target is None:
        raise UsageError("No target is given.", "Give the managing cluster with --to-kubeconfig.")
    started = trio.current_time()
    with controls.stop.watching():
        async with open_session(options, controls) as session:
            source, target, rules = session.source, session.target, session.rules
            assert source is not None and target is not None
            controls.listener(PhaseStarted(Phase.DISCOVER))
            graph, fenced = await _survey(session, source, target)
            running = [
                key
                for key in sorted(fenced.stopped)
                if rules.kind(key).pause and not rules.is_paused(graph.objects[key])
            ]
            if not dry_run and (running or fenced.news or fenced.overtaken):
                await _stop(session, source, target, graph, fenced, running)
            restless = sorted(graph.unstoppable.intersection(fenced.stopped))
            findings: list[Finding] = [
                standby.NOT_FENCED.on(key, "no pause stops its controller") for key in restless
            ]
            findings += [
                standby.ONLY_ON_OLD_SOURCE.on(key, "the target has no such host")
                for key in fenced.unknown
            ]
            return {
                "version": FENCE_VERSION,
                "outcome": "checked" if dry_run else "fenced",
                "source": source.identity.server,
                "target": target.identity.server,
                "fenced": [
                    {"object": each.source.to_json(), "epoch": each.epoch}
                    for each in fenced.transfers
                ],
                "paused": len(running),
                "endedRuns": [record.id for record in fenced.overtaken],
                "seconds": round(trio.current_time() - started, 3),
                "findings": [finding.to_json() for finding in findings],
            }


async def _survey(session: Session, source: Site, target: Site) -> tuple[ClusterGraph, _Fenced]:
    rules, selection, mapping = session.rules, session.request.selection, session.request.mapping
    ours, theirs = await tasks.both(lambda: read_epochs(source), lambda: read_epochs(target))
    back = {new: old for old, new in mapping.namespaces.items()}
    names = selection.namespaces or tuple(
        {back.get(key.namespace, key.namespace) for key in theirs}
    )
    graph, there = await tasks.both(
        lambda: read_graph(source.inventory, rules, SOURCE, names),
        lambda: read_graph(target.inventory, rules, TARGET, map(mapping.namespace, names)),
    )
    waiting = await Standbys(target).of(source.identity)

    def twin(key: Key) -> str:
        obj = there.objects.get(mapping.key(key))
        return meta.uid(obj) if obj else ""

    def runs_there(key: Key) -> bool:
        """A host may have left its cluster here while the old source was cut off."""
        obj = there.objects.get(mapping.key(key))
        mark = obj and not rules.is_paused(obj) and marks.copy_mark(obj)
        return bool(
            obj
            and mark
            and mark.source_uid == meta.uid(graph.objects[key])
            and not (waiting and waiting.claim().covers(obj))
        )

    anchors = {key for key in graph.objects if rules.kind(key).anchor and key.namespace in names}
    transfers = [
        Transfer(key, meta.uid(graph.objects[key]), mapping.key(key), twin(key), later.number)
        for key in sorted(anchors)
        if (later := epochs.superseded(key, graph.objects[key], mapping.key(key), ours, theirs))
    ]
    lost = graph.parts(each.source for each in transfers) & anchors
    fates = decide(graph, Selection(tuple(names), skipped=frozenset(anchors - lost)))
    # Classes and add-ons that no lost cluster leads to carry on.
    reached = walks.origins(graph, lost, lambda edge: edge.head in fates.carried)
    own = {key for key in reached if fates.of[key] is Fate.MOVE}
    news = [
        t
        for t in transfers
        if not ((known := ours.get(t.source)) and not known.here and known.number >= t.epoch)
    ]
    stopped = (
        own
        | {key for key in reached if rules.kind(key).allocator}
        | set(filter(runs_there, anchors))
    )
    unknown = sorted(key for key in lost if not twin(key) and rules.kind(key).anchor is Anchor.HOST)
    # Nothing else may record the server that such a host runs, so no sync may prune it.
    protected = {each for key in unknown for each in standby.members(graph, key) if not twin(each)}
    adopted = {key for key in reached if key in own or rules.kind(key).allocator} - protected
    mine, others = await tasks.each(lambda book: book.records(), session.books)
    ended = {record.id for record in others if record.state is State.DONE}
    overtaken = [
        each
        for each in mine
        if each.id in ended
        and not each.state.finished
        and not set(each.namespaces.get(SOURCE, ())).isdisjoint(names)
    ]
    return graph, _Fenced(
        transfers, news, {key: twin(key) for key in adopted}, stopped, unknown, overtaken
    )


async def _stop(
    session: Session,
    source: Site,
    target: Site,
    graph: ClusterGraph,
    fenced: _Fenced,
    running: list[Key],
) -> None:
    async with replace(session, books=session.books[:1]).locking() as lock:
        touched = (name for record in fenced.overtaken for name in record.namespaces[SOURCE])
        namespaces = {*touched, *(key.namespace for key in fenced.stopped)}
        await lock.cover({SOURCE: namespaces}, patience=30)
        session.controls.listener(PhaseStarted(Phase.PAUSE))
        # One host that cannot be paused must not keep its cluster running.
        dag = pauses.ranked(graph, running, Phase.PAUSE, Action.PAUSE)

        async def pause(step: Step) -> None:
            try:
                await pausing.pause(source, session.rules, step.key, marks.FENCE)
            except (DeniedError, HeldBackError) as error:
                failed.append(checks.STEP_FAILED.on(step.key, error.cause))

        failed: list[Finding] = []
        failed += await session.walker.run(dag, pause, persist=True)
        if failed:
            raise FindingsError("Not everything could be paused on the old source.", failed)
        if fenced.news:
            await demote(source, graph, target.identity, fenced.twins, fenced.news)
        if fenced.overtaken:
            await _end(session, source, fenced, namespaces)
        await record_transfers(source, SOURCE, fenced.news)


async def _end(session: Session, source: Site, fenced: _Fenced, namespaces: set[str]) -> None:
    """Such a run can be neither resumed nor undone, so what it paused and never handed over would
    have no manager."""
    rules, runs = session.rules, frozenset(record.id for record in fenced.overtaken)
    graph = await read_graph(source.inventory, rules, SOURCE, namespaces)
    dag = pauses.plan_unpause(graph, runs, Phase.UNPAUSE, but=frozenset(fenced.stopped))
    if failed := await session.walker.run(
        dag, lambda step: pausing.unpause(source, rules, step.key, runs), persist=True
    ):
        raise FindingsError("Not everything that was kept could be unpaused.", failed)
    await tasks.each(session.books[0].close, fenced.overtaken)
