"""Hosts in a directory.

clusterctl creates a host without its status, and the operator would then inspect or provision it
again. The operator takes the status from an annotation instead, once the host is unpaused.
"""

from collections.abc import Iterator, Mapping

import orjson

from pivot.objects import meta, paths
from pivot.objects.findings import Check, Finding
from pivot.objects.keys import Key, Obj, key_of
from pivot.providers import metal3
from pivot.providers.cluster_api import CLUSTER, CLUSTER_NAME
from pivot.providers.metal3 import CAPM3_PAUSE, HOST, HOST_PAUSE, HOST_STATUS
from pivot.providers.model import Backup, Provider
from pivot.providers.pause import Pause

_PAUSE = Pause.annotation(HOST_PAUSE, borrowed=(CAPM3_PAUSE,))
_STABLE_STATES = ("provisioned", "externally provisioned", "available", "ready", "unmanaged")
# Half of what all of an object's annotations may come to.
_MOST_STATUS_BYTES = 128 * 1024

HOST_WITHOUT_STATUS = Check(
    "host-without-status",
    "Export the host again with its status, or leave it out with --exclude or --skip-unready.",
    overridable=False,
    about="A host's file has no status, so it would be inspected or provisioned again.",
)


def _written(host: Obj, objects: Mapping[Key, Obj]) -> Obj:
    status = host.get("status") or {}
    servicing = status.get("operationalStatus") == "servicing"
    if status and not _has_only_the_annotation(host):
        # The operator's webhook refuses "servicing" in the annotation.
        text = _encoded({**status, "operationalStatus": "OK"} if servicing else status)
        host = paths.put(host, ("metadata", "annotations", HOST_STATUS), text)
    if _PAUSE.is_paused(host):
        return host
    if servicing or paths.get(status, "provisioning.state") not in _STABLE_STATES:
        # Nobody takes this one off: work that was half done must not start again unseen.
        return paths.put(host, _PAUSE.path, _PAUSE.value)
    consumer = paths.get(host, "spec.consumerRef.kind")
    if consumer == metal3.MACHINE.kind and _cluster_of(host, objects):
        # CAPM3 takes this one off when the Cluster is unpaused, which clusterctl does last.
        return paths.put(host, _PAUSE.path, CAPM3_PAUSE)
    return host


def _has_only_the_annotation(host: Obj) -> bool:
    """As after a restore by Velero, for as long as the host is paused."""
    return HOST_STATUS in meta.annotations(host) and not paths.get(
        host, "status.provisioning.state"
    )


def _encoded(status: Obj) -> str:
    """With the hardware if it fits, since a host is created before the HardwareData it owns."""
    whole = orjson.dumps(status)
    if len(whole) > _MOST_STATUS_BYTES:
        whole = orjson.dumps(paths.put(status, ("hardware",), None))
    return whole.decode()


def _read(host: Obj, objects: Mapping[Key, Obj]) -> Obj:
    """CAPM3's pause follows the Cluster's, so it stays only where that one does."""
    borrowed = paths.get(host, _PAUSE.path) == CAPM3_PAUSE
    if borrowed and not paths.get(_cluster_of(host, objects), "spec.paused"):
        return _PAUSE.removed(host)
    return host


def _cluster_of(host: Obj, objects: Mapping[Key, Obj]) -> Obj | None:
    namespace = paths.get(host, "spec.consumerRef.namespace") or key_of(host).namespace
    return objects.get(Key(*CLUSTER, namespace, meta.labels(host).get(CLUSTER_NAME, "")))


def _check(host: Obj) -> Iterator[Finding]:
    if not (paths.get(host, "status.provisioning.state") or _has_only_the_annotation(host)):
        yield HOST_WITHOUT_STATUS.on(
            key_of(host),
            "Its file has no status, so the host would be inspected or provisioned again.",
        )


PROVIDER = Provider(
    name="metal3-backups",
    checks=(HOST_WITHOUT_STATUS,),
    backups={HOST: Backup(_written, _read, _check)},
)
