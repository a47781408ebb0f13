"""`diff`: compares any two of a cluster, a standby and a snapshot. It writes nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pivot.api.controls import Controls
from pivot.api.failures import ChecksRefusedError
from pivot.api.options import FleetOptions, StoreOptions
from pivot.api.results import JSON_VERSION, Result
from pivot.api.specs import DiffSpec
from pivot.apply.request import Request
from pivot.apply.unread import review_unread
from pivot.cluster.opened import Clusters
from pivot.cluster.reading.survey import Surveyor
from pivot.graph.fates import Fate, Fates, decide
from pivot.graph.mapping import KeyMapping
from pivot.graph.model import SOURCE, ClusterGraph
from pivot.move.opening import open_fleet
from pivot.objects.findings import Finding
from pivot.objects.keys import Key, Obj, key_of
from pivot.plan import unstoppable
from pivot.plan.review import review_selection
from pivot.providers.rules import Rules
from pivot.snapshots.browsing import load
from pivot.snapshots.changes import changes
from pivot.snapshots.model import Snapshot
from pivot.snapshots.restoring import as_source
from pivot.state.evidence import read_state


@dataclass(frozen=True)
class ComparisonResult(Result):
    old: str
    new: str
    changes: Sequence[Obj]
    findings: Sequence[Finding]

    def to_json(self) -> Obj:
        return {
            "version": JSON_VERSION,
            "old": self.old,
            "new": self.new,
            "identical": not self.changes,
            "changes": list(self.changes),
            "findings": [each.to_json() for each in self.findings],
        }


@dataclass(frozen=True)
class _Side:
    name: str
    objects: dict[Key, Obj]
    request: Request
    rules: Rules
    # What could not be read, and the flags that match nothing here.
    unread: list[Finding]
    unmatched: list[Finding]


async def diff(spec: DiffSpec, controls: Controls) -> ComparisonResult:
    fleet = spec.fleet
    fleet.refuse_translation()
    if spec.new is None:
        fleet.require_target("Give --to-kubeconfig, or --store with --to-snapshot.")
    with controls.stop.watching():
        older, newer = await _load(spec.old), await _load(spec.new)
        if snapshot := older or newer:
            # What a snapshot never covered must not look as if it had come or gone.
            fleet = as_source(snapshot, fleet)[0]
        target = fleet.kubeconfigs.target
        fleet = replace(fleet, kubeconfigs=replace(fleet.kubeconfigs, target=None))
        old = await _read(fleet, older, controls, "old side")
        names = tuple(map(old.request.mapping.namespace, old.request.selection.namespaces))
        selection = replace(
            fleet.selection, namespaces=names, namespace_map={}, to_namespace="", patch_files=()
        )
        kubeconfigs = replace(fleet.kubeconfigs, source=target or fleet.kubeconfigs.source)
        other = replace(fleet, selection=selection, kubeconfigs=kubeconfigs)
        new = await _read(other, newer, controls, "new side")
    on_both = {each.message for each in new.unmatched}
    findings = [*old.unread, *new.unread, *(f for f in old.unmatched if f.message in on_both)]
    if any(each.blocks for each in findings):
        raise ChecksRefusedError(findings)
    renamed = (old.request.mapping.apply(obj, old.rules) for obj in old.objects.values())
    found = changes({key_of(obj): obj for obj in renamed}, new.objects, old.rules)
    return ComparisonResult(old.name, new.name, list(found), findings)


async def _load(store: StoreOptions | None) -> Snapshot | None:
    return await load(store.location, store.identities, store.snapshot) if store else None


async def _read(
    fleet: FleetOptions, snapshot: Snapshot | None, controls: Controls, role: str
) -> _Side:
    stored = as_source(snapshot, fleet)[1] if snapshot else None
    async with open_fleet(fleet, controls, stored) as (clusters, request):
        fates = await _survey(clusters, request)
    selection, mark = request.selection, request.allowances.mark
    keys = fates.having(Fate.MOVE, Fate.COPY, Fate.DROP)
    return _Side(
        snapshot.id if snapshot else clusters.source_identity.server,
        {key: fates.graph.objects[key] for key in keys},
        request,
        clusters.rules,
        mark(review_unread(clusters.source_inventory, role, selection, clusters.rules)),
        mark(review_selection(fates, selection, KeyMapping())),
    )


async def _survey(clusters: Clusters, request: Request) -> Fates:
    """With what a standby there keeps as data, and all that is reached through that."""
    inventory, rules = clusters.source_inventory, clusters.rules
    fates = await Surveyor(inventory, rules).survey(request.selection)
    state = await read_state(clusters.source) if clusters.source else None
    data = [each for found in (state.standbys if state else ()) for each in found.data.unstoppable]
    for _ in range(2 if data else 0):
        await inventory.fetch(key for key in fates.carried if key in inventory.objects)
        objects = unstoppable.with_data(inventory.objects, data)
        fates = decide(ClusterGraph(rules, SOURCE, objects, inventory.catalog), request.selection)
    return fates
