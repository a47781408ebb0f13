"""Copies what chosen objects name into a third cluster. It writes nothing to the source."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pivot.api.controls import Controls
from pivot.api.failures import ChecksRefusedError, FindingsError
from pivot.api.results import JSON_VERSION, Result
from pivot.api.specs import CopyHardwareSpec
from pivot.apply.copying import copy_once
from pivot.apply.walker import Walker, walker_for
from pivot.cluster.live import LiveCluster
from pivot.cluster.opened import Clusters
from pivot.cluster.reading.inventory import Inventory
from pivot.cluster.reading.sources import Scope
from pivot.errors import RefusedError, UsageError
from pivot.graph.model import SOURCE, ClusterGraph
from pivot.graph.selection import Selection
from pivot.move.opening import open_fleet
from pivot.objects import masking, meta, paths
from pivot.objects.findings import Finding
from pivot.objects.identity import Identity
from pivot.objects.keys import NAMESPACE, Key, Obj
from pivot.objects.patterns import Pattern
from pivot.objects.selectors import parse_selector
from pivot.plan import checks
from pivot.plan.convergence import plan_writes
from pivot.plan.copies import CopyState, OwnedCopies
from pivot.plan.supplies import Supplies
from pivot.providers.supply import Supply

_MOST_DETAILS = 10
_NO_OBJECT: Obj = {"metadata": {}}


@dataclass(frozen=True, slots=True)
class Supplied:
    key: Key
    # "create", "update", "unchanged", or "foreign" for an object that pivot did not create.
    action: str
    # The fields that are written, and those that differ but are the target's to set.
    changed: Sequence[str]
    kept: Sequence[str]

    def to_json(self) -> Obj:
        fields = {"changed": list(self.changed), "kept": list(self.kept)}
        return {"object": self.key.to_json(), "action": self.action, **fields}


@dataclass(frozen=True, kw_only=True)
class SupplyResult(Result):
    source: str
    target: str
    dry_run: bool
    objects: Sequence[Supplied]
    findings: Sequence[Finding]

    def to_json(self) -> Obj:
        return {
            "version": JSON_VERSION,
            "source": self.source,
            "target": self.target,
            "dryRun": self.dry_run,
            "objects": [each.to_json() for each in self.objects],
            "findings": [each.to_json() for each in self.findings],
        }


async def copy_supply(spec: CopyHardwareSpec, controls: Controls, supply: Supply) -> SupplyResult:
    parse_selector(spec.selector)
    with controls.stop.watching():
        async with open_fleet(spec.fleet, controls) as (clusters, request):
            target = clusters.target
            assert target is not None
            if clusters.are_the_same:
                raise UsageError("Both kubeconfigs name one cluster.", "There is nothing to copy.")
            objects, findings = await _gather(
                clusters,
                supply,
                await _chosen(clusters.source_inventory, request.selection, spec, supply),
            )
            await target.inventory.fetch(objects)
            graph = ClusterGraph(clusters.rules, SOURCE, objects, clusters.source_inventory.catalog)
            copies = Supplies(
                graph, target.inventory.objects, _owned(clusters.source_identity), supply
            )
            findings = request.allowances.mark([*findings, *_review(copies, target)])
            if any(each.blocks for each in findings):
                raise ChecksRefusedError(findings)
            entries = [_entry(copies, key) for key in sorted(objects)]
            if not spec.dry_run:
                await _write(walker_for(clusters), target, copies)
            return SupplyResult(
                source=clusters.source_identity.server,
                target=target.identity.server,
                dry_run=spec.dry_run,
                objects=entries,
                findings=findings,
            )


def _owned(identity: Identity) -> OwnedCopies:
    """The same for every run from one cluster, so that each knows the earlier copies."""
    digest = hashlib.sha256((identity.uid or identity.server).encode()).hexdigest()
    return OwnedCopies.of(f"supply-{digest[:10]}")


async def _chosen(
    inventory: Inventory, selection: Selection, spec: CopyHardwareSpec, supply: Supply
) -> list[Key]:
    kind, namespaces = supply.chosen, selection.namespaces or ("",)
    await inventory.scan((Scope(kind, name) for name in namespaces), whole=[kind])
    if inventory.unlisted:
        raise RefusedError(f"The source does not let this user list {kind}.", "Grant list on it.")
    selector = parse_selector(spec.selector)
    keys = [key for key, obj in inventory.objects.items() if selector.matches(meta.labels(obj))]
    chosen = set() if spec.names else set(keys)
    for name in spec.names:
        matcher = Pattern("", kind.kind.lower(), kind.group, "*", name).bind(inventory.catalog)
        if not (found := set(filter(matcher.matches, keys))):
            raise RefusedError(f"No {kind.kind} matches {name!r}.", "Check the name, -n and -l.")
        chosen |= found
    return sorted(chosen)


async def _gather(
    clusters: Clusters, supply: Supply, chosen: list[Key]
) -> tuple[dict[Key, Obj], list[Finding]]:
    inventory, first = clusters.source_inventory, supply.steps[0]
    frontier = chosen
    objects: dict[Key, Obj] = {}
    findings = []
    for kind in supply.steps:
        links = [
            (key, link)
            for key in frontier
            for link in clusters.rules.links(inventory.objects[key])
            if link.to.group_kind == kind
        ]
        await inventory.fetch(link.to for _, link in links)
        frontier = sorted({link.to for _, link in links} & inventory.objects.keys())
        objects |= {key: inventory.objects[key] for key in frontier}
        findings += [
            checks.REFERENCE_MISSING.on(key, f"{link.via} names {link.to}, which was not found")
            for key, link in links
            if link.to not in objects
        ]
    findings += _unreadable(inventory, "source")
    if not objects:
        message = f"no selected {supply.chosen.kind} names {first.kind} that the source has"
        findings.append(checks.EMPTY_SELECTION.on(None, message))
    return objects, findings


def _unreadable(inventory: Inventory, role: str) -> Iterator[Finding]:
    for key in sorted(inventory.unreadable):
        yield checks.CANNOT_READ.on(key, f"the {role} does not let this user read it")


def _review(copies: Supplies, target: LiveCluster) -> Iterator[Finding]:
    yield from _unreadable(target.inventory, "target")
    for kind in sorted({key.group_kind for key in copies.sources} - target.catalog.kinds.keys()):
        yield checks.KIND_NOT_SERVED.on(None, f"the target does not serve {kind}")
    for key in copies.sources:
        if any(map(meta.terminating, (copies.original(key), copies.target.get(key, _NO_OBJECT)))):
            yield checks.OBJECT_TERMINATING.on(key, "it or its copy is being deleted")
        elif copies.state(key) is CopyState.FOREIGN and (found := copies.outdated(key)):
            listed = copies.rules.kind(key).secret_fields
            details = (masking.describe(each, listed) for each in found[:_MOST_DETAILS])
            yield checks.TARGET_DIFFERS.on(
                key,
                "the target has a different object of that name",
                *details,
                remedy="Make the two the same, or give --allow to keep the target's as it is.",
            )


def _entry(copies: Supplies, key: Key) -> Supplied:
    state, changed = copies.state(key), copies.outdated(key)
    ours = "update" if changed else "unchanged"
    return Supplied(
        key,
        {CopyState.MISSING: "create", CopyState.FOREIGN: "foreign"}.get(state, ours),
        [paths.show(each.path) for each in changed if state is CopyState.OURS],
        [paths.show(each.path) for each in copies.theirs(key)],
    )


async def _write(walker: Walker, target: LiveCluster, copies: Supplies) -> None:
    for name in sorted({key.namespace for key in copies.sources.keys() - copies.target.keys()}):
        key = Key(*NAMESPACE, "", name)
        await target.inventory.fetch([key])
        if key not in target.inventory.objects and key not in target.inventory.unreadable:
            namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
            await target.create_namespace(namespace)
    if failed := await copy_once(target, copies, plan_writes(copies, frozen=True), walker):
        raise FindingsError(
            "Some copies could not be written to the target.", failed, "Run the same command again."
        )
