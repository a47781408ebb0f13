"""Metal3: baremetal-operator, its Cluster API provider (CAPM3) and its IP address manager.

A host that its operator sees unpaused and without status is inspected and provisioned again.
A host that it sees unpaused and terminating is wiped.
"""

from collections.abc import Iterator

from pivot.objects import meta, paths
from pivot.objects.findings import Check, Finding, Severity
from pivot.objects.keys import SECRET, GroupKind, Key, Obj, key_of
from pivot.providers.cluster_api import CLUSTER, CONTROL_PLANE, CORE, INFRASTRUCTURE, OWN_PAUSE
from pivot.providers.cluster_api_contract import CLAIM_WITHOUT_ADDRESS
from pivot.providers.model import (
    Anchor,
    Control,
    Controller,
    Fleet,
    Kind,
    Provider,
    Settling,
    StoredVersion,
)
from pivot.providers.pause import Detach, Pause
from pivot.providers.references import Link, Ref, Relation, holds, joins, mentions

GROUP = "metal3.io"
IPAM = f"ipam.{GROUP}"

HOST = GroupKind(GROUP, "BareMetalHost")
MACHINE = GroupKind(INFRASTRUCTURE, "Metal3Machine")
DATA_TEMPLATE = GroupKind(INFRASTRUCTURE, "Metal3DataTemplate")
DATA_CLAIM = GroupKind(INFRASTRUCTURE, "Metal3DataClaim")
DATA = GroupKind(INFRASTRUCTURE, "Metal3Data")
POOL = GroupKind(IPAM, "IPPool")
IP_CLAIM = GroupKind(IPAM, "IPClaim")

HOST_PAUSE = "baremetalhost.metal3.io/paused"
HOST_STATUS = "baremetalhost.metal3.io/status"
# CAPM3 pauses claimed hosts with this value, and takes it off again as it sees fit.
CAPM3_PAUSE = "metal3.io/capm3"

_STATE = "status.provisioning.state"
_FREE_STATES = ("available", "ready")
_DEPLOYED_STATES = ("provisioned", "externally provisioned")
_STABLE_STATES = (*_DEPLOYED_STATES, *_FREE_STATES, "unmanaged")
_SAME_NAME_CHILDREN = (
    "HardwareData",
    "HostFirmwareSettings",
    "HostFirmwareComponents",
    "PreprovisioningImage",
    "DataImage",
    "HostUpdatePolicy",
)
_NODE_REUSE = f"{INFRASTRUCTURE}/node-reuse"
_REUSERS = {
    "md": GroupKind(CORE, "MachineDeployment"),
    "cp": GroupKind(CONTROL_PLANE, "KubeadmControlPlane"),
}
_DATA_SECRETS = ("userData", "metaData", "networkData")
# The operator records this when Ironic has accepted the host's credentials.
_REGISTERED = "status.goodCredentials.credentialsVersion"

HOST_TRANSIENT = Check(
    "host-transient",
    "Add --wait 10m to wait until it reaches a stable state, or --skip-unready to leave it behind.",
    transient=True,
    about="A host is between two stable states, or being serviced.",
)
HOST_ERROR = Check(
    "host-error",
    "Repair the host. To move it as it is, add --allow host-error=BareMetalHost/NAME.",
    local=True,
    about="A host reports an error, such as a dead BMC.",
)
HOST_CHANGE_PENDING = Check(
    "host-change-pending",
    "Add --wait 10m to let the source's baremetal-operator finish the change, or revert the "
    "change.",
    transient=True,
    about="A host is about to be provisioned, deprovisioned, inspected, rebooted or switched. An "
    "available host with a firmware change counts too. A provisioned host's firmware change "
    "waits for a reboot, and is carried as it is.",
)
HOST_CONSUMER_STAYS = Check(
    "host-consumer-stays",
    "Add --include KIND/NAME to move the object that uses the host too, or --exclude KIND/NAME "
    "to leave the host behind.",
    about="A host would go without its consumer.",
)
LIVE_ISO_HOST = Check(
    "live-iso-host",
    "The server keeps running, but its host will report an error and ignore spec.online, after a "
    "rollback too. To cure that, set instance_info/boot_iso of its Ironic node to the ISO's URL.",
    Severity.WARNING,
    about="A host runs from a live ISO, which a new Ironic cannot adopt. The server keeps "
    "running, but the host reports an error and ignores `spec.online` until its Ironic node "
    "has `instance_info/boot_iso`.",
)
MACHINE_WITHOUT_PROVIDER_ID = Check(
    "machine-without-provider-id",
    "Add --wait 10m to wait until its host is provisioned, or --skip-unready to leave its "
    "Cluster behind.",
    transient=True,
    about="A Metal3Machine has no providerID.",
)
NAMESPACE_IN_PROVIDER_ID = Check(
    "namespace-in-provider-id",
    "Move it without renaming its namespace, because a Node's providerID cannot be changed.",
    overridable=False,
    about="A renamed namespace is part of a providerID. The Node has that providerID too, where "
    "it cannot change.",
)

