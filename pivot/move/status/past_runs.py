"""`history`: the runs that the clusters remember. It writes nothing."""

from collections.abc import Sequence
from dataclasses import dataclass

from pivot import tasks
from pivot.api.controls import Controls
from pivot.api.results import JSON_VERSION, Result
from pivot.api.specs import StatusSpec
from pivot.cluster.live import open_cluster
from pivot.cluster.opened import connected
from pivot.kube.errors import KubeError
from pivot.move.outage import is_outage
from pivot.objects.keys import Obj
from pivot.providers import load_rules
from pivot.state import past_runs
from pivot.state.past_runs import PastRun
from pivot.state.records import DRILL
from pivot.state.run_store import RunStore


@dataclass(frozen=True)
class HistoryResult(Result):
    # Oldest first.
    runs: Sequence[PastRun]
    unreachable: Sequence[str]

    def to_json(self) -> Obj:
        return {
            "version": JSON_VERSION,
            "runs": list(map(_describe, self.runs)),
            "unreachable": list(self.unreachable),
        }


async def history(spec: StatusSpec, controls: Controls) -> HistoryResult:
    silent: dict[str, KubeError] = {}

    async def read(name: str) -> list[PastRun]:
        try:
            access = spec.clusters[name]
            async with connected(name, access, spec.limits, controls, load_rules()) as client:
                cluster = await open_cluster(client, spec.state_namespace)
                records, past = await tasks.both(
                    RunStore(cluster).records, lambda: past_runs.read(cluster)
                )
        except KubeError as error:
            if not is_outage(error):
                raise
            silent[name] = error
            return []
        # A run that is unfinished, or that the first release made, has only its record.
        return [*(PastRun.of_record(r) for r in records if r.operation != DRILL), *past]

    with controls.stop.watching():
        found = [run for runs in await tasks.each(read, spec.clusters) for run in runs]
    if len(silent) == len(spec.clusters):
        raise next(iter(silent.values()))
    furthest = sorted(found, key=lambda run: (run.finished is not None, bool(run.user)))
    wanted = set(spec.namespaces)
    runs = [
        run
        for run in {run.id: run for run in furthest}.values()
        if not (wanted and run.namespaces and wanted.isdisjoint(run.namespaces))
    ]
    return HistoryResult(sorted(runs, key=lambda run: run.started), sorted(silent))


def _describe(run: PastRun) -> Obj:
    return {
        "id": run.id,
        "command": run.command,
        "note": run.note or None,
        "outcome": run.outcome,
        "startedAt": run.started,
        "finishedAt": run.finished,
        "user": run.user or None,
        "source": run.source or None,
        "target": run.target or None,
        "namespaces": run.namespaces,
        "objects": run.objects,
        "freezeSeconds": run.freeze_seconds,
    }
