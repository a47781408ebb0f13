"""What can be known of a snapshot without a key: whose it is, and whether something was lost.

A summary is not encrypted, so it holds only a count, and hashes that each take in a UID or a URL.
Its JSON has `version`, `origin` (the source and selection), `objects`, and a list of hashes each
for `clusters`, `hosts` and `keys` (the Secrets with a tls.key).
"""

from collections.abc import Iterable
from dataclasses import asdict, dataclass

import orjson

from pivot.objects import marks, meta
from pivot.objects.keys import SECRET, Obj, key_of
from pivot.providers import load_rules
from pivot.providers.model import Anchor
from pivot.snapshots.model import Snapshot
from pivot.snapshots.store.names import checksum
from pivot.wording import counted

VERSION = 1

# For each object, the hashes of its UID and of its original's, so that a handover keeps one.
Members = tuple[tuple[str, ...], ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Summary:
    # The same for the same selection on the same cluster.
    origin: str
    objects: int
    clusters: Members
    hosts: Members
    # The Secrets with a private key, such as a Cluster's CA, which nothing can make again.
    keys: Members

    def encode(self) -> bytes:
        return orjson.dumps({"version": VERSION, **asdict(self)})

    def continues(self, earlier: "Summary") -> bool:
        """Hosts go from fleet to fleet, so they count only where there was no Cluster."""
        theirs = earlier.clusters or earlier.hosts
        return _missing(theirs, self.clusters + self.hosts) < len(theirs)

    def lost_since(self, earlier: "Summary") -> str:
        """Empty if nothing is. Machines come and go, so other objects count only in bulk."""
        lost = [
            counted(count, noun)
            for noun, count in (
                ("Cluster", _missing(earlier.clusters, self.clusters)),
                ("host", _missing(earlier.hosts, self.hosts)),
                ("private key", _missing(earlier.keys, self.keys)),
            )
            if count
        ]
        if not lost and self.objects < earlier.objects * 2 / 3:
            return f"{earlier.objects - self.objects:,} of {earlier.objects:,} objects"
        return ", ".join(lost)


def summary_of(snapshot: Snapshot) -> Summary:
    rules = load_rules()
    # A deletion can outlast many snapshots, and the one worth keeping is from before it began.
    live = {key_of(o): o for o in snapshot.objects if not o["metadata"].get("deletionTimestamp")}
    anchors = {key: rules.kind(key).anchor for key in live}
    clusters = {key for key in live if anchors[key] is Anchor.CLUSTER}
    hosts = {key for key in live if anchors[key] or key in snapshot.epochs} - clusters
    source = snapshot.source_uid or [snapshot.source_server, snapshot.source_authority]
    selection = {name: value for name, value in snapshot.selection.items() if name != "providers"}
    return Summary(
        origin=_hash([source, selection]),
        objects=len(live),
        clusters=_members(live[key] for key in clusters),
        hosts=_members(live[key] for key in hosts),
        keys=_members(
            obj
            for key, obj in live.items()
            if key.group_kind == SECRET and "tls.key" in (obj.get("data") or ())
        ),
    )


def decode(content: bytes) -> Summary | None:
    """None if it is malformed, or from a newer pivot."""
    try:
        fields = orjson.loads(content)
        if fields["version"] != VERSION:
            return None
        clusters, hosts, keys = (
            tuple(tuple(map(str, each)) for each in fields[name])
            for name in ("clusters", "hosts", "keys")
        )
        origin, objects = str(fields["origin"]), int(fields["objects"])
    except (ValueError, KeyError, TypeError):
        return None
    return Summary(origin=origin, objects=objects, clusters=clusters, hosts=hosts, keys=keys)


def _members(objects: Iterable[Obj]) -> Members:
    def hashes(obj: Obj) -> tuple[str, ...]:
        mark = marks.copy_mark(obj)
        return tuple(map(_hash, (meta.uid(obj), mark.source_uid) if mark else (meta.uid(obj),)))

    return tuple(sorted(map(hashes, objects)))


def _missing(earlier: Members, later: Members) -> int:
    present = {each for hashes in later for each in hashes}
    return sum(present.isdisjoint(hashes) for hashes in earlier)


def _hash(value: object) -> str:
    return checksum(orjson.dumps(value, option=orjson.OPT_SORT_KEYS))[:16]
