"""Each table's fleet on real API servers, under its provider's own CRDs. No controller runs."""

import functools

import pytest

from pivot.sandbox import crds
from pivot.sandbox.api import address
from pivot.sandbox.definitions import definition
from pivot.sandbox.parts import build, owner
from pivot.sandbox.seeding import seed
from pivot.sandbox.systems import cluster_api
from tests.providers import fleets
from tests.providers.fleets import HOSTED, INFRA, METAL, MOVABLE
from tests.providers.kinds import CONTRACT_PAUSING, annotations, serve, warnings
from tests.support.commands import pivot
from tests.support.dumps import Dump, assert_arrived, assert_unchanged
from tests.support.history import History, key_of
from tests.support.planes import SHARED_CRDS, session_pair
from tests.support.promises import CLUSTER, THROUGH_CLUSTER, annotated, assert_promises
from tests.support.proxy import Answer, FaultProxy
from tests.support.standbys import Sites, writes

thorough = pytest.mark.thorough
SIDERO = ("sidero-controller-manager", "caps-controller-manager")


def by_name(builder):
    return builder.__name__


@pytest.fixture(scope="module")
def pair():
    """Of its own, since these fleets leave cluster-scoped objects and dozens of kinds behind."""
    with session_pair(["cluster-api-1.13"]) as planes:
        yield planes


@pytest.fixture(autouse=True)
def reports_go_elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@functools.cache
def real_crds(folder):
    if not (SHARED_CRDS / folder).is_dir():
        pytest.skip(f"the provider's own CRDs are not at {SHARED_CRDS / folder}")
    return crds.real([SHARED_CRDS / folder])


def own_crds():
    """Sidero's are stand-ins without a schema. They have its names, scopes and move labels."""
    move = {"clusterctl.cluster.x-k8s.io/move": ""}
    return [
        *cluster_api.provider_crds(),
        *(definition(f"{INFRA}/v1alpha3", kind) for kind in ("MetalCluster", "MetalMachine")),
        definition(f"{INFRA}/v1alpha3", "ServerBinding", namespaced=False),
        definition(METAL, "Server", namespaced=False, labels=move),
        *(definition(METAL, kind, namespaced=False) for kind in ("ServerClass", "Environment")),
    ]


class Trial:
    """A fleet, seeded on the source."""

    def __init__(self, planes, builder, namespace):
        self.planes, self.fleet = planes, builder(namespace)
        self.sites = Sites(*planes, namespace)
        self.keys = {key_of(body) for body in self.fleet.everything}
        kinds = {key[:2] for key in self.keys}
        known = [*own_crds(), *(crd for name in self.fleet.folders for crd in real_crds(name))]
        serve(
            planes, [c for c in known if (c["spec"]["group"], c["spec"]["names"]["kind"]) in kinds]
        )
        if builder is fleets.sidero:
            for plane in planes:
                scale_sidero(plane, 0)
        seed(planes.source, self.fleet.everything)
        self.before = self.on(planes.source)

    def on(self, plane):
        found = (plane.api.find(*address(body)) for body in self.fleet.everything)
        return Dump({key_of(body): body for body in found if body})

    def were(self, *lists):
        return Dump({key_of(body): self.before[key_of(body)] for each in lists for body in each})

    def history(self):
        everything = self.fleet.everything
        extra = {(o["apiVersion"], o["kind"]) for o in everything if not key_of(o).namespace}
        return History(self.planes, {key.namespace for key in self.keys} - {""}, extra)

    def judge(self, history, source="source", target="target"):
        fleet, pausing = self.fleet, dict(CONTRACT_PAUSING)
        for key in map(key_of, fleet.everything):
            if key.kind in fleet.annotated:
                pausing[key[:2]] = annotated()
            elif key.group.endswith(".cluster.x-k8s.io") and not (
                key.kind in fleet.unstoppable
                or key.kind.endswith(("Template", "Identity", "Domain"))
            ):
                pausing[key[:2]] = THROUGH_CLUSTER
        events = [event for event in history.events if event.key in self.keys]
        shared = [(key.kind, key.name) for key in map(key_of, fleet.copied)]
        assert_promises(events, source=source, target=target, pausing=pausing, shared=shared)
        self._judge_what_no_pause_stops(events, source, target)

    def _judge_what_no_pause_stops(self, events, source, target):
        clusters = {}
        for event in events:
            if event.key[:2] == CLUSTER:
                clusters[event.side] = event.object
            cluster = clusters.get(event.side)
            if event.type == "EXISTING" or not cluster:
                continue
            if event.key.kind in self.fleet.unstoppable:
                assert "deletionTimestamp" not in event.object["metadata"], event
                if event.type == "ADDED":
                    assert all(each["spec"].get("paused") for each in clusters.values()), event
            if event.key.kind == "HelmReleaseProxy" and event.type == "ADDED":
                assert cluster.get("status"), "restoring the status would wake the release"
            if fleets.TURTLES_FINALIZER in self.before[key_of(cluster)]["metadata"]["finalizers"]:
                assert ("imported" in annotations(cluster)) == ("paused" in cluster["spec"]), event

    def assert_arrived(self):
        carried = self.were(self.fleet.objects, self.fleet.copied)
        assert_arrived(carried, self.on(self.planes.target))

    def move(self, *flags):
        with self.history() as history:
            result = self.sites.run("move", *flags)
        self.judge(history)
        self.assert_arrived()
        kept = self.were(self.fleet.copied, self.fleet.stays)
        left = self.on(self.planes.source)
        assert left.keys() == kept.keys()
        if kept:
            assert_unchanged(kept, left)
        return result


