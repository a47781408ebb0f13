"""A thread that plays a controller through the real API, for one namespace.

    with operating(planes.target, namespace, reconcile_cluster, register_host):
        ...

Each duty is called again and again with `(api, object)`, for the objects of its kind.
"""

import contextlib
import threading
from datetime import UTC, datetime

from pivot.sandbox.api import ApiError, address
from pivot.sandbox.parts import SETTLED_AT
from tests.support.promises import HOST_PAUSE

CLUSTERS = ("cluster.x-k8s.io/v1beta2", "Cluster")
HOSTS = ("metal3.io/v1alpha1", "BareMetalHost")
CAPM3_PAUSE = "metal3.io/capm3"
DETACHED = "baremetalhost.metal3.io/detached"


def duty(kind):
    def mark(function):
        function.kind = kind
        return function

    return mark


@contextlib.contextmanager
def operating(plane, namespace, *duties):
    stop, errors = threading.Event(), []

    def run():
        while not stop.wait(0.15):
            for perform in duties:
                try:
                    for body in plane.api.list(*perform.kind, namespace):
                        perform(plane.api, body)
                except ApiError as error:
                    if error.status not in (404, 409):
                        errors.append(error)
                except Exception as error:
                    errors.append(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
    if errors:
        raise errors[0]


def annotations(body):
    return body["metadata"].get("annotations", {})


def annotate(api, body, values):
    """Fails with a conflict if the object has changed since it was read."""
    metadata = {"annotations": values, "resourceVersion": body["metadata"]["resourceVersion"]}
    api.patch(*address(body), {"metadata": metadata})


@duty(CLUSTERS)
def reconcile_cluster(api, cluster):
    """As Cluster API does: it always reports the pause, and observes only an unpaused Cluster."""
    if not (status := cluster.get("status")):
        return
    paused, generation = bool(cluster["spec"].get("paused")), cluster["metadata"]["generation"]
    report = {
        "type": "Paused",
        "status": str(paused),
        "reason": "Paused" if paused else "NotPaused",
        "message": "",
        "observedGeneration": generation,
        "lastTransitionTime": SETTLED_AT,
    }
    others = [each for each in status["conditions"] if each["type"] != "Paused"]
    observed = {} if paused else {"observedGeneration": generation}
    _write_status(api, cluster, conditions=[*others, report], **observed)


@duty(HOSTS)
def register_host(api, host):
    """As baremetal-operator does: it leaves a paused host alone, and detaches one on request."""
    if HOST_PAUSE in annotations(host) or "status" not in host:
        return
    if DETACHED in annotations(host):
        _write_status(api, host, operationalStatus="detached")
        return
    name = host["spec"]["bmc"]["credentialsName"]
    secret = api.get("v1", "Secret", host["metadata"]["namespace"], name)
    version = {"credentialsVersion": secret["metadata"]["resourceVersion"]}
    good = host["status"]["goodCredentials"] | version
    _write_status(api, host, operationalStatus="OK", goodCredentials=good)


@duty(HOSTS)
def pause_hosts_of_paused_clusters(api, host):
    """As CAPM3 does, again and again."""
    metadata = host["metadata"]
    if name := metadata.get("labels", {}).get("cluster.x-k8s.io/cluster-name"):
        is_paused = api.get(*CLUSTERS, metadata["namespace"], name)["spec"].get("paused")
        if is_paused and HOST_PAUSE not in annotations(host):
            annotate(api, host, {HOST_PAUSE: CAPM3_PAUSE})
        elif not is_paused and annotations(host).get(HOST_PAUSE) == CAPM3_PAUSE:
            annotate(api, host, {HOST_PAUSE: None})


@contextlib.contextmanager
def baremetal_operator(plane, namespace, *duties):
    """With the leader Lease by which pivot sees that it runs."""
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    lease = {
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"name": "baremetal-operator", "namespace": "kube-public"},
        "spec": {"holderIdentity": "operator", "renewTime": now},
    }
    plane.api.create(lease)
    try:
        with operating(plane, namespace, register_host, *duties):
            yield
    finally:
        plane.api.delete(*address(lease))


def _write_status(api, body, **fields):
    if (status := body["status"] | fields) != body["status"]:
        api.put_status(body | {"status": status})
