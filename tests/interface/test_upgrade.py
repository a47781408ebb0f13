"""The current code finishes whatever the released version has left."""

import pytest

from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.seeding import seed
from tests.daemon.replicas import Replica, write_config
from tests.faults.trial import COMMIT, PAUSED, RETIRING, Tap
from tests.interface.released import Released
from tests.support.commands import pivot
from tests.support.dumps import assert_arrived, assert_empty, assert_unchanged
from tests.support.history import History
from tests.support.promises import assert_promises
from tests.support.standbys import DOWN, Sites, writes

pytestmark = pytest.mark.thorough

RUNNING = {"cluster-0", "cluster-0-host-0", "cluster-1", "cluster-1-host-0", "spare-0"}


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    return Released(tmp_path_factory.mktemp("released"))


@pytest.fixture
def sites(released, planes, namespace, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    seed(planes.source, metal3_fleet(namespace, 2, 1, 1, "consumer"))
    return Sites(*planes, namespace)


@pytest.fixture
def before(sites):
    return sites.on(sites.source)


@pytest.fixture
def history(planes, sites):
    """Of what both versions write."""
    return History(planes, sites.namespace)


@pytest.fixture
def tap(planes, namespace):
    with Tap(planes, (namespace, f"{namespace}-state")) as proxies:
        yield proxies


def assert_moved(sites, before, history):
    assert_promises(history.finish())
    assert_arrived(before, sites.on(sites.target))
    assert_empty(sites.on(sites.source))


def interrupt_move(released, sites, tap, moment):
    """Returns the id of the run."""
    flags = Sites(*tap, sites.namespace).both
    released.kill_at(tap, moment, "move", *flags, "--concurrency", 1)
    sites.expire_leases()
    (run,) = sites.run("status").json["runs"]
    assert run["state"] == ("open" if moment is PAUSED else moment["phase"])
    return run["id"]


@pytest.mark.parametrize(
    "moment", [PAUSED, COMMIT, RETIRING], ids=["before-the-commit", "at-the-commit", "retiring"]
)
def test_an_interrupted_move_is_finished(released, sites, before, history, tap, moment):
    run = interrupt_move(released, sites, tap, moment)
    report = sites.run("move").json
    assert (report["outcome"], report["run"]) == ("moved", run)
    assert_moved(sites, before, history)


def test_an_interrupted_move_is_rolled_back(released, sites, before, history, tap):
    run = interrupt_move(released, sites, tap, PAUSED)
    report = sites.run("rollback").json
    assert (report["outcome"], report["run"]) == ("rolled-back", run)
    assert_promises(history.finish())
    assert_unchanged(before, sites.on(sites.source))
    assert_empty(sites.on(sites.target))


def test_a_standby_is_kept_and_takes_over(released, planes, sites, before, history):
    released.run("sync", *sites.both).expect(0)
    with History(planes, sites.namespace) as later:
        sites.sync()
    assert not writes(later, "target"), "the copies were not taken for the standby's own"
    assert sites.run("failover").json["outcome"] == "failed-over"
    assert_promises(history.finish())
    assert_arrived(before, sites.on(sites.target))
    assert (sites.running(sites.source), sites.running(sites.target)) == (set(), RUNNING)


def assert_taken_over(sites, before, history):
    """The source is only said to be down, so everything runs there too."""
    sites.release("--spares", "--allow", "nodes-differ")
    assert_promises(history.finish(), shared=[(key.kind, key.name) for key in before])
    assert_arrived(before, sites.on(sites.target))
    assert sites.running(sites.target) == RUNNING


def test_a_standby_takes_over_without_its_source(released, sites, before, history):
    released.run("sync", *sites.both).expect(0)
    sites.lose_source()
    assert_taken_over(sites, before, history)


def test_a_snapshot_is_restored(released, sites, before, history, recipient):
    source = ["--kubeconfig", sites.source.kubeconfig, "-n", sites.namespace]
    released.run("snapshot", *source, "--store", "store", "--recipient", recipient).expect(0)
    store = ["--store", "store", "--identity", "key.txt"]
    pivot("snapshots", "verify", *store).expect(0)
    pivot("restore", *DOWN, *sites.alone, *store).expect(0)
    assert_taken_over(sites, before, history)


def test_a_saved_plan_is_followed(released, sites, before, history):
    released.run("plan", *sites.both, "--out", "plan.json").expect(0)
    sites.run("move", "--plan", "plan.json")
    assert_moved(sites, before, history)


def test_a_daemon_resumes_a_jobs_run(released, sites, before, history, tap, tmp_path):
    # The job's state has a hash of its selection, which the release did not put in order.
    selection = {"clusters": ["cluster-1", "cluster-0"], "spares": True}
    move = {"action": "move", "from": "a", "to": "b", "concurrency": 1, **selection}
    jobs = {"check": move | {"dry_run": True}, "evacuate": move}
    clusters = dict(zip("ab", tap, strict=True))
    old_jobs = {name: job | {"no_detach_hosts": None} for name, job in jobs.items()}
    file = write_config(tmp_path / "daemon.json", sites.namespace, clusters, old_jobs)
    checked = released.run("run", "check", "--config", file, "-o", "json").expect(0).json
    released.kill_at(tap, PAUSED, "run", "evacuate", "--config", file)
    sites.expire_leases()
    (run,) = sites.run("status").json["runs"]

    # The changelog's upgrade step, for a source that has no operator.
    write_config(file, sites.namespace, clusters, jobs)
    with Replica(file, tmp_path / "log") as daemon:
        daemon.until(lambda: daemon.runs("evacuate", result="succeeded"), "the move", 600)
        assert daemon.logged("run resumed", job="evacuate") and not daemon.logged("run started")
        assert [each["report"]["run"] for each in daemon.runs("evacuate")] == [run["id"]]
        assert [each["id"] for each in daemon.job("check")["recent"]] == [checked["id"]]
        daemon.stop()
    assert_moved(sites, before, history)
