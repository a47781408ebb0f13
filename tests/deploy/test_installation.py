"""deploy/ on real API servers, where pivot has the shipped roles' tokens and nothing else."""

import contextlib
import json
import subprocess
import threading
import urllib.request
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from pivot.sandbox import crds
from pivot.sandbox.api import wait_for
from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.parts import build, owner
from pivot.sandbox.seeding import seed
from tests.deploy.manifests import DEPLOY, render
from tests.deploy.prometheus import scraping
from tests.support.commands import PIVOT, between, pivot
from tests.support.dumps import assert_arrived, assert_empty, dump
from tests.support.planes import schemas, start_pair
from tests.support.proxy import FaultProxy
from tests.telemetry.scrapes import ROOT, free_port, program, promtool

HOLDING_USER_DATA = (
    ("kubeadmconfigs", "bootstrap.cluster.x-k8s.io"),
    ("clusters", "cluster.x-k8s.io"),
    ("hardware", "tinkerbell.org"),
    ("metal3datatemplates", "infrastructure.cluster.x-k8s.io"),
)


@dataclass
class Account:
    plane: object
    name: str

    def __post_init__(self):
        self.plane.api.get("v1", "ServiceAccount", "pivot", self.name)
        self.token = self.plane.service_account_token("pivot", self.name)
        self.kubeconfig = self.plane.kubeconfig_for(token=self.token)

    def may(self, verb, resource, namespace="", group=""):
        plural, _, part = resource.partition("/")
        asked = {"verb": verb, "resource": plural, "subresource": part}
        spec = {
            "user": f"system:serviceaccount:pivot:{self.name}",
            "resourceAttributes": asked | {"namespace": namespace, "group": group},
        }
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        return self.plane.api.request("POST", path, {"spec": spec})["status"]["allowed"]


@dataclass
class Installation:
    source: object
    target: object
    folder: Path

    def apply(self, plane, name, **overlay):
        for obj in render(self.folder, name, **overlay):
            plane.api.apply(obj, "kustomize", fieldValidation="Strict")

    def install(self):
        self.apply(self.source, "rbac/reader")
        self.apply(self.source, "rbac/mover")
        # The operator's own schemas are not here, so its two objects are only stored.
        for kind in ("ServiceMonitor", "PrometheusRule"):
            crds.add(self.target, "monitoring.coreos.com/v1", kind)
        self.apply(self.target, "base", components=["monitoring"])
        self.reader = Account(self.source, "pivot-reader")
        self.mover = Account(self.source, "pivot-mover")
        self.daemon = Account(self.target, "pivot-mover")

    def add_fleet(self, namespace):
        seed(self.source, metal3_fleet(namespace, 1, 1, 1))
        for account in (self.mover, self.daemon):
            account.plane.api.ensure_namespace(namespace)
            self.apply(account.plane, "rbac/fleet", namespace=namespace)
            wait_for(lambda a=account: a.may("create", "secrets", namespace), "the bindings")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A pair of its own, since the manifests' names are fixed."""
    folder = tmp_path_factory.mktemp("overlay")
    render(folder, "base")
    strict = "--enable-admission-plugins=OwnerReferencesPermissionEnforcement"
    with start_pair(flags=[strict]) as planes:
        installation = Installation(*planes, folder)
        installation.install()
        yield installation


def test_the_pods_pass_the_restricted_profile_and_their_configuration_is_valid(site, tmp_path):
    api = site.target.api
    deployment = api.get("apps/v1", "Deployment", "pivot", "pivot")["spec"]
    template = deployment["template"]
    metadata = {"namespace": "pivot", "name": "replica", **template["metadata"]}
    api.create({"apiVersion": "v1", "kind": "Pod", **template, "metadata": metadata}, dryRun="All")
    (container,) = template["spec"]["containers"]
    assert deployment["replicas"] == 2 and container["securityContext"]["readOnlyRootFilesystem"]

    service = api.get("v1", "Service", "pivot", "pivot")
    monitor = api.get("monitoring.coreos.com/v1", "ServiceMonitor", "pivot", "pivot")["spec"]
    assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert service["spec"]["selector"].items() <= template["metadata"]["labels"].items()

    text = api.get("v1", "ConfigMap", "pivot", "pivot-config")["data"]["pivot.yaml"]
    assert f"listen: 0.0.0.0:{container['ports'][0]['containerPort']}" in text
    assert text == (DEPLOY / "base/pivot.yaml").read_text()
    (tmp_path / "pivot.yaml").write_text(text)
    assert "standby" in pivot("config", "check", "--config", tmp_path / "pivot.yaml").expect(0).out


