"""The journal: a record of each run, kept in ConfigMaps in both of its clusters.

The source's record decides. Commit and abort are competing compare-and-swaps on it, and the
target's record follows. A run that has no live source keeps its only record on the target.
"""

import base64
import gzip
import hashlib
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from pivot import tasks
from pivot.api.failures import LeaseLostError
from pivot.cluster.live import MOST_CONFLICTS, LiveCluster
from pivot.errors import PivotError
from pivot.kube import AlreadyExistsError, ConflictError, NotFoundError
from pivot.objects import meta, paths
from pivot.objects.keys import Obj
from pivot.objects.resources import CONFIG_MAPS
from pivot.state import manifest
from pivot.state.manifest import Manifest
from pivot.state.records import Record, State
from pivot.state.store import ROLE

_RUN = "pivot.internal/run"
_RECORD = "record.json"
_PACKED_RECORD = "record.json.gz"
_SHARD = "manifest.gz"
# A longer record, which lists thousands of overridden objects, is stored compressed.
_PLAIN_BYTES = 250_000

_NEXT = {
    State.OPEN: {State.COMMITTED, State.ABORTED},
    State.COMMITTED: {State.RELEASED},
    State.RELEASED: {State.DONE},
    State.ABORTED: {State.ROLLED_BACK},
}


class OutcomeError(LeaseLostError):
    """The record went the other way, or further, before this process could write to it."""

    def __init__(self, record: Record) -> None:
        super().__init__(
            f"The journal says that run {record.id} is {record.state} already.",
            "Run `pivot status` to see where things stand.",
        )


class ManifestLostError(PivotError):
    """Nothing says any longer what was verified, so nothing may be deleted from the source."""


