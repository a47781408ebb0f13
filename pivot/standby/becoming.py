"""Makes an old source the standby of the cluster that has taken over from it."""

from collections.abc import Mapping, Set
from dataclasses import replace

from pivot import tasks
from pivot.cluster.live import LiveCluster
from pivot.graph.model import ClusterGraph
from pivot.objects import meta
from pivot.objects.identity import Identity
from pivot.objects.keys import Key, Obj
from pivot.plan import exemptions
from pivot.plan.baselines import Baselines
from pivot.plan.standby import Unit, fingerprint
from pivot.providers.model import Anchor
from pivot.state.epochs import Transfer
from pivot.state.standby import Standby, StandbyData
from pivot.state.standby_store import Standbys


async def become_standby(
    cluster: LiveCluster,
    graph: ClusterGraph,
    manager: Identity,
    origins: Mapping[Key, str],
    handed: list[Transfer],
    *,
    synced_at: str = "",
    self_hosted: Set[Key] = frozenset(),
    unstoppable: list[Obj] | None = None,
    baselines: Baselines | None = None,
) -> None:
    """`origins` gives each paused object the UID of its counterpart on the managing cluster.
    Without `synced_at` the two may differ, and no failover trusts them before a sync."""
    adopted = {meta.uid(graph.objects[key]): origin for key, origin in origins.items()}
    idle = {each.source for each in handed if graph.rules.kind(each.source).anchor is Anchor.HOST}
    units = {
        each.source: Unit(
            source=each.target,
            source_uid=each.target_uid,
            epoch=each.epoch,
            spare=each.source in idle,
            complete=bool(synced_at),
            synced_at=synced_at,
            self_hosted=each.target in self_hosted,
            members=fingerprint(graph, each.source),
        )
        for each in handed
        if each.source in graph.objects
    }

    def change(found: Standby | None) -> Standby:
        standby = found or fresh
        old, new = standby.data, unstoppable or []
        renewed = [each["key"] for each in new]
        data = StandbyData(
            {**old.adopted, **adopted},
            old.released.difference(adopted),
            (*(each for each in old.unstoppable if each["key"] not in renewed), *new),
            {**(baselines or {}), **old.baselines},
        )
        # The manager answers, so an earlier word that it was down no longer holds.
        others = {key: replace(unit, source_down="") for key, unit in standby.units.items()}
        return replace(standby, source=manager, units=others | units, data=data)

    # First, since a rerun takes the record as the sign that all of this is done.
    await tasks.each(
        lambda key: cluster.edit(key, lambda obj: exemptions.exempted(obj, graph.rules)), origins
    )
    fresh = Standby.new(manager)
    await Standbys(cluster).change(fresh, change)
