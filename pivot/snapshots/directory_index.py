"""The one file of a directory that is pivot's own: how to undo what was changed for clusterctl.

clusterctl parses it, and never restores it, since it has no owner and no move label. An annotation
on each object would instead stay on whatever clusterctl restores, and go stale there.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from pivot.errors import UsageError
from pivot.objects import meta, paths
from pivot.objects.keys import Key, Obj, key_of

_KEY = Key("pivot.internal", "BackupIndex", "", "pivot")
_API_VERSION = f"{_KEY.group}/v1"


@dataclass(frozen=True, slots=True, kw_only=True)
class Source:
    """The cluster that the files came from. What the directory does not say is empty."""

    server: str = ""
    # Of its kube-system namespace.
    uid: str = ""
    # Its CA as PEM text, and the name that its certificate is checked against.
    authority: str = ""
    server_name: str = ""


def index_of(written: Mapping[Key, Obj], plain: Mapping[Key, Obj], source: Source) -> Obj:
    changed = [
        {"object": list(key), "resourceVersion": meta.version(obj), "was": was}
        for key, obj in sorted(plain.items())
        if (was := list(_earlier_values(obj, written[key], ())))
    ]
    return {
        "apiVersion": _API_VERSION,
        "kind": _KEY.kind,
        # clusterctl tells objects apart by UID.
        "metadata": {"name": _KEY.name, "uid": "pivot-backup-index"},
        "source": source.server,
        "sourceUid": source.uid,
        "sourceAuthority": source.authority,
        "sourceServerName": source.server_name,
        "changed": changed,
    }


def as_they_were(objects: Iterable[Obj]) -> tuple[dict[Key, Obj], Source]:
    """The objects without the index and its changes, and the cluster that they came from."""
    found = {key_of(obj): obj for obj in objects}
    index = found.pop(_KEY, None)
    if index is None:
        return found, Source()
    try:
        if index["apiVersion"] != _API_VERSION:
            raise ValueError(index["apiVersion"])
        for entry in index["changed"]:
            key = Key(*entry["object"])
            # Another version means that clusterctl has since written over the file.
            if key in found and meta.version(found[key]) in ("", entry["resourceVersion"]):
                found[key] = _put_back(found[key], entry["was"])
                if key_of(found[key]) != key:
                    raise ValueError(key)
        return found, Source(
            server=str(index["source"]),
            uid=str(index.get("sourceUid", "")),
            authority=str(index.get("sourceAuthority", "")),
            server_name=str(index.get("sourceServerName", "")),
        )
    except (KeyError, IndexError, TypeError, ValueError, AttributeError):
        raise UsageError(
            f"The directory's {_KEY.kind} file is damaged, or from a newer pivot.",
            "Upgrade pivot, or remove the file; the Clusters are then restored paused.",
        ) from None


def _earlier_values(before: Any, after: Any, at: tuple[str, ...]) -> Iterator[list[Any]]:
    if before == after:
        return
    if isinstance(before, dict | None) and isinstance(after, dict | None):
        before, after = before or {}, after or {}
        for name in sorted(before.keys() | after.keys()):
            yield from _earlier_values(before.get(name), after.get(name), (*at, name))
    else:
        yield [list(at), before]


def _put_back(obj: Obj, earlier: list[list[Any]]) -> Obj:
    for path, value in earlier:
        obj = paths.put(obj, tuple(path), value)
    return meta.with_metadata(obj, labels=meta.labels(obj), annotations=meta.annotations(obj))
