"""What a cluster serves: its kinds, their versions and their URLs' parts."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from pivot.objects.keys import GroupKind, group_of

# In place of a kind: whichever kinds its group has.
ANY_KIND = "*"


@dataclass(frozen=True, slots=True)
class Resource:
    """One kind at one version."""

    group: str
    version: str
    kind: str
    plural: str
    namespaced: bool = True
    has_status: bool = False

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    @property
    def group_kind(self) -> GroupKind:
        return GroupKind(self.group, self.kind)


@dataclass(frozen=True, slots=True)
class ServedKind:
    """A kind that can be listed, with its versions: the stored one first, where that is known."""

    versions: tuple[Resource, ...]
    # Defined by a CustomResourceDefinition, whose labels these are.
    custom: bool = False
    labels: Mapping[str, str] = field(default_factory=dict)
    short_names: tuple[str, ...] = ()
    # The garbage collector deletes its objects when their owners are gone.
    collected: bool = True
    # Served by an API server of its own, as far as is known.
    aggregated: bool = False
    # Of an undescribed provider: each field that its schema says names a core kind, and that kind.
    references: tuple[tuple[str, str], ...] = ()

    @property
    def preferred(self) -> Resource:
        return self.versions[0]

    def at(self, version: str) -> Resource | None:
        return next((each for each in self.versions if each.version == version), None)


@dataclass(frozen=True, slots=True)
class Catalog:
    kinds: Mapping[GroupKind, ServedKind]
    # False when the user may not list CRDs: `labels` are then empty and `custom` is a guess.
    labels_known: bool = True
    # API group versions whose discovery failed, as with an aggregated server that is down.
    unavailable: tuple[str, ...] = ()
    # Of stored objects: the kinds that could not be listed when they were read.
    unread: frozenset[GroupKind] = frozenset()
    # Of stored objects: a kind that had none is not listed.
    stored: bool = False

    def hides(self, kind: GroupKind) -> bool:
        """Whether the kind may have objects that no list will show."""
        if kind in self.unread:
            return True
        return kind not in self.kinds and (
            GroupKind(kind.group, ANY_KIND) in self.unread
            or any(group_of(version) == kind.group for version in self.unavailable)
        )

    def lacks(self, kind: GroupKind) -> bool:
        """Whether the kind is known not to exist."""
        return kind not in self.kinds and not self.hides(kind)


SECRETS = Resource("", "v1", "Secret", "secrets")
CONFIG_MAPS = Resource("", "v1", "ConfigMap", "configmaps")
NAMESPACES = Resource("", "v1", "Namespace", "namespaces", namespaced=False, has_status=True)
LEASES = Resource("coordination.k8s.io", "v1", "Lease", "leases")
CRDS = Resource(
    "apiextensions.k8s.io",
    "v1",
    "CustomResourceDefinition",
    "customresourcedefinitions",
    namespaced=False,
    has_status=True,
)
