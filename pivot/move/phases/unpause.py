"""After the commit: makes the copies live. It needs only the journal, so any machine can do it."""

from collections.abc import Mapping, Set
from dataclasses import dataclass
from functools import partial

from pivot import tasks
from pivot.api.failures import FindingsError, StepDeclinedError
from pivot.apply import pausing, relinking
from pivot.apply.walker import Walker
from pivot.cluster.live import LiveCluster
from pivot.cluster.reading.survey import read_graph
from pivot.graph.fates import Fate
from pivot.graph.model import SOURCE, TARGET, ClusterGraph
from pivot.move.phases.model import Handover
from pivot.objects import marks, meta
from pivot.objects.findings import Finding
from pivot.objects.keys import Key, Obj
from pivot.plan import checks, exemptions, pauses
from pivot.plan.allowances import Allowances
from pivot.plan.copies import OwnedCopies
from pivot.plan.steps import Action, Phase, unordered
from pivot.providers.rules import Rules
from pivot.state.epochs import Transfer, record_transfers
from pivot.state.journal import Journal
from pivot.state.manifest import Manifest, kinds_of
from pivot.state.records import SOURCE_DOWN_FAILOVER, Record, State
from pivot.state.standby import Standby
from pivot.state.standby_store import Standbys

_STILL_PAUSED = "Some objects could not be unpaused."


async def unpause(handover: Handover) -> None:
    unpausing = Unpause(
        rules=handover.clusters.rules,
        source=handover.clusters.source,
        target=handover.target,
        journal=handover.journal,
        walker=handover.walker,
        allowances=handover.request.allowances,
    )
    await unpausing.run(handover.verified.manifest, handover.verified.graphs)


