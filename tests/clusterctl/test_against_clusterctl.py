"""pivot and the real clusterctl: the same move by each, and each restoring the other's backup."""

import os
import shutil
import subprocess

import orjson
import pytest

from pivot.sandbox import crds
from pivot.sandbox.api import address
from pivot.sandbox.definitions import definition
from pivot.sandbox.parts import build, owner, secret
from pivot.sandbox.plane import start_planes
from pivot.sandbox.seeding import seed, seed_providers
from tests.clusterctl import fleets
from tests.support.commands import between, pivot
from tests.support.dumps import assert_arrived, dump
from tests.support.history import History
from tests.support.planes import Pair

pytestmark = pytest.mark.skipif(not shutil.which("clusterctl"), reason="clusterctl is not on PATH")

PAUSE, STATUS = "baremetalhost.metal3.io/paused", "baremetalhost.metal3.io/status"


@pytest.fixture(scope="module")
def pair():
    """The hosts' CRDs are labelled for clusterctl on the source only, as Metal3's guide has it."""
    labels = {crds.CLUSTERCTL: "", f"{fleets.MOVE}-hierarchy": ""}
    identities = definition(*fleets.IDENTITY, namespaced=False, labels=labels)
    with start_planes(
        Pair._fields,
        shared_etcd=True,
        crds=[*crds.own(), identities],
        apiserver_flags=["--etcd-compaction-interval=0"],
    ) as planes:
        for plane in planes:
            seed_providers(plane)
        for name in ("baremetalhosts.metal3.io", "hardwaredata.metal3.io"):
            crd = ("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", name)
            planes[0].api.patch(*crd, {"metadata": {"labels": labels}})
        yield Pair(*planes)


