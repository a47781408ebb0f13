"""The tables in which a provider describes its kinds."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Protocol

from pivot.objects.findings import Check, Finding
from pivot.objects.keys import GroupKind, Key, Obj
from pivot.objects.resources import Catalog
from pivot.providers.controllers import Controllers
from pivot.providers.pause import Detach, Pause
from pivot.providers.references import Link, Ref, Selects
from pivot.providers.scene import Rename, Scene
from pivot.providers.translation import Translation


class Control(StrEnum):
    """How the controller of a kind is kept from acting on an object."""

    OWN_PAUSE = "own-pause"
    # Paused through its anchor, so created after it and deleted before it.
    THROUGH_ANCHOR = "through-anchor"
    # No controller acts on it.
    INERT = "inert"
    # Created last, inside the freeze, and deleted first.
    UNSTOPPABLE = "unstoppable"


class Anchor(StrEnum):
    """Anchors are what a user selects and what is handed over. Only one cluster may run one."""

    CLUSTER = "cluster"
    # Goes with the cluster that holds it, or as a spare.
    HOST = "host"


class Fleet(Protocol):
    """What a check may ask about the objects around the one that it judges."""

    @property
    def catalog(self) -> Catalog: ...

    def get(self, key: Key) -> Obj | None:
        """The object as its user left it. One that is not carried may be metadata alone."""

    def goes(self, key: Key) -> bool: ...

    def target_key(self, key: Key) -> Key: ...

    def rule(self, key: Key) -> "Kind": ...

    def left_behind(self) -> Iterable[Key]:
        """What was found on the source and is not carried."""


@dataclass(frozen=True, slots=True, order=True)
class Controller:
    """The names by which a running controller shows, in whichever namespace."""

    name: str
    # Held by its leader.
    lease: str
    deployment: str


@dataclass(frozen=True, slots=True)
class StoredVersion:
    """A status field that holds the resourceVersion of the object that a reference names."""

    path: str
    of: Ref


@dataclass(frozen=True, slots=True)
class Backup:
    """A kind's own needs in a directory. The mappings hold all of the directory's objects."""

    # The object as it must be written, for a tool that restores it without its status.
    written: Callable[[Obj, Mapping[Key, Obj]], Obj]
    # The object without what its controllers did because a backup paused the fleet.
    read: Callable[[Obj, Mapping[Key, Obj]], Obj]
    check: Callable[[Obj], Iterable[Finding]]


@dataclass(frozen=True, slots=True)
class Settling:
    """The controller calls an object healthy first, and may report a failure this much later."""

    seconds: float
    # The field that says when the controller last reported.
    since: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Kind:
    control: Control = Control.THROUGH_ANCHOR
    # For kinds whose objects differ in what stops their controller.
    control_of: Callable[[Obj], Control] | None = None
    pause: Pause | None = None
    anchor: Anchor | None = None
    # Goes with its namespace, whether or not anything needs it.
    root: bool = False
    # Hands out addresses, indexes or the like, so it must not be live in both clusters.
    allocator: bool = False
    # For a claim: names what serves it, which is an allocator whatever its kind.
    pool: Ref | None = None
    # For a claim that nothing pauses: names its answer. Its pool changes neither while that exists.
    answer: Ref | None = None
    # Always copied, and kept on the source.
    shared: bool = False
    # Cluster-scoped, yet it must not be live in both clusters. So it moves with what needs it.
    cluster_wide: bool = False
    # Whether a delete under its finalizer reaches the real thing, whatever is paused. Then the
    # finalizer always comes off first. By default this holds for what is unstoppable.
    delete_acts: bool | None = None
    # A job that would run again if it were created: never carried.
    one_shot: bool = False
    # Why the object is of use in its own cluster only. It then stays, whatever needs it.
    local: Callable[[Obj], str | None] | None = None
    # An annotation from which the controller restores a status that is missing, and a field that
    # every status has. Beside a status it is out of date, and is neither copied nor compared.
    saved_status: tuple[str, str] | None = None
    # Acts on whatever it finds missing, so it is created after all else and deleted first.
    last: bool = False
    # For a kind with no pause: the Deployments that must be stopped in both clusters.
    controllers: Callable[[Obj], Controllers] | None = None
    # Changes that a copy in another cluster needs, beyond the namespaces in `refs`.
    rewrite: Callable[[Obj, Rename], Obj] | None = None
    # Acts on clusters even while they are paused, so one that the target already runs is paused
    # while a cluster is copied.
    ignores_cluster_pause: bool = False
    # Shields its anchor from a kind that ignores the Cluster's pause, so it is deleted last.
    outlives_anchor: bool = False
    # Whether this owner takes the object along. By default every owner does.
    follows_owner: Callable[[Key], bool] | None = None
    # Listed in every namespace, since those elsewhere may need what is here.
    everywhere: bool = False
    refs: tuple[Ref, ...] = ()
    selects: tuple[Selects, ...] = ()
    links: Callable[[Obj], Iterable[Link]] | None = None
    # References that several objects spell out together. Each must have a link for its share.
    links_among: Callable[[Obj, Mapping[Key, Obj]], Iterable[Link]] | None = None
    # More (kind, namespace) pairs that discovery must list because this object exists.
    scopes: Callable[[Obj], Iterable[tuple[GroupKind, str]]] | None = None
    check: Callable[[Obj, Fleet], Iterable[Finding]] | None = None
    # Whether the object's controller will clear the annotations that block a move.
    clears_blocks: Callable[[Obj], bool] | None = None
    # What the target's controller has yet to do with an unpaused copy.
    unhealthy: Callable[[Obj], str | None] | None = None
    # A status field that the controller fills in again once it has taken the object over. It is
    # left out of a copy whose health is awaited, since a carried status looks healthy by itself.
    health_probe: str = ""
    # Conditions that are left out for the same reason: (list, type).
    health_conditions: tuple[tuple[str, str], ...] = ()
    settling: Settling | None = None
    detach: Detach | None = None
    controller: Controller | None = None
    # Fields that hold the URL of a disk image.
    image_urls: tuple[str, ...] = ()
    # For an entry of an inventory of providers: the provider's name and version.
    release: Callable[[Obj], tuple[str, str]] | None = None
    # For a host: whether it runs nothing, so that it may have been put to use since it was copied.
    is_idle: Callable[[Obj], bool] | None = None
    # For a machine: the field that names its Node.
    node_names: str = ""
    # An object on the target that never moves, and its label that must hold the copy's UID.
    uid_label: Callable[[Obj], tuple[Key, str] | None] | None = None
    # For a cluster: the Secret, and the key in it, that holds its workload kubeconfig.
    kubeconfig_at: Callable[[Key], tuple[Key, str]] | None = None
    stored_versions: tuple[StoredVersion, ...] = ()
    # Fields outside status that hold the UID of another object, and must hold its copy's.
    uid_fields: tuple[str, ...] = ()
    secret_fields: tuple[str, ...] = ()
    # Fields of an older API version that the newer one has dropped on purpose.
    lost_in_conversion: tuple[str, ...] = ()
    # Fields that a controller writes even while the object is paused.
    controller_fields: tuple[str, ...] = ()
    # Conditions that its controller works out afresh while it is paused: (list, type).
    controller_conditions: tuple[tuple[str, str], ...] = ()
    # Whether a pause wakes its controller, so that a report of the pause can be waited for.
    reports_pause: bool = True
    # A controller may add owners to it while it is paused.
    gains_owners: bool = False

    @property
    def needs_content(self) -> bool:
        """Whether metadata is too little to place the object in the graph."""
        linked = self.refs or self.selects or self.links or self.scopes
        return bool(linked or self.pause or self.control_of)


@dataclass(frozen=True, slots=True, kw_only=True)
class Provider:
    name: str
    # For one that a user described: that description as JSON, however the file was laid out.
    description: str = ""
    kinds: Mapping[GroupKind, Kind] = field(default_factory=dict)
    # Whether a provider file may add to these kinds. Files and snapshots that are older than
    # the table may describe them, and must keep opening.
    extensible: bool = False
    # Changes to the rules of another table's kinds, on which this system acts too.
    amends: Mapping[GroupKind, Callable[[Kind], Kind]] = field(default_factory=dict)
    checks: tuple[Check, ...] = ()
    backups: Mapping[GroupKind, Backup] = field(default_factory=dict)
    # Checks that need the whole fleet at once, or objects that are no part of it.
    inspect: Callable[[Scene], Iterable[Finding]] | None = None
    translations: tuple[Translation, ...] = ()
    # Checks of what stays on the source. They run at every reading.
    review: Callable[[Fleet], Iterable[Finding]] | None = None
    # The rule for a kind that no table lists, if this provider has a contract that covers it.
    fallback: Callable[[GroupKind], Kind | None] | None = None
    # For a kind that is paused through its Cluster: a pause that stops one object alone.
    pause_alone: Callable[[GroupKind], Pause | None] | None = None
    # References that metadata alone gives, on objects of any kind.
    metadata_links: Callable[[Obj], Iterable[Link]] | None = None
    # Labels, on an object or its CRD, that make it a root.
    root_labels: tuple[str, ...] = ()
    # Labels whose value names the cluster of which an object is a part.
    cluster_labels: tuple[str, ...] = ()
    # While one is on an object, its controller has not finished pausing.
    block_annotations: tuple[str, ...] = ()
    # What the controller has yet to report after a pause, if it reports pauses at all.
    unacknowledged: Callable[[Obj], str | None] | None = None
    # Where an image server that runs in a management cluster listens by default.
    image_ports: tuple[int, ...] = ()
    # Tell webhooks that a delete is part of a move.
    removal_annotations: tuple[str, ...] = ()
    # Meaningful in one cluster only: neither copied nor compared.
    local_annotations: tuple[str, ...] = ()
    # A conversion webhook fills these at each read, from the whole object: copied, never compared.
    derived_annotations: tuple[str, ...] = ()
    # Annotations that keep this system from applying to or pruning an object that it tracks.
    exemptions: Callable[[Obj], Mapping[str, str]] | None = None
    # What controllers write to paused objects of any kind. Finalizers are globs.
    controller_finalizers: tuple[str, ...] = ()
    controller_labels: tuple[str, ...] = ()
    # Globs of the field managers under which its controllers write.
    controller_managers: tuple[str, ...] = ()
    controller_conditions: tuple[tuple[str, str], ...] = ()
