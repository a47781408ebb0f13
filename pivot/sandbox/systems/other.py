"""Kinds that only a provider file describes."""

from pivot.sandbox import crds
from pivot.sandbox.api import Object
from pivot.sandbox.definitions import definition
from pivot.sandbox.parts import SECRET_MARKER, build, conditions, secret
from pivot.sandbox.systems import Size, System, cluster_api
from pivot.sandbox.workloads import Workload

ACME = "acme.example.com/v1"
_DESCRIPTION = """\
version: 1
name: acme
kinds:
  - group: acme.example.com
    kind: LoadBalancer
    pause: {field: spec.suspend, value: true}
    references:
      - {path: spec.clusterName, group: cluster.x-k8s.io, kind: Cluster, relation: joins}
      - {path: spec.addressPool, group: acme.example.com, kind: AddressPool, first: true}
      - {path: spec.certificate, kind: Secret}
    ready: [{condition: Ready}]
    secretFields: [spec.apiToken]
  - group: acme.example.com
    kind: AddressPool
    root: true
    allocator: true
    pause: {annotation: acme.example.com/paused}
  - {group: acme.example.com, kind: SiteProfile, root: true, shared: true, controller: none}
"""


def provider_crds() -> list[Object]:
    kinds = [definition(ACME, kind) for kind in ("LoadBalancer", "AddressPool", "SiteProfile")]
    return [*cluster_api.provider_crds(), *kinds]


def fleet(size: Size) -> list[Object]:
    namespace = size.namespace
    objects = [
        build(ACME, "AddressPool", namespace, "edge") | {"spec": {"range": "127.2.0.0/16"}},
        build(ACME, "SiteProfile", namespace, "site") | {"spec": {"rack": 7}},
    ]
    for number in range(size.clusters):
        name = f"cluster-{number}"
        workload = Workload(cluster_api.part("Cluster", namespace, name))
        for index in range(size.machines):
            workload.add_machine(cluster_api.part("Machine", namespace, f"{name}-machine-{index}"))
        balancer = build(ACME, "LoadBalancer", namespace, name, (), ["acme.example.com/release"])
        balancer["spec"] = {
            "clusterName": name,
            "addressPool": "edge",
            "certificate": f"{name}-tls",
            "apiToken": f"{SECRET_MARKER}-token",
            "suspend": False,
        }
        balancer["status"] = {"phase": "Active", "conditions": conditions("Ready")}
        objects += [*workload.objects, balancer, secret(namespace, f"{name}-tls", {"key": "key"})]
    return objects


SYSTEM = System(
    summary="clusters with load balancers that a provider file describes",
    crds=lambda: [*crds.own(["cluster-api-1.13"]), *provider_crds()],
    fleet=fleet,
    flags=("--provider-file", "acme.yaml"),
    files={"acme.yaml": _DESCRIPTION},
    outcome=lambda body: "copied" if body["kind"] == "SiteProfile" else "moved",
    resources="clusters,loadbalancers,addresspools",
)
