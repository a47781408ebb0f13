"""`ready`: could the target recover the fleet right now? It needs no source, and writes nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from pivot.api.controls import Controls
from pivot.api.failures import ChecksRefusedError, StoppedError
from pivot.api.options import StoreOptions
from pivot.api.results import JSON_VERSION, Result
from pivot.api.specs import FailoverSpec, ReadySpec
from pivot.durations import show_duration
from pivot.errors import PivotError, RefusedError, UsageError
from pivot.objects.findings import Finding
from pivot.objects.keys import Obj
from pivot.plan import checks, standby
from pivot.snapshots.store.keys import load_identities
from pivot.snapshots.store.names import Entry
from pivot.snapshots.store.sidecars import Drill
from pivot.snapshots.store.snapshot_store import SnapshotStore
from pivot.snapshots.taking import in_thread
from pivot.standby.source_down import SourceDownResult, fail_over_without_source


@dataclass(frozen=True, kw_only=True)
class ReadyResult(Result):
    # The failover's dry run. None if that was refused.
    standby: SourceDownResult | None
    snapshot: Entry | None = None
    drill: Drill | None = None
    findings: Sequence[Finding]

    @property
    def failures(self) -> list[Finding]:
        return [each for each in self.findings if each.blocks]

    @property
    def exit_code(self) -> int:
        return RefusedError.exit_code if self.failures else 0

    def to_json(self) -> Obj:
        return {
            "version": JSON_VERSION,
            "ready": not self.failures,
            "failover": self.standby and self.standby.to_json(),
            "snapshot": self.snapshot
            and {**self.snapshot.to_json(), "ageSeconds": round(_age(self.snapshot), 1)},
            "drill": self.drill and self.drill.to_json(),
            "findings": [each.to_json() for each in self.findings],
        }


async def ready(spec: ReadySpec, controls: Controls) -> ReadyResult:
    result = await _review_standby(spec, controls)
    if spec.store is None:
        return result
    with controls.stop.watching():
        store = spec.store
        snapshot, drill, found = await in_thread(lambda: _review_store(store, spec.max_age))
    allowed = [replace(each, allowed=each.check.id in spec.fleet.allow) for each in found]
    return replace(result, snapshot=snapshot, drill=drill, findings=[*result.findings, *allowed])


async def _review_standby(spec: ReadySpec, controls: Controls) -> ReadyResult:
    dry_run = FailoverSpec(fleet=spec.fleet, max_age=spec.max_age, dry_run=True)
    try:
        checked = await fail_over_without_source(dry_run, controls)
    except ChecksRefusedError as error:
        return ReadyResult(standby=None, findings=error.findings)
    except (UsageError, StoppedError):
        raise
    except PivotError as error:
        unread = checks.CANNOT_READ.on(None, error.cause, remedy=error.remedy)
        return ReadyResult(standby=None, findings=[unread])
    return ReadyResult(standby=checked, findings=list(map(_for_now, checked.failures)))


def _for_now(finding: Finding) -> Finding:
    """A failover's remedy is for a source that is gone. This one's still lives."""
    if finding.check is not standby.HELD_BACK:
        return finding
    return replace(finding, remedy="Remove the cause on the source if it is there, and sync again.")


def _review_store(
    options: StoreOptions, max_age: float | None
) -> tuple[Entry | None, Drill | None, list[Finding]]:
    store = SnapshotStore(options.location, load_identities(options.identities))
    store.check_writable()
    try:
        entry = store.find(options.snapshot)
        drill = store.last_drill(entry.fleet)
    except RefusedError as error:
        return None, None, [standby.SNAPSHOT_UNFIT.on(None, error.cause, remedy=error.remedy)]
    found = []
    try:
        (store.open if options.identities or not entry.encrypted else store.read)(entry)
    except RefusedError as error:
        found.append(standby.SNAPSHOT_UNFIT.on(None, f"{entry.id} cannot be used: {error.cause}"))
    age = _age(entry)
    if max_age is not None and age > max_age:
        message = f"the newest snapshot is {show_duration(age)} old, which is past --max-age"
        found.append(standby.SNAPSHOT_UNFIT.on(None, message))
    if drill is None:
        found.append(standby.NEVER_DRILLED.on(None, "the store has no drill on record"))
    elif not drill.passed:
        found.append(standby.DRILL_FAILED.on(None, f"the last drill, of {drill.snapshot}, failed"))
    return entry, drill, found


def _age(entry: Entry) -> float:
    return (datetime.now(UTC) - entry.time).total_seconds()
