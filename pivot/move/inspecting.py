"""`graph` and `explain`: views of what a move would do. They only read."""

from dataclasses import dataclass

from pivot.api.controls import Controls
from pivot.api.results import JSON_VERSION, Result
from pivot.api.specs import ExplainSpec, GraphSpec
from pivot.apply.planner import planner_for
from pivot.apply.request import Request
from pivot.cluster.opened import Clusters
from pivot.cluster.reading.survey import read_graph
from pivot.errors import UsageError
from pivot.graph.model import TARGET
from pivot.move.history import read_history
from pivot.move.opening import open_fleet
from pivot.move.planning import owned_by
from pivot.objects.keys import Obj
from pivot.objects.patterns import Pattern
from pivot.plan import explanation, picture
from pivot.plan.model import Plan
from pivot.state.journals import Journals
from pivot.state.records import MOVE


@dataclass(frozen=True)
class GraphResult(Result):
    source: str
    target: str | None
    picture: Obj

    def to_json(self) -> Obj:
        clusters = {"source": self.source, "target": self.target}
        return {"version": JSON_VERSION, **clusters, **self.picture}


@dataclass(frozen=True)
class ExplainResult(Result):
    explanation: Obj

    def to_json(self) -> Obj:
        return self.explanation


async def graph(spec: GraphSpec, controls: Controls) -> GraphResult:
    patterns = [Pattern.parse(text) for text in spec.show]
    with controls.stop.watching():
        async with open_fleet(spec.fleet, controls) as (clusters, request):
            plan = await _read_plan(clusters, request)
            selection, source = request.selection, plan.fates.graph
            target = None
            if clusters.target and not clusters.are_the_same:
                names = {*map(request.mapping.namespace, selection.namespaces)}
                names |= plan.target_namespaces
                target = await read_graph(clusters.target.inventory, clusters.rules, TARGET, names)
    matchers = [pattern.bind(source.catalog) for pattern in patterns]
    keys = [*source.objects, *(target.objects if target else ())]
    for matcher in matchers:
        if not any(map(matcher.matches, keys)):
            raise UsageError(
                f"--show {matcher.pattern.text} matches no object in either cluster.",
                "Check its spelling, and the namespace given with -n.",
            )
    fleet = plan.fleet_graph(target)
    drawn = picture.draw(
        plan, fleet, selection, lambda key: spec.expand or any(m.matches(key) for m in matchers)
    )
    server = clusters.target.identity.server if clusters.target else None
    return GraphResult(clusters.source_identity.server, server, drawn)


async def explain(spec: ExplainSpec, controls: Controls) -> ExplainResult:
    pattern = Pattern.parse(spec.name)
    with controls.stop.watching():
        async with open_fleet(spec.fleet, controls) as (clusters, request):
            return ExplainResult(explanation.explain(await _read_plan(clusters, request), pattern))


async def _read_plan(clusters: Clusters, request: Request) -> Plan:
    history = await read_history(Journals(clusters), request, MOVE)
    return await planner_for(clusters, request, owned_by(history), history.unfinished).plan()
