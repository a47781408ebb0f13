"""What an operation tells whoever listens: the progress display, logs, metrics."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pivot.objects.findings import Finding
from pivot.plan.steps import Phase, Step


@dataclass(frozen=True, slots=True)
class PhaseStarted:
    """The phase before it has ended. Copy and restore run together, as COPY."""

    phase: Phase


@dataclass(frozen=True, slots=True)
class StepsPlanned:
    steps: Sequence[Step]


@dataclass(frozen=True, slots=True)
class StepEnded:
    step: Step
    failed: bool = False


@dataclass(frozen=True, slots=True)
class Checked:
    """The findings with which the run goes ahead."""

    findings: Sequence[Finding]
    # Those of the command's earlier waves, which are not repeated in `findings`.
    earlier: Sequence[Finding] = ()


@dataclass(frozen=True, slots=True)
class Waiting:
    reason: str


@dataclass(frozen=True, slots=True)
class Notice:
    text: str
    # The phase that was under way is over, although no other has begun yet.
    ends_phase: bool = False


Event = PhaseStarted | StepsPlanned | StepEnded | Checked | Waiting | Notice
Listener = Callable[[Event], None]


def ignore(_: Event) -> None:
    """The listener for callers that want no progress."""
