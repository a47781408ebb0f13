"""The flags --from-directory and --to-directory."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from pivot.api.options import FleetOptions
from pivot.api.specs import ToDirectorySpec
from pivot.cli.flags import CLUSTERS, MoveFlags
from pivot.cli.styled import Line, Styled
from pivot.durations import show_duration
from pivot.errors import UsageError
from pivot.kube.access import Access
from pivot.objects.keys import Key, Obj
from pivot.wording import counted

FromDirectory = Annotated[
    str,
    Parameter(
        group=CLUSTERS,
        metavar="DIR",
        help="Take the fleet from these files, not from a cluster. "
        "The target is then the current context by default.",
    ),
]
ToDirectory = Annotated[
    str,
    Parameter(
        group=CLUSTERS,
        metavar="DIR",
        help="Write the fleet to this directory, and leave the source as it is.",
    ),
]


def write_directory(flags: MoveFlags, directory: str, from_directory: str, *, dry_run: bool) -> int:
    selection, behaviour = flags.selection, flags.behaviour
    _refuse(
        "--to-directory",
        "Give one of them.",
        to_kubeconfig=flags.clusters.to_kubeconfig,
        from_directory=from_directory,
        detach_hosts=behaviour.hosts.detach_hosts,
        wave_size=behaviour.wave_size is not None,
        suspend_gitops=behaviour.suspend_gitops,
    )
    _refuse(
        "--to-directory",
        "Give it when you restore, with --from-directory.",
        to_namespace=selection.to_namespace,
        namespace_map=selection.namespace_map,
        patch=selection.patch,
        translate=selection.translate,
        wait_healthy=behaviour.wait_healthy,
    )
    spec = ToDirectorySpec(
        fleet=flags.without_lone_context().fleet(),
        directory=Path(directory),
        wait=behaviour.options().wait,
        dry_run=dry_run,
    )
    from pivot.cli import running
    from pivot.snapshots.directory.backup import to_directory

    return running.run_and_show(to_directory, spec, _written, flags.shown, notifies="backup")


def fleet_from_directory(flags: MoveFlags) -> FleetOptions:
    """The target is then the current context by default."""
    given = flags.clusters
    _refuse(
        "--from-directory",
        "The directory is the source. Name the target with --to-kubeconfig.",
        kubeconfig=given.kubeconfig,
        # clusterctl ignores it, and restores into the current context instead.
        kubeconfig_context=given.kubeconfig_context
        and not (given.to_kubeconfig or given.to_kubeconfig_context),
    )
    _refuse(
        "--from-directory",
        "Give one of them.",
        detach_hosts=flags.behaviour.hosts.detach_hosts,
        wave_size=flags.behaviour.wave_size is not None,
    )
    fleet = flags.without_lone_context().fleet()
    target = Access(given.to_kubeconfig or None, given.to_kubeconfig_context or None)
    return replace(fleet, kubeconfigs=replace(fleet.kubeconfigs, target=target))


def _refuse(flag: str, remedy: str, **others: object) -> None:
    for name, given in others.items():
        if given:
            raise UsageError(f"{flag} cannot be used with --{name.replace('_', '-')}.", remedy)


def _written(document: Obj, verbosity: int) -> Iterator[Line]:
    if verbosity:
        yield from (f"  {Key(**each)}" for each in document["objects"])
    what = f"{counted(document['counts']['written'], 'object')} to {document['directory']}"
    if document["outcome"] == "would-write":
        yield Styled(f"Would write {what}. Nothing was written.", "green")
        return
    yield Styled(f"Wrote {what} in {show_duration(document['seconds'])}.", "green")
    if removed := document["counts"]["removed"]:
        yield f"Removed {counted(removed, 'file')} of an earlier run."
    yield "The source still manages the fleet. The files hold its Secrets, unencrypted."
