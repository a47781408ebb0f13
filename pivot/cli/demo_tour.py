"""What `pivot demo` does: it runs the real commands against planes of its own."""

import shlex
import shutil
import sys
import time
from pathlib import Path

from pivot.cli.styled import Line, Styled, write
from pivot.errors import PivotError
from pivot.sandbox import crds, plane
from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.seeding import seed
from pivot.sandbox.verdict import compare, read

NAMESPACE = "fleet"


def tour(clusters: int, machines: int, spares: int, *, keep: bool) -> int:
    fleet = metal3_fleet(NAMESPACE, clusters, machines, spares, "consumer")
    _heading("Starting two control planes on loopback: etcd, an API server and a garbage collector")
    started = time.monotonic()
    with plane.start_planes(["source", "target"], crds=crds.own()) as planes:
        source, target = planes
        _say(f"source {source.url}", f"target {target.url}")
        _heading(f"Seeding {clusters} x {machines} machines and {spares} spare hosts")
        before = read(source, seed(source, fleet))
        _say(f"{len(before):,} objects in the namespace {NAMESPACE}")

        flags = _flags(source, target)
        run_command("plan", *flags)
        run_command("move", *flags)

        _heading("Verifying, with a client that shares no code with the move")
        rows = compare(before, read(source, fleet), read(target, fleet))
        for ok, text in rows:
            _say([Styled("ok    ", "green") if ok else Styled("FAILED", "red"), f" {text}"])
        if not all(ok for ok, _ in rows):
            raise PivotError("The demo's verification failed.", "Please report this as a bug.")
        _say("", f"The demo took {time.monotonic() - started:.0f} s.")
        if keep:
            _suggest(source, target, planes.detach())
    return 0


def stop_planes(directory: Path) -> int:
    plane.stop(directory)
    _say(f"Stopped the planes, and removed {directory}.")
    return 0


def run_command(*arguments: str) -> None:
    from pivot.cli.app import run

    _heading(f"$ pivot {shlex.join(arguments)}")
    if code := run(arguments):
        raise PivotError(f"The demo ends here, since pivot {arguments[0]} exited with {code}.")


def _flags(source: plane.Plane, target: plane.Plane) -> tuple[str, ...]:
    there = ("--to-kubeconfig", str(target.kubeconfig))
    return ("--kubeconfig", str(source.kubeconfig), *there, "-n", NAMESPACE)


def _suggest(source: plane.Plane, target: plane.Plane, directory: Path) -> None:
    # `make demo` runs pivot from a virtual environment that is not on PATH.
    pivot = "pivot" if shutil.which("pivot") else shlex.quote(sys.argv[0])
    back = f'--kubeconfig "$B" --to-kubeconfig "$A" -n {NAMESPACE}'
    _heading("The planes are still running, and the fleet is on B. Try:")
    _say(
        f"  A={shlex.quote(str(source.kubeconfig))}",
        f"  B={shlex.quote(str(target.kubeconfig))}",
        f'  kubectl --kubeconfig "$B" -n {NAMESPACE} get baremetalhosts,machines',
        f'  {pivot} status --kubeconfig "$B"',
        f"  {pivot} plan {back}",
        f"  {pivot} move {back}",
        f"  {pivot} demo --stop {shlex.quote(str(directory))}",
    )


def _heading(text: str) -> None:
    _say("", Styled(text, "cyan"))


def _say(*lines: Line) -> None:
    write(lines, sys.stdout)
