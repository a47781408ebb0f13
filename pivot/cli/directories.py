"""The flags --from-directory and --to-directory."""

from collections.abc import Awaitable, Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

from cyclopts import Parameter

from pivot.api.specs import MoveOptions
from pivot.cli.flags import CLUSTERS, MoveFlags
from pivot.cli.styled import Line, Styled
from pivot.durations import show_duration
from pivot.errors import UsageError
from pivot.kube.access import Access
from pivot.objects.keys import Key, Obj
from pivot.wording import counted

if TYPE_CHECKING:
    from pivot.api.controls import Controls
    from pivot.move.session import Stored

T = TypeVar("T")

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


def sourced(
    operation: "Callable[[MoveOptions, Controls, Stored | None], Awaitable[T]]",
    flags: MoveFlags,
    directory: str,
) -> "Callable[[Controls], Awaitable[T]]":
    """The operation, on the directory if one is given and else on the live source."""
    options = _restoring(flags) if directory else flags.options()

    async def run(controls: "Controls") -> T:
        if not directory:
            return await operation(options, controls, None)
        from pivot.snapshots.directory.restoring import from_directory

        stored = await from_directory(options, controls, Path(directory))
        return await operation(options, controls, stored)

    return run


def back_up(flags: MoveFlags, directory: str, from_directory: str, *, dry_run: bool) -> int:
    selection, behaviour = flags.selection, flags.behaviour
    _refuse(
        "--to-directory",
        "Give one of them.",
        to_kubeconfig=flags.clusters.to_kubeconfig,
        from_directory=from_directory,
        detach_hosts=behaviour.detach_hosts,
        wave_size=behaviour.wave_size is not None,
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
    options = flags.without_lone_context().options()
    from pivot.cli import running
    from pivot.snapshots.directory.backup import to_directory

    report = running.run(
        lambda controls: to_directory(options, controls, Path(directory), dry_run=dry_run),
        flags.shown,
    )
    running.show(report, _written, flags.shown)
    return 0


def _restoring(flags: MoveFlags) -> MoveOptions:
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
        detach_hosts=flags.behaviour.detach_hosts,
        wave_size=flags.behaviour.wave_size is not None,
    )
    options = flags.without_lone_context().options()
    target = Access(given.to_kubeconfig or None, given.to_kubeconfig_context or None)
    return replace(options, clusters=replace(options.clusters, target=target))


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
