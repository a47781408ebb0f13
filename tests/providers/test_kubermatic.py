"""Kubermatic's machines on its own schemas and Tinkerbell's. No controller runs."""

import base64

import pytest

from pivot.sandbox.api import address
from pivot.sandbox.own_nodes import add_nodes, scale
from pivot.sandbox.parts import build, secret
from pivot.sandbox.seeding import seed
from pivot.sandbox.systems import Size, kubermatic, tinkerbell
from pivot.sandbox.systems.kubermatic import CONTROLLER
from pivot.sandbox.systems.tinkerbell import TINK
from tests.support.commands import between, pivot
from tests.support.dumps import assert_arrived, assert_empty, assert_unchanged, dump
from tests.support.history import History
from tests.support.machines import assert_sets_stay_whole, refusals, writes
from tests.support.promises import assert_promises
from tests.support.proxy import FaultProxy
from tests.support.standbys import DOWN, Sites

MACHINE = "Machine/worker-0-a-0"
OWNED_BY = "machine-controller/owned-by"
RUNNING = ("controller-running", "Deployment/machine-controller")


@pytest.fixture(autouse=True)
def stopped(three):
    for plane in three.pair:
        scale(plane, CONTROLLER, 0)


def seeded(three, namespace, machines=1, change=lambda _: None):
    objects = kubermatic.machines(Size(namespace, machines=machines), f"{namespace}-hw")
    change(objects)
    add_nodes(three.target, seed(three.source, objects))


def settings(body):
    return body["spec"].get("template", body)["spec"]["providerSpec"]["value"]


@pytest.mark.thorough
def test_machines_take_hardware_along_and_no_set_could_scale(three, namespace):
    where = f"{namespace}-hw"
    seeded(three, namespace, machines=2)
    seed(three.source, kubermatic.servers(Size(namespace, machines=2, spares=1), where))
    before = dump(three.source, namespace)
    emptied = ("--tinkerbell-kubeconfig", three.source.kubeconfig)
    assert ("hardware-missing", MACHINE) in refusals(*between(*three.pair, namespace), *emptied)

    with History(three.pair, {namespace, where}) as history:
        pivot("move", *between(*three.pair, namespace)).expect(0)

    assert_promises(history.events)
    assert_sets_stay_whole(history.events)
    assert_arrived(before, dump(three.target, namespace))
    assert_empty(dump(three.source, namespace))
    names = [[k.name for k in dump(p, where) if k.kind == "Hardware"] for p in three.pair]
    assert names == [["server-2"], ["server-0", "server-1"]]


@pytest.mark.thorough
def test_a_third_cluster_is_checked_but_never_by_an_objects_kubeconfig(three, namespace):
    where, flags = f"{namespace}-hw", between(*three.pair, namespace)
    with FaultProxy(three.tinkerbell) as inline, FaultProxy(three.tinkerbell) as given:
        value = base64.b64encode(inline.kubeconfig.read_bytes()).decode()

        def put_kubeconfig(objects):
            for body in objects:
                settings(body)["cloudProviderSpec"]["driverSpec"]["auth"]["kubeconfig"]["value"] = (
                    value
                )

        seeded(three, namespace, change=put_kubeconfig)
        blind = pivot("plan", *flags, "-o", "json").expect(0)
        assert blind.findings("warning") >= {("hardware-not-checked", "MachineDeployment/worker-0")}

        flags += ["--tinkerbell-kubeconfig", given.kubeconfig]
        assert refusals(*flags) == {
            ("hardware-missing", MACHINE),
            ("hardware-missing", "MachineDeployment/worker-0"),
        }
        running = tinkerbell.workflow(where, "install", "server-0", "RUNNING")
        seed(three.tinkerbell, [*tinkerbell.server(where, "server-0", 0), running])
        assert refusals(*flags) >= {
            ("job-in-flight", MACHINE),
            ("hardware-not-provisioned", MACHINE),
        }

        api = three.tinkerbell.api
        api.patch(*address(running), {"status": {"state": "SUCCESS"}}, subresource="status")
        api.patch(TINK, "Hardware", where, "server-0", {"spec": {"metadata": {"state": "Staged"}}})
        plan = pivot("plan", *flags, "-v", "1").expect(0)
        moved = pivot("move", *flags, "-v", "6").expect(0)

    assert f"Hardware/{where}/server-0" in plan.out.partition("In the tinkerbell cluster")[2]
    assert inline.log == []
    assert given.log
    assert given.writes == []
    assert value[:60] not in blind.out + plan.out + moved.out + moved.err
    assert_empty(dump(three.source, namespace))


