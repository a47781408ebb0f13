"""Version 1 of the archive: a manifest, then the objects. docs/snapshot-format.md describes it."""

import hashlib
from collections.abc import Sequence
from datetime import datetime
from typing import Any, TypeVar, get_args

import orjson

from pivot import __version__
from pivot.errors import RefusedError
from pivot.files.limits import MIB
from pivot.objects.keys import Key, Obj, key_of
from pivot.objects.shape import find_flaw
from pivot.snapshots import names, tarball
from pivot.snapshots.failures import DamagedError
from pivot.snapshots.model import Consistency, Snapshot

T = TypeVar("T")

FORMAT = "pivot-snapshot"
VERSION = 1
MAX_MANIFEST_BYTES = 32 * MIB
MAX_OBJECTS = 1_000_000
MAX_OBJECT_BYTES = 8 * MIB

MANIFEST = "manifest.json"
OBJECTS, NAMESPACES, CRDS = "objects.jsonl", "namespaces.jsonl", "crds.jsonl"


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
    reader = tarball.Reader(packed)
    members = reader.members()
    name, size = next(members, ("", 0))
    if name != MANIFEST:
        raise DamagedError(f"it does not begin with {MANIFEST}")
    if size > MAX_MANIFEST_BYTES:
        raise DamagedError(f"its manifest is over the limit of {MAX_MANIFEST_BYTES // MIB} MiB")
    manifest = _manifest(reader.content(size))
    announced = _field(manifest, "files", dict)
    found: dict[str, list[Obj]] = {}
    for name, size in members:
        if name not in announced or size != _field(announced[name], "bytes", int):
            raise DamagedError("it has a member that its manifest does not announce")
        content = reader.content(size)
        if hashlib.sha256(content).hexdigest() != _field(announced[name], "sha256", str):
            raise DamagedError("a member does not match its checksum in the manifest")
        # A later writer may add files without raising the version.
        found[name] = _objects(content, name) if name in (OBJECTS, NAMESPACES, CRDS) else []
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


def _manifest(content: bytearray) -> Obj:
    manifest = _json(content, MANIFEST)
    if manifest.get("format") != FORMAT:
        raise DamagedError("its manifest is not that of a pivot snapshot")
    if (version := _field(manifest, "version", int)) != VERSION:
        raise RefusedError(
            f"The archive has format version {version}, and this pivot reads version {VERSION}.",
            "Upgrade pivot.",
        )
    return manifest


def _objects(content: bytearray, name: str) -> list[Obj]:
    if content.count(b"\n") > MAX_OBJECTS:
        raise DamagedError(f"{name} has more than the limit of {MAX_OBJECTS:,} objects")
    objects: dict[Key, Obj] = {}
    start = 0
    while start < len(content):
        place = f"line {len(objects) + 1} of {name}"
        end = content.find(b"\n", start, start + MAX_OBJECT_BYTES + 1)
        if end < 0:
            raise DamagedError(f"{place} does not end within {MAX_OBJECT_BYTES // MIB} MiB")
        obj = _json(content[start:end], place)
        if flaw := find_flaw(obj):
            raise DamagedError(f"on {place}, {flaw.cause.rstrip('.')}")
        if objects.setdefault(key_of(obj), obj) is not obj:
            raise DamagedError(f"{place} repeats an object")
        start = end + 1
    return list(objects.values())


def _json(content: bytearray, place: str) -> Obj:
    try:
        value = orjson.loads(content)
    except orjson.JSONDecodeError:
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
    if not all(type(name) is str for name in _field(selection, "namespaces", list)):
        raise _malformed("namespaces")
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


def _by_object(manifest: Obj, name: str, value: str, kind: type[T]) -> dict[Key, T]:
    return {
        _key(_field(each, "object", dict)): _field(each, value, kind)
        for each in _field(manifest, name, list)
    }


def _key(fields: Any) -> Key:
    return Key(*(_field(fields, name, str) for name in Key._fields))


def _time(text: str) -> datetime:
    try:
        if text.endswith("Z"):
            return datetime.fromisoformat(text)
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
