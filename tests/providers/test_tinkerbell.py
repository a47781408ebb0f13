"""CAPT fleets on Tinkerbell's and CAPT's own schemas. No Tinkerbell controller runs."""

import pytest

from pivot.sandbox.api import address, wait_for
from pivot.sandbox.parts import build
from pivot.sandbox.seeding import seed
from pivot.sandbox.systems import Size, tinkerbell
from pivot.sandbox.systems.tinkerbell import BMC, TINK
from tests.graph.memory import fates_of, find, named
from tests.support.commands import between, pivot
from tests.support.dumps import Dump, assert_arrived, assert_empty, assert_unchanged, dump
from tests.support.history import History
from tests.support.machines import refusals, states, writes
from tests.support.promises import PAUSING, THROUGH_CLUSTER, OwnPause, violations
from tests.support.proxy import Answer, FaultProxy

JOBS = ("Job", "Task")
INFRA = "infrastructure.cluster.x-k8s.io"
PROVISIONED = "v1alpha1.tinkerbell.org/provisioned"
MACHINE = "TinkerbellMachine/cluster-0-0"


class Disabled(OwnPause):
    def holds(self, body):
        return body["spec"].get("disabled") is True


TINKERBELL = PAUSING | {
    ("tinkerbell.org", "Workflow"): Disabled(),
    (INFRA, "TinkerbellMachine"): THROUGH_CLUSTER,
    (INFRA, "TinkerbellCluster"): THROUGH_CLUSTER,
}


def both(plane, *namespaces):
    return Dump({k: v for name in set(namespaces) for k, v in dump(plane, name).items()})


def assert_nothing_could_run_again(events):
    for event, live in states(events):
        there = {key: body for (side, key), body in live.items() if side == "target"}
        kinds = [key.kind for key in there]
        assert not set(kinds) & set(JOBS), event
        for key, body in there.items():
            if key.kind == "Workflow" and not body["spec"].get("disabled"):
                assert body.get("status", {}).get("state") == "SUCCESS", event
            if key.kind == "Cluster" and not body["spec"].get("paused"):
                marks = [each["metadata"].get("annotations", {}) for each in there.values()]
                assert any(PROVISIONED in each for each in marks), event
        if "WorkflowRuleSet" in kinds:
            assert (kinds.count("Hardware"), kinds.count("Workflow")) == (2, 1), event
        if event.side == "target" and event.key.kind == "Hardware":
            clusters = (v for (s, k), v in live.items() if (s, k.kind) == ("source", "Cluster"))
            assert all(each["spec"].get("paused") for each in clusters), "Hardware was staged"


@pytest.mark.parametrize("apart", [False, True], ids=["one-namespace", "hardware-apart"])
def test_a_fleet_arrives_and_nothing_can_run_again(three, namespace, apart):
    where = f"{namespace}-hw" if apart else namespace
    seed(three.source, tinkerbell.fleet(Size(namespace, spares=1), where))
    before = both(three.source, namespace, where)

    with History(three.pair, {namespace, where}) as history:
        plan = pivot("plan", *between(*three.pair, namespace)).expect(0)
        result = pivot("move", *between(*three.pair, namespace), "-o", "json").expect(0)

    assert_nothing_could_run_again(history.events)
    broken = violations(history.events, pausing=TINKERBELL)
    excused = ("deleted with no copy", "unpaused without what it needs")
    assert not [
        str(each)
        for each in broken
        if not (each.rule in excused and any(f"{job}/" in str(each) for job in JOBS))
    ]
    carried = Dump({key: body for key, body in before.items() if key.kind not in JOBS})
    assert_arrived(carried, both(three.target, namespace, where))
    # A Secret outside the selected namespaces may serve others.
    left = both(three.source, namespace, where)
    assert_empty(left.without(("Secret", "server-0-bmc")) if apart else left)
    assert f"Job/{where}/netboot-cluster-0-0" in plan.out.partition("not carried")[2]
    assert result.json["counts"]["drop"] == 2
    assert ("hardware-unpaused", None) in result.findings("warning")


