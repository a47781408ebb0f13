"""Azure: its Cluster API provider (CAPZ), and the Azure Service Operator (ASO) that it drives.

Deleting an ASO object deletes the cloud resource, unless its reconcile policy forbids that.
"""

from collections.abc import Iterator
from dataclasses import replace

from pivot.objects import managers, marks, meta, paths
from pivot.objects.findings import Check, Finding, Severity
from pivot.objects.keys import CONFIG_MAP, NAMESPACE, SECRET, GroupKind, Key, Obj, group_of, key_of
from pivot.providers import cluster_api_contract as contract
from pivot.providers.cluster_api import CLUSTER, INFRASTRUCTURE
from pivot.providers.model import Control, Fleet, Kind, Provider
from pivot.providers.pause import Pause
from pivot.providers.references import Link, Ref, Relation
from pivot.providers.scene import SOURCE, TARGET, Scene
from pivot.wording import shortened

ASO = "serviceoperator.azure.com"
POLICY = f"{ASO}/reconcile-policy"
SKIP = "skip"
# CAPZ keeps the user's policy here while a Cluster is paused, and puts it back afterwards.
STORED_POLICY = "sigs.k8s.io/cluster-api-provider-azure-pre-pause-reconcile-policy"
LEGACY_LABEL = "sigs.k8s.io_cluster-api-provider-azure_owned"
IDENTITY = GroupKind(INFRASTRUCTURE, "AzureClusterIdentity")

_POLICY_PATH = ("metadata", "annotations", POLICY)
_STORED_PATH = ("metadata", "annotations", STORED_POLICY)
_CREDENTIAL = Ref(f"metadata.annotations[{ASO}/credential-from]", SECRET, shared=True)
_NAMESPACE_CREDENTIAL = "aso-credential"
_MANAGE = "manage"
_MOST_NAMED = 10

OPERATION_IN_PROGRESS = Check(
    "azure-operation-in-progress",
    "Add --wait 10m to wait until the operation ends, or --skip-unready to leave its Cluster "
    "behind.",
    transient=True,
    about="CAPZ or ASO is waiting for Azure.",
)
RESOURCES_STAY = Check(
    "azure-resources-stay",
    "To move one of them too, add --include KIND/NAME.",
    Severity.WARNING,
    about="ASO resources belong to no cluster.",
)
OWNER_LEAVES = Check(
    "azure-owner-leaves",
    f"Add --include KIND/NAME to move it too, or annotate it with {POLICY}={SKIP}.",
    overridable=False,
    about="An ASO resource stays, is not at `skip`, and has an owner that goes.",
)
POLICY_BLOCKS_PAUSE = Check(
    "azure-policy-blocks-pause",
    "Remove the reconcile-policy annotation from spec.resources. "
    "To go on without CAPZ confirming the pause, add --allow azure-policy-blocks-pause.",
    about="An entry of `spec.resources` has a policy that keeps CAPZ from pausing.",
)
POLICY_DIFFERS = Check(
    "azure-policy-differs",
    f"Give the target's namespace the same annotation {POLICY} as the source's, or put that "
    "annotation on the resource. If the target's policy is right, add --allow "
    "azure-policy-differs.",
    local=True,
    harms_copy=True,
    about="An ASO resource takes its reconcile policy from its Namespace, and the target's gives "
    "another, or the source's is not known. One that was at `skip` could become managed, "
    "and a later delete would remove it from Azure. With no annotation pivot assumes "
    "`manage`, since it does not read ASO's own default. A sync and a snapshot warn, and a "
    "failover without the source holds that Cluster back.",
)
IDENTITY_IS_EXTERNAL = Check(
    "azure-identity-external",
    "Make sure that the target's CAPZ and ASO can use this identity.",
    Severity.WARNING,
    about="An identity's credential is in no Secret.",
)
NAMESPACE_NOT_ALLOWED = Check(
    "azure-namespace-not-allowed",
    "Add the new namespace to the identity's spec.allowedNamespaces.list, either on the source "
    "or with --patch.",
    about="An identity does not list the renamed namespace.",
)


class _Skip(Pause):
    """`skip`, written together with CAPZ's record of the user's policy.

    CAPZ records whatever policy it finds when a Cluster pauses, unless a record is there. So
    pivot's `skip` is never recorded as the user's, in either cluster and in any order. A `skip`
    that CAPZ alone has set belongs to a pause that is not pivot's: it is carried with its record.
    """

    def applied(self, obj: Obj, run: str) -> Obj:
        if self.is_paused(obj):
            return obj
        # A record beside another policy is one that CAPZ has yet to put back, and it stands.
        users = meta.annotations(self.without_pause(obj))
        stored = users.get(STORED_POLICY, users.get(POLICY, ""))
        return paths.put(super().applied(obj, run), _STORED_PATH, stored)

    def without_pause(self, obj: Obj) -> Obj:
        mark, present = marks.pause_mark(obj), meta.annotations(obj)
        policy, stored = present.get(POLICY), present.get(STORED_POLICY)
        if mark is None:
            return _without_record(obj) if policy == stored == SKIP else obj
        # CAPZ may have put the policy back, where it writes "" for none, and paused it anew.
        users = (stored if policy == SKIP and stored is not None else policy) or None
        obj = _without_record(obj)
        if users == (mark.was or None) or (policy == SKIP and stored is None):
            return super().without_pause(paths.put(obj, _POLICY_PATH, SKIP))
        obj = super().without_pause(obj)
        return paths.put(obj, _POLICY_PATH, users) if users else self.removed(obj)

    def removed(self, obj: Obj) -> Obj:
        return super().removed(_without_record(obj))


