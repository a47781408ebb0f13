"""The unstoppable objects that a standby has kept as data, as copies for the one copier to make."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from pivot.graph.fates import Fate, Fates
from pivot.graph.mapping import KeyMapping
from pivot.graph.model import TARGET, ClusterGraph
from pivot.objects import managers, marks, meta
from pivot.objects.compare import Difference
from pivot.objects.keys import Key, Obj
from pivot.plan.copies import Copies, CopyState, OwnedCopies, TargetQuirks
from pivot.plan.steps import Action, Dag, Phase, Step


class KeptCopies(Copies):
    """A controller acts on each as soon as it exists, and what that controller writes stands."""

    def __init__(
        self,
        graph: ClusterGraph,
        target: Mapping[Key, Obj],
        owned: OwnedCopies,
        kept: Sequence[Obj],
    ) -> None:
        """`kept` is what `unstoppable.describe` gave, in its order."""
        self._objects = {Key(*each["key"]): _marked(each["object"], owned) for each in kept}
        fates = Fates(graph, dict.fromkeys(graph.objects, Fate.STAY), {}, {}, frozenset())
        super().__init__(fates, KeyMapping(), target, owned, TargetQuirks())
        # By dependent, which may also be an ordinary copy: each owner, and the reference to it.
        self._references: dict[Key, dict[Key, Obj]] = {}
        for dependent, owner, reference in (row for each in kept for row in each["references"]):
            self._references.setdefault(Key(*dependent), {})[Key(*owner)] = reference

    def steps(self) -> Dag:
        """One after the other: each is whole before the next exists. Then the owners are added."""
        steps = [
            Step(phase, action, TARGET, key)
            for key in self._objects
            for phase, action in ((Phase.COPY, Action.CREATE), (Phase.RESTORE, Action.RESTORE))
            if action is Action.RESTORE or key not in self.target
        ]
        steps += (Step(Phase.COPY, Action.LINK, TARGET, key) for key in self._references)
        return {step: set() for step in steps[:1]} | {b: {a} for a, b in pairwise(steps)}

    def state(self, key: Key) -> CopyState:
        """Whatever else the target has under these names is used as it is, and only gets owners."""
        if key not in self.target:
            return CopyState.MISSING
        is_ours = key in self._objects and self.owned.covers(self.target[key])
        return CopyState.OURS if is_ours else CopyState.FOREIGN

    def wanted(self, key: Key) -> Obj:
        stored = self._objects[key]
        actual = self.target.get(key, stored)
        if stored.get("status") and not actual.get("status"):
            actual = {**actual, "status": stored["status"]}
        uids = {old.get("uid", ""): new["uid"] for old, new in self._owners(key)}
        return meta.with_metadata(
            actual,
            ownerReferences=[*meta.owners(actual), *self.missing_owners(key)],
            managedFields=managers.with_owner_uids(managers.entries(stored), uids),
        )

    def drift(self, key: Key, wanted: Obj) -> list[Difference]:
        found = super().drift(key, wanted)
        return [each for each in found if each.path[:2] == ("metadata", "ownerReferences")]

    def missing_owners(self, key: Key) -> list[Obj]:
        present = (
            {ref.get("uid") for ref in meta.owners(self.target[key])} if key in self.target else ()
        )
        return [new for _, new in self._owners(key) if new["uid"] not in present]

    def _owners(self, key: Key) -> list[tuple[Obj, Obj]]:
        """For each owner that exists: the reference as it was stored, and as it must be now."""
        return [
            (reference, {**reference, "uid": meta.uid(self.target[owner])})
            for owner, reference in self._references.get(key, {}).items()
            if owner in self.target
        ]


def _marked(obj: Obj, owned: OwnedCopies) -> Obj:
    """What an old source keeps of its own has no mark of this standby's yet."""
    if owned.covers(obj):
        return obj
    earlier = marks.copy_mark(obj)
    mark = marks.CopyMark(owned.run, earlier.source_uid if earlier else "")
    entries = [entry for entry in managers.entries(obj) if not managers.is_pivots(entry)]
    return meta.with_metadata(obj, managedFields=[*entries, mark.entry(obj["apiVersion"])])
