"""What the machine APIs of Kubermatic and OpenShift have in common."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from pivot.objects import meta, paths
from pivot.objects.findings import Check, Finding
from pivot.objects.keys import GroupKind, Key, Obj
from pivot.providers.controllers import Controllers
from pivot.providers.model import Control, Fleet, Kind
from pivot.providers.references import Link
from pivot.providers.scene import NODE, TARGET, Rename, Scene
from pivot.wording import counted

OLD_GROUP = "cluster.k8s.io"
OPENSHIFT_GROUP = "machine.openshift.io"

# A Machine's spec, and that in the template of a set or a deployment.
SPECS = ("spec", "spec.template.spec")

INSTANCE_BY_UID = Check(
    "instance-by-uid",
    "This Machine cannot be moved. Create a new one on the target to replace it.",
    overridable=False,
    about="The cloud finds the instance by the Machine's UID. That is assumed of all clouds but "
    "anexia, baremetal, edge, external, fake, kubevirt, nutanix, vmware-cloud-director and "
    "vsphere.",
)
INSTANCE_MAY_BE_LOST = Check(
    "instance-may-be-lost",
    "Make sure that the target's controller can still find the instance, then add --allow "
    "instance-may-be-lost.",
    about="The Machine's UID is its VM's instance UUID.",
)
NODE_NOT_ON_TARGET = Check(
    "node-not-on-target",
    "Move these Machines only to the cluster that has their Nodes. "
    "Anywhere else, they would be replaced as unhealthy.",
    about="The target lacks a Machine's Node.",
)
REPLICAS_DIFFER = Check(
    "replicas-differ",
    "Let its controller finish scaling, and move it together with everything that it owns. "
    "Otherwise the target would create or delete Machines.",
    transient=True,
    about="A set or deployment would scale on the target.",
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Dialect:
    """One system's reading of these kinds."""

    controllers: Controllers
    links: Callable[[Obj], Iterable[Link]]
    check: Callable[[Obj, Fleet], Iterable[Finding]]
    rewrite: Callable[[Obj, Rename], Obj] = lambda obj, _: obj
    uid_label: Callable[[Obj], tuple[Key, str] | None] = lambda _: None


def machine_kind(dialect: Callable[[Obj], Dialect]) -> Kind:
    return Kind(
        control=Control.UNSTOPPABLE,
        root=True,
        controllers=lambda obj: dialect(obj).controllers,
        links=lambda obj: dialect(obj).links(obj),
        check=lambda obj, fleet: dialect(obj).check(obj, fleet),
        rewrite=lambda obj, rename: dialect(obj).rewrite(obj, rename),
        uid_label=lambda obj: dialect(obj).uid_label(obj),
        # Free-form, and cloud credentials and kubeconfigs may be inline anywhere in it.
        secret_fields=(*(f"{spec}.providerSpec.value" for spec in SPECS), "providerSpec"),
    )


def provider_spec(obj: Obj) -> tuple[paths.FieldPath, Obj]:
    """The provider's own settings, and where they are."""
    for spec in SPECS:
        at = paths.parse(f"{spec}.providerSpec.value")
        if isinstance(value := paths.get(obj, at), dict):
            return at, value
    return (), {}


def inspect_machines(scene: Scene) -> Iterator[Finding]:
    def every(kind: str) -> list[GroupKind]:
        return [GroupKind(OLD_GROUP, kind), GroupKind(OPENSHIFT_GROUP, kind)]

    machines, sets = (scene.of_kind(*every(kind)) for kind in ("Machine", "MachineSet"))
    for key, machine in machines.items():
        node = paths.get(machine, "status.nodeRef.name")
        if node and scene.look(TARGET, NODE, "", node) == {}:
            yield NODE_NOT_ON_TARGET.on(key, f"The target has no Node {node} for it.")

    owned = Counter(ref["uid"] for machine in machines.values() for ref in meta.owners(machine))
    for key, machine_set in sets.items():
        if (going := owned[meta.uid(machine_set)]) != _replicas(machine_set):
            yield REPLICAS_DIFFER.on(
                key,
                f"Its spec.replicas is {_replicas(machine_set)}, but {counted(going, 'Machine')} "
                "would move with it.",
            )
    sizes: dict[str, list[int]] = {}
    for machine_set in sets.values():
        for ref in meta.owners(machine_set) if _replicas(machine_set) else ():
            sizes.setdefault(ref["uid"], []).append(_replicas(machine_set))
    for key, deployment in scene.of_kind(*every("MachineDeployment")).items():
        wanted, found = _replicas(deployment), sizes.get(meta.uid(deployment), [])
        if len(found) > 1:
            yield REPLICAS_DIFFER.on(key, "It is in the middle of a rollout.")
        elif sum(found) != wanted:
            yield REPLICAS_DIFFER.on(
                key, f"Its spec.replicas is {wanted}, but its MachineSets add up to {sum(found)}."
            )


def _replicas(obj: Obj) -> int:
    replicas = paths.get(obj, "spec.replicas", 1)
    return replicas if isinstance(replicas, int) else -1
