"""What a directory holds once one selection is written over the files that are there."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from pivot.graph.selection import Selection
from pivot.objects.keys import Key, Obj, key_of
from pivot.providers.model import Anchor
from pivot.providers.rules import Rules
from pivot.snapshots.directory.index import INDEX, Part, Source, index_of, parts_in, with_parts


@dataclass(kw_only=True)
class Merge:
    """Call it with the earlier objects. It returns all that the directory is to hold."""

    selection: Selection
    source: Source
    rules: Rules
    # The selection's objects for clusterctl, as they are on the source, and their Namespaces.
    written: Mapping[Key, Obj]
    plain: Mapping[Key, Obj]
    namespaces: list[Obj]
    # Whether the source was asked for objects like this one, and whether it has this one.
    was_listed: Callable[[Key], bool]
    exists: Callable[[Key], bool]
    # After the call: the earlier objects that stay although the source no longer has them,
    # and the Clusters that this selection has lost.
    stale: tuple[Key, ...] = ()
    lost: tuple[Key, ...] = ()

    def __call__(self, earlier: Mapping[Key, Obj]) -> list[Obj]:
        new = {**self.written, **{key_of(obj): obj for obj in self.namespaces}}
        selection, parts = self.selection.to_json(), parts_in(earlier.get(INDEX))
        others = [part for part in parts if part.selection != selection]
        theirs = {key for part in others for key in part.keys}
        ours = {key for part in parts if part.selection == selection for key in part.keys}
        left = earlier.keys() - new.keys() - {INDEX}
        gone = {key for key in left if self._is_gone(key)}
        # No index says who wrote the rest, so only a selection of whole namespaces takes them on.
        if not (self.selection.narrowed or self.selection.exclude):
            ours |= gone - theirs
        obsolete = {key for key in (left & ours) - theirs if self._was_looked_for(key)}
        self.lost = tuple(
            key for key in sorted(obsolete) if self.rules.kind(key).anchor is Anchor.CLUSTER
        )
        # These files may be all that is left of that Cluster.
        kept = left if self.lost else left - obsolete
        self.stale = tuple(sorted(gone & kept))
        index = with_parts(
            index_of(self.written, self.plain, self.source),
            [*others, Part(selection, self.source, frozenset(new.keys() | (ours & kept)))],
            earlier.get(INDEX),
            kept,
        )
        return [*new.values(), *(earlier[key] for key in sorted(kept)), index]

    def _is_gone(self, key: Key) -> bool:
        covered = self.selection.covers(key.namespace)
        return covered and self.was_listed(key) and not self.exists(key)

    def _was_looked_for(self, key: Key) -> bool:
        # What is outside the namespaces is fetched by name, while something refers to it.
        return not self.selection.covers(key.namespace) or self.was_listed(key)
