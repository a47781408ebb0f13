"""A plane that stands in for a workload cluster, whose Nodes pivot compares with Machines."""

import base64
import contextlib

import yaml

from pivot.sandbox.api import address


def encoded(raw):
    return base64.b64encode(raw).decode()


def kubeconfig(cluster, user):
    contexts = [{"name": "c", "context": {"cluster": "c", "user": "u"}}]
    parts = {
        "clusters": [{"name": "c", "cluster": cluster}],
        "users": [{"name": "u", "user": user}],
    }
    return encoded(yaml.safe_dump({"current-context": "c", "contexts": contexts, **parts}).encode())


def reach_nodes_on(sites, workload, cluster, **more):
    """Point the Cluster's kubeconfig at the plane. Returns the Node that its Machine names."""
    name = f"{sites.namespace}-node"
    status = {"status": {"nodeRef": {"name": name}}}
    sites.patch(sites.source, "Machine", f"{cluster}-machine-0", status, subresource="status")
    server = {
        "server": workload.url,
        "certificate-authority-data": encoded(workload.ca_cert.read_bytes()),
    }
    user = {
        "client-certificate-data": encoded(workload.client_cert.read_bytes()),
        "client-key-data": encoded(workload.client_key.read_bytes()),
    }
    data = {"value": kubeconfig(server, user | more)}
    sites.patch(sites.source, "Secret", f"{cluster}-kubeconfig", {"data": data})
    return name


@contextlib.contextmanager
def node(plane, name):
    body = plane.api.create({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}})
    try:
        yield
    finally:
        plane.api.delete(*address(body))
