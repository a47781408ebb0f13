"""The format: what goes in comes out, with or without pivot, and nothing else is accepted."""

import hashlib
import io
import random
import resource
import shutil
import subprocess
import tarfile
import tracemalloc
from pathlib import Path

import orjson
import pytest
import zstandard

from pivot.errors import RefusedError
from pivot.snapshots.browsing import load
from pivot.snapshots.store import archive, keys, tarball
from pivot.snapshots.store.failures import DamagedError
from tests.snapshots.samples import put, sample
from tests.support.commands import finish, pivot, start

FIXTURES = Path(__file__).parent / "fixtures"


def members():
    plain = zstandard.ZstdDecompressor().decompressobj().decompress(archive.pack(sample()))
    with tarfile.open(fileobj=io.BytesIO(plain)) as tar:
        return {each.name: tar.extractfile(each).read() for each in tar}


def repacked(files=(), **changes):
    """With a manifest that vouches for the files."""
    found = members() | dict(files)
    manifest = orjson.loads(found.pop(archive.MANIFEST))
    manifest["files"] = {
        name: {"bytes": len(data), "sha256": hashlib.sha256(data).hexdigest()}
        for name, data in found.items()
    }
    return tarball.pack({archive.MANIFEST: orjson.dumps(manifest | changes), **found}, 0)


def header(name, size=0, kind=tarfile.REGTYPE):
    info = tarfile.TarInfo(name)
    info.size, info.type = size, kind
    return info.tobuf(tarfile.USTAR_FORMAT)


def test_a_snapshot_comes_back_equal():
    snapshot = sample(source_authority="-----BEGIN CERTIFICATE-----\n")
    assert archive.unpack(archive.pack(snapshot)) == snapshot


def test_a_later_writer_may_add_files_and_fields():
    assert archive.unpack(repacked({"notes.txt": b"x"}, comment="y")) == sample()


async def test_the_version_1_fixture_still_loads():
    snapshot = await load(str(FIXTURES), [str(FIXTURES / "throwaway-test-key.txt")])
    assert snapshot.id.startswith("version-1-")
    assert (len(snapshot.objects), snapshot.consistency) == (23, "exact")
    assert sorted(key.name for key in snapshot.epochs) == ["cluster-0", "spare-0"]
    host = next(
        obj
        for obj in snapshot.objects
        if obj["metadata"]["name"] == "cluster-0-host-0" and obj["kind"] == "BareMetalHost"
    )
    assert host["status"]["provisioning"]["state"] == "provisioned"
    assert "baremetalhosts.metal3.io" in {crd["metadata"]["name"] for crd in snapshot.crds}


@pytest.mark.skipif(not all(map(shutil.which, ("age", "zstd"))), reason="needs age and zstd")
def test_age_zstd_and_tar_open_it_and_can_close_it_again(store, key, tmp_path):
    def shell(script, *arguments):
        subprocess.run(
            ["bash", "-eo", "pipefail", "-c", script, "-", *arguments], cwd=tmp_path, check=True
        )

    shell('age -d -i "$1" "$2" | zstd -d | tar x', key.file, store / put(store, key).name)
    lines = (tmp_path / "objects.jsonl").read_bytes().splitlines()
    assert list(map(orjson.loads, lines)) == sample().objects
    assert (tmp_path / "objects.jsonl").stat().st_mode & 0o077 == 0

    shell('tar c --format=ustar manifest.json *.jsonl | zstd | age -r "$1" > mine', key.public)
    shown = pivot("snapshots", "show", "--store", tmp_path / "mine", "-i", key.file, "-o", "json")
    assert shown.expect(0).json["id"] == sample().id


def test_no_truncation_or_flipped_bit_gives_other_content(key):
    rng, expected = random.Random(1), sample()
    plain = archive.pack(expected)
    sealed = keys.encrypt(plain, [key.identity.to_public()])
    for whole, unpack in (
        (plain, archive.unpack),
        (sealed, lambda data: archive.unpack(keys.decrypt(data, [key.identity], "It"))),
    ):
        for cut in (*range(1, 9), *rng.sample(range(1, len(whole)), 60)):
            with pytest.raises(RefusedError):
                unpack(whole[:-cut])
        with pytest.raises(RefusedError):
            unpack(whole + b"\0")
        for _ in range(150):
            flipped = bytearray(whole)
            flipped[rng.randrange(len(whole))] ^= 1 << rng.randrange(8)
            try:
                found = unpack(bytes(flipped))
            except RefusedError:
                continue
            # A zstd frame has a few bits that mean nothing.
            assert whole is plain and found == expected


