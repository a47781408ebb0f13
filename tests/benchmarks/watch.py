"""Measures `sync --watch`: what one edit costs, how long it takes, and what rest costs."""

import argparse
import re
import statistics
import subprocess
import time
from pathlib import Path

from pivot.sandbox.api import wait_for
from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.plane import start_planes
from pivot.sandbox.seeding import seed
from tests.benchmarks.meters import Watches, rest
from tests.support.commands import PIVOT, between, pivot
from tests.support.planes import Pair, schemas

NAMESPACE = "fleet"
_HOST = ("metal3.io/v1alpha1", "BareMetalHost", NAMESPACE, "cluster-0-host-0")
# An API server lists its own Services every three minutes.
_LISTS = re.compile(
    r'^apiserver_request_total\{[^}]*,resource="(?!services")[^}]*verb="LIST"[^}]*\} (\S+)$',
    re.MULTILINE,
)
_OTHERS = re.compile(
    r'^apiserver_request_total\{[^}]*resource="[^"]+"[^}]*verb="(?!WATCH)[^}]*\} (\S+)$',
    re.MULTILINE,
)


def cpu(process):
    """Seconds, from the scheduler's own count, which is finer than clock ticks."""
    threads = Path(f"/proc/{process.pid}/task").iterdir()
    return sum(int((each / "schedstat").read_text().split()[0]) for each in threads) / 1e9


def counted(planes, pattern):
    texts = (plane.api.request("GET", "/metrics", accept="text/plain") for plane in planes)
    return sum(float(count) for text in texts for count in pattern.findall(text))


def await_rest(process):
    used = -1
    while cpu(process) - used > 0.005:
        used = cpu(process)
        time.sleep(0.5)


def one_edit(planes, process, watches, number):
    await_rest(process)
    requests, used, labels = counted(planes, _OTHERS), cpu(process), {"edit": str(number)}
    started = time.monotonic()
    planes.source.api.patch(*_HOST, {"metadata": {"labels": labels}})

    def arrivals():
        return [
            at
            for at, _, body in watches.events
            if labels.items() <= body["metadata"].get("labels", {}).items()
        ]

    wait_for(arrivals, "the edit to reach the standby")
    await_rest(process)
    # Less the edit itself.
    return arrivals()[0] - started, cpu(process) - used, counted(planes, _OTHERS) - requests - 1


def measure(machines, arguments):
    with start_planes(Pair._fields, crds=schemas()) as started:
        planes = Pair(*started)
        seed(
            planes.source,
            metal3_fleet(NAMESPACE, arguments.clusters, machines // arguments.clusters, 0),
        )
        flags = between(*planes, NAMESPACE)
        began = time.monotonic()
        pivot("sync", *flags).expect(0)
        first = time.monotonic() - began
        command = [*PIVOT, "sync", "--watch", *map(str, flags)]
        with (
            subprocess.Popen(command, stdout=subprocess.PIPE) as process,
            Watches([planes.target], NAMESPACE) as watches,
        ):
            try:
                process.stdout.readline()
                rest(planes)
                edits = [one_edit(planes, process, watches, n) for n in range(arguments.edits)]
                lists, used = counted(planes, _LISTS), cpu(process)
                time.sleep(arguments.idle)
                idle = (cpu(process) - used) / arguments.idle
                lists = counted(planes, _LISTS) - lists
                status = Path(f"/proc/{process.pid}/status").read_text()
            finally:
                process.terminate()
        if any(pivot("sync", "--dry-run", *flags, "-o", "json").json["written"].values()):
            raise SystemExit("The standby differs from its source.")
    lag, seconds, requests = map(statistics.median, zip(*edits, strict=True))
    memory = int(re.search(r"VmHWM:\s+(\d+)", status)[1]) * 1024 / 1e6
    print(
        f"| {machines:,} | {first:.0f} s | {requests:.0f} | {seconds * 1000:.0f} ms | {lag:.3f} s "
        f"| {max(each[0] for each in edits):.3f} s | {idle:.2%} | {lists:.0f} | {memory:.0f} MB |",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--machines", type=int, nargs="+", default=[20, 1000])
    parser.add_argument("--clusters", type=int, default=1)
    parser.add_argument("--edits", type=int, default=15)
    parser.add_argument("--idle", type=float, default=75, help="seconds")
    arguments = parser.parse_args()
    print(
        "| Machines | First sync | Requests an edit | CPU an edit | Lag | Longest lag "
        "| CPU at rest | Lists at rest | Peak memory |"
    )
    for machines in arguments.machines:
        measure(machines, arguments)


if __name__ == "__main__":
    main()
