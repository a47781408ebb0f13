"""Kubermatic's machine-controller on Tinkerbell. Each MachineDeployment names one server."""

from pivot.sandbox.api import Object
from pivot.sandbox.own_nodes import OLD_API, add_nodes, old_machine_crds, scale
from pivot.sandbox.parts import SECRET_MARKER_BASE64, build, owner
from pivot.sandbox.plane import Plane
from pivot.sandbox.systems import Size, System, tinkerbell

CONTROLLER = "kube-system/machine-controller"
_FINALIZERS = ("machine-delete-finalizer", "machine-node-delete-finalizer")


def machines(size: Size, hardware_namespace: str) -> list[Object]:
    namespace = size.namespace
    objects = []
    for number in range(size.clusters * size.machines):
        name, labels = f"worker-{number}", {"name": f"worker-{number}"}
        reference = {"name": f"server-{number}", "namespace": hardware_namespace}
        spec = _machine_spec(reference)
        scaling = {
            "replicas": 1,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": spec},
        }
        content = {"spec": scaling, "status": {"replicas": 1, "observedGeneration": 1}}
        deployment = build(OLD_API, "MachineDeployment", namespace, name) | content
        owned = [owner(deployment, controller=True)]
        machine_set = build(OLD_API, "MachineSet", namespace, f"{name}-a", owned, (), labels)
        owned = [owner(machine_set, controller=True)]
        machine = build(OLD_API, "Machine", namespace, f"{name}-a-0", owned, _FINALIZERS, labels)
        # The controller writes the reference back capitalised.
        machine["spec"] = _machine_spec({k.title(): value for k, value in reference.items()})
        machine["status"] = {"nodeRef": {"kind": "Node", "name": f"{namespace}-{name}"}}
        objects += [deployment, machine_set | content, machine]
    return objects


def servers(size: Size, namespace: str) -> list[Object]:
    objects = []
    used = size.clusters * size.machines
    for number in range(used + size.spares):
        hardware, *bmc = tinkerbell.server(namespace, f"server-{number}", number)
        if number < used:
            hardware["spec"]["metadata"] = {"state": "Staged"}
        objects += [hardware, *bmc]
    return objects


def _machine_spec(hardware: Object) -> Object:
    driver = {"hardwareRef": hardware, "auth": {"kubeconfig": {"value": SECRET_MARKER_BASE64}}}
    settings = {
        "cloudProvider": "baremetal",
        "cloudProviderSpec": {"driver": "tinkerbell", "driverSpec": driver},
        "operatingSystem": "ubuntu",
    }
    return {"providerSpec": {"value": settings}, "versions": {"kubelet": "1.34.1"}}


def _prepare(source: Plane, target: Plane) -> None:
    for plane in (source, target):
        scale(plane, CONTROLLER, 0)
        add_nodes(plane, source.api.list(OLD_API, "Machine"))


SYSTEM = System(
    summary="Kubermatic MachineDeployments on Tinkerbell Hardware, with the controller stopped",
    crds=lambda: [*old_machine_crds(), *tinkerbell.stack_crds()],
    fleet=lambda size: [*machines(size, size.namespace), *servers(size, size.namespace)],
    prepare=_prepare,
    resources="machinedeployments,machines.cluster.k8s.io,hardware",
)
