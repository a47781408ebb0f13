"""--wave-size: each wave has its own freeze and commit, and the first is a canary."""

import pytest

from pivot.sandbox.api import address
from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.seeding import seed
from tests.graph.memory import find, thing
from tests.move.test_selection import SHARED, owners, two_clusters_that_share
from tests.support.commands import between, pivot
from tests.support.dumps import assert_arrived, assert_empty, assert_unchanged, dump
from tests.support.history import History
from tests.support.operators import operating, reconcile_cluster, register_host
from tests.support.promises import assert_promises
from tests.support.proxy import Answer, FaultProxy
from tests.support.watching import is_list


def only(objects, word):
    return {key: body for key, body in objects.items() if word in key.name}


@pytest.mark.thorough
def test_a_wave_is_gone_from_the_source_before_the_next_is_touched(planes, namespace):
    seed(planes.source, metal3_fleet(namespace, 2, 1, 1))
    before = dump(planes.source, namespace)
    flags = [*between(*planes, namespace), "--wave-size", "1"]
    plan = pivot("plan", *flags).expect(0).out
    assert f"2. {namespace}/cluster-1\n  3. Spare hosts" in plan

    with History(planes, [namespace]) as history:
        report = pivot("move", *flags, "-o", "json").expect(0).json

    assert_promises(history.events)
    assert_arrived(before, dump(planes.target, namespace))
    assert_empty(dump(planes.source, namespace))
    assert (report["counts"]["move"], report["wave"]["of"]) == (len(before), 3)
    written = [e.key.name for e in history.events if e.type != "EXISTING" and e.key in before]
    waves = [0 if "cluster-0" in name else 1 if "cluster-1" in name else 2 for name in written]
    assert waves == sorted(waves)
    assert pivot("move", *flags, "-o", "json").expect(0).json["outcome"] == "already-moved"


@pytest.mark.thorough
def test_a_frozen_wave_reads_its_newcomers_and_not_the_waves_that_wait(planes, namespace):
    fleet = metal3_fleet(namespace, 2, 1, 0)
    cluster = find(fleet, "Cluster", "cluster-0")
    relabelled = thing("ConfigMap", "relabelled", cluster, namespace=namespace)
    stored = seed(planes.source, [*fleet, relabelled])
    uid = find(stored, "Cluster", "cluster-0")["metadata"]["uid"]
    newcomer = thing("ConfigMap", "newcomer", cluster, namespace=namespace)
    newcomer["metadata"]["ownerReferences"][0]["uid"] = uid
    paused, machine_lists, after_first_wave = [], [], []

    def meddle(request):
        if not request.answered:
            return
        if request.is_write and request.path.endswith("/clusters/cluster-0") and not paused:
            paused.append(request)
            planes.source.api.create(newcomer)
            labels = {"cluster.x-k8s.io/cluster-name": "cluster-1"}
            planes.source.api.patch(*address(relabelled), {"metadata": {"labels": labels}})
        elif request.path.endswith("/clusters/cluster-1") and request.is_write:
            after_first_wave.append(dump(planes.target, namespace))
        elif paused and request.path.endswith("/machines"):
            machine_lists.append(request.response)

    with FaultProxy(planes.source, meddle) as proxy:
        pivot("move", *between(proxy, planes.target, namespace), "--wave-size", "1").expect(0)

    assert b"cluster-0" in machine_lists[0]
    assert b"cluster-1" not in machine_lists[0]
    assert {"newcomer", "relabelled"} <= {key.name for key in after_first_wave[0]}
    assert_empty(dump(planes.source, namespace))


def test_a_wave_sees_that_a_copy_has_gone_with_or_without_a_label(planes, namespace):
    fleet = metal3_fleet(namespace, 2, 1, 0)
    seed(planes.source, fleet)
    copies = [
        find(fleet, "HardwareData", "cluster-0-host-0"),
        find(fleet, "Secret", "cluster-0-host-0-bmc"),
    ]
    kinds, present = {each["kind"] for each in copies}, []

    def meddle(request):
        # The source's pause, and then the target's unpause.
        is_edit = request.is_write and request.path.endswith("/clusters/cluster-0")
        if is_edit and request.answered and "paused" in request.body.get("spec", ()):
            there = {key.name for key in dump(planes.target, namespace) if key.kind in kinds}
            present.append([each for each in copies if each["metadata"]["name"] in there])
            for copy in present[-1]:
                planes.target.api.patch(*address(copy), {"metadata": {"finalizers": None}})
                planes.target.api.delete(*address(copy))

    with FaultProxy(planes.source, meddle) as source, FaultProxy(planes.target, meddle) as target:
        flags = [*between(source, target, namespace), "--wave-size", "1", "-o", "json"]
        result = pivot("move", *flags).expect(1)

    lost = {("copy-lost", f"{each['kind']}/{each['metadata']['name']}") for each in copies}
    assert present == [copies, copies]
    assert lost <= result.findings()
    assert all(planes.source.api.get(*address(each)) for each in copies)


