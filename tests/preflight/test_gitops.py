"""A move beside loops that apply and prune as Flux's kustomize-controller does."""

import contextlib
import threading

import pytest

from pivot.objects.keys import key_of
from pivot.providers.gitops import exemptions
from pivot.sandbox.api import address, wait_for
from pivot.sandbox.definitions import definition, establish
from tests.preflight.helpers import HOST, only, planned, refused
from tests.support.commands import between, pivot

FLUX = "kustomize.toolkit.fluxcd.io"
KUSTOMIZATION = (f"{FLUX}/v1", "Kustomization")
APPLICATION = ("argoproj.io/v1alpha1", "Application")


@pytest.fixture(scope="module", autouse=True)
def tools(planes):
    for plane in planes:
        establish(plane.api, [definition(*k, status=False) for k in (KUSTOMIZATION, APPLICATION)])


class Loop:
    def __init__(self, plane, namespace, git, *, suspend):
        self.git = git
        self._api, self._address = plane.api, (*KUSTOMIZATION, namespace, "fleet")
        self._labels = {f"{FLUX}/name": "fleet", f"{FLUX}/namespace": namespace}
        self._applied, self._rounds, self._ended = [], 0, threading.Event()
        metadata = {"namespace": namespace, "name": "fleet"}
        body = {"apiVersion": KUSTOMIZATION[0], "kind": KUSTOMIZATION[1], "metadata": metadata}
        self._api.create(body | {"spec": {"prune": True, "suspend": suspend}})

    @contextlib.contextmanager
    def running(self):
        thread = threading.Thread(target=self._run)
        thread.start()
        try:
            self.settle()
            yield self
        finally:
            self._ended.set()
            thread.join()
            self._api.delete(*self._address)

    def suspend(self, value):
        self._api.patch(*self._address, {"spec": {"suspend": value}})
        self.settle()

    def settle(self):
        rounds = self._rounds
        wait_for(lambda: self._rounds > rounds + 1, "a whole round", 60)

    def _run(self):
        while not self._ended.wait(0.1):
            if not self._api.get(*self._address)["spec"]["suspend"]:
                self._reconcile(list(self.git))
            self._rounds += 1

    def _reconcile(self, git):
        for obj in git:
            if not self._is_exempt(obj):
                labelled = obj | {"metadata": obj["metadata"] | {"labels": self._labels}}
                self._api.apply(labelled, "kustomize-controller", force="true")
        for obj in self._applied:
            if obj not in git and not self._is_exempt(obj) and self._api.find(*address(obj)):
                self._api.delete(*address(obj))
        self._applied = git
        entries = [{"id": "{2}_{3}_{0}_{1}".format(*key_of(obj))} for obj in git]
        self._api.patch(*self._address, {"status": {"inventory": {"entries": entries}}})

    def _is_exempt(self, obj):
        live = self._api.find(*address(obj)) or obj
        return live["metadata"].get("annotations", {}).get(f"{FLUX}/reconcile") == "disabled"


def manifest(host):
    metadata = {name: host["metadata"][name] for name in ("namespace", "name")}
    return {"apiVersion": HOST[0], "kind": HOST[1], "metadata": metadata, "spec": host["spec"]}


@pytest.mark.thorough
def test_the_printed_order_hands_a_host_from_one_loop_to_the_other(planes, namespace, spare):
    host = manifest(spare[0])
    with (
        Loop(planes.source, namespace, [host], suspend=False).running() as source,
        Loop(planes.target, namespace, [], suspend=False).running() as target,
    ):
        messages = [f["message"] for f in refused(planes, namespace).json["findings"]]
        for side in ("source", "target"):
            tracked = f"it tracks BareMetalHost/{namespace}/spare-0"
            assert f"On the {side}, it is not suspended, and {tracked}." in messages
        source.suspend(True)
        target.suspend(True)

        out = pivot("move", *between(*planes, namespace)).expect(0).out
        assert "1. Change Git" in out
        assert f"2. Resume GitOps on the target (Kustomization/{namespace}/fleet)" in out
        assert f"3. Resume GitOps on the source (Kustomization/{namespace}/fleet)" in out
        again = pivot("move", *between(*planes, namespace), "-o", "json").expect(0)
        assert len(again.json["nextSteps"]) == 3

        moved = planes.target.api.get(*address(host))
        source.git, target.git = [], [host]
        target.suspend(False)
        source.suspend(False)

    assert planes.source.api.find(*address(host)) is None
    now = planes.target.api.get(*address(host))
    assert (now["metadata"]["uid"], now["status"]) == (moved["metadata"]["uid"], moved["status"])
    assert "deletionTimestamp" not in now["metadata"]


@pytest.mark.thorough
def test_an_exemption_is_enough_only_once_git_lets_go(planes, namespace, spare):
    host = manifest(spare[0])
    with Loop(planes.source, namespace, [host], suspend=False).running() as source:
        annotations = exemptions(planes.source.api.get(*address(host)))
        planes.source.api.patch(*address(host), {"metadata": {"annotations": annotations}})
        assert planned(planes, namespace).findings() == {
            ("gitops-recreates", "Kustomization/fleet")
        }

        source.git = []
        source.settle()
        report = pivot("move", *between(*planes, namespace), "-o", "json").expect(0).json
        assert "exemptions" in report["nextSteps"][1]
        source.settle()
        assert planes.source.api.find(*address(host)) is None

        # This is what the refusal prevents: the exemption went with the object.
        source.git = [host]
        source.settle()
        assert "status" not in planes.source.api.get(*address(host))


@pytest.mark.thorough
def test_an_application_is_found_by_what_it_reports(planes, namespace, spare):
    resource = key_of(spare[0]).to_json()
    application = {
        "apiVersion": APPLICATION[0],
        "kind": APPLICATION[1],
        "metadata": {"namespace": namespace, "name": "hosts"},
        "spec": {
            "destination": {"name": "in-cluster"},
            "syncPolicy": {"automated": {"selfHeal": True, "prune": True}},
        },
        "status": {"resources": [resource]},
    }
    planes.target.api.create(application)
    try:
        finding = only(refused(planes, namespace), "gitops-active")
        assert (
            "On the target, it syncs automatically, with self-heal and prune" in finding["message"]
        )
        planned(planes, namespace, "--allow", "gitops-active=Application/hosts").expect(0)
    finally:
        planes.target.api.delete(*address(application))