class RunStore:
    """The journal's pages in one cluster."""

    def __init__(self, cluster: LiveCluster) -> None:
        self.cluster = cluster
        self._client = cluster.client
        self._namespace = cluster.state_namespace
        self._stored: dict[str, Obj] = {}

    async def records(self) -> list[Record]:
        listing = await self._client.list(
            CONFIG_MAPS, self._namespace, label_selector=f"{ROLE}=record"
        )
        return self.decode(listing.items)

    def decode(self, pages: Sequence[Obj]) -> list[Record]:
        """Oldest first."""
        found = [self._remember(each) for each in pages]
        return sorted(found, key=lambda record: (record.times.get("started", ""), record.id))

    def stored(self, run: str) -> Obj | None:
        """The ConfigMap of a run's record, as last read or written."""
        return self._stored.get(run)

    def seen(self) -> list[Record]:
        """The records as last read or written."""
        return [self._remember(page) for page in list(self._stored.values())]

    async def save(self, run: str, change: Callable[[Record | None], Record]) -> Record:
        """Compare and swap: `change` is asked again whenever another writer came first."""
        name = f"pivot-run-{run}"
        for _ in range(MOST_CONFLICTS):
            stored = self._stored.get(run)
            current = self._remember(stored) if stored else None
            record = change(current)
            if record == current:
                return record
            body = self._page(name, run, "record", **_content(record))
            if stored:
                body = meta.with_metadata(body, resourceVersion=meta.version(stored))
            send = self._client.replace if stored else self._client.create
            try:
                return self._remember(await self.cluster.write(partial(send, CONFIG_MAPS, body)))
            except (ConflictError, AlreadyExistsError, NotFoundError):
                self._stored.pop(run, None)
                if found := await self._client.get(CONFIG_MAPS, self._namespace, name):
                    self._remember(found)
        raise PivotError(f"The journal record {name} keeps changing.", "Find what writes to it.")

    async def close(self, record: Record) -> None:
        """End a run that a failover has overtaken, so that nothing resumes it or rolls it back."""
        await self.save(record.id, lambda found: replace(found or record, state=State.DONE))
        await self.discard(record.id, record_too=False)

    async def save_shard(self, run: str, shard: bytes) -> str:
        # Named by content, so that a stalled process cannot overwrite what a commit refers to.
        name = f"pivot-run-{run}-{hashlib.sha256(shard).hexdigest()[:16]}"
        body = self._page(
            name, run, "manifest", binaryData={_SHARD: base64.b64encode(shard).decode()}
        )
        with suppress(AlreadyExistsError):
            await self.cluster.write(lambda: self._client.create(CONFIG_MAPS, body))
        return name

    async def manifest(self, record: Record) -> Manifest:
        pages = await tasks.each(
            lambda name: self._client.get(CONFIG_MAPS, self._namespace, name), record.manifest
        )
        try:
            if not (pages and all(pages)):
                raise ValueError("a part of it is missing")
            return manifest.decode(
                base64.b64decode(paths.get(page, ("binaryData", _SHARD), "")) for page in pages
            )
        except ValueError as error:
            raise ManifestLostError(
                f"The manifest of run {record.id} on the {self.cluster.name} "
                f"cannot be read: {error}.",
                "The runbook says how to finish without it.",
            ) from None

    async def discard(self, run: str, *, record_too: bool) -> None:
        selector = f"{_RUN}={run}" + ("" if record_too else f",{ROLE}=manifest")

        async def delete(page: Obj) -> None:
            name, uid = page["metadata"]["name"], meta.uid(page)
            await self.cluster.write(
                lambda: self._client.delete(CONFIG_MAPS, self._namespace, name, uid=uid)
            )

        for _ in range(MOST_CONFLICTS):
            listing = await self._client.list(
                CONFIG_MAPS, self._namespace, metadata_only=True, label_selector=selector
            )
            with suppress(ConflictError):
                await tasks.each(delete, listing.items)
                return
        raise PivotError(f"The journal of run {run} keeps changing.", "Find what writes to it.")

    def _page(self, name: str, run: str, role: str, **content: Obj) -> Obj:
        metadata = {"name": name, "namespace": self._namespace, "labels": {ROLE: role, _RUN: run}}
        return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, **content}

    def _remember(self, page: Obj) -> Record:
        where = f"{self._namespace}/{page['metadata']['name']} on the {self.cluster.name}"
        record = Record.decode(_text(page), where)
        self._stored[record.id] = page
        return record


