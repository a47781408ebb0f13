"""Listing, loading, comparing and pruning, in a directory."""

import os
import random
import signal
import subprocess
import sys
from datetime import timedelta

import pytest

from pivot.api.destination import Retention
from pivot.errors import RefusedError, UsageError
from pivot.sandbox.fleet import SECRET_MARKER_BASE64
from pivot.snapshots.browsing import load
from pivot.snapshots.store.names import Entry
from pivot.snapshots.store.retention import expired
from pivot.snapshots.store.snapshot_store import SnapshotStore
from tests.snapshots.samples import NOW, Keypair, put, sample
from tests.support.commands import pivot


def snapshots(command, store, *flags, code=0):
    return pivot("snapshots", command, "--store", store, *flags, "-o", "json").expect(code).json


def ids(store):
    return [each["id"] for each in snapshots("list", store)["snapshots"]]


async def newest_id(store, fleet=""):
    return next((entry.id for entry in reversed(SnapshotStore(store).of_one_fleet(fleet))), None)


def truncate(store, entry):
    os.truncate(store / entry.name, entry.size - 1)


async def test_the_newest_is_loaded_and_a_damaged_one_is_not_passed_over(store, key):
    assert await newest_id(str(store)) is None
    oldest, middle, newest = (put(store, key, days_ago=days) for days in (2, 1, 0))
    assert await load(str(store), [str(key.file)]) == sample()
    truncate(store, newest)
    truncate(store, middle)
    assert await newest_id(str(store)) == newest.id
    with pytest.raises(RefusedError, match=f"{newest.id} is damaged.*next good one is {oldest.id}"):
        await load(str(store), [str(key.file)])
    assert (await load(str(store), [str(key.file)], oldest.id)).id == oldest.id


async def test_keys_and_encryption_must_agree(store, key, tmp_path):
    put(store, key, days_ago=1)
    with pytest.raises(RefusedError, match="not encrypted to any of the given identities"):
        await load(str(store), [str(Keypair(tmp_path / "other").file)])
    with pytest.raises(UsageError, match="--identity"):
        await load(str(store), [])
    plain = put(store, None)
    assert (await load(str(store), [])).id == plain.id
    for name in (plain.name, f"{plain.name}.age"):
        next(store.glob(f"{plain.id}*")).rename(store / name)
        with pytest.raises(RefusedError, match="not encrypted, although an identity was given"):
            await load(str(store), [str(key.file)])


async def test_an_archive_loads_alone_but_cannot_pose_as_a_newer_one(store, key, tmp_path):
    old = put(store, key, days_ago=5)
    posing = (store / old.name).rename(store / old.name.replace(old.id, sample().id))
    with pytest.raises(RefusedError, match="under another name"):
        await load(str(store), [str(key.file)])
    alone = posing.rename(tmp_path / "from a USB stick")
    assert await load(str(alone), [str(key.file)]) == sample(days_ago=5)


async def test_an_oversized_archive_is_not_read(store, key):
    os.truncate(store / put(store, key).name, 2**40)
    with pytest.raises(RefusedError, match="limit of 256 MiB"):
        await load(str(store), [str(key.file)])


async def test_newest_means_nothing_across_fleets(store, key):
    ours, theirs = put(store, key, "prod", 1), put(store, key, "prod-2")
    with pytest.raises(UsageError, match=rf"{ours.id} \(fleet on https"):
        await load(str(store), [str(key.file)])
    with pytest.raises(UsageError, match="2 fleets"):
        await newest_id(str(store))
    assert (await load(str(store), [str(key.file)], "prod")).id == ours.id
    assert await newest_id(str(store), "prod-2") == theirs.id


def test_pruning_keeps_to_its_fleet_and_spares_the_last_good_one(store, key):
    theirs = [put(store, key, "prod-2", days).id for days in (9, 8)]
    oldest, good, damaged = (put(store, key, "prod", days) for days in (7, 6, 5))
    truncate(store, damaged)
    (store / "notes.txt").touch()
    before = ids(store)

    snapshots("prune", store, "--keep", 1, code=2)
    snapshots("prune", store, "--fleet", "prod", code=2)
    rehearsal = snapshots("prune", store, "--fleet", "prod", "--keep", 1, "--dry-run")
    assert (rehearsal["removed"], ids(store)) == ([oldest.id], before)
    verdicts = snapshots("verify", store, code=3)["snapshots"]
    assert [each["id"] for each in verdicts if each["problem"]] == [damaged.id]

    snapshots("prune", store, "--fleet", "prod", "--keep-for", "1d")
    assert ids(store) == [*theirs, oldest.id, good.id]
    snapshots("prune", store, "--all-fleets", "--keep", 1)
    assert ids(store) == [theirs[1], good.id]
    assert (store / "notes.txt").exists()
    assert snapshots("verify", store, "-i", key.file)["good"]