_ADDRESS = holds("status.address", GroupKind(IPAM, "IPAddress"))
_CONSUMER = joins("spec.consumerRef", MACHINE)


def _state(host: Obj) -> str:
    return str(paths.get(host, _STATE, ""))


def is_free(host: Obj) -> bool:
    return _state(host) in _FREE_STATES


def _check_host(host: Obj, fleet: Fleet) -> Iterator[Finding]:
    key, state = key_of(host), _state(host)
    operational = paths.get(host, "status.operationalStatus")
    if not state and HOST_STATUS in meta.annotations(host):
        yield HOST_TRANSIENT.on(
            key,
            f"It has no status, but only the annotation {HOST_STATUS}.",
            remedy="Unpause it, so that its operator restores the status. Or add --allow "
            f"host-transient=BareMetalHost/{key.name}, to take it along with that annotation.",
        )
    elif state not in _STABLE_STATES:
        yield HOST_TRANSIENT.on(key, _unstable(state))
    elif operational in ("servicing", "delayed"):
        yield HOST_TRANSIENT.on(key, f"It is busy: its operational status is {operational!r}.")
    elif operational == "error":
        # Not the error message: it can quote the BMC's address and credentials.
        error = paths.get(host, "status.errorType") or "an error"
        yield HOST_ERROR.on(key, f"Its status reports {error}.")
    elif change := _pending_change(host, state, detached=operational == "detached"):
        yield HOST_CHANGE_PENDING.on(key, change)
    if state in _DEPLOYED_STATES and paths.get(host, "spec.image.format") == "live-iso":
        yield LIVE_ISO_HOST.on(key, "It runs from a live ISO, which a new Ironic cannot adopt.")
    for link in _CONSUMER.links(host):
        if not fleet.goes(link.to):
            fate = "stays on the source" if fleet.get(link.to) else "was not found"
            yield HOST_CONSUMER_STAYS.on(key, f"It is used by {link.to}, which {fate}.")


def _unstable(state: str) -> str:
    if not state:
        return "It has no provisioning state yet."
    return f"Its provisioning state is {state!r}, which is not a stable one."


def _pending_change(host: Obj, state: str, *, detached: bool) -> str | None:
    annotations = meta.annotations(host)
    image, method = (
        paths.get(host, f"spec.{at}", "") for at in ("image.url", "customDeploy.method")
    )
    if state == "provisioned" and (image, method) != (
        paths.get(host, "status.provisioning.image.url", ""),
        paths.get(host, "status.provisioning.customDeploy.method", ""),
    ):
        return "Its image differs from the one provisioned, so it is about to be deprovisioned."
    if state in _FREE_STATES and (image or method):
        return "It has been given an image, so it is about to be provisioned."
    if state in _FREE_STATES and annotations.get("inspect.metal3.io") == "":
        return "An inspection has been requested, and has not run yet."
    if state not in _DEPLOYED_STATES or detached:
        return None
    if any(name.partition("/")[0] == "reboot.metal3.io" for name in annotations):
        return "A reboot has been requested, and has not finished yet."
    if bool(paths.get(host, "spec.online")) != bool(paths.get(host, "status.poweredOn")):
        return "Its power state differs from spec.online, so it is about to be switched on or off."
    return None


def _host_unhealthy(host: Obj) -> str | None:
    state, operational = _state(host), paths.get(host, "status.operationalStatus")
    if state not in _STABLE_STATES:
        return _unstable(state)
    # No operator talks to these.
    if state == "unmanaged" or _DETACH.annotation in meta.annotations(host):
        return None
    if operational != "OK":
        return f"Its operational status is {operational!r}, not 'OK'."
    return None if paths.get(host, _REGISTERED) else "No baremetal-operator has registered it yet."


def _check_machine(machine: Obj, fleet: Fleet) -> Iterator[Finding]:
    key = key_of(machine)
    provider_id = str(paths.get(machine, "spec.providerID", ""))
    if not provider_id:
        yield MACHINE_WITHOUT_PROVIDER_ID.on(key, "It has no providerID yet.")
    elif fleet.target_key(key) != key and provider_id.startswith(f"metal3://{key.namespace}/"):
        yield NAMESPACE_IN_PROVIDER_ID.on(
            key, f"Its providerID {provider_id} contains the namespace that you are renaming."
        )


