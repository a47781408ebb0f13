"""Where one run stands, by its records in the clusters that answer."""

from contextlib import suppress
from dataclasses import dataclass

from pivot.api.commands import Commands
from pivot.cluster.lease_record import LeaseClient
from pivot.cluster.leases import lease_name
from pivot.cluster.live import LiveCluster
from pivot.cluster.reading.gaps import is_own_kind
from pivot.cluster.reading.survey import scopes_in
from pivot.graph.fates import Fate
from pivot.graph.model import SOURCE, TARGET
from pivot.move.advice import manager, to_finish, where_it_stands
from pivot.move.history import flags_of
from pivot.move.results import wave_of
from pivot.objects import meta
from pivot.objects.keys import Obj
from pivot.plan.copies import OwnedCopies
from pivot.providers import load_rules
from pivot.state.records import Record, State, leads_to
from pivot.state.run_store import ManifestLostError, RunStore

_PHASES = {
    State.COMMITTED: "unpause",
    State.RELEASED: "retire",
    State.DONE: "done",
    State.ABORTED: "rollback",
    State.ROLLED_BACK: "rolled-back",
}


@dataclass(frozen=True, kw_only=True)
class RunStatus:
    record: Record
    counts: dict[str, int]
    # The process that is working on it.
    holder: str | None
    # Only the source's record says whether a commit or an abort has just happened.
    authoritative: bool
    next_step: str | None

    def to_json(self) -> Obj:
        record, paused = self.record, self.record.seconds_paused()
        before_commit = "freeze" if "paused" in record.times else "staging"
        return {
            "id": record.id,
            "operation": record.operation,
            "source": record.source.server,
            "target": record.target.server,
            "flags": flags_of(record),
            "wave": wave_of(record),
            "state": record.state.value,
            "phase": _PHASES.get(record.state, before_commit),
            "manager": manager(record),
            "paused": "paused" in record.times and "unpaused" not in record.times,
            "pausedSeconds": None if paused is None else round(paused, 1),
            "counts": self.counts,
            "times": record.times,
            "runningOn": self.holder,
            "authoritative": self.authoritative,
            "next": self.next_step,
        }


async def read_run(found: list[tuple[RunStore, Record]], commands: Commands) -> RunStatus:
    stores = {record.role_of(store.cluster.identity): store for store, record in found}
    record = found[0][1]
    for _, other in found:
        if other.state is not record.state and leads_to(record.state, other.state):
            record = other
    counts: dict[str, int] = dict(record.counts)
    holder = None
    if not record.state.finished:
        counts |= await _progress(record, stores)
        role, store = next(iter(stores.items()))
        holder = await _holder(store, record.namespaces.get(role, []))
    over = record.state.finished and not (record.state is State.DONE and record.more_waves)
    advice = None if holder or over else f"{where_it_stands(record)} {to_finish(commands, record)}"
    return RunStatus(
        record=record,
        counts=counts,
        holder=holder,
        authoritative=SOURCE in stores or record.state is not State.OPEN,
        next_step=advice,
    )


async def _progress(record: Record, stores: dict[str, RunStore]) -> dict[str, int]:
    counts = {}
    for role, store in stores.items():
        inventory = store.cluster.inventory
        names = filter(None, record.namespaces.get(role, []))
        if role == TARGET:
            await inventory.scan(scopes_in(inventory.catalog, names))
            if not _has_gaps(store.cluster):
                copies = filter(OwnedCopies.of(record.id).covers, inventory.objects.values())
                counts["onTarget"] = len(list(copies))
        elif record.state.handed_over:
            await inventory.scan(scopes_in(inventory.catalog, names))
            if _has_gaps(store.cluster):
                continue
            uids = set(map(meta.uid, inventory.objects.values()))
            # A run that finishes meanwhile deletes its manifest.
            with suppress(ManifestLostError):
                entries = (await store.manifest(record)).values()
                counts["leftOnSource"] = sum(
                    e.uid in uids for e in entries if e.fate in (Fate.MOVE, Fate.DROP)
                )
    return counts


def _has_gaps(cluster: LiveCluster) -> bool:
    """A count that leaves out what could not be listed would mislead."""
    return any(
        is_own_kind(cluster.inventory, load_rules(), s.kind) for s in cluster.inventory.unlisted
    )


async def _holder(store: RunStore, namespaces: list[str]) -> str | None:
    """Who is working on the run, going by a Lease that was renewed lately."""
    cluster = store.cluster
    leases = LeaseClient(cluster.client, cluster.state_namespace)
    return await leases.live_holder(lease_name(namespaces[0])) if namespaces else None
