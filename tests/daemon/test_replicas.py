"""Daemon processes on real planes."""

import signal
import threading
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import orjson
import pytest
import trio

from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.seeding import seed
from tests.daemon.replicas import Replica, write_config
from tests.support.commands import pivot
from tests.support.dumps import assert_arrived, assert_empty
from tests.support.history import History
from tests.support.journals import page_text
from tests.support.promises import assert_promises
from tests.support.proxy import DROP, Answer, FaultProxy
from tests.support.standbys import Sites

RUNNING = {"cluster-0", "cluster-0-host-0"}
A_TO_B = {"from": "a", "to": "b", "lease_duration": "4s"}
MOVE = {"action": "move", **A_TO_B}


@pytest.fixture
def sites(planes, namespace):
    seed(planes.source, metal3_fleet(namespace, 1, 1, 0, "consumer"))
    return Sites(*planes, namespace)


def snapshot(**keys):
    fixed = {"action": "snapshot", "from": "a", "home": "b", "no_encryption": True}
    return fixed | {"store": "store"} | keys


def soon(seconds):
    return (datetime.now(UTC) + timedelta(seconds=seconds)).isoformat()


def run(file, job, code=0):
    return pivot("run", job, "--config", file, "-o", "json").expect(code).json


class HoldsThePause:
    """A proxy's hook. It keeps back the answer to the first pause of a host."""

    def __init__(self):
        self.reached, self.proxy = threading.Event(), None

    def __call__(self, request):
        pause = request.is_write and request.answered and "/baremetalhosts/" in request.path
        if pause and not self.reached.is_set():
            self.reached.set()
            return self.proxy.block()
        return None


@pytest.fixture
def held(planes):
    hook = HoldsThePause()
    with FaultProxy(planes.source, hook) as hook.proxy:
        yield hook


@pytest.mark.thorough
def test_the_other_replica_finishes_a_killed_move_and_a_restart_repeats_nothing(
    planes, sites, held, tmp_path
):
    file, before = tmp_path / "daemon.json", sites.on(planes.source)
    clusters = {"a": held.proxy, "b": planes.target}
    write_config(file, sites.namespace, clusters, {"evacuate": MOVE})
    with (
        History(planes, sites.namespace) as history,
        Replica(file, tmp_path / "1") as first,
        Replica(file, tmp_path / "2") as second,
    ):
        second.until(lambda: second.job("evacuate")["holder"], "a holder")
        timing = {"schedule": soon(8)}
        write_config(file, sites.namespace, clusters, {"evacuate": MOVE | timing})
        first.until(held.reached.is_set, "the pause")
        working, other = (first, second) if first.logged("run started") else (second, first)
        assert working.metric("pivot_run_phase", phase="pause") == 1
        assert other.metric("pivot_lease_held") == 0
        # The run outlasts this reload, and the next holder finds its deadline over.
        late = {"evacuate": MOVE | timing | {"start_deadline": "1s"}}
        write_config(file, sites.namespace, clusters, late)
        other.until(lambda: len(other.logged("configuration loaded")) == 3, "the reload")
        working.process.kill()
        other.until(lambda: other.runs("evacuate", result="succeeded"), "the move")
        (ended,) = other.runs("evacuate")
        assert ended["id"] == working.logged("run started")[0]["run"]
        assert other.logged("run resumed", run=ended["id"]) and not other.logged("run started")
        assert other.logged("phase started", run=ended["id"], phase="retire")
        other.stop()
    assert_promises(history.events)
    assert_arrived(before, sites.on(planes.target))
    assert_empty(sites.on(planes.source))

    write_config(file, sites.namespace, clusters, {"evacuate": MOVE | timing})
    with Replica(file, tmp_path / "3") as third:
        third.until(lambda: third.metric("pivot_side_active", cluster="b"), "a look at the fleet")
        succeeded = datetime.fromisoformat(ended["finished"]).timestamp()
        assert third.metric("pivot_last_success_timestamp_seconds") == pytest.approx(
            succeeded, 1e-12
        )
        assert run(file, "evacuate")["report"]["outcome"] == "already-moved"
        assert [each["trigger"] for each in third.runs("evacuate")] == ["request", "schedule"]
        assert len(third.logged("run started")) == 1


