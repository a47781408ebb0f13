"""The snapshots in one store: finding, opening, adding and pruning them. Every call blocks."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from difflib import get_close_matches

from pivot.errors import PivotError, RefusedError, UsageError
from pivot.files.limits import printable
from pivot.snapshots import archive, keys, names
from pivot.snapshots.failures import DamagedError, StoreDeniedError
from pivot.snapshots.model import Snapshot
from pivot.snapshots.names import Entry
from pivot.snapshots.retention import Retention
from pivot.snapshots.stores import check_size, open_store

_FLEETS_NAMED = 10
# Room for age's header and its 16 bytes in each 64 KiB.
_ENCRYPTION_MARGIN = 1024 * 1024


class Shelf:
    def __init__(self, location: str, identities: Sequence[keys.Identity] = ()) -> None:
        self._store, self.single = open_store(location)
        self._identities = identities
        self.location = self._store.location

    def entries(self, fleet: str = "") -> list[Entry]:
        """Oldest first."""
        found = (
            names.parse_name(name, size)
            for name, size in self._store.sizes().items()
            if self.single in (None, name)
        )
        return sorted(each for each in found if each and fleet in ("", each.fleet))

    def of_one_fleet(self, fleet: str = "") -> list[Entry]:
        entries = self.entries(fleet)
        newest = {entry.fleet: entry for entry in entries}
        if len(newest) > 1:
            shown = sorted(newest.values(), reverse=True)[:_FLEETS_NAMED]
            raise UsageError(
                f"{self.location} holds snapshots of {len(newest)} fleets. The newest of each:"
                + "".join(f"\n  {entry.id}{self._origin(entry)}" for entry in shown),
                "Name a fleet (the part of an id before the time), or a snapshot.",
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
            older = (e for e in reversed(self.entries(entry.fleet)) if e < entry)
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
        snapshot = self._unsealed(self.read(entry), f"Snapshot {entry.id}")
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
        return entry

    def prune(
        self, entries: Sequence[Entry], retention: Retention, now: datetime, *, dry_run: bool
    ) -> list[Entry]:
        """Each fleet's snapshots are counted apart."""
        expired = [
            entry
            for fleet in sorted({each.fleet for each in entries})
            for entry in retention.expired(
                [each for each in entries if each.fleet == fleet], now, self._is_intact
            )
        ]
        for done, entry in enumerate(() if dry_run else expired):
            try:
                self._store.delete(entry.name)
            except RefusedError as error:
                if not done:
                    raise
                cause = f"Removed {done} of {len(expired)} snapshots. {error.cause}"
                raise PivotError(cause, error.remedy) from None
        return expired

    def _load_single(self, name: str, wanted: str) -> Snapshot:
        subject, entry = printable(name), names.parse_name(name, 0)
        try:
            content = self.read(entry) if entry else self._store.read(name)
            snapshot = self._unsealed(content, subject)
        except DamagedError as error:
            raise DamagedError(f"{subject} is damaged: {error.cause}.", "Use another.") from None
        if wanted not in ("", snapshot.id, snapshot.id.rpartition("-")[0]):
            raise UsageError(f"{subject} is snapshot {snapshot.id}.", "Name no other snapshot.")
        return snapshot

    def _unsealed(self, content: bytes, subject: str) -> Snapshot:
        if content.startswith(keys.AGE_MAGIC):
            if not self._identities:
                raise UsageError(f"{subject} is encrypted.", "Give --identity with a private key.")
            return archive.unpack(keys.decrypt(content, self._identities, subject))
        if not content.startswith(b"\x28\xb5\x2f\xfd"):
            raise DamagedError("it is neither an age file nor a zstd one")
        if self._identities:
            raise RefusedError(
                f"{subject} is not encrypted, although an identity was given.",
                "Find out who wrote it. If you trust it, leave out --identity.",
            )
        return archive.unpack(content)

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