def _without_record(obj: Obj) -> Obj:
    entries = managers.revoked(managers.entries(obj), _STORED_PATH)
    return meta.with_metadata(meta.without_annotations(obj, [STORED_POLICY]), managedFields=entries)


def _in_aso_group(group: str) -> bool:
    return group.endswith(".azure.com")


def _resource_links(resource: Obj) -> Iterator[Link]:
    namespace = key_of(resource).namespace
    if name := meta.labels(resource).get(LEGACY_LABEL):
        cluster = Key(*CLUSTER, namespace, name)
        yield Link(cluster, Relation.JOINS, f"the label {LEGACY_LABEL}", optional=True)
    if not any(_CREDENTIAL.links(resource)):
        default = Key(*SECRET, namespace, _NAMESPACE_CREDENTIAL)
        yield Link(default, Relation.USES, "its namespace", optional=True, shared=True)
    # An input is a map of `name` and `key`. What operatorSpec names is output, and owned.
    spec = resource.get("spec") or {}
    for at, _ in paths.leaves(spec):
        parent = paths.get(spec, at[:-1])
        if at[-1:] == ("key",) and at[0] != "operatorSpec" and isinstance(parent.get("name"), str):
            via = paths.show(("spec", *at[:-1]))
            kind = CONFIG_MAP if "FromConfig" in via else SECRET
            to = Key(*kind, namespace, parent["name"])
            yield Link(to, Relation.USES, via, optional=True, shared=True)


def _check_resource(resource: Obj, _: Fleet) -> Iterator[Finding]:
    ready = meta.condition(resource, "Ready") or {}
    if ready.get("status") != "True" and ready.get("reason") in ("Reconciling", "Deleting"):
        yield OPERATION_IN_PROGRESS.on(
            key_of(resource), f"Azure Service Operator (ASO) reports it as {ready['reason']}."
        )
    elif meta.annotations(resource).get(f"{ASO}/poller-resume-token"):
        yield OPERATION_IN_PROGRESS.on(
            key_of(resource),
            "Azure Service Operator (ASO) is waiting for Azure to finish an operation on it.",
        )


def _review_the_rest(fleet: Fleet) -> Iterator[Finding]:
    """Reports the ASO resources that belong to no cluster, and guards those under one that goes."""
    brought = []
    for key in fleet.left_behind():
        resource = fleet.get(key) if _in_aso_group(key.group) else None
        if resource is None or not _is_asos(resource):
            continue
        owners = [
            Key(group_of(ref["apiVersion"]), ref["kind"], key.namespace, ref["name"])
            for ref in meta.owners(resource)
        ]
        # Taking the reference off is not enough: ASO can put it back.
        for owner in filter(fleet.goes, owners):
            if meta.annotations(resource).get(POLICY) != SKIP:
                yield OWNER_LEAVES.on(
                    key,
                    f"It stays on the source, but its owner {owner} moves. "
                    "Deleting the owner from the source could delete this resource in Azure.",
                )
        if LEGACY_LABEL not in meta.labels(resource) and all(
            _in_aso_group(owner.group) for owner in owners
        ):
            brought.append(str(key))
    if brought:
        yield RESOURCES_STAY.on(
            None,
            f"ASO resources that no Cluster owns stay on the source ({len(brought)} in all).",
            *shortened(brought, _MOST_NAMED),
        )


def _inspect_policies(scene: Scene) -> Iterator[Finding]:
    """A resource with no policy of its own has its Namespace's, and a Namespace is never moved."""
    if scene.in_place:
        return
    kinds = (kind for kind in scene.by_kind if _in_aso_group(kind.group))
    for key, resource in scene.of_kind(*kinds).items():
        if not _is_asos(resource):
            continue
        own = meta.annotations(resource)
        if own.get(STORED_POLICY, own.get(POLICY)):
            continue
        name = scene.target_key(key).namespace
        if (after := _inherited(scene, TARGET, name)) is None:
            continue
        before = _inherited(scene, SOURCE, key.namespace)
        if before != after:
            was = f"is {before}" if before else "could not be read"
            risk = " A later delete would remove it from Azure." if after == _MANAGE else ""
            yield POLICY_DIFFERS.on(
                key,
                f"It takes its reconcile policy from its namespace. That policy {was} on the "
                f"source, and is {after} in the target's namespace {name}.{risk}",
            )


def _inherited(scene: Scene, cluster: str, namespace: str) -> str | None:
    found = scene.look(cluster, NAMESPACE, "", namespace) or {}
    return next((meta.annotations(each).get(POLICY) or _MANAGE for each in found.values()), None)


