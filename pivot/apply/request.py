"""What a run was asked to do, in the engine's terms."""

from dataclasses import dataclass

from pivot.graph.mapping import KeyMapping
from pivot.graph.selection import Selection
from pivot.objects.findings import Check
from pivot.plan.allowances import Allowances
from pivot.plan.ownership import Command, Remedy
from pivot.plan.saved import Reviewed
from pivot.providers.model import Anchor


@dataclass(frozen=True, slots=True, kw_only=True)
class Request:
    selection: Selection
    mapping: KeyMapping
    allowances: Allowances
    # None for a drill, which can rehearse a fleet whoever manages it.
    command: Command | None = Command.MOVE
    skip_unready: bool = False
    probe_health: bool = False
    reviewed: Reviewed | None = None
    # Findings for which a cluster or spare is always left out, rather than refusing the run.
    skip: frozenset[Check] = frozenset()
    # For a snapshot, its own selection: a copy outside it is not stale for being absent.
    within: Selection | None = None
    # Take the clusters or the spares alone. A directory's spares are restored apart, and paused.
    only: Anchor | None = None
    remedy: Remedy = lambda check, key: None
