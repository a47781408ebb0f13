"""The daemon's file."""

import re
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import jsonschema
import orjson
import pytest
import yaml

from pivot.cli import arguments
from pivot.cli.app import app
from pivot.daemon import managers
from pivot.daemon.config import read_config
from pivot.daemon.file_format import KEYS_OF, FileKeys, json_schema
from pivot.daemon.key_problems import key_of
from pivot.kube import Access
from pivot.move import moving
from pivot.move.status.managers import ClusterView, Managers
from pivot.objects.identity import Identity
from pivot.objects.keys import Key
from pivot.plan.epochs import Epoch
from pivot.providers import load_rules
from pivot.state.evidence import ClusterState
from tests.support.commands import pivot

ROOT = Path(__file__).parents[2]
SAMPLE = """\
listen: 127.0.0.1:9464
clusters:
  a: {kubeconfig: a.yaml}
  b: {kubeconfig: b.yaml}
jobs:
  evacuate: {action: move, from: a, to: b, namespaces: [fleet], schedule: "0 2 * * 6"}
"""
NO_KEY = {
    # A cluster's entry has these.
    *("--kubeconfig-context", "--to-kubeconfig-context", "--tinkerbell-kubeconfig-context"),
    # The daemon has its own logs and metrics.
    *("--output", "--v", "--hide-api-warnings", "--config"),
    *("--metrics-listen", "--metrics-file", "--metrics-name"),
    # These are for a person to decide.
    *("--source-is-down", "--max-age", "--to-directory", "--from-directory", "--remove"),
}


@pytest.fixture
def file(tmp_path):
    return tmp_path / "daemon.yaml"


def with_job(file, *lines, action="move"):
    """The lines start at line 11."""
    head = SAMPLE.partition("  evacuate")[0]
    job = ["it:", f"  action: {action}", "  from: a", "  to: b", "  namespaces: [fleet]"]
    file.write_text(head + "".join(f"  {x}\n" for x in [*job, *(f"  {x}" for x in lines)]))
    return file


def test_the_smallest_file(file):
    file.write_text(SAMPLE)
    job = read_config(file).jobs["evacuate"]
    assert job.spec.fleet.kubeconfigs.source == Access(str(file.parent / "a.yaml"))
    assert (job.home, job.timing.start_deadline, job.timing.timeout) == ("b", 600, None)
    shown = pivot("config", "check", "--config", file).expect(0)
    assert len(re.findall(r"Sat \S+ 02:00:00\+00:00", shown.out)) == 3
    assert "daemon.yaml:3: clusters.a.kubeconfig" in shown.err


@pytest.mark.parametrize("action", KEYS_OF)
def test_no_flag_lacks_a_key(action):
    flags = arguments.parse(app, [action]).accepts - {"--help", "--version"} - NO_KEY
    unused = {"drill": {"--kubeconfig"}, "failover": {"--wave-size"}}.get(action, set())
    assert len(flags) > 15
    assert {flag for flag in flags - unused if key_of(flag) not in KEYS_OF[action]} == set()


