"""How a run ended, for people and for programs."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from pivot.engine.failures import FindingsError, LeaseLostError
from pivot.engine.journal import ManifestLostError, OutcomeError
from pivot.engine.records import Record, State
from pivot.errors import PivotError
from pivot.objects.findings import Finding
from pivot.objects.keys import Obj

REPORT_VERSION = 1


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
        freeze = record.seconds_paused() if record else None
        return {
            "version": REPORT_VERSION,
            "outcome": self.outcome.value,
            "run": record.id if record else None,
            "source": record.source.server if record else None,
            "target": record.target.server if record else None,
            "counts": record.counts if record else {},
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
        remedy = standing(record)
        if isinstance(cause, LeaseLostError | ManifestLostError) and not then:
            # Running it again would not help, or another process has changed the record since.
            text, remedy = cause.cause, remedy if isinstance(cause, OutcomeError) else cause.remedy
        super().__init__(text, findings, remedy)
        self.record = record


def manager(record: Record) -> str:
    """Which side manages the fleet: "source", "target", or "neither" during the freeze."""
    if record.state in (State.RELEASED, State.DONE):
        return "target"
    if record.source.stored_as:
        return "neither"
    frozen = "paused" in record.times and "unpaused" not in record.times
    return "neither" if frozen or record.state is State.COMMITTED else "source"


def standing(record: Record) -> str:
    """Where things stand, and what to run."""
    frozen = manager(record) == "neither"
    again, undo = "Run the same command again", "`pivot rollback` with the same flags"
    if record.source.stored_as:
        return {
            State.OPEN: f"The copies are paused. {again} to go on, or {undo} to remove them.",
            State.ABORTED: f"Paused copies may be left. Run {undo} to remove them.",
            State.COMMITTED: f"The fleet is restored, but may still be paused. {again} to finish.",
            State.RELEASED: f"The target manages the fleet. {again} to finish.",
            State.DONE: "The target has the fleet.",
            State.ROLLED_BACK: f"The restore was rolled back. {again} to retry.",
        }[record.state]
    match record.state:
        case State.OPEN:
            fleet = "is paused" if frozen else "still runs on the source"
            return f"The fleet {fleet}. {again} to go on, or {undo} to undo the move."
        case State.ABORTED:
            fleet = "may still be paused" if frozen else "runs on the source"
            return f"The fleet {fleet}. Run {undo} to finish undoing the move."
        case State.COMMITTED:
            return f"The move is committed, but the fleet may still be paused. {again} to finish."
        case State.RELEASED:
            rest = "What is left on the source is paused."
            return f"The target manages the fleet. {rest} {again} to finish."
        case State.DONE:
            return "The target has the fleet, and the source is retired."
        case State.ROLLED_BACK:
            return f"The move was rolled back: the source manages the fleet. {again} to retry."
