"""Reads a fleet at one point in time, and decides what of it a snapshot holds."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from pivot.api.events import Listener, Notice
from pivot.apply.planner import Planner
from pivot.apply.request import Request
from pivot.cluster.live import LiveCluster
from pivot.cluster.reading.instant import InstantSource, NoInstantError
from pivot.cluster.reading.inventory import Inventory
from pivot.cluster.reading.sources import ClusterSource, Source
from pivot.graph.fates import Fate, Fates, decide
from pivot.graph.model import owner_key
from pivot.graph.selection import Selection
from pivot.objects import managers, marks, meta
from pivot.objects.findings import Finding
from pivot.objects.keys import Key, Obj
from pivot.plan import checks, ownership
from pivot.plan.copies import OwnedCopies
from pivot.plan.epochs import units
from pivot.plan.ownership import Command, Decision
from pivot.providers.rules import Rules
from pivot.snapshots.model import Consistency
from pivot.state.evidence import ClusterState

# A fleet that never rests still gets its snapshot, with what kept changing marked as unsettled.
MOST_READINGS = 6


@dataclass(frozen=True, kw_only=True)
class Reading:
    time: datetime
    inventory: Inventory
    fates: Fates
    findings: list[Finding]
    consistency: Consistency
    # What differed between the last two readings.
    changing: frozenset[Key] = frozenset()

    @property
    def keys(self) -> list[Key]:
        return self.fates.having(Fate.MOVE, Fate.COPY, Fate.DROP)

    @property
    def versions(self) -> set[tuple[Key, str]]:
        return {(key, meta.version(self.fates.graph.objects[key])) for key in self.keys}


async def read_fleet(
    cluster: LiveCluster, rules: Rules, request: Request, listener: Listener
) -> Reading:
    async def read(source: Source, consistency: Consistency) -> Reading:
        time, inventory = datetime.now(UTC), Inventory(source, {})
        found = await Planner(rules, request, OwnedCopies("", frozenset()), inventory, None).plan()
        return Reading(
            time=time,
            inventory=inventory,
            fates=found.fates,
            findings=found.findings,
            consistency=consistency,
        )

    selection = request.selection
    # No other kind can be part of a fleet.
    kinds = [
        kind
        for kind, served in cluster.catalog.kinds.items()
        if served.custom or rules.knows(kind) or selection.include
    ]
    try:
        namespace = min(selection.namespaces, default="")
        return await read(
            await InstantSource.pin(cluster.client, cluster.catalog, kinds, namespace), "exact"
        )
    except NoInstantError as reason:
        listener(Notice(f"Reading the source until nothing changes, since {reason}."))
    live = ClusterSource(cluster.client, cluster.catalog)
    latest = await read(live, "settled")
    for _ in range(MOST_READINGS - 1):
        earlier, latest = latest, await read(live, "settled")
        changed = {key for key, _ in earlier.versions ^ latest.versions}
        if not changed:
            return latest
    # What has vanished cannot be marked, but the cluster that had it can.
    gone = changed.difference(latest.keys)
    bereft = {anchor for key in gone for anchor in earlier.fates.anchors.get(key, ())}
    return replace(latest, changing=frozenset(changed | bereft))


def decisions_on(reading: Reading, state: ClusterState) -> dict[Key, Decision]:
    """For each selected cluster and spare."""
    graph = reading.fates.graph
    known = {marks.FENCE, *(run.id for run in state.runs)}

    def decision(key: Key) -> Decision:
        obj = graph.objects[key]
        run, copy = marks.paused_by(obj) or "", marks.copy_mark(obj)
        # A run of which there is no record leaves it the source's, unless that run has made it.
        explained = run in known or marks.is_standby(run) or (copy and copy.run == run)
        found = state.evidence(key, obj, graph.rules, frozenset() if explained else {run})
        # A snapshot only reads, and the user may have allowed it to do without the records.
        found = replace(found.without_runs(), readable=True)
        return ownership.act(Command.SNAPSHOT, found, ownership.Evidence(), lambda check: False)

    selected = reading.fates.carried.intersection(units(graph, reading.fates.anchors))
    return {key: decision(key) for key in sorted(selected)}


def without_foreign(
    reading: Reading, selection: Selection, decisions: Mapping[Key, Decision]
) -> tuple[Reading, dict[Key, str]]:
    """Takes out the clusters and spares that another cluster manages, and says why.

    Publishing them would bury the managing cluster's snapshots under stale ones.
    """
    foreign = {key: each.message for key, each in decisions.items() if each.leaves_it}
    if not foreign:
        return reading, {}
    rest = decide(reading.fates.graph, replace(selection, skipped=frozenset(foreign)))
    left_out = {key: reason for key, reason in foreign.items() if key not in rest.carried}
    return replace(reading, fates=rest), left_out


def contents(reading: Reading) -> tuple[list[Obj], dict[Key, str]]:
    """The objects, and why those in mid-change are."""
    graph, keys = reading.fates.graph, reading.keys
    objects = {key: graph.rules.without_pause(graph.objects[key]) for key in keys}
    reasons: dict[Key, list[str]] = {}
    for key, reason in _unsettled(reading, objects):
        reasons.setdefault(key, []).append(reason)
    for key in keys:
        if lost := _lost_owners(reading, key):
            # The garbage collector has yet to see to it.
            reasons.setdefault(key, []).append(f"its owner {owner_key(key, lost[0])} is gone")
            kept = [ref for ref in meta.owners(objects[key]) if ref not in lost]
            uids = {ref["uid"]: ref["uid"] for ref in kept}
            objects[key] = meta.with_metadata(
                objects[key],
                ownerReferences=kept,
                managedFields=managers.with_owner_uids(managers.entries(objects[key]), uids),
            )
    return list(objects.values()), {key: "; ".join(each) for key, each in reasons.items()}


def _unsettled(reading: Reading, objects: Mapping[Key, Obj]) -> Iterator[tuple[Key, str]]:
    for finding in reading.findings:
        # A snapshot puts nothing on a second cluster.
        if (
            finding.key
            and finding.key in objects
            and finding.check is not checks.LIVE_ON_BOTH_SIDES
            and not finding.check.harms_copy
            and finding.blocks
        ):
            yield finding.key, finding.message
    for key in sorted(reading.changing & objects.keys()):
        yield key, "it kept changing while the source was read"


def _lost_owners(reading: Reading, key: Key) -> list[Obj]:
    """References to owners that a list would have shown."""
    graph = reading.fates.graph
    return [
        reference
        for reference in meta.owners(graph.objects[key])
        if reference.get("uid") not in graph.by_uid
        and reading.inventory.covers(graph.resolve(owner_key(key, reference)))
    ]