def test_keys_mean_what_their_flags_mean(file, monkeypatch):
    keys = {
        "cluster": "one",
        "selector": "a=b",
        "include": "Secret/x",
        "exclude": "Secret/y",
        "to-namespace": "new",
        "allow": "cannot-read",
        "wait": "1m",
        "wait-healthy": "2m",
        "concurrency": 3,
        "qps": 4.5,
        "request-timeout": 5,
        "retry-for": "6s",
        "pause-timeout": "7s",
        "lease-duration": "8s",
        "state-namespace": "state",
        **dict.fromkeys(("spares", "skip-unready", "detach-hosts", "no-stage"), "true"),
        "no-rollback": "true",
        "no-encryption": "true",
        "backup-to": file.parent / "store",
    }
    given = []

    async def move(options, *_, **__):
        given.append(options)
        raise moving.NothingToResumeError(None)

    monkeypatch.setattr("pivot.snapshots.taking.move", move)
    clusters = ("--kubeconfig", file.parent / "a.yaml", "--to-kubeconfig", file.parent / "b.yaml")
    pivot("move", *clusters, "-n", "fleet", *(f"--{k}={v}" for k, v in keys.items())).expect(3)
    with_job(file, *(f"{key_of(flag)}: {value}" for flag, value in keys.items()))
    assert [read_config(file).jobs["it"].spec] == given


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("shedule: '@daily'", "Did you mean `schedule`?"),
        ("wait-healthy: 5m", "Did you mean `wait_healthy`?"),
        ("schedule: 0 2 * *", "is not a schedule"),
        ("time_zone: Berlin", "Did you mean Europe/Berlin?"),
        ("keep: 3", "It is for: snapshot."),
        ("tinkerbell: bb", "Did you mean `b`?"),
        ("selector:", "has no value"),
        ("clusters: []", "at least 1"),
        ("clusters: ['']", "`clusters` is empty"),
        ("wait: soon", "jobs.it.wait: 'soon' is not a duration"),
        ("timeout: 0", "out of range"),
        ("concurrency: 0", "`concurrency` is 0"),
        ("retries: yes", "integer"),
        ("allow: [cannot-reed]", "cannot-read"),
        ("to_namespace: New", "cannot be a namespace"),
        ("patches: [gone.yaml]", "gone.yaml"),
        ("source_is_down: true", "never fails over without the source"),
        ("recipients: AGE-SECRET-KEY-1HUNTER2", "this is a private key"),
    ],
)
def test_a_mistake_names_its_line(file, line, message):
    shown = pivot("config", "check", with_job(file, line)).expect(2).err
    assert "daemon.yaml:11: " in shown and message in shown and "HUNTER2" not in shown


def test_a_sync_gives_up_on_a_dead_source_before_a_failover_gives_up_on_it(file):
    limits = read_config(with_job(file, action="sync")).jobs["it"].spec.fleet.limits
    assert limits.request_timeout + limits.retry_for < 30


def with_snapshot_job(file, retention):
    job = "action: snapshot, from: a, home: b, namespaces: [fleet], store: s, no_encryption: true"
    head = SAMPLE.partition("  evacuate")[0]
    file.write_text(f"{head}  it: {{{job}, schedule: every 15m, {retention}}}\n")
    return file


def test_a_small_bare_number_is_no_age_for_snapshots(file):
    shown = pivot("config", "check", with_snapshot_job(file, "keep_for: 7")).expect(2).err
    assert "daemon.yaml:6: jobs.it.keep_for" in shown and "7d" in shown


def test_a_count_that_defeats_the_age_is_pointed_out_and_in_no_example(file):
    def doubts(path):
        return [each for each in read_config(path).warnings if "keep_for" in each]

    (doubt,) = doubts(with_snapshot_job(file, "keep: 200, keep_for: 7d"))
    assert "2 d 2 h" in doubt
    assert doubts(with_snapshot_job(file, "keep: 672, keep_for: 7d")) == []
    assert doubts(ROOT / "config" / "daemon.example.yaml") == []


def test_a_number_may_be_quoted(file):
    assert read_config(with_job(file, 'retries: "5"')).jobs["it"].timing.retries == 5


def test_a_job_may_have_the_name_of_a_key(file):
    file.write_text(SAMPLE.replace("evacuate", "snapshot").replace("schedule", "shedule"))
    assert "Did you mean `schedule`?" in pivot("config", "check", file).expect(2).err


def test_in_cluster_never_falls_back_to_a_kubeconfig(file, monkeypatch):
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    file.write_text(SAMPLE.replace("{kubeconfig: b.yaml}", "{in_cluster: true}"))
    assert "not running in a pod" in pivot("jobs", "--config", file).expect(1).out


