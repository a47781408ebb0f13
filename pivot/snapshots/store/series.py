"""Sorts the snapshots of one name by the fleet that they are really of, and finds the losses."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import networkx

from pivot.snapshots.store.names import Entry
from pivot.snapshots.store.summaries import Summary

# The archives of a fleet at rest differ by less, through status and age's random padding.
_SHRUNK_BYTES, _SHRUNK_SHARE = 512, 0.01


@dataclass(frozen=True, slots=True, kw_only=True)
class Series:
    """The snapshots of one fleet, on whichever cluster it ran."""

    # Oldest first.
    entries: Sequence[Entry]
    # Those of them that only their name ties to the fleet.
    unattributed: frozenset[Entry]
    # Each last one before a loss that nobody has let go, and what shows the loss.
    pinned: Mapping[Entry, str]


def by_fleet(entries: Sequence[Entry], summaries: Mapping[Entry, Summary]) -> list[list[Entry]]:
    """Entries with no summary join the only fleet, or else are a group of their own."""
    known = sorted(entry for entry in entries if entry in summaries)
    newest = {summaries[entry].origin: entry for entry in known}
    origins: networkx.Graph[str] = networkx.Graph()
    origins.add_nodes_from(newest)
    # By each origin's newest alone: one that gave a Cluster away and went on is another fleet.
    for origin, last in newest.items():
        following = {summaries[e].origin: summaries[e] for e in reversed(known) if e > last}
        origins.add_edges_from(
            (origin, other) for other, then in following.items() if then.continues(summaries[last])
        )
    fleets = [
        [entry for entry in known if summaries[entry].origin in joined]
        for joined in networkx.connected_components(origins)
    ]
    groups = [*fleets, sorted(entry for entry in entries if entry not in summaries)]
    return list(filter(None, groups if len(fleets) > 1 else [sorted(entries)]))


def losses(
    entries: Sequence[Entry], summaries: Mapping[Entry, Summary]
) -> Iterator[tuple[Entry, str]]:
    """Each last snapshot before a loss. Where there is no summary, only the size can tell."""
    for earlier, later in pairwise(entries):
        shrunk = earlier.size - later.size > max(_SHRUNK_BYTES, earlier.size * _SHRUNK_SHARE)
        if shrunk and not (earlier in summaries and later in summaries):
            yield earlier, f"the next snapshot is {1 - later.size / earlier.size:.0%} smaller"
    for earlier, later in pairwise(entry for entry in entries if entry in summaries):
        if lost := summaries[later].lost_since(summaries[earlier]):
            yield earlier, f"the fleet then lost {lost}"
