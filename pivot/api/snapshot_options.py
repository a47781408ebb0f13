"""What a user can ask of a snapshot. Plain values that are cheap to import."""

from dataclasses import dataclass, field

from pivot.api.destination import Destination
from pivot.api.specs import Choice, Clusters, Pace


@dataclass(frozen=True, slots=True, kw_only=True)
class SnapshotOptions(Destination):
    # Only the source and the state namespace count.
    clusters: Clusters = field(default_factory=Clusters)
    # A snapshot keeps the source's names and content, so renames and patches do not count.
    choice: Choice = field(default_factory=Choice)
    pace: Pace = field(default_factory=Pace)
    allow: tuple[str, ...] = ()
