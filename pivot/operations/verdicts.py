"""Which of a standby's clusters and spares take over from a source that is down."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pivot import tasks
from pivot.discovery.inventory import Inventory
from pivot.engine.failures import ChecksRefusedError
from pivot.engine.standby import Standby
from pivot.errors import UsageError
from pivot.graph.fates import Fate, decide
from pivot.graph.model import ClusterGraph, FleetGraph
from pivot.objects.findings import Finding
from pivot.objects.keys import Key
from pivot.objects.patterns import Pattern
from pivot.operations.node_check import compare_nodes
from pivot.operations.options import TakeoverOptions
from pivot.operations.session import Session
from pivot.operations.standby_status import age_of
from pivot.plan import checks, standby
from pivot.providers.references import Relation


@dataclass(frozen=True, slots=True)
class Verdict:
    going: list[Key]
    held: list[Finding]
    ready: bool


async def judge(
    session: Session, found: Standby, graph: ClusterGraph, taking: TakeoverOptions
) -> Verdict:
    """Judges the copies as they are now, not only as the last sync left them."""
    assert session.target is not None
    chosen = _chosen(session, found, graph, taking)
    graph = await with_needs(
        session.target.inventory, graph, [key for key in chosen if key in graph.objects]
    )
    if taking.release:
        vouched = [key for key in chosen if found.units[key].source_down]
        if chosen and not vouched:
            raise UsageError(
                "No failover has held these back, so the source may still manage them.",
                "Run `pivot failover`, with --source-is-down if that is so.",
            )
        chosen = vouched
        await _confirm(session, found, graph, chosen, taking)
        return Verdict(chosen, [], ready=True)
    going, held, ready = [], [], True
    for key in chosen:
        unit = found.units[key]
        objection = (
            "it has no copy"
            if key not in graph.objects
            else standby.objection(unit, graph, key, age_of(unit), taking.max_age)
        )
        if objection:
            held.append(standby.HELD_BACK.on(key, objection))
            ready = ready and (unit.spare or (unit.self_hosted and unit.complete))
        else:
            going.append(key)
    return Verdict(going, held, ready)


async def with_needs(
    inventory: Inventory, graph: ClusterGraph, units: Iterable[Key]
) -> ClusterGraph:
    """The graph with what these units use in namespaces that were not listed."""
    asked: set[Key] = set()
    frontier = graph.parts(units)
    while (
        wanted := {
            link.to
            for key in frontier
            for link in graph.unresolved.get(key, ())
            if link.relation is not Relation.JOINS and not inventory.covers(link.to)
        }
        - asked
    ):
        asked |= wanted
        await inventory.fetch(wanted)
        graph = FleetGraph(graph.rules).add_cluster(
            graph.name, inventory.objects, inventory.catalog
        )
        frontier = wanted
    return graph


def _chosen(
    session: Session, found: Standby, graph: ClusterGraph, taking: TakeoverOptions
) -> list[Key]:
    selection = session.request.selection
    fates = decide(graph, selection)
    only = [Pattern.parse(text).bind(graph.catalog) for text in taking.only]

    def is_chosen(key: Key) -> bool:
        if not selection.covers(key.namespace) or (only and not any(m.matches(key) for m in only)):
            return False
        if key not in graph.objects:
            return not selection.narrowed or key.name in selection.clusters
        if found.units[key].spare and selection.narrowed and not selection.spares:
            return False
        return fates.of[key] is Fate.MOVE

    chosen = sorted(filter(is_chosen, found.units))
    known = {key.name for key in (*found.units, *graph.objects) if graph.rules.kind(key).anchor}
    mistakes = [
        *(
            checks.CLUSTER_NOT_FOUND.on(None, f"no cluster is called {name!r}")
            for name in selection.clusters
            if name not in known
        ),
        *(
            checks.PATTERN_UNUSED.on(
                None, f"--only {m.pattern.text} matches nothing that is held back"
            )
            for m in only
            if not any(map(m.matches, chosen))
        ),
    ]
    if mistakes:
        raise ChecksRefusedError(mistakes)
    return chosen


async def _confirm(
    session: Session,
    found: Standby,
    graph: ClusterGraph,
    chosen: Sequence[Key],
    taking: TakeoverOptions,
) -> None:
    """A person's word settles age and mid-change. It does not make a half-copied cluster whole."""
    findings = []
    for key in chosen:
        if defect := ("it has no copy" if key not in graph.objects else standby.defect(graph, key)):
            findings.append(standby.STANDBY_DEFECTIVE.on(key, defect))
        elif gap := standby.incompleteness(found.units[key], graph, key):
            findings.append(standby.STANDBY_INCOMPLETE.on(key, gap))
    if taking.check_nodes:
        clusters = [key for key in chosen if key in graph.objects and not found.units[key].spare]
        compared = await tasks.each(lambda key: compare_nodes(session, graph, key), clusters)
        findings += filter(None, compared)
    findings = session.request.allowances.mark(findings)
    if any(finding.blocks for finding in findings):
        raise ChecksRefusedError(findings)
