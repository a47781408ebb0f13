"""Makes some of a standby's clusters and spares live, with no source to agree with."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from pivot import tasks
from pivot.api.failures import ChecksRefusedError, FindingsError
from pivot.api.options import HandoverOptions
from pivot.apply.health import clear_probe
from pivot.apply.request import Request
from pivot.apply.walker import walker_for
from pivot.cluster.live import LiveCluster
from pivot.cluster.outside import OutsideReader
from pivot.cluster.run_leases import RunLeases
from pivot.errors import PivotError
from pivot.graph.fates import Fate
from pivot.graph.model import SOURCE, TARGET, ClusterGraph
from pivot.move import preflight
from pivot.move.advice import UnfinishedError
from pivot.move.announcing import announcing
from pivot.move.handover import run_phases
from pivot.move.phases.model import Handover, Verified
from pivot.move.rereading import Rereading
from pivot.objects import meta
from pivot.objects.keys import Key, Obj
from pivot.plan import checks, ownership, standby, unstoppable
from pivot.plan.hooks import Point
from pivot.plan.kept_copies import KeptCopies
from pivot.standby import creating
from pivot.standby.readiness import Readiness
from pivot.state import baselines
from pivot.state.epochs import Transfer
from pivot.state.evidence import ClusterState
from pivot.state.journals import Journals
from pivot.state.manifest import Entry
from pivot.state.records import SOURCE_DOWN_FAILOVER, Record, State
from pivot.state.standby import Standby
from pivot.state.standby_graph import with_needs


@dataclass(frozen=True)
class Unpausing:
    journals: Journals
    request: Request
    leases: RunLeases
    target: LiveCluster
    found: Standby
    graph: ClusterGraph
    going: Sequence[Key]
    # The copies that become live, and the objects to create from the standby's data.
    copies: set[Key]
    data: list[Obj]

    @classmethod
    async def prepare(
        cls,
        journals: Journals,
        request: Request,
        leases: RunLeases,
        found: Standby,
        graph: ClusterGraph,
        review: Readiness,
        *,
        dry_run: bool,
    ) -> Self:
        """Makes the last checks, and writes nothing."""
        clusters = journals.clusters
        target, owned, allowances = clusters.target, found.owned(), request.allowances
        assert target is not None
        going, namespaces = review.going, review.namespaces
        if not namespaces:
            return cls(journals, request, leases, target, found, graph, going, set(), [])
        graph = await with_needs(target.inventory, graph, found, going)
        live = {
            key
            for key in standby.handed_over(graph, set(going), found.units, namespaces)
            if found.owns(key, graph.objects[key])
        }
        waiting = graph.parts(found.units.keys() - set(going)) - live
        data = unstoppable.needed_by(
            (each for each in found.data.unstoppable if Key(*each["key"]) not in waiting), live
        )
        wanted = {Key(*each["key"]): each["object"] for each in data}
        if not dry_run:
            await leases.cover({TARGET: {key.namespace for key in (*live, *wanted)}}, patience=30)
        becoming_live = [*(graph.objects[key] for key in live - wanted.keys()), *wanted.values()]
        outside = OutsideReader(clusters.rules, [target], request.mapping, allowances)
        findings = [
            *await outside.running_for(wanted),
            *allowances.mark(await creating.review_names(target, owned, data)),
            *allowances.mark(await preflight.review_unpausing(target, becoming_live)),
        ]
        if any(finding.blocks for finding in findings):
            raise ChecksRefusedError(findings)
        return cls(
            journals, request, leases, target, found, graph, going, live - wanted.keys(), data
        )

    async def run(
        self, state: ClusterState, wait_healthy: float | None, command: str, called: dict[str, str]
    ) -> Record:
        """`called` has the record's entries for the hooks that have come first."""
        journals, request, inventory = self.journals, self.request, self.target.inventory
        clusters = journals.clusters
        kept = KeptCopies(self.graph, inventory.objects, self.found.owned(), self.data)
        await creating.create(self.target, kept, walker_for(clusters))
        live = self.copies | {Key(*each["key"]) for each in self.data}
        # As they were judged. One that is replaced from here on counts as lost.
        uids = {key: meta.uid(inventory.objects[key]) for key in live if key in inventory.objects}
        hooks = called | request.hooks.due({Point.AFTER_UNPAUSE})
        record = replace(self._record(state, live, command), hooks=hooks)
        await self._record_baselines(record, live)
        if wait_healthy is not None:
            await tasks.each(lambda key: self._clear_probe(key, uids[key]), sorted(uids))
        verified = {
            key: Entry(
                key,
                Fate.COPY,
                "",
                copy=key,
                copy_uid=uid,
                has_status=bool(inventory.objects[key].get("status")),
            )
            for key, uid in sorted(uids.items())
        }
        graph = ClusterGraph(clusters.rules, TARGET, inventory.objects, inventory.catalog)
        journal, rereading = journals.of(record), Rereading()
        handover = Handover(
            clusters=clusters,
            request=request,
            options=HandoverOptions(wait_healthy=wait_healthy),
            journal=journal,
            leases=self.leases,
            verified=Verified(verified, graphs={TARGET: graph}),
        )
        try:
            async with (
                announcing(journals, lambda: journal.record),
                rereading.on_failure(journals.stores),
            ):
                await run_phases(handover)
        except PivotError as error:
            if journal.record.state is State.OPEN:
                raise
            raise rereading.revise(UnfinishedError(error, journal.record)) from error
        return journal.record

    async def _record_baselines(self, record: Record, live: set[Key]) -> None:
        """Now, while the copies are as the last sync left them."""
        inventory, owned = self.target.inventory, self.found.owned()
        await inventory.fetch(live)
        objects = (inventory.objects[key] for key in live if key in inventory.objects)
        copies = {origin: obj for obj in objects if (origin := owned.origin(obj))}
        units = [self.found.units[key].source_uid for key in self.going]
        await baselines.record(self.target, self.graph.rules, record.id, units, copies)

    def _record(self, state: ClusterState, live: set[Key], command: str) -> Record:
        found, objects, rules = (
            self.found,
            self.target.inventory.objects,
            self.journals.clusters.rules,
        )

        def transfer(key: Key, source: Key, source_uid: str) -> Transfer:
            epoch = ownership.next_epoch(ownership.DOWN, state.evidence(key, objects[key], rules))
            if unit := found.units.get(key):
                epoch = max(epoch, unit.epoch + 1)
            return Transfer(source, source_uid, key, meta.uid(objects[key]), epoch)

        transfers = [
            transfer(k, found.units[k].source, found.units[k].source_uid) for k in self.going
        ]
        hosts = [
            transfer(key, key, found.owned().origin(objects[key]) or "")
            for key in sorted(live.intersection(state.epochs).difference(self.going))
        ]
        uids = sorted(meta.uid(objects[key]) for key in live if key in objects)
        record = Record(
            # The same for a rerun, which so drops the manifest of one killed before its record.
            id=hashlib.sha256(repr((sorted(transfers), uids)).encode()).hexdigest()[:10],
            operation=SOURCE_DOWN_FAILOVER,
            command=command,
            source=found.source,
            target=self.target.identity,
            request=self.request.as_stored,
            namespaces={
                SOURCE: sorted({each.source.namespace for each in transfers}),
                TARGET: sorted({key.namespace for key in live}),
            },
            counts={Fate.MOVE.value: len(live)},
            standby=True,
            transfers=[each.to_json() for each in transfers],
            host_transfers=[each.to_json() for each in hosts],
        )
        return replace(record, times=record.stamped("started"))

    async def _clear_probe(self, key: Key, uid: str) -> None:
        if not await clear_probe(self.target, self.journals.clusters.rules, key, uid):
            lost = checks.STEP_FAILED.on(key, "its copy was deleted or replaced just now")
            raise FindingsError("Nothing was unpaused.", [lost], "Run the same command again.")
