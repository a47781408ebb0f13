"""`rollback`: undoes a move that has not committed."""

import trio

from pivot import tasks
from pivot.engine.failures import FindingsError
from pivot.engine.journal import Journal
from pivot.engine.records import Record, State
from pivot.engine.undo import has_leftovers, roll_back
from pivot.errors import PivotError, RefusedError, UsageError
from pivot.graph.model import SOURCE
from pivot.operations.announcing import announce_end
from pivot.operations.controls import Controls
from pivot.operations.history import FAILOVER, MOVE, History, flags_of, read_history
from pivot.operations.one_sided import abort_without_target, is_outage
from pivot.operations.options import MoveOptions
from pivot.operations.reports import Outcome, Report, UnfinishedError
from pivot.operations.rereading import Rereading
from pivot.operations.session import Session, Stored, open_session


async def rollback(
    options: MoveOptions, controls: Controls, stored: Stored | None = None
) -> Report:
    if options.clusters.target is None:
        raise UsageError("No target is given.", "Give the flags of the move, --to-kubeconfig too.")
    started = trio.current_time()
    session: Session | None = None
    journal: Journal | None = None
    rereading = Rereading()
    try:
        with controls.stop.watching():
            async with (
                open_session(options, controls, stored) as session,
                rereading.on_failure(session.books),
                session.locking() as lock,
            ):
                history = await read_history(session, MOVE, FAILOVER)
                if record := await _undoable(session, history):
                    await lock.cover(record.namespaces)
                    history = await read_history(session, MOVE, FAILOVER)
                outcome = Outcome.NOTHING_TO_ROLL_BACK
                if record and (record := await _undoable(session, history)):
                    journal = session.journal(record)
                    left = await roll_back(
                        session.rules, session.source, session.target, journal, session.walker
                    )
                    if left:
                        raise FindingsError("Some objects stay paused on the source.", left)
                    outcome = Outcome.ROLLED_BACK
                    await announce_end(session, journal.record)
                elif history.latest:
                    await session.journal(history.latest).tidy()
                requests = sum(site.client.requests for site in session.sites)
                record = journal.record if journal else history.latest
                return Report(outcome, record, trio.current_time() - started, requests)
    except PivotError as error:
        if journal:
            raise rereading.revise(UnfinishedError(error, journal.record)) from error
        if session is None and not stored and is_outage(error):
            await abort_without_target(options, controls, error)
        raise


async def _undoable(session: Session, history: History) -> Record | None:
    latest = history.latest
    if history.unfinished is None:
        _refuse_for_other_runs(session, history)
    if latest and latest.state.handed_over:
        command = f"`pivot {latest.operation}`"
        if latest.wave and latest.more_waves:
            raise RefusedError(
                f"Wave {latest.wave.number} of {latest.wave.of} has committed, "
                "so its clusters belong to the target.",
                f"Run {command} with the same flags to go on. To bring clusters back, "
                "run it with the two sides swapped, and name them with --cluster.",
            )
        finish = (
            "" if latest.state.finished else f"Run {command} with the same flags to finish it. "
        )
        raise RefusedError(
            f"Run {latest.id} has committed: the fleet belongs to the target.",
            f"{finish}To bring the fleet back, run {command} with the two clusters swapped.",
        )
    if latest and history.unfinished is None and not _overtaken(latest, history):
        found = await tasks.each(lambda site: has_leftovers(site, latest), session.sites)
        return latest if any(found) else None
    return history.unfinished


def _refuse_for_other_runs(session: Session, history: History) -> None:
    """An answer about a finished run would be dangerous while another has the fleet in hand."""
    selection = session.request.selection
    deciding = history.records[session.sites[0].name]
    for other in history.records[session.sites[-1].name]:
        if (
            other.state in (State.OPEN, State.COMMITTED)
            and other.source.same_as(session.source_identity)
            and any(map(selection.covers, other.namespaces.get(SOURCE, ())))
            and other.id not in {each.id for each in deciding}
        ):
            raise RefusedError(
                f"Run {other.id} is {other.state}, but its record on the source was deleted.",
                "The runbook says how to go on without it.",
            )
    for other in deciding:
        if not other.state.finished and any(map(selection.covers, _touched(other))):
            raise RefusedError(
                f"No unfinished run has these flags, but run {other.id} is {other.state}.",
                f"It goes from {other.source.server} to {other.target.server}, "
                f"and its flags were: {flags_of(other)}",
            )


def _overtaken(record: Record, history: History) -> bool:
    """Whether another run may have adopted what this one left behind."""
    started = record.times.get("started", "")
    return any(
        other.state is not State.ROLLED_BACK
        and other.id != record.id
        and _touched(other) & _touched(record)
        and other.times.get("finished", started) >= started
        for records in history.records.values()
        for other in records
    )


def _touched(record: Record) -> set[str]:
    return {name for names in record.namespaces.values() for name in names}
