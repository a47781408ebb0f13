"""A configuration once it is checked. Two equal jobs need no restart between them."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from zoneinfo import ZoneInfo

from pivot.api.destination import Destination
from pivot.api.specs import MoveOptions, StoreOptions
from pivot.daemon.schedules import Schedule
from pivot.errors import RefusedError
from pivot.kube.access import Access

HANDOVERS = ("move", "failover")
LONGEST_BACKOFF = 600.0


@dataclass(frozen=True, slots=True, kw_only=True)
class Work:
    """What the job's command would have made of its flags."""

    options: MoveOptions
    destination: Destination | None = None
    store: StoreOptions | None = None
    plan: str = ""
    dry_run: bool = False
    report: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Timing:
    """Times are in seconds, and None is no limit."""

    schedule: Schedule | None = None
    zone: ZoneInfo | None = None
    continuous: bool = False
    suspended: bool = False
    start_deadline: float | None = None
    timeout: float | None = None
    retries: int = 0
    backoff: float = 30
    lease_seconds: int = 30
    status_interval: float = 60
    failover_check_interval: float = 300

    @property
    def poll(self) -> float:
        """How often the Lease is renewed or looked at, and the state is read."""
        return self.lease_seconds / 5

    def wait_after(self, attempt: int) -> float:
        return min(self.backoff * 2.0 ** min(attempt - 1, 20), max(LONGEST_BACKOFF, self.backoff))

    def __str__(self) -> str:
        text = "continuous" if self.continuous else str(self.schedule or "on request")
        return f"{text}, suspended" if self.suspended else text


@dataclass(frozen=True, slots=True, kw_only=True)
class Job:
    name: str
    action: str
    # Names of clusters. A drill has no source, and a snapshot no target.
    source: str
    target: str
    home: str
    # The clusters that could come to manage the fleet, the source first.
    sides: tuple[str, ...]
    # Whether it works from the managing side, whichever that is.
    follows: bool
    access: Mapping[str, Access]
    timing: Timing
    work: Work

    def heading(self) -> dict[str, str | None]:
        """What every JSON view of the job begins with."""
        return {
            "name": self.name,
            "action": self.action,
            "from": self.source or None,
            "to": self.target or None,
            "home": self.home,
        }

    @property
    def hands_over(self) -> bool:
        return self.action in HANDOVERS and not self.work.dry_run

    @property
    def state_namespace(self) -> str:
        return self.work.options.clusters.state_namespace

    @property
    def renames(self) -> dict[str, str]:
        choice = self.work.options.choice
        single = dict.fromkeys(
            choice.namespaces if choice.to_namespace else (), choice.to_namespace
        )
        return {**choice.namespace_map, **single}

    @property
    def subject(self) -> str:
        """Differs between two versions of a job that would not do the same thing to a fleet."""
        return self._subject(lambda names: tuple(sorted(set(names))))

    def has_subject(self, stored: str) -> bool:
        # A run that the first release stored has the lists hashed in the order of its file.
        return stored in (self.subject, self._subject(tuple))

    def _subject(self, ordered: Callable[[tuple[str, ...]], tuple[str, ...]]) -> str:
        choice = self.work.options.choice
        parts = (
            *(
                self.action,
                self.source,
                self.target,
                self.work.dry_run,
                sorted(self.renames.items()),
            ),
            *(ordered(choice.namespaces), ordered(choice.clusters), choice.selector, choice.spares),
            *(ordered(choice.include), ordered(choice.exclude), choice.translate),
        )
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]

    def other(self, side: str) -> str:
        return self.target if side == self.source or not self.target else self.source

    def options_from(self, side: str) -> MoveOptions:
        """The job's options, turned round if `side` is not its own source."""
        options = self.work.options
        if side == self.source:
            return options
        choice, renames = options.choice, self.renames
        clusters = replace(
            options.clusters,
            source=self.access[side],
            target=self.access[self.source] if self.target else None,
        )
        choice = replace(
            choice,
            namespaces=tuple(renames.get(name, name) for name in choice.namespaces),
            to_namespace="",
            namespace_map={new: old for old, new in renames.items()},
        )
        return replace(options, clusters=clusters, choice=choice)

    def check_reversible(self, side: str) -> None:
        choice = self.work.options.choice
        if side != self.source and (choice.patch_files or choice.translate):
            raise RefusedError(
                f"{side} manages the fleet now, and patches and translations go one way only.",
                f"Write a job from {side} to {self.source}.",
            )


@dataclass(frozen=True, slots=True)
class Config:
    listen: tuple[str, int]
    jobs: Mapping[str, Job]
    # Doubts that do not make the file invalid, each with its line.
    warnings: tuple[str, ...] = ()
