"""Where a new snapshot goes, who can open it, and how long it is kept."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from pivot.api.options import contradiction
from pivot.errors import OptionError

PRIVATE_KEY = re.compile(
    r"AGE-SECRET-KEY-|AGE-PLUGIN-\w+-1|PRIVATE KEY-|PuTTY-User-Key", re.IGNORECASE
)
FLEET_NAME = r"[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?"


@dataclass(frozen=True, slots=True)
class Retention:
    """A snapshot goes once it is past either limit, unless a calendar count keeps it."""

    keep: int | None = None
    # In seconds.
    max_age: float | None = None
    # For "hourly", "daily", "weekly" and "monthly": how many such periods keep their last snapshot.
    calendar: Mapping[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.keep is None and self.max_age is None and not self.calendar:
            raise OptionError(
                "No limit is given.",
                "Give {0}, {1}, or a count such as {2}.",
                "--keep",
                "--keep-for",
                "--keep-daily",
            )
        for flag, count in self._counts().items():
            if count < 1:
                raise OptionError("{0} is {n}.", "Give 1 or more.", flag, n=count)
        if self.max_age is not None and not self.max_age > 0:
            raise OptionError("{0} is zero.", "Give a duration such as 30d.", "--keep-for")

    def _counts(self) -> dict[str, int]:
        latest = {} if self.keep is None else {"--keep": self.keep}
        return latest | {f"--keep-{period}": count for period, count in self.calendar.items()}

    def flags(self) -> list[str]:
        words = [word for flag, count in self._counts().items() for word in (flag, str(count))]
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
            raise contradiction("--recipient", "--no-encryption")
        if not self.recipients and not self.no_encryption:
            raise OptionError(
                "A snapshot holds Secrets, and no recipient is given.",
                "Give {0} with a public key from age-keygen, or {1}.",
                "--recipient",
                "--no-encryption",
            )
        if self.fleet:
            check_fleet(self.fleet)


def check_fleet(name: str) -> None:
    if not re.fullmatch(FLEET_NAME, name):
        raise OptionError(
            "{name!r} cannot name a fleet.",
            "A name has up to 63 lower-case letters, digits and inner hyphens.",
            "--fleet",
            name=name,
        )