class Journal:
    """One run's record. The first book decides, and the others mirror it."""

    def __init__(self, stores: Sequence[RunStore], record: Record) -> None:
        self._authority, *self._mirrors = stores
        self.record = record

    @property
    def target_is_unpaused(self) -> bool:
        """Whether the target was unpaused without the source, as of the latest reading."""
        return any(
            mirrored.id == self.record.id and mirrored.state in (State.RELEASED, State.DONE)
            for store in self._mirrors
            for mirrored in store.seen()
        )

    async def begin(self) -> None:
        # A run killed between its last two writes left a mirror that looks unfinished.
        for earlier in self._authority.seen():
            if earlier.state.finished and _same_request(earlier, self.record):
                await Journal([self._authority, *self._mirrors], earlier).mirror()
        await self._ensure_stored()
        await self.mirror()

    async def abort(self) -> None:
        """Decide against the commit, for good. Raises OutcomeError if the commit came first."""
        for store in self._mirrors:
            for mirrored in store.seen():
                if mirrored.id == self.record.id:
                    self._heed(mirrored)
        if self.record.state is State.OPEN:
            # The write that began the run may have failed, or may still be on its way.
            await self._ensure_stored()
        if self.record.state.handed_over:
            raise OutcomeError(self.record)
        if self.record.state is State.OPEN:
            await self.update(state=State.ABORTED, mirror=False)

    async def _ensure_stored(self) -> None:
        self.record = await self._authority.save(self.record.id, lambda found: found or self.record)

    def _heed(self, mirrored: Record) -> None:
        """A mirror learns of a commit last, unless the deciding record came from an old backup."""
        if mirrored.state.handed_over and not self.record.state.handed_over:
            self.record = mirrored
            raise OutcomeError(mirrored)

    async def update(self, *, mirror: bool = True, **changes: Any) -> None:
        """Change the record, provided that its state is still the one that this process knows."""
        expected = self.record.state
        wanted = changes.get("state", expected)
        assert wanted is expected or wanted in _NEXT[expected], f"{expected} cannot become {wanted}"

        def change(found: Record | None) -> Record:
            if found is None:
                raise LeaseLostError(
                    f"The journal record of run {self.record.id} was deleted.",
                    "The runbook says how to go on without it.",
                )
            if found.state is expected:
                return replace(found, **changes)
            # The reply to our own write was lost, unless it committed another manifest.
            if found.state is wanted and changes.get("manifest", found.manifest) == found.manifest:
                return found
            self.record = found
            raise OutcomeError(found)

        self.record = await self._authority.save(self.record.id, change)
        if mirror:
            await self.mirror()

    async def mirror(self) -> None:
        def follow(found: Record | None) -> Record:
            # A stalled process must not turn the mirror back.
            behind = found is None or leads_to(found.state, self.record.state)
            return self.record if behind or found is None else found

        for store in self._mirrors:
            mirrored = await store.save(self.record.id, follow)
            self._heed(mirrored)
            # The target may have been unpaused while the source did not answer.
            if mirrored.state.handed_over and "unpaused" in mirrored.times:
                self.record = replace(self.record, times=mirrored.times | self.record.times)

    async def commit(self, verified: Manifest, **changes: Any) -> None:
        shards = await self.save_manifest(verified)
        times = self.record.stamped("committed")
        await self.update(state=State.COMMITTED, manifest=shards, times=times, **changes)

    async def save_manifest(self, verified: Manifest) -> list[str]:
        """A standby's marks do not say which copies were handed over, so its side gets one too."""
        run, shards = self.record.id, manifest.encode(verified)
        names = await tasks.each(
            lambda store: tasks.each(lambda shard: store.save_shard(run, shard), shards),
            [self._authority, *(self._mirrors if self.record.standby else ())],
        )
        return names[0]

    async def manifest(self) -> Manifest:
        return await self._authority.manifest(self.record)

    async def finish(self, state: State) -> None:
        if not self.record.state.finished:
            await self.update(state=state, times=self.record.stamped("finished"), mirror=False)
        await self.tidy()

    async def tidy(self) -> None:
        """Mirror a finished run. Drop its manifest, and older records of the same request."""
        await self.mirror()
        mine = self.record

        async def tidy_store(store: RunStore) -> None:
            records, _ = await tasks.both(
                store.records, lambda: store.discard(mine.id, record_too=False)
            )
            for other in records:
                if other.id != mine.id and other.state.finished and _same_request(other, mine):
                    await store.discard(other.id, record_too=True)

        await tasks.each(tidy_store, [self._authority, *self._mirrors])


def leads_to(earlier: State, later: State) -> bool:
    return earlier is later or any(leads_to(step, later) for step in _NEXT.get(earlier, ()))


def _content(record: Record) -> Obj:
    text = record.encode()
    if len(text) <= _PLAIN_BYTES:
        return {"data": {_RECORD: text}}
    packed = gzip.compress(text.encode(), mtime=0)
    return {"binaryData": {_PACKED_RECORD: base64.b64encode(packed).decode()}}


def _text(page: Obj) -> str:
    if packed := paths.get(page, ("binaryData", _PACKED_RECORD)):
        with suppress(OSError, EOFError, zlib.error, ValueError):
            return gzip.decompress(base64.b64decode(packed)).decode()
    return str(paths.get(page, ("data", _RECORD), ""))


def _same_request(left: Record, right: Record) -> bool:
    return (
        (left.operation, left.request) == (right.operation, right.request)
        and left.source.same_as(right.source)
        and left.target.same_as(right.target)
    )
