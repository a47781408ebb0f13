"""Adds to a catalog what the schemas of undescribed providers say of their references."""

from dataclasses import replace

from pivot import tasks
from pivot.kube import Client
from pivot.objects.keys import GroupKind
from pivot.objects.resources import CRDS, Catalog, ServedKind
from pivot.providers import schemas
from pivot.providers.rules import Rules


async def with_schema_references(client: Client, catalog: Catalog, rules: Rules) -> Catalog:
    """Every graph of a cluster must have the same edges, so this is done once, as it is opened."""
    kinds = [
        kind
        for kind, served in catalog.kinds.items()
        if catalog.labels_known
        and served.custom
        and rules.knows(kind)
        and rules.is_undescribed(kind)
    ]

    async def read(kind: GroupKind) -> ServedKind:
        served = catalog.kinds[kind]
        # A list, since that is the right which the catalog has shown this user to have.
        name = f"metadata.name={served.preferred.plural}.{kind.group}"
        crds = (await client.list(CRDS, "", field_selector=name)).items
        return replace(served, references=schemas.references_in(crds[0])) if crds else served

    found = dict(zip(kinds, await tasks.each(read, kinds), strict=True))
    return replace(catalog, kinds={**catalog.kinds, **found})
