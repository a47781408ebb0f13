"""One reading of both clusters, and what follows from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pivot.graph.fates import Fate, Fates
from pivot.graph.fleet import FleetGraph, ThirdCluster, build_fleet_graph
from pivot.graph.model import SOURCE, TARGET, ClusterGraph
from pivot.objects.findings import Finding
from pivot.objects.keys import NAMESPACE, Key, Obj
from pivot.objects.resources import Catalog
from pivot.plan import checks
from pivot.plan.convergence import plan_writes, stale_copies, with_members
from pivot.plan.copies import Copies
from pivot.plan.divergence import Divergence
from pivot.plan.epochs import Epochs
from pivot.plan.ownership import Answer, Decision
from pivot.plan.removals import plan_removal
from pivot.plan.steps import Action, Dag, Phase, Step


@dataclass(frozen=True)
class Plan:
    fates: Fates
    copies: Copies
    # None when there is no target to look at.
    target_catalog: Catalog | None
    # The namespaces that the target lacks, as they should be created.
    new_namespaces: dict[str, Obj]
    findings: list[Finding]
    # By the source's key: who manages each selected cluster and host, and what follows.
    decisions: Mapping[Key, Decision] = field(default_factory=dict)
    # By the target's key: the handovers that the standby has yet to be told of.
    notes: Epochs = field(default_factory=dict)
    # By UID: the objects that become the standby's, each with the UID of its original.
    adopted: Mapping[str, str] = field(default_factory=dict)
    third_clusters: Sequence[ThirdCluster] = ()
    # If the target is an old source: the edits there that the plan would destroy.
    diverged: Sequence[Divergence] = ()

    @property
    def blocking(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.blocks]

    @property
    def has_units_to_go(self) -> bool:
        anchors = self.fates.graph.where(lambda rule: rule.anchor)
        return any(self.fates.of[key] is Fate.MOVE for key in anchors)

    @property
    def target_manages_all(self) -> bool:
        """Of the selected units. A host that shares its cluster's answer has no check."""
        answers = [
            each.answer
            for key, each in self.decisions.items()
            if each.check or key not in self.fates.anchors
        ]
        return bool(answers) and all(answer is Answer.TARGET for answer in answers)

    def fleet_graph(self, target: ClusterGraph | None) -> FleetGraph:
        """`target` is `graph_of_target()`, or a fuller reading."""
        source, target_key = self.fates.graph, self.copies.mapping.key
        return build_fleet_graph(source, target, target_key, self.third_clusters)

    def graph_of_target(self) -> ClusterGraph:
        """All that has been read of the target."""
        return self._graph_of(self.copies.target)

    def graph_of_copies(self) -> ClusterGraph:
        return self._graph_of(self.copies.present())

    def _graph_of(self, objects: Mapping[Key, Obj]) -> ClusterGraph:
        return ClusterGraph(self.copies.rules, TARGET, objects, self.target_catalog or Catalog({}))

    @property
    def source_namespaces(self) -> set[str]:
        """Where the run writes. The empty string stands for cluster-scoped objects."""
        return {key.namespace for key in self.fates.having(Fate.MOVE, Fate.COPY, Fate.DROP)}

    @property
    def target_namespaces(self) -> set[str]:
        return {key.namespace for key in self.copies.sources}

    def namespace_steps(self) -> Dag:
        return {
            Step(Phase.COPY, Action.CREATE_NAMESPACE, TARGET, Key(*NAMESPACE, "", name)): set()
            for name in sorted(self.new_namespaces)
        }

    def prune_steps(self) -> tuple[ClusterGraph | None, Dag]:
        """The steps, with the target as it is now if there are any."""
        stale = stale_copies(self.copies)
        if not stale:
            return None, {}
        graph = self.graph_of_target()
        doomed = with_members(graph, stale, self.copies)
        return graph, plan_removal(graph, doomed, graph.anchors(), Phase.COPY)

    def write_steps(self, *, frozen: bool, after: Dag | None = None) -> Dag:
        """`after` holds prune steps that have not run yet."""
        pruned = {step.key for step in after or () if step.action is Action.DELETE}
        return plan_writes(self.copies, frozen=frozen, pruned=pruned)


def namespaces_concerned(plan: Plan) -> dict[str, list[str]]:
    """With those of the units that are left out, which may be due to a run there."""
    found, rename = namespaces_of(plan), plan.copies.mapping.namespace
    skipped = (each.key for each in plan.findings if each.check is checks.SKIPPED)
    names = {key.namespace for key in (*plan.decisions, *skipped) if key}
    return {SOURCE: [*found[SOURCE], *names], TARGET: [*found[TARGET], *map(rename, names)]}


def namespaces_of(plan: Plan) -> dict[str, list[str]]:
    return {
        SOURCE: sorted(plan.source_namespaces),
        TARGET: sorted(plan.target_namespaces),
    }