def test_the_schema_the_examples_and_the_reference_are_current():
    schema = orjson.loads((ROOT / "config" / "daemon.schema.json").read_bytes())
    assert schema == json_schema(), "Run `make docs`."
    examples = sorted((ROOT / "config").glob("daemon*.yaml"))
    assert examples
    for example in examples:
        # Their key files are the user's to make.
        assert read_config(example).jobs
        jsonschema.validate(yaml.safe_load(example.read_text()), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(yaml.safe_load(SAMPLE.replace("schedule", "store")), schema)
    reference = (ROOT / "docs/reference/configuration.md").read_text()
    keys = {*FileKeys.model_fields, *(key for keys in KEYS_OF.values() for key in keys)}
    assert {key for key in keys if f"`{key}`" not in reference} == set()


def status(sides, standby=None):
    """For each side that answers: its Cluster's (paused by, epoch, here), or None."""
    key, rules, read = Key("cluster.x-k8s.io", "Cluster", "fleet", "x"), load_rules(), []
    for name, (holder, number, here) in ((name, each) for name, each in sides.items() if each):
        body = {"apiVersion": f"{key.group}/v1beta2", "kind": key.kind, "metadata": {"uid": name}}
        body = rules.of(body).pause.applied(body, holder) if holder else body
        site = SimpleNamespace(name=name, identity=Identity(name, name))
        state = ClusterState(
            site.identity, {key: Epoch(number, here, ("a", "b"))} if number else {}
        )
        read.append(ClusterView(site, state, {key: body}, set(), number))
    where, other = SimpleNamespace(name=standby), key._replace(name="y")
    kept = SimpleNamespace(cluster=where, source_down=None, keys=[other])
    return SimpleNamespace(
        standbys=[kept] if standby else [],
        units=Managers(read, rules).units(),
        unreachable=sorted({"a", "b"} - set(sides)),
    )


FIRST, TOOK_OVER, GAVE_AWAY = ("", 0, True), ("", 1, True), ("fence", 1, False)
MANAGING_SIDES = {
    "new": (status({"a": FIRST, "b": None}), "a", []),
    "dead-source": (status({"b": ("s1", 0, False)}, standby="b"), "a", []),
    "taken-over": (status({"b": TOOK_OVER}), "b", []),
    "back": (status({"a": FIRST, "b": TOOK_OVER}), "b", ["a"]),
    "mid-move": (status({"a": ("0123", 0, True), "b": TOOK_OVER}), "b", []),
    "planned": (status({"a": GAVE_AWAY, "b": TOOK_OVER}, standby="a"), "b", []),
    "new-manager-is-dead": (status({"a": ("s1", 0, False)}, standby="a"), "b", []),
    "partial": (status({"a": GAVE_AWAY, "b": TOOK_OVER}, standby="b"), "a", []),
    "and-back": (status({"a": ("", 2, True), "b": TOOK_OVER}), "a", ["b"]),
    "elsewhere": (status({"a": GAVE_AWAY, "b": None}), "a", []),
}


@pytest.mark.parametrize(
    ("document", "manager", "to_fence"), MANAGING_SIDES.values(), ids=MANAGING_SIDES
)
def test_the_managing_cluster(file, document, manager, to_fence):
    job = read_config(with_job(file, action="sync")).jobs["it"]
    assert managers.managing_cluster(job, document) == manager
    assert list(managers.unaware(job, document)) == to_fence


def test_a_job_that_turns_round_undoes_its_renames(file):
    job = read_config(with_job(file, "to_namespace: new", action="sync")).jobs["it"]
    there, back = job.fleet_from("a"), job.fleet_from("b")
    assert back.kubeconfigs == replace(
        there.kubeconfigs, source=there.kubeconfigs.target, target=there.kubeconfigs.source
    )
    assert (back.selection.namespaces, back.selection.namespace_map) == (("new",), {"new": "fleet"})