def scale_sidero(plane, replicas):
    plane.api.ensure_namespace("sidero-system")
    for name in SIDERO:
        labels = {"app": name}
        pod = {
            "metadata": {"labels": labels},
            "spec": {"containers": [{"name": "a", "image": "a"}]},
        }
        spec = {"selector": {"matchLabels": labels}, "template": pod}
        body = build("apps/v1", "Deployment", "sidero-system", name) | {"spec": spec}
        plane.api.ensure(body)
        plane.api.patch(*address(body), {"spec": {"replicas": replicas}})


@thorough
@pytest.mark.parametrize("builder", MOVABLE, ids=by_name)
def test_a_move_keeps_the_promises(pair, builder, namespace):
    trial = Trial(pair, builder, namespace)
    assert warnings(trial.move()) == trial.fleet.warnings


@thorough
@pytest.mark.parametrize(
    "builder",
    [each for each in MOVABLE if each not in (fleets.gcp, fleets.proxmox, fleets.rke2)],
    ids=by_name,
)
def test_a_standby_rests_runs_nothing_and_takes_over_whole(pair, builder, namespace):
    trial = Trial(pair, builder, namespace)
    with trial.history() as history:
        trial.sites.sync()
    trial.judge(history)
    assert not {key.kind for key in trial.on(pair.target)} & set(trial.fleet.unstoppable)
    with trial.history() as history:
        trial.sites.sync()
    assert writes(history, "target") == []

    trial.sites.lose_source()
    if spares := {key for key in trial.keys if key.name == "spare"}:
        assert spares.isdisjoint(trial.on(pair.target)), "the source may have used it since"
        trial.sites.release("--spares")
    if builder is fleets.sidero:
        # Its owner did not exist until now, so pivot is the field manager of that reference.
        (owner,) = trial.on(pair.target).one("Secret", "bmc")["metadata"]["ownerReferences"]
        assert owner["uid"] == trial.on(pair.target).one("Server", namespace)["metadata"]["uid"]
        trial.fleet.objects.remove(trial.fleet.one("Secret", "bmc"))
    trial.assert_arrived()


@thorough
@pytest.mark.parametrize(
    "builder", [fleets.helm, fleets.aws, fleets.hetzner, fleets.ipam, fleets.turtles], ids=by_name
)
def test_a_failover_and_its_failback_keep_the_promises(pair, builder, namespace):
    trial = Trial(pair, builder, namespace)
    trial.sites.sync()
    with trial.history() as history:
        trial.sites.run("failover")
    trial.judge(history)
    trial.assert_arrived()
    assert not {key.kind for key in trial.on(pair.source)} & set(trial.fleet.unstoppable)

    with trial.history() as history:
        trial.sites.swapped.run("failover")
    trial.judge(history, "target", "source")
    assert_arrived(trial.before, trial.on(pair.source))


