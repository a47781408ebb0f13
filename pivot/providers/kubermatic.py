"""Kubermatic's machine-controller. Its kinds are listed in `machine_api`, whose group it shares."""

from collections.abc import Iterator

from pivot.objects import meta, paths
from pivot.objects.findings import Check, Finding, Severity
from pivot.objects.keys import CONFIG_MAP, SECRET, GroupKind, Key, Obj, key_of
from pivot.providers import tinkerbell
from pivot.providers.cluster_api_readiness import MACHINE_NOT_PROVISIONED
from pivot.providers.controllers import Controllers
from pivot.providers.machines import INSTANCE_BY_UID, OLD_GROUP, Dialect, provider_spec
from pivot.providers.model import Fleet, Provider
from pivot.providers.references import Link, Relation
from pivot.providers.scene import NODE, Scene
from pivot.providers.supply import Supply
from pivot.providers.tinkerbell import HARDWARE, TINKERBELL

MACHINE = GroupKind(OLD_GROUP, "Machine")
DEPLOYMENT = GroupKind(OLD_GROUP, "MachineDeployment")

# These find an instance by its name or not at all. Every other cloud tags it with the UID.
_NOT_BY_UID = (
    "anexia",
    "baremetal",
    "edge",
    "external",
    "fake",
    "kubevirt",
    "nutanix",
    "vmware-cloud-director",
    "vsphere",
)
_KEY_REFS = {"secretKeyRef": SECRET, "configMapKeyRef": CONFIG_MAP}
_HARDWARE_REF = ("cloudProviderSpec", "driverSpec", "hardwareRef")

HARDWARE_NOT_CHECKED = Check(
    "hardware-not-checked",
    "Add --tinkerbell-kubeconfig for the cluster that has the Hardware. "
    "pivot never uses a kubeconfig that it finds inside an object.",
    Severity.WARNING,
    about="`hardwareRef` names Hardware in a cluster that was not given.",
)
MACHINE_PINNED = Check(
    "machine-pinned",
    "Move it without --translate and without renaming its namespace, or leave it behind with "
    "--exclude.",
    overridable=False,
    about="A Kubermatic object would be renamed or translated.",
)


def is_kubermatic(obj: Obj) -> bool:
    return "cloudProvider" in provider_spec(obj)[1]


def _hardware(obj: Obj) -> Iterator[Link]:
    at, settings = provider_spec(obj)
    reference = paths.get(settings, _HARDWARE_REF)
    if isinstance(reference, dict):
        # Its Go type has no JSON tags, so it is written capitalised and read in any case.
        fields = {name.lower(): value for name, value in reference.items()}
        if name := fields.get("name"):
            key = Key(*HARDWARE, str(fields.get("namespace") or key_of(obj).namespace), str(name))
            yield Link(key, Relation.HOLDS, paths.show((*at, *_HARDWARE_REF)), optional=True)


def _links(obj: Obj) -> Iterator[Link]:
    yield from _hardware(obj)
    key, (at, settings) = key_of(obj), provider_spec(obj)
    for path, name in paths.leaves(settings):
        if name and path[-1] == "name" and len(path) > 1 and path[-2] in _KEY_REFS:
            namespace = paths.get(settings, (*path[:-1], "namespace")) or key.namespace
            to = Key(*_KEY_REFS[str(path[-2])], str(namespace), str(name))
            yield Link(to, Relation.USES, paths.show((*at, *path[:-1])))
    if key.group_kind == DEPLOYMENT:
        name = f"{key.name}-{key.namespace}-bootstrap-config"
        yield Link(Key(*SECRET, "cloud-init-settings", name), Relation.USES, "its name", True)


def _check(obj: Obj, fleet: Fleet) -> Iterator[Finding]:
    key = key_of(obj)
    if fleet.target_key(key).group != key.group:
        yield MACHINE_PINNED.on(
            key,
            "It belongs to Kubermatic's machine-controller, which would not see it in another "
            "API group.",
        )
    named = [link.to for link in _links(obj) if fleet.goes(link.to)]
    for other in (key, *named):
        if fleet.target_key(other).namespace != other.namespace:
            yield MACHINE_PINNED.on(
                key,
                f"Its settings depend on the namespace {other.namespace}, which you are renaming.",
            )
            break
    if key.group_kind == MACHINE:
        cloud = provider_spec(obj)[1]["cloudProvider"]
        if cloud not in _NOT_BY_UID:
            yield INSTANCE_BY_UID.on(
                key,
                f"On {cloud}, its instance is found by its UID. "
                "A copy gets a new UID, so the target would create a second instance.",
            )
        if not paths.get(obj, "status.nodeRef.name"):
            yield MACHINE_NOT_PROVISIONED.on(key, "It has no Node yet.")


def _node_label(obj: Obj) -> tuple[Key, str] | None:
    """A Node's events go to the Machine whose UID it bears. Nothing corrects a ready Node's."""
    node = paths.get(obj, "status.nodeRef.name")
    return (Key(*NODE, "", node), "machine-controller/owned-by") if node else None


def _inspect(scene: Scene) -> Iterator[Finding]:
    for key, obj in scene.of_kind(DEPLOYMENT, MACHINE).items():
        for link in _hardware(obj):
            hardware = scene.objects.get(link.to)
            if TINKERBELL in scene.clusters:
                hardware, findings = tinkerbell.remote_hardware(scene, key, link)
                yield from findings
            elif hardware:
                yield tinkerbell.HARDWARE_ELSEWHERE.on(
                    None,
                    "The Hardware moves, but pivot does not change the kubeconfig through which "
                    "its Machines reach it.",
                )
            elif not meta.owners(obj):
                yield HARDWARE_NOT_CHECKED.on(
                    key,
                    f"pivot could not check that {link.to} exists, is provisioned and has no job "
                    "running.",
                )
            # With no state, the controller takes the server for new and installs it.
            if hardware and key.group_kind == MACHINE and not _state(hardware):
                yield tinkerbell.HARDWARE_NOT_PROVISIONED.on(
                    key,
                    f"{link.to} has no spec.metadata.state, so the controller would take the "
                    "server for a new one.",
                )


def _state(hardware: Obj) -> str:
    return str(paths.get(hardware, "spec.metadata.state", ""))


DIALECT = Dialect(
    controllers=Controllers(("kube-system/machine-controller",)),
    links=_links,
    check=_check,
    uid_label=_node_label,
)

HARDWARE_SUPPLY = Supply(
    chosen=DEPLOYMENT,
    steps=(HARDWARE, tinkerbell.BMC_MACHINE, SECRET),
    theirs={
        HARDWARE: (
            "spec.metadata.state",
            "spec.metadata.instance.id",
            "spec.metadata.instance.state",
            "spec.interfaces[].netboot.allowPXE",
            "spec.interfaces[].netboot.allowWorkflow",
            "spec.userData",
            f"metadata.labels[{tinkerbell.OWNER_NAME}]",
            f"metadata.labels[{tinkerbell.OWNER_NAMESPACE}]",
            f"metadata.annotations[{tinkerbell.PROVISIONED}]",
        )
    },
)

PROVIDER = Provider(
    name="kubermatic", checks=(HARDWARE_NOT_CHECKED, MACHINE_PINNED), inspect=_inspect
)
