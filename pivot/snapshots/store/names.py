"""An archive's name says all that listing needs, so that takes no private key."""

import hashlib
import re
from dataclasses import dataclass
from datetime import UTC, datetime

import orjson

from pivot.api.destination import FLEET_NAME
from pivot.objects.keys import Obj

SUFFIXES = (".tar.zst.age", ".tar.zst")

_ID = re.compile(rf"({FLEET_NAME})-([0-9]{{8}}T[0-9]{{6}}\.[0-9]{{3}})Z")
_NAME = re.compile(r"(.+)\.([0-9a-f]{32})\.tar\.zst(\.age)?")
_TIME = "%Y%m%dT%H%M%S.%f"


@dataclass(frozen=True, slots=True, order=True)
class Entry:
    """An archive in a store. Entries sort from the oldest to the newest."""

    time: datetime
    fleet: str
    checksum: str
    encrypted: bool
    size: int

    @property
    def id(self) -> str:
        return snapshot_id(self.fleet, self.time)

    @property
    def name(self) -> str:
        return f"{self.id}.{self.checksum}.tar.zst{'.age' * self.encrypted}"

    def to_json(self) -> Obj:
        return {
            "id": self.id,
            "fleet": self.fleet,
            "takenAt": timestamp(self.time),
            "bytes": self.size,
            "encrypted": self.encrypted,
            "file": self.name,
        }


def parse_name(name: str, size: int) -> Entry | None:
    """None for any file that is not a snapshot."""
    whole = _NAME.fullmatch(name)
    parts = whole and parse_id(whole[1])
    return Entry(parts[1], parts[0], whole[2], bool(whole[3]), size) if whole and parts else None


def parse_id(text: str) -> tuple[str, datetime] | None:
    if not (found := _ID.fullmatch(text)):
        return None
    try:
        time = datetime.strptime(found[2], _TIME).replace(tzinfo=UTC)
    except ValueError:
        return None
    return (found[1], time) if snapshot_id(found[1], time) == text else None


def snapshot_id(fleet: str, time: datetime) -> str:
    return f"{fleet}-{time.astimezone(UTC).strftime(_TIME)[:-3]}Z"


def timestamp(time: datetime) -> str:
    return time.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def checksum(archive: bytes) -> str:
    return hashlib.sha256(archive).hexdigest()[:32]


def default_fleet(source: str, selection: Obj) -> str:
    """The same for the same selection on the same cluster, and gives neither away."""
    meaning = orjson.dumps([source, selection], option=orjson.OPT_SORT_KEYS)
    return hashlib.sha256(meaning).hexdigest()[:10]
