"""OpenShift's Machine API, and the translation into it from the group that it first used."""

from collections.abc import Iterator
from dataclasses import replace

from pivot.objects import meta, paths
from pivot.objects.findings import Check, Finding, Severity
from pivot.objects.keys import SECRET, GroupKind, Key, Obj, key_of
from pivot.providers.cluster_api_readiness import MACHINE_NOT_PROVISIONED
from pivot.providers.controllers import Controllers
from pivot.providers.machines import (
    INSTANCE_MAY_BE_LOST,
    OLD_GROUP,
    OPENSHIFT_GROUP,
    SPECS,
    Dialect,
    machine_kind,
    provider_spec,
)
from pivot.providers.metal3 import HOST
from pivot.providers.model import Fleet, Provider
from pivot.providers.references import Link, Ref, Relation, holds
from pivot.providers.scene import NODE, TARGET, Rename, Scene
from pivot.providers.translation import Backlink, Translation

_API_VERSION = f"{OPENSHIFT_GROUP}/v1beta1"
_OLD_HEALTH_CHECK = GroupKind("healthchecking.openshift.io", "MachineHealthCheck")
_MACHINES = (GroupKind(OLD_GROUP, "Machine"), GroupKind(OPENSHIFT_GROUP, "Machine"))
_BARE_METAL = "baremetalhost:///"
_REMEDIATION = "host.metal3.io/external-remediation"
_DROPPED = (
    *(f"{spec}.{name}" for spec in SPECS for name in ("versions", "configSource")),
    "status.versions",
)

MACHINE_IN_TRANSITION = Check(
    "machine-in-transition",
    "Let its controller finish before you stop the controller, then run the command again.",
    transient=True,
    about="An OpenShift Machine is in remediation or under another API.",
)
PROVIDER_ID_STALE = Check(
    "provider-id-stale",
    "Delete the Machine before the move. Otherwise its copy would take over the new host.",
    about="A providerID holds the UID of an earlier host.",
)
PROVIDER_ID_CHANGES = Check(
    "provider-id-changes",
    "The Machine and its Node stay linked by IP address. "
    "Register the Node again before you rely on remediation.",
    Severity.WARNING,
    about="A Machine's providerID will differ from its Node's. The copy gets the short form, "
    "without the host's UID. By the controllers' source, the two are then linked by IP "
    "address, and that Machine is not remediated until its Node is registered again.",
)
FIELD_DROPPED = Check(
    "field-dropped",
    "Nothing reads this field in the new API group. Write its value down if you need it.",
    Severity.WARNING,
    about="A translation drops a field that has a value.",
)

_REFS = (
    holds("metadata.annotations[metal3.io/BareMetalHost]", HOST),
    Ref("spec.remediationTemplate"),
    *(
        Ref(f"{spec}.providerSpec.value.{name}", SECRET)
        for spec in SPECS
        for name in ("userDataSecret", "credentialsSecret", "cloudsSecret", "userData")
    ),
)


def _host_in_provider_id(obj: Obj) -> tuple[Key, str] | None:
    """The host that a bare-metal providerID names, and its UID if it gives one."""
    provider_id = str(paths.get(obj, "spec.providerID", ""))
    parts = provider_id.removeprefix(_BARE_METAL).split("/")
    if not provider_id.startswith(_BARE_METAL) or len(parts) not in (2, 3):
        return None
    return Key(*HOST, parts[0], parts[1]), "".join(parts[2:])


def _links(obj: Obj) -> Iterator[Link]:
    for ref in _REFS:
        yield from ref.links(obj)
    if named := _host_in_provider_id(obj):
        yield Link(named[0], Relation.HOLDS, "spec.providerID")


def _rewrite(obj: Obj, rename: Rename) -> Obj:
    """The host's copy has another UID, which would mean "not found". The short form has none."""
    for ref in _REFS:
        obj = ref.renamed(obj, rename)
    if named := _host_in_provider_id(obj):
        host = named[0]
        short = f"{_BARE_METAL}{rename(host.namespace)}/{host.name}"
        obj = paths.put(obj, ("spec", "providerID"), short)
    return obj


