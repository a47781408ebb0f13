"""The commands that end a run on record, or reverse it, with the user's own kubeconfigs."""

import shlex
from dataclasses import replace

from pivot.engine.records import Record
from pivot.engine.sites import Identity
from pivot.graph.model import TARGET
from pivot.kube.access import Access
from pivot.operations.commands import cluster_flags
from pivot.operations.history import flags_of
from pivot.operations.provider_files import as_requested
from pivot.operations.session import Session


def way_out(session: Session, record: Record, state_namespace: str) -> str:
    """How to end an unfinished run: back before its commit, and forward after it."""
    if record.state.handed_over and record.more_waves:
        # The waves to come need the move's patches and overrides, which no record keeps.
        return f"To finish it, run its own command again. Its flags were: {flags_of(record)}"
    aim, name = ("finish", record.operation) if record.state.handed_over else ("undo", "rollback")
    if command := _command(session, name, record, state_namespace):
        return f"To {aim} it, run `{command}`."
    return (
        f"It goes from {record.source.server} to {record.target.server}. To {aim} it, give "
        f"`pivot {name}` those clusters, --state-namespace {state_namespace} and {flags_of(record)}"
    )


def way_back(session: Session, record: Record) -> str:
    """How to reverse a finished run. Empty if it has no reverse."""
    request = record.request
    if record.source.stored_as or request.get("translate"):
        return ""
    selection, renames = request["selection"], request["namespaceMap"]
    # -A on the target would take its other fleets too.
    namespaces = [renames.get(name, name) for name in selection["namespaces"]] or [
        name for name in record.namespaces.get(TARGET, ()) if name
    ]
    reverse = replace(
        record,
        source=record.target,
        target=record.source,
        request=request
        | {
            "selection": selection | {"namespaces": namespaces},
            "namespaceMap": {new: old for old, new in renames.items()},
        },
    )
    command = _command(session, record.operation, reverse, session.options.clusters.state_namespace)
    how = f": `{command}`" if command else ""
    return f"To bring the fleet back, run the {record.operation} with the clusters swapped{how}."


def _command(session: Session, name: str, record: Record, state_namespace: str) -> str | None:
    """None unless the user has named both of the run's clusters, and its provider files."""
    source = Access() if record.source.stored_as else _access(session, record.source)
    target = _access(session, record.target)
    # Only the source can be left to the default kubeconfig, unless it is a directory.
    if not (source and target and (target.kubeconfig or record.source.stored_as)):
        return None
    clusters = replace(
        session.options.clusters, source=source, target=target, state_namespace=state_namespace
    )
    request, files = dict(record.request), []
    if described := request.pop("providers", None):
        # A record keeps what provider files say, and not where they are.
        if described != as_requested(session.rules).get("providers"):
            return None
        files = [f"--provider-file {shlex.quote(f)}" for f in session.options.choice.provider_files]
    selection = flags_of(replace(record, request=request))
    return " ".join(["pivot", name, *cluster_flags(clusters), selection, *files])


def _access(session: Session, cluster: Identity) -> Access | None:
    given = session.options.clusters
    for site, access in ((session.target, given.target), (session.source, given.source)):
        if site and site.identity.same_as(cluster):
            return access
    return None
