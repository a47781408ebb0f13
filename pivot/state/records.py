"""The journal's record of one run.

It is JSON under the key record.json, with a `version` and the fields of `Record`. Readers ignore
fields that they do not know. The source's record decides, and the target's says `committed` before
the first unpause. The target's is ahead only if it was unpaused without the source or the manifest.
A finished record stays until a later run of the same request finishes.
"""

from dataclasses import asdict, dataclass, field, fields
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any

import orjson

from pivot.errors import RefusedError
from pivot.graph.model import SOURCE, TARGET
from pivot.objects.identity import Identity
from pivot.objects.keys import Obj

RECORD_VERSION = 1
# A record's `operation`. The first is also that of a `release`.
SOURCE_DOWN_FAILOVER = "takeover"
MOVE, FAILOVER, DRILL = "move", "failover", "drill"


class State(StrEnum):
    # The copies are pivot's, and the way out is back.
    OPEN = "open"
    # The target has the fleet, and the way out is forward.
    COMMITTED = "committed"
    RELEASED = "released"
    DONE = "done"
    ABORTED = "aborted"
    ROLLED_BACK = "rolled-back"

    @property
    def handed_over(self) -> bool:
        return self in (State.COMMITTED, State.RELEASED, State.DONE)

    @property
    def finished(self) -> bool:
        return self in (State.DONE, State.ROLLED_BACK)


NEXT_STATES = {
    State.OPEN: {State.COMMITTED, State.ABORTED},
    State.COMMITTED: {State.RELEASED},
    State.RELEASED: {State.DONE},
    State.ABORTED: {State.ROLLED_BACK},
}


def leads_to(earlier: State, later: State) -> bool:
    return earlier is later or any(leads_to(step, later) for step in NEXT_STATES.get(earlier, ()))


@dataclass(frozen=True, slots=True)
class Wave:
    """A run's place in a move that takes several."""

    number: int
    of: int
    clusters: list[list[str]]
    # Of all earlier waves, whose records are dropped.
    moved_before: int = 0
    dropped_before: int = 0
    longest_freeze_before: float = 0.0

    @property
    def is_last(self) -> bool:
        return self.number == self.of


@dataclass(frozen=True, slots=True, kw_only=True)
class Record:
    id: str
    operation: str
    # The command that began it, where the operation leaves that open.
    command: str = ""
    state: State = State.OPEN
    source: Identity
    target: Identity
    # The selection and mapping. The same command gives the same request.
    request: Obj
    # By "source" and "target": every namespace in which the run may have written.
    namespaces: dict[str, list[str]] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)
    # Whether the target may have copies that no pause stops.
    unstoppable: bool = False
    # Objects that went with an overridden finding, so their health proves nothing.
    excused: list[list[str]] = field(default_factory=list)
    # Whether the run took over a standby's copies.
    standby: bool = False
    # Set by the commit: each cluster and spare host, with its new epoch.
    transfers: list[list[Any]] = field(default_factory=list)
    # Likewise for those of the clusters' hosts that have an epoch from their time as spares.
    host_transfers: list[list[Any]] = field(default_factory=list)
    # Whether the standby's record says which copies the run has left half written.
    tracks_standby: bool = False
    # The names of the manifest's parts, set by the commit.
    manifest: list[str] = field(default_factory=list)
    # When the run "started", "paused", "committed", "unpaused" and "finished".
    times: dict[str, str] = field(default_factory=dict)
    wave: Wave | None = None
    # By "POINT/NAME": each hook that the run has, and its `HookState`.
    hooks: dict[str, str] = field(default_factory=dict)
    # By "source" and "target": the GitOps objects that the run has set out to suspend, in order.
    suspended: dict[str, list[list[str]]] = field(default_factory=dict)

    @property
    def more_waves(self) -> bool:
        return self.wave is not None and not self.wave.is_last

    @property
    def overtaken(self) -> bool:
        """Whether a failover from a dead source closed it before the target knew of a commit."""
        return self.state is State.DONE and "committed" not in self.times

    def role_of(self, cluster: Identity) -> str:
        return TARGET if self.target.same_as(cluster) else SOURCE

    def time(self, name: str) -> datetime | None:
        return datetime.fromisoformat(self.times[name]) if name in self.times else None

    def began_since(self, time: datetime) -> bool:
        started = self.time("started")
        # A record keeps milliseconds only.
        return bool(
            started and started >= time.replace(microsecond=time.microsecond // 1000 * 1000)
        )

    def stamped(self, name: str) -> dict[str, str]:
        """`times`, with this one set unless it is already."""
        return {name: datetime.now(UTC).isoformat(timespec="milliseconds"), **self.times}

    def seconds_paused(self) -> float | None:
        paused = self.time("paused")
        ended = self.time("unpaused") or datetime.now(UTC)
        return max((ended - paused).total_seconds(), 0.0) if paused else None

    def totals(self) -> tuple[dict[str, int], float | None]:
        """The counts with those of earlier waves added, and the longest freeze among them."""
        counts, freeze, wave = self.counts, self.seconds_paused(), self.wave
        if wave is None or not self.state.handed_over:
            return counts, freeze
        added = {
            "move": counts["move"] + wave.moved_before,
            "drop": counts["drop"] + wave.dropped_before,
        }
        return counts | added, max(freeze or 0.0, wave.longest_freeze_before)

    def encode(self) -> str:
        clusters = {SOURCE: self.source.to_json(), TARGET: self.target.to_json()}
        document = {"version": RECORD_VERSION, **asdict(self), **clusters}
        return orjson.dumps(document, option=orjson.OPT_INDENT_2).decode()

    @classmethod
    def decode(cls, text: str, where: str) -> "Record":
        try:
            stored = orjson.loads(text)
            if stored["version"] == RECORD_VERSION:
                known = _known(cls, stored)
                known["wave"] = Wave(**_known(Wave, known["wave"])) if known.get("wave") else None
                known["state"] = State(known["state"])
                known["source"], known["target"] = (
                    Identity(**known[s]) for s in ("source", "target")
                )
                return cls(**known)
            cause, remedy = f"has format {stored['version']}", "Upgrade pivot to read it."
        except (ValueError, KeyError, TypeError):
            cause = "is damaged"
            remedy = (
                "The other cluster has the same record. "
                'See "A record was deleted or is damaged" in the runbook.'
            )
        raise RefusedError(f"The journal record {where} {cause}.", remedy)


def _known(form: type[Record] | type[Wave], stored: Obj) -> Obj:
    """Version 1 has gained fields since its release, and may gain more."""
    return {each.name: stored[each.name] for each in fields(form) if each.name in stored}
