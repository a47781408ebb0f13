"""`resolve`: says which side wins where an old source and its successor have diverged."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pivot.api.controls import Controls
from pivot.api.failures import ChecksRefusedError
from pivot.api.results import JSON_VERSION, Result
from pivot.api.specs import ResolveSpec, SnapshotSpec
from pivot.apply.planner import planner_for
from pivot.apply.request import Request
from pivot.cluster.opened import Clusters
from pivot.move.history import read_history, rivals
from pivot.move.opening import open_fleet
from pivot.objects.findings import Finding
from pivot.objects.keys import Obj
from pivot.objects.patterns import Pattern
from pivot.plan import checks, standby
from pivot.plan.divergence import DIVERGED, Divergence
from pivot.plan.model import Plan, namespaces_of
from pivot.plan.ownership import Command
from pivot.snapshots.taking import take
from pivot.standby import merging
from pivot.standby.syncing import triaged
from pivot.state import past_runs
from pivot.state.journals import Journals
from pivot.state.standby import Standby

# The name of the snapshots of what loses, so that none is ever taken for a fleet's newest.
_BACKUP_FLEET = "diverged"


@dataclass(frozen=True, kw_only=True)
class ResolveResult(Result):
    spec: ResolveSpec
    decided: Sequence[Finding]
    # How many objects still wait for a decision.
    undecided: int
    # The id of the snapshot of the side that has lost.
    backup: str | None
    next_steps: Sequence[str]

    def to_json(self) -> Obj:
        return {
            "version": JSON_VERSION,
            "outcome": "checked" if self.spec.dry_run else "resolved",
            "keep": self.spec.keep,
            "decided": [
                {"object": each.key.to_json(), "fields": list(each.details)}
                for each in self.decided
                if each.key
            ],
            "undecided": self.undecided,
            "backup": self.backup,
            "nextSteps": list(self.next_steps),
        }


async def resolve(spec: ResolveSpec, controls: Controls) -> ResolveResult:
    spec.fleet.require_target("Give the old source with --to-kubeconfig.")
    spec.fleet.refuse_translation()
    patterns, backup = [Pattern.parse(text) for text in spec.only], None
    with controls.stop.watching():
        async with open_fleet(spec.fleet, controls) as (clusters, request):
            request = replace(request, command=Command.SYNC)
            found, plan = await _read(clusters, request)
            chosen = _chosen(request, spec, plan, patterns)
            if chosen and not spec.dry_run:
                async with clusters.leasing() as leases:
                    await leases.cover(namespaces_of(plan))
                    found, plan = await _read(clusters, request)
                    chosen = _chosen(request, spec, plan, patterns)
                    backup = await _back_up(spec, request, controls)
                    await _apply(clusters, spec, found, plan, chosen)
    undecided = len(plan.diverged) - len(chosen)
    is_over = not (undecided or spec.dry_run)
    return ResolveResult(
        spec=spec,
        decided=[each.finding(clusters.rules) for each in chosen],
        undecided=undecided,
        backup=backup,
        next_steps=[f"Run {request.commands.of('sync')}."] if is_over else [],
    )


async def _read(clusters: Clusters, request: Request) -> tuple[Standby, Plan]:
    history = await read_history(Journals(clusters), request)
    if history.standby is None:
        message = "the target is no standby of the source"
        remedy = (
            "Give the manager with --kubeconfig, and the fenced old source with --to-kubeconfig."
        )
        raise ChecksRefusedError([standby.NO_STANDBY.on(None, message, remedy=remedy)])
    planner = planner_for(clusters, request, history.standby.owned())
    plan = await planner.plan()
    others = [each for each in plan.findings if each.check not in (DIVERGED, standby.SOURCE_SHRANK)]
    others += rivals(history, request.commands, namespaces_of(plan))
    triaged(clusters, planner, replace(plan, findings=others))
    return history.standby, plan


def _chosen(
    request: Request, spec: ResolveSpec, plan: Plan, patterns: list[Pattern]
) -> list[Divergence]:
    matchers = [each.bind(plan.fates.graph.catalog) for each in patterns]
    known = (*plan.fates.carried, *plan.copies.target)
    findings = [
        checks.PATTERN_UNUSED.on(None, f"--only {each.pattern.text} matches nothing")
        for each in matchers
        if not any(map(each.matches, known))
    ]
    chosen = [
        each
        for each in plan.diverged
        if not matchers or any(m.matches(each.original or each.key) for m in matchers)
    ]
    if spec.keep == "old-source":
        findings += merging.review(plan, chosen)
    findings = request.allowances.mark(findings)
    if any(each.blocks for each in findings):
        raise ChecksRefusedError(findings)
    return chosen


async def _back_up(spec: ResolveSpec, request: Request, controls: Controls) -> str | None:
    if spec.backup is None:
        return None
    fleet = spec.fleet
    if spec.keep == "manager":
        assert fleet.kubeconfigs.target is not None
        names = tuple(map(request.mapping.namespace, request.selection.namespaces))
        fleet = replace(
            fleet,
            kubeconfigs=replace(fleet.kubeconfigs, source=fleet.kubeconfigs.target),
            selection=replace(fleet.selection, namespaces=names),
        )
    destination = replace(spec.backup, fleet=_BACKUP_FLEET)
    losing = SnapshotSpec(fleet=fleet, destination=destination, with_standby=True)
    return (await take(losing, controls)).entry.id


async def _apply(
    clusters: Clusters, spec: ResolveSpec, found: Standby, plan: Plan, chosen: list[Divergence]
) -> None:
    manager, old = clusters.source, clusters.target
    assert manager is not None and old is not None
    started = past_runs.now()
    if spec.keep == "old-source":
        await merging.merge(manager, plan, chosen)
    await merging.settle(old, found, plan, chosen)
    entry = past_runs.PastRun.of("resolve", started, [each.key for each in chosen])
    await past_runs.add(clusters.writable, replace(entry, note=f"--keep {spec.keep}"))
