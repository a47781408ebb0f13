"""Where a cluster keeps its epochs: one ConfigMap for each namespace."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from pivot import tasks
from pivot.cluster.live import LiveCluster
from pivot.graph.model import SOURCE
from pivot.objects.keys import Key, Obj
from pivot.plan.epochs import Epoch, Epochs, merged
from pivot.state.store import JsonFormat, Store

_FORMAT = JsonFormat("epochs", version=1)


class Transfer(NamedTuple):
    """One cluster or host that a commit hands over."""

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

    def seen_from(self, role: str) -> tuple[Key, Epoch]:
        if role == SOURCE:
            return self.source, Epoch(self.epoch, False, (self.target_uid, self.source_uid))
        return self.target, Epoch(self.epoch, True, (self.source_uid, self.target_uid))


async def record_transfers(cluster: LiveCluster, role: str, handed: Iterable[Transfer]) -> None:
    await record_epochs(cluster, dict(each.seen_from(role) for each in handed))


async def record_epochs(cluster: LiveCluster, news: Epochs) -> None:
    async def record(namespace: str) -> None:
        async def change(document: Obj | None) -> Obj:
            epochs = {} if document is None else _from_json(document)
            for key in news:
                if key.namespace == namespace:
                    epochs[key] = merged(epochs.get(key), news[key])
            rows = [[list(k), e.number, e.here, list(e.lineage)] for k, e in sorted(epochs.items())]
            return {"epochs": rows}

        await Store(cluster, _FORMAT).change(f"pivot-epochs.{namespace}".rstrip("."), change)

    await tasks.each(record, sorted({key.namespace for key in news}))


def decode(cluster: LiveCluster, config_maps: Iterable[Obj]) -> dict[Key, Epoch]:
    documents = map(Store(cluster, _FORMAT).decode, config_maps)
    return {key: epoch for each in documents for key, epoch in _from_json(each).items()}


def _from_json(document: Obj) -> dict[Key, Epoch]:
    rows = document["epochs"]
    return {Key(*key): Epoch(number, here, tuple(uids)) for key, number, here, uids in rows}