def test_what_is_in_flight_or_would_be_installed_again_is_refused(three, namespace):
    api, flags = three.source.api, between(*three.pair, namespace)
    fresh = tinkerbell.workflow(namespace, "fresh", "server-0")
    disabled = tinkerbell.workflow(namespace, "disabled", "server-0")
    disabled["spec"]["disabled"] = True
    job = tinkerbell.bmc_job(namespace, "power", "server-0")
    for body in (fresh, disabled, job):
        del body["status"]
    others = [
        tinkerbell.workflow(namespace, name, "server-0", state)
        for name, state in (("running", "RUNNING"), ("old", "STATE_SUCCESS"))
    ]
    seed(three.source, [*tinkerbell.fleet(Size(namespace)), fresh, disabled, job, *others])
    hardware = (TINK, "Hardware", namespace, "server-0")
    api.patch(*hardware, {"metadata": {"annotations": {PROVISIONED: None}}})

    with History(three.pair, namespace) as history:
        assert refusals(*flags, "--to-namespace", f"{namespace}-new") == {
            ("job-in-flight", "Workflow/fresh"),
            ("job-in-flight", "Workflow/running"),
            ("job-in-flight", "Job/power"),
            ("hardware-not-provisioned", MACHINE),
            ("namespace-in-provider-id", MACHINE),
        }
    assert writes(history.events, "source") == writes(history.events, "target") == []

    api.patch(*hardware, {"metadata": {"labels": {"v1alpha1.tinkerbell.org/ownerName": "other"}}})
    assert refusals(*flags) >= {
        ("hardware-missing", MACHINE),
        ("host-consumer-stays", "Hardware/server-0"),
    }


def test_a_job_that_appears_after_the_pause_rolls_the_move_back(three, namespace):
    seed(three.source, tinkerbell.fleet(Size(namespace, spares=1)))
    before = dump(three.source, namespace)
    job = tinkerbell.bmc_job(namespace, "poweroff", "server-0")
    del job["status"]

    def start_job(request):
        # Hardware is created only in the freeze, when the first check after the pause has passed.
        if request.is_write and request.path.endswith("/hardware"):
            three.source.api.ensure(job)

    with FaultProxy(three.target, start_job) as proxy:
        result = pivot("move", *between(three.source, proxy, namespace), "-o", "json").expect(1)

    assert result.findings() == {("job-in-flight", "Job/poweroff")}
    assert_unchanged(before, dump(three.source, namespace).without(("Job", "poweroff")))
    assert_empty(dump(three.target, namespace))


def test_a_workflow_that_lost_its_state_stays_disabled(three, namespace):
    seed(three.source, tinkerbell.fleet(Size(namespace)))
    workflow = (TINK, "Workflow", namespace, "cluster-0-0")

    def lose_state(request):
        if request.is_write and '"state": "committed"' in str(request.body):
            status = {"status": {"state": None, "agentID": "agent"}}
            three.target.api.patch(*workflow, status, subresource="status")

    with FaultProxy(three.target, lose_state) as proxy:
        result = pivot("move", *between(three.source, proxy, namespace), "-o", "json").expect(1)

    assert ("copy-lost", "Workflow/cluster-0-0") in result.findings()
    assert three.target.api.get(*workflow)["spec"]["disabled"] is True