def test_every_hazard_is_refused_at_once(three, namespace):
    def endanger(objects):
        settings(objects[2])["cloudProvider"] = "hetzner"
        objects[4]["spec"] = objects[4]["spec"] | {"replicas": 2}

    seeded(three, namespace, machines=2, change=endanger)
    three.target.api.delete("v1", "Node", "", f"{namespace}-worker-1")
    scale(three.target, CONTROLLER, 1)
    flags = between(*three.pair, namespace)

    assert refusals(*flags) == {
        ("instance-by-uid", MACHINE),
        ("node-not-on-target", "Machine/worker-1-a-0"),
        ("replicas-differ", "MachineSet/worker-1-a"),
        ("replicas-differ", "MachineDeployment/worker-1"),
        RUNNING,
    }
    assert ("machine-pinned", MACHINE) in refusals(*flags, "--translate", "openshift-machine-api")
    assert ("machine-pinned", MACHINE) in refusals(*flags, "--to-namespace", "other")


def test_only_pods_that_have_gone_prove_a_controller_stopped(three, namespace):
    seeded(three, namespace)
    api, flags = three.source.api, between(*three.pair, namespace)
    api.ensure(build("v1", "ServiceAccount", "kube-system", "default"))
    spec = {"spec": {"containers": [{"name": "c", "image": "none"}]}}
    webhook, pod = (
        build("v1", "Pod", "kube-system", f"machine-controller{part}-5d4f-x7k2p") | spec
        for part in ("-webhook", "")
    )
    api.ensure(webhook)
    api.ensure(pod)
    try:
        assert refusals(*flags) == {RUNNING}
    finally:
        api.delete(*address(pod), gracePeriodSeconds="0")
    api.delete("apps/v1", "Deployment", *CONTROLLER.split("/"))
    assert refusals(*flags) == {("controller-not-found", RUNNING[1])}
    pivot("plan", *flags, "--allow", "controller-not-found").expect(0)


@pytest.mark.thorough
def test_a_controller_that_starts_midway_stops_the_commit_or_the_retirement(three, namespace):
    seeded(three, namespace)
    before = dump(three.source, namespace)

    def move_starting_controller(when):
        def hook(request):
            if request.is_write and when in str(request.body):
                scale(three.source, CONTROLLER, 1)

        with FaultProxy(three.target, hook) as proxy:
            result = pivot("move", *between(three.source, proxy, namespace), "-o", "json").expect(1)
        scale(three.source, CONTROLLER, 0)
        assert result.findings() == {RUNNING}
        assert_unchanged(before, dump(three.source, namespace))
        return result.json["state"]

    assert move_starting_controller("'kind': 'MachineDeployment'") == "rolled-back"
    assert_empty(dump(three.target, namespace))
    assert move_starting_controller('"state": "committed"') == "released"

    pivot("move", *between(*three.pair, namespace)).expect(0)
    assert_arrived(before, dump(three.target, namespace))
    assert_empty(dump(three.source, namespace))


def copy_hardware(three, namespace, *flags):
    clusters = ("--kubeconfig", three.source.kubeconfig)
    clusters += ("--tinkerbell-kubeconfig", three.tinkerbell.kubeconfig)
    return pivot("copy-hardware", *clusters, "-n", namespace, *flags)


def actions(result):
    return {"{kind}/{name}".format(**e["object"]): e["action"] for e in result.json["objects"]}


@pytest.mark.thorough
def test_copy_hardware_is_repeatable_and_undoes_nothing(three, namespace):
    where = f"{namespace}-hw"
    seeded(three, namespace, machines=2)
    seed(three.source, kubermatic.servers(Size(namespace, machines=2, spares=1), where))
    hardware, theirs = (TINK, "Hardware", where, "server-0"), three.tinkerbell.api
    names = ("Hardware/server-0", "Machine/server-0-bmc", "Secret/server-0-bmc")

    def run(*flags, name="worker-0"):
        with History(three, {namespace, where}) as history:
            result = copy_hardware(three, namespace, "--deployment", name, "-o", "json", *flags)
        assert writes(history.events, "source") == []
        written = [(e.type, e.key.kind) for e in writes(history.events, "tinkerbell")]
        return actions(result.expect(0)), written

    assert run("--dry-run") == (dict.fromkeys(names, "create"), [])
    found, written = run()
    assert found == dict.fromkeys(names, "create")
    assert sorted(written) == [("ADDED", "Hardware"), ("ADDED", "Machine"), ("ADDED", "Secret")]
    assert run() == (dict.fromkeys(names, "unchanged"), [])

    # The Tinkerbell side clears a state, sets another, and edits a field that no table names.
    state = {"state": None, "instance": {"id": "uid", "hostname": "theirs"}}
    disks = [{"device": "/dev/vda"}]
    theirs.patch(*hardware, {"spec": {"metadata": state, "disks": disks}}, fieldManager="tink")
    assert run() == (dict.fromkeys(names, "unchanged"), [])

    three.source.api.patch(*hardware, {"metadata": {"labels": {"rack": "7"}}})
    three.source.api.delete("v1", "Secret", where, "server-0-bmc")
    rotated = three.source.api.create(secret(where, "server-0-bmc", {"password": "rotated"}))
    assert sorted(run()[1]) == [("MODIFIED", "Hardware"), ("MODIFIED", "Secret")]
    copy = theirs.get(*hardware)
    assert copy["metadata"]["labels"] == {"rack": "7"}
    assert copy["spec"]["metadata"] == {"instance": state["instance"]}
    assert copy["spec"]["disks"] == disks
    assert theirs.get(*address(rotated))["data"] == rotated["data"]

    # Another choice prunes nothing.
    assert {kind for kind, _ in run(name="worker-1")[1]} == {"ADDED"}
    assert len(dump(three.tinkerbell, where)) == 6
    assert "left as it is there: spec.disks" in copy_hardware(three, namespace).expect(0).out


