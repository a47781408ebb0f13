"""A `Spec`'s options once they are parsed, and bound to the clusters that were opened."""

from dataclasses import dataclass, field

from pivot.api.commands import Commands
from pivot.graph.mapping import KeyMapping
from pivot.graph.selection import Selection
from pivot.objects.findings import Check
from pivot.objects.keys import Obj
from pivot.plan.allowances import Allowances
from pivot.plan.epochs import Epochs
from pivot.plan.hooks import NO_HOOKS, Hooks
from pivot.plan.ownership import Command
from pivot.plan.saved import Reviewed
from pivot.providers.model import Anchor


@dataclass(frozen=True, slots=True, kw_only=True)
class Request:
    selection: Selection
    mapping: KeyMapping
    allowances: Allowances
    # Spells out the commands that messages advise.
    commands: Commands
    hooks: Hooks = NO_HOOKS
    # None for a drill, which can rehearse a fleet whoever manages it.
    command: Command | None = Command.MOVE
    skip_unready: bool = False
    probe_health: bool = False
    reviewed: Reviewed | None = None
    # Findings for which a Cluster or spare is always left out, rather than refusing the run.
    skip: frozenset[Check] = frozenset()
    # For a snapshot, its own selection: a copy outside it is not stale for being absent.
    within: Selection | None = None
    # Equal UIDs do not show that the target is the source: a snapshot may go back to its own
    # cluster, and a cluster may have been restored from another's etcd backup.
    may_share_uids: bool = False
    # Take the Clusters or the spares alone. A directory's spares are restored apart, and paused.
    only: Anchor | None = None
    # The epochs that a stored source had.
    stored_epochs: Epochs = field(default_factory=dict)

    @property
    def as_stored(self) -> Obj:
        """What a run's record keeps. Two commands are the same command if this is equal."""
        return self.commands.request
