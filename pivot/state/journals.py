"""The journals of an operation's clusters."""

from pivot.cluster.opened import Clusters
from pivot.state.journal import Journal
from pivot.state.records import Record
from pivot.state.run_store import RunStore


class Journals:
    """An operation has one, since each store remembers the records that it has read."""

    def __init__(self, clusters: Clusters) -> None:
        self.clusters = clusters
        # The deciding one first.
        self.stores = [RunStore(cluster) for cluster in clusters.writable]

    def of(self, record: Record) -> Journal:
        return Journal(self.stores, record)
