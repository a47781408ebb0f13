"""The command demo."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from pivot.cli.demo_steps import Run


def demo(
    *,
    provider: str = "metal3",
    clusters: int = 1,
    machines: int = 10,
    spares: int = 2,
    disaster: bool = False,
    daemon: bool = False,
    keep: bool = False,
    stop: Path | None = None,
    run: Annotated[Run, Parameter(parse=False)],
) -> int:
    """Start two real control planes on loopback, seed a fleet, and move it.

    Parameters
    ----------
    provider
        Whose fleet to move: metal3 (the default), cluster-api, azure, tinkerbell, kubermatic,
        openshift or other.
    clusters
        Clusters in the fleet. Default: 1.
    machines
        Machines in each cluster. Default: 10.
    spares
        Spare hosts. Default: 2.
    disaster
        Instead of a move: keep a standby, kill the source, fail over, and find the way back.
    daemon
        Instead of a move: a daemon keeps a standby and snapshots, and follows a failover.
    keep
        Leave the control planes running, and print commands to try.
    stop
        Stop the control planes that --keep left in this directory.
    """
    from pivot.cli.demo_tour import stop_planes, tour

    if stop:
        return stop_planes(stop)
    return tour(
        run, provider, clusters, machines, spares, keep=keep, disaster=disaster, daemon=daemon
    )
