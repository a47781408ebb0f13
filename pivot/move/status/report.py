"""`status`: where the runs that a cluster knows of stand. It writes nothing."""

from collections.abc import Iterator
from contextlib import AsyncExitStack, suppress

from pivot import tasks
from pivot.api.controls import Controls
from pivot.api.specs import Kubeconfigs, Limits
from pivot.cluster.lease_record import LeaseClient
from pivot.cluster.leases import lease_name
from pivot.cluster.live import LiveCluster, open_cluster
from pivot.cluster.reading.gaps import is_own_kind
from pivot.cluster.reading.survey import scopes_in
from pivot.graph.fates import Fate
from pivot.graph.model import SOURCE, TARGET
from pivot.graph.selection import Selection
from pivot.kube import Access, Client, KubeError
from pivot.move.commands import Commands
from pivot.move.history import flags_of
from pivot.move.outage import is_outage
from pivot.move.reports import manager, wave_of, where_it_stands
from pivot.move.session import connected
from pivot.move.status.managers import ClusterView, Managers, read_view
from pivot.move.status.standbys import describe_epochs, describe_standbys
from pivot.objects import meta
from pivot.objects.keys import Obj
from pivot.plan.copies import OwnedCopies
from pivot.providers import load_rules
from pivot.state.evidence import read_state
from pivot.state.records import Record, State, leads_to
from pivot.state.run_store import ManifestLostError, RunStore

STATUS_VERSION = 1

_PHASES = {
    State.COMMITTED: "unpause",
    State.RELEASED: "retire",
    State.DONE: "done",
    State.ABORTED: "rollback",
    State.ROLLED_BACK: "rolled-back",
}


async def status(
    clusters: dict[str, Access],
    namespaces: tuple[str, ...],
    state_namespace: str,
    limits: Limits,
    controls: Controls,
    *,
    inspect: bool = False,
) -> Obj:
    """One cluster that answers is enough. With no `namespaces`, every run is shown.

    `inspect` reads each standby's copies too, which costs a listing of its namespaces.
    """
    rules = load_rules()
    silent: dict[str, KubeError] = {}
    standbys: list[Obj] = []
    epochs: list[Obj] = []
    sides: list[ClusterView] = []

    async def read(client: Client) -> list[tuple[RunStore, Record]]:
        try:
            store = RunStore(await open_cluster(client, state_namespace))
            records, state = await tasks.both(store.records, lambda: read_state(store.cluster))
            side = await read_view(store.cluster, state, rules, namespaces)
            standbys.extend(await describe_standbys(side, rules, namespaces, inspect=inspect))
            epochs.extend(describe_epochs(side, namespaces))
            sides.append(side)
            return [(store, record) for record in records]
        except KubeError as error:
            if not is_outage(error):
                raise
            silent[client.name] = error
            return []

    with controls.stop.watching():
        async with AsyncExitStack() as stack:
            clients = [
                await stack.enter_async_context(connected(name, access, limits, controls, rules))
                for name, access in clusters.items()
            ]
            runs: dict[str, list[tuple[RunStore, Record]]] = {}
            for store, record in (
                each for found in await tasks.each(read, clients) for each in found
            ):
                touched = {name for names in record.namespaces.values() for name in names}
                if not namespaces or touched.intersection(namespaces):
                    runs.setdefault(record.id, []).append((store, record))
            if len(silent) == len(clients):
                raise next(iter(silent.values()))
            commands = _commands(clusters, sides, state_namespace)
            described = await tasks.each(lambda pages: _describe(pages, commands), runs.values())
    sides.sort(key=lambda side: side.cluster.name)
    managers = Managers(sides, rules)
    return {
        "version": STATUS_VERSION,
        "runs": sorted(described, key=lambda run: run["times"].get("started", ""), reverse=True),
        "standbys": standbys,
        "epochs": epochs,
        "sides": [side.to_json() for side in sides],
        "units": managers.to_json(),
        "contested": [key.to_json() for key in managers.contested],
        "nextSteps": list(_next_steps(commands, managers, sides, namespaces)),
        "unreachable": sorted(silent),
    }


def _commands(
    clusters: dict[str, Access], sides: list[ClusterView], state_namespace: str
) -> Commands:
    """A cluster that was given alone, with either flag, is on whichever side a run has it."""
    names = list(clusters)
    known = {side.cluster.name: side.cluster.identity for side in sides}
    return Commands(
        Kubeconfigs(
            source=clusters[names[0]], target=clusters[names[-1]], state_namespace=state_namespace
        ),
        {"selection": Selection(()).to_json(), "namespaceMap": {}},
        source=known.get(names[0]),
        target=known.get(names[-1]) if names[1:] else None,
    )


def _next_steps(
    commands: Commands, managers: Managers, sides: list[ClusterView], namespaces: tuple[str, ...]
) -> Iterator[str]:
    for old, new, renames in managers.to_fence():
        fence = commands.between(old, new).selecting(renames, renames).of("fence")
        yield f"{old.server} still runs what {new.server} has taken over. Run {fence}."
    for side in sides:
        for standby in side.state.standbys:
            waiting = {
                key: unit
                for key, unit in standby.units.items()
                if unit.source_down and (not namespaces or key.namespace in namespaces)
            }
            here = commands.between(standby.source, side.cluster.identity)
            here = here.selecting(sorted({key.namespace for key in waiting}), {})
            names = [
                ("--only", str(key)) for key, unit in sorted(waiting.items()) if not unit.spare
            ]
            if names:
                release = here.on_target("release", *(word for pair in names for word in pair))
                yield f"Check what is held back against the real machines, then run {release}."
            if any(unit.spare for unit in waiting.values()):
                yield here.to_release_spares()


async def _describe(pages: list[tuple[RunStore, Record]], commands: Commands) -> Obj:
    stores = {record.role_of(store.cluster.identity): store for store, record in pages}
    record = pages[0][1]
    for _, other in pages:
        if other.state is not record.state and leads_to(record.state, other.state):
            record = other
    counts: dict[str, int] = dict(record.counts)
    holder = None
    if not record.state.finished:
        counts |= await _progress(record, stores)
        side, store = next(iter(stores.items()))
        holder = await _holder(store, record.namespaces.get(side, []))
    paused = record.seconds_paused()
    over = record.state.finished and not (record.state is State.DONE and record.more_waves)
    return {
        "id": record.id,
        "operation": record.operation,
        "source": record.source.server,
        "target": record.target.server,
        "flags": flags_of(record),
        "wave": wave_of(record),
        "state": record.state.value,
        "phase": _PHASES.get(record.state) or ("freeze" if "paused" in record.times else "staging"),
        "manager": manager(record),
        "paused": "paused" in record.times and "unpaused" not in record.times,
        "pausedSeconds": None if paused is None else round(paused, 1),
        "counts": counts,
        "times": record.times,
        "runningOn": holder,
        # Only the source's record says whether a commit or an abort has just happened.
        "authoritative": SOURCE in stores or record.state is not State.OPEN,
        "next": None
        if holder or over
        else f"{where_it_stands(record)} {commands.to_finish(record)}",
    }


async def _progress(record: Record, stores: dict[str, RunStore]) -> dict[str, int]:
    counts = {}
    for side, store in stores.items():
        inventory = store.cluster.inventory
        names = filter(None, record.namespaces.get(side, []))
        if side == TARGET:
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
