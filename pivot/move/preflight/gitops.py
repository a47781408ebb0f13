"""Reads the GitOps tools of both clusters. A cluster that has none costs no request."""

from collections.abc import Iterable, Mapping, Sequence, Set
from functools import partial
from typing import NamedTuple

from pivot import tasks
from pivot.cluster.live import LiveCluster
from pivot.kube import ApiError, KubeError
from pivot.move.preflight.writes import PlannedWrites, Writes, listed
from pivot.objects import meta, paths
from pivot.objects.findings import Finding
from pivot.objects.keys import GroupKind, Key, Obj
from pivot.plan.copies import CopyState, OwnedCopies
from pivot.plan.exemptions import unexempted
from pivot.providers import gitops


class _Exposure(NamedTuple):
    """One cluster's appliers, and what a run puts within their reach."""

    cluster: LiveCluster
    appliers: gitops.Appliers
    objects: Sequence[Obj]
    deleted: Set[Key] = frozenset()

    def to_suspend(self) -> list[Key]:
        return self.appliers.to_suspend(self.objects, self.deleted)


async def review_gitops(planned: PlannedWrites) -> list[Finding]:
    exposures = await _exposures(planned)
    findings: list[Finding] = []
    for each in exposures:
        keys = each.to_suspend() if planned.suspends_gitops else []
        findings += each.appliers.with_suspended(keys).review(each.objects, each.deleted)
        findings += filter(None, await tasks.each(partial(_try_suspending, each), keys))
    # The source's come first, if the run touches it.
    marked = exposures[0].objects if exposures else ()
    expected = any(each.cluster is planned.source for each in exposures)
    appliers = (each.appliers for each in exposures)
    return [*findings, *gitops.review_unseen(marked, appliers, expected=expected)]


async def to_suspend(planned: PlannedWrites) -> dict[str, list[Key]]:
    """By the cluster's name, parents first."""
    found = {each.cluster.name: each.to_suspend() for each in await _exposures(planned)}
    return {cluster: keys for cluster, keys in found.items() if keys}


async def _exposures(planned: PlannedWrites) -> list[_Exposure]:
    originals = [planned.objects[key] for key in planned.going]
    # A run that only reads the source has nothing to fear from what runs there.
    touched = planned.source if planned.paused or planned.deleted else None
    source, target = await tasks.each(
        lambda cluster: _read(cluster, originals), (touched, planned.target)
    )
    found = []
    if touched and source:
        found.append(_Exposure(touched, source, originals, set(planned.deleted)))
    if planned.target and target:
        copies = _copies(planned) if target.objects or not source else []
        found.append(_Exposure(planned.target, target, copies))
    return found


def _copies(planned: PlannedWrites) -> list[Obj]:
    copies = planned.plan.copies
    # An adopted object is the target's own, and may well come from its Git.
    ours = [copies.wanted(k) for k, s in planned.placed.items() if s is not CopyState.FOREIGN]
    # A standby's exemptions end with the handover.
    return list(map(unexempted, ours)) if Writes.UNPAUSE in planned.writes else ours


async def _try_suspending(exposure: _Exposure, key: Key) -> Finding | None:
    cluster, applier = exposure.cluster, exposure.appliers.objects[key]
    resource = cluster.inventory.resource(key)
    patch = paths.merge_patch(applier, gitops.suspended(applier, "dry-run"))
    try:
        await cluster.client.get(resource, key.namespace, key.name)
        await cluster.client.patch(resource, key.namespace, key.name, patch, dry_run=True)
    except ApiError as error:
        return gitops.GITOPS_ACTIVE.on(
            key,
            f"On the {cluster.name}, pivot could not suspend it. {error.cause}",
            remedy="Grant get and patch on it, or suspend it yourself.",
        )
    return None


async def review_unpausing(target: LiveCluster, copies: Iterable[Obj]) -> list[Finding]:
    """For a standby that takes over alone. Its copies are judged without their exemptions."""
    live = list(map(unexempted, copies))
    appliers = await _read(target, live)
    assert appliers is not None
    return list(appliers.review_pruning(live))


async def next_steps(
    source: LiveCluster | None, target: LiveCluster, owned: OwnedCopies, renames: Mapping[str, str]
) -> list[str]:
    """From the copies, as last read, since a resumed run has nothing else left to go by."""
    copies = [obj for obj in target.inventory.objects.values() if owned.covers(obj)]
    try:
        old, new = await tasks.each(lambda cluster: _read(cluster, copies), (source, target))
    except KubeError:
        # The move is over, and the order holds without the names.
        old, new = (
            gitops.Appliers(cluster.name, ()) if cluster else None for cluster in (source, target)
        )
    assert new is not None
    was = {after: before for before, after in renames.items()}

    def original(copy: Obj) -> Obj:
        namespace = copy["metadata"].get("namespace")
        return meta.with_metadata(copy, namespace=was.get(namespace, namespace))

    return gitops.next_steps(((original(copy), copy) for copy in copies), old, new, owned.runs)


async def _read(cluster: LiveCluster | None, objects: Sequence[Obj]) -> gitops.Appliers | None:
    if cluster is None:
        return None
    hidden: dict[GroupKind, set[str]] = {}

    async def read(kind: GroupKind) -> list[Obj]:
        if (everywhere := await listed(cluster, kind)) is not None:
            return everywhere
        names = sorted(gitops.named_namespaces(kind, objects))
        lists = await tasks.each(lambda name: listed(cluster, kind, name), names)
        hidden[kind] = {name for name, found in zip(names, lists, strict=True) if found is not None}
        return [obj for found in lists for obj in found or ()]

    lists = await tasks.each(read, gitops.KINDS)
    return gitops.Appliers(cluster.name, (obj for found in lists for obj in found), hidden)