def _is_asos(obj: Obj) -> bool:
    """Other operators have groups under azure.com too."""
    names = (*meta.finalizers(obj), *meta.annotations(obj))
    return "/v1api" in obj["apiVersion"] or any(name.startswith(f"{ASO}/") for name in names)


def _embedded(owner: Obj) -> Iterator[Link]:
    """CAPZ's pause applies these anew without their owner, which takes that reference off."""
    for at, resource in paths.find(owner, "spec.resources[]"):
        group, kind, name = (
            paths.get(resource, f) for f in ("apiVersion", "kind", "metadata.name")
        )
        if all(isinstance(each, str) for each in (group, kind, name)):
            to = Key(group_of(group), kind, key_of(owner).namespace, name)
            yield Link(to, Relation.HOLDS, paths.show(at))


def _can_pause(owner: Obj) -> bool:
    policies = paths.find(owner, f"spec.resources[].metadata.annotations[{POLICY}]")
    return all(policy == SKIP for _, policy in policies)


def _check_capz(obj: Obj, fleet: Fleet) -> Iterator[Finding]:
    key = key_of(obj)
    if paths.get(obj, "status.longRunningOperationStates"):
        yield OPERATION_IN_PROGRESS.on(
            key, "CAPZ is waiting for Azure to finish an operation on it."
        )
    if not _can_pause(obj):
        yield POLICY_BLOCKS_PAUSE.on(
            key,
            "CAPZ cannot pause it, because one of its spec.resources has its own reconcile policy.",
        )
    renamed = fleet.target_key(key).namespace
    for link in Ref("spec.identityRef", IDENTITY).links(obj) if renamed != key.namespace else ():
        allowed = paths.get(fleet.get(link.to), "spec.allowedNamespaces.list", [])
        if key.namespace in allowed and renamed not in allowed:
            yield NAMESPACE_NOT_ALLOWED.on(
                key, f"Its identity {link.to} does not allow the namespace {renamed}."
            )


def _check_identity(identity: Obj, _: Fleet) -> Iterator[Finding]:
    if paths.get(identity, "spec.certPath") or not paths.get(identity, "spec.clientSecret.name"):
        yield IDENTITY_IS_EXTERNAL.on(
            key_of(identity),
            f"Its type is {paths.get(identity, 'spec.type')}. "
            "Its credential is not in a Secret, so pivot cannot move the credential.",
        )


_RESOURCE = Kind(
    control=Control.OWN_PAUSE,
    pause=_Skip(_POLICY_PATH, SKIP),
    refs=(_CREDENTIAL,),
    links=_resource_links,
    # ASO makes a parent the owner of every resource in it, whoever brought that.
    follows_owner=lambda owner: not _in_aso_group(owner.group),
    check=_check_resource,
    uid_fields=(f"metadata.labels[{ASO}/owner-uid]",),
    # Under `skip`, ASO still reads from Azure.
    controller_fields=("status", f"metadata.labels[{ASO}/last-reconciled-version]"),
    gains_owners=True,
)
_CAPZ = replace(
    contract.OBJECT,
    refs=(Ref("spec.identityRef", IDENTITY, first=True),),
    links=_embedded,
    check=_check_capz,
    clears_blocks=_can_pause,
    secret_fields=(
        "spec.vmExtensions[].protectedSettings",
        "spec.template.vmExtensions[].protectedSettings",
        "status.longRunningOperationStates[].data",
    ),
)
_CAPZ_KINDS = (
    *("Cluster", "Machine", "MachinePool", "MachinePoolMachine"),
    *(
        f"{style}{role}"
        for style in ("Managed", "ASOManaged")
        for role in ("Cluster", "ControlPlane", "MachinePool")
    ),
)

PROVIDER = Provider(
    name="azure",
    kinds={
        **{GroupKind(INFRASTRUCTURE, f"Azure{name}"): _CAPZ for name in _CAPZ_KINDS},
        GroupKind(INFRASTRUCTURE, "AzureMachineTemplate"): replace(
            contract.TEMPLATE,
            secret_fields=("spec.template.spec.vmExtensions[].protectedSettings",),
        ),
        IDENTITY: replace(
            contract.IDENTITY, refs=(Ref("spec.clientSecret", SECRET),), check=_check_identity
        ),
    },
    checks=(
        OPERATION_IN_PROGRESS,
        RESOURCES_STAY,
        OWNER_LEAVES,
        POLICY_BLOCKS_PAUSE,
        POLICY_DIFFERS,
        IDENTITY_IS_EXTERNAL,
        NAMESPACE_NOT_ALLOWED,
    ),
    review=_review_the_rest,
    inspect=_inspect_policies,
    fallback=lambda kind: _RESOURCE if _in_aso_group(kind.group) else None,
    # An ASO in another namespace would ignore the copy, and the generation is the source's.
    local_annotations=(f"{ASO}/operator-namespace", f"{ASO}/latest-reconciled-generation"),
    controller_finalizers=(f"{ASO}/finalizer",),
)