def _host_links(host: Obj) -> Iterator[Link]:
    key = key_of(host)
    for kind in _SAME_NAME_CHILDREN:
        yield Link(Key(GROUP, kind, key.namespace, key.name), Relation.HOLDS, "its name", True)
    # Up to CAPM3 1.13, only this label says for whom a released host is reserved.
    prefix, _, name = meta.labels(host).get(_NODE_REUSE, "").partition("-")
    if prefix in _REUSERS and not paths.get(host, "spec.consumerRef"):
        reuser = Key(*_REUSERS[prefix], key.namespace, name)
        yield Link(reuser, Relation.JOINS, f"the label {_NODE_REUSE}", optional=True)


def _check_claim(claim: Obj, _: Fleet) -> Iterator[Finding]:
    if not paths.get(claim, "status.address.name"):
        yield CLAIM_WITHOUT_ADDRESS.on(key_of(claim), "It has no IP address yet.")


def _claimed_by_machine(host: Obj) -> bool:
    """CAPM3 clears block-move on its machines' hosts only; a released host can keep it forever."""
    return any(link.to.group_kind == MACHINE for link in _CONSUMER.links(host))


def _template_pools(template: Obj) -> Iterator[Link]:
    """Pools are named in a dozen places, whose spelling differs between versions."""
    namespace = key_of(template).namespace
    spec = template.get("spec") or {}
    for at, value in paths.leaves(spec):
        if not (value and isinstance(value, str)):
            continue
        field = str(at[-1])
        if field in ("ipAddressFromIPPool", "fromIPPool", "dnsFromIPPool"):
            yield Link(Key(*POOL, namespace, value), Relation.USES, paths.show(("spec", *at)))
        elif field == "name" and _is_pool_reference(at[:-1]):
            reference = paths.get(spec, at[:-1])
            kind = (reference.get("apiGroup") or POOL.group, reference.get("kind") or POOL.kind)
            yield Link(Key(*kind, namespace, value), Relation.USES, paths.show(("spec", *at)))


def _is_pool_reference(at: paths.FieldPath) -> bool:
    field = next((part for part in reversed(at) if isinstance(part, str)), "")
    return field == "fromPoolRef" or field.endswith(("FromPool", "FromIPPool"))


def _pool_control(pool: Obj) -> Control:
    """Without a cluster name, a paused pool still answers every claim."""
    return Control.OWN_PAUSE if paths.get(pool, "spec.clusterName") else Control.UNSTOPPABLE


def _data_secrets(parent: str, *, optional: bool = False) -> tuple[Ref, ...]:
    return tuple(Ref(f"{parent}.{field}", SECRET, optional=optional) for field in _DATA_SECRETS)


def _image_urls(parent: str) -> tuple[str, ...]:
    return f"{parent}.image.url", f"{parent}.image.checksum"


def _conditions(*types: str) -> tuple[tuple[str, str], ...]:
    """In each list where v1beta1 or v1beta2 keeps conditions."""
    parents = ("status", "status.v1beta2", "status.deprecated.v1beta1")
    return tuple((f"{parent}.conditions", name) for parent in parents for name in types)


# Stamped by every reconcile, though nothing else has changed.
_HEARTBEAT = ("status.lastUpdated",)
_DETACH = Detach(
    "baremetalhost.metal3.io/detached",
    "Ironic",
    is_known=lambda host: _state(host) not in ("", "unmanaged"),
    is_possible=lambda host: _state(host) in (*_DEPLOYED_STATES, *_FREE_STATES),
    is_reported=lambda host: bool(paths.get(host, "status.operationalStatus") == "detached"),
)
_CREDENTIALS = ("status.goodCredentials", "status.triedCredentials")

