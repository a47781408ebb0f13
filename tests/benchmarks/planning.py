"""Times the graph and the whole plan for a large fleet that is already in memory."""

import argparse
import resource
import statistics
import time

from pivot.sandbox.fleet import metal3_fleet
from tests.graph.memory import document_of, plan_of, stored


def timed(objects):
    started = time.perf_counter()
    plan = plan_of(objects)
    judged = time.perf_counter()
    described = document_of(plan)
    ended = time.perf_counter()
    assert not described["refused"], described["findings"][:3]
    assert described["counts"]["move"] == len(objects)
    return judged - started, ended - judged, ended - started, len(described["steps"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--machines", type=int, default=8300, help="in all")
    parser.add_argument("--clusters", type=int, default=100)
    parser.add_argument("--runs", type=int, default=3)
    given = parser.parse_args()
    objects = stored(metal3_fleet("fleet", given.clusters, given.machines // given.clusters, 0))
    runs = [timed(objects) for _ in range(given.runs)]
    graph, steps, total, count = map(statistics.median, zip(*runs, strict=True))
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    print(
        f"{len(objects):,} objects: graph and checks {graph:.1f} s, {count:,.0f} steps "
        f"{steps:.1f} s, total {total:.1f} s, peak {megabytes:.0f} MB"
    )


if __name__ == "__main__":
    main()
