"""The snapshots in one store: finding, opening, adding and pruning them. Every call blocks."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from difflib import get_close_matches

from pivot.api.destination import Retention
from pivot.errors import PivotError, RefusedError, UsageError
from pivot.files.limits import printable
from pivot.snapshots.model import Snapshot
from pivot.snapshots.store import archive, keys, names
from pivot.snapshots.store.backends import open_store
from pivot.snapshots.store.failures import (
    DamagedError,
    StoreDeniedError,
    StoreError,
    StoreFullError,
)
from pivot.snapshots.store.names import Entry
from pivot.snapshots.store.retention import expired
from pivot.snapshots.store.series import Series, by_fleet, losses
from pivot.snapshots.store.sidecars import PINNED, UNPINNED, Drill, Sidecars
from pivot.snapshots.store.summaries import Summary, summary_of
from pivot.snapshots.store.tarball import check_size

_FLEETS_NAMED = 10
# Room for age's header and its 16 bytes in each 64 KiB.
_ENCRYPTION_MARGIN = 1024 * 1024


class SnapshotStore:
    def __init__(self, location: str, identities: Sequence[keys.Identity] = ()) -> None:
        self._store, self.single = open_store(location)
        self._identities = identities
        self.location = self._store.location
        self._sidecars = Sidecars(self._store)
        # For archives with no summary beside them: by entry, and by what their manifest says.
        self._inferred: dict[Entry, Summary | None] = {}
        self._alike: dict[bytes, Summary] = {}

    def entries(self, fleet: str = "") -> list[Entry]:
        """Oldest first."""
        sizes = self._store.sizes()
        self._sidecars.listed(sizes)
        found = (
            names.parse_name(name, size)
            for name, size in sizes.items()
            if self.single in (None, name)
        )
        return sorted(each for each in found if each and fleet in ("", each.fleet))

    def series(self, entries: Sequence[Entry]) -> list[Series]:
        """One for each fleet. Fleets that share a name are told apart."""
        return [
            series
            for name in sorted({entry.fleet for entry in entries})
            for series in self._series([entry for entry in entries if entry.fleet == name])
        ]

    def series_of(self, entry: Entry) -> Sequence[Entry]:
        found = self.series(self.entries(entry.fleet))
        return next((series.entries for series in found if entry in series.entries), [entry])

    def newest_like(self, snapshot: Snapshot) -> Entry | None:
        """The newest that is known to be of the same fleet as one that is not stored yet."""
        new = summary_of(snapshot)
        for entry in reversed(self.entries(snapshot.id.rpartition("-")[0])):
            old = self._sidecars.summary(entry) or self._inferred_summary(entry)
            if old and (old.origin == new.origin or new.continues(old)):
                return entry
        return None

    def of_one_fleet(self, fleet: str = "") -> list[Entry]:
        entries = self.entries(fleet)
        newest = list({entry.fleet: entry for entry in entries}.values())
        remedy = "Name a fleet (the part of an id before the time), or a snapshot."
        if len(newest) == 1:
            newest = [series.entries[-1] for series in self.series(entries)]
            remedy = (
                "They share a name, so name a snapshot. To keep them apart from now on, give each "
                "a new name, with --fleet or its job's `fleet`."
            )
        if len(newest) > 1:
            shown = sorted(newest, reverse=True)[:_FLEETS_NAMED]
            raise UsageError(
                f"{self.location} holds snapshots of {len(newest)} fleets. The newest of each:"
                + "".join(f"\n  {entry.id}{self._origin(entry)}" for entry in shown),
                remedy,
            )
        return entries

    def load(self, wanted: str = "") -> Snapshot:
        """`wanted` is an id, a fleet for its newest, or empty for the only fleet's newest."""
        if self.single:
            return self._load_single(self.single, wanted)
        entry = self.find(wanted)
        try:
            return self.open(entry)
        except DamagedError as error:
            older = (e for e in reversed(self.series_of(entry)) if e < entry)
            other = next(filter(self._opens, older), None)
            raise DamagedError(
                f"Snapshot {entry.id} is damaged: {error.cause}.",
                f"The next good one is {other.id}. Name it to go back to that time."
                if other
                else "The store has no good older snapshot of this fleet. Look for another copy.",
            ) from None

    def find(self, wanted: str = "") -> Entry:
        if names.parse_id(wanted):
            found = [entry for entry in self.entries() if entry.id == wanted]
            if len(found) > 1:
                raise UsageError(
                    f"{len(found)} archives have the id {wanted}:"
                    + "".join(f"\n  {entry.name}{self._origin(entry)}" for entry in found),
                    "Name one by its file.",
                )
        elif named := [entry for entry in self.entries() if entry.name == wanted]:
            found = named
        else:
            found = self.of_one_fleet(wanted)
        if not found:
            raise self.nothing_called(wanted)
        return found[-1]

    def nothing_called(self, wanted: str) -> PivotError:
        known = {name for entry in self.entries() for name in (entry.id, entry.fleet)}
        if not known:
            return RefusedError(f"{self.location} holds no snapshots.", "Check the store.")
        near = get_close_matches(wanted, known, n=1)
        return UsageError(
            f"{self.location} has no snapshot or fleet called {wanted!r}.",
            f"Did you mean {near[0]}?" if near else "`pivot snapshots list` shows what it has.",
        )

    def read(self, entry: Entry) -> bytes:
        content = self._store.read(entry.name)
        if names.checksum(content) != entry.checksum:
            raise DamagedError("it does not match the checksum in its name")
        return content

    def open(self, entry: Entry) -> Snapshot:
        snapshot = archive.unpack(self._decrypted(self.read(entry), f"Snapshot {entry.id}"))
        if snapshot.id != entry.id:
            raise DamagedError(f"it is snapshot {snapshot.id} under another name")
        return snapshot

    def next_time(self, fleet: str, now: datetime) -> datetime:
        """For a new id, which must sort last even if some clock was wrong."""
        # Credentials that may only write are enough to take snapshots.
        with suppress(StoreDeniedError):
            if entries := self.entries(fleet):
                return max(now, entries[-1].time + timedelta(milliseconds=1))
        return now

    def check_writable(self) -> None:
        if self.single:
            raise UsageError(
                f"The store names one file, {printable(self.single)}.",
                "Give a directory, or s3://BUCKET/PREFIX.",
            )

    def add(self, snapshot: Snapshot, recipients: Sequence[keys.Recipient]) -> Entry:
        parts = names.parse_id(snapshot.id)
        assert parts is not None
        try:
            content = archive.pack(snapshot)
            check_size(len(content) + _ENCRYPTION_MARGIN)
            # A disaster is a bad time to learn that a snapshot is past a reader's limit.
            archive.unpack(content)
        except DamagedError as error:
            raise RefusedError(
                f"The snapshot could not be restored: {error.cause}.",
                "Take several smaller ones, with -n or --cluster.",
            ) from None
        if recipients:
            content = keys.encrypt(content, recipients)
        entry = Entry(parts[1], parts[0], names.checksum(content), bool(recipients), len(content))
        self._store.write(entry.name, content)
        try:
            self._sidecars.add_summary(entry, summary_of(snapshot))
        except StoreFullError:
            # Without its summary, nothing would show whose it is, and no job could prune it.
            self._store.delete(entry.name)
            raise
        except StoreError as error:
            cause = f"Snapshot {entry.id} is stored, but its summary is not. {error.cause}"
            raise PivotError(cause, error.remedy) from None
        return entry

    def add_drill(self, drill: Drill) -> None:
        """Credentials that may only read are enough to drill."""
        if not self.single and (parts := names.parse_id(drill.snapshot)):
            with suppress(StoreError):
                self._sidecars.add_drill(parts[0], drill)

    def last_drill(self, fleet: str) -> Drill | None:
        return self._sidecars.drill(fleet)

    def expired(self, series: Series, retention: Retention, now: datetime) -> list[Entry]:
        return expired(retention, series.entries, now, self._is_intact, series.pinned)

    def remove(self, expired: Sequence[Entry], pinned: Iterable[Entry]) -> None:
        if not expired:
            return
        # The snapshots that show a loss may be about to go.
        for entry in pinned:
            self._sidecars.mark(entry, PINNED)
        for done, entry in enumerate(expired):
            try:
                self._store.delete(entry.name)
            except RefusedError as error:
                if not done:
                    raise
                cause = f"Removed {done} of {len(expired)} snapshots. {error.cause}"
                raise PivotError(cause, error.remedy) from None
        try:
            self._remove_orphaned_sidecars({entry.fleet for entry in expired})
        except RefusedError as error:
            cause = f"The snapshots are removed, but not their summaries. {error.cause}"
            raise PivotError(cause, error.remedy) from None

    def unpin(self, ids: Sequence[str]) -> None:
        """Nothing is unpinned unless all can be."""
        entries = self.entries()
        fleets = {parts[0] for parts in map(names.parse_id, ids) if parts}
        found = self.series([entry for entry in entries if entry.fleet in fleets])
        pinned = [entry for series in found for entry in series.pinned]
        known = [*pinned, *(entry for entry in entries if self._sidecars.has(entry, UNPINNED))]
        if wrong := sorted(set(ids) - {entry.id for entry in known}):
            raise UsageError(
                f"{self.location} has no pinned snapshot with the id {wrong[0]!r}.",
                "The list of the store's snapshots marks those that are pinned.",
            )
        for entry in pinned:
            if entry.id in ids:
                self._sidecars.mark(entry, UNPINNED)

    def _remove_orphaned_sidecars(self, fleets: set[str]) -> None:
        """An archive is written before its sidecars, so these are nobody's write in progress."""
        present = {entry.name for entry in self.entries()}
        for entry in self._sidecars.archives():
            if entry.fleet in fleets and entry.name not in present:
                self._sidecars.remove(entry)

    def _series(self, entries: Sequence[Entry]) -> Iterable[Series]:
        stored: dict[Entry, Summary] = {}
        known: dict[Entry, Summary] = {}
        for entry in sorted(entries, reverse=True):
            try:
                if summary := self._sidecars.summary(entry):
                    stored[entry] = summary
                if summary := summary or self._inferred_summary(entry):
                    known[entry] = summary
            except StoreError:
                # Another process may have pruned it since the listing.
                if entry.name in self._store.sizes():
                    raise
                entries = [each for each in entries if each != entry]
        for group in by_fleet(entries, known):
            marked = {e: "a loss followed it" for e in group if self._sidecars.has(e, PINNED)}
            pinned = marked | dict(losses(group, stored))
            yield Series(
                entries=group,
                unattributed=frozenset(group) - known.keys(),
                pinned={e: why for e, why in pinned.items() if not self._sidecars.has(e, UNPINNED)},
            )

    def _inferred_summary(self, entry: Entry) -> Summary | None:
        """Good for telling fleets apart, but not for losses: it may be a like snapshot's."""
        if entry.encrypted != bool(self._identities):
            return None
        if entry not in self._inferred:
            try:
                packed = self._decrypted(self.read(entry), entry.id)
                # Unpacking hundreds of archives in full would hold up a recovery.
                if (heading := archive.heading(packed)) not in self._alike:
                    self._alike[heading] = summary_of(archive.unpack(packed))
                self._inferred[entry] = self._alike[heading]
            except StoreError:
                raise
            except PivotError:
                self._inferred[entry] = None
        return self._inferred[entry]

    def _load_single(self, name: str, wanted: str) -> Snapshot:
        label, entry = printable(name), names.parse_name(name, 0)
        try:
            content = self.read(entry) if entry else self._store.read(name)
            snapshot = archive.unpack(self._decrypted(content, label))
        except DamagedError as error:
            raise DamagedError(
                f"{label} is damaged: {error.cause}.", "Use another snapshot."
            ) from None
        if wanted not in ("", snapshot.id, snapshot.id.rpartition("-")[0]):
            raise UsageError(f"{label} is snapshot {snapshot.id}.", "Name no other snapshot.")
        return snapshot

    def _decrypted(self, content: bytes, label: str) -> bytes:
        if content.startswith(keys.AGE_MAGIC):
            if not self._identities:
                raise UsageError(f"{label} is encrypted.", "Give --identity with a private key.")
            return keys.decrypt(content, self._identities, label)
        if not content.startswith(b"\x28\xb5\x2f\xfd"):
            raise DamagedError("it is neither an age file nor a zstd one")
        if self._identities:
            raise RefusedError(
                f"{label} is not encrypted, although an identity was given.",
                "Find out who wrote it. If you trust it, leave out --identity.",
            )
        return content

    def _is_intact(self, entry: Entry) -> bool:
        try:
            self.read(entry)
        except DamagedError:
            return False
        return True

    def _opens(self, entry: Entry) -> bool:
        try:
            self.open(entry)
        except PivotError:
            return False
        return True

    def _origin(self, entry: Entry) -> str:
        try:
            snapshot = self.open(entry)
        except PivotError:
            return ""
        where = ", ".join(snapshot.selection["namespaces"]) or "all namespaces"
        return printable(f" ({where} on {snapshot.source_server})")
