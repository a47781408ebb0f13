"""What hangs off a Metal3 host: firmware, images, subscriptions, remediations and claims."""

from collections.abc import Iterator

from pivot.objects import meta, paths
from pivot.objects.findings import Check, Finding, Severity
from pivot.objects.keys import SECRET, GroupKind, Obj, key_of
from pivot.providers.cluster_api import INFRASTRUCTURE
from pivot.providers.metal3 import GROUP, HOST, HOST_CHANGE_PENDING, is_free
from pivot.providers.model import Control, Fleet, Kind, Provider, StoredVersion
from pivot.providers.references import Ref, holds, joins, mentions

REMEDIATION_IN_PROGRESS = Check(
    "remediation-in-progress",
    "Add --wait 10m to wait until the remediation ends, or --skip-unready to leave its Cluster "
    "behind.",
    transient=True,
    about="A Metal3Remediation exists.",
)
HOST_CLAIM_NOT_PAUSED = Check(
    "host-claim-not-paused",
    "Run baremetal-operator without -hostclaims in both clusters during the move, and add "
    "--allow host-claim-not-paused.",
    about="A HostClaim would go, and nothing pauses one.",
)
SUBSCRIPTION_REPEATS = Check(
    "subscription-repeats",
    "Stop the target's baremetal-operator during the move, or remove the duplicate subscription "
    "from the BMC afterwards.",
    Severity.WARNING,
    about="The target may subscribe to a BMC's events again. A create cannot carry the status "
    "that records the subscription.",
)


def _check_firmware(firmware: Obj, fleet: Fleet) -> Iterator[Finding]:
    """Only a free host applies a change at once. Any other keeps it for its next reboot or use."""
    key = key_of(firmware)
    host, change = (
        fleet.get(key._replace(kind=HOST.kind)),
        meta.condition(firmware, "ChangeDetected"),
    )
    if not (host and change and is_free(host)):
        return
    generation = firmware["metadata"].get("generation")
    if generation and change.get("observedGeneration", generation) < generation:
        yield HOST_CHANGE_PENDING.on(
            key, "baremetal-operator has not looked at its latest change yet."
        )
    elif change.get("status") == "True" and meta.is_true(firmware, "Valid"):
        yield HOST_CHANGE_PENDING.on(
            key, "Its host is about to be cleaned to apply a firmware change."
        )


def _check_subscription(subscription: Obj, _: Fleet) -> Iterator[Finding]:
    if paths.get(subscription, "status.subscriptionID"):
        yield SUBSCRIPTION_REPEATS.on(
            key_of(subscription),
            "It cannot be paused, so the target may subscribe to the BMC's events a second time.",
        )


def _check_remediation(remediation: Obj, _: Fleet) -> Iterator[Finding]:
    yield REMEDIATION_IN_PROGRESS.on(
        key_of(remediation),
        "It keeps its host powered off under its own UID. "
        "A copy gets a new UID, and could not power the host on again.",
    )


def _check_claim(claim: Obj, _: Fleet) -> Iterator[Finding]:
    yield HOST_CLAIM_NOT_PAUSED.on(
        key_of(claim),
        "It cannot be paused, so its copy could claim another host before pivot restores its "
        "status.",
    )


PROVIDER = Provider(
    name="metal3-parts",
    kinds={
        GroupKind(GROUP, "HardwareData"): Kind(control=Control.INERT),
        GroupKind(GROUP, "HostUpdatePolicy"): Kind(control=Control.INERT, gains_owners=True),
        GroupKind(GROUP, "HostFirmwareSettings"): Kind(
            refs=(Ref("status.schema", GroupKind(GROUP, "FirmwareSchema")),),
            check=_check_firmware,
            secret_fields=("spec.settings", "status.settings"),
        ),
        GroupKind(GROUP, "FirmwareSchema"): Kind(control=Control.INERT, gains_owners=True),
        GroupKind(GROUP, "HostFirmwareComponents"): Kind(check=_check_firmware),
        GroupKind(GROUP, "DataImage"): Kind(),
        GroupKind(GROUP, "HostNetworkAttachment"): Kind(control=Control.INERT),
        GroupKind(GROUP, "PreprovisioningImage"): Kind(
            control=Control.UNSTOPPABLE,
            refs=(Ref("spec.networkDataName", SECRET),),
            stored_versions=(
                StoredVersion("status.networkData.version", Ref("status.networkData", SECRET)),
            ),
            controller_fields=("status",),
        ),
        GroupKind(GROUP, "BMCEventSubscription"): Kind(
            control=Control.UNSTOPPABLE,
            refs=(joins("spec.hostName", HOST), Ref("spec.httpHeadersRef", SECRET)),
            check=_check_subscription,
            secret_fields=("spec.context",),
            controller_fields=("status",),
        ),
        GroupKind(GROUP, "HostClaim"): Kind(
            control=Control.UNSTOPPABLE,
            refs=(
                holds("status.bareMetalHost", HOST),
                mentions("status.hardwareData"),
                joins("spec.consumerRef"),
                Ref("spec.image.ociAuthSecretName", SECRET),
                *(Ref(f"spec.{name}Data", SECRET) for name in ("user", "meta", "network")),
            ),
            check=_check_claim,
        ),
        GroupKind(GROUP, "HostDeployPolicy"): Kind(control=Control.INERT, root=True, shared=True),
        GroupKind(INFRASTRUCTURE, "Metal3Remediation"): Kind(
            control=Control.UNSTOPPABLE, check=_check_remediation
        ),
    },
    checks=(REMEDIATION_IN_PROGRESS, HOST_CLAIM_NOT_PAUSED, SUBSCRIPTION_REPEATS),
)