def _check(obj: Obj, fleet: Fleet) -> Iterator[Finding]:
    key = key_of(obj)
    if fleet.target_key(key).group != key.group:
        for path in _DROPPED:
            if any(value for _, value in paths.leaves(paths.get(obj, path))):
                yield FIELD_DROPPED.on(
                    key, f"Its copy will lose {path}, because {OPENSHIFT_GROUP} has no such field."
                )
    if key.group_kind not in _MACHINES:
        return
    # The old group had no phases.
    if (phase := paths.get(obj, "status.phase", "Running")) != "Running":
        yield MACHINE_NOT_PROVISIONED.on(key, f"Its phase is {phase}, not Running.")
    elif not paths.get(obj, "status.nodeRef.name"):
        yield MACHINE_NOT_PROVISIONED.on(key, "It has no Node yet.")
    if _REMEDIATION in meta.annotations(obj):
        yield MACHINE_IN_TRANSITION.on(key, "It is being remediated.")
    if (authority := paths.get(obj, "status.authoritativeAPI", "MachineAPI")) != "MachineAPI":
        yield MACHINE_IN_TRANSITION.on(
            key, f"Its authoritative API is {authority}, not MachineAPI."
        )
    if provider_spec(obj)[1].get("kind") == "VSphereMachineProviderSpec":
        yield INSTANCE_MAY_BE_LOST.on(
            key, "Its VM uses the Machine's UID as its instance UUID, and the copy gets a new UID."
        )
    named = _host_in_provider_id(obj)
    if named and (host := fleet.get(named[0])) and named[1] not in ("", meta.uid(host)):
        yield PROVIDER_ID_STALE.on(
            key, f"Its providerID names an earlier {named[0]}, which has since been replaced."
        )


def _inspect(scene: Scene) -> Iterator[Finding]:
    if scene.in_place:
        return
    for key, machine in scene.of_kind(*_MACHINES).items():
        name, named = paths.get(machine, "status.nodeRef.name"), _host_in_provider_id(machine)
        if not (name and named):
            continue
        short = f"{_BARE_METAL}{scene.target_key(named[0]).path}"
        for node in (scene.look(TARGET, NODE, "", name) or {}).values():
            if (kept := paths.get(node, "spec.providerID", short)) != short:
                yield PROVIDER_ID_CHANGES.on(
                    key, f"Its providerID becomes {short}, but its Node keeps {kept}."
                )


DIALECT = Dialect(
    controllers=Controllers(
        deployments=(
            "openshift-machine-api/machine-api-controllers",
            "openshift-machine-api/clusterapi-manager-controllers",
            "openshift-cluster-api/clusterapi-manager-controllers",
        ),
        operators=(
            "openshift-cluster-version/cluster-version-operator",
            "openshift-machine-api/machine-api-operator",
            "openshift-cluster-api/machine-api-operator",
            "openshift-machine-api/control-plane-machine-set-operator",
        ),
    ),
    links=_links,
    check=_check,
    rewrite=_rewrite,
)

TRANSLATION = Translation(
    name="openshift-machine-api",
    kinds={
        GroupKind(OLD_GROUP, name): _API_VERSION
        for name in ("Machine", "MachineSet", "MachineDeployment", "MachineClass", "Cluster")
    }
    | {_OLD_HEALTH_CHECK: _API_VERSION},
    finalizers={
        f"machine.{OLD_GROUP}": f"machine.{OPENSHIFT_GROUP}",
        f"cluster.{OLD_GROUP}": f"cluster.{OPENSHIFT_GROUP}",
    },
    labels={
        f"sigs.k8s.io/cluster-api-{name}": f"{OPENSHIFT_GROUP}/cluster-api-{name}"
        for name in ("cluster", "machine-role", "machine-type", "machineset")
    },
    label_maps=("metadata.labels", "spec.template.metadata.labels", "spec.selector.matchLabels"),
    expressions=("spec.selector.matchExpressions",),
    dropped=_DROPPED,
    references=("spec.consumerRef",),
    backlinks=(Backlink(NODE, _MACHINES[0], f"{OLD_GROUP}/machine", f"{OPENSHIFT_GROUP}/machine"),),
)

_KIND = machine_kind(lambda _: DIALECT)

PROVIDER = Provider(
    name="openshift",
    kinds={
        GroupKind(OPENSHIFT_GROUP, name): _KIND
        for name in (
            "Machine",
            "MachineSet",
            "MachineDeployment",
            "MachineClass",
            "Cluster",
            "ControlPlaneMachineSet",
        )
    }
    # A health check deletes the Machines that it finds incomplete.
    | dict.fromkeys(
        (GroupKind(OPENSHIFT_GROUP, "MachineHealthCheck"), _OLD_HEALTH_CHECK),
        replace(_KIND, last=True),
    ),
    checks=(MACHINE_IN_TRANSITION, PROVIDER_ID_STALE, PROVIDER_ID_CHANGES, FIELD_DROPPED),
    inspect=_inspect,
    translations=(TRANSLATION,),
)
