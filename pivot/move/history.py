"""What the journals of a session's clusters say about earlier runs."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from pivot import tasks
from pivot.api.failures import ChecksRefusedError
from pivot.graph.model import SOURCE, TARGET
from pivot.move.commands import selection_flags
from pivot.move.session import Session
from pivot.objects.findings import Finding
from pivot.plan import checks
from pivot.plan.copies import OwnedCopies
from pivot.state.records import Record, State
from pivot.state.standby import Standby
from pivot.state.standby_store import Standbys

MOVE = "move"

_RECORD_DELETED = "Its record on the source was deleted. The runbook says how to go on without it."
FAILOVER = "failover"


@dataclass(frozen=True, slots=True)
class History:
    # By the name of the site, oldest first.
    records: dict[str, list[Record]]
    # The latest run of this very command, as its deciding record has it.
    latest: Record | None
    # What the target keeps of this source.
    standby: Standby | None = None

    def owned(self, run: str) -> OwnedCopies:
        return self.standby.owned(run) if self.standby else OwnedCopies.of(run)

    @property
    def unfinished(self) -> Record | None:
        return self.latest if self.latest and not self.latest.state.finished else None


def operation_of(session: Session) -> str:
    return FAILOVER if session.options.keep_source else MOVE


async def read_history(session: Session, *operations: str) -> History:
    """Runs of these operations count as this command's. By default, the session's own."""
    operations = operations or (operation_of(session),)

    async def read_standby() -> Standby | None:
        return (
            await Standbys(session.target).of(session.source_identity) if session.target else None
        )

    found, standby = await tasks.both(
        lambda: tasks.each(lambda store: store.records(), session.stores), read_standby
    )
    request, target = session.describe_request(), session.target
    mine = [
        record
        for record in (found[0] if found and target else [])
        if record.operation in operations
        and record.request == request
        and record.source.same_as(session.source_identity)
        and target is not None
        and record.target.same_as(target.identity)
    ]
    # Clocks differ between machines, so an unfinished run counts as the latest whatever its time.
    latest = max(reversed(mine), key=lambda record: not record.state.finished, default=None)
    return History(
        {cluster.name: records for cluster, records in zip(session.writable, found, strict=True)},
        latest,
        standby,
    )


def rivals(
    session: Session, history: History, namespaces: dict[str, list[str]]
) -> Iterator[Finding]:
    """Other unfinished runs that have a hand in these namespaces."""
    seen = {history.latest.id} if history.latest else set()
    for cluster in session.writable:
        for record in history.records[cluster.name]:
            role = record.role_of(cluster.identity)
            # Its target is free once it is unpaused, even if its source never finishes.
            over = record.state.finished or (role == TARGET and record.state is State.RELEASED)
            shared = set(record.namespaces.get(role, ())) & set(namespaces[cluster.name])
            if shared and not over and record.id not in seen:
                seen.add(record.id)
                yield unfinished(record, way_out(session, history, record))


def unfinished(record: Record, remedy: str) -> Finding:
    route = f"from {record.source.server} to {record.target.server}"
    return checks.UNFINISHED_RUN.on(
        None, f"run {record.id}, {route}, is {record.state}", remedy=remedy
    )


def refuse_if_overtaken(session: Session, history: History, record: Record) -> None:
    """Such a run can be neither finished nor undone: the target has gone its own way."""
    if _is_overtaken(history, record):
        raise ChecksRefusedError([unfinished(record, way_out(session, history, record))])


def _is_overtaken(history: History, record: Record) -> bool:
    mirrors = (each for records in history.records.values() for each in records)
    return any(each.id == record.id and each.overtaken for each in mirrors)


def way_out(session: Session, history: History, record: Record) -> str:
    if _is_overtaken(history, record):
        run = session.commands.of_run(record)
        return f"A failover has overtaken it. End it with {run.whole.of('fence')}."
    orphaned = record.source.same_as(session.source_identity) and all(
        each.id != record.id for each in history.records.get(SOURCE, [record])
    )
    if orphaned and record.operation == MOVE:
        return _RECORD_DELETED
    return session.commands.to_finish(record)


def came_back(history: History, session: Session) -> bool:
    """Whether the source has been given objects of these namespaces since the latest run."""
    latest, records = history.latest, history.records.get(SOURCE, [])
    if latest is None or latest not in records:
        return False
    return any(
        later.state.handed_over
        and later.role_of(session.source_identity) == TARGET
        and set(later.namespaces.get(TARGET, ())) & set(latest.namespaces.get(SOURCE, ())) - {""}
        for later in records[records.index(latest) + 1 :]
    )


def flags_of(record: Record) -> str:
    """The flags that select the record's run."""
    words = selection_flags(record.request)
    if record.source.stored_as == "directory":
        words.insert(0, f"--from-directory {shlex.quote(record.source.server)}")
    words += [f"--provider-file <{each['name']}>" for each in record.request.get("providers", ())]
    return " ".join(words)
