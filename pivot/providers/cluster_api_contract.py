"""Cluster API providers that no table lists, and the IPAM contract."""

import re
from collections.abc import Iterator
from dataclasses import replace

from pivot.objects import paths
from pivot.objects.findings import Check, Finding
from pivot.objects.keys import GroupKind, Obj, key_of
from pivot.providers import conventions
from pivot.providers.cluster_api import CLUSTER, CORE, INFRASTRUCTURE, IPAM, OWN_PAUSE
from pivot.providers.model import Control, Fleet, Kind, Provider
from pivot.providers.pause import Pause
from pivot.providers.references import Link, Ref, holds, joins

CLAIM = GroupKind(IPAM, "IPAddressClaim")
ADDRESS = GroupKind(IPAM, "IPAddress")

# Some vendors keep the role and put their own domain after it.
_PROVIDER_GROUP = re.compile(
    rf"(.+\.)?{re.escape(CORE)}|(infrastructure|bootstrap|controlplane|ipam)\.cluster\..+"
)
# Each tags its cloud resources with a UID, unless this field holds an id that a copy keeps.
_TAGS_BY_UID = {
    "DOCluster": None,
    "OscCluster": "metadata.labels[outscale.com/clusterUID]",
    "OCICluster": "spec.ociResourceIdentifier",
}
_POOL_REF = Ref("spec.poolRef")

CLAIM_WITHOUT_ADDRESS = Check(
    "claim-without-address",
    "Add --wait 10m to wait until its pool gives it one, or --skip-unready to leave its Cluster "
    "behind.",
    transient=True,
    about="An IP claim has no address.",
)
UID_IN_CLOUD_TAGS = Check(
    "uid-in-cloud-tags",
    "Add --allow uid-in-cloud-tags only if you will put the new UID into the cloud's tags and load "
    "balancer before any machine is replaced.",
    local=True,
    harms_copy=True,
    about="The provider finds cloud resources by a UID that the copy will not have. That is so "
    "for every DOCluster, for an OscCluster without the label `outscale.com/clusterUID`, "
    "and for an OCICluster without `spec.ociResourceIdentifier`. A sync and a snapshot "
    "warn, and a failover without the source holds that Cluster back.",
)


def _pool(obj: Obj) -> Iterator[Link]:
    # A claim that names no Cluster is paused through its pool alone, so that must be there first.
    for link in _POOL_REF.links(obj):
        yield link._replace(first=link.to.group == IPAM)


def _check_claim(claim: Obj, _: Fleet) -> Iterator[Finding]:
    if not paths.get(claim, "status.addressRef.name"):
        yield CLAIM_WITHOUT_ADDRESS.on(key_of(claim), "It has no IP address yet.")


def _check_tags(obj: Obj, _: Fleet) -> Iterator[Finding]:
    stable = _TAGS_BY_UID[obj["kind"]]
    if stable is None:
        yield UID_IN_CLOUD_TAGS.on(
            key_of(obj),
            "Its load balancer selects control planes by a tag that holds the Cluster's UID. "
            "A copy gets a new UID, so new control planes would get no traffic.",
        )
    elif not paths.get(obj, stable):
        yield UID_IN_CLOUD_TAGS.on(
            key_of(obj),
            f"It has no {stable}, so its provider finds cloud resources by a UID. "
            "A copy gets a new UID, so the target would not find them.",
            remedy="Set that field to the UID in the cloud's tags, and run a version of the "
            "provider that reads it.",
        )


# Some providers wake only when a Cluster is unpaused, so their Paused=False would stay for ever.
# One that needs time to stop says so with block-move.
OBJECT = Kind(
    refs=(Ref("spec.identityRef", shared=True),), links=conventions.links, reports_pause=False
)
TEMPLATE = Kind(
    control=Control.INERT,
    refs=(Ref("spec.template.spec.identityRef", shared=True),),
    links=conventions.links,
)
IDENTITY = Kind(
    control=Control.INERT,
    shared=True,
    refs=(Ref("spec.sourceIdentityRef"),),
    links=conventions.links,
    gains_owners=True,
)
_POOL = Kind(
    control=Control.OWN_PAUSE,
    pause=OWN_PAUSE,
    allocator=True,
    links=conventions.links,
    # Its counts follow the addresses as they are created and deleted.
    controller_fields=("status",),
)


def _by_contract(kind: GroupKind) -> Kind | None:
    if not _PROVIDER_GROUP.fullmatch(kind.group):
        return None
    if kind.kind.endswith("Template"):
        return TEMPLATE
    if kind.kind.endswith("Identity"):
        return IDENTITY
    if kind.group.startswith("ipam.") and kind.kind.endswith("Pool"):
        return _POOL
    if kind.group == INFRASTRUCTURE and kind.kind in _TAGS_BY_UID:
        return replace(OBJECT, check=_check_tags)
    return OBJECT


def _pause_alone(kind: GroupKind) -> Pause | None:
    """The contract has every controller honour the annotation as it does its Cluster's pause."""
    return (
        OWN_PAUSE if kind.group == CLUSTER.group or _PROVIDER_GROUP.fullmatch(kind.group) else None
    )


PROVIDER = Provider(
    name="cluster-api-contract",
    kinds={
        CLAIM: Kind(
            refs=(joins("spec.clusterName", CLUSTER), holds("status.addressRef", ADDRESS)),
            links=_pool,
            pool=_POOL_REF,
            check=_check_claim,
        ),
        # A pool takes all its addresses along, and an address is nothing without its claim.
        ADDRESS: Kind(
            refs=(Ref("spec.claimRef", CLAIM, optional=True),), links=_pool, pool=_POOL_REF
        ),
    },
    checks=(CLAIM_WITHOUT_ADDRESS, UID_IN_CLOUD_TAGS),
    fallback=_by_contract,
    pause_alone=_pause_alone,
)
