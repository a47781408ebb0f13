"""`rollback`: gives the source its fleet back, if the run has not committed."""

from collections.abc import Sequence

import trio

from pivot import tasks
from pivot.api.commands import Commands
from pivot.api.controls import Controls
from pivot.api.failures import FindingsError
from pivot.api.specs import MoveSpec
from pivot.apply.request import Request
from pivot.cluster.opened import Clusters
from pivot.cluster.run_leases import RunLeases
from pivot.errors import PivotError, RefusedError
from pivot.move.advice import UnfinishedError, to_finish, way_back
from pivot.move.announcing import announce_end
from pivot.move.history import History, read_history, refuse_if_overtaken
from pivot.move.opening import Stored, open_fleet, with_saved_plan
from pivot.move.other_runs import OtherRun, in_other_state_namespaces, other_runs, touched
from pivot.move.outage import abort_without_target, is_outage
from pivot.move.phases.rollback import has_leftovers, roll_back_in
from pivot.move.rereading import Rereading
from pivot.move.results import MoveResult, Outcome
from pivot.objects.findings import Finding
from pivot.plan import checks
from pivot.plan.hooks import Point, pending
from pivot.state.journal import Journal
from pivot.state.journals import Journals
from pivot.state.records import FAILOVER, MOVE, Record, State


async def rollback(spec: MoveSpec, controls: Controls, stored: Stored | None = None) -> MoveResult:
    spec, reviewed = with_saved_plan(spec, rolling_back=True)
    spec.fleet.require_target("Give the same flags as for the move, including --to-kubeconfig.")
    started, rereading = trio.current_time(), Rereading()
    journals: Journals | None = None
    journal: Journal | None = None
    try:
        with controls.stop.watching():
            async with open_fleet(spec.fleet, controls, stored, reviewed) as (clusters, request):
                journals = Journals(clusters)
                async with rereading.on_failure(journals.stores), clusters.leasing() as leases:
                    history, record = await _find_run(journals, request, leases)
                    if record:
                        journal = journals.of(record)
                        if left := await roll_back_in(clusters, request, journal):
                            raise FindingsError(_what_is_left(left), left)
                        await announce_end(journals, journal.record)
                    else:
                        await _confirm_none(journals, request, history)
    except PivotError as error:
        if journal:
            raise rereading.revise(UnfinishedError(error, journal.record)) from error
        if journals is None and not stored and is_outage(error):
            await abort_without_target(spec.fleet, controls, error)
        raise
    return MoveResult(
        Outcome.ROLLED_BACK if journal else Outcome.NOTHING_TO_ROLL_BACK,
        journal.record if journal else history.latest,
        seconds=trio.current_time() - started,
        requests=clusters.requests,
        next_steps=[str(other) for other in _others(clusters, request, history)],
    )


def _what_is_left(findings: Sequence[Finding]) -> str:
    if all(each.check is checks.HOOK_FAILED for each in findings):
        return "A hook has failed after the rollback. Run `pivot rollback` to call it again."
    return "The source does not run all of the fleet again."


async def _find_run(
    journals: Journals, request: Request, leases: RunLeases
) -> tuple[History, Record | None]:
    """The run to roll back, as it is once its Leases are ours."""
    history = await read_history(journals, request, MOVE, FAILOVER)
    if (record := await _to_roll_back(journals.clusters, request, history)) is None:
        return history, None
    await leases.cover(record.namespaces)
    history = await read_history(journals, request, MOVE, FAILOVER)
    return history, await _to_roll_back(journals.clusters, request, history)


async def _confirm_none(journals: Journals, request: Request, history: History) -> None:
    """Refuses if the user may have meant a run that these flags do not select."""
    clusters = journals.clusters
    _refuse_for(
        _others(clusters, request, history) or await in_other_state_namespaces(clusters, request)
    )
    if history.latest:
        await journals.of(history.latest).tidy()


async def _to_roll_back(clusters: Clusters, request: Request, history: History) -> Record | None:
    latest = history.latest
    if history.unfinished:
        refuse_if_overtaken(history, request.commands, history.unfinished)
    else:
        # An answer about a finished run would be dangerous while another has the fleet in hand.
        _refuse_for([other for other in _others(clusters, request, history) if other.overlaps])
    if latest and latest.state.handed_over:
        raise _committed(request.commands, latest)
    if latest and history.unfinished is None and not _overtaken(latest, history):
        found = await tasks.each(
            lambda each: has_leftovers(each, clusters.rules, latest), clusters.writable
        )
        return latest if any([*found, *pending(latest.hooks, Point.AFTER_ROLLBACK)]) else None
    return history.unfinished


def _committed(commands: Commands, record: Record) -> RefusedError:
    if record.wave and record.more_waves:
        return RefusedError(
            f"Wave {record.wave.number} of {record.wave.of} has committed, "
            "so its Clusters belong to the target.",
            "Run the same move again to go on. To bring Clusters back, "
            "run it with the two clusters swapped, and name them with --cluster.",
        )
    return RefusedError(
        f"Run {record.id} has committed: the fleet belongs to the target.",
        way_back(commands, record) if record.state.finished else to_finish(commands, record),
    )


def _others(clusters: Clusters, request: Request, history: History) -> list[OtherRun]:
    found = other_runs(clusters, request, history.records, clusters.writable[0].state_namespace)
    return [each for each in found if not history.latest or each.record.id != history.latest.id]


def _refuse_for(others: Sequence[OtherRun]) -> None:
    if others:
        first, *rest = others
        raise RefusedError(
            f"No unfinished run has these flags. {first.cause}",
            " ".join([first.remedy, *map(str, rest)]),
        )


def _overtaken(record: Record, history: History) -> bool:
    """Whether another run may have adopted what this one left behind."""
    started = record.times.get("started", "")
    return any(
        other.state is not State.ROLLED_BACK
        and other.id != record.id
        and touched(other) & touched(record)
        and other.times.get("finished", started) >= started
        for records in history.records.values()
        for other in records
    )
