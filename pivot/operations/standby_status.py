"""What a cluster's standby records and epochs say, as JSON."""

from collections.abc import Iterable
from datetime import UTC, datetime

from pivot import tasks
from pivot.engine.epochs import read_epochs
from pivot.engine.sites import Site
from pivot.engine.standby import Standby, Standbys
from pivot.objects.keys import Key, Obj
from pivot.plan.standby import Unit


def age_of(unit: Unit) -> float | None:
    """Seconds since the source was read for it, or None if it was never whole."""
    if not unit.synced_at:
        return None
    return max((datetime.now(UTC) - datetime.fromisoformat(unit.synced_at)).total_seconds(), 0.0)


def oldest(standby: Standby, keys: Iterable[Key]) -> float | None:
    ages = (age_of(standby.units[key]) for key in keys)
    return max((round(age, 1) for age in ages if age is not None), default=None)


def describe_units(standby: Standby, keys: Iterable[Key]) -> list[Obj]:
    return [
        {
            "object": key.to_json(),
            "spare": unit.spare,
            "epoch": unit.epoch,
            "complete": unit.complete,
            "syncedAt": unit.synced_at or None,
            "ageSeconds": oldest(standby, [key]),
            "unsettled": unit.unsettled or None,
            "selfHosted": unit.self_hosted,
        }
        for key in sorted(keys)
        if (unit := standby.units[key])
    ]


async def describe_site(site: Site, namespaces: tuple[str, ...]) -> tuple[list[Obj], list[Obj]]:
    """The standbys that the cluster holds, and the epochs that it knows."""

    def shown(keys: Iterable[Key]) -> list[Key]:
        return sorted(key for key in keys if not namespaces or key.namespace in namespaces)

    standbys, epochs = await tasks.both(
        lambda: Standbys(site).all(vaults=False), lambda: read_epochs(site)
    )
    here = site.identity.server
    return (
        [
            {
                "cluster": here,
                "source": standby.source.server,
                "sourceDown": max(standby.units[key].source_down for key in keys) or None,
                "ageSeconds": oldest(standby, keys),
                "units": describe_units(standby, keys),
            }
            for standby in standbys
            if (keys := shown(standby.units))
        ],
        [
            {
                "cluster": here,
                "object": key.to_json(),
                "epoch": epochs[key].number,
                "here": epochs[key].here,
            }
            for key in shown(epochs)
        ],
    )
