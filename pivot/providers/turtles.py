"""Rancher Turtles, which acts on the Cluster itself, paused or not.

It imports any Cluster whose status looks available, and puts its Rancher's agent into the workload
cluster. When the Cluster is deleted, it deletes Rancher's. Only the annotation `imported` stops it.
"""

from collections.abc import Iterator
from dataclasses import fields, replace

from pivot.objects import managers, marks, meta, paths
from pivot.objects.findings import Check, Finding, Severity
from pivot.objects.keys import Obj, key_of
from pivot.providers.cluster_api import CLUSTER
from pivot.providers.model import Fleet, Kind, Provider
from pivot.providers.pause import Pause

IMPORTED = "imported"
FINALIZER = "capicluster.turtles.cattle.io"
AUTO_IMPORT = "cluster-api.cattle.io/rancher-auto-import"

_IMPORTED_PATH = ("metadata", "annotations", IMPORTED)
# What Go reads as true.
_TRUE = ("1", "t", "T", "true", "True", "TRUE")

RANCHER_IMPORTS_AGAIN = Check(
    "rancher-imports-again",
    "Remove the cluster from the source's Rancher only once the target's shows it as active. If "
    f"the target runs no Turtles, take the finalizer {FINALIZER} off the Cluster there.",
    Severity.WARNING,
    about="Turtles watches a Cluster that goes. The target's Turtles imports it as a new one, and "
    "users and projects in the old Rancher do not move.",
)


def _is_watched(cluster: Obj) -> bool:
    """Where the label is on the Namespace, the finalizer shows it."""
    return IMPORTED not in meta.annotations(cluster) and (
        FINALIZER in meta.finalizers(cluster) or meta.labels(cluster).get(AUTO_IMPORT) in _TRUE
    )


class _AlsoImported(Pause):
    """The Cluster's pause, written together with `imported`. Its value shows who wrote that."""

    def is_paused(self, obj: Obj) -> bool:
        # A user's own pause does not stop Turtles, so pivot still has to add to it.
        return super().is_paused(obj) and (
            marks.PAUSE in meta.annotations(obj) or not _is_watched(obj)
        )

    def applied(self, obj: Obj, run: str) -> Obj:
        obj = super().applied(obj, run)
        return paths.put(obj, _IMPORTED_PATH, managers.PIVOT) if _is_watched(obj) else obj

    def without_pause(self, obj: Obj) -> Obj:
        return super().without_pause(_without_imported(obj))

    def removed(self, obj: Obj) -> Obj:
        return super().removed(_without_imported(obj))


def _without_imported(cluster: Obj) -> Obj:
    if meta.annotations(cluster).get(IMPORTED) != managers.PIVOT:
        return cluster
    entries = managers.revoked(managers.entries(cluster), _IMPORTED_PATH)
    return meta.with_metadata(meta.without_annotations(cluster, [IMPORTED]), managedFields=entries)


def _amended(rule: Kind) -> Kind:
    def check(cluster: Obj, fleet: Fleet) -> Iterator[Finding]:
        yield from rule.check(cluster, fleet) if rule.check else ()
        if _is_watched(cluster):
            yield RANCHER_IMPORTS_AGAIN.on(
                key_of(cluster),
                "Rancher's own record of it, with its users and projects, stays on the source. "
                "The target's Turtles imports it as a new cluster once it is unpaused.",
            )

    pause = _AlsoImported(*(getattr(rule.pause, each.name) for each in fields(Pause)))
    return replace(rule, pause=pause, check=check)


PROVIDER = Provider(
    name="turtles",
    amends={CLUSTER: _amended},
    checks=(RANCHER_IMPORTS_AGAIN,),
    controller_finalizers=(FINALIZER,),
)
