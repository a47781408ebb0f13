"""When a Cluster API object is ready to move, under either contract."""

from collections.abc import Iterator
from functools import cache

from pivot.objects import meta, paths
from pivot.objects.findings import Check, Finding, Severity
from pivot.objects.keys import Obj, key_of
from pivot.providers.model import Fleet
from pivot.providers.references import Ref

# v1beta1 keeps the newer conditions apart.
CONDITIONS = ("status.v1beta2.conditions", "status.conditions")

# What a provider's object reports in, by contract, newest first.
Fields = dict[str, str]
_PROVISIONED = {"v1beta2": "status.initialization.provisioned", "v1beta1": "status.ready"}
_DATA_CREATED = {"v1beta2": "status.initialization.dataSecretCreated", "v1beta1": "status.ready"}
_INITIALIZED = {
    "v1beta2": "status.initialization.controlPlaneInitialized",
    "v1beta1": "status.initialized",
}
_UNDER_WAY = {
    "in-place-updates.internal.cluster.x-k8s.io/update-in-progress": (
        "It is being updated in place."
    ),
    "in-place-updates.internal.cluster.x-k8s.io/pending-acknowledge-move": (
        "It is changing to another MachineSet for an in-place update."
    ),
    "runtime.cluster.x-k8s.io/pending-hooks": "Some of its lifecycle hooks have not run yet.",
}
_POOL_SPEC = "spec.template.spec"
_ref = cache(Ref)

CLUSTER_NOT_PROVISIONED = Check(
    "cluster-not-provisioned",
    "Add --wait 10m to wait until it is provisioned, or --skip-unready to leave it behind.",
    transient=True,
    about="A Cluster's infrastructure or control plane is not ready. The provider's own objects "
    "must say so too, by the fields of the contract that their CRD's label names.",
)
MACHINE_NOT_PROVISIONED = Check(
    "machine-not-provisioned",
    "Add --wait 10m to wait until it is provisioned, or --skip-unready to leave its Cluster "
    "behind.",
    transient=True,
    about="A Machine has no Node, or its infrastructure or bootstrap data is not ready.",
)
POOL_NOT_PROVISIONED = Check(
    "machine-pool-not-provisioned",
    "Add --wait 10m to wait until it is provisioned, or --skip-unready to leave its Cluster "
    "behind.",
    transient=True,
    about="A MachinePool's infrastructure pool is not provisioned.",
)
UPDATE_IN_PROGRESS = Check(
    "update-in-progress",
    "Add --wait 10m to wait until the update ends, or --skip-unready to leave its Cluster behind.",
    transient=True,
    about="A Machine is being updated in place, or lifecycle hooks are pending.",
)
# A token lives 15 minutes. It is looked at every 5, and replaced once under 7.5 are left.
JOIN_TOKEN_EXPIRES = Check(
    "join-token-expires",
    "Keep the pause short, or stop the MachinePool from scaling until the move is over.",
    Severity.WARNING,
    urgent_after=120,
    about="A kubeadm MachinePool's token is not renewed while paused. It lives 15 minutes by "
    "default, and a pause may start with 2.5 to go. An instance with a dead token cannot "
    "join, so pivot warns again once the freeze reaches 2 minutes.",
)
CHECKS = (
    CLUSTER_NOT_PROVISIONED,
    MACHINE_NOT_PROVISIONED,
    POOL_NOT_PROVISIONED,
    UPDATE_IN_PROGRESS,
    JOIN_TOKEN_EXPIRES,
)


def check_cluster(cluster: Obj, fleet: Fleet) -> Iterator[Finding]:
    if problem := (
        _cluster_problem(cluster)
        or _part_problem(cluster, "spec.infrastructureRef", _PROVISIONED, fleet)
        or _part_problem(cluster, "spec.controlPlaneRef", _INITIALIZED, fleet)
    ):
        yield CLUSTER_NOT_PROVISIONED.on(key_of(cluster), problem)
    yield from _updates(cluster)


def check_machine(machine: Obj, fleet: Fleet) -> Iterator[Finding]:
    if problem := (
        (None if paths.get(machine, "status.nodeRef.name") else "It has no Node yet.")
        or _part_problem(machine, "spec.infrastructureRef", _PROVISIONED, fleet)
        or _part_problem(machine, "spec.bootstrap.configRef", _DATA_CREATED, fleet)
    ):
        yield MACHINE_NOT_PROVISIONED.on(key_of(machine), problem)
    yield from _updates(machine)


def check_pool(pool: Obj, fleet: Fleet) -> Iterator[Finding]:
    key = key_of(pool)
    for part in _parts(pool, f"{_POOL_SPEC}.infrastructureRef", fleet):
        # Whatever contract it declares, a pool may report `ready` alone.
        if problem := _unless_true(part, list(_PROVISIONED.values())):
            yield POOL_NOT_PROVISIONED.on(key, problem)
    if paths.get(pool, f"{_POOL_SPEC}.bootstrap.configRef.kind") == "KubeadmConfig":
        yield JOIN_TOKEN_EXPIRES.on(
            key,
            "Nothing renews its join token while it is paused. "
            "The token may expire after 2.5 minutes, and new machines could then not join.",
        )


def _cluster_problem(cluster: Obj) -> str | None:
    def either(v1beta2: str, v1beta1: str) -> bool:
        older = paths.get(cluster, f"status.{v1beta1}")
        return bool(paths.get(cluster, f"status.initialization.{v1beta2}", older))

    if not either("infrastructureProvisioned", "infrastructureReady"):
        return "Its infrastructure is not provisioned yet."
    if not any(meta.is_true(cluster, "ControlPlaneInitialized", at) for at in CONDITIONS) or (
        paths.get(cluster, "spec.controlPlaneRef")
        and not either("controlPlaneInitialized", "controlPlaneReady")
    ):
        return "Its control plane is not initialized yet."
    return None


def _parts(obj: Obj, reference: str, fleet: Fleet) -> Iterator[Obj]:
    """One that is missing or stays has a finding of its own."""
    for link in _ref(reference).links(obj):
        if fleet.goes(link.to) and (part := fleet.get(link.to)):
            yield part


def _part_problem(obj: Obj, reference: str, fields: Fields, fleet: Fleet) -> str | None:
    for part in _parts(obj, reference, fleet):
        declared = _contracts(part, fleet)
        # Providers have declared v1beta2 before they wrote its fields, so the other is a fallback.
        ranked = sorted(fields, key=lambda contract: contract not in declared)
        return _unless_true(part, [fields[contract] for contract in ranked])
    return None


def _contracts(part: Obj, fleet: Fleet) -> list[str]:
    """Those that the CRD's labels declare for the version in which the object was read."""
    served = fleet.catalog.kinds.get(key_of(part).group_kind)
    labels, version = served.labels if served else {}, part["apiVersion"].rpartition("/")[2]
    return [
        contract
        for contract in _PROVISIONED
        if version in labels.get(f"cluster.x-k8s.io/{contract}", "").split("_")
    ]


def _unless_true(part: Obj, fields: list[str]) -> str | None:
    """The first field that is present decides."""
    for field in fields:
        if (value := paths.get(part, field)) is not None:
            return None if value is True else f"{key_of(part)} does not report {field} as true yet."
    return f"{key_of(part)} does not report {fields[0]} as true yet."


def _updates(obj: Obj) -> Iterator[Finding]:
    if under_way := min(_UNDER_WAY.keys() & meta.annotations(obj), default=None):
        yield UPDATE_IN_PROGRESS.on(key_of(obj), _UNDER_WAY[under_way])
