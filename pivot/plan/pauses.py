"""Pausing and unpausing: hosts, pools and templates before their Cluster, both ways.

A Cluster's controller pauses its hosts with a value of its own and later takes it off, so
pivot's pause must be on them first.
"""

from collections.abc import Callable, Iterable, Iterator, Set
from functools import cache

from pivot.graph.fates import Fate, Fates
from pivot.graph.model import ClusterGraph
from pivot.objects import marks
from pivot.objects.keys import Key
from pivot.plan.copies import Copies, CopyState
from pivot.plan.steps import Action, Dag, Phase, Step
from pivot.providers.model import Control


def pausable(fates: Fates) -> list[Key]:
    return [key for key in _with_pause(fates.graph) if fates.of[key] is not Fate.STAY]


def plan_pause(fates: Fates) -> Dag:
    graph = fates.graph
    running = [key for key in pausable(fates) if not graph.rules.is_paused(graph.objects[key])]
    return ranked(graph, running, Phase.PAUSE, Action.PAUSE)


def to_pause_on_target(copies: Copies) -> list[Key]:
    """The target's own objects that would act on a paused Cluster as it is created or pruned."""
    rules = copies.rules
    keys = [
        key
        for key in copies.sources
        if rules.kind(key).ignores_cluster_pause and copies.state(key) is CopyState.FOREIGN
    ]
    at_risk = keys and any(
        copies.state(key) in (CopyState.MISSING, CopyState.STALE)
        for key in {*copies.sources, *copies.target}
        if rules.kind(key).anchor or rules.kind(key).outlives_anchor
    )
    return keys if at_risk else []


def plan_unpause(
    graph: ClusterGraph, runs: frozenset[str], phase: Phase, but: frozenset[Key] = frozenset()
) -> Dag:
    others = (key for key in _with_pause(graph) if key not in but)
    paused = [key for key in others if marks.paused_by(graph.objects[key]) in runs]
    return ranked(graph, paused, phase, Action.UNPAUSE)


def ranked(graph: ClusterGraph, keys: Iterable[Key], phase: Phase, action: Action) -> Dag:
    """Each object waits for those of a lower rank that it takes along, or is taken along by."""
    steps = {key: Step(phase, action, graph.name, key) for key in keys}
    ranks = {key: pause.rank if (pause := graph.rules.kind(key).pause) else 0 for key in steps}
    dag: Dag = {step: set() for step in steps.values()}
    # A pool that all Clusters share may own every address, so each stretch is walked only once.
    # A host has one Cluster, and is quicker to walk along with the rest of that.
    stops = {*ranks, *graph.where(lambda rule: rule.pause and rule.pause.rank)}.difference(
        graph.where(lambda rule: rule.anchor and rule.pause and not rule.pause.rank)
    )
    next_to = cache(lambda key: ranks.keys() & _up_to(graph, key, stops))
    through = {key for key, rank in ranks.items() if not rank} & stops
    for key in (key for key, rank in ranks.items() if rank > 0):
        for other in _reachable(key, through, next_to):
            if ranks[other] != ranks[key]:
                low, high = sorted((key, other), key=ranks.__getitem__)
                dag[steps[high]].add(steps[low])
    return dag


def must_fall_quiet(fates: Fates) -> Iterator[tuple[Key, bool]]:
    """What a move waits for after pausing, and whether a pause reaches its controller."""
    graph = fates.graph
    for key in fates.having(Fate.MOVE, Fate.COPY, Fate.DROP):
        anchors = fates.anchors.get(key, frozenset())
        stopped = graph.rules.kind(key).pause is not None or (
            graph.controls[key] is Control.THROUGH_ANCHOR
            and bool(anchors)
            and anchors <= fates.carried
        )
        if stopped or fates.of[key] is not Fate.COPY:
            yield key, stopped


def _with_pause(graph: ClusterGraph) -> list[Key]:
    return graph.where(lambda rule: rule.pause)


def _reachable(start: Key, through: Set[Key], next_to: Callable[[Key], set[Key]]) -> set[Key]:
    """Stops at other ranked objects, or each Cluster would walk all that share its add-ons."""
    found, frontier = {start}, [start]
    while frontier:
        new = next_to(frontier.pop()) - found
        found |= new
        frontier += new & through
    return found


def _up_to(graph: ClusterGraph, start: Key, stops: Set[Key]) -> set[Key]:
    """What can be reached without passing a stop."""
    found, frontier = {start}, {start}
    while frontier:
        frontier = graph.heads(frontier) - found
        found |= frontier
        frontier = frontier - stops
    return found
