"""The groups of options that several `Spec`s share. Each checks itself when it is made."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from pivot.errors import OptionError, UsageError
from pivot.kube.access import Access
from pivot.plan.hooks import Hook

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
        check_namespace(self.state_namespace, "--state-namespace")


@dataclass(frozen=True, slots=True, kw_only=True)
class SelectionOptions:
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
    # If given, the only namespaces whose objects may go. "" stands for cluster-scoped objects.
    confined_to: frozenset[str] | None = None

    def __post_init__(self) -> None:
        for flag, names in {
            "--namespace": self.namespaces,
            "--namespace-map": (*self.namespace_map, *self.namespace_map.values()),
            "--to-namespace": (self.to_namespace,) if self.to_namespace else (),
        }.items():
            for name in names:
                check_namespace(name, flag)
        if self.all_namespaces and self.namespaces:
            raise contradiction("-n", "--all-namespaces")
        if self.to_namespace and (self.all_namespaces or len(set(self.namespaces)) > 1):
            raise OptionError(
                "{0} renames one namespace, and several are selected.",
                "Give {1} with the new name of each.",
                "--to-namespace",
                "--namespace-map",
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
            remedy = f"Give 1 to {MOST_CONCURRENCY}."
            raise OptionError("{0} is {n}.", remedy, "--concurrency", n=self.concurrency)
        if self.lease_seconds < 1:
            raise OptionError("{0} is under a second.", "Give 1s or more.", "--lease-duration")


@dataclass(frozen=True, slots=True, kw_only=True)
class FleetOptions:
    """Which fleet, in which clusters. Every operation that opens a cluster has these."""

    kubeconfigs: Kubeconfigs = field(default_factory=Kubeconfigs)
    selection: SelectionOptions = field(default_factory=SelectionOptions)
    limits: Limits = field(default_factory=Limits)
    allow: tuple[str, ...] = ()
    hooks: tuple[Hook, ...] = ()

    def require_target(self, remedy: str = "Give --to-kubeconfig.") -> None:
        if self.kubeconfigs.target is None:
            raise UsageError("No target is given.", remedy)

    def refuse_translation(self) -> None:
        """A translation edits Nodes and hosts just before its commit, which only a move does."""
        if self.selection.translate:
            raise UsageError(
                "A standby cannot be translated.", "Use --translate with `pivot move`."
            )


@dataclass(frozen=True, slots=True, kw_only=True)
class HandoverOptions:
    """How a move or a failover goes about it. Times are in seconds."""

    # How long to wait for transient findings to pass.
    wait: float = 0
    # How long to wait for the target's controllers, or None not to.
    wait_healthy: float | None = None
    stage: bool = True
    # None detaches too, but refuses at once if the source shows no operator that could do it.
    detach_hosts: bool | None = None
    rollback: bool = True
    suspend_gitops: bool = False
    # The most Clusters to hand over with one commit. None for all of them.
    wave_size: int | None = None
    # Begin no run: finish one that was cut short, or report one that began since this time.
    resume_since: datetime | None = None
    # Begin no wave after the one that is under way.
    last_wave: bool = False

    def __post_init__(self) -> None:
        if self.wave_size is not None and self.wave_size < 1:
            raise OptionError("{0} is {n}.", "Give 1 or more.", "--wave-size", n=self.wave_size)


@dataclass(frozen=True, slots=True)
class StoreOptions:
    """Which snapshot to read."""

    location: str
    # Files of private keys.
    identities: tuple[str, ...] = ()
    # An id, or a fleet's name for its newest. Empty for the newest.
    snapshot: str = ""


def contradiction(one: str, other: str) -> OptionError:
    return OptionError("{0} cannot be used with {1}.", "Give one of them.", one, other)


def check_namespace(name: str, flag: str) -> None:
    if not _NAMESPACE.fullmatch(name):
        raise OptionError(
            "{name!r} cannot be a namespace.",
            "A name has up to 63 lower-case letters, digits and inner hyphens.",
            flag,
            name=name,
        )
