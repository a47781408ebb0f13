"""The Hetzner provider (CAPH). A bare-metal host keeps its state in `spec.status`."""

from pivot.objects.keys import SECRET, GroupKind
from pivot.providers.cluster_api import INFRASTRUCTURE
from pivot.providers.described import requiring
from pivot.providers.model import Anchor, Control, Kind, Provider
from pivot.providers.references import Ref, holds, joins, mentions
from pivot.providers.requirements import Requirement
from pivot.providers.tables import secret, with_template

HOST = GroupKind(INFRASTRUCTURE, "HetznerBareMetalHost")
MACHINE = GroupKind(INFRASTRUCTURE, "HetznerBareMetalMachine")

_STATE = "spec.status.provisioningState"

PROVIDER = Provider(
    name="hetzner",
    extensible=True,
    kinds={
        **with_template(
            GroupKind(INFRASTRUCTURE, "HetznerCluster"),
            secret("spec.hetznerSecretRef"),
            secret("spec.sshKeys.robotRescueSecretRef"),
        ),
        **with_template(
            MACHINE,
            secret("spec.sshSpec.secretRef"),
            holds(f"metadata.annotations[{INFRASTRUCTURE}/{HOST.kind}]", HOST),
        ),
        **with_template(GroupKind(INFRASTRUCTURE, "HCloudMachine")),
        **with_template(GroupKind(INFRASTRUCTURE, "HCloudRemediation")),
        **with_template(GroupKind(INFRASTRUCTURE, "HetznerBareMetalRemediation")),
        HOST: Kind(
            # Any machine that runs in its namespace may take a spare, and install over it.
            control=Control.UNSTOPPABLE,
            anchor=Anchor.HOST,
            # One in use waits for its Cluster, and a spare only drops its finalizer.
            delete_acts=False,
            refs=(
                joins("spec.consumerRef", MACHINE),
                secret("spec.status.sshSpec.secretRef"),
                Ref("spec.status.userData", SECRET, optional=True),
                # Under another namespace, a key would count as changed.
                mentions("spec.status.sshStatus.*.credentials"),
            ),
            check=requiring(Requirement(field=_STATE, values=("provisioned",), unset=True)),
            secret_fields=(
                "spec.status.installImage.postInstallScript",
                "spec.status.sshStatus.*.credentialsDataHash",
            ),
            # It sums up its conditions at every pass, and marks a spare that is being deleted.
            controller_fields=("spec.status.conditions", "spec.status.v1beta2", _STATE),
            reports_pause=False,
        ),
    },
)
