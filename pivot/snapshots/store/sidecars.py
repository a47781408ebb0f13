"""The small files beside an archive: its summary, and the marks of a pin. Every call blocks.

They are hidden, so that a script which looks for `FLEET-*` finds archives alone. A summary's name
has its checksum, so the many equal summaries of a fleet at rest cost one read.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import orjson

from pivot.objects.keys import Obj
from pivot.snapshots.store import names, summaries
from pivot.snapshots.store.backends import Store
from pivot.snapshots.store.failures import DamagedError
from pivot.snapshots.store.names import Entry
from pivot.snapshots.store.summaries import Summary

PINNED, UNPINNED = "pinned", "unpinned"

_NAME = re.compile(rf"\.(.+)\.([0-9a-f]{{32}}\.json|{PINNED}|{UNPINNED})")


class Drill(NamedTuple):
    """A fleet's latest drill. It outlasts the snapshot that it was made with."""

    snapshot: str
    passed: bool
    time: str

    def to_json(self) -> Obj:
        return {"snapshot": self.snapshot, "passed": self.passed, "finishedAt": self.time}


class Sidecars:
    def __init__(self, store: Store) -> None:
        self._store = store
        # By the archive's name.
        self._suffixes: dict[str, set[str]] = {}
        self._summaries: dict[str, Summary] = {}

    def listed(self, files: Iterable[str]) -> None:
        self._suffixes = {}
        for found in filter(None, map(_NAME.fullmatch, files)):
            self._suffixes.setdefault(found[1], set()).add(found[2])
        current = {suffix for each in self._suffixes.values() for suffix in each}
        self._summaries = {name: self._summaries[name] for name in current & self._summaries.keys()}

    def archives(self) -> list[Entry]:
        """Those that have a sidecar, whether or not they still exist."""
        return list(filter(None, (names.parse_name(name, 0) for name in self._suffixes)))

    def summary(self, entry: Entry) -> Summary | None:
        for suffix in sorted(self._of(entry) - {PINNED, UNPINNED}):
            if summary := self._summaries.get(suffix) or self._read(entry, suffix):
                return self._summaries.setdefault(suffix, summary)
        return None

    def add_summary(self, entry: Entry, summary: Summary) -> None:
        content = summary.encode()
        self._store.write(f".{entry.name}.{names.checksum(content)}.json", content)

    def add_drill(self, fleet: str, drill: Drill) -> None:
        self._store.write(_drill_name(fleet), orjson.dumps({"version": 1, **drill._asdict()}))

    def drill(self, fleet: str) -> Drill | None:
        """None too if the file is malformed, or from a newer pivot."""
        if _drill_name(fleet) not in self._store.sizes():
            return None
        with suppress(ValueError, KeyError, TypeError):
            stored = orjson.loads(self._store.read(_drill_name(fleet)))
            if stored["version"] == 1:
                return Drill(str(stored["snapshot"]), stored["passed"] is True, str(stored["time"]))
        return None

    def has(self, entry: Entry, mark: str) -> bool:
        return mark in self._of(entry)

    def mark(self, entry: Entry, mark: str) -> None:
        if not self.has(entry, mark):
            self._store.write(f".{entry.name}.{mark}", b"\n")

    def remove(self, entry: Entry) -> None:
        for suffix in self._suffixes.pop(entry.name, ()):
            self._store.delete(f".{entry.name}.{suffix}")

    def _of(self, entry: Entry) -> set[str]:
        return self._suffixes.get(entry.name, set())

    def _read(self, entry: Entry, suffix: str) -> Summary | None:
        try:
            content = self._store.read(f".{entry.name}.{suffix}")
        except DamagedError:
            return None
        return summaries.decode(content) if f"{names.checksum(content)}.json" == suffix else None


def _drill_name(fleet: str) -> str:
    return f".{fleet}.drill.json"
