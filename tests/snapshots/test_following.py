"""`restore --follow`, where the store or the key is awkward."""

import os
import signal
import subprocess

import orjson
import pytest

from pivot.sandbox.api import wait_for
from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.seeding import seed
from tests.snapshots.samples import put
from tests.support.commands import PIVOT, pivot
from tests.support.standbys import Sites


@pytest.mark.thorough
def test_a_damaged_snapshot_is_reported_once_and_a_piped_key_lasts(
    planes, namespace, tmp_path, store
):
    seed(planes.source, metal3_fleet(namespace, 0, 0, 1))
    sites, out, err = Sites(*planes, namespace), tmp_path / "out", tmp_path / "err"

    def take():
        sites.snapshot(tmp_path)
        return pivot("snapshots", "list", "--store", store, "-o", "json").json["snapshots"][-1]

    def await_restore(snapshot):
        wait_for(lambda: snapshot["id"] in out.read_text() or process.poll(), "a restore")

    good, damaged = take(), take()
    os.truncate(store / damaged["file"], 100)
    command = [*PIVOT, "restore", "--follow", "--interval=0.1s", "--store", store, "-i", "-"]
    with out.open("w") as stdout, err.open("w") as stderr:
        process = subprocess.Popen(
            [*command, *sites.alone], stdin=subprocess.PIPE, stdout=stdout, stderr=stderr
        )
    try:
        with process.stdin:
            process.stdin.write((tmp_path / "key.txt").read_bytes())
        wait_for(lambda: "is damaged" in err.read_text(), "the report")
        assert f"next good one is {good['id']}" in err.read_text()
        later = []
        for _ in range(2):
            later.append(take())
            await_restore(later[-1])
    finally:
        process.send_signal(signal.SIGINT)
        code = process.wait(60)

    assert code == 0 and err.read_text().count("is damaged") == 1
    assert "Trying again" not in err.read_text()
    rounds = [orjson.loads(line) for line in out.read_text().splitlines()]
    assert [each["snapshot"]["id"] for each in rounds] == [each["id"] for each in later]


def test_one_snapshot_cannot_be_followed(planes, namespace, store, key):
    flags = ("--store", store, "-i", key.file, "--snapshot", put(store, key).id)
    refusal = pivot("restore", "--follow", *Sites(*planes, namespace).alone, *flags).expect(2)
    assert "--snapshot prod" in refusal.err
