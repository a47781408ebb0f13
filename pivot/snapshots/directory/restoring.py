"""`--from-directory`: the files that pivot or clusterctl wrote, as a move's source."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import orjson

from pivot import tasks
from pivot.api.controls import Controls
from pivot.api.events import Checked, Notice
from pivot.api.failures import ChecksRefusedError, FindingsError
from pivot.api.specs import MoveOptions, TakeoverOptions
from pivot.cluster import node_check
from pivot.errors import UsageError
from pivot.files.rules import rules_with
from pivot.graph.fates import Fate
from pivot.graph.model import TARGET
from pivot.kube import read_catalog
from pivot.move import probing
from pivot.move.moving import move
from pivot.move.reports import Outcome, Report
from pivot.move.session import Session, Stored, connected, open_session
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
from pivot.standby.source_down import take_over
from pivot.standby.syncing import Origin, Syncer


@dataclass(frozen=True, slots=True, kw_only=True)
class _Directory(Stored):
    # Of its oldest file.
    written_at: datetime


async def from_directory(options: MoveOptions, controls: Controls, path: Path) -> Stored:
    """The directory's objects as their users left them, to be a move's source."""
    access = options.clusters.target
    assert access is not None
    files = read_directory(path, lambda skipped: controls.listener(Notice(f"Skipped {skipped}.")))
    objects, latest = as_they_were(files)
    origins = dict.fromkeys(objects, latest) | sources_of(files) if latest.server else {}
    providers = sorted({text for source in set(origins.values()) for text in source.providers})
    rules = rules_with(options.choice.provider_files, providers)
    with controls.stop.watching():
        async with connected(TARGET, access, options.limits, controls, rules) as client:
            if access.kubeconfig is None:
                controls.listener(Notice(f"No --to-kubeconfig: the target is {client.server}."))
            homes = options.choice.namespaces or (client.default_namespace,)
            objects = _placed(objects, await read_catalog(client), homes)
    objects = clusterctl.without_backup_pauses(objects, rules)
    # Not by path or content: a run must be found again on another machine, and after a fix.
    members = orjson.dumps(sorted((*key, meta.uid(obj)) for key, obj in objects.items()))
    identity = Identity(f"directory:{hashlib.sha256(members).hexdigest()[:32]}", shown(path))
    review = partial(_review, objects, latest.server)
    times = [each.written_at for each in set(origins.values()) if each.written_at]
    return _Directory(
        identity,
        list(objects.values()),
        review=review,
        review_origin=partial(_review_origin, origins),
        spares_apart=bool(origins),
        providers=providers,
        written_at=min(times, default=datetime.now(UTC)),
    )


async def restore_directory(
    options: MoveOptions, controls: Controls, stored: Stored | None
) -> Report:
    """A move of the clusters. Then the spares become a standby's, which `release` frees."""
    assert isinstance(stored, _Directory)
    try:
        report = await move(options, controls, stored)
    except ChecksRefusedError as error:
        blocking = {each.check for each in error.findings if each.blocks}
        waiting = [each for each in error.findings if each.check is SPARE_WAITS]
        if blocking != {checks.EMPTY_SELECTION} or not waiting:
            raise
        controls.listener(Checked(waiting))
        report = Report(Outcome.MOVED, None, 0, 0, waiting)
    if not stored.spares_apart:
        return report
    try:
        steps = await _hold_spares(replace(options, wait_healthy=None), controls, stored)
    except FindingsError as error:
        cause = "The clusters are restored, but not every spare host."
        raise FindingsError(cause, error.findings, "Run the same command again.") from None
    return replace(report, next_steps=[*report.next_steps, *steps])


async def _hold_spares(
    options: MoveOptions, controls: Controls, stored: _Directory
) -> Sequence[str]:
    """Returns what the user has yet to do."""
    with controls.stop.watching():
        async with open_session(options, controls, stored) as session:
            session = replace(session, request=replace(session.request, only=Anchor.HOST))
            syncer = Syncer(session, Origin(stored.written_at))
            if not await syncer.has_units():
                return []
            if failures := (await syncer.round()).failures:
                raise FindingsError("", failures)
    vouched = TakeoverOptions(source_is_down=True)
    taken = replace(
        options, choice=replace(options.choice, stored_providers=tuple(stored.providers))
    )
    return (await take_over(taken, vouched, controls, stored.identity)).next_steps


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


def _review(objects: Mapping[Key, Obj], origin: str, plan: Plan) -> Iterator[Finding]:
    fates = plan.fates
    waiting = [each.key for each in plan.findings if each.check is SPARE_WAITS and each.key]
    rules, graph = fates.graph.rules, fates.graph
    # A step of their own restores these.
    spares = used_by(graph, waiting)
    yield checks.SOURCE_MAY_RUN.on(
        None,
        f"if {origin or 'the cluster that these files came from'} still runs this fleet, "
        "it will have two managers",
    )
    for key, obj in sorted(objects.items()):
        if key in fates.carried:
            yield from clusterctl.check_stored(key, obj, rules)
            if rules.is_paused(obj):
                yield checks.STAYS_PAUSED.on(key, "nothing shows that the backup made its pause")
        elif fates.of.get(key) is Fate.DROP:
            yield checks.NOT_RESTORED.on(key, "it is a finished job, which would run again")
        elif key.group_kind != NAMESPACE and key not in spares:
            why = fates.reasons.get(key, "it is outside the selection")
            yield checks.NOT_RESTORED.on(key, why)


async def _review_origin(
    origins: Mapping[Key, Source], session: Session, plan: Plan
) -> list[Finding]:
    """A directory is unpaused as a snapshot is: only if its source is down, and it is not stale."""
    fates = plan.fates
    keys = [key for key in (*fates.having(Fate.MOVE), *plan.decisions) if key in origins]
    sources = {
        (each.uid, each.server): Identity(each.uid, each.server, each.authority, each.server_name)
        for each in map(origins.__getitem__, keys)
    }
    asked = await tasks.each(partial(probing.ask_source, session), sources.values())
    if answering := [finding for found in asked for finding in found]:
        return answering

    def is_old(key: Key) -> bool:
        when = origins[key].written_at
        return node_check.is_due((datetime.now(UTC) - when).total_seconds() if when else None)

    old = filter(is_old, fates.carried.intersection(keys))
    allowances = session.request.allowances
    return await node_check.compare(session.source_inventory, fates.graph, sorted(old), allowances)
