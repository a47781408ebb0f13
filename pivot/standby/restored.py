"""`release`, for what a restore in place has held back. The marks on the objects are its record."""

from collections.abc import Sequence
from dataclasses import dataclass

from pivot.api.events import PhaseStarted
from pivot.api.failures import ChecksRefusedError, FindingsError
from pivot.apply import pausing
from pivot.apply.request import Request
from pivot.apply.walker import walker_for
from pivot.cluster import node_check
from pivot.cluster.opened import Clusters
from pivot.cluster.run_leases import RunLeases
from pivot.graph.fates import decide
from pivot.graph.model import TARGET, ClusterGraph
from pivot.objects import marks
from pivot.objects.keys import Key
from pivot.objects.patterns import Pattern
from pivot.plan import epochs, pauses, standby
from pivot.plan.steps import Action, Phase, unordered
from pivot.providers.model import Anchor
from pivot.state import past_runs

_RUNS = frozenset({marks.RESTORED})


@dataclass(frozen=True)
class Restored:
    going: list[Key]
    # Why each of the others stays paused.
    held: dict[Key, str]


def select(graph: ClusterGraph, request: Request, only: Sequence[str]) -> Restored:
    selection, rules = request.selection, graph.rules
    marked = {
        key
        for key, obj in graph.objects.items()
        if marks.is_restored(obj) and (not key.namespace or selection.covers(key.namespace))
    }
    if not marked:
        return Restored([], {})
    matchers = [Pattern.parse(text).bind(graph.catalog) for text in only]
    named = {key for key in marked if any(each.matches(key) for each in matchers)}
    spares = {
        key
        for key in marked.intersection(epochs.units(graph, graph.anchors()))
        if rules.kind(key).anchor is Anchor.HOST
    }
    if matchers:
        # A Cluster must not run before its parts do.
        going = marked & graph.parts(named)
    else:
        going = marked & decide(graph, selection).carried if selection.narrowed else set(marked)
        going -= set() if selection.spares else spares
    why = "it is a spare host, which may have been provisioned since"
    return Restored(sorted(going), dict.fromkeys(sorted(spares - going), why))


async def release(
    clusters: Clusters,
    request: Request,
    leases: RunLeases,
    graph: ClusterGraph,
    going: list[Key],
    *,
    dry_run: bool,
) -> None:
    target, rules, started = clusters.target, clusters.rules, past_runs.now()
    assert target is not None
    findings = [
        standby.STANDBY_DEFECTIVE.on(
            key,
            "the restore that brought it back did not finish",
            remedy="Run that `pivot restore --in-place` again.",
        )
        for key in going
        if marks.paused_by(graph.objects[key]) == marks.RESTORING
    ]
    # The machine behind a restored object may be gone.
    concerned = {
        anchor
        for key in going
        if rules.kind(key).node_names or rules.kind(key).anchor
        for anchor in (key, *graph.anchors().get(key, ()))
    }
    findings += await node_check.compare(target.inventory, graph, concerned, request.allowances)
    if findings:
        raise ChecksRefusedError(findings)
    if dry_run:
        return
    await leases.cover({TARGET: {key.namespace for key in going}}, patience=30)
    await target.inventory.fetch(going)
    clusters.controls.listener(PhaseStarted(Phase.UNPAUSE))
    own = {key for key in going if rules.kind(key).pause}
    for steps in (
        unordered(Phase.UNPAUSE, Action.UNPAUSE, TARGET, set(going) - own),
        pauses.ranked(graph, own, Phase.UNPAUSE, Action.UNPAUSE),
    ):
        if failed := await walker_for(clusters).run(
            steps, lambda step: pausing.unpause(target, rules, step.key, _RUNS), persist=True
        ):
            raise FindingsError("Some objects could not be unpaused.", failed)
    await past_runs.add([target], past_runs.PastRun.of("release", started, going))
