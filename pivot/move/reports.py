"""How a run ended, for people and for programs."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from pivot.api.failures import FindingsError, LeaseLostError
from pivot.errors import PivotError
from pivot.move.history import FAILOVER
from pivot.objects.findings import Finding
from pivot.objects.keys import Key, Obj
from pivot.state.journal import OutcomeError
from pivot.state.records import Record, State
from pivot.state.run_store import ManifestLostError

REPORT_VERSION = 1

_AGAIN, _UNDO = "Run the same command again", "`pivot rollback` with the same flags"


class Outcome(StrEnum):
    MOVED = "moved"
    ALREADY_MOVED = "already-moved"
    ROLLED_BACK = "rolled-back"
    NOTHING_TO_ROLL_BACK = "nothing-to-roll-back"


@dataclass(frozen=True, slots=True)
class Report:
    outcome: Outcome
    record: Record | None
    seconds: float
    requests: int
    findings: Sequence[Finding] = ()
    # What the user has yet to do, in order.
    next_steps: Sequence[str] = ()
    # The id of the snapshot that this command took first.
    backup: str | None = None

    def to_json(self) -> Obj:
        record = self.record
        counts, freeze = record.totals() if record else ({}, None)
        return {
            "version": REPORT_VERSION,
            "outcome": self.outcome.value,
            "run": record.id if record else None,
            "source": record.source.server if record else None,
            "target": record.target.server if record else None,
            "counts": counts,
            "wave": wave_of(record) if record else None,
            "finishedAt": record.times.get("finished") if record else None,
            "seconds": round(self.seconds, 3),
            "freezeSeconds": None if freeze is None else round(freeze, 3),
            "requests": self.requests,
            "backup": self.backup,
            "findings": [finding.to_json() for finding in self.findings],
            "nextSteps": list(self.next_steps),
        }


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


def wave_of(record: Record) -> Obj | None:
    wave = record.wave
    if wave is None:
        return None
    clusters = [Key(*key).to_json() for key in wave.clusters]
    return {"number": wave.number, "of": wave.of, "clusters": clusters}


def manager(record: Record) -> str:
    """Which side manages the fleet: "source", "target", or "neither" during the freeze."""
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


def _not_known(last_seen: Record) -> str:
    paused = ", and the fleet may be paused" if manager(last_seen) == "neither" else ""
    return (
        f"The record of run {last_seen.id} cannot be read, so where it stands is not known"
        f"{paused}. `pivot status` says what to run once the clusters answer."
    )


def _of_restore(state: State) -> str:
    return {
        State.OPEN: f"The copies are paused. {_AGAIN} to go on, or {_UNDO} to remove them.",
        State.ABORTED: f"Paused copies may be left. Run {_UNDO} to remove them.",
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
            return f"The {fleet} {runs}. {_AGAIN} to go on, or {_UNDO} to undo the {move}."
        case State.ABORTED:
            runs = "may still be paused" if frozen else "runs on the source"
            return f"The {fleet} {runs}. Run {_UNDO} to finish undoing the {move}."
        case State.COMMITTED:
            return (
                f"The {move} is committed, but the {fleet} may still be paused. {_AGAIN} to finish."
            )
        case State.RELEASED:
            rest = f"What is left {'of it ' if record.wave else ''}on the source is paused."
            return f"The target manages the {fleet}. {rest} {_AGAIN} to finish."
        case State.DONE:
            source = "its standby" if record.operation == FAILOVER else "retired"
            return f"The target has the fleet, and the source is {source}."
        case State.ROLLED_BACK:
            undone = f"The {move} was rolled back: the source manages the {fleet}."
            return f"{undone} {_AGAIN} to retry."
