"""Fields that the target's schemas would drop. No dry run can show this for a status."""

from pivot import tasks
from pivot.kube import ForbiddenError
from pivot.move.preflight import checks
from pivot.move.preflight.shapes import unknown_fields
from pivot.move.preflight.writes import PlannedWrites
from pivot.objects import paths
from pivot.objects.findings import Finding
from pivot.objects.keys import Key, Obj
from pivot.objects.resources import CRDS, Resource
from pivot.wording import shortened

_MOST_DETAILS = 10


async def review_schemas(planned: PlannedWrites) -> list[Finding]:
    target = planned.target
    if target is None:
        return []
    by_resource: dict[Resource, list[Key]] = {}
    for key in planned.written:
        if target.catalog.kinds[key.group_kind].custom:
            by_resource.setdefault(planned.target_resource(key), []).append(key)

    async def review(resource: Resource) -> list[Finding] | None:
        try:
            crd = await target.client.get(CRDS, "", f"{resource.plural}.{resource.group}")
        except ForbiddenError:
            return None
        return _pruned(planned, by_resource[resource], schemas_of(crd or {}, resource.version))

    results = await tasks.each(review, by_resource)
    findings = [finding for found in results for finding in found or ()]
    if None in results:
        findings.append(
            checks.NOT_CHECKED.on(
                None,
                "pivot could not check whether the target's schemas keep every field, "
                "because this user may not get customresourcedefinitions",
            )
        )
    return findings


def schemas_of(crd: Obj, version: str) -> list[Obj]:
    """Without a conversion webhook, an object is pruned again in the version that is stored."""
    if paths.get(crd, "spec.preserveUnknownFields"):
        return []
    converts = paths.get(crd, "spec.conversion.strategy") == "Webhook"
    return [
        schema
        for each in paths.get(crd, "spec.versions", ())
        if each["name"] == version or (each.get("storage") and not converts)
        if (schema := paths.get(each, "schema.openAPIV3Schema"))
    ]


def _pruned(planned: PlannedWrites, keys: list[Key], schemas: list[Obj]) -> list[Finding]:
    # What a controller rewrites is not compared, so losing it does no harm.
    harmless = planned.rules.kind(keys[0]).controller_fields
    lost = {
        shape: {
            field
            for schema in schemas
            for field in unknown_fields(shape, schema)
            if not any(f"{field}.".startswith((f"{at}.", f"{at}[")) for at in harmless)
        }
        for shape in {planned.written[key] for key in keys}
    }
    affected = [key for key in keys if lost[planned.written[key]]]
    if not affected:
        return []
    fields = shortened(sorted(set().union(*lost.values())), _MOST_DETAILS)
    others = f" and {len(affected) - 1:,} more of its kind" if len(affected) > 1 else ""
    return [
        checks.FIELD_PRUNED.on(
            planned.plan.copies.sources[affected[0]],
            f"the target's schema lacks fields of this object{others}",
            *fields,
        )
    ]
