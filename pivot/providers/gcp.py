"""The Google Cloud provider (CAPG), with GKE."""

from dataclasses import replace

from pivot.objects.keys import GroupKind
from pivot.providers import cluster_api_contract as contract
from pivot.providers.cluster_api import BOOTSTRAP, INFRASTRUCTURE
from pivot.providers.model import Provider
from pivot.providers.tables import by_contract, secret, with_template

_CREDENTIALS = secret("spec.credentialsRef")

PROVIDER = Provider(
    name="gcp",
    extensible=True,
    kinds={
        **with_template(GroupKind(INFRASTRUCTURE, "GCPCluster"), _CREDENTIALS),
        **with_template(GroupKind(INFRASTRUCTURE, "GCPManagedCluster"), _CREDENTIALS),
        **with_template(GroupKind(INFRASTRUCTURE, "GCPMachine")),
        **with_template(GroupKind(INFRASTRUCTURE, "GCPManagedControlPlane")),
        **with_template(GroupKind(INFRASTRUCTURE, "GCPManagedMachinePool")),
        **by_contract(INFRASTRUCTURE, "GCPMachinePool"),
        **by_contract(BOOTSTRAP, "GKEConfigTemplate"),
        # No pause stops its controller, which writes nothing but this status.
        GroupKind(BOOTSTRAP, "GKEConfig"): replace(contract.OBJECT, controller_fields=("status",)),
    },
)
