"""The one file of a directory that is pivot's own: who wrote what, and what clusterctl needed.

clusterctl parses it, and never restores it, since it has no owner and no move label. An annotation
on each object would instead stay on whatever clusterctl restores, and go stale there.
"""

from collections.abc import Iterable, Iterator, Mapping, Set
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from pivot.errors import UsageError
from pivot.objects import meta, paths
from pivot.objects.keys import Key, Obj, key_of

INDEX = Key("pivot.internal", "BackupIndex", "", "pivot")
_API_VERSION = f"{INDEX.group}/v1"


@dataclass(frozen=True, slots=True, kw_only=True)
class Source:
    """The cluster that the files came from. What the directory does not say is empty."""

    server: str = ""
    # Of its kube-system namespace.
    uid: str = ""
    # Its CA as PEM text, and the name that its certificate is checked against.
    authority: str = ""
    server_name: str = ""
    # When it was read.
    written_at: datetime | None = None
    # What the provider files said that it was read with.
    providers: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Part:
    """The objects that one selection has in the directory."""

    selection: Obj
    source: Source
    keys: frozenset[Key]


def index_of(written: Mapping[Key, Obj], plain: Mapping[Key, Obj], source: Source) -> Obj:
    changed = [
        {"object": list(key), "resourceVersion": meta.version(obj), "was": was}
        for key, obj in sorted(plain.items())
        if (was := list(_earlier_values(obj, written[key], ())))
    ]
    return {
        "apiVersion": _API_VERSION,
        "kind": INDEX.kind,
        # clusterctl tells objects apart by UID.
        "metadata": {"name": INDEX.name, "uid": "pivot-backup-index"},
        **_source_fields(source),
        "changed": changed,
    }


def parts_in(index: Obj | None) -> list[Part]:
    with _reading(index):
        return [
            Part(each["selection"], _source(each), frozenset(Key(*key) for key in each["objects"]))
            for each in (index or {}).get("parts", ())
        ]


def with_parts(index: Obj, parts: Iterable[Part], earlier: Obj | None, kept: Set[Key]) -> Obj:
    """Adds the parts, and what the earlier index says of the objects that are kept."""
    with _reading(earlier):
        changed = [e for e in (earlier["changed"] if earlier else ()) if Key(*e["object"]) in kept]
    return index | {
        "changed": [*index["changed"], *changed],
        "parts": [
            {
                "selection": part.selection,
                **_source_fields(part.source),
                "objects": [list(key) for key in sorted(part.keys)],
            }
            for part in parts
        ],
    }


def sources_of(objects: Iterable[Obj]) -> dict[Key, Source]:
    """Where each object was last written from. Selections may come from different clusters."""
    index = next((obj for obj in objects if key_of(obj) == INDEX), None)
    return {key: part.source for part in parts_in(index) for key in part.keys}


def as_they_were(objects: Iterable[Obj]) -> tuple[dict[Key, Obj], Source]:
    """The objects without the index and its changes, and the cluster of the latest write."""
    found = {key_of(obj): obj for obj in objects}
    index = found.pop(INDEX, None)
    if index is None:
        return found, Source()
    with _reading(index):
        for entry in index["changed"]:
            key = Key(*entry["object"])
            # Another version means that clusterctl has since written over the file.
            if key in found and meta.version(found[key]) in ("", entry["resourceVersion"]):
                found[key] = _put_back(found[key], entry["was"])
                if key_of(found[key]) != key:
                    raise ValueError(key)
        return found, _source(index)


@contextmanager
def _reading(index: Obj | None) -> Iterator[None]:
    try:
        if index and index["apiVersion"] != _API_VERSION:
            raise ValueError(index["apiVersion"])
        yield
    except (KeyError, IndexError, TypeError, ValueError, AttributeError):
        raise UsageError(
            f"The directory's {INDEX.kind} file is damaged, or from a newer pivot.",
            "Upgrade pivot, or remove the file; the Clusters are then restored paused.",
        ) from None


def _source_fields(source: Source) -> Obj:
    return {
        "source": source.server,
        "sourceUid": source.uid,
        "sourceAuthority": source.authority,
        "sourceServerName": source.server_name,
        "writtenAt": source.written_at.isoformat() if source.written_at else "",
        "providers": list(source.providers),
    }


def _source(fields: Obj) -> Source:
    when = fields.get("writtenAt")
    return Source(
        server=str(fields["source"]),
        uid=str(fields.get("sourceUid", "")),
        authority=str(fields.get("sourceAuthority", "")),
        server_name=str(fields.get("sourceServerName", "")),
        written_at=datetime.fromisoformat(when).astimezone(UTC) if when else None,
        providers=tuple(map(str, fields.get("providers", ()))),
    )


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
