"""OpenShift Machines on bare metal, in the old API group, which the demo translates."""

import json
import re

from pivot.sandbox import crds, hosts
from pivot.sandbox.api import Object, address
from pivot.sandbox.definitions import definition
from pivot.sandbox.own_nodes import OLD_API, add_nodes, old_machine_crds, scale
from pivot.sandbox.parts import build, owner, secret
from pivot.sandbox.plane import Plane
from pivot.sandbox.systems import Size, System

NEW_API = "machine.openshift.io/v1beta1"
CONTROLLERS = "openshift-machine-api/machine-api-controllers"
OPERATOR = "openshift-machine-api/machine-api-operator"
VERSION_OPERATOR = "openshift-cluster-version/cluster-version-operator"
_HOST = "metal3.io/BareMetalHost"


def fleet(size: Size, api_version: str = OLD_API, prefix: str = "") -> list[Object]:
    """One MachineSet for each of `size.clusters`. `link_hosts` completes the seeded Machines."""
    namespace, group = size.namespace, api_version.partition("/")[0]
    label = "sigs.k8s.io" if api_version == OLD_API else group
    user_data = secret(namespace, f"{prefix}worker-user-data", {"userData": "ignition"})
    settings = {"userData": {"name": user_data["metadata"]["name"], "namespace": namespace}}
    spec = {"providerSpec": {"value": settings}}
    objects = [user_data]
    for number in range(size.clusters):
        name = f"{prefix}workers-{number}"
        labels = {f"{label}/cluster-api-cluster": "demo", f"{label}/cluster-api-machineset": name}
        role = {"key": f"{label}/cluster-api-machine-role", "operator": "DoesNotExist"}
        machine_set = build(api_version, "MachineSet", namespace, name, labels=labels)
        machine_set["spec"] = {
            "replicas": size.machines,
            "selector": {"matchLabels": labels, "matchExpressions": [role]},
            "template": {"metadata": {"labels": labels}, "spec": spec},
        }
        machine_set["status"] = {"replicas": size.machines, "observedGeneration": 1}
        objects.append(machine_set)
        owned = [owner(machine_set, controller=True)]
        for index in range(size.machines):
            host = f"{name}-{index}"
            machine = build(api_version, "Machine", namespace, host, owned, [f"machine.{group}"])
            machine["metadata"] |= {"labels": labels, "annotations": {_HOST: f"{namespace}/{host}"}}
            node = {"kind": "Node", "name": f"{namespace}-{host}"}
            machine |= {"spec": spec, "status": {"phase": "Running", "nodeRef": node}}
            objects += [machine, *_host(machine, number * size.machines + index)]
    for number in range(size.spares):
        serial = size.clusters * size.machines + number
        objects += hosts.spare(namespace, f"{prefix}spare-{number}", serial)
    return objects


def link_hosts(plane: Plane, api_version: str, namespace: str = "") -> list[Object]:
    """Give each Machine the providerID of its host, whose UID is known only once it is seeded."""
    linked = []
    for machine in plane.api.list(api_version, "Machine", namespace):
        path = machine["metadata"]["annotations"][_HOST]
        host = plane.api.get("metal3.io/v1alpha1", "BareMetalHost", *path.split("/"))
        provider_id = f"baremetalhost:///{path}/{host['metadata']['uid']}"
        linked.append(plane.api.patch(*address(machine), {"spec": {"providerID": provider_id}}))
    return linked


def stop_controllers(plane: Plane) -> None:
    for path in (VERSION_OPERATOR, OPERATOR, CONTROLLERS):
        scale(plane, path, 0)


def translated(body: Object) -> Object:
    """What the object should become in another cluster, worked out on its text."""
    text = json.dumps(body).replace(OLD_API, NEW_API)
    text = text.replace("machine.cluster.k8s.io", "machine.machine.openshift.io")
    text = text.replace("sigs.k8s.io/cluster-api-", "machine.openshift.io/cluster-api-")
    result: Object = json.loads(re.sub(r'(baremetalhost:///[^/"]+/[^/"]+)/[^"]+', r"\1", text))
    return result


def _host(machine: Object, serial: int) -> list[Object]:
    namespace, name = machine["metadata"]["namespace"], machine["metadata"]["name"]
    objects = hosts.spare(namespace, name, serial)
    host = next(body for body in objects if body["kind"] == "BareMetalHost")
    consumer = {"apiVersion": machine["apiVersion"], "kind": "Machine", "name": name}
    host["metadata"]["ownerReferences"] = [owner(machine)]
    host["spec"] |= {
        "consumerRef": {**consumer, "namespace": namespace},
        "externallyProvisioned": True,
        "online": True,
    }
    host["status"]["provisioning"]["state"] = "externally provisioned"
    host["status"]["poweredOn"] = True
    return objects


def _prepare(source: Plane, target: Plane) -> None:
    stop_controllers(source)
    stop_controllers(target)
    add_nodes(target, link_hosts(source, OLD_API))


SYSTEM = System(
    summary="OpenShift Machines in the old API group, on Metal3 hosts, with controllers stopped",
    crds=lambda: [
        *crds.own(["baremetal-operator-0.13"]),
        *old_machine_crds(),
        *(definition(NEW_API, kind) for kind in ("Machine", "MachineSet")),
    ],
    fleet=fleet,
    flags=("--translate", "openshift-machine-api"),
    prepare=_prepare,
    arrives_as=translated,
    resources="machines.machine.openshift.io,baremetalhosts",
)
