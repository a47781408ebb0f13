"""Compares a Cluster's Machines with its Nodes, to learn whether an old copy is still true.

It is the one place where pivot uses a kubeconfig that it found in an object. Whoever can write that
Secret must not be able to run a program or read a file here, so only an address and inline
credentials are taken from it.
"""

import base64
from collections.abc import Iterable
from functools import partial

import orjson
import yaml

from pivot import tasks
from pivot.cluster.reading.inventory import Inventory
from pivot.cluster.self_hosting import NODES, node_names
from pivot.errors import PivotError
from pivot.graph.model import ClusterGraph
from pivot.kube import Access, ClientSettings, connect
from pivot.kube.tls import nameless_file
from pivot.objects import paths
from pivot.objects.findings import Finding
from pivot.objects.keys import Key, Obj
from pivot.plan.allowances import Allowances
from pivot.plan.standby import NODES_DIFFER
from pivot.providers.model import Anchor

_CLUSTER_FIELDS = ("server", "certificate-authority-data", "tls-server-name")
_USER_FIELDS = ("client-certificate-data", "client-key-data", "token")
_SECONDS = 10.0
_TRUSTED_SECONDS = 3600
_MOST_DETAILS = 10


def is_due(age: float | None) -> bool:
    """Whether a copy of this age, in seconds, is too old to unpause unchecked."""
    return age is None or age > _TRUSTED_SECONDS


async def compare(
    inventory: Inventory, graph: ClusterGraph, keys: Iterable[Key], allowances: Allowances
) -> list[Finding]:
    """Of the Clusters among the keys, less those for which the user has overridden the check."""
    clusters = [
        key
        for key in keys
        if graph.rules.kind(key).anchor is Anchor.CLUSTER
        and not allowances.allows(NODES_DIFFER, key)
    ]
    return list(filter(None, await tasks.each(partial(_compare, inventory, graph), clusters)))


async def _compare(inventory: Inventory, graph: ClusterGraph, cluster: Key) -> Finding | None:
    locate = graph.rules.kind(cluster).kubeconfig_at
    if locate is None:
        return NODES_DIFFER.on(cluster, "its provider does not say where its kubeconfig is")
    at, field = locate(cluster)
    kubeconfig = inline_kubeconfig(paths.get(await inventory.peek(at), ("data", field), ""))
    if kubeconfig is None:
        return NODES_DIFFER.on(
            cluster, f"{at} has no kubeconfig with an https address and inline credentials"
        )
    try:
        with nameless_file(orjson.dumps(kubeconfig)) as path:
            settings = ClientSettings(timeout=_SECONDS, retry_for=_SECONDS)
            async with connect(Access(path), settings, "workload cluster") as client:
                listing = await client.list(NODES, "", metadata_only=True)
    except PivotError as error:
        return NODES_DIFFER.on(cluster, f"its Nodes cannot be listed: {error.cause}")
    nodes, machines = (
        {node["metadata"]["name"] for node in listing.items},
        node_names(graph, cluster),
    )
    details = [f"the Node {name} has no machine" for name in sorted(nodes - machines.keys())]
    details += [f"{machines[name]} has no Node {name}" for name in sorted(machines.keys() - nodes)]
    if not details:
        return None
    return NODES_DIFFER.on(cluster, "its machines do not match its Nodes", *details[:_MOST_DETAILS])


def inline_kubeconfig(encoded: str) -> Obj | None:
    """A new kubeconfig, from the current context's address and inline credentials alone."""
    try:
        stored = yaml.safe_load(base64.b64decode(encoded))
        contexts = {each["name"]: each["context"] for each in stored["contexts"]}
        context = contexts[stored.get("current-context") or stored["contexts"][0]["name"]]
        cluster, user = (
            next(each[part] for each in stored[f"{part}s"] if each["name"] == context[part])
            for part in ("cluster", "user")
        )
        cluster = {
            name: cluster[name] for name in _CLUSTER_FIELDS if isinstance(cluster.get(name), str)
        }
        user = {name: user[name] for name in _USER_FIELDS if isinstance(user.get(name), str)}
    except (yaml.YAMLError, ValueError, LookupError, TypeError, AttributeError, RuntimeError):
        return None
    if not user or not cluster.get("server", "").startswith("https://"):
        return None
    return {
        "current-context": "workload",
        "contexts": [{"name": "workload", "context": {"cluster": "workload", "user": "workload"}}],
        "clusters": [{"name": "workload", "cluster": cluster}],
        "users": [{"name": "workload", "user": user}],
    }
