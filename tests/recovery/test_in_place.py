"""`restore --in-place`."""

import secrets

import pytest

from pivot.providers.installed import init_command
from pivot.sandbox.api import address
from pivot.sandbox.definitions import definition, establish
from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.parts import build, owner
from pivot.sandbox.seeding import seed, seed_providers
from tests.support.commands import pivot
from tests.support.dumps import assert_arrived, assert_unchanged
from tests.support.history import History
from tests.support.standbys import HOST_PAUSE, Sites, names

BMC, HOST, MACHINE = "cluster-0-host-0-bmc", "cluster-0-host-0", "cluster-0-machine-0"
CAPI_PAUSE, NO_NODES = "cluster.x-k8s.io/paused", ("--allow", "nodes-differ")


class Live:
    def __init__(self, planes, namespace, folder):
        seed(planes.source, metal3_fleet(namespace, 1, 1, 1))
        self.sites, self.plane = Sites(*planes, namespace), planes.source
        self.store, self.before = self.sites.snapshot(folder), self.now

    @property
    def now(self):
        return self.sites.on(self.plane)

    def restore(self, *flags, code=0):
        return pivot(
            "restore", "--in-place", *self.sites.swapped.alone, *self.store, *flags
        ).expect(code)

    def release(self, *flags, code=0):
        return self.sites.swapped.release(*flags, code=code)

    def delete(self, kind, name):
        """With its dependents."""
        objects, doomed = self.now, [self.now.one(kind, name)]
        for body in doomed:
            uid = body["metadata"]["uid"]
            doomed += [
                each
                for each in objects.values()
                if any(ref["uid"] == uid for ref in each["metadata"].get("ownerReferences", ()))
                and each not in doomed
            ]
        for body in doomed:
            self.plane.api.patch(
                *address(body), {"metadata": {"finalizers": None, "ownerReferences": None}}
            )
        for body in doomed:
            self.plane.api.delete(*address(body))
        return {body["metadata"]["name"] for body in doomed}


@pytest.fixture
def live(planes, namespace, tmp_path):
    return Live(planes, namespace, tmp_path)


def test_a_deleted_secret_comes_back_and_nothing_else_is_touched(live):
    live.delete("Secret", BMC)
    live.sites.patch(live.plane, "Cluster", "cluster-0", {"metadata": {"labels": {"new": "x"}}})
    dry_run = live.restore("--dry-run")
    assert names(dry_run.json["restored"]) == {BMC}
    assert "warns" not in dry_run.err

    with History([live.plane], live.sites.namespace) as history:
        report = live.restore().json

    assert (names(report["restored"]), report["heldBack"]) == ({BMC}, [])
    assert {e.key.name for e in history.events if e.type != "EXISTING"} == {BMC}
    old, new = (each.one("Secret", BMC) for each in (live.before, live.now))
    assert new["data"] == old["data"]
    assert new["metadata"]["ownerReferences"] == old["metadata"]["ownerReferences"]
    assert live.restore().json["restored"] == []


def test_promise_2_a_machine_comes_back_paused_under_a_running_cluster(live):
    gone = live.delete("Machine", MACHINE)

    with History([live.plane], live.sites.namespace) as history:
        report = live.restore().json

    assert names(report["restored"]) == gone and MACHINE in names(report["heldBack"])
    for event in history.events:
        if event.type != "EXISTING" and event.key.kind in ("Machine", "Metal3Machine"):
            assert CAPI_PAUSE in event.object["metadata"]["annotations"]
    assert live.now.one("Machine", MACHINE)["status"]["nodeRef"]
    # Nothing pauses a claim, and its pool would give it another address.
    created = [event.key.kind for event in history.events if event.type == "ADDED"]
    assert created.index("IPAddress") < created.index("IPClaim")
    assert live.sites.run("plan", code=3).findings() >= {
        ("held-by-another-run", f"Machine/{MACHINE}")
    }

    assert live.release(code=3).findings() == {("nodes-differ", "Cluster/cluster-0")}
    live.release(*NO_NODES)
    assert_arrived(live.before, live.now)


