"""The CRDs that a sandbox serves: small ones of our own, or a provider's real files."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml

from pivot.errors import UsageError
from pivot.sandbox.api import Object
from pivot.sandbox.definitions import definition
from pivot.sandbox.plane import Plane

CLUSTERCTL = "clusterctl.cluster.x-k8s.io"
_CONTRACT_GROUPS = {
    f"{role}.cluster.x-k8s.io" for role in ("infrastructure", "bootstrap", "controlplane")
}


@dataclass(frozen=True)
class Kind:
    api_version: str
    name: str
    status: bool = True
    plural: str = ""
    namespaced: bool = True
    labels: Mapping[str, str] | None = None


def _kinds(api_version: str, with_status: str, without_status: str = "") -> list[Kind]:
    return [
        *(Kind(api_version, name) for name in with_status.split()),
        *(Kind(api_version, name, status=False) for name in without_status.split()),
    ]


def _cluster_api(version: str) -> list[Kind]:
    old = version == "v1beta1"
    runtime = "v1alpha1" if old else version
    return [
        *_kinds(
            f"cluster.x-k8s.io/{version}",
            "Cluster ClusterClass Machine MachineSet MachineDeployment MachinePool "
            "MachineHealthCheck",
            "MachineDrainRule",
        ),
        Kind(f"addons.cluster.x-k8s.io/{version}", "ClusterResourceSet"),
        Kind(f"addons.cluster.x-k8s.io/{version}", "ClusterResourceSetBinding", status=old),
        *_kinds(f"bootstrap.cluster.x-k8s.io/{version}", "KubeadmConfig", "KubeadmConfigTemplate"),
        *_kinds(
            f"controlplane.cluster.x-k8s.io/{version}",
            "KubeadmControlPlane",
            "KubeadmControlPlaneTemplate",
        ),
        *_kinds(f"ipam.cluster.x-k8s.io/{version}", "IPAddressClaim", "IPAddress"),
        Kind(f"runtime.cluster.x-k8s.io/{runtime}", "ExtensionConfig", namespaced=False),
        Kind(f"{CLUSTERCTL}/v1alpha3", "Provider", status=False),
    ]


def _capm3(version: str, template_labels: Mapping[str, str] | None = None) -> list[Kind]:
    api_version = f"infrastructure.cluster.x-k8s.io/{version}"
    return [
        *_kinds(
            api_version,
            "Metal3Cluster Metal3Machine Metal3DataClaim Metal3Data Metal3Remediation "
            "Metal3RemediationTemplate",
            "Metal3ClusterTemplate Metal3MachineTemplate",
        ),
        Kind(api_version, "Metal3DataTemplate", labels=template_labels),
    ]


SETS: Mapping[str, Sequence[Kind]] = {
    "cluster-api-1.13": _cluster_api("v1beta2"),
    "cluster-api-1.10": _cluster_api("v1beta1"),
    "capm3-1.14": _capm3("v1beta2", {f"{CLUSTERCTL}/move": ""}),
    "capm3-1.13-dev": _capm3("v1beta2"),
    "capm3-1.12": _capm3("v1beta1"),
    "baremetal-operator-0.13": [
        *_kinds(
            "metal3.io/v1alpha1",
            "BareMetalHost BMCEventSubscription DataImage HostClaim HostDeployPolicy "
            "PreprovisioningImage",
            "FirmwareSchema HostUpdatePolicy",
        ),
        Kind("metal3.io/v1alpha1", "HardwareData", status=False, plural="hardwaredata"),
        Kind("metal3.io/v1alpha1", "HostFirmwareComponents", plural="hostfirmwarecomponents"),
        Kind("metal3.io/v1alpha1", "HostFirmwareSettings", plural="hostfirmwaresettings"),
    ],
    "metal3-ipam-1.12": _kinds("ipam.metal3.io/v1alpha1", "IPPool IPClaim", "IPAddress"),
}
DEFAULT_SETS = ("cluster-api-1.13", "capm3-1.14", "baremetal-operator-0.13", "metal3-ipam-1.12")


def own(sets: Iterable[str] = DEFAULT_SETS) -> list[Object]:
    """Schemaless CRDs with the real kinds' names, versions, subresources and labels."""
    found = []
    for name in sets:
        if name not in SETS:
            raise UsageError(f"There is no CRD set {name!r}.", f"Choose from {', '.join(SETS)}.")
        for kind in SETS[name]:
            crd = definition(
                kind.api_version,
                kind.name,
                plural=kind.plural,
                status=kind.status,
                namespaced=kind.namespaced,
                labels=kind.labels,
            )
            found.append(_labelled(crd))
    return found


def real(folders: Iterable[Path]) -> list[Object]:
    """The CRDs in these folders, cut down to the storage version: no webhook converts here."""
    # libyaml reads these megabytes many times faster, but PyYAML can be built without it.
    loader = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader
    found = []
    for folder in folders:
        crds = [
            document
            for file in sorted(folder.glob("*.yaml"))
            for document in yaml.load_all(file.read_bytes(), loader)
            if document and document.get("kind") == "CustomResourceDefinition"
        ]
        if not crds:
            raise UsageError(f"{folder} holds no CRD.", "Name a folder of CRDs in .yaml files.")
        for crd in crds:
            crd.pop("status", None)
            spec = crd["spec"]
            spec.pop("conversion", None)
            spec["versions"] = [version for version in spec["versions"] if version["storage"]]
            found.append(_labelled(crd))
    return found


def standalone(crd: Object, in_use: Container[tuple[str, str]]) -> Object:
    """Another cluster's CRD, cut down to the version that its objects are in."""
    spec = {name: value for name, value in crd["spec"].items() if name != "conversion"}
    kind = spec["names"]["kind"]
    used = [
        each for each in spec["versions"] if (f"{spec['group']}/{each['name']}", kind) in in_use
    ]
    version = (used or [each for each in spec["versions"] if each["storage"]])[0]
    metadata = {
        name: crd["metadata"][name]
        for name in ("name", "labels", "annotations")
        if name in crd["metadata"]
    }
    versions = [version | {"served": True, "storage": True}]
    return {
        "apiVersion": crd["apiVersion"],
        "kind": crd["kind"],
        "metadata": metadata,
        "spec": spec | {"versions": versions},
    }


def install(plane: Plane, folders: Iterable[Path] | None = None) -> None:
    """Install the real CRDs in `folders`, or else our own. `start_planes(crds=)` is quicker."""
    plane.install(own() if folders is None else real(folders))


def add(
    plane: Plane,
    api_version: str,
    kind: str,
    *,
    status: bool = True,
    namespaced: bool = True,
    labels: Mapping[str, str] | None = None,
) -> None:
    """Install one schemaless CRD, with exactly these labels."""
    crd = definition(api_version, kind, status=status, namespaced=namespaced, labels=labels)
    plane.install([crd])


def _labelled(crd: Object) -> Object:
    """Add the labels that `clusterctl init` and a provider's release manifest would."""
    group, version = crd["spec"]["group"], crd["spec"]["versions"][0]["name"]
    labels = crd["metadata"].setdefault("labels", {})
    if group != CLUSTERCTL and (group.endswith("cluster.x-k8s.io") or group == "ipam.metal3.io"):
        labels[CLUSTERCTL] = ""
    if group in _CONTRACT_GROUPS:
        contract = "v1beta2" if version == "v1beta2" else "v1beta1"
        labels[f"cluster.x-k8s.io/{contract}"] = version
    return crd
