"""The flags that several commands share, in groups."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Group, Parameter

from pivot.api import values
from pivot.api.options import (
    STATE_NAMESPACE,
    FleetOptions,
    HandoverOptions,
    Kubeconfigs,
    Limits,
    SelectionOptions,
)
from pivot.errors import UsageError
from pivot.kube.access import Access
from pivot.plan.hooks import Hook

CLUSTERS, _SELECTION, BEHAVIOUR, _LIMITS, _OUTPUT = (
    Group.create_ordered(name)
    for name in ("Clusters", "Selection", "Behaviour", "Limits", "Output")
)

File = Annotated[str, Parameter(metavar="FILE")]
Name = Annotated[str, Parameter(metavar="NAME")]
Duration = Annotated[str, Parameter(metavar="DURATION")]
HooksFile = Annotated[
    File,
    Parameter(group=BEHAVIOUR, help="A file of programs and URLs to call at points of the run."),
]


@Parameter(name="*", group=CLUSTERS)
@dataclass(frozen=True, kw_only=True)
class ClusterFlags:
    kubeconfig: File = ""
    """The source's kubeconfig. Default: $KUBECONFIG, then ~/.kube/config."""
    kubeconfig_context: Name = ""
    """The source's context. Default: the current one."""
    to_kubeconfig: File = ""
    """The target's kubeconfig."""
    to_kubeconfig_context: Name = ""
    """The target's context. Default: the current one."""
    tinkerbell_kubeconfig: File = ""
    """The cluster that has the Tinkerbell Hardware, if it is a third one. A move only reads it."""
    tinkerbell_kubeconfig_context: Name = ""
    """That cluster's context. Default: the current one."""
    state_namespace: Name = STATE_NAMESPACE
    """Where the journal and the Leases are, in both clusters. Default: pivot-system."""
    config: File = ""
    """clusterctl's configuration, of which only CLUSTERCTL_LOG_LEVEL applies."""

    def options(self) -> Kubeconfigs:
        if self.to_kubeconfig_context and not self.to_kubeconfig:
            raise UsageError("--to-kubeconfig-context needs a file.", "Give --to-kubeconfig too.")
        target = Access(self.to_kubeconfig, self.to_kubeconfig_context or None)
        if self.tinkerbell_kubeconfig_context and not self.tinkerbell_kubeconfig:
            raise UsageError(
                "--tinkerbell-kubeconfig-context needs a file.", "Give --tinkerbell-kubeconfig too."
            )
        third = Access(self.tinkerbell_kubeconfig, self.tinkerbell_kubeconfig_context or None)
        return Kubeconfigs(
            third={"tinkerbell": third} if self.tinkerbell_kubeconfig else {},
            source=Access(self.kubeconfig or None, self.kubeconfig_context or None),
            target=target if self.to_kubeconfig else None,
            state_namespace=self.state_namespace,
        )


@Parameter(name="*", group=_SELECTION)
@dataclass(frozen=True, kw_only=True)
class SelectionFlags:
    namespace: Annotated[list[str], Parameter(alias="-n", metavar="NAME")] = field(
        default_factory=list
    )
    """A namespace to move. Repeatable. Default: the source context's."""
    all_namespaces: Annotated[bool, Parameter(alias="-A")] = False
    """Every namespace."""
    cluster: Annotated[list[str], Parameter(metavar="NAME")] = field(default_factory=list)
    """Only this cluster, with its hosts. Repeatable."""
    selector: Annotated[str | None, Parameter(alias="-l", metavar="LABELS")] = None
    """Only the clusters with these labels."""
    spares: bool = False
    """With --cluster or -l, the spare hosts too."""
    include: Annotated[list[str], Parameter(metavar="PATTERN")] = field(default_factory=list)
    """Also take KIND or KIND/NAME. Repeatable; globs work."""
    exclude: Annotated[list[str], Parameter(metavar="PATTERN")] = field(default_factory=list)
    """Leave KIND or KIND/NAME behind. Repeatable; globs work."""
    skip_unready: bool = False
    """Leave clusters and spares that are not ready behind, rather than refuse."""
    to_namespace: Name = ""
    """The namespace's name on the target."""
    namespace_map: Annotated[list[str], Parameter(metavar="OLD=NEW")] = field(default_factory=list)
    """Rename a namespace: OLD=NEW. Repeatable."""
    patch: Annotated[list[str], Parameter(metavar="FILE")] = field(default_factory=list)
    """A file of edits to apply on the way. Repeatable."""
    provider_file: Annotated[list[str], Parameter(metavar="FILE")] = field(default_factory=list)
    """A file that describes kinds of your own. Repeatable."""
    translate: Name = ""
    """Move into another API group: openshift-machine-api. The target may be the source."""

    def options(self) -> SelectionOptions:
        renames: dict[str, str] = {}
        for pair in values.names(self.namespace_map):
            old, equals, new = pair.partition("=")
            if not equals or renames.setdefault(old, new) != new:
                raise UsageError(
                    f"--namespace-map {pair!r} is unclear.", "Give one OLD=NEW for each namespace."
                )
        if self.selector is not None:
            values.refuse_empty("--selector", self.selector)
        return SelectionOptions(
            namespaces=values.names(self.namespace),
            all_namespaces=self.all_namespaces,
            clusters=values.narrowing_names("--cluster", self.cluster),
            selector=self.selector or "",
            spares=self.spares,
            include=values.names(self.include),
            exclude=values.narrowing_names("--exclude", self.exclude),
            skip_unready=self.skip_unready,
            to_namespace=self.to_namespace,
            namespace_map=renames,
            patch_files=tuple(self.patch),
            provider_files=tuple(self.provider_file),
            translate=self.translate,
        )


