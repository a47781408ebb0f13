"""What Cluster API drops on purpose when it converts v1beta1 to v1beta2, from 1.11 on."""

from collections.abc import Mapping
from dataclasses import replace

from pivot.objects.keys import GroupKind
from pivot.providers.model import Kind

# Holds the whole v1beta2 object, secret fields included, in whatever is read as v1beta1.
CONVERSION_DATA = "cluster.x-k8s.io/conversion-data"

_OF_A_REFERENCE = ("uid", "resourceVersion", "fieldPath")
_OF_KUBEADM = (
    "useExperimentalRetryJoin",
    *(f"clusterConfiguration.{x}" for x in ("networking", "kubernetesVersion", "clusterName")),
    *(
        f"{part}Configuration.{field}"
        for part in ("cluster", "init", "join")
        for field in ("apiVersion", "kind")
    ),
)


def _under(parent: str, fields: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(f"{parent}.{field}" for field in fields)


_OF_KINDS = {
    "Cluster": ("spec.topology.rolloutAfter", "spec.topology.variables[].definitionFrom"),
    "Machine": _under("status.nodeRef", _OF_A_REFERENCE),
    "MachineDeployment": ("spec.progressDeadlineSeconds", "spec.revisionHistoryLimit"),
    "KubeadmConfig": _under("spec", _OF_KUBEADM),
    "KubeadmConfigTemplate": _under("spec.template.spec", _OF_KUBEADM),
    "KubeadmControlPlane": _under("spec.kubeadmConfigSpec", _OF_KUBEADM),
    "KubeadmControlPlaneTemplate": _under("spec.template.spec.kubeadmConfigSpec", _OF_KUBEADM),
}


def with_losses(kinds: Mapping[GroupKind, Kind]) -> dict[GroupKind, Kind]:
    def losses(kind: GroupKind, rule: Kind) -> tuple[str, ...]:
        of_references = (path for ref in rule.refs for path in _under(ref.path, _OF_A_REFERENCE))
        return (*_OF_KINDS.get(kind.kind, ()), *of_references)

    return {
        kind: replace(rule, lost_in_conversion=losses(kind, rule)) for kind, rule in kinds.items()
    }
