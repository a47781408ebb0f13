"""What the contract says of a provider that no table lists."""

import base64
from types import SimpleNamespace

import pytest

from pivot.graph.waves import divide
from pivot.objects.keys import GroupKind, key_of
from pivot.objects.resources import Catalog, ServedKind
from pivot.providers import load_rules
from pivot.providers.model import Control
from pivot.sandbox.api import address
from pivot.sandbox.definitions import definition
from pivot.sandbox.parts import build, owner
from pivot.sandbox.seeding import seed
from pivot.sandbox.systems import Size, cluster_api
from pivot.sandbox.workloads import Workload
from tests.graph.memory import found, plan_of
from tests.providers.kinds import INFRA, named, serve
from tests.support.commands import between, pivot
from tests.support.dumps import assert_empty, dump
from tests.support.standbys import Sites

RULES = load_rules()
POOLS = "addresses.example.com/v1"
UNKNOWN_POOL = ("pool-not-known", "Subnet/edge")
BOTH_SAY = {"ready": True, "initialization": {"provisioned": False}}


def refusals(adder, part, labels):
    workload = Workload(cluster_api.part("Cluster", "a", "c"))
    parent = getattr(workload, adder)(part)
    objects = {key_of(body): body for body in workload.objects}
    catalog = Catalog({key_of(part).group_kind: ServedKind((), True, labels)})
    fleet = SimpleNamespace(catalog=catalog, get=objects.get, goes=objects.__contains__)
    return [f.message for f in RULES.of(parent).check(parent, fleet) if f.blocks]


@pytest.mark.parametrize(
    ("labels", "status", "field"),
    [
        ({"v1beta1": "v1beta2"}, BOTH_SAY, None),
        ({"v1beta2": "v1beta2"}, BOTH_SAY, "status.initialization.provisioned"),
        (
            {"v1beta1": "v1beta2", "v1beta2": "v1_v1beta2"},
            BOTH_SAY,
            "status.initialization.provisioned",
        ),
        ({"v1beta1": "v1beta1_v1beta2", "v1beta2": "v1"}, BOTH_SAY, None),
        (
            {"v1beta1": "v1beta2"},
            {"ready": False, "initialization": {"provisioned": True}},
            "status.ready",
        ),
        ({"v1beta1": "v1beta2"}, {}, "status.ready"),
        ({"v1beta2": "v1beta2"}, {"ready": True}, None),
        ({}, {"ready": True}, None),
    ],
)
def test_the_crds_label_picks_the_field(labels, status, field):
    part = cluster_api.part("Machine", "a", "m") | {"status": status}
    found = refusals("add_machine", part, {f"cluster.x-k8s.io/{k}": v for k, v in labels.items()})
    assert found == ([f"SandboxMachine/a/m does not report {field} as true yet."] if field else [])


@pytest.mark.parametrize("contract", ["v1beta1", "v1beta2"])
@pytest.mark.parametrize(
    ("status", "ready"),
    [
        (BOTH_SAY, False),
        ({"ready": False, "initialization": {"provisioned": True}}, True),
        ({"ready": True, "initialization": {}}, True),
        ({"ready": False}, False),
        ({}, False),
    ],
)
def test_a_pool_is_judged_alike_under_either_contract(contract, status, ready):
    part = cluster_api.part("MachinePool", "a", "p") | {"status": status}
    assert bool(refusals("add_pool", part, {f"cluster.x-k8s.io/{contract}": "v1beta2"})) != ready


def test_kinds_are_placed_by_their_group_and_name():
    assert RULES.kind(("ipam.cluster.x-k8s.io", "GlobalInClusterIPPool")).allocator
    assert RULES.kind((INFRA, "AWSClusterRoleIdentity")).shared
    assert RULES.kind(("infrastructure.cluster.example.com", "ATemplate")).control is Control.INERT
    assert not RULES.knows(GroupKind("notcluster.x-k8s.io", "Thing"))


