"""The part of a plan that lies in clusters which a move only reads."""

from pivot.graph.fleet import FleetGraph, Node
from pivot.graph.model import SOURCE, EdgeKind
from pivot.objects.keys import Obj
from pivot.plan.model import Plan


def describe(plan: Plan) -> list[Obj]:
    if not plan.third_clusters:
        return []
    fleet = plan.fleet_graph(target=None)
    nodes = (Node(graph.name, key) for graph, _ in plan.third_clusters for key in graph.keys)
    return [
        {"cluster": node.cluster, "object": node.key.to_json(), "reason": _reason(fleet, node)}
        for node in nodes
    ]


def _reason(fleet: FleetGraph, node: Node) -> str:
    edges = list(fleet.edges_to(node))
    if naming := [tail.key for tail, _ in edges if tail.cluster == SOURCE]:
        return f"{min(naming)} names it"
    holders = (edge.tail for _, edge in edges if edge.kind is not EdgeKind.USES)
    return f"it is part of {min(holders)}"
