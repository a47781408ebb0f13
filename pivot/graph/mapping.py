"""How a source object's key and content become the target's."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from pivot.objects import meta
from pivot.objects.edits import Edit
from pivot.objects.keys import Key, Obj
from pivot.providers.rules import Rules


@dataclass(frozen=True, slots=True)
class KeyMapping:
    namespaces: Mapping[str, str] = field(default_factory=dict)
    edits: tuple[Edit, ...] = ()

    def namespace(self, name: str) -> str:
        return self.namespaces.get(name, name)

    def key(self, source: Key) -> Key:
        renamed = self.namespaces.get(source.namespace)
        return source if renamed is None else source._replace(namespace=renamed)

    def edits_for(self, obj: Obj) -> list[Edit]:
        return [edit for edit in self.edits if edit.matches(obj)]

    def apply(self, obj: Obj, rules: Rules) -> Obj:
        """Edits are written against the source, so they come before the renaming."""
        for edit in self.edits_for(obj):
            obj = edit.apply(obj)
        if not self.namespaces:
            return obj
        for ref in rules.of(obj).refs:
            obj = ref.renamed(obj, self.namespace)
        return meta.with_metadata(
            obj, namespace=self.namespace(obj["metadata"].get("namespace", ""))
        )
