"""Where a new snapshot goes, who can open it, and how long it is kept."""

import re
from dataclasses import dataclass, field

from pivot.errors import UsageError

PRIVATE_KEY = re.compile(
    r"AGE-SECRET-KEY-|AGE-PLUGIN-\w+-1|PRIVATE KEY-|PuTTY-User-Key", re.IGNORECASE
)
FLEET_NAME = r"[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?"


@dataclass(frozen=True, slots=True)
class Retention:
    """A snapshot goes once it is past either limit."""

    keep: int | None = None
    # In seconds.
    max_age: float | None = None

    def __post_init__(self) -> None:
        if self.keep is None and self.max_age is None:
            raise UsageError("The retention sets no limit.", "Give --keep, --keep-for or both.")
        if self.keep is not None and self.keep < 1:
            raise UsageError(f"--keep is {self.keep}.", "Give 1 or more.")
        if self.max_age is not None and not self.max_age > 0:
            raise UsageError("--keep-for is zero.", "Give a duration such as 30d.")

    def flags(self) -> list[str]:
        words = [] if self.keep is None else ["--keep", str(self.keep)]
        if self.max_age is None:
            return words
        days, rest = divmod(self.max_age, 86400)
        return [*words, "--keep-for", f"{self.max_age:.12g}s" if rest else f"{days:.0f}d"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Destination:
    store: str
    # Public keys, or files of them. Out of the repr, since one may be a private key by mistake.
    recipients: tuple[str, ...] = field(default=(), repr=False)
    no_encryption: bool = False
    # Groups the snapshots in the store. By default it is derived from the source and the selection.
    fleet: str = ""
    retention: Retention | None = None

    def __post_init__(self) -> None:
        if self.recipients and self.no_encryption:
            raise UsageError(
                "--recipient and --no-encryption contradict each other.", "Give one of them."
            )
        if not self.recipients and not self.no_encryption:
            raise UsageError(
                "A snapshot holds Secrets, and no recipient is given.",
                "Give --recipient with a public key from age-keygen, or --no-encryption.",
            )
        if self.fleet:
            check_fleet(self.fleet)


def check_fleet(name: str) -> None:
    if not re.fullmatch(FLEET_NAME, name):
        raise UsageError(
            f"{name!r} cannot name a fleet.",
            "A name has up to 63 lower-case letters, digits and inner hyphens.",
        )
