"""Finds the Cluster whose machines the source itself runs on."""

from collections.abc import Iterable

from pivot.cluster.live import LiveCluster
from pivot.graph.fates import Fates
from pivot.graph.model import ClusterGraph
from pivot.kube import ForbiddenError
from pivot.objects import paths
from pivot.objects.keys import Key
from pivot.objects.resources import Resource
from pivot.providers.model import Anchor

NODES = Resource("", "v1", "Node", "nodes", namespaced=False, has_status=True)


def node_names(graph: ClusterGraph, cluster: Key) -> dict[str, Key]:
    """The Nodes that the Cluster's machines say that they are."""
    return {
        str(name): key
        for key in graph.parts([cluster])
        if (pattern := graph.rules.kind(key).node_names)
        for _, name in paths.find(graph.objects[key], pattern)
    }


async def self_hosted(cluster: LiveCluster, fates: Fates) -> list[Key]:
    return await hosting(cluster, fates.graph, fates.carried)


async def hosting(cluster: LiveCluster, graph: ClusterGraph, keys: Iterable[Key]) -> list[Key]:
    """A user who may not list Nodes gets every Cluster: any of them could be the one."""
    clusters = [key for key in sorted(keys) if graph.rules.kind(key).anchor is Anchor.CLUSTER]
    try:
        nodes = await cluster.client.list(NODES, "", metadata_only=True)
    except ForbiddenError:
        return clusters
    names = {node["metadata"]["name"] for node in nodes.items}
    return [key for key in clusters if names and not names.isdisjoint(node_names(graph, key))]