@Parameter(name="*", group=BEHAVIOUR)
@dataclass(frozen=True, kw_only=True)
class DetachFlags:
    detach_hosts: bool = False
    """Detach the hosts from the source's Ironic, even if pivot sees no operator there."""
    no_detach_hosts: bool = False
    """Do not detach them: the source's Ironic is stopped for good, or both clusters share it."""

    def choice(self) -> bool | None:
        return values.detach_hosts(self.detach_hosts, self.no_detach_hosts)


@Parameter(name="*", group=BEHAVIOUR)
@dataclass(frozen=True, kw_only=True)
class BehaviourFlags:
    allow: Annotated[list[str], Parameter(metavar="CHECK")] = field(default_factory=list)
    """Override a check: ID, or ID=KIND/NAME for one object. Repeatable."""
    wait: Duration = "0"
    """How long to wait for passing states, like provisioning, to end. For example, 5m."""
    wait_healthy: Duration = ""
    """How long to wait for the target's controllers to take over before reporting success."""
    wave_size: Annotated[int | None, Parameter(metavar="N")] = None
    """Move N clusters at a time. --wait-healthy applies to each wave."""
    hosts: DetachFlags = field(default_factory=DetachFlags)
    no_stage: bool = False
    """Pause first, then copy. By default the copies are made while the source is live."""
    no_rollback: bool = False
    """After a failure, leave things as they are."""
    suspend_gitops: bool = False
    """Suspend the Flux and Argo CD objects that track the fleet. A rollback resumes them."""
    hooks: HooksFile = ""

    def options(self) -> HandoverOptions:
        return HandoverOptions(
            wait=values.seconds("--wait", self.wait),
            wait_healthy=values.seconds_if_given("--wait-healthy", self.wait_healthy),
            wave_size=self.wave_size,
            stage=not self.no_stage,
            detach_hosts=self.hosts.choice(),
            rollback=not self.no_rollback,
            suspend_gitops=self.suspend_gitops,
        )


@Parameter(name="*", group=_LIMITS)
@dataclass(frozen=True, kw_only=True)
class LimitFlags:
    concurrency: Annotated[int | None, Parameter(metavar="N")] = None
    """Requests in flight to each cluster. Default: 16, and up to 64 over a slow link."""
    qps: Annotated[float | None, Parameter(metavar="N")] = None
    """The most requests a second to each cluster."""
    request_timeout: Duration = "30s"
    """How long to wait for an answer to one request. Default: 30s."""
    retry_for: Duration = "2m"
    """How long to keep retrying a request after a temporary failure. Default: 2m."""
    pause_timeout: Duration = "5m"
    """How long controllers may take to stop working after the pause. Default: 5m."""
    lease_duration: Duration = "15s"
    """How long a killed run keeps the next one waiting. Default: 15s."""

    def options(self) -> Limits:
        return Limits(
            concurrency=self.concurrency,
            qps=self.qps,
            request_timeout=values.seconds("--request-timeout", self.request_timeout),
            retry_for=values.seconds("--retry-for", self.retry_for),
            pause_timeout=values.seconds("--pause-timeout", self.pause_timeout),
            lease_seconds=int(values.seconds("--lease-duration", self.lease_duration)),
        )


@Parameter(name="*", group=_OUTPUT)
@dataclass(frozen=True, kw_only=True)
class OutputFlags:
    output: Annotated[Literal["text", "json"], Parameter(alias="-o", metavar="FORMAT")] = "text"
    """The form of the result on stdout."""
    verbosity: Annotated[int, Parameter(name=("--v", "-v"), metavar="N")] = 0
    """1 lists objects and steps, 5 retries, 6 requests. Default: $CLUSTERCTL_LOG_LEVEL."""
    hide_api_warnings: Annotated[Literal["default", "all", "none"], Parameter(metavar="SET")] = (
        "default"
    )
    """The API servers' warnings to hide. By default, those on finalizer names and deprecations."""
    metrics_listen: Annotated[str, Parameter(metavar="ADDRESS")] = ""
    """Serve Prometheus metrics while the command runs: HOST:PORT, or a port on loopback."""
    metrics_file: File = ""
    """Write Prometheus metrics here when the command ends, even if it fails."""
    metrics_name: Name = ""
    """The metrics' job_name label. Default: the command."""


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class MoveFlags:
    clusters: ClusterFlags = field(default_factory=ClusterFlags)
    selection: SelectionFlags = field(default_factory=SelectionFlags)
    behaviour: BehaviourFlags = field(default_factory=BehaviourFlags)
    limits: LimitFlags = field(default_factory=LimitFlags)
    shown: OutputFlags = field(default_factory=OutputFlags)

    def without_lone_context(self) -> "MoveFlags":
        """Where no target is needed, clusterctl lets a target's context pass without its file."""
        if self.clusters.to_kubeconfig:
            return self
        return replace(self, clusters=replace(self.clusters, to_kubeconfig_context=""))

    def fleet(self) -> FleetOptions:
        allow, hooks = self.behaviour.allow, self.behaviour.hooks
        return fleet_options(self.clusters, self.selection, self.limits, allow, hooks)


def fleet_options(
    clusters: ClusterFlags,
    selection: SelectionFlags,
    limits: LimitFlags,
    allow: Sequence[str] | None = None,
    hooks: str = "",
) -> FleetOptions:
    return FleetOptions(
        kubeconfigs=clusters.options(),
        selection=selection.options(),
        limits=limits.options(),
        allow=tuple(allow or ()),
        hooks=_hooks_in(hooks) if hooks else (),
    )


def _hooks_in(file: str) -> tuple[Hook, ...]:
    # pydantic takes a tenth of a second to import.
    from pivot.files.hooks import load_hooks

    return load_hooks(Path(file))
