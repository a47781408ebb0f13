"""Outlasts the failures of work that is repeated, and logs each outage once."""

from collections.abc import Iterator
from contextlib import contextmanager

from structlog.typing import FilteringBoundLogger

from pivot.api.failures import StoppedError, findings_of
from pivot.errors import PivotError


def error_text(error: Exception) -> str:
    """Only pivot's own errors are worded to hold no Secret."""
    if not isinstance(error, PivotError):
        return f"pivot met a bug ({type(error).__name__}). The log says where."
    findings = [str(each) for each in findings_of(error) if each.blocks]
    return " ".join(filter(None, [error.cause, *findings[:3], error.remedy]))[:2000]


class Complaints:
    def __init__(self, log: FilteringBoundLogger) -> None:
        self._log = log
        self.current: dict[str, str] = {}

    @contextmanager
    def about(self, what: str) -> Iterator[None]:
        try:
            yield
        except StoppedError:
            pass
        except Exception as error:
            if self.current.get(what) != (text := error_text(error)):
                self._log.warning(f"{what} failed", error=error)
            self.current[what] = text
        else:
            if self.current.pop(what, None):
                self._log.info(f"{what} works again")
