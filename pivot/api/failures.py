"""The ways in which a run ends early."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from pivot.errors import PivotError, RefusedError
from pivot.objects.findings import Finding


class FindingsError(PivotError):
    """Checks failed after the run had begun to write."""

    def __init__(self, cause: str, findings: Sequence[Finding], remedy: str = "") -> None:
        super().__init__(cause, remedy)
        self.findings = list(findings)


class ChecksRefusedError(FindingsError, RefusedError):
    """Checks failed before any write."""

    exit_code = RefusedError.exit_code

    def __init__(
        self, findings: Sequence[Finding], cause: str = "Refused. Nothing was changed."
    ) -> None:
        super().__init__(cause, findings)


class StepDeclinedError(PivotError):
    """One step declines to touch its object. Steps that do not wait for it go on."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(str(finding), finding.remedy)
        self.finding = finding


class StoppedError(PivotError):
    """The user or the system asked the run to stop."""


class BusyError(RefusedError):
    """Another run holds a Lease that this one needs."""


class LeaseLostError(PivotError):
    """Another run has taken over. This one must write nothing more, not even a rollback."""


@contextmanager
def after_writing(so_far: str) -> Iterator[None]:
    """Once a command has written, a refusal must no longer say that nothing was changed."""
    try:
        yield
    except ChecksRefusedError as error:
        raise FindingsError(so_far, error.findings) from None
    except RefusedError as error:
        raise PivotError(f"{so_far} {error.cause}", error.remedy) from None


def findings_of(error: BaseException) -> list[Finding]:
    return error.findings if isinstance(error, FindingsError) else []
