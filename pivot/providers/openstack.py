"""OpenStack: its Cluster API provider (CAPO), and the OpenStack Resource Controller (ORC).

ORC has no pause. It knows a resource by `status.id`, which no create can carry.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

from pivot.objects import meta, paths
from pivot.objects.findings import Check, Finding
from pivot.objects.keys import SECRET, GroupKind, Key, Obj, key_of
from pivot.providers import cluster_api_contract as contract
from pivot.providers.cluster_api import CLUSTER_NAME, INFRASTRUCTURE
from pivot.providers.described import requiring
from pivot.providers.model import Control, Fleet, Kind, Provider
from pivot.providers.references import Link, Ref, Relation
from pivot.providers.requirements import Requirement
from pivot.providers.tables import UNSTOPPABLE, secret, with_template

ORC = "openstack.k-orc.cloud"
IMAGE = GroupKind(ORC, "Image")
IDENTITY = GroupKind(INFRASTRUCTURE, "OpenStackClusterIdentity")
POOL = GroupKind(INFRASTRUCTURE, "OpenStackFloatingIPPool")

# ORC names a reference after its kind, with or without a word in front.
_ORC_REFERENCE = re.compile(r"(?:floating|default|differentHost|sameHost)?(\w+?)Refs?")
_ORC_KINDS = {"keypair": "KeyPair"}
_ORC_SECRETS = (
    "spec.cloudCredentialsRef.secretName",
    "spec.resource.userData.secretRef",
    "spec.resource.secretRef",
    "spec.resource.passwordRef",
)
_HAS_ID = requiring(Requirement(field="status.id"))

MAY_BE_CREATED_AGAIN = Check(
    "may-be-created-again",
    "Leave it on the source. Or make sure that exactly one resource in OpenStack matches its spec, "
    "then add --allow may-be-created-again.",
    about="A managed ORC object other than an Image would go. ORC knows a resource by "
    "`status.id`, and sees a copy before its status is restored. It finds an Image again by "
    "its name, so that must be unique.",
)
STILL_IN_USE = Check(
    "still-in-use",
    "Add --include KIND/NAME to move that object too, or delete it first.",
    about="An ORC object or a floating IP pool would go, and an ORC object or a claim that stays "
    "needs it.",
)


def _identity(spec: str) -> tuple[Ref, ...]:
    path = f"{spec}.identityRef"
    return (
        replace(secret(path), when=Requirement(field="type", values=("Secret",), unset=True)),
        Ref(path, IDENTITY, when=Requirement(field="type", values=("ClusterIdentity",))),
    )


def _server(spec: str) -> tuple[Ref, ...]:
    return (
        *_identity(spec),
        Ref(f"{spec}.floatingIPPoolRef", POOL),
        Ref(f"{spec}.image.imageRef", IMAGE),
    )


def _server_control(server: Obj) -> Control:
    """Its controller looks for a pause only once the label has led it to a Cluster."""
    return Control.THROUGH_ANCHOR if meta.labels(server).get(CLUSTER_NAME) else Control.UNSTOPPABLE


def _is_managed(resource: Obj) -> bool:
    """An unmanaged one only reads from OpenStack."""
    return bool(paths.get(resource, "spec.managementPolicy") != "unmanaged")


def _resource_links(resource: Obj) -> Iterator[Link]:
    for at, name in paths.leaves(resource.get("spec"), ("spec",)):
        field = next(part for part in reversed(at) if isinstance(part, str))
        match, via = _ORC_REFERENCE.fullmatch(field), paths.show(at)
        if match and isinstance(name, str) and via not in _ORC_SECRETS:
            kind = _ORC_KINDS.get(match[1], match[1][0].upper() + match[1][1:])
            yield Link(Key(ORC, kind, key_of(resource).namespace, name), Relation.USES, via)


def _check_resource(resource: Obj, fleet: Fleet) -> Iterator[Finding]:
    key = key_of(resource)
    if _is_managed(resource) and key.group_kind == IMAGE:
        # The target finds an image again by its name.
        yield from _HAS_ID(resource, fleet)
    elif _is_managed(resource):
        yield MAY_BE_CREATED_AGAIN.on(
            key,
            "The target's ORC sees the copy before its ID is restored, and creates another "
            "resource unless it finds a match.",
        )


def _review_the_rest(fleet: Fleet) -> Iterator[Finding]:
    """Claims and ORC objects may belong to no Cluster, and then nothing keeps what they use."""
    for key in fleet.left_behind():
        user = fleet.get(key) if key.group == ORC or key.group_kind == contract.CLAIM else None
        for link in (*_resource_links(user), *Ref("spec.poolRef").links(user)) if user else ():
            if (link.to.group == ORC or link.to.group_kind == POOL) and fleet.goes(link.to):
                yield STILL_IN_USE.on(link.to, f"{key} stays on the source, and needs it.")


_RESOURCE = Kind(
    control=Control.UNSTOPPABLE,
    control_of=lambda obj: Control.UNSTOPPABLE if _is_managed(obj) else Control.INERT,
    refs=tuple(map(secret, _ORC_SECRETS)),
    links=_resource_links,
    check=_check_resource,
    controller_fields=("status.conditions", "status.resource", "status.lastSyncTime"),
    reports_pause=False,
)

PROVIDER = Provider(
    name="openstack",
    extensible=True,
    kinds={
        **with_template(
            GroupKind(INFRASTRUCTURE, "OpenStackCluster"),
            *_identity("spec"),
            *_server("spec.bastion.spec"),
        ),
        **with_template(GroupKind(INFRASTRUCTURE, "OpenStackMachine"), *_server("spec")),
        GroupKind(INFRASTRUCTURE, "OpenStackServer"): replace(
            contract.OBJECT,
            control_of=_server_control,
            refs=(*_server("spec"), Ref("spec.userDataRef", SECRET)),
            # It signs in to OpenStack before it looks for a pause.
            controller_conditions=(("status.conditions", "OpenStackAuthenticationSucceeded"),),
        ),
        IDENTITY: replace(contract.IDENTITY, refs=(secret("spec.secretRef"),)),
        # It gives a new address to any claim that lacks one, and frees those that are deleted.
        POOL: replace(
            UNSTOPPABLE,
            allocator=True,
            last=True,
            refs=_identity("spec"),
            controller_fields=("status",),
        ),
    },
    checks=(MAY_BE_CREATED_AGAIN, STILL_IN_USE),
    review=_review_the_rest,
    fallback=lambda kind: _RESOURCE if kind.group == ORC else None,
    controller_finalizers=(f"{ORC}/*",),
)
