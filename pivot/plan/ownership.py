"""Who manages a unit (a Cluster or a spare host), and what each command does about it.

A unit is its key. UIDs say only whether two objects under that key are related. Every command
asks here, and tests/ownership checks the answers over all short histories of three clusters.
"""

from collections.abc import Callable, Set
from dataclasses import dataclass, replace
from enum import StrEnum

from pivot.objects.findings import Check, Finding
from pivot.objects.keys import Key
from pivot.plan import checks
from pivot.plan.epochs import Epoch

HANDED_OVER = Check(
    "handed-over",
    "Run the command from the cluster that manages it now. If that cluster has lost it for good, "
    "add --allow handed-over.",
    local=True,
    about="A Cluster or spare has changed hands since. It cannot be overridden where the target "
    "manages it, or the source has only a paused copy.",
)
TARGET_MANAGES = replace(
    HANDED_OVER,
    remedy="Check which cluster is the source. If both run it, `pivot fence` the source.",
    overridable=False,
)
SOURCE_GAVE_AWAY = replace(
    HANDED_OVER, remedy="Run the command from the cluster that manages it now.", overridable=False
)
TWO_MANAGERS = Check(
    "two-managers",
    "Find out which cluster should manage it. To keep the target's, add --allow two-managers.",
    about="`fence` finds it active in both clusters, and no handover gives it to the target.",
)
CLUSTERS_SWAPPED = replace(
    TWO_MANAGERS, remedy="Swap --kubeconfig and --to-kubeconfig.", overridable=False
)
NOT_TAKEN_OVER = replace(
    TWO_MANAGERS, remedy="Fail over first, or pause the standby's copy again.", overridable=False
)
ALSO_ON_TARGET = replace(
    checks.ALREADY_ON_TARGET,
    remedy="Find out which cluster should manage it, and `pivot fence` the other.",
)
SOURCE_REBUILT = Check(
    "source-rebuilt",
    "The standby may have the only record of the real machines. Fail over to it, or add "
    "--allow source-rebuilt to replace it with the source's objects.",
    about="The source has another object of that name than the one that the standby copied.",
)
STANDBY_UNPAUSED = Check(
    "standby-unpaused",
    "Find out which cluster should manage it. If the source should, add --allow standby-unpaused, "
    "which pauses the standby's copy again and overwrites it.",
    local=True,
    about="Someone unpaused a standby's Cluster or host.",
)
SOURCE_IS_STANDBY = replace(
    checks.HELD_BY_ANOTHER_RUN,
    remedy="Run the command from the cluster that manages it. If none does, fail over to this "
    "copy first, or leave it behind with --skip-unready.",
    transient=False,
    local=True,
)
SOURCE_HELD_BACK = replace(SOURCE_IS_STANDBY, remedy="Release it on the source first.")
STATE_UNREADABLE = replace(
    checks.CANNOT_READ,
    remedy="Grant list on configmaps in the state namespace, in both clusters.",
    overridable=False,
)

# Stands in for a check's own remedy, where the caller can give the very command to run.
Remedy = Callable[[Check, Key], str | None]

CHECKS = (HANDED_OVER, TWO_MANAGERS, SOURCE_REBUILT, STANDBY_UNPAUSED)


