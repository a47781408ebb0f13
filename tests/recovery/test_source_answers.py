"""Nothing is unpaused on the word that a source is down while that source answers."""

import socket

import orjson
import pytest

from pivot.sandbox.api import address
from tests.support.commands import pivot
from tests.support.dumps import assert_empty
from tests.support.proxy import FaultProxy
from tests.support.standbys import Sites

ANSWERS = {("source-answers", None)}
CLUSTER = {"cluster-0", "cluster-0-host-0"}


@pytest.mark.thorough
@pytest.mark.parametrize("kept_as", ["standby", "snapshot", "directory"])
def test_promise_1_the_recorded_source_is_asked_without_credentials(small, tmp_path, kept_as):
    with FaultProxy(small.source) as proxy:
        via = Sites(proxy, small.target, small.namespace)
        if kept_as == "standby":
            via.sync()
            command = ["failover", "--source-is-down", *small.alone]
        elif kept_as == "snapshot":
            command = ["restore", "--source-is-down", *small.alone, *via.snapshot(tmp_path)]
        else:
            (files := tmp_path / "files").mkdir()
            source = ["--kubeconfig", proxy.kubeconfig, "-n", small.namespace]
            pivot("move", *source, "--to-directory", files).expect(0)
            command = ["move", "--from-directory", files, *small.alone]
        requests = len(proxy.log)
        assert pivot(*command).expect(3).findings() == ANSWERS
        assert len(proxy.log) == requests
    assert small.running(small.target) == set()
    if kept_as != "standby":
        assert_empty(small.on(small.target))

    pivot(*command).expect(0)
    assert small.running(small.target) == CLUSTER


def test_a_restore_asks_the_source_that_the_user_names(small, tmp_path):
    with FaultProxy(small.source) as proxy:
        store = Sites(proxy, small.target, small.namespace).snapshot(tmp_path)
    assert small.run("restore", "--source-is-down", *store, code=3).findings() == ANSWERS


def test_a_directory_that_names_no_source_is_restored_as_clusterctl_would(small, tmp_path):
    source = ["--kubeconfig", small.source.kubeconfig, "-n", small.namespace]
    pivot("move", *source, "--to-directory", tmp_path).expect(0)
    (index,) = tmp_path.glob("BackupIndex*")
    index.unlink()
    pivot("move", "--from-directory", tmp_path, *small.alone).expect(0)
    assert "spare-0" in small.running(small.target)


@pytest.mark.thorough
def test_a_source_behind_a_slow_link_is_not_taken_for_dead(small):
    with FaultProxy(small.source) as proxy:
        slow = Sites(proxy, small.target, small.namespace)
        slow.sync()
        proxy.delay = 0.8
        assert slow.run("failover", "--source-is-down", code=3).findings() == ANSWERS


@pytest.mark.thorough
def test_a_planned_failover_does_not_call_a_busy_source_down(small):
    small.sync()
    with FaultProxy(small.source, lambda request: proxy.block()) as proxy:
        busy = Sites(proxy, small.target, small.namespace)
        result = pivot("failover", *busy.both, "--request-timeout", "2s", "--retry-for", "0")
    assert result.code and "--source-is-down" not in result.err


@pytest.mark.thorough
def test_a_source_that_is_silent_is_down_after_the_request_timeout(small):
    small.sync()
    with socket.create_server(("127.0.0.1", 0)) as silent:
        rewrite_record(
            small, source={"uid": "a", "server": f"https://127.0.0.1:{silent.getsockname()[1]}"}
        )
        pivot("failover", "--source-is-down", *small.alone, "--request-timeout", "3s").expect(0)


def test_a_record_without_a_ca_takes_any_handshake_for_an_answer(small):
    small.sync()
    rewrite_record(small, authority=None, serverName=None)
    assert pivot("failover", "--source-is-down", *small.alone).expect(3).findings() == ANSWERS


def rewrite_record(sites, **fields):
    (page,) = sites.stored(sites.target)
    record = orjson.loads(page["data"]["standby.json"]) | fields
    text = orjson.dumps({name: value for name, value in record.items() if value is not None})
    sites.target.api.patch(*address(page), {"data": {"standby.json": text.decode()}})