@thorough
@pytest.mark.parametrize("builder", HOSTED, ids=by_name)
def test_a_hosted_control_plane_is_never_copied(pair, builder, namespace, tmp_path):
    trial = Trial(pair, builder, namespace)
    sites, refusals = trial.sites, {("no-safe-move", name) for name in HOSTED[builder]}
    assert sites.run("move", code=3).findings() == refusals
    assert not trial.on(pair.target)

    store = ["--store", tmp_path, "--no-encryption", "-n", namespace, "-o", "json"]
    taken = pivot("snapshot", "--kubeconfig", pair.source.kubeconfig, *store).expect(0)
    assert refusals <= taken.findings("warning")

    (failure,) = sites.sync(code=1).findings()
    assert failure in refusals
    assert trial.on(pair.target).keys() == trial.were(trial.fleet.objects).keys()
    assert sites.run("failover", code=3).findings() == refusals

    with trial.history() as history:
        sites.run("failover", "--exclude", "Cluster.cluster.x-k8s.io/hosted")
    trial.judge(history)
    trial.assert_arrived()
    assert_unchanged(
        stays := trial.were(trial.fleet.stays),
        Dump({key: body for key, body in trial.on(pair.source).items() if key in stays}),
    )


@thorough
def test_sidero_must_be_stopped_in_both_clusters(pair, namespace):
    trial = Trial(pair, fleets.sidero, namespace)
    for plane in pair:
        scale_sidero(plane, 1)
        found = trial.sites.run("move", code=3).findings()
        assert found == {("controller-running", f"Deployment/{name}") for name in SIDERO}
        scale_sidero(plane, 0)
    assert not trial.on(pair.target)


@thorough
def test_a_global_pool_stays_for_an_address_in_another_namespace(pair, namespace):
    trial, other = Trial(pair, fleets.ipam, namespace), fleets.plain(f"{namespace}-other")
    pool = trial.fleet.one("GlobalInClusterIPPool", namespace)
    other.add_address(other.objects[1], pool, "127.0.1.9")
    del other.objects[-1]["metadata"]["ownerReferences"][1]
    seed(pair.source, other.objects)
    found = trial.sites.run("move", code=3).findings()
    assert found == {("live-on-both-sides", f"{pool['kind']}/{namespace}")}

    def only_this_namespace(request):
        everywhere = "/namespaces/" not in request.path and "/ipaddress" in request.path
        return Answer(403, reason="Forbidden") if everywhere else None

    with FaultProxy(pair.source, only_this_namespace) as source:
        found = Sites(source, pair.target, namespace).run("move", code=3).findings()
    assert ("cannot-inspect", None) in found


@thorough
def test_what_a_global_pool_owns_in_a_namespace_that_was_not_read_survives(pair, namespace):
    trial = Trial(pair, fleets.ipam, namespace)
    pool = trial.before.one("GlobalInClusterIPPool", namespace)
    dependent = fleets.settings(f"{namespace}-other", "notes")
    dependent["metadata"]["ownerReferences"] = [owner(pool) | {"uid": pool["metadata"]["uid"]}]
    seed(pair.source, [dependent])
    trial.move()
    assert "ownerReferences" not in pair.source.api.get(*address(dependent))["metadata"]


def test_a_release_is_never_deleted_under_a_finalizer_that_came_back(planes, namespace):
    trial = Trial(planes, fleets.helm, namespace)
    release, returns = trial.fleet.one("HelmReleaseProxy"), [1, 2]

    def controller(request):
        is_real = request.method == "DELETE" and not (request.body or {}).get("dryRun")
        if is_real and "helmreleaseproxies" in request.path and returns and not request.answered:
            finalizers = {"finalizers": release["metadata"]["finalizers"]}
            planes.source.api.patch(*address(release), {"metadata": finalizers})
            returns.pop()

    with trial.history() as history, FaultProxy(planes.source, controller) as source:
        Sites(source, planes.target, namespace).run("move")
    assert not returns
    states = [e.object["metadata"] for e in history.events if e.key == key_of(release)]
    assert not any("deletionTimestamp" in each for each in states)
    trial.judge(history)
    trial.assert_arrived()
