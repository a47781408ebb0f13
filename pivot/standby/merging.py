"""Carries an old source's edits over to the manager, and records that they are decided."""

import secrets
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from pivot import tasks
from pivot.cluster.live import LiveCluster
from pivot.graph.mapping import KeyMapping
from pivot.objects import meta, paths
from pivot.objects.findings import Finding
from pivot.objects.keys import Key, Obj, key_of
from pivot.plan import standby
from pivot.plan.baselines import Baseline
from pivot.plan.divergence import Divergence
from pivot.plan.exemptions import unexempted
from pivot.plan.model import Plan
from pivot.plan.review import FleetView
from pivot.providers.model import Control
from pivot.state.standby import Standby
from pivot.state.standby_store import Standbys


def review(plan: Plan, chosen: Sequence[Divergence]) -> Iterator[Finding]:
    """The manager's controllers act on an edit at once, so it gets the providers' checks."""
    graph, view = plan.fates.graph, FleetView(plan.fates, KeyMapping())
    for each in chosen:
        if each.original is None:
            if graph.rules.control(plan.copies.target[each.key]) is not Control.INERT:
                message = "the manager lacks it, and its controller would act on it at once"
                yield standby.CANNOT_MERGE.on(each.key, message)
        elif check := graph.rules.kind(each.key).check:
            before = graph.objects[each.original]
            known = {finding.check for finding in check(before, view)}
            for finding in check(_merged(plan, each, before), view):
                if finding.check not in known:
                    yield replace(
                        finding,
                        message=f"With the old source's edit: {finding.message}",
                        remedy=f"If that is meant, add --allow {finding.check.id}. Otherwise keep "
                        f"the manager's, with --keep manager --only {each.original}.",
                    )


async def merge(manager: LiveCluster, plan: Plan, chosen: Sequence[Divergence]) -> None:
    async def one(each: Divergence) -> None:
        key = key_of(obj := _as_on_manager(plan, each.key))
        if await manager.inventory.read(key):
            await manager.edit(key, partial(_merged, plan, each))
        else:
            body, resource = _new(plan, obj), manager.inventory.resource(key)
            await manager.write(lambda: manager.client.create(resource, body))

    await tasks.each(one, chosen)


async def settle(
    old: LiveCluster, found: Standby, plan: Plan, chosen: Sequence[Divergence]
) -> None:
    """Each object becomes its own baseline. A sync may overwrite it, unless it is edited again."""
    key, objects = secrets.token_hex(32), (plan.copies.target[each.key] for each in chosen)
    decided = {meta.uid(obj): Baseline.of(obj, plan.copies.rules, key) for obj in objects}

    def change(now: Standby | None) -> Standby | None:
        return now and replace(
            now, data=replace(now.data, baselines={**now.data.baselines, **decided})
        )

    await Standbys(old).change(found, change)


def _back(plan: Plan) -> KeyMapping:
    return KeyMapping({new: old for old, new in plan.copies.mapping.namespaces.items()})


def _as_on_manager(plan: Plan, key: Key) -> Obj:
    rules = plan.copies.rules
    return _back(plan).apply(rules.portable(unexempted(plan.copies.target[key])), rules)


def _merged(plan: Plan, divergence: Divergence, obj: Obj) -> Obj:
    """Only the fields that were edited, so that the manager's own edits stay too."""
    edited = _as_on_manager(plan, divergence.key)
    for field in divergence.fields:
        obj = paths.put(obj, field.path, paths.get(edited, field.path))
    return obj


def _new(plan: Plan, obj: Obj) -> Obj:
    copies, originals = plan.copies, plan.fates.graph.objects
    uids = {
        meta.uid(copies.target[there]): meta.uid(originals[here])
        for there, here in copies.sources.items()
        if there in copies.target
    }
    owners = [ref | {"uid": uids[ref["uid"]]} for ref in meta.owners(obj) if ref["uid"] in uids]
    kept = ("name", "namespace", "labels", "annotations")
    metadata = {name: value for name, value in obj["metadata"].items() if name in kept}
    return meta.with_metadata({**obj, "metadata": metadata}, ownerReferences=owners)
