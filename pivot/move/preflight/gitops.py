"""Reads the GitOps tools of both clusters. A cluster that has none costs no request."""

from collections.abc import Mapping, Sequence

from pivot import tasks
from pivot.cluster.live import Site
from pivot.kube import KubeError
from pivot.move.preflight.writes import Subject, listed
from pivot.objects import meta
from pivot.objects.findings import Finding
from pivot.objects.keys import GroupKind, Obj
from pivot.plan.copies import Claim, Standing
from pivot.providers import gitops


async def review_gitops(subject: Subject) -> list[Finding]:
    originals = [subject.objects[key] for key in subject.going]
    # A run that only reads the source has nothing to fear from what runs there.
    touched = subject.source if subject.paused or subject.deleted else None
    source, target = await tasks.each(
        lambda site: _read(site, originals), (touched, subject.target)
    )
    findings = list(source.review(originals, set(subject.deleted))) if source else []
    if target and (target.objects or not source):
        copies = subject.assessment.copies
        # An adopted object is the target's own, and may well come from its Git.
        ours = [copies.wanted(k) for k, s in subject.placed.items() if s is not Standing.FOREIGN]
        findings += target.review(ours)
        if not source:
            originals = ours
    sides = filter(None, (source, target))
    return [*findings, *gitops.review_unseen(originals, sides, expected=source is not None)]


async def next_steps(
    source: Site | None, target: Site, claim: Claim, renames: Mapping[str, str]
) -> list[str]:
    """From the copies, as last read, since a resumed run has nothing else left to go by."""
    copies = [obj for obj in target.inventory.objects.values() if claim.covers(obj)]
    try:
        old, new = await tasks.each(lambda site: _read(site, copies), (source, target))
    except KubeError:
        # The move is over, and the order holds without the names.
        old, new = (gitops.Appliers(site.name, ()) if site else None for site in (source, target))
    assert new is not None
    was = {after: before for before, after in renames.items()}

    def original(copy: Obj) -> Obj:
        namespace = copy["metadata"].get("namespace")
        return meta.with_metadata(copy, namespace=was.get(namespace, namespace))

    return gitops.next_steps(((original(copy), copy) for copy in copies), old, new)


async def _read(site: Site | None, objects: Sequence[Obj]) -> gitops.Appliers | None:
    if site is None:
        return None
    hidden: dict[GroupKind, set[str]] = {}

    async def read(kind: GroupKind) -> list[Obj]:
        if (everywhere := await listed(site, kind)) is not None:
            return everywhere
        names = sorted(gitops.named_namespaces(kind, objects))
        lists = await tasks.each(lambda name: listed(site, kind, name), names)
        hidden[kind] = {name for name, found in zip(names, lists, strict=True) if found is not None}
        return [obj for found in lists for obj in found or ()]

    lists = await tasks.each(read, gitops.KINDS)
    return gitops.Appliers(site.name, (obj for found in lists for obj in found), hidden)