def test_a_claim_whose_address_has_gone_to_another_is_refused(live):
    (claim,), (taken,) = (live.now.of_kind(kind) for kind in ("IPClaim", "IPAddress"))
    live.delete("IPClaim", claim["metadata"]["name"])
    other = build(*address(taken)) | {"spec": taken["spec"] | {"claim": {"name": "another"}}}
    live.plane.api.create(other)

    found = live.restore(code=3).findings()

    assert found == {("cannot-pause", f"IPClaim/{claim['metadata']['name']}")}


def test_a_spare_host_waits_to_be_named(live):
    live.delete("BareMetalHost", "spare-0")
    live.restore()
    host = live.now.one("BareMetalHost", "spare-0")
    assert HOST_PAUSE in host["metadata"]["annotations"] and host["status"]["provisioning"]

    assert names(live.release().json["heldBack"]) == {"spare-0"}
    assert "spare-0" not in live.sites.running(live.plane)
    assert names(live.sites.run("status").json["restored"]) == {"spare-0"}
    live.release("--spares")
    assert "spare-0" in live.sites.running(live.plane)


def test_an_object_that_exists_is_overwritten_only_by_its_name_and_the_flag(live):
    live.sites.patch(live.plane, "Secret", BMC, {"data": {"password": "bmV3"}})
    edited, only = live.now, ("--only", f"Secret/{BMC}")

    live.restore(*only)
    for flags in ((), ("--only", "Secret"), ("--only", "Secret/cluster-*")):
        assert "name of each object" in live.restore("--overwrite", *flags, code=2).out
    assert live.restore("--only", "Secret/none", code=3).findings() == {("pattern-unused", None)}
    assert_unchanged(edited, live.now)

    assert names(live.restore(*only, "--overwrite").json["overwritten"]) == {BMC}
    assert live.now.one("Secret", BMC)["data"] == live.before.one("Secret", BMC)["data"]


def test_promise_1_nothing_comes_back_where_another_cluster_manages_it(live):
    elsewhere = pivot("restore", "--in-place", *live.sites.alone, *live.store).expect(3)
    assert elsewhere.findings() >= {("not-its-manager", None)}

    live.sites.run("move")

    assert ("not-its-manager", "Cluster/cluster-0") in live.restore(code=3).findings()
    assert not live.now


def test_a_target_without_the_providers_is_told_how_to_get_them():
    providers = [
        {"name": "infrastructure-metal3", "type": "InfrastructureProvider", "version": "v1.12.1"},
        {"name": "control-plane-kubeadm", "type": "ControlPlaneProvider", "version": "v1.13.4"},
        {"name": "cluster-api", "type": "CoreProvider", "version": "v1.13.4"},
    ]
    assert init_command(providers, "new site.yaml", "") == (
        "clusterctl init --kubeconfig 'new site.yaml' --core cluster-api:v1.13.4 "
        "--control-plane kubeadm:v1.13.4 --infrastructure metal3:v1.12.1"
    )


def test_a_restore_onto_a_bare_cluster_prints_that_line(planes, namespace, tmp_path):
    version = f"{secrets.token_hex(3)}.pivot.test/v1"
    establish(planes.source.api, [definition(version, "Rack")])
    seed_providers(planes.source)
    fleet = metal3_fleet(namespace, 1, 1, 0)
    (cluster,) = (each for each in fleet if each["kind"] == "Cluster")
    seed(planes.source, [*fleet, build(version, "Rack", namespace, "rack", [owner(cluster)])])
    sites = Sites(*planes, namespace)

    refused = pivot("restore", *sites.alone, *sites.snapshot(tmp_path)).expect(3)

    (remedy,) = (f["remedy"] for f in refused.json["findings"] if f["id"] == "kind-not-served")
    assert f"clusterctl init --kubeconfig {planes.target.kubeconfig} --core cluster-api:v" in remedy
