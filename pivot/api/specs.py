"""What a user can ask of an operation. Plain values that are cheap to import."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING

from pivot.api.destination import Destination
from pivot.errors import UsageError
from pivot.kube.access import Access

if TYPE_CHECKING:
    from pivot.plan.saved import Reviewed

STATE_NAMESPACE = "pivot-system"
MOST_CONCURRENCY = 512

_NAMESPACE = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")


@dataclass(frozen=True, slots=True, kw_only=True)
class Kubeconfigs:
    source: Access = field(default_factory=Access)
    target: Access | None = None
    # Clusters that hold part of the fleet and are only read, by the name that a provider uses.
    third: Mapping[str, Access] = field(default_factory=dict)
    state_namespace: str = STATE_NAMESPACE

    def __post_init__(self) -> None:
        check_namespace(self.state_namespace)


@dataclass(frozen=True, slots=True, kw_only=True)
class SelectionSpec:
    """Which objects go, and under which names."""

    # With none, and not `all_namespaces`: the namespace of the source's context.
    namespaces: tuple[str, ...] = ()
    all_namespaces: bool = False
    clusters: tuple[str, ...] = ()
    selector: str = ""
    spares: bool = False
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    skip_unready: bool = False
    # The new name of the one selected namespace.
    to_namespace: str = ""
    namespace_map: Mapping[str, str] = field(default_factory=dict)
    patch_files: tuple[str, ...] = ()
    provider_files: tuple[str, ...] = ()
    # What a snapshot kept of the provider files with which it was taken.
    stored_providers: tuple[str, ...] = ()
    # The name of a translation into another API group.
    translate: str = ""

    def __post_init__(self) -> None:
        renames = (*self.namespace_map, *self.namespace_map.values())
        for name in (*self.namespaces, *renames, *filter(None, [self.to_namespace])):
            check_namespace(name)
        if self.all_namespaces and self.namespaces:
            raise UsageError("-n and --all-namespaces contradict each other.", "Give one of them.")
        if self.to_namespace and (self.all_namespaces or len(set(self.namespaces)) > 1):
            raise UsageError(
                "--to-namespace renames one namespace, and several are selected.",
                "Give --namespace-map OLD=NEW for each.",
            )


@dataclass(frozen=True, slots=True, kw_only=True)
class Limits:
    """How hard pivot works the API servers, and how patient it is. Times are in seconds."""

    # None for a number that suits the distance to each server.
    concurrency: int | None = None
    qps: float | None = None
    request_timeout: float = 30
    retry_for: float = 120
    pause_timeout: float = 300
    lease_seconds: int = 15

    def __post_init__(self) -> None:
        if self.concurrency is not None and not 1 <= self.concurrency <= MOST_CONCURRENCY:
            raise UsageError(
                f"--concurrency is {self.concurrency}.", f"Give 1 to {MOST_CONCURRENCY}."
            )
        if self.lease_seconds < 1:
            raise UsageError("--lease-duration is under a second.", "Give 1s or more.")


@dataclass(frozen=True, slots=True, kw_only=True)
class MoveOptions:
    clusters: Kubeconfigs = field(default_factory=Kubeconfigs)
    choice: SelectionSpec = field(default_factory=SelectionSpec)
    limits: Limits = field(default_factory=Limits)
    allow: tuple[str, ...] = ()
    # Seconds to wait for transient findings to pass.
    wait: float = 0
    # Seconds to wait for the target's controllers, or None not to.
    wait_healthy: float | None = None
    stage: bool = True
    detach_hosts: bool = False
    rollback: bool = True
    # A snapshot to take before the first write. A resumed run takes none.
    backup: Destination | None = None
    # A planned failover: the source's objects stay, paused, as the new standby.
    keep_source: bool = False
    # A saved plan, from which the fleet must not differ.
    reviewed: "Reviewed | None" = None
    # Begin no run: finish one that was cut short, or report one that began since this time.
    resume_since: datetime | None = None
    # The most clusters to hand over with one commit. None for all of them.
    wave_size: int | None = None
    # Begin no wave after the one that is under way.
    last_wave: bool = False

    def __post_init__(self) -> None:
        if self.wave_size is None:
            return
        if self.wave_size < 1:
            raise UsageError(f"--wave-size is {self.wave_size}.", "Give 1 or more.")
        for flag, given in (("--plan", self.reviewed), ("--translate", self.choice.translate)):
            if given:
                raise UsageError(f"--wave-size cannot be used with {flag}.", "Give one of them.")


@dataclass(frozen=True, slots=True, kw_only=True)
class TakeoverOptions:
    source_is_down: bool = False
    # Seconds. A cluster whose copy is older is held back.
    max_age: float | None = None
    # Free what a failover held back, or only what matches these patterns.
    release: bool = False
    only: tuple[str, ...] = ()
    dry_run: bool = False


@dataclass(frozen=True, slots=True)
class StoreOptions:
    location: str
    # Files of private keys.
    identities: tuple[str, ...] = ()
    # An id, or a fleet's name for its newest. Empty for the newest.
    snapshot: str = ""


def refuse_translation(options: MoveOptions) -> None:
    """A translation edits Nodes and hosts just before its commit, which only a move does."""
    if options.choice.translate:
        raise UsageError("A standby cannot be translated.", "Use --translate with `pivot move`.")


def check_namespace(name: str) -> None:
    if not _NAMESPACE.fullmatch(name):
        raise UsageError(
            f"{name!r} cannot be a namespace.",
            "A name has up to 63 lower-case letters, digits and inner hyphens.",
        )
