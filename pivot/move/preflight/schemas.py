"""Fields that the target's schemas would drop or reject. No dry run can show this for a status."""

from collections.abc import Iterator

from pivot import tasks
from pivot.kube import ForbiddenError
from pivot.move.preflight import checks
from pivot.move.preflight.shapes import unknown_fields
from pivot.move.preflight.writes import PlannedWrites
from pivot.objects import paths
from pivot.objects.findings import Finding
from pivot.objects.keys import Key, Obj
from pivot.objects.resources import CRDS, Resource
from pivot.plan.copies import CopyState
from pivot.wording import shortened

_MOST_DETAILS = 10
_STATUS_SCHEMA = ("schema", "openAPIV3Schema", "properties", "status")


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
        keys, schemas = by_resource[resource], schemas_of(crd or {}, resource.version)
        rejected = _rejected(planned, keys, crd or {}, resource) if resource.has_status else ()
        return [*_pruned(planned, keys, schemas), *rejected]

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


def _rejected(
    planned: PlannedWrites, keys: list[Key], crd: Obj, resource: Resource
) -> Iterator[Finding]:
    """A status that was stored under an older schema need not pass today's."""
    # jsonschema takes a tenth of a second to import.
    from pivot.move.preflight.validation import violations

    copies = planned.plan.copies
    versions = {each["name"]: each for each in paths.get(crd, "spec.versions", ())}
    schema = paths.get(versions, (resource.version, *_STATUS_SCHEMA))
    new = [
        key
        for key in keys
        if schema
        and planned.placed[key] is CopyState.MISSING
        and copies.original(key).get("status")
    ]
    for key in planned.to_try(new, lambda key: planned.edited(key).get("status")):
        if found := violations(copies.wanted(key).get("status") or {}, schema, "status"):
            yield checks.STATUS_DENIED.on(
                copies.sources[key],
                "the target's schema would reject its status",
                *shortened(found, _MOST_DETAILS),
            )
