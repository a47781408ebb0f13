"""The vSphere provider (CAPV), other than in supervisor mode."""

from dataclasses import replace

from pivot.objects.keys import SECRET, GroupKind
from pivot.providers import cluster_api_contract as contract
from pivot.providers.cluster_api import INFRASTRUCTURE, OWN_PAUSE
from pivot.providers.described import requiring
from pivot.providers.model import Control, Kind, Provider
from pivot.providers.references import Ref, Selects
from pivot.providers.requirements import Requirement
from pivot.providers.tables import with_template

ZONE = GroupKind(INFRASTRUCTURE, "VSphereDeploymentZone")
DOMAIN = GroupKind(INFRASTRUCTURE, "VSphereFailureDomain")

_POOLS = Ref("spec.network.devices[].addressesFromPools[]")
# Deleting one that runs deletes its Secret or its failure domain, so each copy is paused.
_GLOBAL = Kind(control=Control.OWN_PAUSE, pause=OWN_PAUSE, shared=True)

PROVIDER = Provider(
    name="vsphere",
    extensible=True,
    kinds={
        **with_template(
            GroupKind(INFRASTRUCTURE, "VSphereCluster"),
            Ref("spec.identityRef", shared=True),
            selects=(Selects("spec.failureDomainSelector", ZONE, same="spec.server"),),
        ),
        **with_template(
            GroupKind(INFRASTRUCTURE, "VSphereMachine"),
            _POOLS,
            Ref("spec.failureDomain", ZONE, optional=True),
        ),
        GroupKind(INFRASTRUCTURE, "VSphereVM"): replace(
            contract.OBJECT,
            refs=(_POOLS, Ref("spec.bootstrapRef", SECRET, optional=True)),
            # Without the BIOS UUID it looks for the VM by its own UID, and a copy has a new one.
            check=requiring(
                Requirement(field="spec.biosUUID"), Requirement(field="status.taskRef", unset=True)
            ),
        ),
        GroupKind(INFRASTRUCTURE, "VSphereClusterIdentity"): replace(
            _GLOBAL, refs=(Ref("spec.secretName", SECRET, shared=True, namespace="capv-system"),)
        ),
        ZONE: replace(_GLOBAL, refs=(Ref("spec.failureDomain", DOMAIN),)),
        DOMAIN: Kind(control=Control.INERT, shared=True, gains_owners=True),
    },
)
