"""A settled Cluster API cluster on any provider's objects, under either contract."""

from typing import Literal

from pivot.sandbox.api import Object
from pivot.sandbox.parts import SETTLED_AT, build, conditions, local, owner, secret

Contract = Literal["v1beta1", "v1beta2"]
CLUSTER_NAME = "cluster.x-k8s.io/cluster-name"
_KUBERNETES = "v1.34.1"
_KUBEADM = {"joinConfiguration": {"nodeRegistration": {"name": "node"}}}


class Workload:
    """Each `add_` method takes the provider's object, and gives it its owner and labels."""

    def __init__(self, infrastructure: Object, contract: Contract = "v1beta2") -> None:
        self.namespace = infrastructure["metadata"]["namespace"]
        self.name = infrastructure["metadata"]["name"]
        self.objects: list[Object] = []
        self._contract, self._old = contract, contract == "v1beta1"
        flags = self._flags(
            infrastructureProvisioned="infrastructureReady",
            controlPlaneInitialized="controlPlaneReady",
        )
        self.cluster = self._add(
            "",
            "Cluster",
            self.name,
            spec={"infrastructureRef": self._ref(infrastructure)},
            status={**flags, **self._conditions("ControlPlaneInitialized"), "phase": "Provisioned"},
        )
        self.cluster["metadata"]["finalizers"] = ["cluster.cluster.x-k8s.io"]
        self.adopt(infrastructure, self.cluster)
        self.adopt(secret(self.namespace, f"{self.name}-kubeconfig", {"value": "c"}), self.cluster)
        self._parent = self.cluster

    def adopt(self, body: Object, parent: Object | None, *, controller: bool = True) -> Object:
        metadata = body["metadata"]
        metadata.setdefault("labels", {})[CLUSTER_NAME] = self.name
        if parent:
            metadata.setdefault("ownerReferences", []).append(owner(parent, controller=controller))
        self.objects.append(body)
        return body

    def add_control_plane(self, template: Object, replicas: int) -> None:
        """The machines that are added after it are its own."""
        machines = {"infrastructureRef": self._ref(template)}
        self.adopt(template, self.cluster, controller=False)
        self._parent = self._add(
            "controlplane.",
            "KubeadmControlPlane",
            self.name,
            self.cluster,
            spec={
                "replicas": replicas,
                "version": _KUBERNETES,
                "machineTemplate": machines if self._old else {"spec": machines},
                "kubeadmConfigSpec": _KUBEADM,
            },
            status={**self._flags(controlPlaneInitialized="initialized"), "replicas": replicas},
        )
        self.cluster["spec"]["controlPlaneRef"] = self._ref(self._parent)

    def add_machine(self, infrastructure: Object) -> Object:
        name = infrastructure["metadata"]["name"]
        flags = self._flags(infrastructureProvisioned="infrastructureReady")
        status = {**flags, "nodeRef": {"name": name}, "phase": "Running"}
        machine = self._add("", "Machine", name, self._parent, status=status)
        machine["metadata"]["finalizers"] = ["machine.cluster.x-k8s.io"]
        machine["spec"] = self._machine_spec(machine, infrastructure)
        return machine

    def add_pool(self, infrastructure: Object) -> Object:
        status = {**self._flags(infrastructureProvisioned="infrastructureReady"), "replicas": 2}
        name = infrastructure["metadata"]["name"]
        pool = self._add("", "MachinePool", name, self.cluster, status=status)
        template = {"spec": self._machine_spec(pool, infrastructure)}
        pool["spec"] = {"clusterName": self.name, "replicas": 2, "template": template}
        return pool

    def add_health_check(self) -> Object:
        spec = {"clusterName": self.name, "selector": {"matchLabels": {CLUSTER_NAME: self.name}}}
        status = {"currentHealthy": 1, "expectedMachines": 1, "observedGeneration": 1}
        return self._add(
            "", "MachineHealthCheck", self.name, self.cluster, spec=spec, status=status
        )

    def add_address(self, user: Object, pool: Object, address: str) -> Object:
        """A claim that names no Cluster, as some providers make them, and its address."""
        name, version = user["metadata"]["name"], f"ipam.cluster.x-k8s.io/{self._contract}"
        at = {"poolRef": local(pool["apiVersion"], pool["kind"], pool["metadata"]["name"])}
        claim = build(
            version,
            "IPAddressClaim",
            self.namespace,
            name,
            [owner(user, controller=True)],
            ["ipam.cluster.x-k8s.io/ReleaseAddress"],
        ) | {"spec": at, "status": {"addressRef": {"name": name}}}
        lease = build(
            version,
            "IPAddress",
            self.namespace,
            name,
            [owner(claim, controller=True), owner(pool)],
            ["ipam.cluster.x-k8s.io/ProtectAddress"],
        ) | {"spec": {**at, "address": address, "prefix": 16, "claimRef": {"name": name}}}
        self.objects += [claim, lease]
        return claim

    def add_binding(self, resource_set: Object) -> Object:
        """The record that the set's resources have been applied."""
        applied = [
            {**each, "applied": True, "hash": "sha256:1", "lastAppliedTime": SETTLED_AT}
            for each in resource_set["spec"]["resources"]
        ]
        name = resource_set["metadata"]["name"]
        self.cluster["metadata"]["labels"]["addon"] = name
        binding = build(
            resource_set["apiVersion"],
            "ClusterResourceSetBinding",
            self.namespace,
            self.name,
            [owner(resource_set)],
        )
        bindings = [{"clusterResourceSetName": name, "resources": applied}]
        self.objects.append(binding | {"spec": {"clusterName": self.name, "bindings": bindings}})
        return self.objects[-1]

    def use_class(self, cluster_class: Object) -> None:
        name, namespace = (cluster_class["metadata"][field] for field in ("name", "namespace"))
        named = (
            {"class": name, "classNamespace": namespace}
            if self._old
            else {"classRef": {"name": name, "namespace": namespace}}
        )
        self.cluster["spec"]["topology"] = {**named, "version": _KUBERNETES}

    def _machine_spec(self, machine: Object, infrastructure: Object) -> Object:
        name = machine["metadata"]["name"]
        status = {**self._flags(dataSecretCreated="ready"), "dataSecretName": name}
        config = self._add(
            "bootstrap.", "KubeadmConfig", name, machine, spec=_KUBEADM, status=status
        )
        self.adopt(secret(self.namespace, name, {"value": "user data"}), config)
        self.adopt(infrastructure, machine)
        return {
            "clusterName": self.name,
            "version": _KUBERNETES,
            "bootstrap": {"configRef": self._ref(config), "dataSecretName": name},
            "infrastructureRef": self._ref(infrastructure),
        }

    def _add(
        self, role: str, kind: str, name: str, parent: Object | None = None, **content: Object
    ) -> Object:
        body = build(f"{role}cluster.x-k8s.io/{self._contract}", kind, self.namespace, name)
        return self.adopt(body | content, parent)

    def _ref(self, body: Object) -> Object:
        if self._old:
            return owner(body) | {"namespace": self.namespace}
        return local(body["apiVersion"], body["kind"], body["metadata"]["name"])

    def _flags(self, **older_names: str) -> Object:
        if self._old:
            return dict.fromkeys(older_names.values(), True)
        return {"initialization": dict.fromkeys(older_names, True)}

    def _conditions(self, *types: str) -> Object:
        return {"conditions": conditions(*types, legacy=self._old), "observedGeneration": 1}


