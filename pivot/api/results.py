"""What an operation returns. Each kind of result is defined beside its operation."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from pivot.errors import PivotError
from pivot.objects.findings import Finding
from pivot.objects.keys import Obj

# Of every JSON document that a command prints.
JSON_VERSION = 1


class Result(ABC):
    @abstractmethod
    def to_json(self) -> Obj:
        """What `-o json` prints. The text for people is rendered from it."""

    @property
    def exit_code(self) -> int:
        """0 only if all that was asked for is done."""
        return PivotError.exit_code if self.failures else 0

    @property
    def failures(self) -> Sequence[Finding]:
        """The findings behind an exit code other than 0."""
        return ()
