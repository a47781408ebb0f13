"""`plan`: what a move would do. It writes nothing."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pivot.api.controls import Controls
from pivot.api.options import contradiction
from pivot.api.results import JSON_VERSION, Result
from pivot.api.specs import PlanSpec
from pivot.apply.planner import planner_for
from pivot.apply.relinking import to_relabel, to_relink
from pivot.errors import RefusedError, UsageError
from pivot.graph.model import TARGET
from pivot.graph.waves import divide
from pivot.move.advice import to_finish
from pivot.move.checking import Checker
from pivot.move.handover import preview_phases
from pivot.move.history import History
from pivot.move.opening import Stored, open_fleet, with_saved_plan
from pivot.move.phases.model import conditions_of
from pivot.move.phases.suspending import to_suspend
from pivot.objects.findings import Finding
from pivot.objects.keys import Key, Obj
from pivot.plan import document
from pivot.plan.copies import OwnedCopies
from pivot.plan.hooks import points_of
from pivot.plan.model import Plan
from pivot.plan.previews import Preview
from pivot.state.journals import Journals
from pivot.state.records import MOVE

# Stands in for the id that the run will get.
_PLANNED_RUN = "planned"
_OWN_KINDS = {
    "Namespace": "created if it is missing",
    "Lease": "keeps other runs away",
    "ConfigMap": "the journal, the epochs and the history",
    "Event": "the run's start and end",
}


@dataclass(frozen=True, kw_only=True)
class PlanResult(Result):
    plan: Plan
    source: str
    target: str | None
    # As the run's record would keep it.
    request: Obj
    preview: Preview
    hooks: Sequence[Obj]
    # By the cluster's name: where pivot keeps its own objects there.
    state_namespaces: Mapping[str, str]
    # The Clusters of each wave, if there are several.
    waves: Sequence[Sequence[Key]]
    # The id of the unfinished run that the move would resume.
    resumes: str | None
    # Where the plan was to be saved, and the command that follows it if it was.
    out: Path | None = None
    command: str | None = None

    @property
    def failures(self) -> list[Finding]:
        return self.plan.blocking

    @property
    def exit_code(self) -> int:
        return RefusedError.exit_code if self.failures else 0

    def to_json(self) -> Obj:
        saved: Obj = {"savedTo": None} if self.out else {}
        if self.command:
            saved = {"command": self.command, "savedTo": str(self.out)}
        return {
            "version": JSON_VERSION,
            "source": self.source,
            "target": self.target,
            **self.request,
            **document.describe(self.plan, preview_phases(self.preview)),
            "ownObjects": list(self._own_objects()),
            "waves": [[key.to_json() for key in wave] for wave in self.waves],
            "hooks": list(self.hooks),
            "resumes": self.resumes,
            **saved,
        }

    def _own_objects(self) -> Iterator[Obj]:
        """What pivot writes besides the steps. Their names are not known before the run."""
        own = [
            (cluster, kind, namespace, purpose)
            for cluster, namespace in self.state_namespaces.items()
            for kind, purpose in _OWN_KINDS.items()
        ]
        if self.plan.copies.owned.standby:
            own.append((TARGET, "Secret", self.state_namespaces[TARGET], "the standby's record"))
        for namespace in sorted(self.plan.target_namespaces) if self.target else ():
            # Kubernetes keeps the Events of cluster-scoped objects in `default`.
            own.append((TARGET, "Event", namespace or "default", "one for each Cluster"))
        for row in own:
            yield dict(zip(("cluster", "kind", "namespace", "purpose"), row, strict=True))


async def plan_move(
    spec: PlanSpec, controls: Controls, stored: Stored | None = None, operation: str = MOVE
) -> PlanResult:
    spec, reviewed = with_saved_plan(spec)
    options = spec.handover
    if spec.out and spec.fleet.kubeconfigs.target is None:
        raise UsageError("--out needs a target to plan for.", "Give --to-kubeconfig.")
    if spec.out and options.wave_size:
        raise contradiction("--wave-size", "--out")
    with controls.stop.watching():
        async with open_fleet(spec.fleet, controls, stored, reviewed) as (clusters, request):
            request = replace(request, probe_health=options.wait_healthy is not None)
            checker = Checker(
                Journals(clusters), request, operation, options, stored, exhaustive=True
            )
            history = await checker.first_history()
            earlier = history.unfinished
            if earlier and earlier.state.handed_over:
                raise RefusedError(
                    f"Run {earlier.id} has committed this move, so there is no more to plan.",
                    to_finish(request.commands, earlier),
                )
            planner = planner_for(clusters, request, owned_by(history), earlier)
            plan = await checker.check(planner, history)
            relinked = await to_relink(clusters.target, plan) if clusters.target else []
            relabelled = await to_relabel(clusters.target, plan) if clusters.target else []
            suspended = (
                await to_suspend(clusters, plan, operation) if options.suspend_gitops else {}
            )
    command = None
    if spec.out and not plan.blocking:
        # pydantic takes a tenth of a second to import.
        from pivot.move.saved_plans import command_for, save

        save(spec.out, spec, clusters, request, plan)
        command = command_for(spec.out, spec.fleet)
    waves = divide(plan.fates, options.wave_size) if options.wave_size else []
    return PlanResult(
        plan=plan,
        source=clusters.source_identity.server,
        target=clusters.target.identity.server if clusters.target else None,
        request=request.as_stored,
        preview=Preview(
            plan,
            conditions_of(clusters, request, options, plan, earlier),
            relinked,
            relabelled,
            suspended,
        ),
        hooks=request.hooks.to_json(points_of(live_source=clusters.source is not None)),
        state_namespaces={each.name: each.state_namespace for each in clusters.writable},
        waves=waves if waves[1:] else [],
        resumes=earlier.id if earlier else None,
        out=spec.out,
        command=command,
    )


def owned_by(history: History) -> OwnedCopies:
    """The copies that the move would count as its own."""
    return history.owned(history.unfinished.id if history.unfinished else _PLANNED_RUN)
