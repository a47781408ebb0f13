"""Measures a daemon from outside: over many runs, at rest, and scraped during a move."""

import argparse
import os
import re
import statistics
import time
from contextlib import suppress
from pathlib import Path

from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.plane import start_planes
from pivot.sandbox.seeding import seed
from tests.daemon.replicas import Replica, write_config
from tests.support.planes import Pair, schemas

A_TO_B = {"from": "a", "to": "b"}
SNAPSHOT = {"action": "snapshot", "from": "a", "home": "b", "no_encryption": True, "keep": 3}
DEFAULTS = {"job_lease_duration": "30s", "status_interval": "1m"}


def megabytes(pid):
    return (
        int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024 / 1e6
    )


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def descriptors(pid):
    """How many are open, and how many of those are sockets."""
    links = []
    for each in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(OSError):
            links.append(str(each.readlink()))
    return len(links), sum(link.startswith("socket:") for link in links)


def configured(planes, folder, name, jobs):
    clusters = {"a": planes.source, "b": planes.target}
    return write_config(folder / f"{name}.json", name, clusters, jobs, **DEFAULTS)


def started(planes, folder, name, jobs):
    return Replica(configured(planes, folder, name, jobs), folder / f"{name}.log")


def runs(planes, folder, arguments):
    """A sync and a snapshot of one spare host, each every second."""
    seed(planes.source, metal3_fleet("runs", 0, 0, 1))
    every = {"schedule": "every 1s"}
    jobs = {
        "sync": {"action": "sync", **A_TO_B, **every},
        "snapshot": {**SNAPSHOT, "store": "runs", **every},
    }
    print("| runs | MB | descriptors | sockets |\n| --- | --- | --- | --- |")
    with started(planes, folder, "runs", jobs) as daemon:
        pid, done = daemon.process.pid, 0
        for fifth in range(1, 6):
            # The fewest that were open at any time: a run's own come and go, and a leak stays.
            seen = []
            while not seen or done < arguments.runs * fifth / 5:
                for _ in range(50):
                    time.sleep(0.02)
                    seen.append(descriptors(pid))
                done = daemon.metric("pivot_runs_total", result="succeeded") or 0
                if failed := daemon.logged("run finished", result="failed"):
                    raise SystemExit(f"A run failed: {failed[0]}")
            fewest = " | ".join(str(min(column)) for column in zip(*seen, strict=True))
            print(f"| {done:.0f} | {megabytes(pid):.1f} | {fewest} |", flush=True)
        resting = {name: job | {"suspend": True} for name, job in jobs.items()}
        configured(planes, folder, "runs", resting)
        daemon.until(lambda: daemon.metric("pivot_job_suspended") == len(jobs), "the suspension")
        time.sleep(5)
        # Each job keeps two connections to its home, and the daemon has three sockets of its own.
        print("| at rest | {:.1f} | {} | {} |".format(megabytes(pid), *descriptors(pid)))
        daemon.stop()


def idle(planes, folder, arguments):
    """A standby that is kept up to date, daily snapshots and a yearly failover, all scraped."""
    seed(planes.source, metal3_fleet("idle", 1, arguments.idle_machines, 0))
    timing = {"watch": True} if arguments.watch else {"schedule": "every 1d"}
    jobs = {
        "sync": {"action": "sync", **A_TO_B, **timing},
        "snapshot": {**SNAPSHOT, "store": "idle", "schedule": "every 1d"},
        "exercise": {"action": "failover", **A_TO_B, "schedule": "@yearly"},
    }
    with started(planes, folder, "idle", jobs) as daemon:
        daemon.until(
            lambda: daemon.metric("pivot_failover_ready") and daemon.job("snapshot")["lastSuccess"],
            "the first runs",
            600,
        )
        pid, began = daemon.process.pid, time.monotonic()
        before, memory = cpu_seconds(pid), []
        while (left := began + arguments.seconds - time.monotonic()) > 0:
            time.sleep(min(left, 15))
            daemon.request("/metrics")
            memory.append(megabytes(pid))
        share = (cpu_seconds(pid) - before) / (time.monotonic() - began)
        print(f"Idle for {arguments.seconds} s: {share:.2%} of a core, {max(memory):.0f} MB")
        daemon.stop()


def latency(planes, folder, arguments):
    """Ten scrapes a second, each on a new connection."""
    seed(planes.source, metal3_fleet("latency", 1, arguments.machines, 0))
    jobs = {"move": {"action": "move", **A_TO_B, "schedule": "every 5s"}}
    with started(planes, folder, "latency", jobs) as daemon:
        daemon.until(lambda: daemon.logged("run started"), "the move")
        times = []
        while not daemon.logged("run finished"):
            began = time.monotonic()
            assert daemon.request("/metrics")[0] == 200
            times.append(1000 * (time.monotonic() - began))
            time.sleep(0.1)
        assert daemon.logged("run finished", result="succeeded")
        print(
            f"/metrics during a move of {arguments.machines} machines, {len(times)} scrapes: "
            f"median {statistics.median(times):.0f} ms, slowest {max(times):.0f} ms"
        )
        daemon.stop()


def main():
    parts = {part.__name__: part for part in (runs, idle, latency)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", action="append", choices=parts, help="default: all")
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--seconds", type=int, default=310, help="covers one failover dry run")
    parser.add_argument("--idle-machines", type=int, default=10)
    parser.add_argument("--watch", action="store_true", help="idle with a continuous sync")
    parser.add_argument("--machines", type=int, default=100)
    arguments = parser.parse_args()
    with start_planes(Pair._fields, crds=schemas()) as planes:
        for name in arguments.part or parts:
            parts[name](Pair(*planes), planes.directory, arguments)


if __name__ == "__main__":
    main()
