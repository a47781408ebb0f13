"""What was verified at the commit. It lets any machine finish the run, and holds no content.

It is gzipped JSON, cut into ConfigMaps under the key manifest.gz. An entry is an array of:

    0       group, kind, namespace and name
    1       the fate
    2, 3    UID and resourceVersion
    4       a digest, without secret fields and what controllers write to paused objects
    5 to 7  finalizers, the owners' UIDs, and the keys of its Cluster or host
    8, 9    the copy's key and UID
    10, 11  whether the copy has a status, and whether the object has secret fields
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

from pivot.graph.fates import Fate
from pivot.graph.model import SOURCE
from pivot.objects import meta
from pivot.objects.keys import GroupKind, Key, Obj
from pivot.plan.model import Plan
from pivot.plan.precomputed import Precomputed
from pivot.state.parts import pack, unpack

MANIFEST_VERSION = 1


class Entry(NamedTuple):
    key: Key
    fate: Fate
    uid: str
    version: str = ""
    digest: str = ""
    finalizers: tuple[str, ...] = ()
    owners: tuple[str, ...] = ()
    anchors: tuple[Key, ...] = ()
    copy: Key | None = None
    copy_uid: str = ""
    has_status: bool = False
    has_secret: bool = False


Manifest = dict[Key, Entry]


def build(plan: Plan, precomputed: Precomputed) -> Manifest:
    fates, copies = plan.fates, plan.copies
    graph = fates.graph
    doomed = fates.having(Fate.MOVE, Fate.DROP)

    def entry(key: Key, obj: Obj) -> Entry:
        fate = fates.of[key]
        if fate is Fate.STAY:
            return Entry(key, fate, meta.uid(obj))
        copy = copies.mapping.key(key) if key in fates.carried else None
        summary = precomputed.summary(obj)
        return Entry(
            key,
            fate,
            meta.uid(obj),
            meta.version(obj),
            summary.digest,
            summary.finalizers,
            summary.owners,
            tuple(sorted(fates.anchors.get(key, ()))),
            copy,
            meta.uid(copies.target[copy]) if copy else "",
            bool(copy and copies.target[copy].get("status")),
            summary.has_secret,
        )

    # Parts that stay are listed too, to tell them from those that appear later.
    keys = {*fates.carried, *doomed, *graph.heads(doomed)}
    return {key: entry(key, graph.objects[key]) for key in sorted(keys)}


def kinds_of(manifest: Manifest, role: str) -> set[GroupKind]:
    carried = (entry for entry in manifest.values() if entry.copy)
    return {
        (entry.key if role == SOURCE else entry.copy or entry.key).group_kind for entry in carried
    }


def encode(manifest: Manifest) -> list[bytes]:
    return pack({"version": MANIFEST_VERSION, "entries": list(manifest.values())})


def decode(parts: Iterable[bytes]) -> Manifest:
    """Raises ValueError if the parts are not a whole manifest of a known version."""
    document = unpack(parts)
    try:
        if document["version"] == MANIFEST_VERSION:
            return _from_rows(document["entries"])
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError("it is damaged") from error
    raise ValueError(f"it has format {document['version']}, which needs a newer pivot")


def _from_rows(rows: Iterable[list[Any]]) -> Manifest:
    entries = (Entry(*row) for row in rows)
    return {
        Key(*entry.key): entry._replace(
            key=Key(*entry.key),
            fate=Fate(entry.fate),
            finalizers=tuple(entry.finalizers),
            owners=tuple(entry.owners),
            anchors=tuple(Key(*anchor) for anchor in entry.anchors),
            copy=Key(*entry.copy) if entry.copy else None,
        )
        for entry in entries
    }
