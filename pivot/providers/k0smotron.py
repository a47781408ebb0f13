"""k0smotron: k0s on machines, which moves, and hosted control planes, which cannot."""

from dataclasses import replace

from pivot.objects.keys import GroupKind
from pivot.providers.cluster_api import BOOTSTRAP, CONTROL_PLANE, INFRASTRUCTURE
from pivot.providers.described import refusing
from pivot.providers.model import Anchor, Control, Kind, Provider
from pivot.providers.references import Ref, joins
from pivot.providers.tables import BOOTSTRAP_DATA, UNSTOPPABLE, config_map, secret, with_template

K0SMOTRON = "k0smotron.io"
MACHINE = GroupKind(INFRASTRUCTURE, "RemoteMachine")

_REFUSE = refusing(
    "k0smotron runs this control plane as pods, with its data in volumes or a database. Neither "
    "the data nor the address that its nodes use would move with the objects."
)


def _config(kind: GroupKind, spec: str, *refs: Ref) -> dict[GroupKind, Kind]:
    sources = (f"{spec}.files[].contentFrom", f"{spec}.provisioner.customUserDataRef")
    commands = ("preK0sCommands", "postK0sCommands", "preStartCommands", "postStartCommands")
    return with_template(
        kind,
        *(secret(f"{at}.secretRef") for at in sources),
        *(config_map(f"{at}.configMapRef") for at in sources),
        *refs,
        secret_fields=tuple(f"{spec}.{field}" for field in ("files[].content", "k0s", *commands)),
    )


PROVIDER = Provider(
    name="k0smotron",
    extensible=True,
    kinds={
        **_config(GroupKind(BOOTSTRAP, "K0sWorkerConfig"), "spec", BOOTSTRAP_DATA),
        **_config(GroupKind(BOOTSTRAP, "K0sControllerConfig"), "spec", BOOTSTRAP_DATA),
        **_config(
            GroupKind(CONTROL_PLANE, "K0sControlPlane"),
            "spec.k0sConfigSpec",
            Ref("spec.machineTemplate.infrastructureRef"),
        ),
        **with_template(GroupKind(INFRASTRUCTURE, "RemoteCluster")),
        **with_template(MACHINE, secret("spec.sshKeyRef")),
        # It has no controller, but any RemoteMachine that runs may reserve one that looks free.
        GroupKind(INFRASTRUCTURE, "PooledRemoteMachine"): Kind(
            control=Control.UNSTOPPABLE,
            anchor=Anchor.HOST,
            refs=(joins("status.machineRef", MACHINE), secret("spec.machine.sshKeyRef")),
        ),
        **with_template(GroupKind(CONTROL_PLANE, "K0smotronControlPlane"), check=_REFUSE),
        GroupKind(K0SMOTRON, "Cluster"): replace(UNSTOPPABLE, check=_REFUSE),
        GroupKind(K0SMOTRON, "JoinTokenRequest"): replace(
            UNSTOPPABLE,
            check=refusing(
                "It belongs to a hosted control plane. A copy would issue another token, and "
                "deleting the original could revoke this one."
            ),
        ),
    },
    controller_finalizers=(f"*{K0SMOTRON}/finalizer",),
)