def resource_set(namespace: str, name: str, contract: Contract = "v1beta2") -> list[Object]:
    """A ClusterResourceSet for the Clusters labelled `addon=<name>`, and its ConfigMap."""
    version, finalizers = f"addons.cluster.x-k8s.io/{contract}", ["addons.cluster.x-k8s.io"]
    body = build(version, "ClusterResourceSet", namespace, name, (), finalizers)
    body["spec"] = {
        "clusterSelector": {"matchLabels": {"addon": name}},
        "resources": [{"kind": "ConfigMap", "name": name}],
        "strategy": "ApplyOnce",
    }
    manifests = build("v1", "ConfigMap", namespace, name, [owner(body)])
    return [body, manifests | {"data": {"addon.yaml": "kind: List"}}]


def cluster_class(template: Object, contract: Contract = "v1beta2") -> list[Object]:
    """A ClusterClass beside this infrastructure template, and its two templates."""
    namespace, name = (template["metadata"][field] for field in ("namespace", "name"))
    body = build(f"cluster.x-k8s.io/{contract}", "ClusterClass", namespace, name)
    version = f"controlplane.cluster.x-k8s.io/{contract}"
    plane = build(version, "KubeadmControlPlaneTemplate", namespace, name)
    plane["spec"] = {"template": {"spec": {"kubeadmConfigSpec": _KUBEADM}}}
    field = "ref" if contract == "v1beta1" else "templateRef"
    body["spec"] = {
        "infrastructure": {field: owner(template)},
        "controlPlane": {field: owner(plane)},
    }
    body["status"] = {"observedGeneration": 1}
    for each in (template, plane):
        each["metadata"]["ownerReferences"] = [owner(body)]
    return [body, template, plane]
