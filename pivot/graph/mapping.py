"""How a source object's key and content become the target's."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from pivot.objects import meta
from pivot.objects.edits import Edit
from pivot.objects.keys import Key, Obj, key_of
from pivot.providers.rules import Rules
from pivot.providers.translation import Translation


@dataclass(frozen=True, slots=True)
class KeyMapping:
    namespaces: Mapping[str, str] = field(default_factory=dict)
    edits: tuple[Edit, ...] = ()
    translation: Translation | None = None
    # The source and the target are one cluster, which only a translation allows.
    in_place: bool = False

    def namespace(self, name: str) -> str:
        return self.namespaces.get(name, name)

    def key(self, source: Key) -> Key:
        if self.translation:
            source = self.translation.key(source)
        renamed = self.namespaces.get(source.namespace)
        return source if renamed is None else source._replace(namespace=renamed)

    def edits_for(self, obj: Obj) -> list[Edit]:
        return [edit for edit in self.edits if edit.matches(obj)]

    def apply(self, obj: Obj, rules: Rules) -> Obj:
        """Edits are written against the source, so they come before the renaming."""
        for edit in self.edits_for(obj):
            obj = edit.apply(obj)
        if (rewrite := rules.of(obj).rewrite) and not self.in_place:
            obj = rewrite(obj, self.namespace)
        obj = self._renamed(obj, rules)
        return self.translation.apply(obj) if self.translation else obj

    def api_version(self, source: Obj) -> str:
        kinds = self.translation.kinds if self.translation else {}
        return kinds.get(key_of(source).group_kind) or str(source["apiVersion"])

    def _renamed(self, obj: Obj, rules: Rules) -> Obj:
        if not self.namespaces:
            return obj
        for ref in rules.of(obj).refs:
            obj = ref.renamed(obj, self.namespace)
        return meta.with_metadata(
            obj, namespace=self.namespace(obj["metadata"].get("namespace", ""))
        )
