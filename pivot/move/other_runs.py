"""The unfinished runs that a rollback's flags do not select, but may have been meant to."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from pivot import tasks
from pivot.api.events import Notice
from pivot.api.specs import STATE_NAMESPACE
from pivot.cluster.live import LiveCluster
from pivot.errors import RefusedError
from pivot.kube import ForbiddenError
from pivot.move.history import FAILOVER, MOVE
from pivot.move.session import Session
from pivot.objects.identity import Identity
from pivot.objects.resources import CONFIG_MAPS
from pivot.state.records import Record, State
from pivot.state.run_store import RunStore
from pivot.state.store import ROLE


@dataclass(frozen=True, slots=True)
class OtherRun:
    record: Record
    # Whether it has a hand in the selected namespaces.
    overlaps: bool
    cause: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.cause} {self.remedy}"


def other_runs(
    session: Session, journals: Mapping[str, list[Record]], state_namespace: str
) -> list[OtherRun]:
    """`journals` has the records by the name of their site. Overlapping runs come first."""
    copies: dict[str, list[tuple[LiveCluster, Record]]] = {}
    for cluster in session.writable:
        for record in journals[cluster.name]:
            copies.setdefault(record.id, []).append((cluster, record))
    found = (_unfinished(session, each, state_namespace) for each in copies.values())
    return sorted(filter(None, found), key=lambda other: not other.overlaps)


async def in_other_state_namespaces(session: Session) -> list[OtherRun]:
    """Whoever names a state namespace means it, and hears only of runs on the same objects."""
    given = session.options.clusters.state_namespace

    async def runs_in(namespace: str) -> list[OtherRun]:
        clusters = [
            LiveCluster(s.client, s.catalog, s.identity, namespace) for s in session.writable
        ]
        try:
            journals = {cluster.name: await RunStore(cluster).records() for cluster in clusters}
        except (ForbiddenError, RefusedError) as error:
            session.controls.listener(Notice(f"{namespace} was not searched. {error.cause}"))
            return []
        return other_runs(session, journals, namespace)

    listed = await tasks.each(lambda cluster: _state_namespaces(session, cluster), session.writable)
    found = await tasks.each(runs_in, sorted(set().union(*listed) - {given}))
    return [each for runs in found for each in runs if each.overlaps or given == STATE_NAMESPACE]


def touched(record: Record) -> set[str]:
    return {name for names in record.namespaces.values() for name in names}


async def _state_namespaces(session: Session, cluster: LiveCluster) -> set[str]:
    try:
        listing = await cluster.client.list(
            CONFIG_MAPS, "", metadata_only=True, label_selector=f"{ROLE}=record"
        )
    except ForbiddenError:
        text = f"pivot may not look for runs in other state namespaces on the {cluster.name}."
        session.controls.listener(Notice(text))
        return set()
    return {page["metadata"]["namespace"] for page in listing.items}


def _unfinished(
    session: Session, copies: list[tuple[LiveCluster, Record]], state_namespace: str
) -> OtherRun | None:
    deciding = [
        record
        for cluster, record in copies
        if record.source.stored_as or record.source.same_as(cluster.identity)
    ]
    record = (deciding or [copies[0][1]])[0]
    if record.state.finished or record.operation not in (MOVE, FAILOVER):
        return None
    overlaps = any(map(session.request.selection.covers, touched(record)))
    names = ", ".join(sorted(touched(record) - {""}))
    cause = f"Run {record.id} is {record.state}, in {names}."
    if not deciding and _is_among(record.source, session.writable):
        if record.state not in (State.OPEN, State.COMMITTED):
            return None
        remedy = "The runbook says how to go on if it was deleted."
        if record.operation == FAILOVER and record.state.handed_over:
            remedy = f"If it was begun with --source-is-down, run that command again. {remedy}"
        return OtherRun(record, overlaps, f"{cause} The source has no record of it.", remedy)
    if not (deciding or overlaps):
        # It comes from a third cluster, which may be gone for good.
        return None
    commands = session.commands.in_state_namespace(state_namespace)
    return OtherRun(record, overlaps, cause, commands.to_finish(record))


def _is_among(identity: Identity, clusters: Iterable[LiveCluster]) -> bool:
    return any(identity.same_as(cluster.identity) for cluster in clusters)
