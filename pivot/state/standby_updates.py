"""How a sync changes a standby's record: before its first write, and after its last."""

import hashlib
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

import orjson

from pivot.cluster.reading.inventory import Inventory
from pivot.graph.fates import Fate, outermost_anchors
from pivot.graph.model import TARGET, ClusterGraph
from pivot.graph.selection import Selection
from pivot.objects import meta
from pivot.objects.keys import Key, Obj
from pivot.plan import checks, epochs, standby, unstoppable
from pivot.plan.model import Plan
from pivot.plan.standby import Hazard, Unit
from pivot.providers.model import Anchor
from pivot.state.records import Record
from pivot.state.standby import Standby
from pivot.state.standby_store import Standbys

# These stop a move, but say nothing against taking over from a source that is down.
_HARMLESS = (checks.LIVE_ON_BOTH_SIDES, checks.TARGET_DIFFERS)
_PEAK_LASTS = timedelta(hours=1)


def units_of(plan: Plan, self_hosted: Sequence[Key] = ()) -> dict[Key, Unit]:
    """The selection's clusters and spares, by their keys on the target."""
    fates = plan.fates
    graph = fates.graph
    keys = {key for key in epochs.units(graph, fates.anchors) if fates.of[key] is Fate.MOVE}
    unsettled: dict[Key, str] = {}
    hazards: dict[Key, list[Hazard]] = {}
    for finding in plan.blocking:
        key = finding.key
        if finding.check in _HARMLESS or (key and key not in fates.of):
            continue
        concerned = keys if key is None else {key} & keys or outermost_anchors(fates, key)
        if key and finding.check.harms_copy:
            hazard = Hazard(finding.check.id, plan.copies.mapping.key(key), finding.message)
            # What is part of no unit is unpaused with the first that takes over.
            for each in concerned or keys:
                hazards.setdefault(each, []).append(hazard)
            continue
        for each in concerned:
            unsettled.setdefault(each, str(finding))
    return {
        plan.copies.mapping.key(key): Unit(
            source=key,
            source_uid=meta.uid(graph.objects[key]),
            epoch=plan.decisions[key].source.number,
            spare=graph.rules.kind(key).anchor is Anchor.HOST,
            complete=False,
            unsettled=unsettled.get(key, ""),
            hazards=tuple(hazards.get(key, ())),
            self_hosted=key in self_hosted,
        )
        for key in sorted(keys)
    }


def behind(plan: Plan, units: dict[Key, Unit]) -> set[Key]:
    """The clusters and spares for which there is something to write."""
    target, prune = plan.prune_steps()
    keys = {step.key for step in (*prune, *plan.write_steps(frozen=False, after=prune))}
    if not keys:
        return set()
    source, rename = plan.fates.graph, plan.copies.mapping.key

    def members(key: Key) -> Iterator[Key]:
        yield from map(rename, standby.members(source, units[key].source))
        if target and key in target.objects:
            yield from standby.members(target, key)

    return {key for key in units if not keys.isdisjoint(members(key))}


@asynccontextmanager
async def rewriting(
    standbys: Standbys, run: Record, plan: Plan, selection: Selection
) -> AsyncIterator[None]:
    """Around a run's writes to a standby: no failover may trust what is half written."""
    units = units_of(plan) if plan.copies.owned.standby else {}
    keys = behind(plan, units) if units else set()
    found = await standbys.of(run.source) if keys else None
    if found is None:
        yield
        return

    async def change(**fields: Callable[[Key], Any]) -> None:
        def changed(now: Standby | None) -> Standby | None:
            if now is None:
                return None
            new = {
                key: replace(now.units[key], **{name: of(key) for name, of in fields.items()})
                for key in keys & now.units.keys()
            }
            return replace(now, units={**now.units, **new})

        await standbys.change(found, changed)

    await change(complete=lambda _: False)
    yield

    def with_data(now: Standby | None) -> Standby | None:
        return now and replace(now, data=replace(now.data, unstoppable=_data(now, plan, selection)))

    # What is kept as data must be as new as the copies, before these count as whole.
    await standbys.change(found, with_data)
    graph = plan.graph_of_copies()
    await change(
        complete=lambda key: key in graph.objects,
        members=lambda key: standby.fingerprint(graph, key),
    )


