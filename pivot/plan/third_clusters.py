"""The part of a plan that lies in clusters which a move only reads."""

from pivot.graph.model import SOURCE, TARGET, EdgeKind, FleetGraph, Node
from pivot.objects.keys import Obj


def describe(fleet: FleetGraph) -> list[Obj]:
    return [
        {"cluster": name, "object": key.to_json(), "reason": _reason(fleet, Node(name, key))}
        for name, graph in fleet.clusters.items()
        if name not in (SOURCE, TARGET)
        for key in sorted(graph.objects)
    ]


def _reason(fleet: FleetGraph, node: Node) -> str:
    tails = fleet.nx.pred[node]
    if naming := sorted(tail.key for tail in tails if tail.cluster == SOURCE):
        return f"{naming[0]} names it"
    holders = (
        e.tail for data in tails.values() for e in data["edges"] if e.kind is not EdgeKind.USES
    )
    return f"it is part of {min(holders)}"
