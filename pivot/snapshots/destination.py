"""Where a new snapshot goes, and who can open it."""

import re
from dataclasses import dataclass, field

from pivot.errors import UsageError
from pivot.snapshots.names import check_fleet
from pivot.snapshots.retention import Retention

PRIVATE_KEY = re.compile(
    r"AGE-SECRET-KEY-|AGE-PLUGIN-\w+-1|PRIVATE KEY-|PuTTY-User-Key", re.IGNORECASE
)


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