@pytest.mark.parametrize(
    ("stream", "cause"),
    [
        (header("manifest.json", 2**31), "limit of 1024 MiB"),
        (header("manifest.json", 2**26), "limit of 32 MiB"),
        (header("manifest.json", 0, tarfile.SYMTYPE), "not a regular file"),
        (header("manifest.json", 2**30, tarfile.XHDTYPE), "not a regular file"),
        (header("manifest.json", 2**30, tarfile.GNUTYPE_LONGNAME), "not a regular file"),
        (header("../manifest.json"), "does not begin with manifest.json"),
        (b"", "data follows its last member"),
        (b"text" * 200, "no valid tar"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bomb_or_an_odd_member_is_refused_unexpanded(stream, cause):
    compressor = zstandard.ZstdCompressor(level=1).compressobj()
    parts = [compressor.compress(stream), *(compressor.compress(bytes(2**20)) for _ in range(128))]
    bomb = b"".join([*parts, compressor.flush()])
    tracemalloc.start()
    try:
        with pytest.raises(DamagedError, match=cause):
            archive.unpack(bomb)
        assert tracemalloc.get_traced_memory()[1] < 64 * 2**20
    finally:
        tracemalloc.stop()


def test_members_must_be_those_of_the_manifest():
    found = members()
    altered = found[archive.OBJECTS].replace(b"provisioned", b"provisionee")
    for files, cause in (
        (found | {archive.OBJECTS: altered}, "does not match its checksum"),
        (found | {"../../escape": b""}, "does not announce"),
        ({name: data for name, data in found.items() if name != archive.CRDS}, "missing"),
    ):
        with pytest.raises(DamagedError, match=cause):
            archive.unpack(tarball.pack(files, 0))


def test_content_is_checked_even_where_the_checksums_agree():
    line = members()[archive.OBJECTS].splitlines(keepends=True)[0]
    for packed, cause in (
        (repacked({f"extra-{n}": b"" for n in range(20)}), "limit of 16 members"),
        (repacked({archive.OBJECTS: b"\n" * 1_000_001}), "limit of 1,000,000 objects"),
        (repacked({archive.OBJECTS: b" " * 2**23 + line}), "within 8 MiB"),
        (repacked({archive.OBJECTS: line * 2}), "line 2 of objects.jsonl repeats"),
        (repacked({archive.OBJECTS: b"[" * 5000 + b"\n"}), "not a JSON object"),
        (repacked({archive.OBJECTS: b'{"kind":"Secret"}\n'}), "apiVersion is missing"),
        (repacked({archive.OBJECTS: b""}), "no objects"),
        (repacked(version=2), "format version 2"),
    ):
        with pytest.raises(RefusedError, match=cause):
            archive.unpack(packed)


@pytest.mark.parametrize("wrong", [None, True, "text", [1], {"a": []}])
def test_a_malformed_manifest_is_refused(wrong):
    for name in ("format", "version", "files", *archive.describe(sample())):
        with pytest.raises(DamagedError):
            manifest = orjson.loads(members()[archive.MANIFEST]) | {name: wrong}
            archive.unpack(tarball.pack(members() | {archive.MANIFEST: orjson.dumps(manifest)}, 0))


@pytest.mark.parametrize(
    "name", ["namespaces", "clusters", "selector", "spares", "include", "exclude", "providers"]
)
def test_verify_fails_a_selection_that_a_restore_cannot_use(tmp_path, name):
    whole = sample().selection
    wrong = [whole | {name: value} for value in (None, 1, [1], "a in (", [""])]
    missing = [{key: value for key, value in whole.items() if key != name}] * (name in whole)
    for selection in (*missing, *wrong):
        (tmp_path / "archive").write_bytes(repacked(selection=selection))
        assert name in pivot("snapshots", "verify", "--store", tmp_path / "archive").expect(3).err


def test_the_other_members_hold_only_their_own_kind():
    line = members()[archive.OBJECTS].splitlines(keepends=True)[0]
    for name in (archive.NAMESPACES, archive.CRDS):
        with pytest.raises(DamagedError, match="another kind"):
            archive.unpack(repacked({name: line}))


def with_large_member(name, lines):
    """An archive of which one member is never in memory whole. `lines` gives its content."""
    small, digest, size = members(), hashlib.sha256(), 0
    for line in lines():
        digest.update(line)
        size += len(line)
    manifest = orjson.loads(small.pop(archive.MANIFEST))
    manifest["files"][name] = {"bytes": size, "sha256": digest.hexdigest()}
    small.pop(name, None)
    packed = io.BytesIO()
    with zstandard.ZstdCompressor(level=1).stream_writer(packed, closefd=False) as stream:
        for each, data in {archive.MANIFEST: orjson.dumps(manifest), **small}.items():
            stream.write(header(each, len(data)) + data + bytes(-len(data) % 512))
        stream.write(header(name, size))
        for line in lines():
            stream.write(line)
        stream.write(bytes(-size % 512 + 1024))
    return packed.getvalue()


def test_a_member_is_never_in_memory_whole():
    packed = with_large_member("notes", lambda: [bytes(2**20)] * 128)
    tracemalloc.start()
    try:
        assert archive.unpack(packed) == sample()
        assert tracemalloc.get_traced_memory()[1] < 64 * 2**20
    finally:
        tracemalloc.stop()


@pytest.mark.thorough
@pytest.mark.parametrize(("count", "width"), [(1000, 2**20), (900_000, 1000)])
def test_objects_that_do_not_fit_in_memory_are_refused(tmp_path, count, width):
    def lines():
        start = b'{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"n%d"},"data":{"a":"'
        return (start % number + b"x" * width + b'"}}\n' for number in range(count))

    (tmp_path / "archive").write_bytes(with_large_member(archive.OBJECTS, lines))
    process = start(
        *("snapshots", "verify", "--store", tmp_path / "archive"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30)),
    )
    assert "more memory" in finish(process).expect(3).err
