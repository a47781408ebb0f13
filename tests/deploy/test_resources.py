"""helm install, kubectl apply and kubectl wait, with the daemon under the chart's own account.

The tests share one installation, and the last one removes it.
"""

import json
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from pivot.sandbox.api import wait_for
from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.parts import secret
from pivot.sandbox.seeding import seed
from tests.deploy.manifests import DEPLOY, output_of, run_tool
from tests.deploy.pods import pod
from tests.graph.memory import find
from tests.support.commands import pivot
from tests.support.dumps import assert_arrived, assert_empty, assert_unchanged, dump
from tests.support.history import History
from tests.support.hooks import Recorder
from tests.support.planes import start_pair
from tests.support.promises import assert_promises
from tests.telemetry.scrapes import free_port

pytestmark = pytest.mark.thorough
VERSION = "pivot.internal/v1alpha1"
FLEETS = ["kept", "moved", "greedy", "spoilt"]
BETWEEN = {"from": "primary", "to": "standby"}
MOVE = {"action": "move", **BETWEEN, "no_detach_hosts": True, "lease_duration": "4s"}


@dataclass
class Site:
    source: object
    target: object
    hook: Recorder

    def kubectl(self, *words, run=output_of, given=None):
        flags = ("--kubeconfig", self.target.kubeconfig, "-n", "team")
        return run("kubectl", *flags, *words, given=given)

    def apply(self, kind, name, spec, run=output_of):
        body = {"apiVersion": VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec}
        return self.kubectl("apply", "-f", "-", run=run, given=json.dumps(body))

    def wait(self, condition, name):
        self.kubectl("wait", f"--for=condition={condition}", name, "--timeout=150s")

    def status(self, kind, name):
        return self.target.api.get(VERSION, kind, "team", name)["status"]

    def message(self, kind, name):
        return self.status(kind, name)["conditions"][0]["message"]


def helm(plane, *words):
    return output_of("helm", *words, "--kubeconfig", plane.kubeconfig, "-n", "pivot")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chart")
    hook = Recorder(folder)
    grant = {"fleet_namespaces": FLEETS, "clusters": ["primary", "standby"], "hooks": ["site"]}
    config = {
        "listen": f"127.0.0.1:{free_port()}",
        "job_lease_duration": "5s",
        "status_interval": "2s",
        "hooks": {"site": hook.keys},
        "resources": {"namespaces": {"team": grant}},
    }
    values = {"image": "pivot", "fleetNamespaces": [*FLEETS, "theirs"], "config": config}
    (folder / "values.json").write_text(json.dumps(values))
    install = ("install", "pivot", DEPLOY, "--create-namespace", "-f", folder / "values.json")
    with start_pair() as (source, target):
        helm(source, *install, "--set", "role=source")
        target.api.ensure_namespace("team")
        helm(target, *install)
        file = folder / "primary.kubeconfig"
        pivot("kubeconfig", "--kubeconfig", source.kubeconfig, "--out", file).expect(0)
        output_of(
            *("kubectl", "--kubeconfig", target.kubeconfig, "-n", "pivot", "create", "secret"),
            *("generic", "pivot-credentials", "--from-file", file),
        )
        yield Site(source, target, hook)