@dataclass(frozen=True, kw_only=True)
class Unpause:
    rules: Rules
    # None if the source is a file, or does not answer.
    source: LiveCluster | None
    target: LiveCluster
    journal: Journal
    walker: Walker
    allowances: Allowances

    async def run(
        self, verified: Manifest, graphs: Mapping[str, ClusterGraph] | None = None
    ) -> None:
        """Unpause the copies, and what stays on the source. `graphs` saves a reading."""
        self.walker.stop.check()
        clusters = [cluster for cluster in (self.target, self.source) if cluster]
        graphs = graphs or {
            graph.name: graph for graph in await tasks.each(partial(self.read, verified), clusters)
        }
        record, findings = self.journal.record, []
        # The target may have handed the fleet on since, and its copies would run beside that.
        target_is_done = self.journal.target_is_unpaused
        if not target_is_done:
            if lost := self.lost_copies(verified):
                raise FindingsError("Copies have gone from the target, so it stays paused.", lost)
            if record.standby:
                await self._leave_standby(verified, list(map(Transfer.from_json, record.transfers)))
            findings = await self._unpause_target(verified, graphs[TARGET])
        times = record.stamped("unpaused")
        if source := self.source:
            runs = frozenset({record.id})
            leaving = frozenset(k for k, e in verified.items() if e.fate in (Fate.MOVE, Fate.DROP))
            findings += await self.walker.run(
                pauses.plan_unpause(graphs[SOURCE], runs, Phase.UNPAUSE, but=leaving),
                lambda step: pausing.unpause(source, self.rules, step.key, runs),
                persist=True,
            )
        if findings:
            raise FindingsError(_STILL_PAUSED, findings)
        if record.standby and not target_is_done:
            await self._end_exemptions(verified)
        await tasks.each(
            lambda cluster: record_transfers(cluster, cluster.name, _all(record)), clusters
        )
        if not target_is_done:
            objects = graphs[TARGET].objects
            copies = (objects[e.copy] for e in verified.values() if e.copy and e.copy in objects)
            await relinking.relabel(self.target, self.rules, copies, self.walker)
        await relinking.unmark(self.target, self.rules, record, self.walker)
        await self.journal.update(state=State.RELEASED, times=times)

    async def run_by_marks(self) -> None:
        """For a target whose manifest is out of reach: its copies are known by their pauses."""
        record, graph = self.journal.record, await self.read(None, self.target)
        anchors = {key for key in graph.objects if self.rules.kind(key).anchor}
        if failed := await self._unpause(graph, frozenset({record.id}), with_status=anchors):
            raise FindingsError(_STILL_PAUSED, failed)
        await record_transfers(self.target, TARGET, _all(record))
        copies = filter(OwnedCopies.of(record.id).covers, graph.objects.values())
        await relinking.relabel(self.target, self.rules, copies, self.walker)
        await self.journal.update(state=State.RELEASED, times=record.stamped("unpaused"))

    def lost_copies(self, verified: Manifest) -> list[Finding]:
        """As of the latest reading of the target."""
        objects = self.target.inventory.objects
        lost = (
            checks.COPY_LOST.on(key, "its copy is gone from the target, or is being deleted")
            for key, entry in verified.items()
            if entry.copy
            and not (
                (copy := objects.get(entry.copy))
                and meta.uid(copy) == entry.copy_uid
                and not meta.terminating(copy)
            )
        )
        return [each for each in self.allowances.mark(lost) if each.blocks]

    async def read(self, verified: Manifest | None, cluster: LiveCluster) -> ClusterGraph:
        """A move needs rights only for the kinds that it has carried."""
        namespaces = self.journal.record.namespaces.get(cluster.name, [])
        vouched = self.allowances.allows(checks.CANNOT_READ, None)
        kinds = kinds_of(verified or {}, cluster.name) if verified or vouched else None
        return await read_graph(
            cluster.inventory, self.rules, cluster.name, namespaces, of_kinds=kinds
        )

    async def _end_exemptions(self, verified: Manifest) -> None:
        objects = self.target.inventory.objects
        copies = (entry.copy for entry in verified.values() if entry.copy)
        keys = (key for key in copies if key in objects and exemptions.is_exempt(objects[key]))
        if failed := await self.walker.run(
            unordered(Phase.UNPAUSE, Action.END_EXEMPTION, TARGET, keys),
            lambda step: self.target.edit(step.key, exemptions.unexempted),
            persist=True,
        ):
            raise FindingsError("Some copies are still exempt from GitOps.", failed)

    async def _leave_standby(self, verified: Manifest, handed: list[Transfer]) -> None:
        """From here on no sync may touch these copies, so this comes before the first unpause."""
        standbys, inventory = Standbys(self.target), self.target.inventory
        if (standby := await standbys.of(self.journal.record.source)) is None:
            return
        copies = {entry.copy: entry.copy_uid for entry in verified.values() if entry.copy}
        record, selection = self.journal.record, self.journal.record.request["selection"]
        in_part = (
            record.operation == SOURCE_DOWN_FAILOVER
            or selection["clusters"]
            or selection["selector"]
        )
        # What is kept as data has no copy, and waits unless the run has taken all that was left.
        data = {Key(*each["key"]) for each in standby.data.unstoppable}
        left_over = (key for key in data if key.namespace in record.namespaces[TARGET])
        pruned = [
            *(
                k
                for k in standby.units.keys() - data
                if inventory.covers(k) and k not in inventory.objects
            ),
            *(() if in_part or record.more_waves else left_over),
        ]
        gone = [*pruned, *copies, *(each.target for each in handed)]

        def change(now: Standby | None) -> Standby | None:
            if now is None:
                return None
            left = now.without(gone, copies.values(), [*copies, *pruned])
            return left.unless_empty(inventory.objects.values())

        await standbys.change(standby, change)

    async def _unpause_target(self, verified: Manifest, graph: ClusterGraph) -> list[Finding]:
        record = self.journal.record
        entries = {entry.copy: entry for entry in verified.values() if entry.copy in graph.objects}
        runs = frozenset({record.id})
        if record.standby:
            # A standby's copies were paused by its syncs, and by runs that were rolled back.
            runs |= {run for key in entries if key and (run := marks.paused_by(graph.objects[key]))}
        with_status = {key for key, entry in entries.items() if key and entry.has_status}
        others = frozenset(graph.objects.keys() - entries.keys())
        return await self._unpause(graph, runs, with_status=with_status, but=others)

    async def _unpause(
        self,
        graph: ClusterGraph,
        runs: frozenset[str],
        *,
        with_status: Set[Key],
        but: frozenset[Key] = frozenset(),
    ) -> list[Finding]:
        def guard(key: Key, obj: Obj) -> None:
            if key in with_status and not obj.get("status"):
                raise StepDeclinedError(checks.COPY_LOST.on(key, "its copy has lost its status"))

        return await self.walker.run(
            pauses.plan_unpause(graph, runs, Phase.UNPAUSE, but=but),
            lambda s: pausing.unpause(
                self.target, self.rules, s.key, runs, lambda o: guard(s.key, o)
            ),
            persist=True,
        )


def _all(record: Record) -> list[Transfer]:
    return [Transfer.from_json(row) for row in (*record.transfers, *record.host_transfers)]
