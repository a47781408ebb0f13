"""A provider that pivot has no table for, with a class, add-ons, a pool and IP addresses."""

import ipaddress

from pivot.sandbox import crds, workloads
from pivot.sandbox.api import Object
from pivot.sandbox.definitions import definition
from pivot.sandbox.parts import build, secret
from pivot.sandbox.systems import Outcome, Size, System

INFRA = "infrastructure.cluster.x-k8s.io/v1beta2"
IPAM = "ipam.cluster.x-k8s.io/v1beta2"
_KINDS = "Cluster ClusterTemplate ClusterIdentity Machine MachineTemplate MachinePool"
_FIRST_ADDRESS = ipaddress.IPv4Address("127.1.0.10")


def provider_crds() -> list[Object]:
    contract = {"cluster.x-k8s.io/v1beta2": "v1beta2"}
    kinds = [definition(INFRA, f"Sandbox{kind}", labels=contract) for kind in _KINDS.split()]
    return [*kinds, definition(IPAM, "SandboxIPPool")]


def part(kind: str, namespace: str, name: str, **spec: object) -> Object:
    """One of the provider's objects, provisioned, with an ID that only its status holds."""
    body = build(INFRA, f"Sandbox{kind}", namespace, name) | {"spec": {"zone": "a", **spec}}
    if not kind.endswith(("Template", "Identity")):
        body["metadata"]["finalizers"] = ["sandbox.infrastructure.cluster.x-k8s.io"]
        flag: Object = {"initialization": {"provisioned": True}}
        body["status"] = {"cloudID": f"id-{name}", **({"ready": True} if "Pool" in kind else flag)}
    return body


def fleet(size: Size) -> list[Object]:
    namespace = size.namespace
    shared = workloads.cluster_class(part("ClusterTemplate", f"{namespace}-classes", "standard"))
    addons = workloads.resource_set(namespace, "cni")
    objects = [
        *shared,
        *addons,
        part("ClusterIdentity", namespace, "account", secretRef="account"),
        secret(namespace, "account", {"token": "token"}),
    ]
    for number in range(size.clusters):
        name, identity = f"cluster-{number}", {"kind": "SandboxClusterIdentity", "name": "account"}
        workload = workloads.Workload(part("Cluster", namespace, name, identityRef=identity))
        workload.use_class(shared[0])
        workload.add_binding(addons[0])
        workload.add_health_check()
        workload.add_pool(part("MachinePool", namespace, f"{name}-pool"))
        if size.machines:
            workload.add_control_plane(part("MachineTemplate", namespace, name), size.machines)
            pool = build(IPAM, "SandboxIPPool", namespace, name) | {"spec": {"prefix": 16}}
            objects.append(pool)
        for index in range(size.machines):
            machine = part("Machine", namespace, f"{name}-machine-{index}")
            workload.add_machine(machine)
            workload.add_address(machine, pool, str(_FIRST_ADDRESS + index))
        objects += workload.objects
    return objects


def _outcome(body: Object) -> Outcome:
    metadata = body["metadata"]
    kept = metadata["namespace"].endswith("-classes") or metadata["name"] == "account"
    return "copied" if kept else "moved"


SYSTEM = System(
    summary="Cluster API on a provider that pivot knows by the contract alone",
    crds=lambda: [*crds.own(["cluster-api-1.13"]), *provider_crds()],
    fleet=fleet,
    outcome=_outcome,
    resources="clusters,machines,machinepools,ipaddresses.ipam.cluster.x-k8s.io",
)