def test_copy_hardware_never_overwrites_what_it_did_not_create(three, namespace):
    where = f"{namespace}-hw"
    seeded(three, namespace)
    seed(three.source, kubermatic.servers(Size(namespace), where))
    (theirs,) = seed(three.tinkerbell, [secret(where, "server-0-bmc", {"password": "theirs"})])

    refused = copy_hardware(three, namespace, "-o", "json").expect(3)
    assert refused.findings() == {("target-differs", "Secret/server-0-bmc")}
    assert len(dump(three.tinkerbell, where)) == 1

    copy_hardware(three, namespace, "--allow", "target-differs").expect(0)
    assert three.tinkerbell.api.get(*address(theirs)) == theirs
    assert len(dump(three.tinkerbell, where)) == 3
    assert (
        "matches 'absent'"
        in copy_hardware(three, namespace, "--deployment", "absent").expect(3).err
    )
    assert "--tinkerbell-kubeconfig" in pivot("copy-hardware").expect(2).err


@pytest.mark.parametrize("planned", [False, pytest.param(True, marks=pytest.mark.thorough)])
def test_a_standby_of_machines_alone_takes_over(three, namespace, tmp_path, planned):
    seeded(three, namespace)
    sites, before = Sites(*three.pair, namespace), dump(three.source, namespace)
    sites.sync()
    assert not dump(three.target, namespace).of_kind("Machine")

    report = ("--report", tmp_path / "report.json")
    if planned:
        sites.run("failover", *report)
        assert not dump(three.source, namespace).of_kind("Machine")
    else:
        for outcome in ("failed-over", "already-failed-over"):
            assert sites.lose_source(*report).json["outcome"] == outcome
        assert ("not-fenced", MACHINE) in sites.run("fence", code=1).findings()
    assert_arrived(before, dump(three.target, namespace))


@pytest.mark.thorough
@pytest.mark.parametrize(
    "how",
    [
        "move",
        *(pytest.param(x, marks=pytest.mark.thorough) for x in ("failover", "down", "restore")),
    ],
)
def test_a_node_names_the_copy_of_its_machine(three, namespace, tmp_path, how):
    seeded(three, namespace, machines=2)
    sites, api = Sites(*three.pair, namespace), three.target.api
    machine = ("cluster.k8s.io/v1alpha1", "Machine", namespace, "worker-0-a-0")
    node, unlabelled = (("v1", "Node", "", f"{namespace}-worker-{n}") for n in range(2))
    old = three.source.api.get(*machine)["metadata"]["uid"]
    api.patch(*node, {"metadata": {"labels": {OWNED_BY: old}}})

    with History(three.pair, namespace, [node[:2]]) as history:
        if how == "move":
            steps = sites.run("plan").json["steps"]
            listed = [each["object"] for each in steps if each["object"]["kind"] == "Node"]
            assert [each["name"] for each in listed] == [node[3]]
            sites.run("move")
        elif how == "restore":
            pivot("restore", *sites.alone, *sites.snapshot(tmp_path), *DOWN).expect(0)
        else:
            sites.sync()
            assert api.get(*node)["metadata"]["labels"] == {OWNED_BY: old}
            sites.lose_source() if how == "down" else sites.run("failover")

    assert api.get(*node)["metadata"]["labels"] == {OWNED_BY: api.get(*machine)["metadata"]["uid"]}
    assert "labels" not in api.get(*unlabelled)["metadata"]
    assert len([e for e in writes(history.events, "target") if e.key.kind == "Node"]) == 1
