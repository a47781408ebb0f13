"""Cluster API providers that no table lists, and the IPAM contract."""

import re
from collections.abc import Iterator
from dataclasses import replace

from pivot.objects import paths
from pivot.objects.findings import Check, Finding, Severity
from pivot.objects.keys import SECRET, GroupKind, Obj, key_of
from pivot.providers.cluster_api import CLUSTER, CORE, INFRASTRUCTURE, IPAM, OWN_PAUSE
from pivot.providers.model import Control, Fleet, Kind, Provider
from pivot.providers.references import Link, Ref, holds, joins

CLAIM = GroupKind(IPAM, "IPAddressClaim")
ADDRESS = GroupKind(IPAM, "IPAddress")

# Some vendors keep the role and put their own domain after it.
_PROVIDER_GROUP = re.compile(
    rf"(.+\.)?{re.escape(CORE)}|(infrastructure|bootstrap|controlplane|ipam)\.cluster\..+"
)
_NAMES_A_SECRET = re.compile(r"(secret|.+Secret)(Ref|Name)|credentialsRef")
# Each is reported to tag its cloud resources with the Cluster's UID.
_TAGS_BY_UID = ("DOCluster", "OscCluster", "OCICluster")

CLAIM_WITHOUT_ADDRESS = Check(
    "claim-without-address",
    "Add --wait 10m to wait until its pool gives it one, or --skip-unready to leave its Cluster "
    "behind.",
    transient=True,
)
POOL_NOT_KNOWN = Check(
    "pool-not-known",
    "Write a provider file that gives the pool's kind `allocator: "
    "true` and its pause, and pass it with --provider-file.",
    Severity.WARNING,
)
UID_IN_CLOUD_TAGS = Check(
    "uid-in-cloud-tags",
    "After the move, check the cloud resources' tags and the load balancer before you replace a "
    "machine.",
    Severity.WARNING,
)


def _secrets(obj: Obj) -> Iterator[Link]:
    """Credentials have no field in the contract, but providers name theirs alike."""
    for at in dict.fromkeys(_secret_fields(obj.get("spec"), ("spec",))):
        yield from Ref(paths.show(at), SECRET, optional=True, shared=True).links(obj)


def _secret_fields(value: object, at: paths.FieldPath) -> Iterator[paths.FieldPath]:
    if isinstance(value, list):
        for item in value:
            yield from _secret_fields(item, (*at, paths.EVERY))
    elif isinstance(value, dict):
        for field, item in value.items():
            if not field.isidentifier():
                continue
            if _NAMES_A_SECRET.fullmatch(field):
                yield (*at, field)
            else:
                yield from _secret_fields(item, (*at, field))


def _pool(obj: Obj) -> Iterator[Link]:
    # A claim that names no Cluster is paused through its pool alone, so that must be there first.
    for link in Ref("spec.poolRef").links(obj):
        yield link._replace(first=link.to.group == IPAM)


def _check_claim(claim: Obj, fleet: Fleet) -> Iterator[Finding]:
    key = key_of(claim)
    if not paths.get(claim, "status.addressRef.name"):
        yield CLAIM_WITHOUT_ADDRESS.on(key, "It has no IP address yet.")
    for link in _pool(claim):
        if fleet.goes(link.to) and not fleet.rule(link.to).allocator:
            yield POOL_NOT_KNOWN.on(
                None,
                f"pivot does not know how to pause {link.to}, so it could hand out addresses in "
                "both clusters.",
            )


def _warn_of_tags(obj: Obj, _: Fleet) -> Iterator[Finding]:
    yield UID_IN_CLOUD_TAGS.on(
        key_of(obj),
        "Its provider may find cloud resources by the Cluster's UID, and the copy gets a new UID.",
    )


# Some providers wake only when a Cluster is unpaused, so their Paused=False would stay for ever.
# One that needs time to stop says so with block-move.
OBJECT = Kind(refs=(Ref("spec.identityRef", shared=True),), links=_secrets, reports_pause=False)
TEMPLATE = Kind(
    control=Control.INERT,
    refs=(Ref("spec.template.spec.identityRef", shared=True),),
    links=_secrets,
)
IDENTITY = Kind(
    control=Control.INERT,
    shared=True,
    refs=(Ref("spec.sourceIdentityRef"),),
    links=_secrets,
    gains_owners=True,
)
_POOL = Kind(
    control=Control.OWN_PAUSE,
    pause=OWN_PAUSE,
    allocator=True,
    links=_secrets,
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
        return replace(OBJECT, check=_warn_of_tags)
    return OBJECT


PROVIDER = Provider(
    name="cluster-api-contract",
    kinds={
        CLAIM: Kind(
            refs=(joins("spec.clusterName", CLUSTER), holds("status.addressRef", ADDRESS)),
            links=_pool,
            check=_check_claim,
        ),
        # A pool takes all its addresses along, and an address is nothing without its claim.
        ADDRESS: Kind(refs=(Ref("spec.claimRef", CLAIM, optional=True),), links=_pool),
    },
    checks=(CLAIM_WITHOUT_ADDRESS, POOL_NOT_KNOWN, UID_IN_CLOUD_TAGS),
    fallback=_by_contract,
)
