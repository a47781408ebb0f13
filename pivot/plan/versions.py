"""References and field managers that spell out an API version which the target does not serve."""

from collections.abc import Iterable

from pivot.objects import managers, meta, paths
from pivot.objects.keys import Obj, key_of
from pivot.objects.resources import Catalog
from pivot.providers.references import Ref


class Versions:
    def __init__(self, source: Catalog, target: Catalog) -> None:
        self._target = target
        # By (apiVersion, kind): the apiVersion to write in its place.
        self._instead: dict[tuple[str, str], str] = {}
        for kind, served in source.kinds.items():
            if other := target.kinds.get(kind):
                common = [each for each in served.versions if other.at(each.version)]
                for each in served.versions:
                    if common and each not in common:
                        self._instead[each.api_version, kind.kind] = common[0].api_version

    def served(self, obj: Obj, refs: Iterable[Ref]) -> Obj:
        return self._with_managers(self._with_references(obj, refs) if self._instead else obj)

    def _with_references(self, obj: Obj, refs: Iterable[Ref]) -> Obj:
        """Neither the target's garbage collector nor its controllers could follow the old ones."""
        for pattern in ("metadata.ownerReferences[]", *(ref.path for ref in refs)):
            for at, value in paths.find(obj, pattern):
                if isinstance(value, dict) and (
                    new := self._instead.get((str(value.get("apiVersion")), str(value.get("kind"))))
                ):
                    obj = paths.put(obj, (*at, "apiVersion"), new)
        return obj

    def _with_managers(self, obj: Obj) -> Obj:
        """One entry in an unknown version makes the server drop them all, the copy's mark too."""
        own, entries = obj["apiVersion"], managers.entries(obj)
        if all(entry.get("apiVersion") == own for entry in entries):
            return obj
        served = self._target.kinds.get(key_of(obj).group_kind)
        known = {each.api_version for each in served.versions} if served else {own}
        by_identity: dict[tuple[str, ...], Obj] = {}
        for entry in entries:
            if entry.get("apiVersion") in known:
                by_identity[managers.identity(entry)] = entry
            else:
                relabelled = {**entry, "apiVersion": own}
                by_identity.setdefault(managers.identity(relabelled), relabelled)
        return meta.with_metadata(obj, managedFields=list(by_identity.values()))
