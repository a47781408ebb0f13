"""The objects of one settled workload cluster, as its controllers leave them."""

import ipaddress
from dataclasses import dataclass

from pivot.sandbox import hosts
from pivot.sandbox.api import Object
from pivot.sandbox.parts import SETTLED_AT, build, conditions, local, owner, secret

_CORE = "cluster.x-k8s.io/v1beta2"
_BOOTSTRAP = "bootstrap.cluster.x-k8s.io/v1beta2"
_CONTROL_PLANE = "controlplane.cluster.x-k8s.io/v1beta2"
_INFRA_GROUP = "infrastructure.cluster.x-k8s.io"
_INFRA = f"{_INFRA_GROUP}/v1beta2"
_IPAM = "ipam.metal3.io/v1alpha1"
_CLUSTER_NAME = "cluster.x-k8s.io/cluster-name"
_KUBERNETES = "v1.34.1"
_ENDPOINT = {"host": "127.0.0.1", "port": 1}
# CAPM3's schema allows a Metal3DataTemplate this many indexes.
_TEMPLATE_HOLDS = 512
_FIRST_ADDRESS = ipaddress.IPv4Address("127.1.0.10")


@dataclass(frozen=True)
class Shape:
    owns_hosts: bool
    early_schema: bool


class ClusterObjects:
    """Machine 0 is the control plane, and the others belong to one MachineDeployment."""

    def __init__(self, namespace: str, name: str, size: int, serial: int, shape: Shape) -> None:
        self.namespace, self.name, self.shape = namespace, name, shape
        self.objects: list[Object] = []
        self.cluster = self._add_cluster(size)
        self._add_addressing(size)
        groups = [self._add_control_plane()] if size else []
        if size > 1:
            groups += [self._add_workers(size - 1)] * (size - 1)
        for index, (parent, labels) in enumerate(groups):
            self._add_machine(index, serial + index, parent, labels)

    def _add(
        self,
        api_version: str,
        kind: str,
        name: str,
        *owners: Object,
        finalizers: tuple[str, ...] = (),
        labels: dict[str, str] | None = None,
        annotations: dict[str, str] | None = None,
        **content: Object,
    ) -> Object:
        labels = {_CLUSTER_NAME: self.name, **(labels or {})}
        body = build(
            api_version, kind, self.namespace, name, owners, finalizers, labels, annotations
        )
        self.objects.append(body | content)
        return self.objects[-1]

    def _add_secret(self, name: str, values: dict[str, str], *owners: Object) -> Object:
        kind = "cluster.x-k8s.io/secret"
        body = secret(self.namespace, name, values, owners, (), {_CLUSTER_NAME: self.name}, kind)
        self.objects.append(body)
        return body

    def _named(self, name: str) -> Object:
        return {"name": name, "namespace": self.namespace}

    def _provisioned(self) -> Object:
        early = self.shape.early_schema
        flag: Object = {"ready": True} if early else {"initialization": {"provisioned": True}}
        return {**flag, "lastUpdated": SETTLED_AT, "conditions": conditions("Ready")}

    def _add_cluster(self, size: int) -> Object:
        spec: Object = {
            "clusterNetwork": {"pods": {"cidrBlocks": ["127.128.0.0/16"]}},
            "controlPlaneEndpoint": dict(_ENDPOINT),
            "infrastructureRef": local(_INFRA, "Metal3Cluster", self.name),
        }
        if size:
            spec["controlPlaneRef"] = local(_CONTROL_PLANE, "KubeadmControlPlane", self.name)
        cluster = self._add(
            _CORE,
            "Cluster",
            self.name,
            finalizers=("cluster.cluster.x-k8s.io",),
            annotations={"example.com/site": "rack-7"},
            spec=spec,
            status={
                "phase": "Provisioned",
                "observedGeneration": 1,
                "initialization": {
                    "infrastructureProvisioned": True,
                    "controlPlaneInitialized": True,
                },
                "conditions": conditions(
                    "Available", "InfrastructureReady", "ControlPlaneInitialized"
                ),
                # CAPM3 pauses and reconciles hosts only once it sees this older condition.
                "deprecated": {
                    "v1beta1": {"conditions": conditions("InfrastructureReady", legacy=True)}
                },
            },
        )
        self._add(
            _INFRA,
            "Metal3Cluster",
            self.name,
            owner(cluster),
            finalizers=(f"metal3cluster.{_INFRA_GROUP}",),
            spec={"controlPlaneEndpoint": dict(_ENDPOINT), "cloudProviderEnabled": False},
            status=self._provisioned(),
        )
        # A CA that the user brought has no owner: only its name ties it to the Cluster.
        self._add_secret(f"{self.name}-ca", {"tls.crt": "certificate", "tls.key": "key"})
        return cluster

    def _add_addressing(self, size: int) -> None:
        self.pool = self._add(
            _IPAM,
            "IPPool",
            f"{self.name}-pool",
            owner(self.cluster),
            finalizers=("ippool.ipam.metal3.io",),
            spec={
                "clusterName": self.name,
                "namePrefix": self.name,
                "prefix": 16,
                "pools": [{"start": str(_FIRST_ADDRESS), "end": "127.1.255.250"}],
            },
            status={"lastUpdated": SETTLED_AT},
        )
        firsts = range(0, max(size, 1), _TEMPLATE_HOLDS)
        self.data_templates = [self._add_data_template(first) for first in firsts]
        if size:
            self.pool["status"]["indexes"] = {}
            for template in self.data_templates:
                template["status"]["indexes"] = {} if self.shape.early_schema else []

    def _data_template_of(self, index: int) -> str:
        return f"{self.name}-data{index // _TEMPLATE_HOLDS or ''}"

    def _add_data_template(self, first: int) -> Object:
        pool = {"key": "ip", **local(_IPAM, "IPPool", f"{self.name}-pool")}
        early = self.shape.early_schema
        return self._add(
            _INFRA,
            "Metal3DataTemplate",
            self._data_template_of(first),
            *([owner(self.cluster)] if self.shape.owns_hosts else []),
            finalizers=(f"metal3datatemplate.{_INFRA_GROUP}",),
            spec={
                "clusterName": self.name,
                "metaData": {"ipAddressesFromIPPool" if early else "ipAddressesFromPool": [pool]},
                "networkData": {"services": {"dns": ["127.0.0.1"]}},
            },
            status={"lastUpdated": SETTLED_AT},
        )

    def _machine_spec(self, index: int = 0) -> Object:
        image = hosts.image()
        if not self.shape.early_schema:
            image["diskFormat"] = image.pop("format")
        return {
            "image": image,
            "automatedCleaningMode": "metadata",
            "dataTemplate": self._named(self._data_template_of(index)),
        }

    def _add_machine_template(self, name: str) -> Object:
        spec = {"nodeReuse": False, "template": {"spec": self._machine_spec()}}
        self._add(_INFRA, "Metal3MachineTemplate", name, owner(self.cluster), spec=spec)
        return local(_INFRA, "Metal3MachineTemplate", name)

    def _add_control_plane(self) -> tuple[Object, dict[str, str]]:
        template = self._add_machine_template(f"{self.name}-control-plane")
        plane = self._add(
            _CONTROL_PLANE,
            "KubeadmControlPlane",
            self.name,
            owner(self.cluster),
            finalizers=("kubeadm.controlplane.cluster.x-k8s.io",),
            spec={
                "replicas": 1,
                "version": _KUBERNETES,
                "machineTemplate": {"spec": {"infrastructureRef": template}},
                "kubeadmConfigSpec": _kubeadm_spec(),
            },
            status={
                **_replicas(1),
                "version": _KUBERNETES,
                "initialization": {"controlPlaneInitialized": True},
                "conditions": conditions("Available", "Initialized"),
            },
        )
        kubeconfig = (
            "\napiVersion: v1\nkind: Config\ncurrent-context: c\n"
            "clusters: [{name: c, cluster: {server: 'https://127.0.0.1:1'}}]\n"
            "contexts: [{name: c, context: {cluster: c}}]\n"
        )
        controller = owner(plane, controller=True)
        self._add_secret(f"{self.name}-kubeconfig", {"value": kubeconfig}, controller)
        return plane, {
            "cluster.x-k8s.io/control-plane": "",
            "cluster.x-k8s.io/control-plane-name": self.name,
        }

    def _add_workers(self, count: int) -> tuple[Object, dict[str, str]]:
        name, revision = f"{self.name}-workers", "machinedeployment.clusters.x-k8s.io/revision"
        self._add_machine_template(name)
        template = {"template": {"spec": _kubeadm_spec()}}
        self._add(_BOOTSTRAP, "KubeadmConfigTemplate", name, owner(self.cluster), spec=template)

        def spec(labels: dict[str, str]) -> Object:
            return {
                "clusterName": self.name,
                "replicas": count,
                "selector": {"matchLabels": dict(labels)},
                "template": {
                    "metadata": {"labels": dict(labels)},
                    "spec": {
                        "clusterName": self.name,
                        "version": _KUBERNETES,
                        "bootstrap": {
                            "configRef": local(_BOOTSTRAP, "KubeadmConfigTemplate", name)
                        },
                        "infrastructureRef": local(_INFRA, "Metal3MachineTemplate", name),
                    },
                },
            }

        labels = {_CLUSTER_NAME: self.name, "cluster.x-k8s.io/deployment-name": name}
        rolling = {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}
        deployment = self._add(
            _CORE,
            "MachineDeployment",
            name,
            owner(self.cluster),
            finalizers=("cluster.x-k8s.io/machinedeployment",),
            annotations={revision: "1"},
            spec={**spec(labels), "rollout": {"strategy": rolling}},
            status={**_replicas(count), "phase": "Running", "conditions": conditions("Available")},
        )
        labels["machine-template-hash"] = "1"
        machine_set = self._add(
            _CORE,
            "MachineSet",
            f"{name}-1",
            owner(deployment, controller=True),
            finalizers=("cluster.x-k8s.io/machineset",),
            labels=labels,
            annotations={revision: "1"},
            spec=spec(labels),
            status={**_replicas(count), "conditions": conditions("MachinesReady")},
        )
        return machine_set, {**labels, "cluster.x-k8s.io/set-name": f"{name}-1"}

    def _add_machine(self, index: int, serial: int, parent: Object, labels: dict[str, str]) -> None:
        name, host = f"{self.name}-machine-{index}", f"{self.name}-host-{index}"
        provider_id = f"metal3://{self.namespace}/{host}/{name}"
        address = str(_FIRST_ADDRESS + index)
        machine = self._add(
            _CORE,
            "Machine",
            name,
            owner(parent, controller=True),
            finalizers=("machine.cluster.x-k8s.io",),
            labels=labels,
            spec={
                "clusterName": self.name,
                "version": _KUBERNETES,
                "providerID": provider_id,
                "bootstrap": {
                    "configRef": local(_BOOTSTRAP, "KubeadmConfig", name),
                    "dataSecretName": name,
                },
                "infrastructureRef": local(_INFRA, "Metal3Machine", name),
            },
            status={
                "phase": "Running",
                "observedGeneration": 1,
                "nodeRef": {"name": host},
                "addresses": [{"type": "InternalIP", "address": address}],
                "initialization": {
                    "infrastructureProvisioned": True,
                    "bootstrapDataSecretCreated": True,
                },
                "conditions": conditions("Available", "Ready"),
            },
        )
        config = self._add(
            _BOOTSTRAP,
            "KubeadmConfig",
            name,
            owner(machine, controller=True),
            labels=labels,
            spec=_kubeadm_spec(),
            status={
                "dataSecretName": name,
                "observedGeneration": 1,
                "initialization": {"dataSecretCreated": True},
                "conditions": conditions("Ready", "DataSecretAvailable"),
            },
        )
        self._add_secret(name, {"value": "user data"}, owner(config, controller=True))
        rendered = f"{name}-metadata-{index}"
        data = {"userData": name, "metaData": rendered, "networkData": rendered}
        infra = self._add(
            _INFRA,
            "Metal3Machine",
            name,
            owner(machine, controller=True),
            finalizers=(f"metal3machine.{_INFRA_GROUP}",),
            labels=labels,
            annotations={"metal3.io/BareMetalHost": f"{self.namespace}/{host}"},
            spec={**self._machine_spec(index), "providerID": provider_id},
            status={
                **self._provisioned(),
                **{field: self._named(source) for field, source in data.items()},
                "addresses": [{"type": "InternalIP", "address": address}],
                "renderedData": self._named(f"{self._data_template_of(index)}-{index}"),
            },
        )
        self._add_address(self._add_data(infra, index, rendered), address)
        self.objects += hosts.provisioned(host, serial, address, infra, data, self.shape.owns_hosts)

    def _add_data(self, infra: Object, index: int, rendered: str) -> Object:
        name, template = infra["metadata"]["name"], self._data_template_of(index)
        claim = self._add(
            _INFRA,
            "Metal3DataClaim",
            name,
            owner(infra, controller=True),
            finalizers=(f"metal3machine.{_INFRA_GROUP}", f"metal3dataclaim.{_INFRA_GROUP}"),
            spec={"template": self._named(template)},
            status={"renderedData": self._named(f"{template}-{index}")},
        )
        data = self._add(
            _INFRA,
            "Metal3Data",
            f"{template}-{index}",
            owner(claim, controller=True),
            owner(infra),
            finalizers=(f"metal3dataclaim.{_INFRA_GROUP}", f"metal3data.{_INFRA_GROUP}"),
            spec={
                "index": index,
                "claim": self._named(name),
                "template": self._named(template),
                "metaData": self._named(rendered),
                "networkData": self._named(rendered),
            },
            status={"ready": True},
        )
        indexes = self.data_templates[index // _TEMPLATE_HOLDS]["status"]["indexes"]
        if self.shape.early_schema:
            indexes[name] = index
        else:
            indexes.append({"name": name, "index": index})
        values = {"metaData": "metadata", "networkData": "network data"}
        stored = self._add_secret(rendered, values, owner(data, controller=True))
        stored["type"] = f"{_INFRA_GROUP}/secret"
        return data

    def _add_address(self, data: Object, address: str) -> None:
        pool = self.pool["metadata"]["name"]
        name, lease = f"{data['metadata']['name']}-{pool}", f"{self.name}-{address}"
        lease = lease.replace(".", "-")
        claim = self._add(
            _IPAM,
            "IPClaim",
            name,
            owner(data, controller=True),
            finalizers=(f"metal3data.{_INFRA_GROUP}", "ipclaim.ipam.metal3.io"),
            spec={"pool": self._named(pool)},
            status={"address": self._named(lease)},
        )
        self._add(
            _IPAM,
            "IPAddress",
            lease,
            owner(self.pool),
            owner(claim),
            finalizers=("ipaddress.ipam.metal3.io",),
            spec={
                "address": address,
                "prefix": 16,
                "pool": self._named(pool),
                "claim": self._named(name),
            },
        )
        self.pool["status"]["indexes"][name] = address


def _kubeadm_spec() -> Object:
    return {"joinConfiguration": {"nodeRegistration": {"name": "{{ ds.meta_data.name }}"}}}


def _replicas(count: int) -> Object:
    fields = ("replicas", "readyReplicas", "availableReplicas", "upToDateReplicas")
    return {**dict.fromkeys(fields, count), "observedGeneration": 1}
