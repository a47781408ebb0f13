"""The records and manifests of the runs that one cluster knows of."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from pivot import tasks
from pivot.cluster.live import MOST_CONFLICTS, LiveCluster
from pivot.errors import PivotError
from pivot.kube import ConflictError
from pivot.objects import meta
from pivot.objects.keys import Obj
from pivot.objects.resources import CONFIG_MAPS
from pivot.state import manifest
from pivot.state.manifest import Manifest
from pivot.state.parts import Parts
from pivot.state.records import Record, State
from pivot.state.store import ROLE, Store, keeps_changing, text_in, with_text

_RUN = "pivot.internal/run"
_RECORD = "record.json"
_MANIFEST = Parts(CONFIG_MAPS, "manifest", ("binaryData", "manifest.gz"))


class ManifestLostError(PivotError):
    """Nothing says any longer what was verified, so nothing may be deleted from the source."""


class RunStore:
    def __init__(self, cluster: LiveCluster) -> None:
        self.cluster = cluster
        # Cached, because a record is written several times while the fleet is paused.
        self._store = Store(cluster, _RecordFormat(), cached=True)

    async def records(self) -> list[Record]:
        return _oldest_first(await self._store.read_all())

    def decode(self, config_maps: Sequence[Obj]) -> list[Record]:
        return _oldest_first(map(self._store.decode, config_maps))

    def stored(self, run: str) -> Obj | None:
        """The ConfigMap of a run's record, as last read or written."""
        return self._store.cache.get(_name(run))

    def seen(self) -> list[Record]:
        """The records as last read or written."""
        return [self._store.decode(each) for each in list(self._store.cache.values())]

    async def save(self, run: str, change: Callable[[Record | None], Record]) -> Record:
        """Compare and swap: `change` is asked again whenever another writer came first."""

        async def changed(found: Record | None) -> Record:
            return change(found)

        saved = await self._store.change(_name(run), changed)
        assert saved is not None
        return saved

    async def close(self, record: Record) -> None:
        """End a run that a failover has overtaken, so that nothing resumes it or rolls it back."""
        await self.save(record.id, lambda found: replace(found or record, state=State.DONE))
        await self.discard(record.id, record_too=False)

    async def save_shard(self, run: str, part: bytes) -> str:
        # Named by content, so that a stalled process cannot overwrite what a commit refers to.
        name = f"{_name(run)}-{hashlib.sha256(part).hexdigest()[:16]}"
        await _MANIFEST.write(self.cluster, name, part, {_RUN: run})
        return name

    async def manifest(self, record: Record) -> Manifest:
        try:
            return manifest.decode(await _MANIFEST.read(self.cluster, record.manifest))
        except ValueError as error:
            raise ManifestLostError(
                f"The manifest of run {record.id} on the {self.cluster.name} cannot be read, "
                f"because {error}. Without it, pivot deletes nothing from the source.",
                'See "The manifest is lost" in the runbook.',
            ) from None

    async def discard(self, run: str, *, record_too: bool) -> None:
        """By label, since no record lists the manifest of a commit that was cut short."""
        client, namespace = self.cluster.client, self.cluster.state_namespace
        selector = f"{_RUN}={run}" + ("" if record_too else f",{ROLE}={_MANIFEST.role}")

        async def delete(config_map: Obj) -> None:
            name, uid = config_map["metadata"]["name"], meta.uid(config_map)
            await self.cluster.write(lambda: client.delete(CONFIG_MAPS, namespace, name, uid=uid))

        for _ in range(MOST_CONFLICTS):
            listing = await client.list(
                CONFIG_MAPS, namespace, metadata_only=True, label_selector=selector
            )
            with suppress(ConflictError):
                await tasks.each(delete, listing.items)
                return
        raise keeps_changing(self.cluster, f"{_name(run)}*")


class _RecordFormat:
    role = "record"

    def labels(self, value: Record) -> Mapping[str, str]:
        return {_RUN: value.id}

    def encode(self, value: Record) -> Obj:
        return with_text(_RECORD, value.encode())

    def decode(self, config_map: Obj, where: str) -> Record:
        return Record.decode(text_in(config_map, _RECORD), where)


def _name(run: str) -> str:
    return f"pivot-run-{run}"


def _oldest_first(records: Iterable[Record]) -> list[Record]:
    return sorted(records, key=lambda record: (record.times.get("started", ""), record.id))
