"""How a sync changes a standby's record: before its first write, and after its last."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime

from pivot.discovery.inventory import Inventory
from pivot.engine import dormant
from pivot.engine.assessor import outermost_anchors
from pivot.engine.standby import Standby
from pivot.graph.fates import Fate
from pivot.graph.model import TARGET, FleetGraph
from pivot.graph.selection import Selection
from pivot.objects import meta
from pivot.objects.keys import Key
from pivot.plan import checks, epochs, standby
from pivot.plan.assessment import Assessment
from pivot.plan.standby import Unit
from pivot.providers.model import Anchor

# These stop a move, but say nothing against taking over from a source that is down.
_HARMLESS = (checks.LIVE_ON_BOTH_SIDES, checks.TARGET_DIFFERS)


def units_of(
    assessment: Assessment, known: epochs.Epochs, self_hosted: Sequence[Key]
) -> dict[Key, Unit]:
    """The selection's clusters and spares, by their keys on the target."""
    fates = assessment.fates
    graph = fates.graph
    keys = {key for key in epochs.units(graph, fates.anchors) if fates.of[key] is Fate.MOVE}
    unsettled: dict[Key, str] = {}
    for finding in assessment.blocking:
        key = finding.key
        if finding.check in _HARMLESS or (key and key not in fates.of):
            continue
        concerned = keys if key is None else {key} & keys or outermost_anchors(fates, key)
        for each in concerned:
            unsettled.setdefault(each, str(finding))
    return {
        assessment.copies.mapping.key(key): Unit(
            source=key,
            source_uid=meta.uid(graph.objects[key]),
            epoch=epochs.number_of(known, key, graph.objects[key]),
            spare=graph.rules.kind(key).anchor is Anchor.HOST,
            complete=False,
            unsettled=unsettled.get(key, ""),
            self_hosted=key in self_hosted,
        )
        for key in sorted(keys)
    }


def behind(assessment: Assessment, units: dict[Key, Unit]) -> set[Key]:
    """The clusters and spares for which there is something to write."""
    target, prune = assessment.prune_steps()
    keys = {step.key for step in (*prune, *assessment.write_steps(frozen=False, after=prune))}
    if not keys:
        return set()
    source, rename = assessment.fates.graph, assessment.copies.mapping.key

    def members(key: Key) -> Iterator[Key]:
        yield from map(rename, standby.members(source, units[key].source))
        if target and key in target.objects:
            yield from standby.members(target, key)

    return {key for key in units if not keys.isdisjoint(members(key))}


def with_incomplete(now: Standby, units: dict[Key, Unit], keys: set[Key]) -> Standby:
    marked = {key: replace(now.units.get(key, units[key]), complete=False) for key in keys}
    return replace(now, units={**now.units, **marked})


def completed(
    now: Standby,
    assessment: Assessment,
    target: Inventory,
    selection: Selection,
    whole: dict[Key, Unit],
    read_at: datetime,
) -> Standby:
    fates, copies = assessment.fates, assessment.copies
    rename = copies.mapping.key
    graph = FleetGraph(copies.rules).add_cluster(TARGET, target.objects, target.catalog)
    synced = {
        key: replace(
            unit,
            complete=True,
            synced_at=read_at.isoformat(),
            members=standby.fingerprint(graph, key),
        )
        for key, unit in whole.items()
        if key in graph.objects
    }
    current = set(map(rename, epochs.units(fates.graph, fates.anchors)))

    def remains(key: Key) -> bool:
        if key in copies.sources:
            return key in current
        return key in graph.objects or not target.covers(key)

    chosen = standby.on_target(selection, copies.mapping, ())
    elsewhere = (
        each
        for each in now.vault.dormant
        if (key := Key(*each["key"])) not in copies.sources
        and (
            not chosen.covers(key.namespace)
            or any(Key(*near) in copies.spared for near in each["near"])
        )
    )
    asleep = dormant.describe(
        fates.graph, fates.carried, rename, lambda key: copies.wanted(rename(key))
    )
    return replace(
        now,
        units={key: unit for key, unit in now.units.items() if remains(key)} | synced,
        vault=replace(now.vault, dormant=(*elsewhere, *asleep)),
    )
