"""What `pivot demo --daemon` does: a real daemon keeps a standby, and follows a failover."""

import subprocess
import sys
from collections.abc import Callable
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import orjson
import pyrage

from pivot.cli.demo_steps import (
    NAMESPACE,
    Run,
    heading,
    run_command,
    say,
    say_verbatim,
    show_command,
)
from pivot.errors import PivotError
from pivot.sandbox.api import wait_for
from pivot.sandbox.plane import Plane

_FILE = """\
listen: 127.0.0.1:0
job_lease_duration: 10s
status_interval: 3s
clusters:
  a: {{kubeconfig: {a}}}
  b: {{kubeconfig: {b}}}
jobs:
  standby: {{action: sync, from: a, to: b, namespaces: [{namespace}], watch: true,
    no_detach_hosts: true}}
  backup: {{action: snapshot, from: a, home: b, namespaces: [{namespace}], schedule: every 10s,
    store: snapshots, keep: 3, recipients: [{recipient}]}}
  exercise: {{action: failover, from: a, to: b, namespaces: [{namespace}], alternate: true,
    schedule: "0 6 * * 6#1", time_zone: Europe/Berlin, no_detach_hosts: true}}
"""
_SHOWN = ("failover_ready", "standby_lag_seconds", "snapshot_age_seconds", "side_active", "epoch")


def operate(run: Run, source: Plane, target: Plane) -> None:
    folder = source.kubeconfig.parent
    file, log = folder / "daemon.yaml", folder / "daemon.log"
    a, b = (orjson.dumps(str(plane.kubeconfig)).decode() for plane in (source, target))
    recipient = pyrage.x25519.Identity.generate().to_public()
    text = _FILE.format(a=a, b=b, namespace=NAMESPACE, recipient=recipient)
    file.write_text(text, encoding="utf-8")
    heading(f"Writing {file}")
    say_verbatim(*text.splitlines())
    flags = ("--config", str(file))
    run_command(run, "config", "check", *flags)

    show_command(f"pivot daemon --config {file} 2> {log} &")
    command = [sys.executable, "-m", "pivot", "daemon", *flags]
    with log.open("wb") as output, subprocess.Popen(command, stderr=output) as process:
        try:
            _show(run, _Daemon(process, log), flags)
        finally:
            process.terminate()


def _show(run: Run, daemon: "_Daemon", flags: tuple[str, str]) -> None:
    say(f"It serves http://{daemon.address}/metrics")
    daemon.await_work_from("a")
    run_command(run, "jobs", *flags)
    daemon.show_metrics()
    run_command(run, "run", "exercise", *flags)
    heading("Waiting for the sync and the snapshots to change direction by themselves")
    daemon.await_work_from("b")
    run_command(run, "jobs", *flags)
    daemon.show_metrics()


class _Daemon:
    def __init__(self, process: "subprocess.Popen[bytes]", log: Path) -> None:
        self._process = process
        self._log = log
        self._wait(lambda: b"\n" in log.read_bytes().partition(b'"listening"')[2], "the daemon")
        first = next(line for line in log.read_bytes().splitlines() if b'"listening"' in line)
        self.address: str = orjson.loads(first)["url"].removeprefix("http://")

    def await_work_from(self, cluster: str) -> None:
        def done() -> bool:
            runs: list[Any] = orjson.loads(self._get("/runs"))["runs"]
            good = {
                run["job"] for run in runs if (run["side"], run["result"]) == (cluster, "succeeded")
            }
            return {"standby", "backup"} <= good and "pivot_failover_ready" in self._get("/metrics")

        self._wait(done, f"a sync and a snapshot from {cluster}")

    def show_metrics(self) -> None:
        show_command(f"curl http://{self.address}/metrics  # some of it")
        wanted = tuple(f"pivot_{name}{{" for name in _SHOWN)
        lines = self._get("/metrics").splitlines()
        say_verbatim(
            *(line for line in lines if line.startswith(wanted) and "exercise" not in line)
        )

    def _wait(self, condition: Callable[[], bool], what: str) -> None:
        def check() -> bool:
            if self._process.poll() is not None:
                raise PivotError(
                    "The daemon has exited. Its log ends like this:", self._log.read_text()[-1000:]
                )
            return condition()

        wait_for(check, what)

    def _get(self, path: str) -> str:
        connection = HTTPConnection(self.address, timeout=60)
        try:
            connection.request("GET", path)
            return connection.getresponse().read().decode()
        finally:
            connection.close()
