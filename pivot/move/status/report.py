"""`status`: where the runs that a cluster knows of stand. It writes nothing."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass

from pivot import tasks
from pivot.api.commands import Commands
from pivot.api.controls import Controls
from pivot.api.options import Kubeconfigs
from pivot.api.results import JSON_VERSION, Result
from pivot.api.specs import StatusSpec
from pivot.cluster.live import open_cluster
from pivot.cluster.opened import connected
from pivot.graph.selection import Selection
from pivot.kube import Access, Client, KubeError
from pivot.move.other_runs import touched
from pivot.move.outage import is_outage
from pivot.move.status.managers import ClusterView, Managers, UnitStatus, read_view, with_restored
from pivot.move.status.runs import RunStatus, read_run
from pivot.move.status.standbys import StandbyStatus, describe_epochs, read_standbys
from pivot.objects.keys import Key, Obj
from pivot.providers import load_rules
from pivot.state.evidence import read_state
from pivot.state.records import Record
from pivot.state.run_store import RunStore


@dataclass(frozen=True, kw_only=True)
class StatusResult(Result):
    namespaces: tuple[str, ...]
    # The clusters that answer, and the names of those that do not.
    clusters: Sequence[ClusterView]
    unreachable: Sequence[str]
    # Newest first.
    runs: Sequence[RunStatus]
    standbys: Sequence[StandbyStatus]
    units: Sequence[UnitStatus]
    contested: Sequence[Key]
    next_steps: Sequence[str]

    def to_json(self) -> Obj:
        return {
            "version": JSON_VERSION,
            "runs": [run.to_json() for run in self.runs],
            "standbys": [standby.to_json() for standby in self.standbys],
            "epochs": [e for view in self.clusters for e in describe_epochs(view, self.namespaces)],
            "sides": [view.to_json() for view in self.clusters],
            "units": [unit.to_json() for unit in self.units],
            "restored": [
                {"object": key.to_json(), "cluster": view.cluster.name, "heldBackSince": since}
                for view in self.clusters
                for key, since in view.restored.items()
            ],
            "contested": [key.to_json() for key in self.contested],
            "nextSteps": list(self.next_steps),
            "unreachable": list(self.unreachable),
        }


async def status(spec: StatusSpec, controls: Controls) -> StatusResult:
    rules, namespaces = load_rules(), spec.namespaces
    silent: dict[str, KubeError] = {}
    standbys: list[StandbyStatus] = []
    views: list[ClusterView] = []

    async def read(client: Client) -> list[tuple[RunStore, Record]]:
        try:
            store = RunStore(await open_cluster(client, spec.state_namespace))
            records, state = await tasks.both(store.records, lambda: read_state(store.cluster))
            view = await read_view(store.cluster, state, rules, namespaces)
            standbys.extend(await read_standbys(view, rules, namespaces, inspect=spec.inspect))
            views.append(await with_restored(view, rules, inspect=spec.inspect))
            return [(store, record) for record in records]
        except KubeError as error:
            if not is_outage(error):
                raise
            silent[client.name] = error
            return []

    with controls.stop.watching():
        async with AsyncExitStack() as stack:
            clients = [
                await stack.enter_async_context(
                    connected(name, access, spec.limits, controls, rules)
                )
                for name, access in spec.clusters.items()
            ]
            by_run: dict[str, list[tuple[RunStore, Record]]] = {}
            for found in await tasks.each(read, clients):
                for store, record in found:
                    if not namespaces or touched(record).intersection(namespaces):
                        by_run.setdefault(record.id, []).append((store, record))
            if len(silent) == len(clients):
                raise next(iter(silent.values()))
            commands = _commands(spec.clusters, views, spec.state_namespace)
            runs = await tasks.each(lambda found: read_run(found, commands), by_run.values())
    views.sort(key=lambda view: view.cluster.name)
    managers = Managers(views, rules)
    return StatusResult(
        namespaces=namespaces,
        clusters=views,
        unreachable=sorted(silent),
        runs=sorted(runs, key=lambda run: run.record.times.get("started", ""), reverse=True),
        standbys=standbys,
        units=managers.units(),
        contested=managers.contested,
        next_steps=list(_next_steps(commands, managers, views, namespaces)),
    )


def _commands(
    clusters: Mapping[str, Access], views: list[ClusterView], state_namespace: str
) -> Commands:
    """A cluster that was given alone, with either flag, has the role that each run gives it."""
    names = list(clusters)
    known = {view.cluster.name: view.cluster.identity for view in views}
    return Commands(
        Kubeconfigs(
            source=clusters[names[0]], target=clusters[names[-1]], state_namespace=state_namespace
        ),
        {"selection": Selection(()).to_json(), "namespaceMap": {}},
        source=known.get(names[0]),
        target=known.get(names[-1]) if names[1:] else None,
    )


def _next_steps(
    commands: Commands, managers: Managers, views: list[ClusterView], namespaces: tuple[str, ...]
) -> Iterator[str]:
    for old, new, renames in managers.to_fence():
        fence = commands.between(old, new).selecting(renames, renames).of("fence")
        yield f"{old.server} still runs what {new.server} has taken over. Run {fence}."
    for view in views:
        if view.restored:
            here = commands.between(view.cluster.identity, view.cluster.identity)
            here = here.selecting(sorted({key.namespace for key in view.restored} - {""}), {})
            release = here.on_target("release")
            yield f"Check what was restored against the real machines, then run {release}."
        for standby in view.state.standbys:
            waiting = {
                key: unit
                for key, unit in standby.units.items()
                if unit.source_down and (not namespaces or key.namespace in namespaces)
            }
            here = commands.between(standby.source, view.cluster.identity)
            here = here.selecting(sorted({key.namespace for key in waiting}), {})
            names = [
                ("--only", str(key)) for key, unit in sorted(waiting.items()) if not unit.spare
            ]
            if names:
                release = here.on_target("release", *(word for pair in names for word in pair))
                yield f"Check what is held back against the real machines, then run {release}."
            if any(unit.spare for unit in waiting.values()):
                yield here.to_release_spares()
