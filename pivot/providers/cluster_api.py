"""Cluster API itself, and the contract that its providers follow (v1beta1 and v1beta2)."""

from collections.abc import Iterator
from functools import lru_cache

from pivot.objects import meta, paths
from pivot.objects.findings import Finding
from pivot.objects.keys import SECRET, GroupKind, Key, Obj, key_of
from pivot.providers import cluster_api_readiness as readiness
from pivot.providers import cluster_api_topology as topology
from pivot.providers.cluster_api_conversion import CONVERSION_DATA, with_losses
from pivot.providers.model import Anchor, Control, Controller, Fleet, Kind, Provider
from pivot.providers.pause import Pause
from pivot.providers.references import Link, Ref, Relation, holds, joins

CORE = "cluster.x-k8s.io"
ADDONS = f"addons.{CORE}"
BOOTSTRAP = f"bootstrap.{CORE}"
CONTROL_PLANE = f"controlplane.{CORE}"
INFRASTRUCTURE = f"infrastructure.{CORE}"
IPAM = f"ipam.{CORE}"
CLUSTERCTL = f"clusterctl.{CORE}"

CLUSTER = GroupKind(CORE, "Cluster")
CLUSTER_CLASS = topology.CLUSTER_CLASS
MACHINE = GroupKind(CORE, "Machine")
RESOURCE_SET = GroupKind(ADDONS, "ClusterResourceSet")
INVENTORY = GroupKind(CLUSTERCTL, "Provider")

CLUSTER_NAME = f"{CORE}/cluster-name"
PAUSED = f"{CORE}/paused"
BLOCK_MOVE = f"{CLUSTERCTL}/block-move"
MOVE_LABEL = f"{CLUSTERCTL}/move"

OWN_PAUSE = Pause.annotation(PAUSED)

_PROBE = "RemoteConnectionProbe"
_SECRET_SUFFIXES = ("kubeconfig", "ca", "etcd", "sa", "proxy", "apiserver-etcd-client")


def _condition(obj: Obj, kind: str) -> Obj | None:
    return next(filter(None, (meta.condition(obj, kind, at) for at in readiness.CONDITIONS)), None)


def _unacknowledged(obj: Obj) -> str | None:
    reported = _condition(obj, "Paused")
    if reported is None:
        return None
    generation = obj["metadata"].get("generation")
    if reported.get("status") == "True" and reported.get("observedGeneration") in (
        None,
        generation,
    ):
        return None
    return "Its controller has not reported Paused=True."


def _cluster_unhealthy(cluster: Obj) -> str | None:
    # Unpausing raised the generation, so only the target's controller can have observed it.
    if paths.get(cluster, "status.observedGeneration") != cluster["metadata"].get("generation"):
        return "No controller has reconciled it yet."
    if (_condition(cluster, "Paused") or {}).get("status") == "True":
        return "Its controller still reports it as paused."
    # A controller that has this condition writes it before it records the generation.
    if (probe := _condition(cluster, _PROBE)) and probe.get("status") != "True":
        return f"Its controller cannot reach the workload cluster: {_PROBE} is not True."
    return None


def _check_cluster(cluster: Obj, fleet: Fleet) -> Iterator[Finding]:
    yield from readiness.check_cluster(cluster, fleet)
    yield from topology.check_class(cluster, fleet)


def _named_secrets(cluster: Obj) -> Iterator[Link]:
    key = key_of(cluster)
    for suffix in _SECRET_SUFFIXES:
        secret = Key(*SECRET, key.namespace, f"{key.name}-{suffix}")
        yield Link(secret, Relation.HOLDS, "its name", optional=True)


def _cluster_label(obj: Obj) -> Iterator[Link]:
    if name := meta.labels(obj).get(CLUSTER_NAME):
        yield _joins_cluster(obj["metadata"].get("namespace", ""), name)


# Nearly every object of a fleet has this link.
@lru_cache(maxsize=4096)
def _joins_cluster(namespace: str, name: str) -> Link:
    cluster = Key(*CLUSTER, namespace, name)
    return Link(cluster, Relation.JOINS, f"the label {CLUSTER_NAME}", optional=True)


def _provider_secrets(provider: Obj) -> Iterator[tuple[GroupKind, str]]:
    """The Secrets of global identities live beside the infrastructure provider."""
    if provider.get("type") == "InfrastructureProvider":
        yield SECRET, provider["metadata"]["namespace"]


def _release(provider: Obj) -> tuple[str, str]:
    name = f"{provider.get('providerName', '')} ({provider.get('type', '')})"
    return name, str(provider.get("version", ""))


def _machine_refs(spec: str, relation: Relation) -> tuple[Ref, ...]:
    return (
        joins("spec.clusterName", CLUSTER),
        Ref(f"{spec}.infrastructureRef", relation=relation),
        Ref(f"{spec}.bootstrap.configRef", relation=relation),
        Ref(f"{spec}.bootstrap.dataSecretName", SECRET),
    )


def _kubeadm(spec: str, *refs: Ref, control: Control = Control.THROUGH_ANCHOR) -> Kind:
    return Kind(
        control=control,
        refs=(
            Ref(f"{spec}.files[].contentFrom.secret", SECRET),
            Ref(f"{spec}.users[].passwdFrom.secret", SECRET),
            *refs,
        ),
        secret_fields=tuple(
            f"{spec}.{field}"
            for field in (
                "files[].content",
                "bootCommands",
                "preKubeadmCommands",
                "postKubeadmCommands",
                "ignition",
            )
        ),
    )


