"""`--to-directory`: a fleet as files that clusterctl can read too."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

import trio

from pivot import tasks
from pivot.api.controls import Controls
from pivot.api.events import Checked, PhaseStarted, Waiting
from pivot.api.failures import ChecksRefusedError
from pivot.api.results import JSON_VERSION, Result
from pivot.api.specs import ToDirectorySpec
from pivot.apply.planner import Planner, planner_for
from pivot.apply.request import Request
from pivot.cluster.opened import Clusters
from pivot.cluster.reading.survey import Reading
from pivot.files.rules import descriptions
from pivot.graph.fates import Fates
from pivot.move.opening import open_fleet
from pivot.objects import meta
from pivot.objects.findings import Check, Finding, Severity
from pivot.objects.keys import NAMESPACE, Key, Obj
from pivot.plan import checks
from pivot.plan.copies import OwnedCopies
from pivot.plan.model import Plan
from pivot.plan.steps import Phase
from pivot.providers import clusterctl
from pivot.snapshots.directory.index import Source
from pivot.snapshots.directory.layout import shown
from pivot.snapshots.directory.merge import Merge
from pivot.snapshots.directory.writer import check_writable, write_directory

STALE_FILES = Check(
    "stale-files",
    "A restore would bring it back. Delete the file, or write to an empty directory.",
    Severity.WARNING,
    about="The directory keeps files of objects that the selection no longer has. If a Cluster's "
    "file would be removed, none is, since the files may be all that is left of it.",
)

# With one of these, the files would not hold what was asked for. Nothing else stops a backup.
_STOPS_A_BACKUP = (
    checks.EMPTY_SELECTION,
    checks.CLUSTER_NOT_FOUND,
    checks.CANNOT_READ,
    checks.PATTERN_UNUSED,
)
# Status never rests in a large fleet, so after this many readings only the rest has to.
_STRICT_READINGS = 3
_MOST_READINGS = 8
_POLL_SECONDS = 2.0


@dataclass(frozen=True, kw_only=True)
class ToDirectoryResult(Result):
    dry_run: bool
    source: str
    directory: Path
    written: Sequence[Key]
    # How many files of an earlier run.
    removed: int
    seconds: float
    findings: Sequence[Finding]

    def to_json(self) -> Obj:
        return {
            "version": JSON_VERSION,
            "outcome": "would-write" if self.dry_run else "written",
            "source": self.source,
            "directory": shown(self.directory),
            "counts": {"written": len(self.written), "removed": self.removed},
            "objects": [key.to_json() for key in self.written],
            "seconds": round(self.seconds, 3),
            "findings": [finding.to_json() for finding in self.findings],
        }


async def to_directory(spec: ToDirectorySpec, controls: Controls) -> ToDirectoryResult:
    """Only reads the source."""
    started, path = trio.current_time(), spec.directory
    check_writable(path)
    with controls.stop.watching():
        async with open_fleet(spec.fleet, controls) as (clusters, request):
            plan, findings = await _steady_reading(clusters, request, spec.wait)
            fates, rules = plan.fates, clusters.rules
            plain = {
                key: clusterctl.as_left(fates.graph.objects[key], rules)
                for key in sorted(fates.carried)
            }
            namespaces = await tasks.each(
                clusters.source_inventory.peek,
                sorted({Key(*NAMESPACE, "", key.namespace) for key in plain if key.namespace}),
            )
    written = clusterctl.for_clusterctl(plain, rules)
    findings += [
        checks.CLUSTERCTL_FALLS_SHORT.on(key, why)
        for key, why in clusterctl.shortfalls(written, plain, rules)
    ]
    identity, inventory = clusters.source_identity, clusters.source_inventory
    source = Source(
        server=identity.server,
        uid=identity.uid,
        authority=identity.authority,
        server_name=identity.server_name,
        written_at=datetime.now(UTC),
        providers=tuple(descriptions(rules)),
    )
    merge = Merge(
        selection=request.selection,
        source=source,
        rules=rules,
        written=written,
        plain=plain,
        namespaces=list(filter(None, namespaces)),
        # An object may be out of sight because the one that leads to it is.
        was_listed=lambda key: inventory.covers(key) and not inventory.unread_kinds(),
        exists=inventory.objects.__contains__,
    )
    removed = 0
    if not spec.dry_run:
        removed = len((await trio.to_thread.run_sync(write_directory, path, merge)).removed)
    findings += _stale_files(merge)
    controls.listener(Checked(findings))
    return ToDirectoryResult(
        dry_run=spec.dry_run,
        source=source.server,
        directory=path,
        written=list(written),
        removed=removed,
        seconds=trio.current_time() - started,
        findings=findings,
    )


def _stale_files(merge: Merge) -> list[Finding]:
    return [
        STALE_FILES.on(
            key,
            "the selection no longer has it, so no earlier file was removed",
            remedy="A restore would bring it back. If it is meant to be gone, delete its file and "
            "run this again, which removes the rest.",
        )
        for key in merge.lost
    ] or [STALE_FILES.on(key, "the source no longer has it") for key in merge.stale]


async def _steady_reading(
    clusters: Clusters, request: Request, wait: float
) -> tuple[Plan, list[Finding]]:
    """Two readings that agree show the fleet as it was at the moment between them."""
    listener = clusters.controls.listener
    planner = planner_for(clusters, request, OwnedCopies.of("backup"))
    listener(PhaseStarted(Phase.DISCOVER))
    plan = await _awaited(planner, clusters.controls, wait)
    listener(PhaseStarted(Phase.VERIFY))
    changed: list[Key] = []
    for reading in range(1, _MOST_READINGS):
        earlier, plan = plan, await planner.plan(Reading.QUICK)
        changed = _changed(earlier.fates, plan.fates, strict=reading < _STRICT_READINGS)
        if not changed:
            break
    if refused := [each for each in plan.blocking if each.check in _STOPS_A_BACKUP]:
        raise ChecksRefusedError(refused, "Refused. Nothing was written.")
    findings = [_as_warning(finding) for finding in plan.findings]
    return plan, findings + [
        checks.TAKEN_MID_CHANGE.on(key, "it changed between the last two readings")
        for key in changed
    ]


async def _awaited(planner: Planner, controls: Controls, wait: float) -> Plan:
    deadline = trio.current_time() + wait
    while True:
        plan = await planner.plan()
        passing = [each for each in plan.blocking if each.check.transient]
        left = deadline - trio.current_time()
        if not passing or left <= 0:
            return plan
        controls.listener(Waiting(f"for {passing[0]}"))
        await controls.stop.sleep(min(_POLL_SECONDS, left))


def _changed(earlier: Fates, later: Fates, *, strict: bool) -> list[Key]:
    def seen(fates: Fates, key: Key) -> Obj | None:
        if key not in fates.carried:
            return None
        obj = fates.graph.objects[key]
        if strict:
            return obj
        return meta.with_metadata({**obj, "status": None}, resourceVersion="", managedFields=[])

    keys = earlier.carried | later.carried
    return sorted(key for key in keys if seen(earlier, key) != seen(later, key))


def _as_warning(finding: Finding) -> Finding:
    if not finding.blocks:
        return finding
    return replace(
        finding,
        check=replace(finding.check, severity=Severity.WARNING),
        remedy="It is written as it is. A restore may stop at this finding.",
    )
