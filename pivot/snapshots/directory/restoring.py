"""`--from-directory`: the files that pivot or clusterctl wrote, as a move's source."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import orjson

from pivot import tasks
from pivot.api.controls import Controls
from pivot.api.events import Checked, Notice
from pivot.api.failures import ChecksRefusedError, FindingsError
from pivot.api.options import FleetOptions
from pivot.api.specs import FailoverSpec, MoveSpec, PlanSpec
from pivot.apply.request import Request
from pivot.cluster import node_check, probing
from pivot.cluster.opened import Clusters, connected
from pivot.errors import UsageError
from pivot.files.rules import rules_with
from pivot.graph.fates import Fate
from pivot.graph.model import TARGET
from pivot.kube import read_catalog
from pivot.move.moving import move
from pivot.move.opening import Stored
from pivot.move.planning import PlanResult, plan_move
from pivot.move.results import MoveResult, Outcome
from pivot.move.rollback import rollback
from pivot.objects import meta
from pivot.objects.findings import Finding
from pivot.objects.identity import Identity
from pivot.objects.keys import NAMESPACE, Key, Obj, key_of
from pivot.objects.resources import Catalog
from pivot.plan import checks
from pivot.plan.model import Plan
from pivot.plan.standby import SPARE_WAITS, used_by
from pivot.providers import clusterctl
from pivot.providers.model import Anchor
from pivot.snapshots.directory.index import Source, as_they_were, sources_of
from pivot.snapshots.directory.layout import shown
from pivot.snapshots.directory.reader import read_directory
from pivot.standby.source_down import fail_over_without_source
from pivot.standby.syncing import Origin, Syncer, open_for_standby


async def restore_directory(spec: MoveSpec, controls: Controls) -> MoveResult:
    """A move of the Clusters. Then the spares become a standby's, which `release` unpauses."""
    directory = await _read(spec, controls)
    try:
        result = await move(spec, controls, directory)
    except ChecksRefusedError as error:
        blocking = {each.check for each in error.findings if each.blocks}
        waiting = [each for each in error.findings if each.check is SPARE_WAITS]
        if blocking != {checks.EMPTY_SELECTION} or not waiting:
            raise
        controls.listener(Checked(waiting))
        result = MoveResult(Outcome.MOVED, None, 0, 0, waiting)
    if not directory.spares_apart:
        return result
    try:
        steps = await _restore_spares(spec.fleet, controls, directory)
    except FindingsError as error:
        cause = "The Clusters are restored, but not every spare host."
        raise FindingsError(cause, error.findings, "Run the same command again.") from None
    return replace(result, next_steps=[*result.next_steps, *steps])


async def plan_directory(spec: PlanSpec, controls: Controls) -> PlanResult:
    return await plan_move(spec, controls, await _read(spec, controls))


async def roll_back_directory(spec: MoveSpec, controls: Controls) -> MoveResult:
    return await rollback(spec, controls, await _read(spec, controls))


@dataclass(frozen=True, kw_only=True)
class _Directory(Stored):
    # The cluster that each object was written from. Empty for a directory of clusterctl's.
    origins: Mapping[Key, Source]
    # The address of the latest of them.
    server: str

    def review(self, plan: Plan) -> Iterator[Finding]:
        fates = plan.fates
        waiting = [each.key for each in plan.findings if each.check is SPARE_WAITS and each.key]
        rules, graph = fates.graph.rules, fates.graph
        # A step of their own restores these.
        spares = used_by(graph, waiting)
        yield checks.SOURCE_MAY_RUN.on(
            None,
            f"if {self.server or 'the cluster that these files came from'} still runs this fleet, "
            "it will have two managers",
        )
        for key, obj in sorted((key_of(obj), obj) for obj in self.objects):
            if key in fates.carried:
                yield from clusterctl.check_stored(key, obj, rules)
                if rules.is_paused(obj):
                    yield checks.STAYS_PAUSED.on(
                        key, "it is paused, and nothing shows that the backup paused it"
                    )
            elif fates.of.get(key) is Fate.DROP:
                yield checks.NOT_RESTORED.on(key, "it is a finished job, which would run again")
            elif key.group_kind != NAMESPACE and key not in spares:
                why = fates.reasons.get(key, "it is outside the selection")
                yield checks.NOT_RESTORED.on(key, why)

    async def review_origin(
        self, clusters: Clusters, request: Request, plan: Plan
    ) -> list[Finding]:
        """A directory is unpaused as a snapshot is: if its source is down, and it is not stale."""
        fates, origins, allowances = plan.fates, self.origins, request.allowances
        keys = [key for key in (*fates.having(Fate.MOVE), *plan.decisions) if key in origins]
        sources = {
            (each.uid, each.server): Identity(
                each.uid, each.server, each.authority, each.server_name
            )
            for each in map(origins.__getitem__, keys)
        }
        given = request.commands.kubeconfigs.source
        asked = await tasks.each(
            lambda source: probing.ask_source(clusters, allowances, source, given), sources.values()
        )
        if answering := [finding for found in asked for finding in found]:
            return answering

        def is_old(key: Key) -> bool:
            when = origins[key].written_at
            return node_check.is_due((datetime.now(UTC) - when).total_seconds() if when else None)

        old = sorted(filter(is_old, fates.carried.intersection(keys)))
        return await node_check.compare(clusters.source_inventory, fates.graph, old, allowances)


