"""Where a cluster keeps its epochs: one ConfigMap for each namespace."""

from collections.abc import Iterable
from typing import NamedTuple

from pivot import tasks
from pivot.engine.pages import Pages
from pivot.engine.sites import Site
from pivot.graph.model import SOURCE, TARGET
from pivot.objects.keys import Key, Obj
from pivot.plan.epochs import Epoch, raised

EPOCHS_VERSION = 1


class Transfer(NamedTuple):
    """One cluster or spare host that a commit hands over."""

    source: Key
    source_uid: str
    target: Key
    target_uid: str
    epoch: int

    def to_json(self) -> list[object]:
        return [list(self.source), self.source_uid, list(self.target), self.target_uid, self.epoch]

    @classmethod
    def from_json(cls, row: Iterable[object]) -> "Transfer":
        stored = cls(*row)  # type: ignore[arg-type]
        return stored._replace(source=Key(*stored.source), target=Key(*stored.target))


async def read_epochs(site: Site) -> dict[Key, Epoch]:
    """An entry speaks of an object only if `Epoch.is_of` says so."""
    return {
        key: epoch for page in await _pages(site).read_all() for key, epoch in _decode(page).items()
    }


async def record_transfers(site: Site, side: str, transfers: Iterable[Transfer]) -> None:
    """Safe to repeat, and never turns an epoch back."""
    by_namespace: dict[str, list[Transfer]] = {}
    for transfer in transfers:
        key = transfer.source if side == SOURCE else transfer.target
        by_namespace.setdefault(key.namespace, []).append(transfer)

    async def record(namespace: str) -> None:
        async def change(page: Obj | None) -> Obj:
            epochs = _decode(page) if page else {}
            for each in by_namespace[namespace]:
                uids = (each.source_uid, each.target_uid)
                key, uids = (each.source, uids[::-1]) if side == SOURCE else (each.target, uids)
                known = epochs.get(key)
                if not (known and known.number > each.epoch and uids[1] in known.lineage):
                    epochs[key] = raised(known, each.epoch, uids, here=side == TARGET)
            rows = [[list(k), e.number, e.here, list(e.lineage)] for k, e in sorted(epochs.items())]
            return {"epochs": rows}

        await _pages(site).change(f"pivot-epochs.{namespace}".rstrip("."), change)

    await tasks.each(record, sorted(by_namespace))


def _pages(site: Site) -> Pages:
    return Pages(site, "epochs", EPOCHS_VERSION)


def _decode(page: Obj) -> dict[Key, Epoch]:
    return {
        Key(*key): Epoch(number, here, tuple(uids)) for key, number, here, uids in page["epochs"]
    }
