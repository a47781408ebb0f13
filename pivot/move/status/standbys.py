"""What a cluster's standby records and epochs say, as JSON."""

from collections.abc import Iterable, Set
from contextlib import suppress
from datetime import UTC, datetime

from pivot.cluster.live import LiveCluster
from pivot.cluster.reading.survey import read_graph
from pivot.errors import RefusedError
from pivot.graph.model import TARGET
from pivot.move.status.managers import ClusterView
from pivot.objects.keys import Key, Obj
from pivot.plan.standby import Unit, defect, incompleteness
from pivot.providers.rules import Rules
from pivot.state.standby import Standby
from pivot.state.standby_graph import graph_with_data, with_needs


def age_of(unit: Unit) -> float | None:
    """Seconds since the source was read for it, or None if it was never whole."""
    return age_at(unit.synced_at)


def age_at(time: str) -> float | None:
    if not time:
        return None
    return max((datetime.now(UTC) - datetime.fromisoformat(time)).total_seconds(), 0.0)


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
            "unsettled": unit.unsettled or None,
            "selfHosted": unit.self_hosted,
        }
        for key in sorted(keys)
        if (unit := standby.units[key])
    ]


async def describe_standbys(
    side: ClusterView, rules: Rules, namespaces: tuple[str, ...], *, inspect: bool
) -> list[Obj]:
    """With `inspect` every copy is looked for, and otherwise only the Clusters and hosts."""
    described = []
    for standby in side.state.standbys:
        if keys := _shown(standby.units, namespaces):
            damaged = {
                key
                for key in keys
                if rules.kind(key).pause
                and side.cluster.inventory.covers(key)
                and not (key in side.objects and standby.owns(key, side.objects[key]))
            }
            if inspect and standby.has_data:
                # A user who may read the records need not be one who may read the fleet.
                with suppress(RefusedError):
                    damaged |= await _damaged(side.cluster, standby, keys, rules)
            described.append(
                {
                    "cluster": side.cluster.identity.server,
                    "source": standby.source.server,
                    "sourceDown": max(standby.units[key].source_down for key in keys) or None,
                    "ageSeconds": oldest(standby, keys),
                    "units": describe_units(standby, keys, damaged),
                }
            )
    return described


def describe_epochs(side: ClusterView, namespaces: tuple[str, ...]) -> list[Obj]:
    epochs = side.state.epochs
    return [
        {
            "cluster": side.cluster.identity.server,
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