PROVIDER = Provider(
    name="metal3",
    kinds={
        HOST: Kind(
            control=Control.OWN_PAUSE,
            pause=Pause.annotation(HOST_PAUSE, borrowed=(CAPM3_PAUSE,)),
            anchor=Anchor.HOST,
            refs=(
                _CONSUMER,
                Ref("spec.bmc.credentialsName", SECRET),
                Ref("spec.preprovisioningNetworkDataName", SECRET),
                Ref("spec.image.ociAuthSecretName", SECRET),
                Ref(
                    "spec.networkInterfaces[].hostNetworkAttachment",
                    GroupKind(GROUP, "HostNetworkAttachment"),
                    first=True,
                ),
                *_data_secrets("spec"),
                *(mentions(f"{at}.credentials") for at in _CREDENTIALS),
            ),
            links=_host_links,
            check=_check_host,
            clears_blocks=_claimed_by_machine,
            unhealthy=_host_unhealthy,
            health_probe=_REGISTERED,
            saved_status=(HOST_STATUS, _STATE),
            detach=_DETACH,
            # Ironic adopts a host after its credentials have passed, and is asked every 10 s.
            settling=Settling(25, "status.lastUpdated"),
            controller=Controller(
                "baremetal-operator", "baremetal-operator", "baremetal-operator-controller-manager"
            ),
            image_urls=_image_urls("spec"),
            is_idle=lambda host: _state(host) not in _DEPLOYED_STATES,
            stored_versions=tuple(
                StoredVersion(f"{at}.credentialsVersion", Ref(f"{at}.credentials", SECRET))
                for at in _CREDENTIALS
            ),
            secret_fields=("status.errorMessage",),
        ),
        MACHINE: Kind(
            refs=(
                holds("metadata.annotations[metal3.io/BareMetalHost]", HOST),
                Ref("spec.dataTemplate", DATA_TEMPLATE),
                Ref("status.renderedData", DATA, optional=True),
                *_data_secrets("spec"),
                *_data_secrets("status", optional=True),
            ),
            check=_check_machine,
            controller_fields=_HEARTBEAT,
            # A paused machine is reported as not associated, and so as not ready.
            controller_conditions=_conditions("AssociateBareMetalHost", "AssociateBMH", "Ready"),
            controller=Controller(
                "CAPM3", "controller-leader-election-capm3", "capm3-controller-manager"
            ),
            image_urls=_image_urls("spec"),
        ),
        GroupKind(INFRASTRUCTURE, "Metal3Cluster"): Kind(
            # Its controller watches only for a Cluster being unpaused.
            reports_pause=False,
            controller_fields=_HEARTBEAT,
            controller_conditions=_conditions("Ready"),
        ),
        GroupKind(INFRASTRUCTURE, "Metal3MachineTemplate"): Kind(
            control=Control.OWN_PAUSE,
            pause=OWN_PAUSE,
            refs=(
                Ref("spec.template.spec.dataTemplate", DATA_TEMPLATE),
                *_data_secrets("spec.template.spec"),
            ),
            image_urls=_image_urls("spec.template.spec"),
        ),
        DATA_TEMPLATE: Kind(
            control=Control.OWN_PAUSE,
            pause=OWN_PAUSE,
            allocator=True,
            refs=(joins("spec.clusterName", CLUSTER),),
            links=_template_pools,
            controller_fields=_HEARTBEAT,
            gains_owners=True,
        ),
        DATA_CLAIM: Kind(
            refs=(Ref("spec.template", DATA_TEMPLATE), holds("status.renderedData", DATA))
        ),
        DATA: Kind(
            refs=(
                Ref("spec.template", DATA_TEMPLATE),
                joins("spec.claim", DATA_CLAIM),
                *_data_secrets("spec", optional=True),
            )
        ),
        POOL: Kind(
            control_of=_pool_control,
            pause=OWN_PAUSE,
            allocator=True,
            refs=(joins("spec.clusterName", CLUSTER),),
            gains_owners=True,
            controller_fields=_HEARTBEAT,
        ),
        IP_CLAIM: Kind(
            check=_check_claim,
            refs=(Ref("spec.pool", POOL), _ADDRESS),
            answer=_ADDRESS,
        ),
        GroupKind(IPAM, "IPAddress"): Kind(
            refs=(
                Ref("spec.pool", POOL),
                joins("spec.claim", IP_CLAIM),
                # A pool takes all its addresses along, and each needs its claim.
                Ref("spec.claim", IP_CLAIM, optional=True),
            )
        ),
    },
    checks=(
        HOST_TRANSIENT,
        HOST_ERROR,
        HOST_CHANGE_PENDING,
        HOST_CONSUMER_STAYS,
        LIVE_ISO_HOST,
        MACHINE_WITHOUT_PROVIDER_ID,
        NAMESPACE_IN_PROVIDER_ID,
    ),
    image_ports=(6180,),
    controller_finalizers=(f"*{GROUP}", f"*{GROUP}/*"),
    controller_labels=("environment.metal3.io",),
    controller_managers=("baremetal-operator*", "ip-address-manager", "capm3*"),
)
