"""Which namespaces the target lacks or is deleting, and what a new one should look like."""

from collections.abc import Iterable, Set

from pivot import tasks
from pivot.cluster.reading.inventory import Inventory
from pivot.graph.mapping import KeyMapping
from pivot.objects import meta
from pivot.objects.keys import NAMESPACE, Key, Obj
from pivot.providers.appliers import unprunable
from pivot.providers.gitops import is_marked


class Namespaces:
    """Each is read once."""

    def __init__(self, source: Inventory, target: Inventory | None, mapping: KeyMapping) -> None:
        self._source = source
        self._target = target
        self._mapping = mapping
        self._seen: set[str] = {""}
        # As they should be created.
        self.absent: dict[str, Obj] = {}
        self.terminating: set[str] = set()

    async def read(self, olds: Iterable[str], needed: Set[str] | None = None) -> None:
        """`needed` has their names on the target. By default, what `olds` are mapped to."""
        old_name = {self._mapping.namespace(old): old for old in sorted(olds, reverse=True)}
        unseen = sorted(set(needed or old_name) - self._seen)
        await tasks.each(lambda name: self._read(name, old_name.get(name, name)), unseen)

    async def _read(self, name: str, old: str) -> None:
        target, key = self._target, Key(*NAMESPACE, "", name)
        assert target is not None
        target.forget(key)
        await target.fetch([key])
        if found := target.objects.get(key):
            target.forget(key)
            if meta.terminating(found):
                self.terminating.add(name)
        elif key not in target.unreadable:
            self.absent[name] = _like(await self._source.peek(key._replace(name=old)), name)
        self._seen.add(name)


def _like(original: Obj | None, name: str) -> Obj:
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
    if original is None:
        return namespace
    labels = {k: v for k, v in meta.labels(original).items() if k != "kubernetes.io/metadata.name"}
    namespace = meta.with_metadata(namespace, labels=labels, annotations=meta.annotations(original))
    # A tool on the target that took it for its own would prune it, and the fleet with it.
    return unprunable(namespace) if is_marked(namespace) else namespace