def test_a_resumed_failover_gives_the_whole_report(planes, sites, tmp_path):
    job = {"action": "failover", "report": "report.json", "retries": 1, **A_TO_B}
    refusals = [Answer(403)]
    sites.sync()

    def refuse_one_unpause(request):
        unpause = request.method == "PATCH" and committed()
        return refusals.pop() if unpause and refusals else None

    def committed():
        pages = planes.source.api.list("v1", "ConfigMap", f"{sites.namespace}-state")
        return any('"state": "committed"' in page_text(page) for page in pages)

    with FaultProxy(planes.target, refuse_one_unpause) as target:
        clusters = {"a": planes.source, "b": target}
        file = write_config(tmp_path / "daemon.json", sites.namespace, clusters, {"switch": job})
        assert run(file, "switch")["attempt"] == 2

    report = orjson.loads((tmp_path / "report.json").read_bytes())
    assert (report["outcome"], report["planned"], report["ready"]) == ("failed-over", True, True)
    assert ([each["name"] for each in report["released"]], report["heldBack"]) == (
        ["cluster-0"],
        [],
    )
    assert (sites.running(planes.source), sites.running(planes.target)) == (set(), RUNNING)


@pytest.mark.thorough
def test_a_resumed_failover_unpauses_the_target_without_the_source(planes, sites, tmp_path):
    job = {"action": "failover", "retries": 1, "retry_for": "1s", "no_rollback": True, **A_TO_B}
    down = threading.Event()
    sites.sync()

    def fail_after_the_commit(request):
        if down.is_set() or request.method != "PATCH":
            return None
        pages = planes.target.api.list("v1", "ConfigMap", f"{sites.namespace}-state")
        if not any('"state": "committed"' in page_text(page) for page in pages):
            return None
        down.set()
        return Answer(403)

    with (
        FaultProxy(planes.source, lambda _: DROP if down.is_set() else None) as source,
        FaultProxy(planes.target, fail_after_the_commit) as target,
    ):
        clusters = {"a": source, "b": target}
        file = write_config(tmp_path / "daemon.json", sites.namespace, clusters, {"switch": job})
        assert run(file, "switch", code=1)["attempt"] == 2

    assert (sites.running(planes.source), sites.running(planes.target)) == (set(), RUNNING)


@pytest.mark.thorough
def test_a_move_that_times_out_is_not_left_frozen(planes, sites, held, tmp_path, monkeypatch):
    async def sleep(seconds, real=trio.sleep):
        """The timeout comes in mid-pause, however slow the machine is."""
        while seconds == 777 and not held.reached.is_set():
            await real(0.05)
        await real(0 if seconds == 777 else seconds)

    monkeypatch.setattr(trio, "sleep", sleep)
    job = MOVE | {"timeout": "777s", "no_rollback": True, "no_stage": True}
    clusters = {"a": held.proxy, "b": planes.target}
    file = write_config(tmp_path / "daemon.json", sites.namespace, clusters, {"slow": job})
    ended = run(file, "slow", code=1)
    assert held.reached.is_set()
    assert ended["error"].startswith("The move timed out. It is rolled back.")
    assert (sites.running(planes.source), sites.running(planes.target)) == (RUNNING, set())


@pytest.mark.thorough
def test_a_lost_lease_stops_a_move_and_a_rollback_by_hand_stands(planes, sites, held, tmp_path):
    file, clusters = tmp_path / "daemon.json", {"a": held.proxy, "b": planes.target}
    write_config(file, sites.namespace, clusters, {"evacuate": MOVE})
    lease = ("coordination.k8s.io/v1", "Lease", f"{sites.namespace}-state", "pivot.job.evacuate")
    with Replica(file, tmp_path / "log") as daemon:
        write_config(file, sites.namespace, clusters, {"evacuate": MOVE | {"schedule": soon(6)}})
        daemon.until(held.reached.is_set, "the pause")
        taken = {"holderIdentity": "another", "leaseDurationSeconds": 3600}
        planes.target.api.patch(*lease, {"spec": taken})
        daemon.until(lambda: daemon.logged("run interrupted"), "the run to stop")
        assert sites.running(planes.target) == set()
        pivot("rollback", *sites.both).expect(0)

        planes.target.api.delete(*lease)
        daemon.until(lambda: daemon.job("evacuate")["recent"], "the run to end")
        assert "rolled back while it was interrupted" in daemon.runs("evacuate")[0]["error"]
    assert (sites.running(planes.source), sites.running(planes.target)) == (RUNNING, set())


