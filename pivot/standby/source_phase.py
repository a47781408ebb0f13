"""The end of a planned failover: the old source stays, paused, as the new standby."""

from pivot.cluster.opened import Clusters
from pivot.cluster.reading.survey import read_graph
from pivot.cluster.self_hosting import hosting
from pivot.graph.fates import Fate
from pivot.graph.model import SOURCE, ClusterGraph
from pivot.move.phases.model import Handover, Verified
from pivot.objects import meta
from pivot.objects.keys import Key, Obj
from pivot.plan import unstoppable
from pivot.standby.becoming import become_standby
from pivot.state.epochs import Transfer
from pivot.state.manifest import Manifest, kinds_of
from pivot.state.records import Record
from pivot.state.standby_store import Standbys

_OF_THIS_CLUSTER = ("uid", "resourceVersion", "creationTimestamp", "generation")


async def keep_as_standby(handover: Handover) -> None:
    record, manifest = handover.journal.record, handover.verified.manifest
    handover.verified = Verified(await _keep(handover.clusters, record, manifest))


async def _keep(clusters: Clusters, record: Record, verified: Manifest) -> Manifest:
    """Returns a manifest of what must be retired: what no pause stops, and finished jobs."""
    source, target, rules = clusters.source, clusters.target, clusters.rules
    assert source is not None and target is not None
    moved = {key: entry for key, entry in verified.items() if entry.fate is Fate.MOVE}
    graph = await read_graph(
        source.inventory,
        rules,
        SOURCE,
        record.namespaces[SOURCE],
        moved,
        of_kinds=kinds_of(verified, SOURCE),
    )
    present = {key for key, entry in moved.items() if graph.by_uid.get(entry.uid) == key}
    no_pause = graph.unstoppable.intersection(present)
    remaining = {
        key: entry._replace(fate=Fate.STAY) for key, entry in moved.items() if key not in no_pause
    }

    handed = [Transfer.from_json(row) for row in record.transfers]
    known = await Standbys(source).of(target.identity)
    if known and all((unit := known.units.get(t.source)) and unit.epoch >= t.epoch for t in handed):
        return verified | remaining

    def body(key: Key) -> Obj:
        return meta.with_metadata(graph.objects[key], **dict.fromkeys(_OF_THIS_CLUSTER))

    kept = {
        key for key, entry in verified.items() if entry.fate is Fate.COPY and key in graph.objects
    }
    dropped = {key for key, entry in verified.items() if entry.fate is Fate.DROP}
    after = {key: obj for key, obj in graph.objects.items() if key not in dropped}
    # What the source shares and keeps needs no place among the data.
    data = unstoppable.describe(graph, present | kept, lambda key: key, body)
    hosts = await hosting(target, graph, present)
    await become_standby(
        source,
        ClusterGraph(rules, SOURCE, after, graph.catalog),
        target.identity,
        {key: moved[key].copy_uid for key in present - no_pause},
        handed,
        synced_at=record.times["committed"],
        self_hosted={each.target for each in handed if each.source in hosts},
        unstoppable=[each for each in data if Key(*each["key"]) in present],
    )
    return verified | remaining
