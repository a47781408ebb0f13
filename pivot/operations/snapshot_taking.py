"""`snapshot`: stores a fleet as it is at one point in time. It only reads the source."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from datetime import UTC, datetime
from typing import TypeVar

import trio

from pivot import tasks
from pivot.engine.epochs import read_epochs
from pivot.engine.events import Notice
from pivot.engine.failures import ChecksRefusedError, StoppedError
from pivot.engine.self_hosting import self_hosted
from pivot.engine.sites import Site
from pivot.engine.standby import Standbys
from pivot.errors import PivotError, RefusedError, UsageError
from pivot.kube import ForbiddenError
from pivot.objects.findings import Finding
from pivot.objects.keys import Key, Obj
from pivot.objects.resources import CRDS, NAMESPACES, Resource
from pivot.operations.controls import Controls
from pivot.operations.options import MoveOptions
from pivot.operations.provider_files import descriptions
from pivot.operations.session import Session, open_session
from pivot.operations.snapshot_options import SnapshotOptions
from pivot.operations.snapshot_reading import Reading, contents, read_fleet, without_foreign
from pivot.plan import checks
from pivot.plan.epochs import Epochs, number_of, units
from pivot.providers.installed import installed_providers
from pivot.snapshots import archive, names
from pivot.snapshots.keys import load_recipients
from pivot.snapshots.model import Snapshot
from pivot.snapshots.names import Entry
from pivot.snapshots.shelf import Shelf

T = TypeVar("T")

DOCUMENT_VERSION = 1

# With these, a snapshot would lack something that was asked for. No other finding stops one.
_REFUSING = (
    checks.EMPTY_SELECTION,
    checks.CLUSTER_NOT_FOUND,
    checks.PATTERN_UNUSED,
    checks.CANNOT_READ,
)
_REPORTED = (*_REFUSING, checks.KINDS_NOT_SEEN)


@dataclass(frozen=True, slots=True, kw_only=True)
class SnapshotReport:
    snapshot: Snapshot
    entry: Entry
    store: str
    left_out: Mapping[Key, str]
    findings: Sequence[Finding]
    pruned: Sequence[Entry] = ()
    seconds: float
    requests: int

    def to_json(self) -> Obj:
        return {
            "version": DOCUMENT_VERSION,
            "outcome": "taken",
            "store": self.store,
            **self.entry.to_json(),
            **summary(self.snapshot),
            "leftOut": [
                {"object": key.to_json(), "reason": why} for key, why in self.left_out.items()
            ],
            "findings": [finding.to_json() for finding in self.findings],
            "pruned": [entry.id for entry in self.pruned],
            "seconds": round(self.seconds, 3),
            "requests": self.requests,
        }


def summary(snapshot: Snapshot) -> Obj:
    kinds = Counter(obj["kind"] for obj in snapshot.objects)
    return {
        **archive.describe(snapshot),
        "objects": len(snapshot.objects),
        "kinds": dict(sorted(kinds.items())),
        "crds": [crd["metadata"]["name"] for crd in snapshot.crds],
    }


async def in_thread(work: Callable[[], T]) -> T:
    """Whatever a store was doing when it is abandoned happens whole or not at all."""
    return await trio.to_thread.run_sync(work, abandon_on_cancel=True)


async def take(options: SnapshotOptions, controls: Controls) -> SnapshotReport:
    started = trio.current_time()
    reading = MoveOptions(
        clusters=replace(options.clusters, target=None),
        choice=replace(
            options.choice, skip_unready=False, to_namespace="", namespace_map={}, patch_files=()
        ),
        pace=options.pace,
        allow=options.allow,
    )
    with controls.stop.watching():
        recipients = await in_thread(lambda: load_recipients(options.recipients))
        shelf = await in_thread(lambda: Shelf(options.store))
        shelf.check_writable()
        async with open_session(reading, controls) as session:
            snapshot, left_out, findings = await _capture(session)
            requests = sum(site.client.requests for site in session.sites)
        source = snapshot.source_uid or snapshot.source_server
        fleet = options.fleet or names.default_fleet(source, session.request.selection.to_json())
        time = await in_thread(lambda: shelf.next_time(fleet, snapshot.taken_at))
        if (time - snapshot.taken_at).total_seconds() > 60:
            controls.listener(Notice("The store has a snapshot from the future. Check the clocks."))
        snapshot = replace(snapshot, id=names.snapshot_id(fleet, time))
        controls.stop.check()
        entry = await in_thread(lambda: shelf.add(snapshot, recipients))
        pruned = await in_thread(lambda: _prune(shelf, entry, options))
    return SnapshotReport(
        snapshot=snapshot,
        entry=entry,
        store=shelf.location,
        left_out=left_out,
        findings=findings,
        pruned=pruned,
        seconds=trio.current_time() - started,
        requests=requests,
    )


async def back_up(move: MoveOptions, controls: Controls) -> str:
    """The id of a snapshot of what the move is about to take. A failure refuses the move."""
    assert move.backup is not None
    options = SnapshotOptions(
        **{field.name: getattr(move.backup, field.name) for field in fields(move.backup)},
        clusters=move.clusters,
        choice=move.choice,
        pace=move.pace,
        allow=move.allow,
    )
    try:
        report = await take(options, controls)
    except (UsageError, StoppedError, ChecksRefusedError):
        raise
    except PivotError as error:
        cause = f"The backup failed, so nothing was moved. {error.cause}"
        raise RefusedError(cause, error.remedy) from None
    controls.listener(Notice(f"Took snapshot {report.entry.id} into {report.store}."))
    return report.entry.id


def _prune(shelf: Shelf, added: Entry, options: SnapshotOptions) -> list[Entry]:
    if options.retention is None:
        return []
    try:
        # Whatever another run has added since is not this run's to count.
        entries = [entry for entry in shelf.entries(added.fleet) if entry <= added]
        return shelf.prune(entries, options.retention, datetime.now(UTC), dry_run=False)
    except PivotError as error:
        cause = f"Snapshot {added.id} is stored, but pruning failed. {error.cause}"
        raise PivotError(cause, error.remedy) from None


async def _capture(session: Session) -> tuple[Snapshot, dict[Key, str], list[Finding]]:
    site, selection = session.source, session.request.selection
    described = descriptions(session.rules)
    assert site is not None
    reading = await read_fleet(site, session.rules, session.request, session.controls.listener)
    findings = [_reworded(each) for each in reading.findings if each.check in _REPORTED]
    # After the objects, so that a handover in between is noticed.
    epochs, standby = await _history(session, site, findings)
    if any(finding.blocks for finding in findings):
        raise ChecksRefusedError(findings, "Refused. No snapshot was taken.")
    reading, left_out = without_foreign(reading, selection, epochs, standby)
    fates = reading.fates
    ours = [key for key in units(fates.graph, fates.anchors) if key in fates.carried]
    if left_out and not ours:
        key, reason = min(left_out.items())
        raise RefusedError(
            f"The source manages none of the selected clusters and hosts. {key}: {reason}.",
            "Take the snapshot on the site that manages them.",
        )
    objects, unsettled = contents(reading)
    surroundings, hosting = await tasks.both(
        lambda: _surroundings(site, reading, findings),
        lambda: self_hosted(site, fates),
    )
    namespaces, crds = surroundings
    snapshot = Snapshot(
        id="",
        taken_at=reading.time.replace(microsecond=reading.time.microsecond // 1000 * 1000),
        source_uid=site.identity.uid,
        source_server=site.identity.server,
        selection=selection.to_json() | ({"providers": described} if described else {}),
        objects=objects,
        namespaces=namespaces,
        crds=crds,
        providers=installed_providers(fates.graph.objects),
        unsettled=unsettled,
        epochs={key: number_of(epochs, key, fates.graph.objects[key]) for key in ours},
        self_hosted=hosting,
        consistency=reading.consistency,
    )
    return snapshot, left_out, findings


def _reworded(finding: Finding) -> Finding:
    if finding.check is checks.KINDS_NOT_SEEN:
        return replace(finding, remedy="If the fleet has objects of these, grant list on them.")
    return replace(finding, message=finding.message.replace("to move", "to snapshot"))


async def _history(
    session: Session, site: Site, findings: list[Finding]
) -> tuple[Epochs, set[Key]]:
    """The epochs, and the clusters and spares that the source holds as a standby."""
    try:
        epochs, standbys = await tasks.both(
            lambda: read_epochs(site), lambda: Standbys(site).all(vaults=False)
        )
    except ForbiddenError:
        unread = checks.CANNOT_READ.on(
            None,
            "cannot tell whether the source still manages the fleet",
            remedy=f"Grant list on configmaps in the namespace {site.state_namespace}.",
        )
        findings += session.request.allowances.mark([unread])
        return {}, set()
    return epochs, {key for standby in standbys for key in standby.units}


async def _surroundings(
    site: Site, reading: Reading, findings: list[Finding]
) -> tuple[list[Obj], list[Obj]]:
    """The Namespaces and CRDs of the objects. A restore can do without either."""

    async def read(resource: Resource, wanted: Iterable[str]) -> list[Obj]:
        try:
            found = await tasks.each(lambda name: site.client.get(resource, "", name), wanted)
        except ForbiddenError:
            findings.append(
                checks.KINDS_NOT_SEEN.on(
                    None,
                    f"the snapshot lacks its {resource.kind} objects",
                    remedy=f"Grant get on {resource.plural}.",
                )
            )
            return []
        return list(filter(None, found))

    keys = reading.keys
    served = (site.catalog.kinds[kind] for kind in {key.group_kind for key in keys})
    crds = sorted(f"{k.preferred.plural}.{k.preferred.group}" for k in served if k.custom)
    namespaces = sorted({key.namespace for key in keys} - {""})
    return await tasks.both(lambda: read(NAMESPACES, namespaces), lambda: read(CRDS, crds))
