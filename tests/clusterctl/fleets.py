"""Objects that reach each of clusterctl's rules for what goes."""

from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.parts import build, owner, secret

CORE, ADDONS = "cluster.x-k8s.io/v1beta2", "addons.cluster.x-k8s.io/v1beta2"
INFRA = "infrastructure.cluster.x-k8s.io/v1beta2"
IDENTITY = (INFRA, "ExampleIdentity")
MOVE = "clusterctl.cluster.x-k8s.io/move"
PROVIDER_NAMESPACE = "capm3-system"


def plain(namespace):
    return metal3_fleet(namespace, 1, 1, 1)


def classy(namespace):
    """A ClusterClass, a ClusterResourceSet, move labels, and a global object with its Secret."""
    fleet = metal3_fleet(namespace, 1, 0, 0)
    cluster = next(body for body in fleet if body["kind"] == "Cluster")
    cluster["spec"]["topology"] = {"classRef": {"name": "edge"}, "version": "v1.34.0"}
    reference = {"apiVersion": INFRA, "kind": "Metal3ClusterTemplate", "name": "edge"}
    edge = build(CORE, "ClusterClass", namespace, "edge")
    edge["spec"] = {"infrastructure": {"templateRef": reference}}
    template = build(INFRA, "Metal3ClusterTemplate", namespace, "edge", [owner(edge)])
    template["spec"] = {"template": {"spec": {"cloudProviderEnabled": False}}}

    addons = build(ADDONS, "ClusterResourceSet", namespace, "cni")
    addons["spec"] = {
        "clusterSelector": {"matchLabels": {"cni": "yes"}},
        "resources": [{"kind": "ConfigMap", "name": "cni"}],
    }
    manifests = build("v1", "ConfigMap", namespace, "cni", [owner(addons)]) | {"data": {"a": "b"}}
    binding = build(ADDONS, "ClusterResourceSetBinding", namespace, "cluster-0", [owner(addons)])
    binding["spec"] = {"clusterName": "cluster-0", "bindings": [{"clusterResourceSetName": "cni"}]}

    labelled = secret(namespace, "labelled", {"a": "b"}, labels={MOVE: ""})
    top = build("v1", "ConfigMap", namespace, "top", labels={f"{MOVE}-hierarchy": ""})
    below = secret(namespace, "below", {"a": "b"}, [owner(top)])
    identity = build(*IDENTITY, "", namespace) | {"spec": {"secretRef": namespace}}
    credentials = secret(PROVIDER_NAMESPACE, namespace, {"a": "b"}, [owner(identity)])
    credentials["data"] = labelled["data"]
    extras = [edge, template, addons, manifests, binding, labelled, top, below]
    return [*fleet, *extras, identity, credentials]
