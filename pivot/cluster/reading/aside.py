"""The objects that an inventory knows and does not show, such as the Clusters of other waves."""

from pivot.objects import meta
from pivot.objects.keys import Key, Obj

# What ties an object to others can change only with one of these. A spec shows in the generation.
_OUTLINE = ("uid", "generation", "labels", "annotations", "ownerReferences")


class Aside(dict[Key, Obj]):
    _label_values: dict[str, set[str]] | None = None

    def takes(self, key: Key, newer: Obj) -> bool:
        """Keeps a newer version of one of its objects, unless the outline has changed."""
        known = self.get(key)
        if known is None or any(
            known["metadata"].get(name) != newer["metadata"].get(name) for name in _OUTLINE
        ):
            return False
        self[key] = newer
        return True

    def values_of(self, label: str) -> set[str]:
        values = self._label_values = self._label_values or {}
        if label not in values:
            values[label] = {name for obj in self.values() if (name := meta.labels(obj).get(label))}
        return values[label]
