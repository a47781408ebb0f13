"""What a caller can ask for: one `Spec` for each operation. They are cheap to import.

The command line builds them from flags, and the daemon from a job's keys. Times are in seconds.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pivot.api.destination import Destination, Retention
from pivot.api.options import (
    STATE_NAMESPACE,
    FleetOptions,
    HandoverOptions,
    Limits,
    StoreOptions,
    contradiction,
)
from pivot.kube.access import Access


@dataclass(frozen=True, kw_only=True)
class FleetSpec:
    fleet: FleetOptions = field(default_factory=FleetOptions)


@dataclass(frozen=True, kw_only=True)
class MoveSpec(FleetSpec):
    """Also names the move that `rollback` is to roll back."""

    handover: HandoverOptions = field(default_factory=HandoverOptions)
    # A saved plan, from which the fleet must not differ.
    plan_file: Path | None = None
    # Files to take the fleet from, in place of a live source.
    from_directory: Path | None = None
    # A snapshot to take before the first write. A resumed run takes none.
    backup: Destination | None = None

    def __post_init__(self) -> None:
        others = {"--plan": self.plan_file, "--translate": self.fleet.selection.translate}
        for flag, given in others.items():
            if given and self.handover.wave_size:
                raise contradiction("--wave-size", flag)


@dataclass(frozen=True, kw_only=True)
class PlanSpec(MoveSpec):
    # Where to save the plan, unless the move would be refused.
    out: Path | None = None


@dataclass(frozen=True, kw_only=True)
class ToDirectorySpec(FleetSpec):
    directory: Path
    # How long to wait for transient findings to pass.
    wait: float = 0
    dry_run: bool = False


@dataclass(frozen=True, kw_only=True)
class GraphSpec(FleetSpec):
    # Give every object a node of its own, or those that match these patterns.
    expand: bool = False
    show: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class ExplainSpec(FleetSpec):
    name: str


@dataclass(frozen=True, kw_only=True)
class CopyHardwareSpec(FleetSpec):
    """The Tinkerbell cluster is the target."""

    # Which MachineDeployments name the Hardware. By default, all in the selected namespaces.
    names: tuple[str, ...] = ()
    selector: str = ""
    dry_run: bool = False


@dataclass(frozen=True, kw_only=True)
class SyncSpec(FleetSpec):
    dry_run: bool = False


@dataclass(frozen=True, kw_only=True)
class RemoveStandbySpec(FleetSpec):
    dry_run: bool = False


@dataclass(frozen=True, kw_only=True)
class FailoverSpec(FleetSpec):
    handover: HandoverOptions = field(default_factory=HandoverOptions)
    source_is_down: bool = False
    # With the source down, a Cluster whose copy is older than this is held back.
    max_age: float | None = None
    dry_run: bool = False


@dataclass(frozen=True, kw_only=True)
class ReleaseSpec(FleetSpec):
    # Patterns of the Clusters and spares to unpause. By default, the Clusters that were held back.
    only: tuple[str, ...] = ()
    wait_healthy: float | None = None
    dry_run: bool = False


@dataclass(frozen=True, kw_only=True)
class FenceSpec(FleetSpec):
    # As in `HandoverOptions`.
    detach_hosts: bool | None = None
    dry_run: bool = False


@dataclass(frozen=True, kw_only=True)
class ResolveSpec(FleetSpec):
    """The source is the manager, and the target the old source, as in the sync that was refused."""

    keep: Literal["manager", "old-source"]
    # Patterns of the objects to decide for. By default, all that have diverged.
    only: tuple[str, ...] = ()
    # Where to save the side that loses.
    backup: Destination | None = None
    dry_run: bool = False


@dataclass(frozen=True, kw_only=True)
class DiffSpec(FleetSpec):
    """Each side is a snapshot if one is named for it, and otherwise the source or the target."""

    old: StoreOptions | None = None
    new: StoreOptions | None = None


@dataclass(frozen=True, kw_only=True)
class ReadySpec(FleetSpec):
    store: StoreOptions | None = None
    # For the standby and for the newest snapshot.
    max_age: float | None = None


@dataclass(frozen=True, kw_only=True)
class RestoreInPlaceSpec(FleetSpec):
    store: StoreOptions
    # Patterns of the objects to put back. By default, all that the cluster lacks.
    only: tuple[str, ...] = ()
    # Whether those of `only` that exist get the snapshot's content too.
    overwrite: bool = False
    dry_run: bool = False


@dataclass(frozen=True, kw_only=True)
class SnapshotSpec(FleetSpec):
    """A snapshot keeps the source's names and content, so renames and patches do not count."""

    destination: Destination
    # Also what another cluster manages, as on an old source that is about to be overwritten.
    with_standby: bool = False


@dataclass(frozen=True, kw_only=True)
class RestoreSpec(FleetSpec):
    store: StoreOptions
    # These three are for the failover that then follows.
    source_is_down: bool = False
    max_age: float | None = None
    wait_healthy: float | None = None
    dry_run: bool = False


@dataclass(frozen=True, kw_only=True)
class FollowSpec(FleetSpec):
    """`restore --follow`."""

    store: StoreOptions
    interval: float


@dataclass(frozen=True, kw_only=True)
class DrillSpec(FleetSpec):
    store: StoreOptions


@dataclass(frozen=True, kw_only=True)
class StatusSpec:
    # By the name to show for each. One that answers is enough.
    clusters: Mapping[str, Access]
    # With none, every run is shown.
    namespaces: tuple[str, ...] = ()
    state_namespace: str = STATE_NAMESPACE
    limits: Limits = field(default_factory=Limits)
    # Read each standby's copies too, which costs a listing of its namespaces.
    inspect: bool = False


@dataclass(frozen=True, kw_only=True)
class ListSnapshotsSpec:
    store: str
    fleet_name: str = ""
    # Without them, it costs one listing and reads no file.
    with_pins: bool = False


@dataclass(frozen=True, kw_only=True)
class ShowSnapshotSpec:
    store: StoreOptions


@dataclass(frozen=True, kw_only=True)
class VerifySnapshotsSpec:
    # If it names no snapshot or fleet, all are verified.
    store: StoreOptions


@dataclass(frozen=True, kw_only=True)
class DiffSnapshotsSpec:
    # It names the old one. By default, that is the one before `new`.
    store: StoreOptions
    # By default, the newest of the old one's fleet.
    new: str = ""


@dataclass(frozen=True, kw_only=True)
class PruneSnapshotsSpec:
    store: str
    retention: Retention
    fleet_name: str = ""
    all_fleets: bool = False
    dry_run: bool = False


@dataclass(frozen=True, kw_only=True)
class UnpinSnapshotsSpec:
    store: str
    ids: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class KubeconfigSpec:
    # The user's own way into the cluster.
    access: Access
    namespace: str
    account: str
    seconds: float
    # The address to write, if not the user's.
    server: str = ""
    out: Path
