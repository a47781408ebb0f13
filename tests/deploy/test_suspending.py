"""--suspend-gitops, under Flux's own CRDs."""

import pytest
import yaml

from pivot.sandbox.api import address
from pivot.sandbox.definitions import definition, establish
from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.parts import build
from pivot.sandbox.seeding import seed
from tests.deploy.manifests import output_of
from tests.support.dumps import assert_empty
from tests.support.history import History
from tests.support.hooks import Recorder
from tests.support.planes import Pair, start_pair
from tests.support.standbys import Sites

pytestmark = pytest.mark.thorough
FLUX, HELM = "kustomize.toolkit.fluxcd.io", "helm.toolkit.fluxcd.io"
APPLICATION = ("argoproj.io/v1alpha1", "Application")


@pytest.fixture(scope="module")
def pair():
    components = "--components=kustomize-controller,helm-controller"
    manifests = yaml.safe_load_all(output_of("flux", "install", "--export", components))
    crds = [each for each in manifests if each and each["kind"] == "CustomResourceDefinition"]
    with start_pair() as planes:
        for plane in planes:
            establish(plane.api, [*crds, definition(*APPLICATION, status=False)])
        yield Pair(*planes)


def tracked_by(group, namespace, name):
    return {f"{group}/name": name, f"{group}/namespace": namespace}


def appliers(gitops):
    """Parents first. The root applies itself, as a bootstrapped Flux does."""

    def kustomization(name, parent, **spec):
        labels = tracked_by(FLUX, gitops, parent)
        source = {"kind": "GitRepository", "name": "git"}
        spec |= {"interval": "1m", "prune": True, "sourceRef": source}
        return build(f"{FLUX}/v1", "Kustomization", gitops, name, labels=labels) | {"spec": spec}

    release = build(f"{HELM}/v2", "HelmRelease", gitops, "fleet")
    release["metadata"]["labels"] = tracked_by(FLUX, gitops, "sites")
    release["spec"] = {"interval": "1m", "chartRef": {"kind": "OCIRepository", "name": "fleet"}}
    application = build(*APPLICATION, gitops, "machines")
    application["spec"] = {"syncPolicy": {"automated": {"prune": True}}}
    return [
        kustomization("root", "root"),
        kustomization("sites", "root", suspend=False),
        release,
        application,
        kustomization("by-hand", "root", suspend=True),
        kustomization("unrelated", "root"),
    ]


@pytest.fixture
def sites(pair, namespace):
    gitops, fleet = f"{namespace}-git", metal3_fleet(namespace, 1, 1, 0)
    marks = {
        "Cluster": tracked_by(HELM, gitops, "fleet"),
        "BareMetalHost": tracked_by(FLUX, gitops, "by-hand"),
        "Metal3Cluster": {"argocd.argoproj.io/instance": f"{gitops}_machines"},
    }
    for body in fleet:
        body["metadata"].setdefault("labels", {}).update(marks.get(body["kind"], {}))
    seed(pair.source, fleet)
    for plane in pair:
        seed(plane, appliers(gitops))
    return Sites(*pair, namespace)


def state(sites):
    def of(plane, body):
        found = plane.api.get(*address(body))
        return found["spec"], found["metadata"].get("annotations")

    bodies = appliers(f"{sites.namespace}-git")
    return [of(plane, body) for plane in (sites.source, sites.target) for body in bodies]


def test_parents_go_first_a_rollback_resumes_exactly_those_and_a_move_none(sites, tmp_path):
    before, hook = state(sites), Recorder(tmp_path)
    assert "--suspend-gitops" in sites.run("move", code=3).err
    steps = sites.run("plan", "--suspend-gitops").json["steps"]
    planned = [(s["cluster"], s["object"]["name"]) for s in steps if s["action"] == "suspend"]
    order = ["machines", "root", "sites", "fleet"]
    assert planned == [(side, name) for side in ("source", "target") for name in order]

    hook.set("fail", "before-commit")
    with History((sites.source, sites.target), [f"{sites.namespace}-git"]) as history:
        sites.run("move", "--suspend-gitops", *hook.flags, code=1)
    for side in ("source", "target"):
        written = [e.key.name for e in history.events if (e.side, e.type) == (side, "MODIFIED")]
        assert written == [*order, *reversed(order)]
    assert state(sites) == before

    steps = sites.run("move", "--suspend-gitops").json["nextSteps"]
    assert_empty(sites.on(sites.source))
    is_suspended = [
        bool(spec.get("suspend") or (notes or {}).get("argocd.argoproj.io/skip-reconcile"))
        for spec, notes in state(sites)
    ]
    assert is_suspended == [True, True, True, True, True, False] * 2
    assert "Kustomization/" in steps[-1] and "/root" in steps[-1]
    listed = output_of(
        *("flux", "get", "kustomization", "sites", "-n", f"{sites.namespace}-git"),
        *("--kubeconfig", sites.source.kubeconfig, "--no-header"),
    )
    assert "True" in listed.split()


def test_a_kill_between_two_suspensions_is_rolled_back_and_the_users_own_stays(sites):
    before, gitops = state(sites), f"{sites.namespace}-git"
    sites.stop_at({"resource": "kustomizations", "name": "root"}, "move", "--suspend-gitops")
    assert state(sites) != before
    own = (f"{FLUX}/v1", "Kustomization", gitops, "sites")
    sites.source.api.patch(*own, {"spec": {"suspend": True}})

    sites.run("rollback")

    before[1][0]["suspend"] = True
    assert state(sites) == before