def test_the_kubeconfig_has_the_accounts_token_and_none_of_its_makers(site, tmp_path):
    file, admin = tmp_path / "out", ("--kubeconfig", site.source.kubeconfig)
    for _ in range(2):
        said = pivot("kubeconfig", *admin, "--out", file, "--read-only").expect(0).out
    who = output_of("kubectl", "--kubeconfig", file, "auth", "whoami")

    assert "system:serviceaccount:pivot:pivot-reader" in who and "expires at" in said
    assert [list(each["user"]) for each in yaml.safe_load(file.read_text())["users"]] == [["token"]]
    assert file.stat().st_mode & 0o777 == 0o600
    assert "role=source" in pivot("kubeconfig", *admin, "--out", file, "-n", "kept").expect(3).err
    own = Path(site.source.kubeconfig).read_bytes()
    pivot("kubeconfig", *admin, "--out", site.source.kubeconfig).expect(2)
    assert Path(site.source.kubeconfig).read_bytes() == own


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"action": "copy"}, "Unsupported value"),
        ({"to": None}, "A move needs `to`"),
        ({"to": "primary"}, "the same cluster"),
        ({"keep": 3}, "`keep` is only for: snapshot"),
        ({"namespaces": []}, "at least 1"),
        ({"timeout": "soon"}, "spec.timeout"),
        ({"patches": ["/etc/passwd"]}, "unknown field"),
        ({"all_namespaces": True}, "unknown field"),
    ],
)
def test_the_api_server_rejects_a_bad_job(site, change, said):
    spec = {k: v for k, v in (MOVE | {"namespaces": ["kept"]} | change).items() if v is not None}

    done = site.apply("PivotJob", "bad", spec, run=run_tool)

    assert done.returncode and said in done.stderr


def test_a_sync_job_becomes_recoverable_and_one_that_reaches_too_far_is_refused(site, tmp_path):
    seed(site.source, metal3_fleet("kept", 1, 1, 0))
    greedy = metal3_fleet("greedy", 1, 1, 0)
    find(greedy, "BareMetalHost", "cluster-0-host-0")["spec"]["userData"] = {
        "name": "private",
        "namespace": "theirs",
    }
    seed(site.source, [secret("theirs", "private", {"value": "theirs"}), *greedy])
    sync = {"action": "sync", **BETWEEN, "watch": True}
    for name in ("kept", "greedy", "theirs"):
        site.apply("PivotJob", name, sync | {"namespaces": [name]})

    with pod(site.target, tmp_path) as daemon:
        site.wait("Recoverable", "pivotjob/kept")
        site.wait("Stalled", "pivotjob/theirs")
        wait_for(lambda: site.status("PivotJob", "greedy").get("lastResult"), "the greedy job")
        table = site.kubectl("get", "pivotjobs").splitlines()

        site.apply("PivotJob", "kept", sync | {"namespaces": ["kept"], "suspend": True})
        wait_for(lambda: site.status("PivotJob", "kept")["observedGeneration"] == 2, "the edit")
        assert "may not use the namespace 'theirs'" in site.message("PivotJob", "theirs")
        assert "[outside-namespaces] Secret/theirs/private" in site.message("PivotJob", "greedy")
        site.kubectl("delete", "pivotjobs", "--all")
        daemon.until(lambda: daemon.request("/jobs/team.kept")[0] == 404, "the job to go")
        daemon.stop()

    assert " ".join(table[0].split()).startswith(
        "NAME ACTION SCHEDULE LAST RESULT NEXT RUN RECOVERABLE READY"
    )
    assert table[2].split()[:-1] == ["kept", "sync", "continuous", "succeeded", "True", "True"]
    assert dump(site.target, "kept").keys() == dump(site.source, "kept").keys()
    for name in ("greedy", "theirs"):
        assert_empty(dump(site.target, name))