@dataclass(frozen=True, slots=True, kw_only=True)
class Evidence:
    """What one cluster shows of a unit. The default is a cluster that knows nothing of it."""

    readable: bool = True
    # Empty if the cluster has no such object.
    uid: str = ""
    # The UIDs of the objects that it was copied from or adopted for.
    origins: frozenset[str] = frozenset()
    # It exists, and pivot has not paused it for good. A user's own pause changes nothing.
    active: bool = False
    # Whether a standby's record lists the object, and the epoch at which it was copied.
    in_standby: bool = False
    copy_epoch: int = 0
    # A failover has left that copy paused, for `release` to unpause.
    held_back: bool = False
    # With the handovers of committed runs counted in. It may speak of an earlier object.
    epoch: Epoch | None = None
    # A run that has neither committed nor been rolled back may be working on it.
    in_run: bool = False
    # It is a paused copy that an unfinished run may yet unpause.
    arriving: bool = False

    def without_runs(self) -> "Evidence":
        """For a caller that refuses unfinished runs by their namespace, or may ignore them."""
        return replace(self, in_run=False, arriving=False)

    @property
    def relatives(self) -> frozenset[str]:
        own = self.origins | {self.uid} if self.uid else frozenset()
        lineage = self.epoch.lineage if self.epoch else ()
        return own if own.isdisjoint(lineage) else own.union(lineage)

    @property
    def number(self) -> int:
        """The epoch at which its own object stands."""
        if self.in_standby:
            return self.copy_epoch
        own = self.epoch and self.epoch.concerns({self.uid})
        return max(self.epoch.number if self.epoch and own else 0, self.copy_epoch)

    def knows(self, relatives: Set[str]) -> int:
        """The newest epoch that the cluster knows of these objects."""
        epoch = self.epoch_of(relatives)
        copied = 0 if relatives.isdisjoint(self.relatives) else self.copy_epoch
        return max(epoch.number if epoch else 0, copied)

    def epoch_of(self, relatives: Set[str]) -> Epoch | None:
        """Its own object may be what relates them to the epoch."""
        if not relatives.isdisjoint(self.relatives):
            relatives = self.relatives.union(relatives)
        return self.epoch if self.epoch and self.epoch.concerns(relatives) else None

    def gave_away(self, relatives: Set[str]) -> bool:
        return bool(self.epoch and not self.epoch.here and self.epoch.concerns(relatives))


# A source that does not answer, and that the user vouches is down.
DOWN = Evidence()


class Answer(StrEnum):
    UNKNOWN = "unknown"
    TARGET = "target"
    BOTH = "both"
    IN_RUN = "in-run"
    HANDED_OVER = "handed-over"
    UNRELATED = "unrelated"
    SOURCE = "source"
    NOBODY = "nobody"


def decide(source: Evidence, target: Evidence) -> Answer:
    if not (source.readable and target.readable):
        return Answer.UNKNOWN
    # Ahead of other unfinished runs, so that none can keep a second manager from being fenced.
    if target.active and not source.arriving:
        # A snapshot that is restored into its own source meets the very object that it holds.
        only_one = not source.active or source.uid == target.uid or _is_behind(source, target)
        return Answer.TARGET if only_one else Answer.BOTH
    if source.in_run or source.arriving or target.in_run:
        return Answer.IN_RUN
    if _is_behind(source, target):
        return Answer.HANDED_OVER
    if source.uid and target.uid and not related(source, target):
        return Answer.UNRELATED
    return Answer.SOURCE if source.active else Answer.NOBODY


def related(one: Evidence, other: Evidence) -> bool:
    return not one.relatives.isdisjoint(other.relatives)


def _is_behind(source: Evidence, target: Evidence) -> bool:
    """Whether the unit has changed hands since the state that is on offer: the source's object,
    or where there is none, the target's copy."""
    if source.uid:
        return source.gave_away({source.uid}) or target.knows(source.relatives) > source.number
    copy = target.relatives
    return source.gave_away(copy) or target.knows(copy) > max(target.number, source.knows(copy))


def note(source: Evidence, target: Evidence) -> Epoch | None:
    """What a standby must be told of a handover that it has missed, so that it never takes over."""
    epoch, copy = source.epoch, target.relatives
    if epoch and not target.active and source.gave_away(copy) and epoch.number > target.knows(copy):
        return epoch
    return None


def next_epoch(source: Evidence, target: Evidence) -> int:
    """Above all that either cluster knows under the key, so that the handover wins over them."""
    both = (source, target)
    return 1 + max(max(each.copy_epoch, each.epoch.number if each.epoch else 0) for each in both)


class Command(StrEnum):
    # Also `restore`.
    SYNC = "sync"
    # Also a planned failover.
    MOVE = "move"
    # With the source down. Also `release`.
    FAILOVER = "failover"
    FENCE = "fence"
    # It has no target.
    SNAPSHOT = "snapshot"


