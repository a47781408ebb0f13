"""`--provider-file`: the format's errors, and moves that depend on a description."""

from pathlib import Path

import pytest

from pivot.errors import UsageError
from pivot.files.providers import load_providers
from pivot.sandbox.api import address
from pivot.sandbox.seeding import seed
from pivot.sandbox.systems import Size, other
from tests.providers.kinds import CONTRACT_PAUSING, annotate, named, serve, warnings
from tests.support.commands import between, pivot
from tests.support.dumps import assert_arrived, assert_empty, assert_unchanged, dump
from tests.support.history import History
from tests.support.promises import OwnPause, annotated, assert_promises
from tests.support.standbys import DOWN, Sites

EXAMPLE = Path(__file__).parents[2] / "config" / "provider.example.yaml"
BLOCK = "clusterctl.cluster.x-k8s.io/block-move"


class Suspend(OwnPause):
    def holds(self, body):
        return body["spec"]["paused"]


def judge(history):
    for event in history.events:
        if event.key.kind == "LoadBalancer":  # the checker knows a pause in the spec by this name
            event.object["spec"]["paused"] = event.object["spec"].pop("suspend")
            event.object.get("status", {}).pop("certificateVersion", None)
    acme = {"LoadBalancer": Suspend(), "AddressPool": annotated("acme.example.com/paused")}
    pausing = CONTRACT_PAUSING | {("acme.example.com", k): v for k, v in acme.items()}
    assert_promises(history.events, pausing=pausing)


@pytest.fixture(scope="module")
def pair(planes):
    serve(planes, other.provider_crds())
    return planes


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("version: 1", "version: 2", "only version 1"),
        ("    allocator: true", "    alocator: true", "Did you mean `allocator`?"),
        ("spec.addressPool", "spec..pool", "must be a path"),
        ("spec.addressPool", "spec.pools[0]", "must be a path"),
        ("relation: joins", "relation: owns", "'uses', 'holds'"),
        ("kind: SiteProfile", "kind: siteprofiles", "the kind alone"),
        ("group: cluster.x-k8s.io", "group: cluster.x-k8s.io/v1beta2", "without its version"),
        ("pause:\n      field: spec.suspend", "pause:\n      field: status.off", "under spec"),
        ("- condition: Ready", "- {}", "either a condition"),
        ("- field: status.certificateVersion", "- field: spec.version", "under status"),
        (
            "- group: acme.example.com\n    kind: AddressPool",
            "- group: cluster.x-k8s.io\n    kind: Machine",
            "knows Machine.cluster.x-k8s.io already",
        ),
        (
            "- group: acme.example.com\n    kind: AddressPool",
            "- group: resources.azure.com\n    kind: ResourceGroup",
            "already",
        ),
        (
            "- group: acme.example.com\n    kind: SiteProfile",
            "- group: acme.example.com\n    kind: AddressPool",
            "describes AddressPool.acme.example.com too",
        ),
        (
            "- group: acme.example.com\n    kind: SiteProfile",
            "- {group: a.b, kind: Vague}\n  - group: acme.example.com\n    kind: SiteProfile",
            "either a pause or a controller",
        ),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, old, new, words):
    text, path = EXAMPLE.read_text(), tmp_path / "acme.yaml"
    line = text[: text.index(old)].count("\n") + 1
    path.write_text(text.replace(old, new, 1))
    with pytest.raises(UsageError) as raised:
        load_providers([path])
    assert f"{path}:{line}: " in raised.value.cause
    assert words in raised.value.cause


def test_layout_and_repeats_do_not_change_a_description(tmp_path):
    (first,), path = load_providers([EXAMPLE]), tmp_path / "acme.json"
    path.write_text(first.description)
    assert [each.description for each in load_providers([path, EXAMPLE])] == [first.description]


@pytest.mark.thorough
def test_a_misspelt_kind_is_refused_by_every_command_that_reads_a_cluster(
    pair, namespace, tmp_path
):
    seed(pair.source, other.fleet(Size(namespace, machines=0)))
    file = tmp_path / "acme.yaml"
    file.write_text(EXAMPLE.read_text().replace("kind: LoadBalancer", "kind: LoadBalancr"))
    both = between(*pair, namespace)
    snapshot = ["snapshot", *both[:2], "-n", namespace, "--store", tmp_path, "--no-encryption"]

    for command in (["move", *both], ["sync", *both], snapshot):
        refused = pivot(*command, "--provider-file", file, "-o", "json").expect(3)
        assert ("described-kind-unknown", None) in refused.findings()
        assert "Did you mean LoadBalancer" in refused.out and "acme.yaml:" in refused.out