def test_retention_removes_all_that_is_past_a_limit_but_the_newest_good_ones():
    rng = random.Random(6)
    for _ in range(500):
        days = sorted(rng.sample(range(30), rng.randrange(8)))
        entries = [Entry(NOW - timedelta(days=age), "prod", "", True, 1) for age in days]
        good = [entry for entry in entries if rng.random() < 0.5]
        keep, limit = rng.randint(1, 6), rng.randint(1, 30)
        removed = expired(Retention(keep, limit * 86400), entries, NOW, good.__contains__)
        within = [e for e, age in zip(entries[:keep], days, strict=False) if age <= limit]
        few = set(good[:3]) & set(entries[:keep])
        assert set(entries) - set(removed) == ({*within, *few, good[0]} if good else set(entries))


def test_a_new_id_sorts_last_although_a_clock_was_ahead(store, key):
    ahead = put(store, key, days_ago=-3)
    assert SnapshotStore(str(store)).next_time("prod", NOW) > ahead.time
    assert SnapshotStore(str(store)).next_time("other", NOW) == NOW


def test_a_diff_names_changes_and_masks_secrets(store, key):
    old, objects = put(store, key, days_ago=1), sample().objects
    by_name = {(obj["kind"], obj["metadata"]["name"]): obj for obj in objects}
    by_name["Secret", "cluster-0-ca"]["data"] |= {
        "tls.key": SECRET_MARKER_BASE64,
        "new": "c2VjcmV0",
    }
    by_name["Cluster", "cluster-0"]["metadata"]["labels"] = {"tier": "\x1b[2Jgold"}
    by_name["IPPool", "cluster-0-pool"]["metadata"]["resourceVersion"] = "99"
    by_name["Secret", "cluster-0-kubeconfig"]["metadata"]["name"] = "renamed"
    new = put(store, key, objects=objects)

    found = snapshots("diff", store, "-i", key.file)
    assert (found["old"], found["new"]) == (old.id, new.id)
    assert {each["object"]["name"]: each["change"] for each in found["changes"]} == {
        "cluster-0": "changed",
        "cluster-0-ca": "changed",
        "cluster-0-kubeconfig": "removed",
        "renamed": "added",
    }
    text = (
        pivot("snapshots", "diff", old.id, new.id, "--store", store, "-i", key.file).expect(0).out
    )
    assert "data[tls.key]: was ***, now ***" in text and "gold" in text
    assert "c2VjcmV0" not in text and "\x1b" not in text


@pytest.mark.parametrize("killed", [False, True])
def test_a_full_disk_or_a_kill_leaves_no_snapshot_and_no_plaintext(store, key, killed):
    earlier = put(store, key, days_ago=1)
    # The kernel fails the write that passes the limit, or ends the process in the middle of it.
    script = f"""
import pathlib, resource, signal, sys
from tests.snapshots.samples import Keypair, put
key = Keypair(pathlib.Path(sys.argv[1] + ".key"))
signal.signal(signal.SIGXFSZ, signal.{"SIG_DFL" if killed else "SIG_IGN"})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
put(sys.argv[1], key)
"""
    ended = subprocess.run([sys.executable, "-B", "-c", script, store], capture_output=True)
    if killed:
        assert ended.returncode == -signal.SIGXFSZ
    else:
        assert b"StoreError: Cannot write" in ended.stderr
    assert ids(store) == [earlier.id]
    drafts = list(store.glob(".*.tmp"))
    assert [draft.read_bytes()[:14] for draft in drafts] == [b"age-encryption"] * killed

    foreign = store / ".somebody-elses.tmp"
    foreign.touch()
    for path in (*drafts, foreign):
        os.utime(path, (0, 0))
    put(store, key)
    assert list(store.glob(".*.tmp")) == [foreign]


@pytest.mark.parametrize("location", ["", "gs://bucket", "s3:/bucket", "file://host/path"])
def test_a_store_that_is_none_is_refused(location):
    snapshots("list", location, code=2)
