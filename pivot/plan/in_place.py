"""What a snapshot has and a live cluster lacks, as copies that touch nothing else."""

from collections.abc import Iterator, Set
from dataclasses import replace

from pivot.graph.fates import Fate
from pivot.objects import marks, meta, paths
from pivot.objects.findings import Finding
from pivot.objects.keys import Key, Obj
from pivot.plan import checks, standby
from pivot.plan.baselines import editable_fields
from pivot.plan.copies import Copies, OwnedCopies, TargetQuirks
from pivot.plan.model import Plan
from pivot.plan.versions import Versions
from pivot.providers.model import Control


class InPlaceCopies(Copies):
    """Whatever the cluster has is used as it is. Each new object is paused by itself."""

    def wanted(self, key: Key) -> Obj:
        obj = super().wanted(key)
        pause = self.rules.pause_alone(obj)
        return pause.applied(obj, self.owned.run) if pause else obj

    def missing_owners(self, key: Key) -> list[Obj]:
        return []


def narrowed(plan: Plan, chosen: Set[Key]) -> tuple[Plan, set[Key]]:
    """The plan for these of the snapshot's objects, and by the cluster's key those to write."""
    copies, fates = plan.copies, plan.fates
    keys = {
        key
        for key, source in copies.sources.items()
        if source in chosen and (key not in copies.target or _is_unfinished(copies, key))
    }
    left = {s for key, s in copies.sources.items() if key not in keys and key not in copies.target}
    finished = {meta.uid(obj) for key, obj in copies.target.items() if key not in keys}
    owned = replace(OwnedCopies.of(marks.RESTORING), released=frozenset(finished))
    fates = replace(fates, of=fates.of | dict.fromkeys(left, Fate.STAY))
    assert plan.target_catalog is not None
    versions = Versions(fates.graph.catalog, plan.target_catalog)
    ours = InPlaceCopies(
        fates, copies.mapping, copies.target, owned, TargetQuirks(), versions=versions
    )
    needed = {
        name: new
        for name, new in plan.new_namespaces.items()
        if name in {k.namespace for k in keys}
    }
    return replace(plan, fates=fates, copies=ours, new_namespaces=needed, findings=[]), keys


def _is_unfinished(copies: Copies, key: Key) -> bool:
    """Whether a restore that was killed may have left it without its status or its managers."""
    actual, mark = copies.target[key], marks.copy_mark(copies.target[key])
    if mark != marks.CopyMark(marks.RESTORING, meta.uid(copies.original(key))):
        return False
    if marks.paused_by(actual) == marks.RESTORING:
        return True
    if copies.rules.pause_alone(actual):
        return False
    # No mark says so of what has no pause. Writing it again must then undo nobody's work.
    wanted = copies.wanted(key)
    return _is_same(copies, key) and (
        bool(wanted.get("status") and not actual.get("status"))
        or len(meta.owners(actual)) < len(copies.owners_to_come(key))
        or (wanted.get("status") == actual.get("status") and copies.managers_drifted(key, wanted))
    )


def _is_same(copies: Copies, key: Key) -> bool:
    """Whether the cluster's object is as the snapshot has it, in all that a person could edit."""
    pair = copies.wanted(key), copies.target[key]
    wanted, actual = (editable_fields(each, copies.rules) for each in pair)
    return wanted == actual


def answers(plan: Plan, keys: Set[Key]) -> dict[Key, Key]:
    """For each claim among the keys, its answer. If that is restored first, it gets no other."""
    copies = plan.copies
    return {
        key: copies.mapping.key(link.to)
        for key in keys
        if (answer := copies.rules.kind(key).answer)
        for link in answer.links(copies.original(key))
    }


def review(plan: Plan, keys: Set[Key], overwritten: Set[Key]) -> Iterator[Finding]:
    copies, rules = plan.copies, plan.copies.rules
    graph, there = plan.fates.graph, copies.mapping.key

    def is_held(anchor: Key) -> bool:
        live = copies.target.get(there(anchor))
        return there(anchor) in keys or (live is not None and marks.is_restored(live))

    # An answer that the cluster has again may be another claim's by now.
    answered = {
        each
        for claim, answer in answers(plan, keys).items()
        if answer in keys or (answer in copies.sources and _is_same(copies, answer))
        for each in (claim, answer)
    }
    for key in sorted(keys | overwritten):
        source, obj = copies.sources[key], copies.original(key)
        anchors, control = plan.fates.anchors.get(source, frozenset()), rules.control(obj)
        is_stopped = control is Control.INERT or (
            control is not Control.UNSTOPPABLE
            and (rules.pause_alone(obj) or (anchors and all(map(is_held, anchors))))
        )
        if not (is_stopped or key in answered):
            message = "nothing pauses it, so its controller would act on it at once"
            yield standby.CANNOT_PAUSE.on(source, message)
        for owner in graph.owners(source):
            if (live := copies.target.get(there(owner))) and meta.terminating(live):
                message = f"its owner {there(owner)} is being deleted, and would take it along"
                yield checks.OBJECT_TERMINATING.on(source, message, remedy=WAIT_UNTIL_GONE)


WAIT_UNTIL_GONE = "Wait until it is gone and restore it too, or name others with --only."


def overwritten(copies: Copies, key: Key, actual: Obj) -> Obj:
    """It keeps its status, owners and finalizers, which say what is true of it now."""
    rules = copies.rules
    present, wanted = (editable_fields(each, rules) for each in (actual, copies.wanted(key)))
    if present == wanted:
        return actual
    for at in present.keys() | wanted.keys():
        if present.get(at) != wanted.get(at):
            actual = paths.put(actual, at, wanted.get(at))
    pause = rules.pause_alone(actual)
    return pause.applied(actual, marks.RESTORED) if pause else actual


def held_back(obj: Obj) -> Obj:
    """For an object that is whole now, so that `release` may free it."""
    mark = marks.pause_mark(obj)
    if mark is None or mark.run != marks.RESTORING:
        return obj
    at = ("metadata", "annotations", marks.PAUSE)
    return paths.put(obj, at, replace(mark, run=marks.RESTORED).encode())