@pytest.fixture
def clusterctl(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    environment = {"PATH": os.environ["PATH"], "HOME": str(home)}
    environment["CLUSTERCTL_DISABLE_VERSIONCHECK"] = "true"

    def run(*arguments):
        command = ["clusterctl", "move", *map(str, arguments)]
        ran = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
        assert ran.returncode == 0, ran.stderr[-3000:]

    return run


def contents(plane, fleet, namespace):
    """What the plane has of the fleet, less what clusterctl does not carry or a server sets."""
    found = {}
    for body in filter(None, (plane.api.find(*address(each)) for each in fleet)):
        metadata = body["metadata"]
        view = {name: value for name, value in body.items() if name not in ("metadata", "status")}
        view |= {name: metadata.get(name) for name in ("labels", "annotations", "finalizers")}
        view["owners"] = sorted(
            (each["kind"], each["name"], *map(each.get, ("controller", "blockOwnerDeletion")))
            for each in metadata.get("ownerReferences", ())
        )
        name = f"{body['kind']}/{metadata['name']}".replace(namespace, "NS")
        found[name] = orjson.loads(orjson.dumps(view).replace(namespace.encode(), b"NS"))
    return found


@pytest.fixture(autouse=True)
def no_global_object_outlives_a_test(pair):
    yield
    for plane in pair:
        for body in plane.api.list(*fleets.IDENTITY):
            plane.api.delete(*address(body))


@pytest.mark.parametrize("fleet_in", [fleets.plain, fleets.classy])
def test_pivot_moves_a_superset_with_the_same_content(pair, namespace, clusterctl, fleet_in):
    arrived, left = {}, {}
    for tool in ("clusterctl", "pivot"):
        home = f"{namespace}-{tool}"
        fleet = seed(pair.source, fleet_in(home))
        if tool == "pivot":
            pivot("move", *between(*pair, home)).expect(0)
        else:
            clusterctl(*between(*pair, home))
        arrived[tool], left[tool] = (contents(plane, fleet, home) for plane in reversed(pair))

    assert len(arrived["clusterctl"]) >= len(fleet) - 2, "the fleet must be one that it can move"
    assert len(arrived["pivot"]) == len(fleet)
    assert {name: arrived["pivot"][name] for name in arrived["clusterctl"]} == arrived["clusterctl"]
    shared = {"ExampleIdentity/NS", "Secret/NS"} if fleet_in is fleets.classy else set()
    assert set(left["pivot"]) == shared <= set(left["clusterctl"])


def test_pivot_restores_what_clusterctl_wrote(pair, namespace, clusterctl, tmp_path):
    classy = fleets.classy(namespace)
    names = {address(body) for body in classy}
    fleet = [*classy, *(body for body in fleets.plain(namespace) if address(body) not in names)]
    stored = seed(pair.source, fleet)
    claimed, spare = (body for body in stored if body["kind"] == "BareMetalHost")
    mine = {"metadata": {"annotations": {PAUSE: "being repaired"}}}
    pair.source.api.patch(*address(spare), mine, fieldManager="kubectl-annotate")
    before = dump(pair.source, namespace)
    # No controller runs here, so do what CAPM3 does when clusterctl pauses the Cluster.
    capm3s = {"metadata": {"annotations": {PAUSE: "metal3.io/capm3", STATUS: "{}"}}}
    pair.source.api.patch(*address(claimed), capm3s, fieldManager="capm3")

    clusterctl("--kubeconfig", pair.source.kubeconfig, "-n", namespace, "--to-directory", tmp_path)
    assert b'"paused":true' in (tmp_path / f"Cluster_{namespace}_cluster-0.yaml").read_bytes()
    flags = ("--from-directory", tmp_path, "--to-kubeconfig", pair.target.kubeconfig, "-ojson")
    result = pivot("move", *flags).expect(0)

    assert result.json["counts"]["move"] + result.json["counts"]["copy"] == len(
        list(tmp_path.iterdir())
    )
    assert ("stays-paused", "BareMetalHost/spare-0") in result.findings("warning")
    written = [
        (key.kind, key.name)
        for key in before
        if list(tmp_path.glob(f"{key.kind}_*_{key.name}.yaml"))
    ]
    lost = {(key.kind, key.name) for key in before} - set(written)
    assert len(lost) <= 2
    assert_arrived(before.without(*lost), dump(pair.target, namespace))


def test_clusterctl_restores_what_pivot_wrote_safely(pair, namespace, clusterctl, tmp_path):
    fleet = fleets.plain(namespace)
    cluster = next(body for body in fleet if body["kind"] == "Cluster")
    # clusterctl by itself drops an object whose owner stays, and a cycle.
    stays = build("v1", "ConfigMap", namespace, "stays")
    loop = build("v1", "ConfigMap", namespace, "loop", [owner(cluster)])
    back = secret(namespace, "back", {"a": "b"}, [owner(loop), owner(stays)])
    loop["metadata"]["ownerReferences"].append(owner(back))
    seed(pair.source, [*fleet, stays, loop, back])
    before = dump(pair.source, namespace).without(("ConfigMap", "stays"))

    flags = ("--kubeconfig", pair.source.kubeconfig, "-n", namespace, "--to-directory", tmp_path)
    pivot("move", *flags).expect(0)
    with History(pair, namespace) as history:
        clusterctl("--from-directory", tmp_path, "--to-kubeconfig", pair.target.kubeconfig)

    after = dump(pair.target, namespace)
    assert after.keys() == before.keys()
    uids = {body["metadata"]["uid"] for body in after.values()}
    for key, body in after.items():
        assert (body.get("spec"), body.get("data")) == tuple(map(before[key].get, ("spec", "data")))
        assert {each["uid"] for each in body["metadata"].get("ownerReferences", ())} <= uids
    uid = after.one("Cluster", "cluster-0")["metadata"]["uid"]
    versions = [e.object for e in history.events if e.object["metadata"]["uid"] == uid]
    assert [body["spec"].get("paused") for body in versions] == [True, None]
    for host in after.of_kind("BareMetalHost"):
        annotations, name = host["metadata"]["annotations"], host["metadata"]["name"]
        assert orjson.loads(annotations[STATUS]) == before.one("BareMetalHost", name)["status"]
        assert annotations.get(PAUSE) == (None if name == "spare-0" else "metal3.io/capm3")