async def _read(spec: MoveSpec, controls: Controls) -> _Directory:
    """The directory's objects as their users left them."""
    fleet, path = spec.fleet, spec.from_directory
    access = fleet.kubeconfigs.target
    assert access is not None and path is not None
    files = read_directory(path, lambda skipped: controls.listener(Notice(f"Skipped {skipped}.")))
    objects, latest = as_they_were(files)
    origins = dict.fromkeys(objects, latest) | sources_of(files) if latest.server else {}
    providers = sorted({text for source in set(origins.values()) for text in source.providers})
    rules = rules_with(fleet.selection.provider_files, providers)
    with controls.stop.watching():
        async with connected(TARGET, access, fleet.limits, controls, rules) as client:
            if access.kubeconfig is None:
                controls.listener(
                    Notice(f"No --to-kubeconfig is given, so the target is {client.server}.")
                )
            homes = fleet.selection.namespaces or (client.default_namespace,)
            objects = _placed(objects, await read_catalog(client), homes)
    objects = clusterctl.without_backup_pauses(objects, rules)
    # Not by path or content: a run must be found again on another machine, and after a fix.
    members = orjson.dumps(sorted((*key, meta.uid(obj)) for key, obj in objects.items()))
    return _Directory(
        identity=Identity(f"directory:{hashlib.sha256(members).hexdigest()[:32]}", shown(path)),
        objects=list(objects.values()),
        providers=providers,
        spares_apart=bool(origins),
        origins=origins,
        server=latest.server,
    )


async def _restore_spares(
    fleet: FleetOptions, controls: Controls, directory: _Directory
) -> Sequence[str]:
    """They stay paused. Returns what the user has yet to do."""
    times = [each.written_at for each in set(directory.origins.values()) if each.written_at]
    origin = Origin(min(times, default=datetime.now(UTC)))
    with controls.stop.watching():
        async with open_for_standby(fleet, controls, directory) as (clusters, request):
            syncer = Syncer(clusters, replace(request, only=Anchor.HOST), origin)
            if not await syncer.has_units():
                return []
            if failures := (await syncer.round()).failures:
                raise FindingsError("", failures)
    selection = replace(fleet.selection, stored_providers=tuple(directory.providers))
    vouched = FailoverSpec(fleet=replace(fleet, selection=selection, hooks=()), source_is_down=True)
    return (await fail_over_without_source(vouched, controls, directory.identity)).next_steps


def _placed(objects: Mapping[Key, Obj], catalog: Catalog, homes: tuple[str, ...]) -> dict[Key, Obj]:
    """As kubectl does: a namespace for each object that lacks one, and none where none belongs."""
    placed: dict[Key, Obj] = {}
    for key, obj in objects.items():
        served = catalog.kinds.get(key.group_kind)
        if served and served.preferred.namespaced != bool(key.namespace):
            if not key.namespace and len(set(homes)) > 1:
                raise UsageError(f"{key} has no namespace.", "Give one -n, or add it to the file.")
            obj = meta.with_metadata(obj, namespace="" if key.namespace else homes[0])
        if placed.setdefault(key_of(obj), obj) != obj:
            raise UsageError(
                f"{key_of(obj)} is in the directory twice, with and without a namespace.",
                "Remove one of the two.",
            )
    return placed