class Action(StrEnum):
    # Copy it, hand it over, unpause it, fence it or store it.
    GO = "go"
    # Take its copy off the standby.
    PRUNE = "prune"
    # Leave it as it is, which is as it should be.
    SKIP = "skip"
    # Leave it as it is and go on with the others, but do not report success.
    HOLD = "hold"
    REFUSE = "refuse"


@dataclass(frozen=True, slots=True)
class Decision:
    answer: Answer
    action: Action
    source: Evidence
    target: Evidence
    check: Check | None = None
    message: str = ""
    # The user has overridden the check.
    allowed: bool = False

    @property
    def leaves_it(self) -> bool:
        return self.action not in (Action.GO, Action.PRUNE)

    def finding(self, key: Key, remedy: Remedy) -> Finding | None:
        if self.check is None:
            return None
        found = self.check.on(key, self.message, remedy=remedy(self.check, key))
        return replace(found, allowed=self.allowed)


@dataclass(frozen=True, slots=True)
class _Row:
    answer: Answer
    # For each command that the row concerns: its action, and the check that says why.
    cells: dict[Command, tuple[Action, Check | None]]
    message: str = ""
    when: Callable[[Evidence, Evidence], object] = lambda source, target: True


_SYNC, _MOVE, _FAILOVER, _FENCE, _SNAPSHOT = Command
_GO, _PRUNE, _SKIP, _HOLD, _REFUSE = Action

# The first row that has the answer and the command, and whose condition holds, decides.
# Overriding a row's check turns its action into GO.
_TABLE = (
    _Row(
        Answer.UNKNOWN,
        dict.fromkeys(Command, (_REFUSE, STATE_UNREADABLE)),
        "pivot may not read the records that say who manages it",
    ),
    _Row(
        Answer.TARGET,
        {_MOVE: (_REFUSE, TARGET_MANAGES)},
        "the target has taken it over (epoch {epoch}), and the source has not been fenced",
        when=lambda source, target: source.active,
    ),
    _Row(
        Answer.TARGET,
        {_SYNC: (_SKIP, TARGET_MANAGES), _MOVE: (_SKIP, TARGET_MANAGES)},
        "the target manages it (epoch {epoch})",
    ),
    _Row(Answer.TARGET, {_FAILOVER: (_SKIP, None), _FENCE: (_GO, None)}),
    _Row(
        Answer.BOTH,
        {_SYNC: (_HOLD, STANDBY_UNPAUSED), _MOVE: (_REFUSE, STANDBY_UNPAUSED)},
        "someone has unpaused the standby's copy",
        when=lambda source, target: target.in_standby and related(source, target),
    ),
    _Row(
        Answer.BOTH,
        {_FENCE: (_REFUSE, NOT_TAKEN_OVER)},
        "someone has unpaused the standby's copy, but no failover has taken it over",
        when=lambda source, target: target.in_standby,
    ),
    _Row(
        Answer.BOTH,
        {_FENCE: (_REFUSE, CLUSTERS_SWAPPED)},
        "both clusters run it, but the source took it over from the target (epoch {epoch})",
        when=lambda source, target: decide(target, source) is Answer.TARGET,
    ),
    _Row(
        Answer.BOTH,
        {
            _SYNC: (_HOLD, ALSO_ON_TARGET),
            _MOVE: (_REFUSE, ALSO_ON_TARGET),
            _FENCE: (_REFUSE, TWO_MANAGERS),
        },
        "both clusters manage an object of this name, and it was never handed over to the target",
    ),
    _Row(
        Answer.IN_RUN,
        dict.fromkeys(Command, (_REFUSE, checks.UNFINISHED_RUN)),
        "an unfinished run is working on it",
    ),
    _Row(
        Answer.HANDED_OVER,
        {_SYNC: (_SKIP, HANDED_OVER), _MOVE: (_REFUSE, HANDED_OVER), _FENCE: (_GO, None)},
        "the source's object is out of date: it has been handed over since (epoch {epoch})",
        when=lambda source, target: source.active,
    ),
    _Row(
        Answer.HANDED_OVER,
        {_MOVE: (_REFUSE, SOURCE_GAVE_AWAY)},
        "it has been handed over to another cluster (epoch {epoch})",
        when=lambda source, target: source.uid,
    ),
    _Row(
        Answer.HANDED_OVER,
        {
            _SYNC: (_SKIP, SOURCE_GAVE_AWAY),
            _MOVE: (_SKIP, SOURCE_GAVE_AWAY),
            _FAILOVER: (_HOLD, HANDED_OVER),
            _FENCE: (_SKIP, None),
            _SNAPSHOT: (_SKIP, None),
        },
        "it has been handed over to another cluster (epoch {epoch})",
    ),
    _Row(
        Answer.UNRELATED,
        {_SYNC: (_HOLD, SOURCE_REBUILT), _MOVE: (_REFUSE, SOURCE_REBUILT)},
        "the source's object has the same name as the one that the standby copied, but another UID",
        when=lambda source, target: source.active,
    ),
    _Row(Answer.SOURCE, {_FENCE: (_SKIP, None)}),
    _Row(Answer.SOURCE, dict.fromkeys((_SYNC, _MOVE, _SNAPSHOT), (_GO, None))),
    _Row(
        Answer.NOBODY,
        {_SYNC: (_HOLD, SOURCE_HELD_BACK), _MOVE: (_REFUSE, SOURCE_HELD_BACK)},
        "a failover to the source has held it back, so nobody manages it",
        when=lambda source, target: source.held_back,
    ),
    *(
        _Row(
            answer,
            {
                _SYNC: (_HOLD, SOURCE_IS_STANDBY),
                _MOVE: (_REFUSE, SOURCE_IS_STANDBY),
                _FENCE: (_SKIP, None),
                _SNAPSHOT: (_SKIP, None),
            },
            "the source does not manage it, and has only a paused copy",
            when=lambda source, target: source.uid,
        )
        for answer in (Answer.UNRELATED, Answer.NOBODY)
    ),
    _Row(
        Answer.NOBODY,
        {
            _SYNC: (_PRUNE, None),
            _MOVE: (_PRUNE, None),
            _FAILOVER: (_GO, None),
            _FENCE: (_SKIP, None),
            _SNAPSHOT: (_SKIP, None),
        },
    ),
)


