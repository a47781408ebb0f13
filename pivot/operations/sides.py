"""Which side is active, going by what its controllers would act on and not by any record."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations

from pivot.discovery.inventory import Scope
from pivot.engine.sites import Site
from pivot.objects import marks, meta
from pivot.objects.keys import Key, Obj
from pivot.providers.rules import Rules


@dataclass(frozen=True, slots=True)
class Side:
    site: Site
    # Its Clusters and hosts that are not paused. None if this user may not list them.
    running: dict[Key, Obj] | None
    epoch: int

    def to_json(self) -> Obj:
        return {
            "name": self.site.name,
            "cluster": self.site.identity.server,
            "active": None if self.running is None else bool(self.running),
            "epoch": self.epoch,
        }


async def read_side(site: Site, rules: Rules, namespaces: Sequence[str], epoch: int) -> Side:
    inventory = site.inventory
    pauses = {
        kind: rule.pause
        for kind in site.catalog.kinds
        if (rule := rules.kind(kind)).anchor and rule.pause
    }
    scopes = {
        Scope(kind, name if inventory.resource(kind).namespaced else "")
        for kind in pauses
        for name in namespaces or [""]
    }
    # Hosts are many and large, and their metadata says whether they are paused.
    whole = [kind for kind, pause in pauses.items() if pause.path[0] != "metadata"]
    await inventory.scan(scopes, whole=whole)
    running = {
        key: obj
        for key, obj in inventory.objects.items()
        if key.group_kind in pauses and not pauses[key.group_kind].is_set(obj)
    }
    return Side(site, running if running or not scopes & inventory.forbidden else None, epoch)


def contested(sides: Sequence[Side]) -> list[Key]:
    """What runs on one side while the original of which it is a copy runs on another."""
    found: dict[frozenset[str], Key] = {}
    for one, other in permutations(sides, 2):
        originals = set(map(meta.uid, (other.running or {}).values()))
        for key, obj in (one.running or {}).items():
            if (mark := marks.copy_mark(obj)) and mark.source_uid in originals:
                found[frozenset((meta.uid(obj), mark.source_uid))] = key
    return sorted(found.values())
