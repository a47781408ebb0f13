"""The checks that must ask the clusters more than what they hold. None of them writes."""

from pivot.move.preflight.checks import CHECKS
from pivot.move.preflight.gitops import next_steps, review_unpausing, to_suspend
from pivot.move.preflight.inspection import inspect
from pivot.move.preflight.permissions import review_journals, review_permissions, review_taking_over
from pivot.move.preflight.writes import PlannedWrites, Writes

__all__ = [
    "CHECKS",
    "PlannedWrites",
    "Writes",
    "inspect",
    "next_steps",
    "review_journals",
    "review_permissions",
    "review_taking_over",
    "review_unpausing",
    "to_suspend",
]
