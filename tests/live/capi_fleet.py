"""A class, an add-on and a Cluster, from which the controllers build the rest."""

import orjson

from pivot.sandbox import workloads
from pivot.sandbox.parts import build, owner

NAMESPACE, NAME, ADDON = "fleet", "edge", "addon"
CORE = "cluster.x-k8s.io/v1beta2"
CLUSTER = (CORE, "Cluster", NAMESPACE, NAME)
MACHINES = (CORE, "Machine", NAMESPACE)

_IN_MEMORY = {"backend": {"inMemory": {}}}
_KUBEADM = {"joinConfiguration": {"nodeRegistration": {"criSocket": "unix:///run/runtime.sock"}}}
_UNREADY = {"type": "Ready", "status": "False", "timeoutSeconds": 300}
_HEALTH = {"healthCheck": {"checks": {"unhealthyNodeConditions": [_UNREADY]}}}


def shared_objects():
    """In the order in which they can be created."""
    infrastructure = _template("infrastructure", "DevCluster", "standard", _IN_MEMORY)
    leaders, workers = (
        _template("infrastructure", "DevMachine", name, _IN_MEMORY)
        for name in ("control-plane", "workers")
    )
    plane = _template(
        "controlplane", "KubeadmControlPlane", "standard", {"kubeadmConfigSpec": _KUBEADM}
    )
    bootstrap = _template("bootstrap", "KubeadmConfig", "workers", _KUBEADM)
    pool = {"class": "workers", "bootstrap": _ref(bootstrap), "infrastructure": _ref(workers)}
    cluster_class = build(CORE, "ClusterClass", NAMESPACE, "standard")
    cluster_class["spec"] = {
        "infrastructure": _ref(infrastructure),
        "controlPlane": {**_ref(plane), "machineInfrastructure": _ref(leaders), **_HEALTH},
        "workers": {"machineDeployments": [pool | _HEALTH]},
        "variables": [
            {"name": "site", "required": True, "schema": {"openAPIV3Schema": {"type": "string"}}}
        ],
        "patches": [_site_patch(bootstrap)],
    }
    return [infrastructure, leaders, workers, plane, bootstrap, cluster_class, *_addon()]


def cluster():
    pool = {"class": "workers", "name": "a", "replicas": 2, "metadata": {"labels": {"rack": "7"}}}
    topology = {
        "classRef": {"name": "standard"},
        "version": "v1.34.1",
        "controlPlane": {"replicas": 1},
        "workers": {"machineDeployments": [pool]},
        "variables": [{"name": "site", "value": "north"}],
    }
    body = build(*CLUSTER, labels={"addon": ADDON})
    return body | {"spec": {"topology": topology}}


def _template(role, kind, name, spec):
    body = build(f"{role}.{CORE}", f"{kind}Template", NAMESPACE, name)
    return body | {"spec": {"template": {"spec": spec}}}


def _ref(template):
    return {"templateRef": owner(template)}


def _site_patch(bootstrap):
    selector = {
        "apiVersion": bootstrap["apiVersion"],
        "kind": bootstrap["kind"],
        "matchResources": {"machineDeploymentClass": {"names": ["workers"]}},
    }
    edit = {
        "op": "add",
        "path": "/spec/template/spec/preKubeadmCommands",
        "valueFrom": {"template": '["echo {{ .site }} {{ .builtin.cluster.name }}"]'},
    }
    return {"name": "site", "definitions": [{"selector": selector, "jsonPatches": [edit]}]}


def _addon():
    resource_set, manifests = workloads.resource_set(NAMESPACE, ADDON)
    # Their controller adds both.
    del resource_set["metadata"]["finalizers"], manifests["metadata"]["ownerReferences"]
    applied = orjson.dumps(build("v1", "ConfigMap", "default", ADDON)).decode()
    return manifests | {"data": {"addon.yaml": applied}}, resource_set
