"""Cluster API on Tinkerbell: provisioned Hardware, finished Workflows and finished BMC jobs."""

from pivot.sandbox import crds
from pivot.sandbox.api import Object
from pivot.sandbox.definitions import definition
from pivot.sandbox.parts import SECRET_MARKER, build, conditions, local, owner, secret
from pivot.sandbox.systems import Size, System

TINK = "tinkerbell.org/v1alpha1"
BMC = "bmc.tinkerbell.org/v1alpha1"
CAPT = "infrastructure.cluster.x-k8s.io/v1beta1"
_CORE = "cluster.x-k8s.io/v1beta2"
_FINALIZER = "infrastructure.cluster.x-k8s.io/tinkerbellmachine"
_READY = {"ready": True, "initialization": {"provisioned": True}}
_COMPLETED = {"conditions": [{"type": "Completed", "status": "True"}]}


def stack_crds() -> list[Object]:
    moves = {crds.CLUSTERCTL: "", f"{crds.CLUSTERCTL}/move": ""}
    return [
        definition(TINK, "Hardware", plural="hardware", labels=moves),
        definition(BMC, "Machine", labels=moves),
        *(definition(TINK, kind) for kind in ("Template", "Workflow", "WorkflowRuleSet")),
        *(definition(BMC, kind) for kind in ("Job", "Task")),
    ]


def server(namespace: str, name: str, serial: int) -> list[Object]:
    """Free Hardware, its BMC Machine and their Secret."""
    mac = "02:00:00:" + serial.to_bytes(3).hex(":")
    hardware = build(TINK, "Hardware", namespace, name)
    hardware["spec"] = {
        "bmcRef": {"apiGroup": "bmc.tinkerbell.org", "kind": "Machine", "name": f"{name}-bmc"},
        "disks": [{"device": "/dev/sda"}],
        "interfaces": [{"dhcp": {"mac": mac}, "disableDhcp": False, "netboot": {"allowPXE": True}}],
    }
    machine = build(BMC, "Machine", namespace, f"{name}-bmc")
    machine |= {"spec": {"connection": _connection(namespace, name)}}
    machine["status"] = {"powerState": "on"}
    return [hardware, machine, secret(namespace, f"{name}-bmc", {"password": "bmc"})]


def workflow(namespace: str, name: str, hardware: str, state: str = "SUCCESS") -> Object:
    spec = {
        "hardwareRef": hardware,
        "templateRef": name,
        "hardwareMap": {"script": f"{SECRET_MARKER}-{name}"},
    }
    return build(TINK, "Workflow", namespace, name) | {"spec": spec, "status": {"state": state}}


def bmc_job(namespace: str, name: str, hardware: str) -> Object:
    spec = {
        "machineRef": {"name": f"{hardware}-bmc", "namespace": namespace},
        "tasks": [{"powerAction": "on"}],
    }
    return build(BMC, "Job", namespace, name) | {"spec": spec, "status": _COMPLETED}


def fleet(size: Size, hardware_namespace: str = "") -> list[Object]:
    """CAPT uses labels in place of owners where the Hardware has a namespace of its own."""
    namespace, where = size.namespace, hardware_namespace or size.namespace
    objects: list[Object] = []
    for number in range(size.clusters):
        cluster, infrastructure = _cluster(namespace, f"cluster-{number}")
        objects += [cluster, infrastructure]
        for index in range(size.machines):
            objects += _machine(cluster, where, index, number * size.machines + index)
    for number in range(size.spares):
        objects += server(namespace, f"spare-{number}", size.clusters * size.machines + number)
    rule_set = build(TINK, "WorkflowRuleSet", namespace, "enrol")
    rule_set["spec"] = {
        "rules": ['{"chassis": {"vendor": ["example"]}}'],
        "workflow": {"namespace": namespace, "template": {"ref": "enrol"}},
    }
    return [*objects, _template(namespace, "enrol"), rule_set]


def _connection(namespace: str, hardware: str) -> Object:
    credentials = {"name": f"{hardware}-bmc", "namespace": namespace}
    return {"host": "127.0.0.1", "port": 1, "insecureTLS": False, "authSecretRef": credentials}


