"""What the tests of several providers share."""

import contextlib
import threading

from pivot.move.preflight import checks as preflight
from pivot.sandbox.api import ApiError, address
from tests.support.promises import PAUSING, THROUGH_CLUSTER, annotated

INFRA = "infrastructure.cluster.x-k8s.io"
CONTRACT_PAUSING = (
    PAUSING
    | {(INFRA, f"Sandbox{kind}"): THROUGH_CLUSTER for kind in ("Cluster", "Machine", "MachinePool")}
    | {("ipam.cluster.x-k8s.io", "SandboxIPPool"): annotated()}
)


def serve(planes, definitions):
    """Add these CRDs to the planes that lack them."""
    for plane in planes:
        crd = ("apiextensions.k8s.io/v1", "CustomResourceDefinition", "")
        if missing := [d for d in definitions if not plane.api.find(*crd, d["metadata"]["name"])]:
            plane.install(missing)


def warnings(result):
    """But for those about the planes themselves, on which no controller runs."""
    ignored = {"hosts-still-known", *(check.id for check in preflight.CHECKS)}
    return {each for each in result.findings("warning") if each[0] not in ignored}


def named(objects, kind, name):
    (found,) = (o for o in objects if (o["kind"], o["metadata"]["name"]) == (kind, name))
    return found


def annotations(body):
    return body["metadata"].get("annotations", {})


def annotate(plane, body, values):
    return plane.api.patch(*address(body), {"metadata": {"annotations": values}})


@contextlib.contextmanager
def reconciling(*steps):
    """Calls each step again and again on a thread of its own, as a controller would."""
    done, failures = threading.Event(), []

    def loop(step):
        while not done.wait(0.15):
            try:
                step()
            except Exception as error:
                if not (isinstance(error, ApiError) and error.status in (404, 409)):
                    failures.append(error)

    threads = [threading.Thread(target=loop, args=(step,)) for step in steps]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        done.set()
        for thread in threads:
            thread.join()
    assert not failures, failures[0]
