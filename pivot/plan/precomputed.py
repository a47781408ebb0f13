"""What the commit and the unpause need, worked out before the pause.

Inside the freeze, only what has changed since is worked out again.
"""

from pivot.graph.fates import Fate
from pivot.graph.model import ClusterGraph
from pivot.objects.keys import Key, Obj
from pivot.plan import content
from pivot.plan.model import Plan


class Precomputed:
    def __init__(self, plan: Plan) -> None:
        graph = plan.fates.graph
        self._rules = graph.rules
        self._copies = plan.graph_of_copies()
        self._digests = {
            key: (obj := graph.objects[key], content.digest(obj, graph.rules))
            for key in plan.fates.having(Fate.MOVE, Fate.COPY, Fate.DROP)
        }

    def digest(self, key: Key, obj: Obj) -> str:
        known = self._digests.get(key)
        return known[1] if known and known[0] is obj else content.digest(obj, self._rules)

    def graph_of_copies(self, plan: Plan) -> ClusterGraph:
        return self._copies.refilled(plan.copies.present()) or plan.graph_of_copies()
