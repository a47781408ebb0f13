"""Version 1 of the archive: a manifest, then the objects.

It is a ustar stream in one zstd frame, and manifest.json comes first. That has:

    format, version  "pivot-snapshot" and 1
    writtenBy        pivot's version
    id, takenAt      the id, and when the source was read
    source           server, and the uid of kube-system or ""; maybe authority and serverName
    selection        namespaces, clusters, selector, spares, include and exclude; maybe providers,
                     the text of the provider files, and unread, the kinds that could not be listed
    consistency      "exact" if all was read at one resourceVersion, else "settled"
    providers        each with name, namespace, type and version
    unsettled        each with object and reason
    epochs           each with object and epoch, where 0 means never handed over
    selfHosted       the Clusters on whose machines the source runs
    files            bytes and sha256 of each other member

A reader ignores unknown fields, and checks and skips unknown members that `files` lists.
"""

import hashlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, TypeVar, get_args

import orjson

from pivot import __version__
from pivot.errors import RefusedError, UsageError
from pivot.files.limits import MIB
from pivot.objects import resources
from pivot.objects.keys import NAMESPACE, GroupKind, Key, Obj, key_of
from pivot.objects.patterns import Pattern
from pivot.objects.selectors import parse_selector
from pivot.objects.shape import find_flaw
from pivot.snapshots.model import Consistency, Snapshot
from pivot.snapshots.store import names, tarball
from pivot.snapshots.store.failures import DamagedError

T = TypeVar("T")

FORMAT = "pivot-snapshot"
VERSION = 1
MAX_MANIFEST_BYTES = 32 * MIB
MAX_OBJECTS = 1_000_000
MAX_OBJECT_BYTES = 8 * MIB
_PARSER_BYTES_PER_BYTE = 16

MANIFEST = "manifest.json"
OBJECTS, NAMESPACES, CRDS = "objects.jsonl", "namespaces.jsonl", "crds.jsonl"
_KINDS = {
    OBJECTS: None,
    NAMESPACES: NAMESPACE,
    CRDS: GroupKind(resources.CRDS.group, resources.CRDS.kind),
}


def pack(snapshot: Snapshot) -> bytes:
    """The archive before encryption."""
    files = {
        OBJECTS: _lines(snapshot.objects),
        NAMESPACES: _lines(snapshot.namespaces),
        CRDS: _lines(snapshot.crds),
    }
    described = describe(snapshot)
    manifest = {
        "format": FORMAT,
        "version": VERSION,
        "writtenBy": f"pivot {__version__}",
        **described,
        "source": described["source"]
        | {"authority": snapshot.source_authority, "serverName": snapshot.source_server_name},
        "files": {
            name: {"bytes": len(content), "sha256": hashlib.sha256(content).hexdigest()}
            for name, content in files.items()
        },
    }
    encoded = orjson.dumps(manifest, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)
    return tarball.pack({MANIFEST: encoded, **files}, int(snapshot.taken_at.timestamp()))


def describe(snapshot: Snapshot) -> Obj:
    """All but the objects. It holds no secret content."""
    return {
        "id": snapshot.id,
        "takenAt": names.timestamp(snapshot.taken_at),
        "source": {"uid": snapshot.source_uid, "server": snapshot.source_server},
        "selection": snapshot.selection,
        "consistency": snapshot.consistency,
        "providers": list(snapshot.providers),
        "unsettled": [
            {"object": key.to_json(), "reason": reason}
            for key, reason in sorted(snapshot.unsettled.items())
        ],
        "epochs": [
            {"object": key.to_json(), "epoch": number}
            for key, number in sorted(snapshot.epochs.items())
        ],
        "selfHosted": [key.to_json() for key in snapshot.self_hosted],
    }