@pytest.mark.thorough
def test_reloads_and_rotation_beside_a_dead_cluster(planes, sites, tmp_path):
    file, rotated = tmp_path / "daemon.json", SimpleNamespace(kubeconfig=tmp_path / "b.yaml")
    rotated.kubeconfig.write_bytes(planes.target.kubeconfig_for(token="expired").read_bytes())
    file.symlink_to("data/daemon.json")

    def publish(version, jobs):
        """As the kubelet updates a ConfigMap."""
        (tmp_path / version).mkdir()
        path = tmp_path / version / "daemon.json"
        write_config(path, sites.namespace, clusters, jobs, job_lease_duration="15s")
        (tmp_path / "next").symlink_to(version)
        (tmp_path / "next").rename(tmp_path / "data")

    with FaultProxy(planes.source, lambda _: dead.block()) as dead:
        clusters = {"a": planes.source, "b": rotated, "dead": dead}
        jobs = {
            "backup": snapshot(schedule="every 2s", keep=2),
            "hangs": snapshot(
                schedule="every 1s", follow_epoch=False, retries=99, **{"from": "dead"}
            ),
            "homeless": snapshot(schedule="every 1s", home="dead"),
        }
        publish("1", jobs)
        with Replica(file, tmp_path / "log") as daemon:
            daemon.until(lambda: daemon.job("backup")["problem"], "the token to be rejected")
            rotated.kubeconfig.write_bytes(planes.target.kubeconfig.read_bytes())
            daemon.until(lambda: len(daemon.runs("backup", result="succeeded")) > 2, "snapshots")
            assert daemon.job("hangs")["running"] and not daemon.job("homeless")["holder"]
            assert daemon.metric("pivot_expected_interval_seconds", job_name="backup") == 2
            probes = [daemon.request(path)[0] for path in ("/healthz", "/readyz", "/jobs", "/x")]
            assert probes == [200, 200, 200, 404]
            assert daemon.request("/jobs", "POST")[0] == 405

            publish("2", jobs | {"typo": snapshot(shedule="@daily")})
            reloaded = "pivot_config_last_reload_successful"
            daemon.until(lambda: daemon.metric(reloaded) == 0, "the bad file")
            assert b"Did you mean `schedule`?" in daemon.request("/jobs")[1]
            count = len(daemon.logged("run finished", job="backup"))
            daemon.until(lambda: len(daemon.logged("run finished", job="backup")) > count, "more")

            del jobs["homeless"]
            jobs["backup"]["suspend"] = True
            publish("3", jobs)
            daemon.until(lambda: daemon.metric("pivot_job_suspended") == 1, "the good file")
            daemon.until(lambda: daemon.request("/jobs/homeless")[0] == 404, "the job to go")
            assert daemon.metric(reloaded) == 1
            assert daemon.metric("pivot_job_info", job_name="homeless") is None
            daemon.process.send_signal(signal.SIGHUP)
            daemon.until(lambda: len(daemon.logged("configuration loaded")) == 3, "SIGHUP")
            assert len(daemon.logged("holding the Lease", job="hangs")) == 1
            assert not daemon.logged("run interrupted", job="hangs")
            daemon.stop()
            assert daemon.logged("run interrupted", job="hangs")

    assert len(list((tmp_path / "store").glob("backup-*"))) == 2
    shown = {job["name"]: job for job in pivot("jobs", "--config", file, "-o", "json").json["jobs"]}
    assert shown["hangs"]["running"] and not shown["hangs"]["holder"]
    assert shown["backup"]["lastSuccess"] and not shown["backup"]["next"]


@pytest.mark.thorough
def test_a_continuous_sync_turns_round_as_soon_as_it_is_refused(planes, sites, tmp_path):
    jobs = {"standby": {"action": "sync", "watch": True, **A_TO_B}}
    clusters = dict(zip("ab", planes, strict=True))
    file = write_config(tmp_path / "d.json", sites.namespace, clusters, jobs, status_interval="1h")
    with Replica(file, tmp_path / "log") as daemon:
        daemon.until(lambda: daemon.logged("synced"), "a standby")
        pivot("failover", *sites.both, "--report", tmp_path / "report.json").expect(0)
        daemon.until(lambda: daemon.logged("following changes", side="b"), "the turn")
        assert not daemon.logged("the sync has stopped")
        daemon.stop()


