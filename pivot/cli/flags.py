"""The flags that several commands share, in groups."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from cyclopts import Group, Parameter

from pivot.durations import parse_duration
from pivot.errors import UsageError
from pivot.kube.access import Access
from pivot.operations.options import STATE_NAMESPACE, Choice, Clusters, MoveOptions, Pace

_CLUSTERS, _SELECTION, _BEHAVIOUR, _PACE, _OUTPUT = (
    Group.create_ordered(name) for name in ("Clusters", "Selection", "Behaviour", "Pace", "Output")
)


@Parameter(name="*", group=_CLUSTERS)
@dataclass(frozen=True, kw_only=True)
class ClusterFlags:
    kubeconfig: str = ""
    """The source's kubeconfig. Default: $KUBECONFIG, then ~/.kube/config."""
    kubeconfig_context: str = ""
    """The source's context. Default: the current one."""
    to_kubeconfig: str = ""
    """The target's kubeconfig."""
    to_kubeconfig_context: str = ""
    """The target's context. Default: the current one."""
    state_namespace: str = STATE_NAMESPACE
    """Where the journal and the Leases are, in both clusters. Default: pivot-system."""

    def options(self) -> Clusters:
        if self.to_kubeconfig_context and not self.to_kubeconfig:
            raise UsageError("--to-kubeconfig-context needs a file.", "Give --to-kubeconfig too.")
        target = Access(self.to_kubeconfig, self.to_kubeconfig_context or None)
        return Clusters(
            source=Access(self.kubeconfig or None, self.kubeconfig_context or None),
            target=target if self.to_kubeconfig else None,
            state_namespace=self.state_namespace,
        )


@Parameter(name="*", group=_SELECTION)
@dataclass(frozen=True, kw_only=True)
class SelectionFlags:
    namespace: Annotated[list[str], Parameter(alias="-n")] = field(default_factory=list)
    """A namespace to move. Repeatable. Default: the source context's."""
    all_namespaces: Annotated[bool, Parameter(alias="-A")] = False
    """Every namespace."""
    cluster: list[str] = field(default_factory=list)
    """Only this cluster, with its hosts. Repeatable."""
    selector: Annotated[str, Parameter(alias="-l")] = ""
    """Only the clusters with these labels."""
    spares: bool = False
    """With --cluster or -l, the spare hosts too."""
    include: list[str] = field(default_factory=list)
    """Also take KIND or KIND/NAME. Repeatable; globs work."""
    exclude: list[str] = field(default_factory=list)
    """Leave KIND or KIND/NAME behind. Repeatable; globs work."""
    skip_unready: bool = False
    """Leave clusters and spares that are not ready behind, rather than refuse."""
    to_namespace: str = ""
    """The namespace's name on the target."""
    namespace_map: list[str] = field(default_factory=list)
    """Rename a namespace: OLD=NEW. Repeatable."""
    patch: list[str] = field(default_factory=list)
    """A file of edits to apply on the way. Repeatable."""

    def options(self) -> Choice:
        renames: dict[str, str] = {}
        for pair in _split(self.namespace_map):
            old, equals, new = pair.partition("=")
            if not equals or renames.setdefault(old, new) != new:
                raise UsageError(
                    f"--namespace-map {pair!r} is unclear.", "Give one OLD=NEW for each."
                )
        if not all(self.cluster):
            # An unset variable in a script must not turn one cluster into all of them.
            raise UsageError("--cluster is empty.", "Give a cluster's name.")
        return Choice(
            namespaces=_split(self.namespace),
            all_namespaces=self.all_namespaces,
            clusters=_split(self.cluster),
            selector=self.selector,
            spares=self.spares,
            include=_split(self.include),
            exclude=_split(self.exclude),
            skip_unready=self.skip_unready,
            to_namespace=self.to_namespace,
            namespace_map=renames,
            patch_files=tuple(self.patch),
        )


@Parameter(name="*", group=_BEHAVIOUR)
@dataclass(frozen=True, kw_only=True)
class BehaviourFlags:
    allow: list[str] = field(default_factory=list)
    """Override a check: ID, or ID=KIND/NAME for one object. Repeatable."""
    wait: str = "0"
    """How long to wait for transient states to settle, such as 5m."""
    wait_healthy: str = ""
    """How long to wait for the target's controllers to take over before exit 0."""
    detach_hosts: bool = False
    """Make the source's provisioning service forget the hosts before pausing."""
    no_stage: bool = False
    """Pause first, then copy. By default the copies are made while the source is live."""
    no_rollback: bool = False
    """After a failure, leave things as they are."""


@Parameter(name="*", group=_PACE)
@dataclass(frozen=True, kw_only=True)
class PaceFlags:
    concurrency: int = 16
    """Requests in flight to each cluster. Default: 16."""
    qps: float | None = None
    """The most requests a second to each cluster."""
    request_timeout: str = "30s"
    """How long one request may stay silent. Default: 30s."""
    retry_for: str = "2m"
    """How long a request that can still pass is tried again. Default: 2m."""
    pause_timeout: str = "5m"
    """How long controllers may take to fall quiet after the pause. Default: 5m."""
    lease_duration: str = "15s"
    """How long a killed run keeps the next one waiting. Default: 15s."""

    def options(self) -> Pace:
        return Pace(
            concurrency=self.concurrency,
            qps=self.qps,
            request_timeout=parse_duration(self.request_timeout),
            retry_for=parse_duration(self.retry_for),
            pause_timeout=parse_duration(self.pause_timeout),
            lease_seconds=int(parse_duration(self.lease_duration)),
        )


@Parameter(name="*", group=_OUTPUT)
@dataclass(frozen=True, kw_only=True)
class OutputFlags:
    output: Annotated[Literal["text", "json"], Parameter(alias="-o")] = "text"
    """The form of the result on stdout."""
    verbosity: Annotated[int, Parameter(name=("--v", "-v"))] = 0
    """1 lists every object and step, 5 adds retries, 6 every request."""


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class MoveFlags:
    clusters: ClusterFlags = field(default_factory=ClusterFlags)
    selection: SelectionFlags = field(default_factory=SelectionFlags)
    behaviour: BehaviourFlags = field(default_factory=BehaviourFlags)
    pace: PaceFlags = field(default_factory=PaceFlags)
    shown: OutputFlags = field(default_factory=OutputFlags)

    def options(self) -> MoveOptions:
        behaviour = self.behaviour
        return MoveOptions(
            clusters=self.clusters.options(),
            choice=self.selection.options(),
            pace=self.pace.options(),
            allow=tuple(behaviour.allow),
            wait=parse_duration(behaviour.wait),
            wait_healthy=parse_duration(behaviour.wait_healthy) if behaviour.wait_healthy else None,
            stage=not behaviour.no_stage,
            detach_hosts=behaviour.detach_hosts,
            rollback=not behaviour.no_rollback,
        )


def _split(values: list[str]) -> tuple[str, ...]:
    return tuple(part.strip() for value in values for part in value.split(",") if value)
