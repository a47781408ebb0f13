"""What a cluster's standby records and epochs say."""

from collections.abc import Iterable, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass

from pivot.cluster.live import LiveCluster
from pivot.cluster.reading.survey import read_graph
from pivot.errors import RefusedError
from pivot.graph.model import TARGET
from pivot.move.status.ages import age_of
from pivot.move.status.managers import ClusterView
from pivot.objects.keys import Key, Obj
from pivot.plan.standby import defect, incompleteness
from pivot.providers.rules import Rules
from pivot.state.standby import Standby
from pivot.state.standby_graph import graph_with_data, with_needs


def oldest(standby: Standby, keys: Iterable[Key]) -> float | None:
    ages = (age_of(standby.units[key]) for key in keys)
    return max((round(age, 1) for age in ages if age is not None), default=None)


def describe_units(
    standby: Standby, keys: Iterable[Key], damaged: Set[Key] = frozenset()
) -> list[Obj]:
    return [
        {
            "object": key.to_json(),
            "spare": unit.spare,
            "epoch": unit.epoch,
            "complete": unit.complete and key not in damaged,
            "damaged": key in damaged,
            "syncedAt": unit.synced_at or None,
            "ageSeconds": oldest(standby, [key]),
            "unsettled": next(map(str, unit.hazards), unit.unsettled) or None,
            "selfHosted": unit.self_hosted,
        }
        for key in sorted(keys)
        if (unit := standby.units[key])
    ]


@dataclass(frozen=True, slots=True)
class StandbyStatus:
    cluster: LiveCluster
    standby: Standby
    # Its Clusters and spares in the namespaces that were asked for.
    keys: Sequence[Key]
    damaged: Set[Key]

    @property
    def source_down(self) -> str | None:
        """When a user last vouched that its source is down."""
        return max(self.standby.units[key].source_down for key in self.keys) or None

    def to_json(self) -> Obj:
        return {
            "cluster": self.cluster.identity.server,
            "source": self.standby.source.server,
            "sourceDown": self.source_down,
            "ageSeconds": oldest(self.standby, self.keys),
            "units": describe_units(self.standby, self.keys, self.damaged),
        }


async def read_standbys(
    view: ClusterView, rules: Rules, namespaces: tuple[str, ...], *, inspect: bool
) -> list[StandbyStatus]:
    """With `inspect` every copy is looked for, and otherwise only the Clusters and hosts."""
    described = []
    for standby in view.state.standbys:
        if keys := _shown(standby.units, namespaces):
            damaged = {
                key
                for key in keys
                if rules.kind(key).pause
                and view.cluster.inventory.covers(key)
                and not (key in view.objects and standby.owns(key, view.objects[key]))
            }
            if inspect and standby.has_data:
                # A user who may read the records need not be one who may read the fleet.
                with suppress(RefusedError):
                    damaged |= await _damaged(view.cluster, standby, keys, rules)
            described.append(StandbyStatus(view.cluster, standby, keys, damaged))
    return described


def describe_epochs(view: ClusterView, namespaces: tuple[str, ...]) -> list[Obj]:
    epochs = view.state.epochs
    return [
        {
            "cluster": view.cluster.identity.server,
            "object": key.to_json(),
            "epoch": epochs[key].number,
            "here": epochs[key].here,
        }
        for key in _shown(epochs, namespaces)
    ]


async def _damaged(
    cluster: LiveCluster, standby: Standby, keys: list[Key], rules: Rules
) -> set[Key]:
    graph = await read_graph(cluster.inventory, rules, TARGET, {key.namespace for key in keys})
    graph = await with_needs(
        cluster.inventory, graph_with_data(cluster.inventory, graph, standby), standby, keys
    )
    whole = (key for key in keys if standby.units[key].complete)
    return {k for k in whole if incompleteness(standby.units[k], graph, k) or defect(graph, k)}


def _shown(keys: Iterable[Key], namespaces: tuple[str, ...]) -> list[Key]:
    return sorted(key for key in keys if not namespaces or key.namespace in namespaces)