@pytest.mark.thorough
def test_jobs_follow_the_epoch_and_fence_a_source_that_comes_back(planes, sites, tmp_path):
    source, target = planes
    jobs = {
        "standby": {"action": "sync", "watch": True, **A_TO_B},
        "backup": snapshot(),
        "exercise": {"action": "failover", "alternate": True, **A_TO_B},
    }

    def labelled(there, here, rack):
        sites.patch(there, "Cluster", "cluster-0", {"metadata": {"labels": {"rack": rack}}})
        daemon.until(
            lambda: any(
                body["metadata"].get("labels", {}).get("rack") == rack
                for body in here.api.list("cluster.x-k8s.io/v1beta2", "Cluster", sites.namespace)
            ),
            "the change to reach the standby",
        )

    with FaultProxy(source) as link:
        file = write_config(tmp_path / "d.json", sites.namespace, {"a": link, "b": target}, jobs)
        with Replica(file, tmp_path / "log") as daemon:
            daemon.until(lambda: daemon.metric("pivot_failover_ready") == 1, "a standby")
            link.hook = lambda _: DROP
            link.cut()
            daemon.until(lambda: daemon.metric("pivot_cluster_reachable", cluster="a") == 0, "it")
            assert sites.running(target) == set()
            sites.lose_source("--report", tmp_path / "report.json")
            assert sites.running(source) == sites.running(target) == RUNNING
            assert run(file, "backup")["side"] == "b"

            link.hook = None
            daemon.until(lambda: daemon.logged("fenced an old source", side="a"), "the fence")
            assert (sites.running(source), sites.running(target)) == (set(), RUNNING)
            labelled(target, source, "1")
            assert run(file, "standby")["side"] == "b"

            with History(planes, sites.namespace) as history:
                assert run(file, "exercise")["side"] == "b"
                labelled(source, target, "2")
            assert_promises(history.events, source="target", target="source")
            assert (sites.running(source), sites.running(target)) == (RUNNING, set())
            assert run(file, "backup")["side"] == "a"
            assert not daemon.logged("fenced an old source", side="b")
            daemon.stop()
    assert len(list((tmp_path / "store").glob("backup-*"))) == 2


@pytest.mark.thorough
def test_a_daemon_that_starts_finishes_a_fence_that_could_not_detach(planes, sites, tmp_path):
    pivot("sync", *sites.both).expect(0)
    sites.lose_source("--report", tmp_path / "report.json")
    assert "no-operator" in pivot("fence", *sites.both, as_typed=True).expect(1).out
    jobs = {"standby": {"action": "sync", "schedule": "@yearly", **A_TO_B}}
    clusters = dict(zip("ab", planes, strict=True))
    file = write_config(tmp_path / "d.json", sites.namespace, clusters, jobs)

    with Replica(file, tmp_path / "log") as daemon:
        daemon.until(lambda: daemon.logged("fenced an old source", side="a"), "the fence", 40)
        daemon.stop()

    (unit,) = pivot("status", *sites.both, "-o", "json").json["units"]
    assert (unit["manager"], unit["copyOn"]) == ("target", "source")


@pytest.mark.thorough
def test_a_drills_result_survives_a_restart(planes, sites, tmp_path):
    drill = {"action": "drill", "to": "b", "store": "store", "report": "drill.json"}
    jobs = {"backup": snapshot(), "drill": drill, "check": MOVE | {"dry_run": True}}
    clusters = {"a": planes.source, "b": planes.target}
    file = write_config(tmp_path / "daemon.json", sites.namespace, clusters, jobs)
    run(file, "backup")
    recovery = run(file, "drill")["report"]["recoverySeconds"]
    run(file, "check")
    assert '"passed"' in (tmp_path / "drill.json").read_text()
    assert sites.running(planes.source) == RUNNING
    with Replica(file, tmp_path / "log") as daemon:
        daemon.until(lambda: daemon.metric("pivot_drill_passed") == 1, "the stored result")
        assert daemon.metric("pivot_drill_recovery_seconds") == recovery
        daemon.until(lambda: daemon.metric("pivot_snapshots_stored") == 1, "the store's listing")
        assert pivot("jobs", "--config", file).expect(0).out.count("succeeded, ") == 3
