"""A move in waves. Each wave is a run of its own, so the journal says how far the move has come."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from pivot.apply.request import Request
from pivot.graph import waves
from pivot.move.results import Outcome
from pivot.objects.findings import Finding
from pivot.objects.keys import Key
from pivot.plan.model import Plan
from pivot.state.records import Record, State, Wave
from pivot.wording import joined

_NAMES_SHOWN = 5


class RunOutcome(NamedTuple):
    """How one run ended."""

    outcome: Outcome
    record: Record


class Waves:
    """The runs of one command. Without a wave size, one run takes all that is left."""

    def __init__(self, size: int | None) -> None:
        self._size = size
        # The clusters of each wave to come, once the fleet has passed its checks as a whole.
        self._ahead: list[tuple[Key, ...]] = []
        self._outcomes: list[RunOutcome] = []
        self.findings: list[Finding] = []
        self.backup: str | None = None

    @property
    def runs(self) -> frozenset[str]:
        return frozenset(each.record.id for each in self._outcomes)

    @property
    def latest(self) -> Record | None:
        return self._outcomes[-1].record if self._outcomes else None

    @property
    def has_moved(self) -> bool:
        return any(each.outcome is Outcome.MOVED for each in self._outcomes)

    def note(self, findings: Iterable[Finding]) -> list[Finding]:
        """Returns those that no earlier reading had."""
        known = set(self.findings)
        new = [each for each in dict.fromkeys(findings) if each not in known]
        self.findings += new
        return new

    def divide(self, whole: Plan) -> None:
        self._ahead = waves.divide(whole.fates, self._size) if self._size else [()]

    def next_wave(self, previous: Record | None) -> Wave | None:
        """None until the fleet is divided, and where a single run is the whole move."""
        if not self._ahead:
            return None
        before = _after(previous)
        wave = replace(
            before,
            of=before.number + len(self._ahead) - 1,
            clusters=[list(key) for key in self._ahead[0]],
        )
        return wave if wave.of > 1 else None

    def pass_wave(self) -> None:
        del self._ahead[:1]

    def goes_on_after(self, outcome: RunOutcome) -> bool:
        is_new = outcome.record.id not in self.runs
        self._outcomes.append(outcome)
        return is_new and outcome.record.more_waves

    def summed(self) -> RunOutcome:
        last = self._outcomes[-1]
        return last._replace(outcome=Outcome.MOVED) if self.has_moved else last


def narrowed(request: Request, wave: Wave | None) -> Request:
    """The last wave is not narrowed, so it also takes what has appeared since the first."""
    keys = frozenset(Key(*key) for key in wave.clusters) if wave and not wave.is_last else None
    selection = replace(request.selection, wave=keys, needed_later=frozenset())
    return replace(request, selection=selection)


def heading(wave: Wave) -> str:
    names = joined([Key(*key).path for key in wave.clusters], _NAMES_SHOWN)
    return f"Wave {wave.number} of {wave.of}: {names or 'all that is left'}."


def _after(previous: Record | None) -> Wave:
    """The number of the wave that follows a finished run, and what went before it."""
    if previous and previous.wave and previous.state is State.ROLLED_BACK:
        return previous.wave
    if previous and previous.wave and previous.more_waves:
        counts, longest = previous.totals()
        return Wave(previous.wave.number + 1, 0, [], counts["move"], counts["drop"], longest or 0)
    return Wave(1, 0, [])
