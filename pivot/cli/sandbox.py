"""The commands of `pivot sandbox`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import App, Parameter

from pivot.cli.demo_steps import NAMESPACE, say
from pivot.errors import UsageError

if TYPE_CHECKING:
    from pivot.sandbox.plane import Plane

Directory = Annotated[Path, Parameter(metavar="DIR", help="The sandbox's directory.")]
Side = Annotated[Literal["a", "b"], Parameter(metavar="CLUSTER", help="Which of its clusters.")]

sandbox = App(name="sandbox", help="Run two real control planes on loopback, to try pivot on.")


@sandbox.command
def start(directory: Directory, /) -> int:
    """Start the clusters a and b in a new directory, with a small Metal3 fleet on a."""
    from pivot.sandbox import crds, plane
    from pivot.sandbox.fleet import metal3_fleet
    from pivot.sandbox.seeding import seed

    with plane.start_planes(["a", "b"], crds=crds.own(), directory=directory) as planes:
        objects = seed(planes[0], metal3_fleet(NAMESPACE, machines=3, spares=1))
        planes.detach()
    a, b = (directory / each.kubeconfig.name for each in planes)
    say(
        f"The clusters a and b are running. Their kubeconfigs are {a} and {b}.",
        f"a has a fleet of {len(objects)} objects in the namespace {NAMESPACE}.",
        f"When you are done, run `pivot sandbox stop {shlex.quote(str(directory))}`.",
    )
    return 0


@sandbox.command
def kill(directory: Directory, cluster: Side, /) -> int:
    """Kill one cluster's servers, as a disaster would. Its data stays."""
    _plane(directory, cluster).kill()
    say(f"The cluster {cluster} is down.")
    return 0


@sandbox.command
def restart(directory: Directory, cluster: Side, /) -> int:
    """Bring a cluster back, with the data that it had."""
    _plane(directory, cluster).restart_apiserver()
    say(f"The cluster {cluster} is up.")
    return 0


@sandbox.command
def stop(directory: Directory, /) -> int:
    """Stop both clusters, and remove the directory."""
    from pivot.cli.demo_tour import stop_planes

    return stop_planes(directory)


def _plane(directory: Path, name: str) -> "Plane":
    from pivot.sandbox.plane import attach

    for each in attach(directory):
        if each.name == name:
            return each
    raise UsageError(f"That sandbox has no cluster {name}.", "Use one from `pivot sandbox start`.")
