"""What a user can ask of a snapshot. Plain values that are cheap to import."""

from dataclasses import dataclass, field

from pivot.api.destination import Destination
from pivot.api.specs import Kubeconfigs, Limits, SelectionSpec


@dataclass(frozen=True, slots=True, kw_only=True)
class SnapshotOptions(Destination):
    # Only the source and the state namespace count.
    clusters: Kubeconfigs = field(default_factory=Kubeconfigs)
    # A snapshot keeps the source's names and content, so renames and patches do not count.
    choice: SelectionSpec = field(default_factory=SelectionSpec)
    limits: Limits = field(default_factory=Limits)
    allow: tuple[str, ...] = ()
