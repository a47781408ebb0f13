"""What was reviewed is what runs."""

import json

import pytest

from pivot.sandbox.api import address
from pivot.sandbox.fleet import SECRET_MARKER_BASE64, metal3_fleet
from pivot.sandbox.seeding import seed
from tests.graph.memory import find, thing
from tests.providers.test_provider_file import EXAMPLE
from tests.support.commands import between, pivot
from tests.support.dumps import assert_empty, dump
from tests.support.printed import run_printed
from tests.support.proxy import Answer, FaultProxy


def is_the_pause(request):
    return request.is_write and request.path.endswith("/clusters/cluster-0")


@pytest.mark.thorough
def test_a_plan_brings_its_flags_outlasts_churn_and_resumes(planes, namespace, tmp_path):
    source, target = planes
    new, saved, patch = f"{namespace}-new", tmp_path / "plan.json", tmp_path / "patch.json"
    fleet = metal3_fleet(namespace, 2, 0, 1)
    cluster, host = find(fleet, "Cluster", "cluster-0"), find(fleet, "BareMetalHost", "spare-0")
    host["status"]["operationalStatus"] = "error"
    seed(source, fleet)
    edit = {"target": {"kind": "Cluster"}, "mergePatch": {"metadata": {"labels": {"site": "b"}}}}
    patch.write_text(json.dumps({"version": 1, "edits": [edit]}))
    chosen = ["--cluster", "cluster-0", "--spares", "--to-namespace", new, "--patch", patch]
    planning = ["plan", *between(*planes, namespace), *chosen, "--out", saved]

    pivot(*planning).expect(3)
    assert not saved.exists()
    pivot(*planning, "--allow", "host-error").expect(0)
    assert SECRET_MARKER_BASE64 not in saved.read_text()

    source.api.patch(*address(cluster), {"status": {"phase": "Unknown"}}, subresource="status")
    finalizers = [*cluster["metadata"]["finalizers"], "topology.cluster.x-k8s.io"]
    source.api.patch(*address(cluster), {"metadata": {"finalizers": finalizers}})
    seed(source, [thing("Secret", "unrelated", namespace=namespace)])

    swapped = pivot("move", *between(target, source), "--plan", saved).expect(2)
    assert "made for another source" in swapped.err
    with FaultProxy(source, lambda r: Answer(403) if is_the_pause(r) else None) as proxy:
        pivot("move", *between(proxy, target), "--plan", saved, "--no-rollback").expect(1)
    resumed = pivot("move", *between(*planes), "--plan", saved).expect(0)

    assert "Resuming" in resumed.err
    after = dump(target, new)
    assert {key.name for key in after if key.kind in ("Cluster", "BareMetalHost")} == {
        "cluster-0",
        "spare-0",
    }
    assert find(after.values(), "Cluster", "cluster-0")["metadata"]["labels"]["site"] == "b"
    again = pivot("move", *between(*planes), "--plan", saved, "-o", "json").expect(0)
    assert again.json["outcome"] == "already-moved"


@pytest.mark.thorough
def test_a_stale_plan_is_refused_up_to_the_commit(planes, namespace, tmp_path):
    source, target = planes
    saved = tmp_path / "plan.json"
    fleet = metal3_fleet(namespace, 1, 0, 0)
    cluster, ca = find(fleet, "Cluster", "cluster-0"), find(fleet, "Secret", "cluster-0-ca")
    seed(source, fleet)
    pivot("plan", *between(*planes, namespace), "--out", saved).expect(0)
    newcomer = thing("ConfigMap", "newcomer", cluster, namespace=namespace)

    def add_an_object(request):
        if is_the_pause(request) and not source.api.find(*address(newcomer)):
            seed(source, [newcomer])

    with FaultProxy(source, add_an_object) as proxy:
        late = pivot("move", *between(proxy, target), "--plan", saved, "-o", "json").expect(1)

    assert late.findings() == {("plan-stale", "ConfigMap/newcomer")}
    assert late.json["state"] == "rolled-back"
    assert not source.api.get(*address(cluster))["spec"].get("paused")
    assert_empty(dump(target, namespace))

    source.api.delete(*address(newcomer))
    source.api.patch(*address(ca), {"stringData": {"tls.key": "rotated"}})
    source.api.patch(*address(cluster), {"spec": {"controlPlaneEndpoint": {"port": 2}}})
    early = pivot("move", *between(*planes), "--plan", saved).expect(3)

    assert f"Cluster/{namespace}/cluster-0: its spec changed" in early.err
    assert f"Secret/{namespace}/cluster-0-ca: it has been written to" in early.err
    assert_empty(dump(target, namespace))


@pytest.mark.thorough
def test_the_command_that_plan_prints_runs_as_printed(planes, namespace, tmp_path):
    saved = tmp_path / "the night's plan.json"
    seed(planes.source, metal3_fleet(namespace, 1, 0, 0))
    state = f"{namespace}-state"
    flags = [*between(*planes), "--state-namespace", state, "--provider-file", EXAMPLE]
    third = ["--tinkerbell-kubeconfig", planes.target.kubeconfig]
    # The planes serve none of the example's kinds.
    third += ["--allow", "described-kind-unknown"]
    planned = pivot("plan", *flags, *third, "-n", namespace, "--out", saved).expect(0)

    forgetful = pivot("plan", *flags, "--plan", saved).expect(2)
    assert "Give --tinkerbell-kubeconfig" in forgetful.err
    pivot("rollback", *flags, "--plan", saved).expect(0)
    run_printed(planned, "move").expect(0)

    assert_empty(dump(planes.source, namespace))
    assert dump(planes.target, namespace).one("Cluster", "cluster-0")
    assert planes.source.api.list("v1", "ConfigMap", state)
