"""GitOps on the target is judged by what the copies are like once they are live."""

import pytest

from pivot.objects.keys import key_of
from pivot.providers.gitops import Appliers, exemptions
from pivot.sandbox.api import address
from pivot.sandbox.definitions import definition, establish
from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.parts import build
from pivot.sandbox.seeding import seed
from tests.support.commands import pivot
from tests.support.standbys import Sites

APPLICATION = ("argoproj.io/v1alpha1", "Application")
TRACKING, OPTIONS = "argocd.argoproj.io/tracking-id", "argocd.argoproj.io/sync-options"
HELM = "helm.toolkit.fluxcd.io"


@pytest.fixture
def tracked(planes, namespace, tmp_path, monkeypatch):
    """An Application on each side tracks the Cluster. The target's prunes what its Git lacks."""
    monkeypatch.chdir(tmp_path)
    fleet = metal3_fleet(namespace, 1, 1, 0)
    (cluster,) = (each for each in fleet if each["kind"] == "Cluster")
    mark = f"{namespace}:cluster.x-k8s.io/Cluster:{namespace}/{cluster['metadata']['name']}"
    cluster["metadata"]["annotations"] = {TRACKING: mark}
    seed(planes.source, fleet)
    application = build(*APPLICATION, "default", namespace)
    for plane, policy in zip(planes, ({}, {"automated": {"prune": True}}), strict=True):
        establish(plane.api, [definition(*APPLICATION, status=False)])
        plane.api.create(application | {"spec": {"syncPolicy": policy}})
    yield Sites(*planes, namespace)
    for plane in planes:
        plane.api.delete(*address(application))


def test_a_standby_of_another_namespace_hides_nothing(tracked):
    other = f"{tracked.namespace}-2"
    seed(tracked.source, metal3_fleet(other, 0, spares=1))
    flags = [other if word == tracked.namespace else word for word in tracked.both]
    pivot("sync", *flags).expect(0)

    for command in ("plan", "move"):
        found = tracked.run(command, code=3).findings()
        assert found == {("gitops-active", f"Application/{tracked.namespace}")}


def test_no_failover_leaves_the_cluster_to_be_pruned(tracked):
    expected = {("gitops-active", f"Application/{tracked.namespace}")}
    tracked.sync()

    assert tracked.run("failover", code=3).findings() == expected
    assert tracked.lose_source("--dry-run", code=3).findings() == expected
    assert tracked.lose_source(code=3).findings() == expected
    assert tracked.running(tracked.target) == set()

    manual = {"spec": {"syncPolicy": {"automated": None}}}
    tracked.target.api.patch(*APPLICATION, "default", tracked.namespace, manual)
    tracked.lose_source()


def test_no_namespace_that_pivot_creates_can_be_pruned(tracked):
    name = tracked.namespace
    marked = {"metadata": {"annotations": {TRACKING: f"{name}:/Namespace:{name}/{name}"}}}
    tracked.source.api.patch("v1", "Namespace", "", name, marked)

    tracked.sync()

    for each in (name, f"{name}-state"):
        annotations = tracked.target.api.get("v1", "Namespace", "", each)["metadata"]["annotations"]
        assert "Prune=false" in annotations[OPTIONS]
        assert annotations["kustomize.toolkit.fluxcd.io/prune"] == "disabled"


@pytest.mark.parametrize(
    ("status", "found"), [({}, ["gitops-recreates"]), ({"inventory": {"entries": []}}, [])]
)
def test_a_helm_release_without_an_inventory_may_have_all_that_it_marks(status, found):
    release = build(f"{HELM}/v2", "HelmRelease", "flux", "fleet") | {"status": status}
    labels = {f"{HELM}/name": "fleet", f"{HELM}/namespace": "flux"}
    host = build("metal3.io/v1alpha1", "BareMetalHost", "fleet", "host", labels=labels)
    host["metadata"]["annotations"] = exemptions(host)

    findings = Appliers("source", [release]).review([host], {key_of(host)})

    assert [each.check.id for each in findings] == found