def with_incomplete(now: Standby, units: dict[Key, Unit], keys: set[Key]) -> Standby:
    marked = {
        key: replace(now.units.get(key, units[key]), complete=False, source_down="") for key in keys
    }
    return replace(now, units={**now.units, **marked})


def confirmed(now: Standby, keys: Iterable[Key], read_at: datetime) -> Standby:
    """These units are whole, and match their source as it was then."""
    time = read_at.isoformat()
    units = {
        key: replace(unit, complete=True, synced_at=max(unit.synced_at, time))
        for key in keys
        if (unit := now.units.get(key))
    }
    return replace(now, units={**now.units, **units})


def completed(
    now: Standby,
    plan: Plan,
    target: Inventory,
    selection: Selection,
    whole: dict[Key, Unit],
    read_at: datetime,
) -> Standby:
    fates, copies = plan.fates, plan.copies
    rename = copies.mapping.key
    data = _data(now, plan, selection)
    objects = unstoppable.with_data(target.objects, data)
    graph = ClusterGraph(copies.rules, TARGET, objects, target.catalog)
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

    units = {key: unit for key, unit in now.units.items() if remains(key)} | synced
    baselines = {} if all(unit.synced_at for unit in units.values()) else now.data.baselines
    kinds, served = {key.group_kind for key in fates.carried}, fates.graph.catalog.kinds
    return replace(
        with_peak(now, selection, size_of(plan), read_at),
        units=units,
        data=replace(now.data, unstoppable=data, baselines=baselines),
        versions={str(k): served[k].preferred.api_version for k in sorted(kinds) if k.group},
    )


def _data(now: Standby, plan: Plan, selection: Selection) -> tuple[Obj, ...]:
    """The unstoppable objects: those that this sync leaves alone, and then its own."""
    fates, copies = plan.fates, plan.copies
    rename = copies.mapping.key
    chosen = standby.on_target(selection, copies.mapping, ())

    def is_kept(each: Obj) -> bool:
        key = Key(*each["key"])
        return key in copies.spared or (
            key not in copies.sources
            and (
                not chosen.covers(key.namespace)
                or any(Key(*near) in copies.spared for near in each["near"])
            )
        )

    ours = unstoppable.describe(
        fates.graph, fates.carried, rename, lambda key: copies.wanted(rename(key))
    )
    return (
        *filter(is_kept, now.data.unstoppable),
        *(each for each in ours if Key(*each["key"]) not in copies.spared),
    )


def peak_of(now: Standby | None, selection: Selection, read_at: datetime) -> int:
    size, when = (now.peaks if now else {}).get(_name(selection), (0, ""))
    return size if when and read_at - datetime.fromisoformat(when) < _PEAK_LASTS else 0


def size_of(plan: Plan) -> int:
    """What is skipped for now has not been lost."""
    copies = plan.copies
    if not copies.spared:
        return len(copies.sources)
    namespaces = {key.namespace for key in copies.sources}
    spared = (key for key in copies.spared if key.namespace in namespaces)
    return len(copies.sources) + sum(
        copies.owned.covers(copies.target[key]) for key in spared if key in copies.target
    )


def with_peak(now: Standby, selection: Selection, size: int, read_at: datetime) -> Standby:
    # Below half, the user has allowed the loss.
    if size < peak_of(now, selection, read_at) <= 2 * size:
        return now
    fresh = {
        name: peak
        for name, peak in now.peaks.items()
        if read_at - datetime.fromisoformat(peak[1]) < _PEAK_LASTS
    }
    return replace(now, peaks=fresh | {_name(selection): (size, read_at.isoformat())})


def _name(selection: Selection) -> str:
    return hashlib.sha256(orjson.dumps(selection.to_json())).hexdigest()[:12]