def unpack(packed: bytes) -> Snapshot:
    """Nothing is unpacked that the manifest does not announce, with that very size."""
    # The refusal comes after the handler, by when the objects are freed.
    with suppress(MemoryError):
        return _unpack(packed)
    raise RefusedError(
        "The snapshot's objects need more memory than this process may have.",
        "Raise its memory limit, or use a larger machine.",
    )


def heading(packed: bytes) -> bytes:
    """Equal for snapshots of the same Clusters and spares in one place. Unpacks no object."""
    reader = tarball.Reader(packed)
    manifest = _manifest(reader, reader.members())
    return orjson.dumps([str(manifest.get(name)) for name in ("source", "selection", "epochs")])


def _unpack(packed: bytes) -> Snapshot:
    reader = tarball.Reader(packed)
    members = reader.members()
    manifest = _manifest(reader, members)
    announced = _field(manifest, "files", dict)
    found: dict[str, list[Obj]] = {}
    for name, size in members:
        if name not in announced or size != _field(announced[name], "bytes", int):
            raise DamagedError("it has a member that its manifest does not announce")
        pieces = _verified(reader.pieces(size), _field(announced[name], "sha256", str))
        # A later writer may add files without raising the version.
        found[name] = _objects(pieces, name) if name in _KINDS else []
        deque(pieces, maxlen=0)
    if {*announced, OBJECTS, NAMESPACES, CRDS} - found.keys():
        raise DamagedError("a member is missing")
    if not found[OBJECTS]:
        raise DamagedError("it holds no objects")
    return _snapshot(manifest, found)


def _lines(objects: Sequence[Obj]) -> bytes:
    try:
        return b"".join(orjson.dumps(obj, option=orjson.OPT_APPEND_NEWLINE) for obj in objects)
    except orjson.JSONEncodeError:
        raise DamagedError("an object is nested more than 254 levels deep") from None


def _manifest(reader: tarball.Reader, members: Iterator[tuple[str, int]]) -> Obj:
    name, size = next(members, ("", 0))
    if name != MANIFEST:
        raise DamagedError(f"it does not begin with {MANIFEST}")
    if size > MAX_MANIFEST_BYTES:
        raise DamagedError(f"its manifest is over the limit of {MAX_MANIFEST_BYTES // MIB} MiB")
    manifest = _json(bytearray().join(reader.pieces(size)), MANIFEST)
    if manifest.get("format") != FORMAT:
        raise DamagedError("its manifest is not that of a pivot snapshot")
    if (version := _field(manifest, "version", int)) != VERSION:
        raise RefusedError(
            f"The archive has format version {version}, and this pivot reads version {VERSION}.",
            "Upgrade pivot.",
        )
    return manifest


def _verified(pieces: Iterable[bytearray], sha256: str) -> Iterator[bytearray]:
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
        yield piece
    if digest.hexdigest() != sha256:
        raise DamagedError("a member does not match its checksum in the manifest")


def _objects(pieces: Iterable[bytearray], name: str) -> list[Obj]:
    objects: dict[Key, Obj] = {}
    for number, line in enumerate(_split(pieces, name), 1):
        place = f"line {number} of {name}"
        obj = _json(line, place)
        if flaw := find_flaw(obj):
            raise DamagedError(f"on {place}, {flaw.cause.rstrip('.')}")
        key = key_of(obj)
        if _KINDS[name] not in (None, key.group_kind):
            raise DamagedError(f"{place} is an object of another kind")
        if objects.setdefault(key, obj) is not obj:
            raise DamagedError(f"{place} repeats an object")
    return list(objects.values())


def _split(pieces: Iterable[bytearray], name: str) -> Iterator[bytearray]:
    count, rest = 0, bytearray()
    unended = DamagedError(f"a line of {name} does not end within {MAX_OBJECT_BYTES // MIB} MiB")
    for piece in pieces:
        if (count := count + piece.count(b"\n")) > MAX_OBJECTS:
            raise DamagedError(f"{name} has more than the limit of {MAX_OBJECTS:,} objects")
        *lines, rest = (rest + piece).split(b"\n")
        if max(map(len, (*lines, rest))) > MAX_OBJECT_BYTES:
            raise unended
        yield from lines
    if rest:
        raise unended