def test_described_kinds_are_checked_paused_and_carried(pair, namespace):
    stored = seed(pair.source, other.fleet(Size(namespace, machines=0)))
    balancer, tls = (
        address(named(stored, "LoadBalancer", "cluster-0")),
        named(stored, "Secret", "cluster-0-tls"),
    )
    flags = [*between(*pair, namespace), "--provider-file", EXAMPLE, "-o", "json"]

    pair.source.api.patch(*balancer, {"status": {"phase": "Draining"}}, subresource="status")
    assert pivot("plan", *flags).expect(3).findings() == {("not-ready", "LoadBalancer/cluster-0")}
    status = {"phase": "Standby", "certificateVersion": tls["metadata"]["resourceVersion"]}
    pair.source.api.patch(*balancer, {"status": status}, subresource="status")

    before = dump(pair.source, namespace)
    with History(pair, namespace) as history:
        assert not warnings(pivot("move", *flags).expect(0))

    judge(history)
    after = dump(pair.target, namespace)
    version = after.one("Secret", "cluster-0-tls")["metadata"]["resourceVersion"]
    before.one("LoadBalancer", "cluster-0")["status"]["certificateVersion"] = version
    # Unpausing changed the spec, which the target's controller has yet to observe.
    copy = after.one("LoadBalancer", "cluster-0")
    copy["metadata"]["generation"] -= 1
    assert_arrived(before, after)
    assert [key.kind for key in dump(pair.source, namespace)] == ["SiteProfile"]


@pytest.mark.thorough
def test_a_run_is_taken_up_only_with_the_same_description(pair, namespace, tmp_path):
    fleet = other.fleet(Size(namespace, machines=0))
    seed(pair.source, fleet)
    annotate(pair.source, named(fleet, "SandboxCluster", "cluster-0"), {BLOCK: ""})
    before, flags = dump(pair.source, namespace), between(*pair, namespace)
    changed = tmp_path / "changed.yaml"
    changed.write_text(EXAMPLE.read_text().replace("spec.suspend", "spec.off"))

    with History(pair, namespace) as history:
        stuck = ["--pause-timeout", "1s", "--no-rollback"]
        pivot("move", *flags, "--provider-file", EXAMPLE, *stuck).expect(1)
        paused = dump(pair.source, namespace)
        for command in (["move"], ["rollback"], ["rollback", "--provider-file", changed]):
            assert "--provider-file FILE_OF_acme" in " ".join(
                pivot(*command, *flags).expect(3).err.split()
            )
        assert_unchanged(paused, dump(pair.source, namespace))
        pivot("rollback", *flags, "--provider-file", EXAMPLE).expect(0)

    judge(history)
    assert_unchanged(before, dump(pair.source, namespace))
    assert_empty(dump(pair.target, namespace))


@pytest.mark.thorough
def test_a_standby_and_a_snapshot_keep_to_their_description(pair, namespace, tmp_path):
    seed(pair.source, other.fleet(Size(namespace, machines=0)))
    flags = [*between(*pair, namespace), "--state-namespace", f"{namespace}-state"]
    described = ["--provider-file", EXAMPLE]
    source, target = flags[:2] + flags[4:], flags[2:]
    pivot("snapshot", *source, *described, "--store", tmp_path, "--no-encryption").expect(0)

    pivot("restore", *target, "--store", tmp_path).expect(0)

    standby = dump(pair.target, namespace)
    assert standby.one("LoadBalancer", "cluster-0")["spec"]["suspend"] is True
    for command in (["sync", *flags], ["failover", *target, "--source-is-down"]):
        assert "provider-file-missing" in pivot(*command).expect(3).err
    assert_unchanged(standby, dump(pair.target, namespace))


@pytest.mark.thorough
def test_fence_and_a_directory_keep_to_the_description(pair, namespace, tmp_path):
    seed(pair.source, other.fleet(Size(namespace, machines=0)))
    sites, described = Sites(*pair, namespace), ["--provider-file", EXAMPLE]
    source = ["--kubeconfig", pair.source.kubeconfig, "-n", namespace]
    pivot("move", *source, *described, "--to-directory", tmp_path).expect(0)

    with History(pair, namespace) as history:
        pivot("move", "--from-directory", tmp_path, *sites.alone, *DOWN[1:]).expect(0)
    (born,) = (
        e.object for e in history.events if (e.type, e.key.kind) == ("ADDED", "LoadBalancer")
    )
    assert born["spec"].get("suspend") is True

    assert sites.run("fence", code=3).findings() == {("provider-file-missing", None)}
    sites.run("fence", *described)
    assert sites.on(pair.source).one("LoadBalancer", "cluster-0")["spec"]["suspend"] is True
