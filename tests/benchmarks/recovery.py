"""Times a snapshot, a sync, and both kinds of failover."""

import argparse
import statistics
from collections import defaultdict

import pyrage

from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.plane import start_planes
from pivot.sandbox.seeding import seed
from tests.benchmarks.meters import measure
from tests.support.commands import PIVOT, between, without_ironic
from tests.support.dumps import assert_arrived, dump
from tests.support.planes import Pair, schemas
from tests.support.standbys import DOWN

NAMESPACE = "fleet"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--machines", type=int, default=100)
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    seconds = defaultdict(list)

    with start_planes(Pair._fields, crds=schemas()) as started:
        planes, directory = Pair(*started), started.directory

        def timed(name, *words):
            seconds[name].append(measure(planes, [*PIVOT, *without_ironic(words)])["total"])

        seed(planes.source, metal3_fleet(NAMESPACE, 1, arguments.machines, 0))
        (directory / "store").mkdir()
        store = [
            "--store",
            directory / "store",
            "--recipient",
            pyrage.x25519.Identity.generate().to_public(),
        ]
        report = ["--report", directory / "report.json"]
        timed("first sync", "sync", *between(*planes, NAMESPACE))
        for _ in range(arguments.runs):
            timed(
                "snapshot",
                "snapshot",
                "--kubeconfig",
                planes.source.kubeconfig,
                "-n",
                NAMESPACE,
                *store,
            )
            timed("sync with nothing to do", "sync", *between(*planes, NAMESPACE))

        live, standby = planes
        for _ in range(arguments.runs):
            before = dump(live, NAMESPACE)
            timed("planned failover", "failover", *between(live, standby, NAMESPACE), *report)
            assert_arrived(before, dump(standby, NAMESPACE))
            live, standby = standby, live
            measure(planes, [*PIVOT, "sync", *between(live, standby, NAMESPACE)])
        for _ in range(arguments.runs):
            before = dump(live, NAMESPACE)
            alone = ["--to-kubeconfig", standby.kubeconfig, "-n", NAMESPACE]
            timed("failover with the source down", "failover", *DOWN, *alone, *report)
            assert_arrived(before, dump(standby, NAMESPACE))
            measure(
                planes, [*PIVOT, "fence", "--no-detach-hosts", *between(live, standby, NAMESPACE)]
            )
            live, standby = standby, live
            measure(planes, [*PIVOT, "sync", *between(live, standby, NAMESPACE)])

    print("| | median s | slowest s |\n| --- | --- | --- |")
    for name, found in seconds.items():
        print(f"| {name} | {statistics.median(found):.1f} | {max(found):.1f} |")


if __name__ == "__main__":
    main()