@pytest.mark.thorough
def test_the_roles_suffice_for_a_snapshot_a_sync_a_failover_and_a_move(site, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    site.add_fleet("fleet")
    before = dump(site.source, "fleet")

    def run(*command):
        result = pivot(*command, "-n", "fleet", "-o", "json").expect(0)
        # Neither a check that lacked a right, nor a kind out of sight.
        found = {each["id"] for each in result.json["findings"]}
        assert found <= {"no-controllers", "hosts-still-known"}, result.json["findings"]
        return result.json

    store = ["--store", tmp_path, "--no-encryption"]
    assert run("snapshot", "--kubeconfig", site.reader.kubeconfig, *store)["objects"] == len(before)
    assert run("sync", *between(site.reader, site.daemon))["written"]["created"] == len(before)
    refused = pivot("move", *between(site.reader, site.daemon, "fleet"), "-o", "json").expect(3)
    assert refused.findings() == {("permission-missing", None)}

    assert run("failover", *between(site.mover, site.daemon))["outcome"] == "failed-over"
    assert_arrived(before, dump(site.target, "fleet"))
    assert run("move", *between(site.daemon, site.mover))["outcome"] == "moved"
    assert_empty(dump(site.target, "fleet"))
    reasons = {event["reason"] for event in site.source.api.list("v1", "Event", "fleet")}
    assert reasons == {"FailoverCompleted", "MoveCompleted"}


def test_taking_an_owner_off_needs_delete_where_the_server_enforces_it(site):
    site.add_fleet("owning")
    api = site.source.api
    (cluster,) = api.list("cluster.x-k8s.io/v1beta2", "Cluster", "owning")
    reference = owner(cluster) | {"uid": cluster["metadata"]["uid"]}
    api.create(build("v1", "ServiceAccount", "owning", "agent", [reference]))
    grant(site.mover, "owning", [""], ["serviceaccounts"], ["get", "patch"])

    refused = pivot("move", *between(site.mover, site.daemon, "owning"), "-o", "json").expect(3)

    assert refused.findings() == {("permission-missing", "ServiceAccount/agent")}
    assert "delete" in str(refused.json["findings"])


def test_blocking_an_owners_deletion_needs_its_finalizers_where_the_server_enforces_it(site):
    seed(site.source, metal3_fleet("blocking", 1, 1, 0))
    site.target.api.ensure_namespace("blocking")
    plurals = [crd["spec"]["names"]["plural"] for crd in schemas()]
    resources = ["secrets", "configmaps", *plurals, *(f"{each}/status" for each in plurals)]
    grant(site.daemon, "blocking", ["*"], resources, ["*"])

    refused = pivot("move", *between(site.source, site.daemon, "blocking"), "-o", "json").expect(3)

    assert {check for check, _ in refused.findings()} == {"permission-missing"}
    assert "blockOwnerDeletion" in str(refused.json["findings"])


def grant(account, namespace, groups, resources, verbs):
    rbac = "rbac.authorization.k8s.io"
    rule = {"apiGroups": groups, "resources": resources, "verbs": verbs}
    account.plane.api.create(build(f"{rbac}/v1", "Role", namespace, "more") | {"rules": [rule]})
    binding = build(f"{rbac}/v1", "RoleBinding", namespace, "more")
    binding["roleRef"] = {"apiGroup": rbac, "kind": "Role", "name": "more"}
    binding["subjects"] = [{"kind": "ServiceAccount", "name": account.name, "namespace": "pivot"}]
    account.plane.api.create(binding)
    wait_for(lambda: account.may("patch", resources[0], namespace), "the binding")


def test_the_roles_go_no_further(site):
    site.add_fleet("bounded")
    for account in (site.reader, site.mover, site.daemon):
        assert account.may("get", "secrets", "bounded")
        for namespace in ("", "pivot", "kube-system"):
            assert not any(account.may(verb, "secrets", namespace) for verb in ("get", "list"))
        for plural, group in HOLDING_USER_DATA:
            assert account.may("watch", plural, "bounded", group)
            assert not any(account.may(verb, plural, "default", group) for verb in ("get", "list"))
        assert not account.may("get", "pods/exec", "bounded")
        assert not account.may("create", "pods", "bounded")
        assert not account.may("create", "rolebindings", "bounded", "rbac.authorization.k8s.io")
        assert not account.may("delete", "clusters", "default", "cluster.x-k8s.io")
    for verb in ("create", "update", "patch", "delete"):
        assert not site.reader.may(verb, "baremetalhosts", "bounded", "metal3.io")
        assert not site.reader.may(verb, "secrets", "bounded")
        assert not site.reader.may(verb, "configmaps", "pivot-system")


@contextlib.contextmanager
def replica(folder, port, config):
    file, log = folder / f"{port}.yaml", folder / f"{port}.log"
    file.write_text(yaml.safe_dump(config | {"listen": f"127.0.0.1:{port}"}))
    with (
        log.open("w") as stream,
        subprocess.Popen([*PIVOT, "daemon", "--config", file], stderr=stream) as process,
    ):
        try:
            yield file
        finally:
            process.kill()
            print(log.read_text())


@pytest.mark.thorough
def test_prometheus_scrapes_two_replicas_at_work_and_every_panel_has_data(site, tmp_path):
    program("prometheus")
    site.add_fleet("watched")
    (tmp_path / "store").mkdir()
    store, rare = {"store": "store"}, {"namespaces": ["watched"], "schedule": "@yearly"}
    jobs = {
        "snapshot": {"from": "read-only", "no_encryption": True, **store},
        "drill": {"to": "standby", **store},
        "sync": {"from": "read-only", "to": "standby"},
        "move": {"from": "primary", "to": "standby", "no_detach_hosts": True},
    }
    ports, seen = [free_port(), free_port()], threading.Event()

    def hold_the_commit(request):
        if not request.answered and '"state": "committed"' in str(request.body):
            prometheus.wait('pivot_run_phase{job_name="move", phase="commit"} == 1')
            seen.set()

    with contextlib.ExitStack() as stack:
        primary = stack.enter_context(
            FaultProxy(site.source, hold_the_commit, token=site.mover.token)
        )
        clusters = {"primary": primary, "read-only": site.reader, "standby": site.daemon}
        config = {
            "home": "standby",
            "job_lease_duration": "15s",
            "status_interval": "10s",
            "clusters": {name: {"kubeconfig": str(c.kubeconfig)} for name, c in clusters.items()},
            "jobs": {name: {"action": name, **rare, **keys} for name, keys in jobs.items()},
        }
        file, _ = (stack.enter_context(replica(tmp_path, port, config)) for port in ports)
        prometheus = stack.enter_context(scraping(tmp_path, ports))
        prometheus.wait("count(pivot_lease_held) == 8 and sum(pivot_lease_held) == 4")
        for job in jobs:
            if job == "move":
                prometheus.wait("pivot_failover_ready == 1")
            pivot("run", job, "--config", file).expect(0)
        assert seen.is_set()
        prometheus.wait('sum(pivot_runs_total{result="succeeded"}) == 4')
        prometheus.wait('pivot_side_active{job_name="move", cluster="standby"} == 1')

        panels = json.loads((ROOT / "grafana/pivot.json").read_text())["panels"]
        answers = {
            (panel["title"], panel["type"]): prometheus.ever(
                query["expr"].replace("$job_name", ".*").replace("$__rate_interval", "1m")
            )
            for panel in panels
            for query in panel.get("targets", ())
        }
        assert len(answers) > 25 and [panel for panel in answers if not answers[panel]] == []
        assert max(answers["Failover", "stat"]) == answers["Steps done", "bargauge"][-1] == 1
        assert answers["Replicas", "stat"][-1] == 2
        (group,) = prometheus.get("rules")["groups"]
        assert {rule["health"] for rule in group["rules"]} == {"ok"}
        assert len(prometheus.now("job_name:pivot_job_enabled:info")) == 4
        assert prometheus.ever('ALERTS{alertstate="firing"}') == []
        for port in ports:
            with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as reply:
                promtool("check", "metrics", input=reply.read().decode())
