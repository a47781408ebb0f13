"""The checks that must ask the clusters more than what they hold. None of them writes."""

from pivot.preflight.checks import CHECKS
from pivot.preflight.gitops import next_steps
from pivot.preflight.inspection import inspect
from pivot.preflight.permissions import review_journals, review_permissions
from pivot.preflight.subject import Subject, Writes

__all__ = [
    "CHECKS",
    "Subject",
    "Writes",
    "inspect",
    "next_steps",
    "review_journals",
    "review_permissions",
]
