"""Reads the GitOps tools of both clusters. A cluster that has none costs no request."""

from collections.abc import Iterable, Mapping, Sequence

from pivot import tasks
from pivot.cluster.live import LiveCluster
from pivot.kube import KubeError
from pivot.move.preflight.writes import PlannedWrites, Writes, listed
from pivot.objects import meta
from pivot.objects.findings import Finding
from pivot.objects.keys import GroupKind, Obj
from pivot.plan.copies import CopyState, OwnedCopies
from pivot.plan.exemptions import unexempted
from pivot.providers import gitops


async def review_gitops(planned: PlannedWrites) -> list[Finding]:
    originals = [planned.objects[key] for key in planned.going]
    # A run that only reads the source has nothing to fear from what runs there.
    touched = planned.source if planned.paused or planned.deleted else None
    source, target = await tasks.each(
        lambda cluster: _read(cluster, originals), (touched, planned.target)
    )
    findings = list(source.review(originals, set(planned.deleted))) if source else []
    if target and (target.objects or not source):
        copies = planned.plan.copies
        # An adopted object is the target's own, and may well come from its Git.
        ours = [copies.wanted(k) for k, s in planned.placed.items() if s is not CopyState.FOREIGN]
        if Writes.UNPAUSE in planned.writes:
            # A standby's exemptions end with the handover.
            ours = list(map(unexempted, ours))
        findings += target.review(ours)
        if not source:
            originals = ours
    appliers = filter(None, (source, target))
    return [*findings, *gitops.review_unseen(originals, appliers, expected=source is not None)]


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

    return gitops.next_steps(((original(copy), copy) for copy in copies), old, new)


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
