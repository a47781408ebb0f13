"""What a check reports."""

from dataclasses import dataclass, field, replace
from enum import StrEnum

from pivot.objects.keys import Key, Obj


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"


@dataclass(frozen=True, slots=True)
class Check:
    """The id is stable: scripts pass it to `--allow` and read it from JSON."""

    id: str
    remedy: str
    severity: Severity = Severity.ERROR
    # When it is reported, and what lies behind it. `pivot explain ID` prints this.
    about: str = field(kw_only=True, repr=False)
    # It may pass by itself, so `--wait` waits for it.
    transient: bool = False
    # False where going on could only break a promise.
    overridable: bool = True
    # It lasts, but concerns one cluster or host alone.
    local: bool = False
    # Unpausing any copy does the harm. So a snapshot warns of it, and a standby holds the copy back
    # until the user allows it.
    harms_copy: bool = False
    # Not even a paused copy is of use, so a sync leaves that cluster out and goes on.
    uncopyable: bool = False
    # Seconds of pause after which a run says it again.
    urgent_after: float = 0

    @property
    def unready(self) -> bool:
        """Whether `--skip-unready` leaves the object's cluster or host behind."""
        return self.transient or self.local

    def on(
        self, key: Key | None, message: str, *details: str, remedy: str | None = None
    ) -> "Finding":
        return Finding(self, key, message, details, remedy or self.remedy)


@dataclass(frozen=True, slots=True)
class Finding:
    """`message` and `remedy` are whole sentences. In them, "it" is the object that `key` names."""

    check: Check
    key: Key | None
    message: str
    details: tuple[str, ...]
    remedy: str
    allowed: bool = False

    @property
    def blocks(self) -> bool:
        return self.check.severity is Severity.ERROR and not self.allowed

    def as_warning(self) -> "Finding":
        return replace(self, check=replace(self.check, severity=Severity.WARNING))

    def __str__(self) -> str:
        about = f"{self.key}: " if self.key else ""
        return f"[{self.check.id}] {about}{self.message}"

    def to_json(self) -> Obj:
        return {
            "id": self.check.id,
            "severity": self.check.severity.value,
            "object": self.key.to_json() if self.key else None,
            "message": self.message,
            "details": list(self.details),
            "remedy": self.remedy,
            "allowed": self.allowed,
            "overridable": self.check.overridable,
        }
