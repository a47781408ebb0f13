"""`rollback`: undoes a move that has not committed."""

from collections.abc import Sequence

import trio

from pivot import tasks
from pivot.api.controls import Controls
from pivot.api.failures import FindingsError
from pivot.api.specs import MoveOptions
from pivot.errors import PivotError, RefusedError, UsageError
from pivot.move.announcing import announce_end
from pivot.move.history import FAILOVER, MOVE, History, read_history, refuse_if_overtaken
from pivot.move.other_runs import OtherRun, in_other_state_namespaces, other_runs, touched
from pivot.move.outage import abort_without_target, is_outage
from pivot.move.phases.rollback import has_leftovers
from pivot.move.reports import Outcome, Report, UnfinishedError
from pivot.move.rereading import Rereading
from pivot.move.session import Session, Stored, open_session
from pivot.state.journal import Journal
from pivot.state.records import Record, State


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
                rereading.on_failure(session.stores),
                session.leasing() as leases,
            ):
                history = await read_history(session, MOVE, FAILOVER)
                if record := await _undoable(session, history):
                    await leases.cover(record.namespaces)
                    history = await read_history(session, MOVE, FAILOVER)
                outcome = Outcome.NOTHING_TO_ROLL_BACK
                if record and (record := await _undoable(session, history)):
                    journal = session.journal(record)
                    left = await session.roll_back(journal)
                    if left:
                        raise FindingsError("Some objects stay paused on the source.", left)
                    outcome = Outcome.ROLLED_BACK
                    await announce_end(session, journal.record)
                else:
                    _refuse_for(
                        _others(session, history) or await in_other_state_namespaces(session)
                    )
                    if history.latest:
                        await session.journal(history.latest).tidy()
                requests = sum(cluster.client.requests for cluster in session.writable)
                record = journal.record if journal else history.latest
                steps = [str(other) for other in _others(session, history)]
                seconds = trio.current_time() - started
                return Report(outcome, record, seconds, requests, next_steps=steps)
    except PivotError as error:
        if journal:
            raise rereading.revise(UnfinishedError(error, journal.record)) from error
        if session is None and not stored and is_outage(error):
            await abort_without_target(options, controls, error)
        raise


async def _undoable(session: Session, history: History) -> Record | None:
    latest = history.latest
    if history.unfinished:
        refuse_if_overtaken(session, history, history.unfinished)
    else:
        # An answer about a finished run would be dangerous while another has the fleet in hand.
        _refuse_for([other for other in _others(session, history) if other.overlaps])
    if latest and latest.state.handed_over:
        raise _committed(session, latest)
    if latest and history.unfinished is None and not _overtaken(latest, history):
        found = await tasks.each(lambda cluster: has_leftovers(cluster, latest), session.writable)
        return latest if any(found) else None
    return history.unfinished


def _committed(session: Session, record: Record) -> RefusedError:
    if record.wave and record.more_waves:
        return RefusedError(
            f"Wave {record.wave.number} of {record.wave.of} has committed, "
            "so its clusters belong to the target.",
            "Run the move's own command again to go on. To bring clusters back, "
            "run it with the two sides swapped, and name them with --cluster.",
        )
    return RefusedError(
        f"Run {record.id} has committed: the fleet belongs to the target.",
        session.commands.way_back(record)
        if record.state.finished
        else session.commands.to_finish(record),
    )


def _others(session: Session, history: History) -> list[OtherRun]:
    found = other_runs(session, history.records, session.options.clusters.state_namespace)
    return [each for each in found if not history.latest or each.record.id != history.latest.id]


def _refuse_for(others: Sequence[OtherRun]) -> None:
    if others:
        first, *rest = others
        raise RefusedError(
            f"No unfinished run has these flags. {first.cause}",
            " ".join([first.remedy, *map(str, rest)]),
        )


def _overtaken(record: Record, history: History) -> bool:
    """Whether another run may have adopted what this one left behind."""
    started = record.times.get("started", "")
    return any(
        other.state is not State.ROLLED_BACK
        and other.id != record.id
        and touched(other) & touched(record)
        and other.times.get("finished", started) >= started
        for records in history.records.values()
        for other in records
    )
