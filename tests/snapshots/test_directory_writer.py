import errno
import itertools
import json
import os
import shutil
import threading

import pytest

from pivot.errors import PivotError, RefusedError, UsageError
from pivot.files import parse_documents
from pivot.snapshots.directory import writer
from pivot.snapshots.directory.layout import CLEARING, PLACING, WRITING, locked_entries
from pivot.snapshots.directory.reader import read_directory
from pivot.snapshots.directory.writer import check_writable


def thing(name, group="x.io", namespace="ns", **fields):
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": f"{group}/v1", "kind": "Thing", "metadata": metadata, **fields}


OLD = [thing(name, spec="old") for name in "abc"]
NEW = [thing(name, spec="new") for name in "bcd"]


def write_directory(path, objects):
    return writer.write_directory(path, lambda _: objects)


def contents(path):
    return {each: each.is_file() and each.read_bytes() for each in path.rglob("*")}


def test_writes_clusterctls_names_and_form(tmp_path):
    objects = [thing("a", namespace=""), thing("b.c", spec="x\ny")]
    write_directory(tmp_path, objects)
    files = sorted(tmp_path.iterdir())
    assert [file.name for file in files] == ["Thing__a.yaml", "Thing_ns_b.c.yaml"]
    assert [json.loads(file.read_text()) for file in files] == objects
    assert {(file.stat().st_mode & 0o777, file.read_text().count("\n")) for file in files} == {
        (0o600, 1)
    }


def test_text_survives_the_yaml_parser_that_clusterctl_reads_json_with(tmp_path):
    obj = thing("a", spec="\0\x1b\x7f \x85 \x9f \u2028 \u2029\ufeff\uffff é🚀 / \n---\n")
    [name] = write_directory(tmp_path, [obj]).files
    assert parse_documents(b"---\n" + (tmp_path / name).read_bytes(), name)[0].value == obj


def test_awkward_names_neither_collide_nor_leave(tmp_path):
    names = ["a", "Case", "case", "x" * 252 + "1", "x" * 252 + "2", "../../up", "/abs", "é" * 200]
    objects = [*map(thing, names), thing("a", group="y.io"), thing("n\n\0")]
    (path := tmp_path / "one" / "two").mkdir(parents=True)
    for _ in range(2):  # The second run has to recognise these names as its own.
        files = write_directory(path, objects).files
    assert len({name.lower() for name in files}) == len(objects)
    assert [json.loads((path / name).read_text()) for name in files] == objects
    assert {each.parent for each in tmp_path.rglob("*.yaml")} == {path}


def test_earlier_files_go_including_clusterctls(tmp_path):
    (tmp_path / "Thing_ns_z.yaml").write_text(json.dumps(thing("z")) + "\n")
    write_directory(tmp_path, OLD)
    assert write_directory(tmp_path, NEW).removed == ("Thing_ns_a.yaml",)
    assert read_directory(tmp_path) == NEW
    assert len(list(tmp_path.iterdir())) == 3


def test_a_file_that_is_kept_keeps_its_bytes(tmp_path):
    (file := tmp_path / "Thing_ns_z.yaml").write_text(text := json.dumps(thing("z", n=10**20)))
    assert writer.write_directory(tmp_path, lambda old: [*old.values(), *NEW]).removed == ()
    assert file.read_text() == text


def staging_with_notes(path):
    (path / WRITING).mkdir()
    (path / WRITING / "notes.txt").write_text("mine")


