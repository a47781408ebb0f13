"""`rollback`: undoes a move that has not committed."""

import trio

from pivot.engine.failures import FindingsError
from pivot.engine.journal import Journal
from pivot.engine.records import Record
from pivot.engine.undo import roll_back
from pivot.errors import PivotError, RefusedError, UsageError
from pivot.kube import UnreachableError
from pivot.operations.controls import Controls
from pivot.operations.history import History, flags_of, read_history
from pivot.operations.one_sided import abort_without_target
from pivot.operations.options import MoveOptions
from pivot.operations.reports import Outcome, Report, UnfinishedError
from pivot.operations.session import Session, Stored, open_session


async def rollback(
    options: MoveOptions, controls: Controls, stored: Stored | None = None
) -> Report:
    if options.clusters.target is None:
        raise UsageError("No target is given.", "Give the flags of the move, --to-kubeconfig too.")
    started = trio.current_time()
    session: Session | None = None
    journal: Journal | None = None
    try:
        with controls.stop.watching():
            async with (
                open_session(options, controls, stored) as session,
                session.locking() as lock,
            ):
                history = await read_history(session)
                if record := _undoable(session, history):
                    await lock.cover(record.namespaces)
                    history = await read_history(session)
                outcome = Outcome.NOTHING_TO_ROLL_BACK
                if record := _undoable(session, history):
                    journal = session.journal(record)
                    left = await roll_back(
                        session.rules, session.source, session.target, journal, session.walker
                    )
                    if left:
                        raise FindingsError("Some objects stay paused on the source.", left)
                    outcome = Outcome.ROLLED_BACK
                elif history.latest:
                    await session.journal(history.latest).tidy()
                requests = sum(site.client.requests for site in session.sites)
                record = journal.record if journal else history.latest
                return Report(outcome, record, trio.current_time() - started, requests)
    except PivotError as error:
        if journal:
            raise UnfinishedError(error, journal.record) from error
        if session is None and not stored and isinstance(error, UnreachableError):
            await abort_without_target(options, controls, error)
        raise


def _undoable(session: Session, history: History) -> Record | None:
    latest = history.latest
    if latest and latest.state.handed_over:
        finish = (
            "" if latest.state.finished else "Run `pivot move` with the same flags to finish it. "
        )
        raise RefusedError(
            f"Run {latest.id} has committed: the fleet belongs to the target.",
            f"{finish}To bring the fleet back, run `pivot move` with the two clusters swapped.",
        )
    if history.unfinished is None:
        # "Nothing to undo" would be a dangerous answer to flags that are only slightly off.
        selection = session.request.selection
        for other in history.records[session.sites[0].name]:
            touched = (name for names in other.namespaces.values() for name in names)
            if not other.state.finished and any(map(selection.covers, touched)):
                raise RefusedError(
                    f"No unfinished run has these flags, but run {other.id} is {other.state}.",
                    f"It goes from {other.source.server} to {other.target.server}, "
                    f"and its flags were: {flags_of(other)}",
                )
    return history.unfinished
