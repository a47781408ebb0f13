"""One run on its way through the phases, and what each leaves for the next."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pivot.api.options import HandoverOptions
from pivot.apply.planner import Planner
from pivot.apply.request import Request
from pivot.apply.walker import Walker, walker_for
from pivot.cluster.live import LiveCluster
from pivot.cluster.opened import Clusters
from pivot.cluster.run_leases import RunLeases
from pivot.graph.model import ClusterGraph
from pivot.objects.findings import Finding
from pivot.plan import detaching
from pivot.plan.hooks import Point, pending
from pivot.plan.model import Plan, namespaces_of
from pivot.plan.precomputed import Precomputed
from pivot.plan.previews import Conditions
from pivot.state.journal import Journal
from pivot.state.manifest import Manifest
from pivot.state.records import Record


@dataclass(kw_only=True)
class Copying:
    """What the phases before the commit work with."""

    planner: Planner
    # The latest reading.
    plan: Plan
    # Tells the user of findings that are new.
    show: Callable[[Sequence[Finding]], None]
    precomputed: Precomputed = field(init=False)


@dataclass(frozen=True)
class Verified:
    """What the commit records, and what the phases after it work from."""

    manifest: Manifest
    # The fields that the commit sets in the run's record.
    recorded: Mapping[str, Any] = field(default_factory=dict)
    # By the cluster's name: its graph as it was verified, which saves the unpause a reading.
    graphs: Mapping[str, ClusterGraph] | None = None


@dataclass(kw_only=True)
class Handover:
    clusters: Clusters
    request: Request
    options: HandoverOptions
    journal: Journal
    leases: RunLeases
    # A run has this until its commit, unless its source is down.
    copying: Copying | None = None
    # Set by the verify phase, or from the start in a run that has no such phase ahead.
    verified: Verified = field(default_factory=lambda: Verified({}))
    # Of the hooks after the unpause. They are reported once all else is finished.
    hook_failures: list[Finding] = field(default_factory=list)

    @property
    def target(self) -> LiveCluster:
        assert self.clusters.target is not None
        return self.clusters.target

    @property
    def walker(self) -> Walker:
        return walker_for(self.clusters)

    @property
    def work(self) -> Copying:
        assert self.copying is not None
        return self.copying

    def conditions(self) -> Conditions:
        plan = self.copying.plan if self.copying else None
        return conditions_of(self.clusters, self.request, self.options, plan, self.journal.record)

    async def note(self, *, frozen: bool) -> None:
        """Before writing anywhere new, take its Lease and say so in the journal."""
        record, plan = self.journal.record, self.work.plan
        namespaces = {
            cluster: sorted({*record.namespaces.get(cluster, ()), *names})
            for cluster, names in namespaces_of(plan).items()
        }
        await self.leases.cover(namespaces)
        await self.journal.update(
            namespaces=namespaces,
            counts=plan.fates.counts(),
            standby=record.standby or self.work.planner.owned.standby,
            unstoppable=record.unstoppable or (frozen and bool(plan.fates.unstoppable)),
            times=record.stamped("paused") if frozen and self.clusters.source else record.times,
        )


def conditions_of(
    clusters: Clusters,
    request: Request,
    options: HandoverOptions,
    plan: Plan | None,
    record: Record | None,
) -> Conditions:
    """A run that is resumed with its source paused has nothing to gain by staging."""
    live_source = clusters.source is not None
    was_paused, recorded = ("paused" in record.times, record.hooks) if record else (False, {})
    return Conditions(
        live_source=live_source,
        copies=plan is not None,
        stages=plan is not None and options.stage and live_source and not was_paused,
        detaches=options.detach_hosts is not False
        and bool(plan and detaching.plan_detach(plan.fates)),
        translates=bool(plan and plan.copies.mapping.translation),
        has_unstoppable=bool(plan and plan.fates.unstoppable),
        waits_for_health=options.wait_healthy is not None,
        suspends_gitops=plan is not None and options.suspend_gitops,
        hooks=frozenset(p for p in Point if request.hooks.at(p) or any(pending(recorded, p))),
    )
