"""The metrics and the Kubernetes Events of one-shot commands."""

import socket
import urllib.request

import pytest

from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.seeding import seed
from tests.support.commands import between, pivot
from tests.support.proxy import Answer, FaultProxy
from tests.support.standbys import Sites
from tests.telemetry.scrapes import Scrape, free_port


@pytest.fixture
def sites(planes, namespace, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    seed(planes.source, metal3_fleet(namespace, 1, 1, 1, "consumer"))
    return Sites(*planes, namespace)


def events(plane, namespace):
    """Each Event must bear its object's UID, or `kubectl describe` would not show it."""
    found = plane.api.list("v1", "Event", namespace)
    for about in (event["involvedObject"] for event in found):
        obj = plane.api.get(about["apiVersion"], about["kind"], namespace, about["name"])
        assert obj["metadata"]["uid"] == about["uid"]
    return sorted((event["involvedObject"]["kind"], event["reason"]) for event in found)


def test_a_move_shows_its_progress_and_leaves_a_file_and_events(sites, namespace, tmp_path):
    port, file, during, state = free_port(), tmp_path / "move.prom", [], f"{namespace}-state"

    def scrape_at_the_commit(request):
        if not request.answered and '"state": "committed"' in str(request.body) and not during:
            with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as reply:
                during.append(Scrape(reply.read()))

    flags = ["--metrics-file", file, "--metrics-name", "evacuate", "--state-namespace", state]
    with (
        FaultProxy(sites.source, scrape_at_the_commit) as source,
        FaultProxy(sites.target) as target,
    ):
        move = ["move", *between(source, target, namespace), *flags, "-o", "json"]
        report = pivot(*move, "--metrics-listen", port).expect(0).json

    assert during[0]("run_phase", phase="commit", job_name="evacuate") == 1
    assert during[0]("oldest_pause_age_seconds") > 0
    after = Scrape(file.read_text())
    assert after("run_objects", phase="copy", kind="BareMetalHost", state="done") == 2
    assert after("run_steps", state="planned") == after("run_steps", state="done")
    assert after("run_freeze_duration_seconds") == report["freezeSeconds"]
    assert after("findings") == len(report["findings"])
    assert after("api_requests_total", side="source", method="DELETE") == sum(
        request.method == "DELETE" for request in source.log
    )
    assert {sample.labels["job_name"] for sample in after.samples} == {"evacuate"}

    on_record = [("ConfigMap", "MoveCompleted"), ("ConfigMap", "MoveStarted")]
    assert events(sites.source, state) == events(sites.target, state) == on_record
    assert events(sites.target, namespace) == [("Cluster", "MoveCompleted")]
    writes = sorted((*source.writes, *target.writes), key=lambda request: request.time)
    patches = [at for at, request in enumerate(writes) if request.method == "PATCH"]
    assert "/events" not in " ".join(each.path for each in writes[patches[0] : patches[-1]])

    pivot("move", *between(sites.source, sites.target, f"{namespace}-x"), *flags).expect(3)
    refused = Scrape(file.read_text())
    assert refused("runs_total", result="refused") == 1
    assert refused("findings", id="empty-selection") == 1
    succeeded = refused("last_success_timestamp_seconds")
    assert succeeded == after("last_success_timestamp_seconds")
    assert refused("last_failure_timestamp_seconds") > succeeded


@pytest.mark.thorough
def test_a_failed_move_says_so_and_events_that_fail_harm_no_move(sites, namespace):
    def refusing(resource, status):
        def hook(request):
            if request.is_write and request.path.endswith(resource) and not request.answered:
                return Answer(status, "a webhook's words")
            return None

        return hook

    state = f"{namespace}-state"
    with FaultProxy(sites.target, refusing("/machines", 400)) as target:
        move = ["move", *between(sites.source, target, namespace), "--state-namespace", state]
        pivot(*move).expect(1)
        (failed,) = sites.source.api.list("v1", "Event", state, fieldSelector="type=Warning")
        assert failed["reason"] == "MoveFailed"
        assert "rolled back" in failed["message"] and "webhook" not in failed["message"]

        # It would be retried for minutes.
        target.hook = refusing("/events", 503)
        pivot(*move).expect(0)
    assert events(sites.target, namespace) == []


@pytest.mark.thorough
def test_the_gauges_follow_a_disaster(sites, namespace, tmp_path):
    file = tmp_path / "pivot.prom"

    def after(*command, code=0):
        pivot(*command, "--metrics-file", file).expect(code)
        return Scrape(file.read_text())

    def sides():
        seen = after("status", *sites.both)
        active = [seen("side_active", cluster=side) for side in ("source", "target")]
        return (*active, seen("epoch"), seen("contested_units"))

    check = ["failover", "--source-is-down", "--dry-run", *sites.alone]
    assert after(*check, code=3)("failover_ready") == 0
    synced = after("sync", *sites.both)
    assert synced("standby_units", state="whole") == 2 and synced("standby_drift_objects") > 10
    ready = after(*check)
    assert (ready("failover_ready"), ready("failover_held_back")) == (1, 1)
    assert ready("last_success_timestamp_seconds") is None
    assert sides() == (1, 0, 0, 0)

    sites.lose_source()
    assert events(sites.target, namespace) == [("Cluster", "FailoverCompleted")]
    assert sides() == (1, 1, 1, 2)
    pivot("fence", *sites.both).expect(0)
    # The spare host was held back, so the source still has it.
    assert sides() == (1, 1, 2, 0)


def test_a_bad_address_or_file_is_refused_before_anything_runs(tmp_path):
    precious = tmp_path / "kubeconfig"
    precious.write_text("kind: Config\n")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for flag, value, words in (
            ("--metrics-listen", "127.0.0.1", "has no port"),
            ("--metrics-listen", "127.0.0.1:70000", "has no port"),
            ("--metrics-listen", taken.getsockname()[1], "in use"),
            ("--metrics-file", tmp_path, "cannot be written"),
            ("--metrics-file", tmp_path / "no" / "file", "cannot be written"),
            ("--metrics-file", precious, "other than pivot's metrics"),
        ):
            result = pivot("snapshots", "list", "--store", tmp_path, flag, value).expect(2)
            assert words in " ".join(result.err.split())
    assert precious.read_text() == "kind: Config\n"
