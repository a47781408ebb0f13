"""CAPZ clusters with their Azure Service Operator resources. Nothing here talks to Azure."""

from pivot.sandbox import crds
from pivot.sandbox.api import Object
from pivot.sandbox.definitions import definition
from pivot.sandbox.parts import build, conditions, owner, secret
from pivot.sandbox.systems import Outcome, Size, System
from pivot.sandbox.workloads import Workload

INFRA = "infrastructure.cluster.x-k8s.io/v1beta1"
POLICY = "serviceoperator.azure.com/reconcile-policy"
CREDENTIAL = "serviceoperator.azure.com/credential-from"
LEGACY_LABEL = "sigs.k8s.io_cluster-api-provider-azure_owned"
ASO_KINDS = {
    "ResourceGroup": "resources.azure.com/v1api20200601storage",
    "VirtualNetwork": "network.azure.com/v1api20240301storage",
    "VirtualNetworksSubnet": "network.azure.com/v1api20240301storage",
}
CAPZ_KINDS = ("AzureCluster", "AzureClusterIdentity", "AzureMachine", "AzureASOManagedCluster")


def provider_crds() -> list[Object]:
    contract = {"cluster.x-k8s.io/v1beta1": "v1beta1"}
    return [
        *(definition(INFRA, kind, labels=contract) for kind in CAPZ_KINDS),
        *(definition(version, kind) for kind, version in ASO_KINDS.items()),
    ]


def resource(
    kind: str, namespace: str, name: str, credential: str, parent: Object | None, policy: str = ""
) -> Object:
    annotations = {CREDENTIAL: credential, **({POLICY: policy} if policy else {})}
    owners, finalizers = [owner(parent)] if parent else [], ["serviceoperator.azure.com/finalizer"]
    body = build(ASO_KINDS[kind], kind, namespace, name, owners, finalizers, None, annotations)
    place = {"owner": {"name": parent["metadata"]["name"]}} if parent else {"location": "nowhere"}
    status = {"id": f"/subscriptions/sandbox/{name}", "conditions": conditions("Ready")}
    return body | {"spec": {"azureName": name, **place}, "status": status}


def capz(kind: str, namespace: str, name: str, **spec: object) -> Object:
    finalizers = [f"{kind.lower()}.infrastructure.cluster.x-k8s.io"]
    body = build(INFRA, kind, namespace, name, (), finalizers)
    return body | {"spec": spec, "status": {"ready": True}}


def fleet(size: Size) -> list[Object]:
    namespace, elsewhere = size.namespace, f"{size.namespace}-identities"
    identity = build(INFRA, "AzureClusterIdentity", elsewhere, "principal")
    identity["spec"] = {
        "type": "ServicePrincipal",
        "clientID": "client",
        "tenantID": "tenant",
        "clientSecret": {"name": "principal", "namespace": elsewhere},
        "allowedNamespaces": {"list": [namespace]},
    }
    objects = [
        identity,
        secret(elsewhere, "principal", {"clientSecret": "password"}),
        secret(namespace, "team", {"AZURE_CLIENT_SECRET": "password"}),
        resource("ResourceGroup", namespace, "brought", "team", None),
    ]
    for number in range(size.clusters):
        objects += _cluster(namespace, f"cluster-{number}", size.machines, identity)
    return objects


def _cluster(namespace: str, name: str, machines: int, identity: Object) -> list[Object]:
    named = owner(identity) | {"namespace": identity["metadata"]["namespace"]}
    infra = capz("AzureCluster", namespace, name, location="nowhere", identityRef=named)
    workload, credential = Workload(infra), f"{name}-aso-secret"
    workload.adopt(secret(namespace, credential, {"AZURE_CLIENT_SECRET": "password"}), infra)
    group = resource("ResourceGroup", namespace, name, credential, None, "manage")
    network = resource("VirtualNetwork", namespace, name, credential, group, "skip")
    subnet = resource("VirtualNetworksSubnet", namespace, name, credential, network)
    for each in (group, network, subnet):
        workload.adopt(each, infra)
    legacy = resource("ResourceGroup", namespace, f"{name}-old", "team", None, "detach-on-delete")
    legacy["metadata"]["labels"] = {LEGACY_LABEL: name}
    for index in range(machines):
        disk = {"osType": "Linux"}
        workload.add_machine(
            capz("AzureMachine", namespace, f"{name}-machine-{index}", vmSize="S", osDisk=disk)
        )
    return [*workload.objects, legacy]


def _outcome(body: Object) -> Outcome:
    name = body["metadata"]["name"]
    return "stays" if name == "brought" else "copied" if name in ("principal", "team") else "moved"


SYSTEM = System(
    summary="Cluster API on Azure, with Azure Service Operator's resources",
    crds=lambda: [*crds.own(["cluster-api-1.13"]), *provider_crds()],
    fleet=fleet,
    outcome=_outcome,
    resources="clusters,resourcegroups,virtualnetworks",
)