def _json(content: bytearray, place: str) -> Obj:
    try:
        value = orjson.loads(content)
    except orjson.JSONDecodeError:
        # orjson says this of a failed allocation too. Then this one fails, with a MemoryError.
        bytes(_PARSER_BYTES_PER_BYTE * len(content))
        value = None
    if not isinstance(value, dict):
        raise DamagedError(f"{place} is not a JSON object")
    return value


def _snapshot(manifest: Obj, found: dict[str, list[Obj]]) -> Snapshot:
    source = {"authority": "", "serverName": ""} | _field(manifest, "source", dict)
    selection = _field(manifest, "selection", dict)
    if names.parse_id(_field(manifest, "id", str)) is None:
        raise _malformed("id")
    if manifest.get("consistency") not in get_args(Consistency):
        raise _malformed("consistency")
    _check_selection(selection)
    if any(number < 0 for number in _by_object(manifest, "epochs", "epoch", int).values()):
        raise _malformed("epoch")
    return Snapshot(
        id=manifest["id"],
        taken_at=_time(_field(manifest, "takenAt", str)),
        source_uid=_field(source, "uid", str),
        source_server=_field(source, "server", str),
        source_authority=_field(source, "authority", str),
        source_server_name=_field(source, "serverName", str),
        selection=selection,
        objects=found[OBJECTS],
        namespaces=found[NAMESPACES],
        crds=found[CRDS],
        providers=[
            {name: _field(each, name, str) for name in ("name", "namespace", "type", "version")}
            for each in _field(manifest, "providers", list)
        ],
        unsettled=_by_object(manifest, "unsettled", "reason", str),
        epochs=_by_object(manifest, "epochs", "epoch", int),
        self_hosted=[_key(each) for each in _field(manifest, "selfHosted", list)],
        consistency=manifest["consistency"],
    )


def _check_selection(selection: Obj) -> None:
    """All that a restore takes from it."""
    if not isinstance(selection.get("spares"), bool):
        raise _malformed("spares")
    _check_parses("selector", parse_selector, [_field(selection, "selector", str)])
    for name in ("namespaces", "clusters", "include", "exclude", "providers"):
        texts = _field({"providers": []} | selection, name, list)
        if not all(isinstance(text, str) and text for text in texts):
            raise _malformed(name)
        if name in ("include", "exclude"):
            _check_parses(name, Pattern.parse, texts)
    for kind in _field({"unread": []} | selection, "unread", list):
        if not (isinstance(kind, list) and list(map(type, kind)) == [str, str]):
            raise _malformed("unread")


def _check_parses(name: str, parse: Callable[[str], object], texts: Iterable[str]) -> None:
    try:
        for text in texts:
            parse(text)
    except UsageError:
        raise _malformed(name) from None


def _by_object(manifest: Obj, name: str, value: str, kind: type[T]) -> dict[Key, T]:
    return {
        _key(_field(each, "object", dict)): _field(each, value, kind)
        for each in _field(manifest, name, list)
    }


def _key(fields: Any) -> Key:
    return Key(*(_field(fields, name, str) for name in Key._fields))


def _time(text: str) -> datetime:
    try:
        if text.endswith("Z") and (time := datetime.fromisoformat(text)).tzinfo:
            return time
    except ValueError:
        pass
    raise _malformed("takenAt")


def _field(fields: Any, name: str, kind: type[T]) -> T:
    value = fields.get(name) if isinstance(fields, dict) else None
    if not isinstance(value, kind) or isinstance(value, bool):
        raise _malformed(name)
    return value


def _malformed(name: str) -> DamagedError:
    return DamagedError(f"`{name}` in its manifest is missing or malformed")
