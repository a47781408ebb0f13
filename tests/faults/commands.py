"""The commands that the sweep stops, without the flags that name the clusters."""

from tests.support.standbys import DOWN

MOVE, ROLLBACK, SYNC, PLANNED = ("move",), ("rollback",), ("sync",), ("failover",)
# No pause stops the pool.
FENCE = ("fence", "--allow", "not-fenced")
REMOVE = ("sync", "--remove")
SOURCE_DOWN_FAILOVER, RESTORE = ("failover", *DOWN), ("restore", *DOWN)
# The sandbox's Clusters have no Nodes to compare.
RELEASE = ("release", "--spares", "--allow", "nodes-differ")
IN_PLACE, RESOLVE = ("restore", "--in-place"), ("resolve", "--keep", "old-source")
