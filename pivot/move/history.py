"""What the journals of an operation's clusters say about earlier runs."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from pivot import tasks
from pivot.api.commands import Commands, selection_flags
from pivot.api.failures import ChecksRefusedError
from pivot.apply.request import Request
from pivot.graph.model import SOURCE, TARGET
from pivot.move.advice import of_run, to_finish
from pivot.objects.findings import Finding
from pivot.objects.identity import Identity
from pivot.plan import checks
from pivot.plan.copies import OwnedCopies
from pivot.state.journals import Journals
from pivot.state.records import MOVE, Record, State
from pivot.state.standby import Standby
from pivot.state.standby_store import Standbys

_RECORD_DELETED = "Its record on the source was deleted. The runbook says how to go on without it."


@dataclass(frozen=True, slots=True)
class History:
    # The source's. A stored source has one too.
    source: Identity
    # By name: the clusters that have a journal, and their records, oldest first.
    clusters: dict[str, Identity]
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


async def read_history(journals: Journals, request: Request, *operations: str) -> History:
    """Only runs of these operations count as this command's."""
    clusters = journals.clusters

    async def read_standby() -> Standby | None:
        return (
            await Standbys(clusters.target).of(clusters.source_identity)
            if clusters.target
            else None
        )

    found, standby = await tasks.both(
        lambda: tasks.each(lambda store: store.records(), journals.stores), read_standby
    )
    target = clusters.target
    mine = [
        record
        for record in (found[0] if found and target else [])
        if record.operation in operations
        and record.request == request.as_stored
        and record.source.same_as(clusters.source_identity)
        and target is not None
        and record.target.same_as(target.identity)
    ]
    # Clocks differ between machines, so an unfinished run counts as the latest whatever its time.
    latest = max(reversed(mine), key=lambda record: not record.state.finished, default=None)
    return History(
        clusters.source_identity,
        {cluster.name: cluster.identity for cluster in clusters.writable},
        {cluster.name: records for cluster, records in zip(clusters.writable, found, strict=True)},
        latest,
        standby,
    )


def rivals(
    history: History, commands: Commands, namespaces: dict[str, list[str]]
) -> Iterator[Finding]:
    """Other unfinished runs that have a hand in these namespaces."""
    seen = {history.latest.id} if history.latest else set()
    for name, identity in history.clusters.items():
        for record in history.records[name]:
            role = record.role_of(identity)
            # Its target is free once it is unpaused, even if its source never finishes.
            over = record.state.finished or (role == TARGET and record.state is State.RELEASED)
            shared = set(record.namespaces.get(role, ())) & set(namespaces[name])
            if shared and not over and record.id not in seen:
                seen.add(record.id)
                yield unfinished(record, way_out(history, commands, record))


def unfinished(record: Record, remedy: str) -> Finding:
    route = f"from {record.source.server} to {record.target.server}"
    return checks.UNFINISHED_RUN.on(
        None, f"run {record.id}, {route}, is {record.state}", remedy=remedy
    )


def refuse_if_overtaken(history: History, commands: Commands, record: Record) -> None:
    """Such a run can be neither finished nor rolled back: the target has gone its own way."""
    if _is_overtaken(history, record):
        raise ChecksRefusedError([unfinished(record, way_out(history, commands, record))])


def _is_overtaken(history: History, record: Record) -> bool:
    mirrors = (each for records in history.records.values() for each in records)
    return any(each.id == record.id and each.overtaken for each in mirrors)


def way_out(history: History, commands: Commands, record: Record) -> str:
    if _is_overtaken(history, record):
        run = of_run(commands, record)
        fence = run.whole.of("fence")
        return f"A failover has overtaken it, so it cannot be finished. End it with {fence}."
    orphaned = record.source.same_as(history.source) and all(
        each.id != record.id for each in history.records.get(SOURCE, [record])
    )
    if orphaned and record.operation == MOVE:
        return _RECORD_DELETED
    return to_finish(commands, record)


def came_back(history: History) -> bool:
    """Whether the source has been given objects of these namespaces since the latest run."""
    latest, records = history.latest, history.records.get(SOURCE, [])
    if latest is None or latest not in records:
        return False
    return any(
        later.state.handed_over
        and later.role_of(history.source) == TARGET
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