def test_uids_in_references_are_remapped_and_the_rest_are_reported(planes, namespace):
    serve(planes, cluster_api.provider_crds())
    stored = seed(planes.source, cluster_api.fleet(Size(namespace)))
    cluster, account = named(stored, "Cluster", "cluster-0"), named(stored, "Secret", "account")
    infra, machine = named(stored, "SandboxCluster", "cluster-0"), stored[-3]
    uid, api = cluster["metadata"]["uid"], planes.source.api
    # The machine is created after the object that refers to it.
    reference = owner(machine) | {"uid": machine["metadata"]["uid"]}
    api.patch(*address(infra), {"spec": {"leader": reference, "tags": [f"cluster:{uid}"]}})
    config = {"data": {"cloud.conf": base64.b64encode(f"id={uid}".encode()).decode()}}
    version = api.patch(*address(account), config)["metadata"]["resourceVersion"]
    status = {"clusterUID": uid, "secretVersion": version}
    api.patch(*address(infra), {"status": status}, subresource="status")

    result = pivot("move", *between(*planes, namespace), "-o", "json").expect(0)

    (finding,) = (f for f in result.json["findings"] if f["id"] == "stale-identifiers")
    assert [line.replace(f"{namespace}/", "") for line in finding["details"]] == [
        "Secret/account: data holds the UID of Cluster/cluster-0",
        "SandboxCluster/cluster-0: spec.tags[0] holds the UID of Cluster/cluster-0",
        "SandboxCluster/cluster-0: status.secretVersion holds the resourceVersion of "
        "Secret/account",
    ]
    copy, new_cluster, new_machine = (
        planes.target.api.get(*address(o)) for o in (infra, cluster, machine)
    )
    assert copy["spec"]["leader"]["uid"] == new_machine["metadata"]["uid"]
    assert copy["spec"]["tags"] == [f"cluster:{uid}"]
    assert copy["status"]["clusterUID"] == new_cluster["metadata"]["uid"]
    assert copy["status"]["cloudID"] == "id-cluster-0"


@pytest.mark.parametrize(
    ("kind", "labels", "spec", "refused"),
    [
        ("DOCluster", {}, {}, True),
        ("OscCluster", {}, {}, True),
        ("OscCluster", {"outscale.com/clusterUID": "first"}, {}, False),
        ("OCICluster", {}, {}, True),
        ("OCICluster", {}, {"ociResourceIdentifier": "first"}, False),
    ],
)
def test_a_cloud_that_goes_by_the_clusters_uid_is_refused(kind, labels, spec, refused):
    infra = build(cluster_api.INFRA, kind, "fleet", "a", labels=labels)
    plan = plan_of(Workload(infra | {"spec": spec, "status": {"ready": True}}).objects)

    assert found(plan) == ({("uid-in-cloud-tags", f"{kind}/a")} if refused else set())
    assert all(each.blocks and each.check.overridable for each in plan.findings)


def sharing_a_pool(namespace):
    objects = [pool := build(POOLS, "Subnet", namespace, "edge")]
    for number, name in enumerate("ab", 1):
        workload = Workload(cluster_api.part("Cluster", namespace, name))
        workload.add_machine(machine := cluster_api.part("Machine", namespace, f"{name}-0"))
        workload.add_address(machine, pool, f"127.1.0.{number}")
        objects += workload.objects
    return objects


def test_whatever_a_claim_names_as_its_pool_is_an_allocator():
    whole, part = (plan_of(sharing_a_pool("fleet"), clusters=names) for names in ((), ("a",)))

    assert [each.check.id for each in whole.blocking] == ["pool-not-known"]
    assert found(part) >= {UNKNOWN_POOL, ("live-on-both-sides", "Subnet/edge")}
    assert len(divide(whole.fates, 1)) == 1


@pytest.mark.thorough
def test_a_pool_that_nothing_pauses_is_copied_only_when_allowed(planes, namespace, tmp_path):
    serve(planes, [*cluster_api.provider_crds(), definition(POOLS, "Subnet")])
    seed(planes.source, sharing_a_pool(namespace))
    sites, allow = Sites(*planes, namespace), ("--allow", "pool-not-known=Subnet/edge")

    for command in ("move", "sync"):
        assert sites.run(command, code=3).findings() == {UNKNOWN_POOL}
    restored = pivot("restore", *sites.alone, *sites.snapshot(tmp_path))
    assert restored.expect(3).findings() == {UNKNOWN_POOL}
    shared = sites.run("move", *allow, "--cluster", "a", code=3)
    assert shared.findings() == {("live-on-both-sides", "Subnet/edge")}
    assert_empty(dump(planes.target, namespace))

    sites.run("move", *allow)
    assert_empty(dump(planes.source, namespace))
