"""The freeze of a move that detaches its hosts, and clusterctl's, beside the real controllers."""

import argparse
import os
import shutil

from pivot.sandbox.api import address
from tests.benchmarks.meters import Watches, measure
from tests.support import controllers
from tests.support.commands import PIVOT, between
from tests.support.dumps import assert_empty, dump
from tests.support.isolation import restart_isolated

FLEET = "fleet"


def timed(name, source, target, command, kinds, environment=None):
    before = dump(source, FLEET)
    with Watches([source, target], FLEET) as watches:
        result = measure([source, target], command, environment)
    assert_empty(dump(source, FLEET))
    after = dump(target, FLEET)
    assert name == "clusterctl" or after.keys() == before.keys(), "pivot did not move everything"
    left = sorted({key.kind for key in before.keys() - after.keys()})
    assert {"Cluster", "Machine", "BareMetalHost"}.isdisjoint(left)
    if left:
        print(f"{name} did not move every {', '.join(left)}.")
    freeze = watches.freeze(kinds, source=source.name)
    print(f"| {name} | {result['total']:.1f} s | {freeze:.1f} s |", flush=True)


def label_for_clusterctl(plane):
    """As Metal3's guide has users do."""
    for crd in plane.api.list("apiextensions.k8s.io/v1", "CustomResourceDefinition"):
        if crd["spec"]["names"]["kind"] in ("BareMetalHost", "HardwareData"):
            labels = {"clusterctl.cluster.x-k8s.io": ""}
            plane.api.patch(*address(crd), {"metadata": {"labels": labels}})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--machines", type=int, default=10)
    parser.add_argument("--runs", type=int, default=3, help="of pivot; clusterctl runs once")
    arguments = parser.parse_args()
    if reason := controllers.why_unavailable():
        raise SystemExit(reason)
    restart_isolated()
    # clusterctl moves only hosts that their Metal3Machine owns, so there are no spares.
    fleet = controllers.controlled_fleet(FLEET, machines=arguments.machines, spares=0)
    with controllers.controlled_pair(fleet) as (source, target):
        print("| Tool | Total | Freeze |")
        for _ in range(arguments.runs):
            # These operators hold no leader Lease, so pivot must be told that they run.
            command = [*PIVOT, "move", "--detach-hosts", *between(source, target, FLEET)]
            timed("pivot", source, target, command, ("Cluster", "BareMetalHost"))
            controllers.settle(target, FLEET)
            source, target = target, source
        if shutil.which("clusterctl"):
            label_for_clusterctl(source)
            environment = {"PATH": os.environ["PATH"], "HOME": str(source.directory)}
            environment["CLUSTERCTL_DISABLE_VERSIONCHECK"] = "true"
            command = ["clusterctl", "move", *between(source, target, FLEET)]
            timed("clusterctl", source, target, command, ["Cluster"], environment)


if __name__ == "__main__":
    main()
