"""References that spell out an API version which the target does not serve."""

from collections.abc import Iterable, Mapping

from pivot.objects import paths
from pivot.objects.keys import Obj
from pivot.objects.resources import Catalog
from pivot.providers.references import Ref

# By (apiVersion, kind): the apiVersion to write in its place.
Substitutes = Mapping[tuple[str, str], str]


def substitutes(source: Catalog, target: Catalog) -> Substitutes:
    found = {}
    for kind, served in source.kinds.items():
        if other := target.kinds.get(kind):
            common = [each for each in served.versions if other.at(each.version)]
            for each in served.versions:
                if common and each not in common:
                    found[each.api_version, kind.kind] = common[0].api_version
    return found


def with_served_versions(obj: Obj, refs: Iterable[Ref], instead: Substitutes) -> Obj:
    """Neither the target's garbage collector nor its controllers could follow the old ones."""
    if not instead:
        return obj
    for pattern in ("metadata.ownerReferences[]", *(ref.path for ref in refs)):
        for at, value in paths.find(obj, pattern):
            if isinstance(value, dict) and (
                served := instead.get((str(value.get("apiVersion")), str(value.get("kind"))))
            ):
                obj = paths.put(obj, (*at, "apiVersion"), served)
    return obj
