"""Runs all the checks concurrently, and reports each cause once."""

from pivot import tasks
from pivot.move.preflight import checks, controllers, surroundings
from pivot.move.preflight.dependents import review_dependents
from pivot.move.preflight.gitops import review_gitops
from pivot.move.preflight.permissions import review_permissions
from pivot.move.preflight.quotas import review_quotas
from pivot.move.preflight.rehearsal import rehearse
from pivot.move.preflight.schemas import review_schemas
from pivot.move.preflight.writes import PlannedWrites
from pivot.objects.findings import Finding
from pivot.plan import checks as plan_checks

_REVIEWS = (
    review_permissions,
    review_dependents,
    review_schemas,
    rehearse,
    review_quotas,
    review_gitops,
    surroundings.review_releases,
    controllers.review_controllers,
    surroundings.review_images,
    controllers.review_detaching,
)
_OF_A_CREATE = (checks.CREATE_MUTATED, checks.CREATE_UNCONFIRMED)


async def inspect(planned: PlannedWrites) -> list[Finding]:
    """The plan's findings, and after them the new ones."""
    results = await tasks.each(lambda review: review(planned), _REVIEWS)
    findings = [*planned.plan.findings, *(each for found in results for each in found)]
    has_list = any(each.check is checks.PERMISSION_MISSING and not each.key for each in findings)
    pruned = {f.key.group_kind for f in findings if f.check is checks.FIELD_PRUNED and f.key}

    def is_repeated(finding: Finding) -> bool:
        check, key = finding.check, finding.key
        if check is plan_checks.CANNOT_READ:
            return has_list and finding.blocks
        if key and check in _OF_A_CREATE:
            return key.group_kind in pruned
        return has_list and key is not None and check is checks.PERMISSION_MISSING

    return [finding for finding in findings if not is_repeated(finding)]
