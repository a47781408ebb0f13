"""A plan that someone has reviewed, and how a later reading differs from it.

An object is pinned by hashes of its public content, as edited and renamed. A hash of secret
content could be guessed at, so the object's generation or resourceVersion stands in for that.
"""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import orjson

from pivot.graph.fates import Fate
from pivot.objects import marks, masking, meta, paths
from pivot.objects.findings import Check, Finding
from pivot.objects.keys import Key, Obj
from pivot.plan import content
from pivot.plan.copies import CopyState
from pivot.plan.model import Plan
from pivot.providers.rules import Rules

PLAN_STALE = Check(
    "plan-stale",
    "Make a new plan with `pivot plan --out`, and review it.",
    overridable=False,
    about="The fleet differs from the saved plan. An object has joined, left or been created "
    "again, or its spec, labels, annotations, owners or edits have changed. Status does not "
    "count. A plan holds no hash of secret content, so any write to a Secret or ConfigMap "
    "counts, and so does a new modification time of a patch file that edits one.",
)

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_OUTCOMES = {
    Fate.MOVE: "move",
    Fate.COPY: "be copied and kept",
    Fate.DROP: "be removed",
    Fate.STAY: "stay",
}


class Pin(NamedTuple):
    fate: Fate
    uid: str
    # Whether the target has an object of that name that pivot did not create.
    on_target: bool
    # A hash for each part that is not empty: "spec", "labels" and so on.
    parts: Mapping[str, str]
    # Empty for an object without secret content.
    secret_version: str


@dataclass(frozen=True, slots=True)
class Reviewed:
    path: str
    # Each cluster's UID and URL.
    source: tuple[str, str]
    target: tuple[str, str]
    pins: Mapping[Key, Pin]
    # The findings that were overridden: each check's id, and the object.
    overridden: frozenset[tuple[str, Key | None]]
    third: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    # Secret content that this process has seen at its pinned version. From then on the content
    # itself can be compared, so a controller's write to the metadata does not stop a running move.
    _seen: dict[Key, list[tuple[paths.FieldPath, Any]]] = field(default_factory=dict, repr=False)

    def staleness(self, plan: Plan) -> Iterator[Finding]:
        fates = plan.fates
        going = fates.having(Fate.MOVE, Fate.COPY, Fate.DROP)
        for key in sorted({*going, *self.pins}):
            if change := self._change(plan, key):
                yield PLAN_STALE.on(key, change)
        for finding in plan.findings:
            if finding.allowed and (finding.check.id, finding.key) not in self.overridden:
                message = f"the plan did not override {finding.check.id}: {finding.message}"
                yield PLAN_STALE.on(finding.key, message)

    def _change(self, plan: Plan, key: Key) -> str | None:
        fates, was = plan.fates, self.pins.get(key)
        fate = fates.of.get(key)
        if fate is None:
            return "it is in the plan, but it is gone from the source"
        if was is None:
            return f"it would {_OUTCOMES[fate]}, and is not in the plan"
        if fate is not was.fate:
            planned, now_due = _OUTCOMES[was.fate], _OUTCOMES[fate]
            return f"the plan says it will {planned}, but it would now {now_due}: {fates.why(key)}"
        now = pin(plan, key)
        if now.uid != was.uid:
            return "it was deleted and created again"
        if now.on_target != was.on_target:
            when = "now" if now.on_target else "no longer"
            return f"the target {when} has an object of this name"
        names = sorted({*now.parts, *was.parts})
        if changed := [name for name in names if now.parts.get(name) != was.parts.get(name)]:
            edited = plan.copies.mapping.edits
            return f"its {' and '.join(changed)} changed{', or an edit did' if edited else ''}"
        if not was.secret_version:
            return None
        secret = _secrets(_as_sent(plan, key), fates.graph.rules)
        if now.secret_version == was.secret_version:
            self._seen[key] = secret
        elif self._seen.get(key) != secret:
            return "it has been written to, so its secret content may have changed"
        return None


def pin(plan: Plan, key: Key) -> Pin:
    fates, copies = plan.fates, plan.copies
    rules, original = fates.graph.rules, fates.graph.objects[key]
    obj, rule = _as_sent(plan, key), rules.kind(key)
    # Masked values still show which fields there are.
    public = masking.masked(_declared(obj, rules), rule.secret_fields)
    metadata = public.pop("metadata")
    parts = public | {
        "labels": {k: v for k, v in metadata["labels"].items() if k not in rules.controller_labels},
        "annotations": metadata["annotations"],
        "finalizers": sorted(
            name for name in meta.finalizers(obj) if not rules.is_controller_finalizer(name)
        ),
        "owners": [] if rule.gains_owners else sorted(map(list, fates.graph.owners(key))),
        "edited status": _edited_status(obj, original, plan, key),
    }
    return Pin(
        fates.of[key],
        meta.uid(original),
        key in fates.carried and copies.state(copies.mapping.key(key)) is CopyState.FOREIGN,
        {name: _hash(value) for name, value in parts.items() if value not in ({}, [])},
        _secret_version(original, rules) if _secrets(obj, rules) else "",
    )


def edits_write_secrets(plan: Plan) -> bool:
    graph, mapping = plan.fates.graph, plan.copies.mapping

    def values(obj: Obj) -> list[tuple[paths.FieldPath, Any]]:
        return list(masking.secrets(obj, graph.rules.of(obj).secret_fields))

    for key in plan.fates.carried:
        obj = graph.objects[key]
        for edit in mapping.edits_for(obj):
            # An edit that writes the value that is already there could be changed later, too.
            if values(edit.apply(obj)):
                return True
    return False


def _as_sent(plan: Plan, key: Key) -> Obj:
    graph = plan.fates.graph
    obj = graph.rules.without_pause(graph.objects[key])
    return plan.copies.mapping.apply(obj, graph.rules) if key in plan.fates.carried else obj


def _declared(obj: Obj, rules: Rules) -> Obj:
    declared = content.content(meta.without_annotations(obj, [_LAST_APPLIED]), rules)
    declared.pop("status", None)
    return declared


def _edited_status(obj: Obj, original: Obj, plan: Plan, key: Key) -> Any:
    """Status is free to change, but not what edits write into it."""
    mapping, rules = plan.copies.mapping, plan.copies.rules
    if key not in plan.fates.carried or not mapping.edits_for(original):
        return {}
    plain = replace(mapping, edits=()).apply(original, rules)
    written = paths.merge_patch(
        {"status": plain.get("status") or {}}, {"status": obj.get("status") or {}}
    )
    return masking.masked(written, rules.kind(key).secret_fields)


def _secrets(obj: Obj, rules: Rules) -> list[tuple[paths.FieldPath, Any]]:
    return list(masking.secrets(_declared(obj, rules), rules.of(obj).secret_fields))


def _secret_version(obj: Obj, rules: Rules) -> str:
    generation = obj["metadata"].get("generation")
    if generation is None:
        return f"resourceVersion {meta.version(obj)}"
    pause = rules.of(obj).pause
    # pivot's own pause raises the generation where it is in the spec.
    bumped = bool(pause and pause.path[0] != "metadata" and marks.pause_mark(obj))
    return f"generation {generation - bumped}"


def _hash(value: Any) -> str:
    return hashlib.sha256(orjson.dumps(value, option=orjson.OPT_SORT_KEYS)).hexdigest()[:24]
