"""The Proxmox provider (CAPMOX). Its IP pools are in-cluster IPAM's."""

from pivot.objects.keys import GroupKind
from pivot.providers.cluster_api import INFRASTRUCTURE
from pivot.providers.described import requiring
from pivot.providers.model import Provider
from pivot.providers.references import Ref
from pivot.providers.requirements import Requirement
from pivot.providers.tables import secret, with_template

PROVIDER = Provider(
    name="proxmox",
    extensible=True,
    kinds={
        **with_template(GroupKind(INFRASTRUCTURE, "ProxmoxCluster"), secret("spec.credentialsRef")),
        **with_template(
            GroupKind(INFRASTRUCTURE, "ProxmoxMachine"),
            Ref("spec.network.networkDevices[].ipPoolRef[]"),
            # As v1alpha1 has them.
            *(
                Ref(f"spec.network.{device}.{family}PoolRef")
                for device in ("default", "additionalDevices[]")
                for family in ("ipv4", "ipv6")
            ),
            check=requiring(Requirement(field="status.taskRef", unset=True)),
        ),
    },
)
