"""Edits on an old source that its standby never got, and that the way back would destroy."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pivot.objects import managers, masking, meta, paths
from pivot.objects.compare import Difference
from pivot.objects.findings import Check, Finding
from pivot.objects.keys import Key, Obj
from pivot.plan.baselines import Baseline, Baselines, editable_fields
from pivot.plan.copies import Copies
from pivot.providers.rules import Rules
from pivot.wording import shortened

DIVERGED = Check(
    "diverged",
    "Compare the two with `pivot diff`, and say which wins with `pivot resolve`.",
    about="The target is an old source, and the run would destroy an edit that its standby never "
    "got. Status, finalizers, owners and what only controllers wrote are no edit, and a "
    "list counts as one field. After a failover by the first release, every field that "
    "differs counts.",
)

_MOST_DETAILS = 20
_SIDES = ("manager", "old source")


class Divergence(NamedTuple):
    # On the old source, which is now the target.
    key: Key
    # None if the manager has no such object, so that it would be pruned.
    original: Key | None
    # `wanted` is the manager's value, and `actual` the old source's.
    fields: list[Difference]
    # False if nothing is on record of the last copy, so that either side may have made the edit.
    is_certain: bool

    def finding(self, rules: Rules, remedy: str | None = None) -> Finding:
        listed = rules.kind(self.key).secret_fields
        details = [masking.describe(each, listed, _SIDES) for each in self.fields]
        effect = "overwritten" if self.original else "deleted, since the manager lacks it"
        cause = "it was edited on the old source after the standby's last copy of it"
        if not self.is_certain:
            cause = "it differs, and pivot has no record that could tell which side has changed"
        return DIVERGED.on(
            self.original or self.key,
            f"{cause}. The old source's would be {effect}",
            *shortened(details, _MOST_DETAILS),
            remedy=remedy,
        )


def find(copies: Copies, keys: Iterable[Key], baselines: Baselines) -> Iterator[Divergence]:
    """`keys` are objects that the target once managed, and that no sync has written since."""
    rules = copies.rules
    for key in sorted(keys):
        if key in copies.spared:
            continue
        actual = copies.target[key]
        wanted = copies.wanted(key) if key in copies.sources else None
        baseline = baselines.get(meta.uid(actual))
        if fields := list(_edits(actual, wanted, baseline, rules)):
            yield Divergence(key, copies.sources.get(key), fields, bool(baselines))


def _edits(
    actual: Obj, wanted: Obj | None, baseline: Baseline | None, rules: Rules
) -> Iterator[Difference]:
    ours = editable_fields(actual, rules)
    theirs = editable_fields(wanted, rules) if wanted else {}
    for at in sorted(ours.keys() | theirs.keys()):
        value = ours.get(at)
        if value == theirs.get(at) or (baseline and baseline.has(at, value)):
            continue
        # Nobody owns a field that is gone, so it counts as whose it is on the other side.
        if not _is_of_controllers(actual if at in ours else wanted or actual, at, rules):
            yield Difference(at, theirs.get(at), value)


def _is_of_controllers(obj: Obj, at: paths.FieldPath, rules: Rules) -> bool:
    # Any operator may call itself `manager`, such as one that rotates passwords.
    is_made_by_one = any(owner.get("controller") for owner in meta.owners(obj))
    if "/" not in obj["apiVersion"] and not is_made_by_one:
        return False
    writers = managers.writers_of(managers.entries(obj), at)
    return bool(writers) and all(map(rules.is_controller, writers))