def test_a_second_replica_finishes_a_run_whose_job_was_deleted_and_it_runs_once(site, tmp_path):
    seed(site.source, metal3_fleet("moved", 1, 1, 0))
    before, job = dump(site.source, "moved"), MOVE | {"namespaces": ["moved"], "hooks": ["site"]}
    site.hook.set("hang", "before-commit")
    site.apply("PivotRun", "now", {"job": "evacuate"})
    site.apply("PivotJob", "evacuate", job)
    edited = site.apply("PivotJob", "evacuate", job | {"clusters": ["other"]}, run=run_tool)
    assert "cannot be changed" in edited.stderr

    with (
        History((site.source, site.target), ["moved"]) as history,
        pod(site.target, tmp_path / "1") as first,
    ):
        first.until(lambda: "before-commit" in site.hook.points, "the freeze")
        site.kubectl("delete", "pivotjob/evacuate", "--wait=false")
        first.process.kill()
        site.hook.clear()
        with pod(site.target, tmp_path / "2") as second:
            site.wait("Complete", "pivotrun/now")
            site.kubectl("wait", "--for=delete", "pivotjob/evacuate", "--timeout=60s")
            assert second.logged("run resumed") and not second.logged("run started")
            finished = site.status("PivotRun", "now")

            site.apply("PivotJob", "evacuate", job)
            site.apply("PivotRun", "now", {"job": "evacuate"})
            site.apply("PivotRun", "later", {"job": "evacuate"})
            site.wait("Complete", "pivotrun/later")
            assert len(second.logged("run started")) == 1
            second.stop()

    assert site.status("PivotRun", "now") == finished and finished["report"]["outcome"] == "moved"
    assert site.status("PivotRun", "later")["report"]["outcome"] == "already-moved"
    assert site.hook.points == [
        *("before-pause", "before-commit", "before-commit", "after-unpause"),
        *("after-run", "after-run"),
    ]
    assert_promises(history.events)
    assert_arrived(before, dump(site.target, "moved"))
    assert_empty(dump(site.source, "moved"))


def test_a_job_that_is_spoilt_in_mid_run_is_rolled_back(site, tmp_path):
    seed(site.source, metal3_fleet("spoilt", 1, 1, 0))
    before = dump(site.source, "spoilt")
    job, calls = MOVE | {"namespaces": ["spoilt"], "hooks": ["site"]}, len(site.hook.calls)
    site.hook.set("hang", "before-commit")
    site.apply("PivotJob", "spoilt", job)
    site.apply("PivotRun", "spoilt", {"job": "spoilt"})

    with pod(site.target, tmp_path / "1") as first:
        first.until(lambda: "before-commit" in site.hook.points[calls:], "the freeze")
    site.hook.clear()
    site.apply("PivotJob", "spoilt", job | {"schedule": "now and then"})
    with pod(site.target, tmp_path / "2") as second:
        second.until(lambda: site.status("PivotRun", "spoilt").get("finished"), "the run's end")
        second.stop()

    assert "spec.schedule" in site.message("PivotJob", "spoilt")
    assert "It is rolled back" in site.message("PivotRun", "spoilt")
    assert_unchanged(before, dump(site.source, "spoilt"))
    assert_empty(dump(site.target, "spoilt"))
    assert site.hook.points[-2:] == ["after-rollback", "after-run"]


def test_pivots_own_resources_stay_where_they_are(site):
    seed(site.target, metal3_fleet("theirs", 0, 0, 1))
    move_label = {"clusterctl.cluster.x-k8s.io/move": ""}
    metadata = {"namespace": "theirs", "name": "own", "labels": move_label}
    run = {"apiVersion": VERSION, "kind": "PivotRun", "metadata": metadata, "spec": {"job": "a"}}
    site.target.api.create(run)

    flags = ("--kubeconfig", site.target.kubeconfig, "-n", "theirs", "--include", "PivotRun")
    objects = pivot("plan", *flags, "-o", "json").json["objects"]

    (own,) = (each for each in objects if each["object"]["kind"] == "PivotRun")
    assert (own["fate"], own["reason"]) == ("stay", "it is one of pivot's own resources")


def test_uninstalling_leaves_the_stored_state_the_jobs_and_the_fleets(site):
    api = site.target.api

    def kept():
        kinds = [("v1", "ConfigMap", "pivot-system"), (VERSION, "PivotJob", "team")]
        return [[each["metadata"]["uid"] for each in api.list(*kind)] for kind in kinds]

    before, fleet = kept(), dump(site.target, "theirs").keys()
    helm(site.target, "uninstall", "pivot")

    assert api.find("apps/v1", "Deployment", "pivot", "pivot") is None
    assert kept() == before and all(before) and dump(site.target, "theirs").keys() == fleet
    for name in ("pivot-system", "theirs"):
        assert "deletionTimestamp" not in api.get("v1", "Namespace", "", name)["metadata"]
