"""The unfinished runs that a rollback's flags do not select, but may have been meant to."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from pivot import tasks
from pivot.api.events import Listener, Notice
from pivot.api.options import STATE_NAMESPACE
from pivot.apply.request import Request
from pivot.cluster.live import LiveCluster
from pivot.cluster.opened import Clusters
from pivot.errors import RefusedError
from pivot.kube import ForbiddenError
from pivot.move.advice import to_finish
from pivot.objects.identity import Identity
from pivot.objects.resources import CONFIG_MAPS
from pivot.state.records import FAILOVER, MOVE, Record, State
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
    clusters: Clusters, request: Request, records: Mapping[str, list[Record]], state_namespace: str
) -> list[OtherRun]:
    """`records` are by the name of their cluster. Overlapping runs come first."""
    copies: dict[str, list[tuple[LiveCluster, Record]]] = {}
    for cluster in clusters.writable:
        for record in records[cluster.name]:
            copies.setdefault(record.id, []).append((cluster, record))
    found = (_unfinished(clusters, request, each, state_namespace) for each in copies.values())
    return sorted(filter(None, found), key=lambda other: not other.overlaps)


async def in_other_state_namespaces(clusters: Clusters, request: Request) -> list[OtherRun]:
    """Whoever names a state namespace means it, and hears only of runs on the same objects."""
    given = clusters.writable[0].state_namespace

    async def runs_in(namespace: str) -> list[OtherRun]:
        there = [LiveCluster(s.client, s.catalog, s.identity, namespace) for s in clusters.writable]
        try:
            records = {cluster.name: await RunStore(cluster).records() for cluster in there}
        except (ForbiddenError, RefusedError) as error:
            clusters.controls.listener(
                Notice(f"The namespace {namespace} was not searched for other runs. {error.cause}")
            )
            return []
        return other_runs(clusters, request, records, namespace)

    listed = await tasks.each(
        lambda cluster: _state_namespaces(cluster, clusters.controls.listener), clusters.writable
    )
    found = await tasks.each(runs_in, sorted(set().union(*listed) - {given}))
    return [each for runs in found for each in runs if each.overlaps or given == STATE_NAMESPACE]


def touched(record: Record) -> set[str]:
    return {name for names in record.namespaces.values() for name in names}


async def _state_namespaces(cluster: LiveCluster, listener: Listener) -> set[str]:
    try:
        listing = await cluster.client.list(
            CONFIG_MAPS, "", metadata_only=True, label_selector=f"{ROLE}=record"
        )
    except ForbiddenError:
        text = f"pivot may not look for runs in other state namespaces on the {cluster.name}."
        listener(Notice(text))
        return set()
    return {each["metadata"]["namespace"] for each in listing.items}


def _unfinished(
    clusters: Clusters,
    request: Request,
    copies: list[tuple[LiveCluster, Record]],
    state_namespace: str,
) -> OtherRun | None:
    deciding = [
        record
        for cluster, record in copies
        if record.source.stored_as or record.source.same_as(cluster.identity)
    ]
    record = (deciding or [copies[0][1]])[0]
    if record.state.finished or record.operation not in (MOVE, FAILOVER):
        return None
    overlaps = any(map(request.selection.covers, touched(record)))
    names = ", ".join(sorted(touched(record) - {""}))
    cause = f"Run {record.id} is {record.state}, in {names}."
    if not deciding and _is_among(record.source, clusters.writable):
        if record.state not in (State.OPEN, State.COMMITTED):
            return None
        remedy = "The runbook says how to go on if it was deleted."
        if record.operation == FAILOVER and record.state.handed_over:
            remedy = f"If it was begun with --source-is-down, run that command again. {remedy}"
        return OtherRun(record, overlaps, f"{cause} The source has no record of it.", remedy)
    if not (deciding or overlaps):
        # It comes from a third cluster, which may be gone for good.
        return None
    commands = request.commands.in_state_namespace(state_namespace)
    return OtherRun(record, overlaps, cause, to_finish(commands, record))


def _is_among(identity: Identity, clusters: Iterable[LiveCluster]) -> bool:
    return any(identity.same_as(cluster.identity) for cluster in clusters)
