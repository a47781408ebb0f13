"""How a move or a rollback ended."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from pivot.api.results import JSON_VERSION, Result
from pivot.objects.findings import Finding
from pivot.objects.keys import Key, Obj
from pivot.state.records import Record


class Outcome(StrEnum):
    MOVED = "moved"
    ALREADY_MOVED = "already-moved"
    ROLLED_BACK = "rolled-back"
    NOTHING_TO_ROLL_BACK = "nothing-to-roll-back"


@dataclass(frozen=True)
class MoveResult(Result):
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
            "version": JSON_VERSION,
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


def wave_of(record: Record) -> Obj | None:
    wave = record.wave
    if wave is None:
        return None
    clusters = [Key(*key).to_json() for key in wave.clusters]
    return {"number": wave.number, "of": wave.of, "clusters": clusters}