def test_an_unhealthy_canary_stops_the_rest_however_often_it_is_run(planes, namespace):
    classes = f"{namespace}-classes"
    fleet = two_clusters_that_share(namespace, classes)
    seed(planes.source, fleet)
    second = only(dump(planes.source, namespace), "cluster-1")
    command = ["move", *between(*planes, namespace), "--wave-size", "1", "--wait-healthy"]

    with History(planes, [namespace, classes]) as history:
        for _ in range(2):
            assert "up to wave 1 of 2" in pivot(*command, "1s").expect(1).err
            assert_unchanged(second, only(dump(planes.source, namespace), "cluster-1"))
    assert_promises(history.events, shared=SHARED, probed=True)
    assert "Wave 1 of 2 has committed" in pivot("rollback", *command[1:-1]).expect(3).err

    with operating(planes.target, namespace, register_host, reconcile_cluster):
        assert "in 2 waves" in pivot(*command, "2m").expect(0).out
    assert_empty(dump(planes.source, namespace))
    template = find(fleet, "Metal3MachineTemplate", "shared")
    assert owners(planes.target, template) == ["cluster-0", "cluster-1"]


@pytest.mark.thorough
def test_a_wave_that_fails_is_undone_alone_and_the_same_command_goes_on(planes, namespace):
    seed(planes.source, metal3_fleet(namespace, 2, 1, 0))
    before = dump(planes.source, namespace)
    flags = ["--wave-size", "1", "-o", "json"]

    def refuse_the_second_pause(request):
        if request.is_write and request.path.endswith("/clusters/cluster-1"):
            return Answer(403, reason="Forbidden")
        return None

    with History(planes, [namespace]) as history:
        with FaultProxy(planes.source, refuse_the_second_pause) as proxy:
            failing = ["move", *between(proxy, planes.target, namespace), *flags]
            pivot(*failing).expect(1)
            assert_unchanged(only(before, "cluster-1"), dump(planes.source, namespace))
            assert dump(planes.target, namespace).keys() == only(before, "cluster-0").keys()
            pivot(*failing, "--no-rollback").expect(1)
        report = pivot("move", *between(*planes, namespace), *flags).expect(0).json

    assert_promises(history.events)
    assert_arrived(before, dump(planes.target, namespace))
    assert (report["counts"]["move"], report["wave"]["number"]) == (len(before), 2)


@pytest.mark.thorough
def test_waves_take_a_standby_over_without_pruning_the_later_ones(planes, namespace):
    seed(planes.source, metal3_fleet(namespace, 2, 1, 0))
    before = dump(planes.source, namespace)
    pivot("sync", *between(*planes, namespace)).expect(0)

    with History(planes, [namespace]) as history:
        pivot("move", *between(*planes, namespace), "--wave-size", "1").expect(0)

    assert not [e for e in history.events if e.side == "target" and e.type in ("ADDED", "DELETED")]
    assert_arrived(before, dump(planes.target, namespace))


def test_a_wave_costs_the_same_requests_and_bytes_whatever_the_fleet(planes, namespace):
    def second_wave(clusters):
        name = f"{namespace}-{clusters}"
        seed(planes.source, metal3_fleet(name, clusters, 1, 0))
        with FaultProxy(planes.source) as source, FaultProxy(planes.target) as target:
            pivot("move", *between(source, target, name), "--wave-size", "1").expect(0)
        began, ended = (
            next(r.time for r in source.writes if r.path.endswith(f"/clusters/cluster-{number}"))
            for number in (0, 1)
        )
        made = [
            each
            for each in (*source.log, *target.log)
            if began <= each.time < ended
            and "/pivot-system/" not in each.path
            and not each.is_watch
        ]
        lists = [each for each in made if is_list(each)]
        # HardwareData has no Cluster's label, so the source's list cannot leave the others out.
        whole = [each for each in source.log if "hardwaredata" in each.path]
        return len(lists), sum(each.size for each in lists if each not in whole)

    (few, small), (many, large) = second_wave(3), second_wave(6)

    assert few == many
    assert large < 1.1 * small


@pytest.mark.thorough
def test_a_waiting_cluster_keeps_what_it_begins_to_use_or_has_under_another_owner(
    planes, namespace
):
    stored = seed(planes.source, metal3_fleet(namespace, 3, 1, 0))
    lent, host = "cluster-1-host-0-bmc", find(stored, "BareMetalHost", "cluster-2-host-0")
    owner = find(stored, "Cluster", "cluster-1")
    labels = {"cluster.x-k8s.io/cluster-name": "cluster-2"}
    service = thing("Service", "stray", owner, namespace=namespace, labels=labels)
    service["metadata"]["ownerReferences"][0]["uid"] = owner["metadata"]["uid"]
    service["spec"] = {"type": "ExternalName", "externalName": "localhost"}
    left = []

    def meddle(request):
        if not (request.answered and request.is_write and request.attempt == 1):
            return
        if request.method == "DELETE" and request.path.endswith("/cluster-0-host-0"):
            planes.source.api.patch(*address(host), {"spec": {"bmc": {"credentialsName": lent}}})
        elif request.path.endswith("/clusters/cluster-1") and not left:
            left.append(planes.source.api.create(service))
        elif request.path.endswith("/clusters/cluster-2") and len(left) == 1:
            left.append(dump(planes.source, namespace))

    with FaultProxy(planes.source, meddle) as proxy:
        pivot("move", *between(proxy, planes.target, namespace), "--wave-size", "1").expect(0)

    assert lent in {key.name for key in left[1]}
    assert "ownerReferences" not in planes.source.api.get(*address(service))["metadata"]
