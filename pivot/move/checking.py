"""The discover and check phases: everything that can be known without a write."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import trio

from pivot.api.events import PhaseStarted, Waiting
from pivot.api.failures import ChecksRefusedError
from pivot.api.options import HandoverOptions
from pivot.apply.planner import Planner, planner_for
from pivot.apply.request import Request
from pivot.kube import ForbiddenError
from pivot.move import preflight
from pivot.move.history import History, read_history, rivals
from pivot.move.hooks.running import review_hooks
from pivot.move.opening import Stored
from pivot.move.preflight import PlannedWrites, Writes
from pivot.objects.findings import Finding
from pivot.plan.copies import OwnedCopies
from pivot.plan.hooks import points_of
from pivot.plan.identifiers import review_identifiers
from pivot.plan.model import Plan, namespaces_concerned
from pivot.plan.standby import NO_STANDBY
from pivot.plan.steps import Phase
from pivot.state.journals import Journals
from pivot.state.records import FAILOVER, MOVE
from pivot.wording import and_others

_POLL_SECONDS = 2.0


@dataclass(frozen=True)
class Checker:
    journals: Journals
    request: Request
    # MOVE or FAILOVER.
    operation: str = MOVE
    options: HandoverOptions = HandoverOptions()  # noqa: RUF009 (it is frozen)
    stored: Stored | None = None
    # As in `PlannedWrites`.
    exhaustive: bool = False

    async def first_history(self) -> History:
        """A user who may not read the journals learns every permission that is missing."""
        clusters = self.journals.clusters
        try:
            history = await read_history(self.journals, self.request, self.operation)
        except ForbiddenError:
            plan = await planner_for(clusters, self.request, OwnedCopies.of(MOVE)).plan()
            _refuse(await preflight.review_permissions(self._writes(plan)))
            raise
        if history.unfinished:
            # Resuming it needs the Leases before anything is checked.
            _refuse(await preflight.review_journals(clusters.writable))
        return history

    async def check(
        self,
        planner: Planner,
        history: History,
        *,
        is_finished: Callable[[Plan], bool] = lambda _: False,
        inspect: bool = True,
    ) -> Plan:
        """With `--wait`, tries again for as long as every blocking finding may pass by itself.

        If `is_finished` says so, no write will follow, and none is checked. A wave of a fleet that
        has been inspected as a whole needs no `inspect` of its own.
        """
        clusters, mark = self.journals.clusters, self.request.allowances.mark
        controls, deadline = clusters.controls, trio.current_time() + self.options.wait

        def can_wait(plan: Plan) -> bool:
            in_time = trio.current_time() < deadline
            return in_time and bool(plan.blocking) and all(f.check.transient for f in plan.blocking)

        controls.listener(PhaseStarted(Phase.DISCOVER))
        plan = await planner.plan()
        controls.listener(PhaseStarted(Phase.CHECK))
        of_origin = []
        if self.stored and clusters.target and not is_finished(plan):
            of_origin = await self.stored.review_origin(clusters, self.request, plan)
        while True:
            found = mark([*of_origin, *self._findings(plan, history)])
            plan = replace(plan, findings=[*found, *plan.findings])
            if clusters.are_the_same or is_finished(plan):
                return plan
            if inspect and not can_wait(plan):
                writes = self._writes(plan, dry_runs=not history.unfinished)
                plan = replace(plan, findings=mark(await preflight.inspect(writes)))
            if not can_wait(plan):
                return plan
            controls.listener(Waiting(f"for {plan.blocking[0]}{and_others(len(plan.blocking))}"))
            await controls.stop.sleep(max(0, min(_POLL_SECONDS, deadline - trio.current_time())))
            plan = await planner.plan()
            now = await read_history(self.journals, self.request)
            history = replace(history, records=now.records)

    def _writes(self, plan: Plan, *, dry_runs: bool = True) -> PlannedWrites:
        clusters = self.journals.clusters
        return PlannedWrites(
            plan=plan,
            source=clusters.source,
            target=clusters.target,
            journals=clusters.writable,
            selected=self.request.selection.namespaces or [""],
            writes=Writes.FAILOVER if self.operation == FAILOVER else Writes.MOVE,
            detach_hosts=self.options.detach_hosts,
            suspends_gitops=self.options.suspend_gitops,
            dry_runs=dry_runs,
            exhaustive=self.exhaustive,
        )

    def _findings(self, plan: Plan, history: History) -> Iterator[Finding]:
        commands = self.request.commands
        if same := self.journals.clusters.review_identities():
            yield from same
            return
        yield from rivals(history, commands, namespaces_concerned(plan))
        if self.stored:
            yield from self.stored.review(plan)
        if self.operation == FAILOVER and not history.unfinished:
            kept = {key.namespace for key in history.standby.keys} if history.standby else set()
            if kept.isdisjoint(plan.target_namespaces):
                message = "the target holds no standby of this selection"
                remedy = f"Check -n and the target, or make one with {commands.of('sync')}."
                yield NO_STANDBY.on(None, message, remedy=remedy)
        yield from review_identifiers(plan.fates)
        live_source = self.journals.clusters.source is not None
        yield from review_hooks(self.request.hooks, points_of(live_source=live_source))


def _refuse(findings: list[Finding]) -> None:
    if any(finding.blocks for finding in findings):
        raise ChecksRefusedError(findings)
