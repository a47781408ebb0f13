"""References and field managers that spell out an API version which the target does not serve."""

from collections.abc import Iterable

from pivot.objects import managers, meta, paths
from pivot.objects.keys import GroupKind, Obj, group_of, key_of
from pivot.objects.resources import Catalog
from pivot.providers.references import Ref


class Versions:
    def __init__(self, source: Catalog, target: Catalog) -> None:
        self._target = target
        self._source = source
        # By (apiVersion, kind): the apiVersion to write in its place, if any.
        self._instead: dict[tuple[str, str], str | None] = {}

    def served(self, obj: Obj, refs: Iterable[Ref]) -> Obj:
        return self._with_managers(self._with_references(obj, refs))

    def converts(self, obj: Obj) -> bool:
        """Whether the target stores the object in another version than it is written in."""
        served = self._target.kinds.get(key_of(obj).group_kind)
        return served is not None and served.preferred.api_version != obj["apiVersion"]

    def has_unserved_owner(self, obj: Obj) -> bool:
        return any(map(self._replacement, meta.owners(obj)))

    def _with_references(self, obj: Obj, refs: Iterable[Ref]) -> Obj:
        """Neither the target's garbage collector nor its controllers could follow the old ones."""
        for pattern in ("metadata.ownerReferences[]", *(ref.path for ref in refs)):
            for at, value in paths.find(obj, pattern):
                if isinstance(value, dict) and (new := self._replacement(value)):
                    obj = paths.put(obj, (*at, "apiVersion"), new)
        return obj

    def _replacement(self, reference: Obj) -> str | None:
        named = str(reference.get("apiVersion") or ""), str(reference.get("kind"))
        if named not in self._instead:
            self._instead[named] = self._look_up(*named)
        return self._instead[named]

    def _look_up(self, api_version: str, name: str) -> str | None:
        kind = GroupKind(group_of(api_version), name)
        served, ours = self._target.kinds.get(kind), self._source.kinds.get(kind)
        if not (api_version and served) or served.at(api_version.rpartition("/")[2]):
            return None
        common = (each for each in (ours.versions if ours else ()) if served.at(each.version))
        return next(common, served.preferred).api_version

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
