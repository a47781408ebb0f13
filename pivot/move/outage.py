"""Getting a frozen fleet its manager back when the other cluster of its run does not answer."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import TypeGuard

from pivot.api.controls import Controls
from pivot.api.events import Checked, Notice, PhaseStarted
from pivot.api.failures import FindingsError
from pivot.api.options import FleetOptions
from pivot.apply.walker import Walker
from pivot.cluster.live import LiveCluster, open_cluster
from pivot.cluster.opened import connected
from pivot.cluster.run_leases import leasing
from pivot.errors import PivotError
from pivot.files.rules import as_requested, rules_with
from pivot.graph.model import SOURCE, TARGET
from pivot.kube import ApiError, KubeError, UnreachableError
from pivot.move.advice import UnfinishedError
from pivot.move.hooks.running import run_hooks
from pivot.move.opening import all_checks, describe_request, hooks_of, renames_of, selection_of
from pivot.move.phases.rollback import roll_back
from pivot.move.phases.unpause import Unpause
from pivot.plan import checks
from pivot.plan.allowances import Allowances, parse_allowances
from pivot.plan.hooks import Point
from pivot.plan.steps import Phase
from pivot.providers.rules import Rules
from pivot.state.journal import Journal
from pivot.state.records import FAILOVER, MOVE, State
from pivot.state.run_store import RunStore


@dataclass(frozen=True, slots=True)
class _Reachable:
    rules: Rules
    cluster: LiveCluster
    journal: Journal
    walker: Walker


def is_outage(error: PivotError) -> TypeGuard[KubeError]:
    """No answer, or only that of a load balancer or an API server with nothing behind it."""
    return isinstance(error, UnreachableError) or (
        isinstance(error, ApiError) and error.status >= 500
    )


async def unpause_without_source(fleet: FleetOptions, controls: Controls, cause: KubeError) -> None:
    """For `move`: if the target knows of the commit, unpause it. Otherwise say where the run
    stands. Returns only if the cluster that answers knows of no unfinished run."""
    async with _reachable(fleet, controls, cause) as reachable:
        if reachable is None:
            return
        if reachable.cluster.name == TARGET and reachable.journal.record.state is State.COMMITTED:
            async with _leased(reachable, fleet, controls):
                await unpause_target(
                    reachable.rules,
                    reachable.cluster,
                    reachable.journal,
                    reachable.walker,
                    _allowances(reachable.rules, reachable.cluster, fleet.allow),
                )
                hooks, point = hooks_of(fleet), Point.AFTER_UNPAUSE
                failed = await run_hooks(hooks, point, reachable.journal, controls.listener)
                controls.listener(Checked(failed))
        raise _stuck(reachable, cause)


async def abort_without_target(fleet: FleetOptions, controls: Controls, cause: KubeError) -> None:
    """For `rollback`: if the source has not committed, unpause it. Returns as the above does."""
    async with _reachable(fleet, controls, cause) as reachable:
        if reachable is None:
            return
        if reachable.cluster.name == TARGET or reachable.journal.record.state.handed_over:
            raise _stuck(reachable, cause)
        gone = checks.TARGET_GONE.id in fleet.allow
        async with _leased(reachable, fleet, controls):
            try:
                await roll_back(
                    reachable.rules,
                    reachable.cluster,
                    None,
                    reachable.journal,
                    reachable.walker,
                    target_is_gone=gone,
                    hooks=hooks_of(fleet),
                    allowances=_allowances(reachable.rules, reachable.cluster, fleet.allow),
                )
            except PivotError as then:
                raise UnfinishedError(cause, reachable.journal.record, then=then) from then


async def unpause_target(
    rules: Rules, cluster: LiveCluster, journal: Journal, walker: Walker, allowances: Allowances
) -> None:
    """Unpause a committed run's copies without the source. `journal` is the target's."""
    unpausing = Unpause(
        rules=rules,
        source=None,
        target=cluster,
        journal=journal,
        walker=walker,
        allowances=allowances,
    )
    with walker.stop.deferred():
        walker.listener(PhaseStarted(Phase.UNPAUSE))
        try:
            if journal.record.standby:
                await unpausing.run(await journal.manifest())
            else:
                await unpausing.run_by_marks()
        except FindingsError as error:
            raise UnfinishedError(error, journal.record) from error


def _allowances(rules: Rules, cluster: LiveCluster, allow: Sequence[str]) -> Allowances:
    return Allowances(parse_allowances(allow, all_checks(rules)), cluster.catalog)


def _stuck(reachable: _Reachable, cause: KubeError) -> UnfinishedError:
    error = UnfinishedError(cause, reachable.journal.record)
    if reachable.cluster.name == TARGET and reachable.journal.record.state is State.OPEN:
        error.remedy = (
            f"Only the source knows whether run {reachable.journal.record.id} has committed, "
            "so the copies stay paused. The runbook says what to do if the source is gone."
        )
    return error


@asynccontextmanager
async def _leased(
    reachable: _Reachable, fleet: FleetOptions, controls: Controls
) -> AsyncIterator[None]:
    cluster, limits = reachable.cluster, fleet.limits
    other = SOURCE if cluster.name == TARGET else TARGET
    controls.listener(
        Notice(f"The {other} does not answer. Going on with the {cluster.name}.", ends_phase=True)
    )
    with controls.stop.watching():
        async with leasing(
            [cluster], controls.listener, seconds=limits.lease_seconds, patience=limits.retry_for
        ) as leases:
            await leases.cover(reachable.journal.record.namespaces)
            yield


@asynccontextmanager
async def _reachable(
    fleet: FleetOptions, controls: Controls, cause: KubeError
) -> AsyncIterator[_Reachable | None]:
    """The cluster that answers, with this command's unfinished run if it has one."""
    rules, limits, given = (
        rules_with(fleet.selection.provider_files),
        fleet.limits,
        fleet.kubeconfigs,
    )
    assert given.target is not None
    async with (
        connected(SOURCE, given.source, limits, controls, rules) as source,
        connected(TARGET, given.target, limits, controls, rules) as target,
    ):
        here, there = (source, target) if cause.cluster == TARGET else (target, source)
        try:
            store = RunStore(await open_cluster(here, given.state_namespace))
            records = await store.records()
        except KubeError as error:
            if not is_outage(error):
                raise
            yield None
            return
        selection = selection_of(fleet.selection, source)
        request = describe_request(
            selection, renames_of(fleet.selection, selection), fleet.selection.translate
        ) | as_requested(rules)
        for record in reversed(records):
            other = record.target if here is source else record.source
            if (
                record.operation in (MOVE, FAILOVER)
                and (record.request, other.server) == (request, there.server)
                and record.role_of(store.cluster.identity) == here.name
                and not record.state.finished
            ):
                walker = Walker(here.most_in_flight, controls.listener, controls.stop)
                yield _Reachable(rules, store.cluster, Journal([store], record), walker)
                return
        yield None
