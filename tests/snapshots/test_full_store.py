"""A store with no room left."""

import errno
import os

import pytest

from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.seeding import seed
from tests.support.commands import pivot


@pytest.fixture
def take(planes, namespace, tmp_path, monkeypatch):
    """Takes a snapshot into a directory that has room for three."""
    seed(planes.source, metal3_fleet(namespace, 0, spares=1))
    fsync = os.fsync

    def run_out(descriptor):
        is_archive = os.fstat(descriptor).st_size > 1000 and any(tmp_path.glob(".pivot-*.tmp"))
        if is_archive and len(archives(tmp_path)) >= 3:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", run_out)
    flags = ["--kubeconfig", planes.source.kubeconfig, "-n", namespace, "--store", tmp_path]

    def take(*more):
        return pivot("snapshot", *flags, "--no-encryption", *more)

    for _ in range(3):
        take().expect(0)
    return take


def archives(folder):
    return sorted(path.name for path in folder.glob("[!.]*.tar.zst"))


def test_expired_snapshots_make_room(take, tmp_path):
    *_, newest = archives(tmp_path)

    taken = take("--keep", 2, "-o", "json").expect(0).json

    assert len(taken["pruned"]) == 2
    assert archives(tmp_path)[0] == newest and taken["id"] in archives(tmp_path)[1]


def test_nothing_that_is_kept_goes_for_a_snapshot_that_is_not_stored(take, tmp_path):
    before = archives(tmp_path)

    told = " ".join(take("--keep", 3).expect(3).err.split())

    assert "No space left" in told and "keep fewer snapshots" in told
    assert archives(tmp_path) == before