@pytest.mark.parametrize(
    "add",
    [
        lambda path: (path / "README").write_text("mine"),
        lambda path: (path / ".git").mkdir(),
        lambda path: (path / "mine.yaml").write_text(json.dumps(thing("d"))),
        lambda path: (path / "Thing_ns_d.yaml").write_text(json.dumps(thing("d"), indent=2)),
        lambda path: (path / "Thing_ns_d.yaml").write_text("[1]"),
        lambda path: (path / "Thing_ns_d.yaml").symlink_to("../outside/Thing_ns_d.yaml"),
        lambda path: (path / WRITING).symlink_to("../outside"),
        lambda path: os.mkfifo(path / "Thing_ns_d.yaml"),
        staging_with_notes,
    ],
)
def test_nothing_of_the_users_is_touched(tmp_path, add):
    for name, objects in (("outside", [thing("d")]), ("backup", OLD)):
        (path := tmp_path / name).mkdir()
        write_directory(path, objects)
    add(path)
    before = contents(tmp_path)
    for attempt in (check_writable, lambda path: write_directory(path, NEW)):
        with pytest.raises(UsageError, match="neither pivot nor clusterctl wrote"):
            attempt(path)
    assert contents(tmp_path) == before


def test_checking_writes_nothing(tmp_path):
    os.utime(tmp_path, (0, 0))
    check_writable(tmp_path)
    assert tmp_path.stat().st_mtime == 0
    with pytest.raises(UsageError, match="does not exist"):
        check_writable(tmp_path / "absent")


def test_an_empty_selection_or_a_second_writer_leaves_the_backup(tmp_path):
    write_directory(tmp_path, OLD)
    with pytest.raises(RefusedError, match="no objects to write"):
        write_directory(tmp_path, [])
    with locked_entries(tmp_path, exclusive=True), pytest.raises(RefusedError, match="Another"):
        write_directory(tmp_path, NEW)
    assert read_directory(tmp_path) == OLD


def before_each_step(patch, action):
    lock, inside = threading.RLock(), []

    def wrap(real):
        def step(*args, **kwargs):
            with lock:
                if not inside:
                    inside.append(True)
                    try:
                        action()
                    finally:
                        inside.clear()
                return real(*args, **kwargs)

        return step

    for name in ("mkdir", "fsync", "rename", "unlink", "rmdir"):
        patch.setattr(os, name, wrap(getattr(os, name)))


def assert_whole_or_refused(path):
    if not any(each.is_dir() for each in path.iterdir()):  # clusterctl would accept it
        assert read_directory(path) in (OLD, NEW)
    elif (path / WRITING).exists():
        assert read_directory(path) == OLD
    else:
        with pytest.raises(UsageError, match="stopped before its files were in place"):
            read_directory(path)
        if (path / CLEARING).exists():
            assert read_directory(path / CLEARING) == NEW
        else:
            files = sorted(
                [*path.glob("*.yaml"), *(path / PLACING).iterdir()], key=lambda f: f.name
            )
            assert [json.loads(file.read_text()) for file in files] == NEW
    check_writable(path)
    write_directory(path, [thing("z")])
    assert [each.name for each in path.iterdir()] == ["Thing_ns_z.yaml"]


def test_a_kill_at_any_step_leaves_no_mix(tmp_path):
    (path := tmp_path / "live").mkdir()
    write_directory(path, OLD)
    moments = []
    with pytest.MonkeyPatch.context() as patch:
        before_each_step(
            patch, lambda: moments.append(shutil.copytree(path, tmp_path / str(len(moments))))
        )
        write_directory(path, NEW)
    marks = {each.name for moment in moments for each in moment.iterdir() if each.is_dir()}
    assert marks == {WRITING, CLEARING, PLACING}
    for moment in moments:
        assert_whole_or_refused(moment)


@pytest.mark.parametrize("failing_step", range(20))
def test_a_full_disk_at_any_step_leaves_no_mix(tmp_path, failing_step):
    write_directory(tmp_path, OLD)
    steps = itertools.count()

    def fail():
        if next(steps) == failing_step:
            raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.MonkeyPatch.context() as patch:
        before_each_step(patch, fail)
        try:
            write_directory(tmp_path, NEW)
        except PivotError as error:
            assert "No space left" in error.cause
            assert not (tmp_path / WRITING).exists()
        else:
            assert read_directory(tmp_path) == NEW
    assert_whole_or_refused(tmp_path)
