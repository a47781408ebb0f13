"""`--from-directory`: the files that pivot or clusterctl wrote, as a move's source."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import orjson

from pivot.engine.events import Checked, Notice
from pivot.engine.failures import ChecksRefusedError, FindingsError
from pivot.engine.sites import Identity
from pivot.errors import UsageError
from pivot.graph.fates import Fate
from pivot.graph.model import TARGET
from pivot.kube import read_catalog
from pivot.objects import meta
from pivot.objects.findings import Finding
from pivot.objects.keys import NAMESPACE, Key, Obj, key_of
from pivot.objects.resources import Catalog
from pivot.operations.controls import Controls
from pivot.operations.moving import move
from pivot.operations.options import MoveOptions, TakeoverOptions
from pivot.operations.provider_files import rules_with
from pivot.operations.reports import Outcome, Report
from pivot.operations.session import Stored, connected, open_session
from pivot.operations.syncing import Origin, Syncer
from pivot.operations.takeover import take_over
from pivot.plan import checks
from pivot.plan.assessment import Assessment
from pivot.plan.standby import SPARE_WAITS, used_by
from pivot.providers import clusterctl
from pivot.providers.model import Anchor
from pivot.snapshots.directory import read_directory, shown
from pivot.snapshots.directory_index import as_they_were, sources_of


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
        async with connected(TARGET, access, options.pace, controls, rules) as client:
            if access.kubeconfig is None:
                controls.listener(Notice(f"No --to-kubeconfig: the target is {client.server}."))
            homes = options.choice.namespaces or (client.default_namespace,)
            objects = _placed(objects, await read_catalog(client), homes)
    objects = clusterctl.without_backup_pauses(objects, rules)
    # Not by path or content: a run must be found again on another machine, and after a fix.
    members = orjson.dumps(sorted((*key, meta.uid(obj)) for key, obj in objects.items()))
    identity = Identity(f"directory:{hashlib.sha256(members).hexdigest()[:32]}", shown(path))
    review = partial(_review, objects, latest.server)
    return Stored(identity, list(objects.values()), review, origins, providers)


async def restore_directory(
    options: MoveOptions, controls: Controls, stored: Stored | None
) -> Report:
    """A move of the clusters. Then the spares become a standby's, which `release` frees."""
    assert stored is not None
    try:
        report = await move(options, controls, stored)
    except ChecksRefusedError as error:
        blocking = {each.check for each in error.findings if each.blocks}
        waiting = [each for each in error.findings if each.check is SPARE_WAITS]
        if blocking != {checks.EMPTY_SELECTION} or not waiting:
            raise
        controls.listener(Checked(waiting))
        report = Report(Outcome.MOVED, None, 0, 0, waiting)
    if not stored.origins:
        return report
    try:
        steps = await _hold_spares(replace(options, wait_healthy=None), controls, stored)
    except FindingsError as error:
        cause = "The clusters are restored, but not every spare host."
        raise FindingsError(cause, error.findings, "Run the same command again.") from None
    return replace(report, next_steps=[*report.next_steps, *steps])


async def _hold_spares(options: MoveOptions, controls: Controls, stored: Stored) -> Sequence[str]:
    """Returns what the user has yet to do."""
    times = [each.written_at for each in set(stored.origins.values()) if each.written_at]
    with controls.stop.watching():
        async with open_session(options, controls, stored) as session:
            session = replace(session, request=replace(session.request, only=Anchor.HOST))
            syncer = Syncer(session, Origin(min(times, default=datetime.now(UTC))))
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


def _review(objects: Mapping[Key, Obj], origin: str, assessment: Assessment) -> Iterator[Finding]:
    fates = assessment.fates
    waiting = [each.key for each in assessment.findings if each.check is SPARE_WAITS and each.key]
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
