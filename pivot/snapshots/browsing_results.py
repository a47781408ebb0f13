"""What the `pivot snapshots` commands return."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime

from pivot.api.results import JSON_VERSION, Result
from pivot.errors import RefusedError
from pivot.objects.findings import Finding
from pivot.objects.keys import Obj, key_of
from pivot.snapshots.model import Snapshot
from pivot.snapshots.store.names import Entry
from pivot.snapshots.taking import summary


@dataclass(frozen=True)
class ListResult(Result):
    store: str
    entries: Sequence[Entry]
    listed_at: datetime
    # For each entry whose pin was looked up: why it is pinned, or None.
    pins: Mapping[Entry, str | None]

    def to_json(self) -> Obj:
        def row(entry: Entry) -> Obj:
            age = round((self.listed_at - entry.time).total_seconds(), 3)
            pin = {"pinned": self.pins[entry]} if entry in self.pins else {}
            return {**entry.to_json(), "ageSeconds": age, **pin}

        return _document(self.store, snapshots=list(map(row, self.entries)))


@dataclass(frozen=True)
class ShowResult(Result):
    snapshot: Snapshot

    def to_json(self) -> Obj:
        keys = [key_of(obj).to_json() for obj in self.snapshot.objects]
        return {"version": JSON_VERSION, **summary(self.snapshot), "contents": keys}


@dataclass(frozen=True, slots=True)
class Verification:
    id: str
    # "content", or "checksum" where there is no key to open it.
    checked: str
    problem: str | None = None


@dataclass(frozen=True)
class VerifyResult(Result):
    store: str
    snapshots: Sequence[Verification]

    @property
    def exit_code(self) -> int:
        return RefusedError.exit_code if any(each.problem for each in self.snapshots) else 0

    def to_json(self) -> Obj:
        snapshots = list(map(asdict, self.snapshots))
        return _document(self.store, good=not self.exit_code, snapshots=snapshots)


@dataclass(frozen=True)
class DiffResult(Result):
    store: str
    old: str
    new: str
    changes: Sequence[Obj]

    def to_json(self) -> Obj:
        return _document(self.store, old=self.old, new=self.new, changes=list(self.changes))


@dataclass(frozen=True, kw_only=True)
class PruneResult(Result):
    store: str
    dry_run: bool
    removed: Sequence[Entry]
    kept: Sequence[Entry]
    findings: Sequence[Finding]

    def to_json(self) -> Obj:
        return _document(
            self.store,
            dryRun=self.dry_run,
            removed=[entry.id for entry in self.removed],
            kept=[entry.id for entry in self.kept],
            findings=[finding.to_json() for finding in self.findings],
        )


@dataclass(frozen=True)
class UnpinResult(Result):
    store: str
    ids: Sequence[str]

    def to_json(self) -> Obj:
        return _document(self.store, unpinned=list(self.ids))


def _document(store: str, **fields: object) -> Obj:
    return {"version": JSON_VERSION, "store": store, **fields}
