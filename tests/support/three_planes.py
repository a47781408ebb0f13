"""Three private planes for the systems whose controllers and Nodes have fixed, global names.

They serve the kinds of Tinkerbell, CAPT, Kubermatic and OpenShift, with real schemas where those
are present. To keep them running over many runs: `python -m tests.support.three_planes DIR`, then
PIVOT_TEST_THREE_PLANES=DIR. `python -m tests.support.planes stop DIR` ends them.
"""

import contextlib
import os
import sys
from pathlib import Path
from typing import NamedTuple

from pivot.sandbox import crds
from pivot.sandbox.plane import Plane, attach, start_planes
from pivot.sandbox.systems import kubermatic, openshift, tinkerbell
from tests.support.planes import SHARED_CRDS, TEST_FLAGS, has_real_schemas, schemas

_SETS = ("tinkerbell", "capt", "kubermatic", "openshift-machine-api")
_OTHERS = {"Cluster", "Machine", "BareMetalHost", "HardwareData"}


class Three(NamedTuple):
    source: Plane
    target: Plane
    tinkerbell: Plane

    @property
    def pair(self):
        return self.source, self.target


def _definitions():
    others = schemas(("cluster-api-1.13", "baremetal-operator-0.13"))
    if has_real_schemas():
        systems = crds.real(SHARED_CRDS / name for name in _SETS)
    else:
        own = (crd for each in (tinkerbell, kubermatic, openshift) for crd in each.SYSTEM.crds())
        by_name = {crd["metadata"]["name"]: crd for crd in own}
        for crd in others:
            by_name.pop(crd["metadata"]["name"], None)
        systems = by_name.values()
    return [*systems, *(crd for crd in others if crd["spec"]["names"]["kind"] in _OTHERS)]


def _start(directory=None):
    return start_planes(
        Three._fields,
        shared_etcd=True,
        crds=_definitions(),
        apiserver_flags=TEST_FLAGS,
        directory=directory,
    )


@contextlib.contextmanager
def three_planes():
    if directory := os.environ.get("PIVOT_TEST_THREE_PLANES"):
        yield Three(*attach(Path(directory)))
    else:
        with _start() as planes:
            yield Three(*planes)


if __name__ == "__main__":
    with _start(Path(sys.argv[1])) as started:
        print(f"export PIVOT_TEST_THREE_PLANES={started.detach()}")