def test_a_target_that_would_prune_disabled_is_refused_beforehand(three, namespace):
    seed(three.source, tinkerbell.fleet(Size(namespace)))
    api = three.target.api
    crd = ("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", "workflows.tinkerbell.org")
    versions, older = (api.get(*crd)["spec"]["versions"] for _ in range(2))
    spec = older[0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    assert "default" not in spec["properties"].pop("disabled")
    api.patch(*crd, {"spec": {"versions": older}})
    try:
        assert ("workflow-schema", None) in refusals(*between(*three.pair, namespace))
    finally:
        api.patch(*crd, {"spec": {"versions": versions}})
        probe = tinkerbell.workflow("default", "probe", "none") | {"spec": {"disabled": True}}
        wait_for(lambda: api.create(probe, dryRun="All")["spec"], "the schema to be back")


def test_spares_follow_a_renamed_namespace(three, namespace):
    new = f"{namespace}-new"
    seed(three.source, tinkerbell.fleet(Size(namespace, clusters=0, spares=1)))

    pivot("move", *between(*three.pair, namespace), "--to-namespace", new).expect(0)

    arrived = dump(three.target, new)
    assert arrived.one("WorkflowRuleSet", "enrol")["spec"]["workflow"]["namespace"] == new
    connection = arrived.one("Machine", "spare-0-bmc")["spec"]["connection"]
    assert connection["authSecretRef"]["namespace"] == new
    assert_empty(dump(three.source, namespace))


@pytest.mark.thorough
def test_external_mode_checks_the_third_cluster_and_never_writes_it(three, namespace):
    where, flags = f"{namespace}-hw", between(*three.pair, namespace)
    objects = tinkerbell.fleet(Size(namespace), where)
    seed(three.source, [each for each in objects if address(each)[2] == namespace])
    seed(three.tinkerbell, [each for each in objects if address(each)[2] == where])
    job = (BMC, "Job", where, "netboot-cluster-0-0")
    assert refusals(*flags) == {("hardware-missing", MACHINE)}

    with FaultProxy(three.tinkerbell) as proxy:
        flags += ["--tinkerbell-kubeconfig", proxy.kubeconfig]
        status = three.tinkerbell.api.get(*job)["status"]
        three.tinkerbell.api.patch(*job, {"status": {"conditions": None}}, subresource="status")
        assert refusals(*flags) == {("job-in-flight", MACHINE)}
        three.tinkerbell.api.patch(*job, {"status": status}, subresource="status")

        denial = Answer(403, 'forbidden: User "u" cannot list resource "workflows"', "Forbidden")
        proxy.hook = lambda r: denial if r.path.endswith("/workflows") else None
        assert refusals(*flags) == {("cannot-inspect", None)}
        proxy.hook = None

        plan = pivot("plan", *flags, "-o", "json").expect(0).json
        pivot("move", *flags).expect(0)

    seen = {each["object"]["kind"] for each in plan["elsewhere"]}
    assert seen == {"Hardware", "Machine", "Workflow", "Job", "Task"}
    assert proxy.writes == []
    assert not any("secrets" in request.path for request in proxy.log)
    assert_empty(dump(three.target, where))
    assert dump(three.target, namespace).one("TinkerbellMachine", "cluster-0-0")


OVERRIDE = "hardware.tinkerbell.org/capt-template-override"


def overriding(namespace, where, *hosts):
    objects = tinkerbell.fleet(Size(namespace, clusters=2, spares=0), where)
    for host in hosts:
        find(objects, "Hardware", host)["metadata"]["annotations"][OVERRIDE] = "special"
    return [*objects, build(TINK, "Template", where, "special") | {"spec": {"data": "special"}}]


@pytest.mark.parametrize(
    ("hosts", "fate"),
    [(["server-0"], "move"), (["server-0", "server-1"], "copy"), (["server-1"], "stay")],
)
def test_hardware_takes_the_template_that_overrides_its_own(hosts, fate):
    fates = fates_of(overriding("fleet", "fleet", *hosts), clusters=("cluster-0",))
    assert named(fates)["Template/special"] == fate


@pytest.mark.parametrize("namespace", [{}, {"namespace": "hardware"}])
@pytest.mark.parametrize(
    ("kind", "name", "field"),
    [
        ("TinkerbellCluster", "cluster-0", "templateOverrideRef"),
        ("TinkerbellCluster", "cluster-0", "templateRef"),
        ("TinkerbellMachine", "cluster-0-0", "templateRef"),
    ],
)
def test_a_named_template_is_looked_for_beside_the_hardware(kind, name, field, namespace):
    objects = overriding("fleet", "hardware")
    find(objects, kind, name)["spec"][field] = {"name": "special", **namespace}
    assert named(fates_of(objects, clusters=("cluster-0",)))["Template/special"] == "copy"


@pytest.mark.thorough
def test_one_cluster_arrives_with_the_templates_that_capt_would_load(three, namespace):
    where = f"{namespace}-hw"
    objects = overriding(namespace, where, "server-0")
    find(objects, "TinkerbellCluster", "cluster-0")["spec"]["templateOverrideRef"] = {"name": "all"}
    seed(three.source, [*objects, build(TINK, "Template", where, "all") | {"spec": {"data": "a"}}])

    pivot("move", *between(*three.pair, namespace), "--cluster", "cluster-0").expect(0)

    arrived = three.target.api.list(TINK, "Template", where)
    assert {each["metadata"]["name"] for each in arrived} == {"all", "special", "cluster-0-0"}
