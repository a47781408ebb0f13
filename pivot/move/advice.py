"""Says where a run stands, and what to run next."""

from dataclasses import replace

from pivot.api.commands import Commands
from pivot.api.failures import FindingsError, LeaseLostError
from pivot.errors import PivotError
from pivot.graph.model import TARGET
from pivot.kube.access import Access
from pivot.state.journal import OutcomeError
from pivot.state.records import DRILL, FAILOVER, SOURCE_DOWN_FAILOVER, Record, State
from pivot.state.run_store import ManifestLostError

_AGAIN, _ROLLBACK = "Run the same command again", "`pivot rollback` with the same flags"


class UnfinishedError(FindingsError):
    """A run that had begun to write has ended early. The remedy says where things stand."""

    def __init__(
        self, cause: PivotError, record: Record, *, then: PivotError | None = None
    ) -> None:
        """`then` is what kept the rollback from finishing."""
        errors = [cause, *filter(None, [then])]
        findings = [each for e in errors if isinstance(e, FindingsError) for each in e.findings]
        text = f"{cause} The rollback did not finish: {then}" if then else str(cause)
        self._own_remedy = ""
        if isinstance(cause, LeaseLostError | ManifestLostError) and not then:
            # Running it again would not help, or another process has changed the record since.
            text = cause.cause
            self._own_remedy = "" if isinstance(cause, OutcomeError) else cause.remedy
        super().__init__(text, findings, self._own_remedy or where_it_stands(record))
        self.record = record

    def revise(self, current: Record | None) -> None:
        """Advise from the record as it is now, which is None if it could not be read."""
        if current is None:
            self.remedy = self._own_remedy or _not_known(self.record)
            return
        self.record = current
        self.remedy = (not current.state.finished and self._own_remedy) or where_it_stands(current)


def manager(record: Record) -> str:
    """Which cluster manages the fleet: "source", "target", or "neither" during the freeze."""
    if record.state in (State.RELEASED, State.DONE):
        return "target"
    if record.source.stored_as:
        return "neither"
    frozen = "paused" in record.times and "unpaused" not in record.times
    return "neither" if frozen or record.state is State.COMMITTED else "source"


def where_it_stands(record: Record) -> str:
    """Where things stand, and what to run."""
    wave = record.wave
    if record.source.stored_as:
        return _of_restore(record.state)
    if wave is None or (wave.is_last and record.state is State.DONE):
        return _of_handover(record, "fleet", "move")
    place = f"wave {wave.number} of {wave.of}"
    if record.state is State.DONE:
        rest = "The rest still runs on the source."
        return f"The target has the fleet up to {place}. {rest} {_AGAIN} to go on."
    earlier = " The target has the waves before it." if wave.number > 1 else ""
    return f"This is {place}.{earlier} {_of_handover(record, 'wave', 'wave')}"


def how_far(record: Record) -> str:
    """For a run that is being resumed."""
    if record.state is State.OPEN:
        return "It has not committed, so the copies are still paused."
    if record.state is State.COMMITTED:
        return "It has committed, and the target has yet to be unpaused."
    if record.source.stored_as:
        return "The target already manages the fleet."
    return "The target already manages the fleet; only the source is left to clean up."


def _not_known(last_seen: Record) -> str:
    paused = ", and the fleet may be paused" if manager(last_seen) == "neither" else ""
    return (
        f"The record of run {last_seen.id} cannot be read, so where it stands is not known"
        f"{paused}. `pivot status` says what to run once the clusters answer."
    )


def _of_restore(state: State) -> str:
    return {
        State.OPEN: f"The copies are paused. {_AGAIN} to go on, or {_ROLLBACK} to remove them.",
        State.ABORTED: f"Paused copies may be left. Run {_ROLLBACK} to remove them.",
        State.COMMITTED: f"The fleet is restored, but may still be paused. {_AGAIN} to finish.",
        State.RELEASED: f"The target manages the fleet. {_AGAIN} to finish.",
        State.DONE: "The target has the fleet.",
        State.ROLLED_BACK: f"The restore was rolled back. {_AGAIN} to retry.",
    }[state]


def _of_handover(record: Record, fleet: str, move: str) -> str:
    frozen = manager(record) == "neither"
    match record.state:
        case State.OPEN:
            runs = "is paused" if frozen else "still runs on the source"
            return f"The {fleet} {runs}. {_AGAIN} to go on, or {_ROLLBACK} to roll the {move} back."
        case State.ABORTED:
            runs = "may still be paused" if frozen else "runs on the source"
            return f"The {fleet} {runs}. Run {_ROLLBACK} to finish rolling the {move} back."
        case State.COMMITTED:
            return (
                f"The {move} is committed, but the {fleet} may still be paused. {_AGAIN} to finish."
            )
        case State.RELEASED:
            rest = f"What is left {'of it ' if record.wave else ''}on the source is paused."
            return f"The target manages the {fleet}. {rest} {_AGAIN} to finish."
        case State.DONE if record.operation == SOURCE_DOWN_FAILOVER:
            return "The target has the fleet."
        case State.DONE:
            source = "its standby" if record.operation == FAILOVER else "cleaned up"
            return f"The target has the fleet, and the source is {source}."
        case State.ROLLED_BACK:
            rolled_back = f"The {move} was rolled back: the source manages the {fleet}."
            return f"{rolled_back} {_AGAIN} to retry."


def of_run(commands: Commands, record: Record) -> "Commands":
    run = replace(commands.between(record.source, record.target), request=record.request)
    if record.source.stored_as:
        run = replace(run, kubeconfigs=replace(run.kubeconfigs, source=Access()))
    # A record keeps what provider files say, and not where they are.
    described = record.request.get("providers", [])
    if described != commands.request.get("providers", []):
        run = replace(run, provider_files=[f"FILE_OF_{each['name']}" for each in described])
    return run


def to_finish(commands: Commands, record: Record) -> str:
    """How to end an unfinished run: back before its commit, and forward after it."""
    run = of_run(commands, record)
    if record.operation == SOURCE_DOWN_FAILOVER:
        return f"To finish it, run {run.on_target('failover', '--source-is-down')}."
    if record.operation == DRILL:
        return "Run that drill again, which removes what it left."
    more = ("--from-directory", record.source.server) if record.source.stored_as else ()
    # What is still to be copied needs the patches and overrides, which no record keeps.
    again = "To finish it, run the command that began it again."
    if record.state.handed_over:
        finish = f"To finish it, run {run.of(record.operation, *more)}."
        return again if record.more_waves else finish
    roll_back = f"To roll it back, run {run.of('rollback', *more)}."
    return f"{again} {roll_back}" if record.state is State.OPEN else roll_back


def way_back(commands: Commands, record: Record) -> str:
    """How to reverse a finished run. Empty if it has no reverse."""
    if record.source.stored_as or record.request.get("translate"):
        return ""
    back = of_run(commands, record).swapped
    selection = back.request["selection"]
    # -A on the target would take its other fleets too.
    names = selection["namespaces"] or list(filter(None, record.namespaces.get(TARGET, ())))
    back = replace(back, request=back.request | {"selection": selection | {"namespaces": names}})
    command = back.of(record.operation)
    return f"To bring the fleet back, run it with the clusters swapped: {command}."
