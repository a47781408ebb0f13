"""`cluster.k8s.io`, the first machine API, which Kubermatic and early OpenShift both use.

Its kinds have no pause. Each system describes its own objects, and their content tells them apart.
"""

from pivot.objects.keys import GroupKind, Obj
from pivot.providers import kubermatic, openshift
from pivot.providers.controllers import CANNOT_INSPECT, CONTROLLER_NOT_FOUND, CONTROLLER_RUNNING
from pivot.providers.machines import (
    INSTANCE_BY_UID,
    INSTANCE_MAY_BE_LOST,
    NODE_NOT_ON_TARGET,
    OLD_GROUP,
    REPLICAS_DIFFER,
    Dialect,
    inspect_machines,
    machine_kind,
)
from pivot.providers.model import Provider


def _dialect(obj: Obj) -> Dialect:
    return kubermatic.DIALECT if kubermatic.is_kubermatic(obj) else openshift.DIALECT


PROVIDER = Provider(
    name="machine-api",
    kinds={
        GroupKind(OLD_GROUP, name): machine_kind(_dialect)
        for name in ("Machine", "MachineSet", "MachineDeployment", "MachineClass", "Cluster")
    },
    checks=(
        CONTROLLER_RUNNING,
        CONTROLLER_NOT_FOUND,
        CANNOT_INSPECT,
        INSTANCE_BY_UID,
        INSTANCE_MAY_BE_LOST,
        NODE_NOT_ON_TARGET,
        REPLICAS_DIFFER,
    ),
    inspect=inspect_machines,
)
