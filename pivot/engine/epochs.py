"""Where a cluster keeps its epochs: one ConfigMap for each namespace."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from pivot import tasks
from pivot.engine.pages import Pages
from pivot.engine.sites import Site
from pivot.graph.fates import Fate
from pivot.graph.model import SOURCE, TARGET
from pivot.kube import ForbiddenError
from pivot.objects import meta
from pivot.objects.keys import Key, Obj
from pivot.plan.assessment import Assessment
from pivot.plan.epochs import Epoch, Epochs, number_of, raised, units

EPOCHS_VERSION = 1


class Transfer(NamedTuple):
    """One cluster or spare host that a commit hands over."""

    source: Key
    source_uid: str
    target: Key
    target_uid: str
    epoch: int

    def to_json(self) -> list[Any]:
        return [list(self.source), self.source_uid, list(self.target), self.target_uid, self.epoch]

    @classmethod
    def from_json(cls, row: Iterable[Any]) -> "Transfer":
        stored = cls(*row)
        return stored._replace(source=Key(*stored.source), target=Key(*stored.target))


async def read_epochs(site: Site) -> dict[Key, Epoch]:
    """An entry speaks of an object only if `Epoch.is_of` says so."""
    try:
        pages = await _pages(site).read_all()
    except ForbiddenError:
        # A source may be read with no right to its journal. The other side knows its own handovers.
        return {}
    return {key: epoch for page in pages for key, epoch in _decode(page).items()}


def transfers(assessment: Assessment, source: Epochs, target: Epochs) -> list[Transfer]:
    fates, copies = assessment.fates, assessment.copies
    found = []
    for key in units(fates.graph, fates.anchors):
        if fates.of[key] is Fate.MOVE:
            there, original = copies.mapping.key(key), fates.graph.objects[key]
            last = max(number_of(source, key, original), number_of(target, there, original))
            found.append(
                Transfer(key, meta.uid(original), there, meta.uid(copies.target[there]), last + 1)
            )
    return found


async def record_transfers(site: Site, side: str, handed: Iterable[Transfer]) -> None:
    """Safe to repeat, and never turns an epoch back."""
    by_namespace: dict[str, list[Transfer]] = {}
    for transfer in handed:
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
