"""Times a move by pivot, by `clusterctl move` if it is on PATH, and by a replay of the writes."""

import argparse
import os
import secrets
import shlex
import shutil
import statistics
import sys
from functools import cached_property
from pathlib import Path

import orjson

from pivot.durations import parse_duration
from pivot.sandbox import crds
from pivot.sandbox.api import address
from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.plane import start_planes
from pivot.sandbox.seeding import seed, seed_providers
from tests.benchmarks import floor
from tests.benchmarks.link import delayed
from tests.benchmarks.meters import Watches, measure
from tests.interface.released import Released
from tests.support.commands import PIVOT, without_ironic
from tests.support.dumps import assert_arrived, assert_empty, dump
from tests.support.planes import SHARED_CRDS, Pair, schemas

COLUMNS = {
    "total": "total s",
    "freeze": "freeze s",
    "perObject": "requests an object",
    "clientCpu": "client CPU s",
    "serverCpu": "server CPU s",
    "memory": "peak MB",
}


class Bench:
    def __init__(self, planes, kubeconfigs, arguments):
        self.planes = planes
        self.kubeconfigs = [str(each) for each in kubeconfigs]
        self.arguments = arguments
        self._recording = None

    def run(self, tool):
        namespace = self._seeded()
        before = dump(self.planes.source, namespace)
        command, environment = getattr(self, f"_{tool}")(namespace, before)
        with Watches(self.planes, namespace) as watches:
            result = measure(self.planes, command, environment)
        after = dump(self.planes.target, namespace)
        if tool in ("pivot", "released"):
            assert_arrived(before, after)
            result["freeze"] = watches.freeze()
            if self.arguments.clusters > 1:
                names = (key.name for key in before if key.kind == "Cluster")
                result["clusterFreeze"] = max(watches.freeze(cluster=name) for name in names)
        else:
            # Neither restores all that pivot does, so only what they promise is checked.
            assert before.keys() == after.keys(), f"{tool} did not move everything"
            assert all(before[key].get("spec") == after[key].get("spec") for key in before)
            result["freeze"] = watches.freeze(
                ["Cluster"] if tool == "clusterctl" else ("Cluster", "BareMetalHost")
            )
        assert_empty(dump(self.planes.source, namespace))
        if tool == "floor":
            result["total"] = float(result["output"])
        output = result.pop("output")
        if self.arguments.verbose:
            print(output, file=sys.stderr)
        return result | {"objects": len(before), "perObject": result["requests"] / len(before)}

    def _seeded(self):
        namespace, given = f"fleet-{secrets.token_hex(3)}", self.arguments
        # clusterctl moves only hosts that their Metal3Machine owns, so there are no spares.
        seed(
            self.planes.source,
            metal3_fleet(namespace, given.clusters, given.machines // given.clusters, 0),
        )
        return namespace

    def _flags(self, namespace):
        return [
            "--kubeconfig",
            self.kubeconfigs[0],
            "--to-kubeconfig",
            self.kubeconfigs[1],
            "-n",
            namespace,
        ]

    def _pivot(self, namespace, _):
        flags = [*self._flags(namespace), *shlex.split(self.arguments.flags)]
        return [*PIVOT, *without_ironic(["move", *flags])], None

    def _released(self, namespace, _):
        command = [*PIVOT, "move", *self._flags(namespace), *shlex.split(self.arguments.flags)]
        return command, self._release.environment

    @cached_property
    def _release(self):
        return Released(self.planes.source.directory / "released")

    def _clusterctl(self, namespace, _):
        home = str(self.planes.source.directory)
        environment = {
            "PATH": os.environ["PATH"],
            "HOME": home,
            "CLUSTERCTL_DISABLE_VERSIONCHECK": "true",
        }
        return ["clusterctl", "move", *self._flags(namespace)], environment

    def _floor(self, namespace, before):
        if self._recording is None:
            model = self._seeded()
            self._recording = model, orjson.dumps(floor.record(self.planes, model))
        model, writes = self._recording
        self.planes.target.api.ensure_namespace(namespace)
        owners = {
            self.planes.source.api.path(*address(body)): (
                body["metadata"]["uid"],
                [owner["uid"] for owner in body["metadata"].get("ownerReferences", ())],
            )
            for body in before.values()
        }
        job = self.planes.source.directory / "replay.json"
        job.write_bytes(
            orjson.dumps(
                {
                    "kubeconfigs": self.kubeconfigs,
                    "writes": orjson.loads(writes.replace(model.encode(), namespace.encode())),
                    "owners": owners,
                }
            )
        )
        return [sys.executable, "-m", floor.__name__, job], None


def labelled_for_clusterctl():
    """The providers' CRDs, with the label that Metal3's guide has users add for clusterctl."""
    if not SHARED_CRDS.is_dir():
        print(
            "The providers' CRDs are absent: these figures are for schemaless ones.",
            file=sys.stderr,
        )
    definitions = schemas(crds.DEFAULT_SETS)
    for crd in definitions:
        if crd["spec"]["names"]["kind"] in ("BareMetalHost", "HardwareData"):
            crd["metadata"].setdefault("labels", {})["clusterctl.cluster.x-k8s.io"] = ""
    return definitions


def table(medians):
    rows = [["", *COLUMNS.values()], ["---"] * (len(COLUMNS) + 1)]
    rows += [[tool, *(f"{found[name]:.1f}" for name in COLUMNS)] for tool, found in medians.items()]
    lines = [f"| {' | '.join(row)} |" for row in rows]
    ours = medians.get("pivot")
    if ours and (theirs := medians.get("clusterctl")):
        total, freeze = (theirs[name] / ours[name] for name in ("total", "freeze"))
        lines.append(f"Against clusterctl: total {total:.1f}x, freeze {freeze:.0f}x.")
    if ours and "floor" in medians:
        lines.append(f"Against the floor: {ours['total'] / medians['floor']['total']:.2f}x.")
    if ours and "clusterFreeze" in ours:
        lines.append(f"The longest freeze of one cluster: {ours['clusterFreeze']:.1f} s.")
    return "\n".join(lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--machines", type=int, default=100, help="in all")
    parser.add_argument("--clusters", type=int, default=1)
    parser.add_argument("--delay", type=parse_duration, default=0, help="round trip, such as 40ms")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--clusterctl-runs", type=int, help="it takes minutes; default: --runs")
    parser.add_argument("--tools", default="pivot,floor,clusterctl", help="or released")
    parser.add_argument("--flags", default="", help="for pivot, as in --flags=--no-stage")
    parser.add_argument("--json", type=Path, help="a file for every run's figures")
    parser.add_argument("--verbose", action="store_true")
    arguments = parser.parse_args()
    runs = {
        tool: []
        for tool in arguments.tools.split(",")
        if tool != "clusterctl" or shutil.which(tool)
    }

    with (
        start_planes(Pair._fields, crds=labelled_for_clusterctl()) as planes,
        delayed(planes[0], arguments.delay) as source,
        delayed(planes[1], arguments.delay) as target,
    ):
        for plane in planes:
            seed_providers(plane)
        bench = Bench(Pair(*planes), (source, target), arguments)
        for number in range(arguments.runs):
            for tool, results in runs.items():
                if tool != "clusterctl" or number < (arguments.clusterctl_runs or arguments.runs):
                    results.append(bench.run(tool))
                    print(tool, {k: round(v, 2) for k, v in results[-1].items()}, file=sys.stderr)
    if arguments.json:
        arguments.json.write_bytes(orjson.dumps(runs))
    print(
        table(
            {
                tool: {name: statistics.median(run[name] for run in found) for name in found[0]}
                for tool, found in runs.items()
            }
        )
    )


if __name__ == "__main__":
    main()
