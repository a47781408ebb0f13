"""The vocabulary of a plan."""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

from pivot.objects.keys import Key


class Stage(StrEnum):
    # The source is live.
    STAGING = "staging"
    # Nobody reconciles.
    FREEZE = "freeze"
    # The target is live.
    RETIREMENT = "retirement"


class Phase(StrEnum):
    DISCOVER = "discover"
    CHECK = "check"
    SUSPEND = "suspend"
    HOOKS = "hooks"
    PAUSE = "pause"
    COPY = "copy"
    RESTORE = "restore"
    VERIFY = "verify"
    COMMIT = "commit"
    UNPAUSE = "unpause"
    RETIRE = "retire"
    HEALTH = "health"
    ROLLBACK = "rollback"


class Action(StrEnum):
    # A GitOps object.
    SUSPEND = "suspend"
    RESUME = "resume"
    DETACH = "detach"
    PAUSE = "pause"
    CREATE_NAMESPACE = "create-namespace"
    CREATE = "create"
    UPDATE = "update"
    # Write status and field managers.
    RESTORE = "restore"
    # Add the owners that did not exist when the copy was made.
    LINK = "link"
    # Use an object that the target already has, and give it the copies as owners.
    ADOPT = "adopt"
    # Point an object that stays at the copies. After a translation, drop the mark of that.
    RELINK = "relink"
    UNMARK = "unmark"
    UNPAUSE = "unpause"
    # Let GitOps tools manage what was a standby's copy.
    END_EXEMPTION = "end-exemption"
    DISOWN = "disown"
    DELETE = "delete"


class Step(NamedTuple):
    phase: Phase
    action: Action
    cluster: str
    # The object's key in that cluster.
    key: Key
    # For DISOWN, the owners to take off.
    owners: tuple[Key, ...] = ()

    def __str__(self) -> str:
        return f"{self.action} {self.key} on the {self.cluster}"


# Each step, with the steps that must end before it starts.
Dag = dict[Step, set[Step]]


def unordered(phase: Phase, action: Action, cluster: str, keys: Iterable[Key]) -> Dag:
    """The same step for each object. None waits for another."""
    return {Step(phase, action, cluster, key): set() for key in keys}


def in_order(phase: Phase, action: Action, cluster: str, keys: Iterable[Key]) -> Dag:
    """The same step for each object. Each waits for the one before it."""
    steps = [Step(phase, action, cluster, key) for key in keys]
    return {step: set(steps[max(at - 1, 0) : at]) for at, step in enumerate(steps)}


def without(dag: Dag, steps: set[Step]) -> Dag:
    """The DAG without these steps and everything that waits for them."""
    # Not `nx.bfs_layers`: every move calls this. It would take four times as long, plus a quarter
    # of a second to import networkx.
    waiting: dict[Step, list[Step]] = {}
    for step, prerequisites in dag.items():
        for prerequisite in prerequisites:
            waiting.setdefault(prerequisite, []).append(step)
    dropped, frontier = set(steps), list(steps)
    while frontier:
        for step in waiting.get(frontier.pop(), ()):
            if step not in dropped:
                dropped.add(step)
                frontier.append(step)
    return {step: prerequisites for step, prerequisites in dag.items() if step not in dropped}
