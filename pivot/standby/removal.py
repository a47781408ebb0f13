"""`sync --remove`: takes a standby's copies and records off the target, and sets nothing off."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import trio

from pivot import tasks
from pivot.api.controls import Controls
from pivot.api.events import PhaseStarted
from pivot.api.failures import ChecksRefusedError, FindingsError
from pivot.api.results import JSON_VERSION, Result
from pivot.api.specs import RemoveStandbySpec
from pivot.apply.removal import Remover
from pivot.apply.request import Request
from pivot.apply.walker import walker_for
from pivot.cluster.live import LiveCluster
from pivot.cluster.opened import Clusters
from pivot.cluster.whole_namespaces import namespaces_with_units, read_namespaces
from pivot.graph.fates import Fate, decide
from pivot.graph.model import TARGET, ClusterGraph
from pivot.kube import ForbiddenError
from pivot.move.advice import to_finish
from pivot.move.history import unfinished
from pivot.move.opening import open_target
from pivot.objects import marks, meta
from pivot.objects.findings import Finding
from pivot.objects.keys import Key, Obj
from pivot.objects.resources import NAMESPACES
from pivot.plan import checks, epochs, ownership, standby, unstoppable
from pivot.plan.removals import plan_removal
from pivot.plan.steps import Phase
from pivot.providers.described import paused_by_other_rules
from pivot.providers.model import Control
from pivot.state.evidence import ClusterState, read_state
from pivot.state.records import State
from pivot.state.standby import Standby
from pivot.state.standby_store import Standbys


@dataclass(frozen=True, kw_only=True)
class RemovalResult(Result):
    dry_run: bool
    target: str
    units: Sequence[Key]
    # How many copies.
    removed: int
    seconds: float
    findings: Sequence[Finding]

    def to_json(self) -> Obj:
        return {
            "version": JSON_VERSION,
            "outcome": "checked" if self.dry_run else "removed",
            "target": self.target,
            "units": [key.to_json() for key in self.units],
            "removed": self.removed,
            "seconds": round(self.seconds, 3),
            "findings": [finding.to_json() for finding in self.findings],
        }


async def remove_standby(spec: RemoveStandbySpec, controls: Controls) -> RemovalResult:
    """It needs the target alone."""
    started = trio.current_time()
    with controls.stop.watching():
        async with (
            open_target(spec.fleet, controls) as (clusters, request),
            clusters.leasing() as leases,
        ):
            target = clusters.target
            assert target is not None
            controls.listener(PhaseStarted(Phase.DISCOVER))
            removal = await _Removal.read(clusters, request, target)
            if not spec.dry_run and (removal.units or removal.doomed or removal.concerned):
                names = {key.namespace for key in (*removal.units, *removal.doomed)}
                await leases.cover({TARGET: names}, patience=30)
                # A failover may have come and gone before the Leases were ours.
                removal = await _Removal.read(clusters, request, target)
                await removal.run()
    return RemovalResult(
        dry_run=spec.dry_run,
        target=target.identity.server,
        units=sorted(removal.units),
        removed=len(removal.doomed - removal.data),
        seconds=trio.current_time() - started,
        findings=removal.findings,
    )


async def _require_namespace(target: LiveCluster, name: str) -> None:
    with suppress(ForbiddenError):
        if await target.client.get(NAMESPACES, "", name) is None:
            message = f"the target has no namespace {name}"
            raise ChecksRefusedError([checks.PATTERN_UNUSED.on(None, message)])


class _Removal:
    @classmethod
    async def read(cls, clusters: Clusters, request: Request, target: LiveCluster) -> "_Removal":
        """Raises if something must stay."""
        selection, rules = request.selection, clusters.rules
        # Unlike the evidence, this reading fails on a record that cannot be read whole.
        records, state = await tasks.both(Standbys(target).all, lambda: read_state(target))
        names = set(selection.namespaces) or await namespaces_with_units(target, clusters.rules)
        # What the target keeps or manages in other namespaces may use these copies too.
        known = (*(key for each in records for key in each.keys), *state.epochs)
        names |= {key.namespace for key in known}
        await read_namespaces(target, clusters.rules, request.allowances, names)
        data = [entry for each in records for entry in each.data.unstoppable]

        def whole() -> ClusterGraph:
            objects = unstoppable.with_data(target.inventory.objects, data)
            return ClusterGraph(rules, TARGET, objects, target.catalog)

        # A standby may reach into other namespaces, where its copies may have dependents.
        graph = whole()
        links = (link for found in graph.unresolved.values() for link in found)
        if elsewhere := {link.to.namespace for link in links} - names - {""}:
            await read_namespaces(target, clusters.rules, request.allowances, elsewhere)
            graph = whole()
        for name in selection.namespaces:
            await _require_namespace(target, name)
        removal = cls(clusters, request, target, replace(state, standbys=records), graph)
        if any(finding.blocks for finding in removal.findings):
            raise ChecksRefusedError(removal.findings)
        return removal

    def __init__(
        self,
        clusters: Clusters,
        request: Request,
        target: LiveCluster,
        state: ClusterState,
        graph: ClusterGraph,
    ) -> None:
        self._clusters, self._request = clusters, request
        self._target, self._state, self._graph = target, state, graph
        self._selection = request.selection
        self._fates = decide(graph, self._selection)
        self.units = self._units()
        self.doomed = self._copies()
        self.data = {key for key in self.doomed if unstoppable.is_data(graph.objects[key])}
        self.concerned = list(filter(self._is_concerned, state.standbys))
        self.findings = request.allowances.mark(self._review())

    def _units(self) -> set[Key]:
        recorded = (key for each in self._state.standbys for key in each.units)
        present = filter(self._is_copy, epochs.units(self._graph, self._graph.anchors()))
        return set(filter(self._is_selected, {*recorded, *present}))

    def _copies(self) -> set[Key]:
        graph = self._graph
        anchors = set(graph.where(lambda rule: rule.anchor))
        going = {key for key in self.units if key in graph.objects and self._is_copy(key)}
        loose = filter(self._is_copy, filter(self._is_selected, graph.objects.keys() - anchors))
        kept, certain = anchors - graph.parts(going), self._state.certain_copies(graph)
        return set(
            filter(self._is_copy, standby.free_to_take(graph, {*going, *loose}, kept, certain))
        )

    def _is_selected(self, key: Key) -> bool:
        selection, fate = self._selection, self._fates.of.get(key)
        if not (selection.narrowed or selection.exclude):
            return selection.covers(key.namespace)
        if fate is None:
            return selection.covers(key.namespace) and key.name in selection.clusters
        return fate is Fate.MOVE

    def _is_concerned(self, record: Standby) -> bool:
        objects = self._graph.objects
        if self.units.intersection(record.units) or any(
            record.owns(k, objects[k]) for k in self.doomed
        ):
            return True
        # A removal that was cut short has left only the record.
        return record.unless_empty(objects.values()) is None

    async def run(self) -> None:
        clusters, request = self._clusters, self._request
        target, standbys = self._target, Standbys(self._target)
        for record in self.concerned:
            await standbys.change(record, self._unfinished)
        graph = ClusterGraph(clusters.rules, TARGET, target.inventory.objects, target.catalog)
        doomed, anchors = self.doomed - self.data, graph.anchors()
        await target.inventory.fetch(doomed)
        clusters.controls.listener(PhaseStarted(Phase.RETIRE))
        remover = Remover(target, graph, anchors, marks.STANDBY, allowances=request.allowances)
        dag = plan_removal(graph, doomed, anchors, Phase.RETIRE)
        if failed := await walker_for(clusters).run(dag, remover.perform, persist=True):
            raise FindingsError(
                "Some copies could not be removed.", failed, "Run the same command again."
            )
        for record in self.concerned:
            await standbys.change(record, self._emptied)

    def _unfinished(self, now: Standby | None) -> Standby | None:
        """No failover may trust what is partly removed."""
        if now is None:
            return None
        halved = {k: replace(u, complete=False) for k, u in now.units.items() if k in self.units}
        return replace(now, units={**now.units, **halved})

    def _emptied(self, now: Standby | None) -> Standby | None:
        if now is None:
            return None
        gone = {meta.uid(self._graph.objects[key]) for key in self.doomed}
        left = now.without(self.units, gone & now.data.adopted.keys(), self.data)
        return left.unless_empty(self._target.inventory.objects.values())

    def _review(self) -> list[Finding]:
        graph, request = self._graph, self._request
        findings = list(
            paused_by_other_rules(map(graph.objects.__getitem__, self.doomed), graph.rules)
        )
        known = {key.name for key in (*self.units, *graph.where(lambda rule: rule.anchor))}
        findings += [
            checks.CLUSTER_NOT_FOUND.on(None, f"the standby has no cluster called {name!r}")
            for name in self._selection.clusters
            if name not in known and self._state.standbys
        ]
        names = {key.namespace for key in (*self.units, *self.doomed)}
        for run in self._state.runs:
            role = run.role_of(self._target.identity)
            over = run.state.finished or (role == TARGET and run.state is State.RELEASED)
            if not over and names.intersection(run.namespaces.get(role, ())):
                findings.append(unfinished(run, to_finish(request.commands, run)))
        findings += [
            standby.ONLY_COPY.on(key, "a failover has held it back, and this may be its only copy")
            for each in self._state.standbys
            for key, unit in each.units.items()
            if key in self.units and unit.source_down
        ]
        findings += [
            ownership.STANDBY_UNPAUSED.on(key, "someone has unpaused the standby's copy")
            for key in sorted(self.doomed)
            if graph.rules.kind(key).anchor and self._is_active(key)
        ]
        return findings + [
            standby.PART_STAYS.on(
                key, "pivot did not create it, and it is paused only through its Cluster"
            )
            for key, anchors in sorted(graph.anchors().items())
            if key not in self.doomed
            and anchors <= self.doomed
            and graph.rules.knows(key.group_kind)
            and graph.controls[key] is Control.THROUGH_ANCHOR
        ]

    def _is_active(self, key: Key) -> bool:
        return self._state.evidence(key, self._graph.objects[key], self._graph.rules).active

    def _is_claimed(self, key: Key) -> bool:
        return self._state.standby_with(key, self._graph.objects[key]) is not None

    def _is_copy(self, key: Key) -> bool:
        """Whether a standby has it, or would if its record had not been lost."""
        if self._is_claimed(key):
            return True
        mark, graph = marks.copy_mark(self._graph.objects[key]), self._graph
        lost = (
            mark
            and marks.is_standby(mark.run)
            and all(s.id != mark.run for s in self._state.standbys)
        )
        runs = key in graph.unstoppable or (graph.rules.kind(key).pause and self._is_active(key))
        return bool(lost) and not runs
