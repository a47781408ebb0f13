"""What the commit and the unpause need, worked out before the pause.

Inside the freeze, only what has changed since is worked out again.
"""

from typing import NamedTuple

from pivot.graph.fates import Fate
from pivot.graph.model import ClusterGraph
from pivot.objects import meta
from pivot.objects.keys import Obj
from pivot.objects.memo import ByObject
from pivot.plan import content
from pivot.plan.model import Plan


class Summary(NamedTuple):
    """What the manifest keeps of an original's content."""

    digest: str
    finalizers: tuple[str, ...]
    owners: tuple[str, ...]
    has_secret: bool


class Precomputed:
    def __init__(self, plan: Plan) -> None:
        graph = plan.fates.graph
        self._rules = graph.rules
        self._copies = plan.graph_of_copies()
        self.summary = ByObject(self._summarise, most=2 * len(graph.objects) + 1)
        for key in plan.fates.having(Fate.MOVE, Fate.COPY, Fate.DROP):
            self.summary(graph.objects[key])

    def _summarise(self, obj: Obj) -> Summary:
        return Summary(
            content.digest(obj, self._rules),
            tuple(meta.finalizers(obj)),
            tuple(ref["uid"] for ref in meta.owners(obj)),
            bool(content.secret_content(obj, self._rules)),
        )

    def graph_of_copies(self, plan: Plan) -> ClusterGraph:
        return self._copies.refilled(plan.copies.present()) or plan.graph_of_copies()
