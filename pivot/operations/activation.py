"""Makes some of a standby's clusters and spares live, with no source to agree with."""

import secrets
from collections.abc import Sequence
from dataclasses import replace

from pivot import tasks
from pivot.engine import dormant
from pivot.engine.epochs import Transfer, read_epochs
from pivot.engine.events import PhaseStarted
from pivot.engine.failures import ChecksRefusedError
from pivot.engine.locking import Lock
from pivot.engine.lookout import Lookout
from pivot.engine.manifest import Entry
from pivot.engine.records import Record, State
from pivot.engine.release import Release
from pivot.engine.standby import Standby
from pivot.errors import PivotError
from pivot.graph.fates import Fate
from pivot.graph.model import SOURCE, TARGET, ClusterGraph, FleetGraph
from pivot.objects import meta, paths
from pivot.objects.keys import Key
from pivot.operations import verdicts
from pivot.operations.announcing import announcing
from pivot.operations.health_wait import require_health
from pivot.operations.reports import UnfinishedError
from pivot.operations.session import Session
from pivot.plan import epochs, standby
from pivot.plan.steps import Phase

TAKEOVER = "takeover"


class Activation:
    def __init__(self, session: Session, lock: Lock) -> None:
        assert session.target is not None
        self._session = session
        self._target = session.target
        self._lock = lock

    async def run(self, found: Standby, graph: ClusterGraph, going: Sequence[Key]) -> str:
        """Returns the id of the run."""
        session, inventory, claim = self._session, self._target.inventory, found.claim()
        graph = await verdicts.with_needs(inventory, graph, going)
        namespaces = tuple({key.namespace for key in going})
        live = {
            key
            for key in standby.handed_over(graph, set(going), found.units, namespaces)
            if claim.covers(graph.objects[key])
        }
        await self._lock.cover({TARGET: {key.namespace for key in live}}, patience=30)
        asleep = dormant.needed_by(found.vault.dormant, live)
        lookout = Lookout(
            session.rules, [self._target], session.request.mapping, session.request.allowances
        )
        if running := await lookout.running_for(
            {Key(*each["key"]): each["object"] for each in asleep}
        ):
            raise ChecksRefusedError(running, "Refused. Nothing was unpaused.")
        await dormant.wake(self._target, asleep)
        live |= {Key(*each["key"]) for each in asleep}
        if session.options.wait_healthy is not None:
            await tasks.each(self._clear_probe, sorted(live))
        record = await self._record(found, going, live)
        verified = {
            key: Entry(
                key,
                Fate.COPY,
                "",
                copy=key,
                copy_uid=meta.uid(obj),
                has_status=bool(obj.get("status")),
            )
            for key in sorted(live)
            if (obj := inventory.objects.get(key))
        }
        journal = session.journal(record)
        graph = FleetGraph(session.rules).add_cluster(TARGET, inventory.objects, inventory.catalog)
        release = Release(
            rules=session.rules,
            source=None,
            target=self._target,
            journal=journal,
            walker=session.walker,
            allowances=session.request.allowances,
        )
        async with announcing(session, lambda: journal.record):
            with session.controls.stop.deferred():
                session.controls.listener(PhaseStarted(Phase.COMMIT))
                # With no source to agree with, the record's first write is the commit.
                journal.record = replace(record, manifest=await journal.save_manifest(verified))
                try:
                    await journal.begin()
                    await release.run(verified, {TARGET: graph})
                    await journal.finish(State.DONE)
                except PivotError as error:
                    raise UnfinishedError(error, journal.record) from error
        await require_health(self._session, journal.record)
        return record.id

    async def _record(self, found: Standby, going: Sequence[Key], live: set[Key]) -> Record:
        objects, known = self._target.inventory.objects, await read_epochs(self._target)
        transfers = [
            Transfer(
                unit.source,
                unit.source_uid,
                key,
                meta.uid(objects[key]),
                max(unit.epoch, epochs.number_of(known, key, objects[key])) + 1,
            )
            for key in going
            if (unit := found.units[key])
        ]
        record = Record(
            id=secrets.token_hex(5),
            operation=TAKEOVER,
            state=State.COMMITTED,
            source=found.source,
            target=self._target.identity,
            request=self._session.describe_request(),
            namespaces={
                SOURCE: sorted({each.source.namespace for each in transfers}),
                TARGET: sorted({key.namespace for key in live}),
            },
            counts={Fate.MOVE.value: len(live)},
            standby=True,
            transfers=[each.to_json() for each in transfers],
        )
        return replace(record, times=record.stamped("started") | record.stamped("committed"))

    async def _clear_probe(self, key: Key) -> None:
        site, probe = self._target, self._session.rules.kind(key).health_probe
        if probe and paths.get(site.inventory.objects.get(key), probe):
            patch, resource = paths.nest(paths.parse(probe), None), site.inventory.resource(key)
            site.inventory.put(
                await site.write(
                    lambda: site.client.patch(
                        resource, key.namespace, key.name, patch, subresource="status"
                    )
                )
            )