def _template(namespace: str, name: str) -> Object:
    return build(TINK, "Template", namespace, name) | {"spec": {"data": f"{SECRET_MARKER}-{name}"}}


def _cluster(namespace: str, name: str) -> tuple[Object, Object]:
    cluster = build(_CORE, "Cluster", namespace, name, finalizers=["cluster.cluster.x-k8s.io"])
    cluster["spec"] = {"infrastructureRef": local(CAPT, "TinkerbellCluster", name)}
    cluster["status"] = {
        "initialization": {"infrastructureProvisioned": True, "controlPlaneInitialized": True},
        "conditions": conditions("ControlPlaneInitialized"),
    }
    infrastructure = build(CAPT, "TinkerbellCluster", namespace, name, [owner(cluster)])
    spec = {"controlPlaneEndpoint": {"host": "127.0.0.1", "port": 1}}
    return cluster, infrastructure | {"spec": spec, "status": _READY}


def _machine(cluster: Object, where: str, index: int, serial: int) -> list[Object]:
    namespace, cluster_name = cluster["metadata"]["namespace"], cluster["metadata"]["name"]
    name, host = f"{cluster_name}-{index}", f"server-{serial}"
    labels = {"cluster.x-k8s.io/cluster-name": cluster_name}
    provider_id = f"tinkerbell://{where}/{host}"
    machine = build(_CORE, "Machine", namespace, name, [owner(cluster)], labels=labels)
    machine["spec"] = {
        "clusterName": cluster_name,
        "bootstrap": {"dataSecretName": name},
        "infrastructureRef": local(CAPT, "TinkerbellMachine", name),
        "providerID": provider_id,
    }
    machine["status"] = {"phase": "Running", "nodeRef": {"name": name}}
    owned = [owner(machine, controller=True)]
    infrastructure = build(CAPT, "TinkerbellMachine", namespace, name, owned, [_FINALIZER], labels)
    infrastructure["spec"] = {"hardwareName": host, "providerID": provider_id}
    infrastructure["status"] = {**_READY, "targetNamespace": where}

    hardware, *bmc = server(where, host, serial)
    hardware["spec"]["userData"] = f"{SECRET_MARKER}-{name}"
    hardware["metadata"] |= {
        "labels": {
            "v1alpha1.tinkerbell.org/ownerName": name,
            "v1alpha1.tinkerbell.org/ownerNamespace": namespace,
        },
        "annotations": {"v1alpha1.tinkerbell.org/provisioned": "true"},
        "finalizers": [_FINALIZER],
    }
    template, finished = _template(where, name), workflow(where, name, host)
    for body in (template, finished):
        body["metadata"]["labels"] = {
            "capt.tinkerbell.org/machine-name": name,
            "capt.tinkerbell.org/machine-namespace": namespace,
        }
        if where == namespace:
            body["metadata"]["ownerReferences"] = [owner(infrastructure, controller=True)]
    job = bmc_job(where, f"netboot-{name}", host)
    job["metadata"]["ownerReferences"] = [owner(finished, controller=True)]
    task = build(BMC, "Task", where, f"netboot-{name}-task-0", [owner(job, controller=True)])
    task["spec"] = {"connection": _connection(where, host), "task": {"powerAction": "on"}}
    task["status"] = _COMPLETED
    bootstrap = secret(namespace, name, {"value": "cloud-config"}, owned, labels=labels)
    return [machine, infrastructure, bootstrap, hardware, *bmc, template, finished, job, task]


def _crds() -> list[Object]:
    contract = {crds.CLUSTERCTL: "", "cluster.x-k8s.io/v1beta2": "v1beta1"}
    kinds = ("TinkerbellCluster", "TinkerbellMachine")
    capt = [definition(CAPT, kind, labels=contract) for kind in kinds]
    return [*crds.own(["cluster-api-1.13"]), *capt, *stack_crds()]


SYSTEM = System(
    summary="Cluster API on Tinkerbell Hardware, with finished Workflows and BMC jobs",
    crds=_crds,
    fleet=fleet,
    outcome=lambda body: "dropped" if body["kind"] in ("Job", "Task") else "moved",
    resources="hardware,workflows,tinkerbellmachines",
)
