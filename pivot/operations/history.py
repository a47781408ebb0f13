"""What the journals of a session's clusters say about earlier runs."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from pivot import tasks
from pivot.engine.records import Record, State
from pivot.engine.sites import Identity
from pivot.engine.standby import Standby, Standbys
from pivot.graph.model import SOURCE, TARGET
from pivot.objects.findings import Finding
from pivot.operations.session import Session
from pivot.plan import checks
from pivot.plan.copies import Claim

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

    def claim(self, run: str) -> Claim:
        return self.standby.claim(run) if self.standby else Claim.of(run)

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
        lambda: tasks.each(lambda book: book.records(), session.books), read_standby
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
        {site.name: records for site, records in zip(session.sites, found, strict=True)},
        latest,
        standby,
    )


def rivals(
    session: Session, history: History, namespaces: dict[str, list[str]]
) -> Iterator[Finding]:
    """Other unfinished runs that have a hand in these namespaces."""
    seen = {history.latest.id} if history.latest else set()
    for site in session.sites:
        for record in history.records[site.name]:
            side = side_of(record, site.identity)
            # Its target is free once it is unpaused, even if its source never finishes.
            over = record.state.finished or (side == TARGET and record.state is State.RELEASED)
            shared = set(record.namespaces.get(side, ())) & set(namespaces[site.name])
            if shared and not over and record.id not in seen:
                seen.add(record.id)
                orphaned = record.source.same_as(session.source_identity) and all(
                    each.id != record.id for each in history.records.get(SOURCE, [record])
                )
                yield checks.UNFINISHED_RUN.on(
                    None,
                    f"run {record.id}, from {record.source.server} to {record.target.server}, "
                    f"is {record.state}; its flags were: {flags_of(record)}",
                    remedy=_RECORD_DELETED if orphaned and record.operation == MOVE else None,
                )


def came_back(history: History, session: Session) -> bool:
    """Whether the source has been given objects of these namespaces since the latest run."""
    latest, records = history.latest, history.records.get(SOURCE, [])
    if latest is None or latest not in records:
        return False
    return any(
        later.state.handed_over
        and side_of(later, session.source_identity) == TARGET
        and set(later.namespaces.get(TARGET, ())) & set(latest.namespaces.get(SOURCE, ())) - {""}
        for later in records[records.index(latest) + 1 :]
    )


def side_of(record: Record, cluster: Identity) -> str:
    return TARGET if record.target.same_as(cluster) else SOURCE


def flags_of(record: Record) -> str:
    """The flags that select the record's run."""
    selection = record.request["selection"]
    words = [f"-n {name}" for name in selection["namespaces"]] or ["-A"]
    if record.source.stored_as == "directory":
        words.insert(0, f"--from-directory {shlex.quote(record.source.server)}")
    words += [f"--cluster {name}" for name in selection["clusters"]]
    words += [f"-l {shlex.quote(selection['selector'])}"] if selection["selector"] else []
    words += ["--spares"] if selection["spares"] else []
    words += [
        f"--{flag} {shlex.quote(each)}"
        for flag in ("include", "exclude")
        for each in selection[flag]
    ]
    words += [f"--namespace-map {old}={new}" for old, new in record.request["namespaceMap"].items()]
    words += [f"--translate {name}"] if (name := record.request.get("translate")) else []
    words += [f"--provider-file <{each['name']}>" for each in record.request.get("providers", ())]
    return " ".join(words)