_REMEDIATION = ("machineHealthCheck.remediationTemplate", "healthCheck.remediation.templateRef")
_CLASS_TEMPLATES = tuple(
    Ref(f"spec.{part}.{field}", first=True)
    for part in (
        "infrastructure",
        "controlPlane",
        "controlPlane.machineInfrastructure",
        "workers.*[].bootstrap",
        "workers.*[].infrastructure",
        "workers.*[].template.bootstrap",
        "workers.*[].template.infrastructure",
    )
    for field in ("ref", "templateRef")
) + tuple(
    Ref(f"spec.{part}.{field}")
    for part in ("controlPlane", "workers.*[]")
    for field in _REMEDIATION
)

_KINDS = {
    CLUSTER: Kind(
        control=Control.OWN_PAUSE,
        pause=Pause(("spec", "paused"), True, rank=1),
        anchor=Anchor.CLUSTER,
        everywhere=True,
        refs=(
            holds("spec.infrastructureRef"),
            holds("spec.controlPlaneRef"),
            *(
                Ref(f"spec.topology.{part}.{field}")
                for part in ("controlPlane", "workers.machineDeployments[]")
                for field in _REMEDIATION
            ),
            *topology.CLASS_REFS,
        ),
        links=_named_secrets,
        check=_check_cluster,
        controller=Controller(
            "Cluster API", "controller-leader-election-capi", "capi-controller-manager"
        ),
        unhealthy=_cluster_unhealthy,
        # A controller that has never connected leaves a carried one alone for five probes.
        health_conditions=tuple((at, _PROBE) for at in readiness.CONDITIONS),
        controller_conditions=tuple(
            (at, "TopologyReconciled")
            for at in (*readiness.CONDITIONS, "status.deprecated.v1beta1.conditions")
        ),
        kubeconfig_at=lambda key: (
            Key(*SECRET, key.namespace, f"{key.name}-kubeconfig"),
            "value",
        ),
        secret_fields=("spec.topology.variables[].value",),
    ),
    CLUSTER_CLASS: Kind(
        control=Control.OWN_PAUSE, pause=OWN_PAUSE, root=True, refs=_CLASS_TEMPLATES
    ),
    MACHINE: Kind(
        refs=_machine_refs("spec", Relation.HOLDS),
        check=readiness.check_machine,
        node_names="status.nodeRef.name",
    ),
    GroupKind(CORE, "MachineSet"): Kind(refs=_machine_refs("spec.template.spec", Relation.USES)),
    GroupKind(CORE, "MachineDeployment"): Kind(
        refs=_machine_refs("spec.template.spec", Relation.USES)
    ),
    GroupKind(CORE, "MachinePool"): Kind(
        refs=_machine_refs("spec.template.spec", Relation.HOLDS),
        check=readiness.check_pool,
        node_names="status.nodeRefs[].name",
    ),
    GroupKind(CORE, "MachineHealthCheck"): Kind(
        refs=(
            joins("spec.clusterName", CLUSTER),
            Ref("spec.remediationTemplate"),
            Ref("spec.remediation.templateRef"),
        )
    ),
    GroupKind(BOOTSTRAP, "KubeadmConfig"): _kubeadm(
        "spec", Ref("status.dataSecretName", SECRET, optional=True)
    ),
    GroupKind(BOOTSTRAP, "KubeadmConfigTemplate"): _kubeadm(
        "spec.template.spec", control=Control.INERT
    ),
    GroupKind(CONTROL_PLANE, "KubeadmControlPlane"): _kubeadm(
        "spec.kubeadmConfigSpec",
        Ref("spec.machineTemplate.infrastructureRef"),
        Ref("spec.machineTemplate.spec.infrastructureRef"),
    ),
    GroupKind(CONTROL_PLANE, "KubeadmControlPlaneTemplate"): _kubeadm(
        "spec.template.spec.kubeadmConfigSpec", control=Control.INERT
    ),
    # It ignores the pause of the Clusters that it applies to.
    RESOURCE_SET: Kind(
        control=Control.OWN_PAUSE,
        pause=Pause.annotation(PAUSED, rank=2),
        ignores_cluster_pause=True,
        root=True,
        refs=(Ref("spec.resources[]", SECRET),),
    ),
    # Its controller deletes a binding whose Cluster is missing.
    GroupKind(ADDONS, "ClusterResourceSetBinding"): Kind(
        outlives_anchor=True,
        refs=(
            joins("spec.clusterName", CLUSTER),
            Ref("spec.bindings[].clusterResourceSetName", RESOURCE_SET, optional=True),
        ),
    ),
    GroupKind(CORE, "MachineDrainRule"): Kind(control=Control.INERT, root=True),
    INVENTORY: Kind(
        control=Control.INERT, everywhere=True, scopes=_provider_secrets, release=_release
    ),
}

PROVIDER = Provider(
    name="cluster-api",
    kinds=with_losses(_KINDS),
    derived_annotations=(CONVERSION_DATA,),
    checks=(*readiness.CHECKS, topology.CLASS_READS_UID),
    inspect=topology.inspect_external_patches,
    metadata_links=_cluster_label,
    root_labels=(MOVE_LABEL, f"{CLUSTERCTL}/move-hierarchy"),
    block_annotations=(BLOCK_MOVE,),
    unacknowledged=_unacknowledged,
    removal_annotations=(f"{CLUSTERCTL}/delete-for-move",),
    controller_finalizers=(f"*{CORE}", f"*{CORE}/*"),
    cluster_labels=(CLUSTER_NAME,),
    controller_labels=(CLUSTER_NAME,),
    # Unless it names itself, a controller writes under the name of its program.
    controller_managers=("manager", "capi-*", "cluster-api*"),
    controller_conditions=tuple((at, "Paused") for at in readiness.CONDITIONS),
)
