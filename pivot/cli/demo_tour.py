"""What `pivot demo` does: it runs the real commands against planes of its own."""

import shlex
import shutil
import sys
import time
from pathlib import Path

from pivot.cli.demo_daemon import operate
from pivot.cli.demo_disaster import survive
from pivot.cli.demo_steps import NAMESPACE, Run, heading, run_command, say, say_verbatim
from pivot.cli.styled import Styled
from pivot.errors import PivotError, UsageError
from pivot.sandbox import plane, systems
from pivot.sandbox.api import address
from pivot.sandbox.fleet import MAX_HOSTS
from pivot.sandbox.seeding import seed
from pivot.sandbox.verification import compare, judge, read


def tour(
    run: Run,
    provider: str,
    clusters: int,
    machines: int,
    spares: int,
    *,
    keep: bool,
    disaster: bool,
    daemon: bool = False,
) -> int:
    system = systems.named(provider)
    if disaster and daemon:
        raise UsageError("--disaster and --daemon are separate demos.", "Give only one of them.")
    if (disaster or daemon) and provider != "metal3":
        flag = "--disaster" if disaster else "--daemon"
        raise UsageError(f"{flag} shows the Metal3 fleet only.", "Leave out --provider.")
    if min(clusters, machines, spares) < 0 or clusters * max(machines, 1) + spares > MAX_HOSTS:
        raise UsageError(
            f"Cannot make {clusters} clusters of {machines} machines and {spares} spares.",
            f"Give counts of 0 or more that come to at most {MAX_HOSTS} machines.",
        )
    fleet = system.fleet(systems.Size(NAMESPACE, clusters, machines, spares))
    heading("Starting two control planes on loopback: etcd, an API server and a garbage collector")
    started = time.monotonic()
    with plane.start_planes(["source", "target"], crds=system.crds()) as planes:
        source, target = planes
        say(f"source {source.url}", f"target {target.url}")
        heading(f"Seeding a fleet: {system.summary}")
        seed(source, fleet)
        if system.prepare:
            system.prepare(source, target)
        before = read(source, fleet)
        say(f"{len(before):,} objects, for the namespace {NAMESPACE}")

        extra = _extra_flags(system, source.kubeconfig.parent)
        if any(body["kind"] == "BareMetalHost" for body in fleet):
            say("No Ironic runs here, so there is nothing to detach the hosts from.")
            extra.append("--no-detach-hosts")
        flags = (*_flags(source, target), *extra)
        if disaster:
            edited = survive(run, source, target)
            before[address(edited)]["data"] = edited["data"]
        elif daemon:
            operate(run, source, target)
        else:
            run_command(run, "plan", *flags)
            run_command(run, "move", *flags)

        heading("Verifying, with a client that shares no code with the move")
        manager, other = (source, target) if disaster else (target, source)
        rows = (
            compare(before, {}, read(manager, fleet))[:-1]
            if disaster or daemon
            else judge(system, before, source, target)
        )
        for ok, text in rows:
            say([Styled("ok    ", "green") if ok else Styled("FAILED", "red"), f" {text}"])
        if not all(ok for ok, _ in rows):
            raise PivotError("The demo's verification failed.", "Please report this as a bug.")
        say("", f"The demo took {time.monotonic() - started:.0f} s.")
        if keep:
            _suggest(other, manager, planes.detach(), system.resources, extra)
    return 0


def stop_planes(directory: Path) -> int:
    plane.stop(directory)
    say(f"Stopped the control planes, and removed {directory}.")
    return 0


def _flags(source: plane.Plane, target: plane.Plane) -> tuple[str, ...]:
    there = ("--to-kubeconfig", str(target.kubeconfig))
    return ("--kubeconfig", str(source.kubeconfig), *there, "-n", NAMESPACE)


def _extra_flags(system: systems.System, directory: Path) -> list[str]:
    for name, text in system.files.items():
        (directory / name).write_text(text, encoding="utf-8")
    return [str(directory / flag) if flag in system.files else flag for flag in system.flags]


def _suggest(
    other: plane.Plane, manager: plane.Plane, directory: Path, resources: str, extra: list[str]
) -> None:
    # `make demo` runs pivot from a virtual environment that is not on PATH.
    pivot = "pivot" if shutil.which("pivot") else shlex.quote(sys.argv[0])
    back = f'--kubeconfig "$B" --to-kubeconfig "$A" {shlex.join(["-n", NAMESPACE, *extra])}'
    heading("The control planes are still running, and the fleet is on B. Try:")
    say_verbatim(
        f"  A={shlex.quote(str(other.kubeconfig))}",
        f"  B={shlex.quote(str(manager.kubeconfig))}",
        f'  kubectl --kubeconfig "$B" -n {NAMESPACE} get {resources}',
        f'  {pivot} status --kubeconfig "$B"',
        *(f"  {pivot} {command} {back}" for command in ("plan", "move")),
        f"  {pivot} demo --stop {shlex.quote(str(directory))}",
    )