def fenced_at(decision: Decision) -> tuple[int, str]:
    """The epoch that a fenced source learns, and its successor's UID if the target has that."""
    source, target = decision.source, decision.target
    if decision.allowed:
        return next_epoch(source, target), target.uid
    number = max(target.knows(source.relatives), source.knows({source.uid}))
    return number, target.uid if related(source, target) else ""


def source_keeps(decision: Decision) -> bool:
    """Whether a fence leaves the unit to the source, and so ends an old run's pause."""
    return decision.action is Action.SKIP and decision.source.active


def becomes_standby(decision: Decision) -> bool:
    """Whether a fenced source's object is the target's to overwrite from now on."""
    epoch = decision.target.epoch_of(decision.source.relatives)
    return bool(decision.allowed or (epoch and epoch.here)) and not decision.source.in_standby


def act(
    command: Command, source: Evidence, target: Evidence, allows: Callable[[Check], bool]
) -> Decision:
    if allows(checks.UNFINISHED_RUN):
        source, target = source.without_runs(), target.without_runs()
    if command is Command.FAILOVER and (target.in_standby or target.in_run):
        # Neither is taken over yet: someone has unpaused one, and a run may have the other.
        target = replace(target, active=False)
    answer = decide(source, target)
    row = next(
        row
        for row in _TABLE
        if row.answer is answer and command in row.cells and row.when(source, target)
    )
    action, check = row.cells[command]
    allowed = check is not None and check.overridable and allows(check)
    message = row.message.format(epoch=next_epoch(source, target) - 1)
    action = Action.GO if allowed else action
    return Decision(answer, action, source, target, check, message, allowed)
