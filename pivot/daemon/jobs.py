"""A job once it is checked. Two equal jobs need no restart between them."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from zoneinfo import ZoneInfo

from pivot.api.options import FleetOptions
from pivot.api.specs import DrillSpec, FailoverSpec, MoveSpec, ReadySpec, SnapshotSpec, SyncSpec
from pivot.daemon.schedules import Schedule
from pivot.errors import RefusedError
from pivot.kube.access import Access

JobSpec = SnapshotSpec | SyncSpec | DrillSpec | MoveSpec | FailoverSpec

HANDOVERS = ("move", "failover")
LONGEST_BACKOFF = 600.0


@dataclass(frozen=True, slots=True, kw_only=True)
class Timing:
    """Times are in seconds, and None is no limit."""

    schedule: Schedule | None = None
    zone: ZoneInfo | None = None
    continuous: bool = False
    suspended: bool = False
    start_deadline: float | None = None
    timeout: float | None = None
    retries: int = 0
    backoff: float = 30
    lease_seconds: int = 30
    status_interval: float = 60
    failover_check_interval: float = 300

    @property
    def poll(self) -> float:
        """How often the Lease is renewed or looked at, and the state is read."""
        return self.lease_seconds / 5

    def wait_after(self, attempt: int) -> float:
        return min(self.backoff * 2.0 ** min(attempt - 1, 20), max(LONGEST_BACKOFF, self.backoff))

    def __str__(self) -> str:
        text = "continuous" if self.continuous else str(self.schedule or "on request")
        return f"{text}, suspended" if self.suspended else text


@dataclass(frozen=True, slots=True, kw_only=True)
class Job:
    name: str
    action: str
    # Names of clusters. A drill has no source, and a snapshot no target.
    source: str
    target: str
    home: str
    # The clusters that could come to manage the fleet, the source first.
    cluster_names: tuple[str, ...]
    # Whether it works from the managing cluster, whichever that is.
    follows: bool
    access: Mapping[str, Access]
    timing: Timing
    spec: JobSpec
    # For a sync: how to ask whether the fleet could be recovered.
    ready: ReadySpec | None = None
    dry_run: bool = False
    # For the fence of an old source. As in `HandoverOptions`.
    detach_hosts: bool | None = None
    # A file that gets the JSON report of the latest run.
    report: str = ""
    # Its keys are not all that its run began with, so that run is ended by the shortest way.
    only_ends_runs: bool = False

    def heading(self) -> dict[str, str | None]:
        """What every JSON view of the job begins with."""
        return {
            "name": self.name,
            "action": self.action,
            "from": self.source or None,
            "to": self.target or None,
            "home": self.home,
        }

    @property
    def hands_over(self) -> bool:
        return self.action in HANDOVERS and not self.dry_run

    @property
    def rolls_back(self) -> bool:
        return isinstance(self.spec, MoveSpec | FailoverSpec) and self.spec.handover.rollback

    @property
    def state_namespace(self) -> str:
        return self.spec.fleet.kubeconfigs.state_namespace

    @property
    def renames(self) -> dict[str, str]:
        selection = self.spec.fleet.selection
        single = dict.fromkeys(
            selection.namespaces if selection.to_namespace else (), selection.to_namespace
        )
        return {**selection.namespace_map, **single}

    @property
    def fingerprint(self) -> str:
        """Differs between two versions of a job that would not do the same thing to a fleet."""
        return self._fingerprint(lambda names: tuple(sorted(set(names))))

    def has_fingerprint(self, stored: str) -> bool:
        # A run that the first release stored has the lists hashed in the order of its file.
        return stored in (self.fingerprint, self._fingerprint(tuple))

    def _fingerprint(self, ordered: Callable[[tuple[str, ...]], tuple[str, ...]]) -> str:
        selection = self.spec.fleet.selection
        parts = (
            *(
                self.action,
                self.source,
                self.target,
                self.dry_run,
                sorted(self.renames.items()),
            ),
            *(
                ordered(selection.namespaces),
                ordered(selection.clusters),
                selection.selector,
                selection.spares,
            ),
            *(ordered(selection.include), ordered(selection.exclude), selection.translate),
        )
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]

    def other(self, cluster: str) -> str:
        return self.target if cluster == self.source or not self.target else self.source

    def fleet_from(self, cluster: str) -> FleetOptions:
        """The job's fleet, turned round if `cluster` is not its own source."""
        fleet, renames = self.spec.fleet, self.renames
        if cluster == self.source:
            return fleet
        kubeconfigs = replace(
            fleet.kubeconfigs,
            source=self.access[cluster],
            target=self.access[self.source] if self.target else None,
        )
        selection = replace(
            fleet.selection,
            namespaces=tuple(renames.get(name, name) for name in fleet.selection.namespaces),
            to_namespace="",
            namespace_map={new: old for old, new in renames.items()},
        )
        return replace(fleet, kubeconfigs=kubeconfigs, selection=selection)

    def spec_from(self, cluster: str) -> JobSpec:
        self._check_reversible(cluster)
        return replace(self.spec, fleet=self.fleet_from(cluster))

    def _check_reversible(self, cluster: str) -> None:
        selection = self.spec.fleet.selection
        if cluster != self.source and (selection.patch_files or selection.translate):
            raise RefusedError(
                f"{cluster} manages the fleet now, and patches and translations go one way only.",
                f"Add a job from {cluster} to {self.source}.",
            )
