"""What surrounds Machines that live in the cluster of their own Nodes. Nothing here ever runs."""

from collections.abc import Iterable

from pivot.sandbox.api import Object, address
from pivot.sandbox.definitions import definition
from pivot.sandbox.parts import build
from pivot.sandbox.plane import Plane

OLD_API = "cluster.k8s.io/v1alpha1"


def old_machine_crds() -> list[Object]:
    found = [
        definition(OLD_API, kind, status=kind != "Machine")
        for kind in ("Machine", "MachineSet", "MachineDeployment")
    ]
    for crd in found:
        # An API server asks this of every group under k8s.io.
        crd["metadata"]["annotations"] = {"api-approved.kubernetes.io": "unapproved, legacy API"}
    return found


def scale(plane: Plane, path: str, replicas: int) -> None:
    """Give the plane the Deployment `namespace/name`, with this many replicas."""
    namespace, name = path.split("/")
    labels = {"app": name}
    pod = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "c", "image": "none"}]}}
    body = build("apps/v1", "Deployment", namespace, name)
    body["spec"] = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": pod}
    plane.api.ensure_namespace(namespace)
    plane.api.ensure(body)
    plane.api.patch(*address(body), {"spec": {"replicas": replicas}})


def add_nodes(plane: Plane, objects: Iterable[Object]) -> None:
    """Register the Node of every Machine among these objects."""
    for body in objects:
        if name := body.get("status", {}).get("nodeRef", {}).get("name"):
            group = body["apiVersion"].partition("/")[0]
            machine = "{namespace}/{name}".format(**body["metadata"])
            node = build("v1", "Node", "", name, annotations={f"{group}/machine": machine})
            provider_id = body["spec"].get("providerID")
            plane.api.ensure(node | {"spec": {"providerID": provider_id} if provider_id else {}})
