"""What counts as an object's content: all but what the server, controllers or pivot write."""

import hashlib
from typing import Any

import orjson

from pivot.objects import meta, paths
from pivot.objects.compare import Difference, differences
from pivot.objects.keys import Obj
from pivot.providers.rules import Rules

_NOT_CONTENT = ("apiVersion", "kind", "metadata")
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def content(obj: Obj, rules: Rules, *, as_first_release: bool = False) -> Obj:
    """Everything but finalizers, owners and field managers, which are compared as sets."""
    obj = meta.without_annotations(
        rules.portable(obj), frozenset() if as_first_release else rules.derived_annotations
    )
    for pattern in rules.of(obj).controller_fields:
        for at, _ in reversed(paths.find(obj, pattern)):
            obj = paths.put(obj, at, None)
    of_kind = () if as_first_release else rules.of(obj).controller_conditions
    for list_at, kind in (*rules.controller_conditions, *of_kind):
        obj = with_condition(obj, list_at, kind, None)
    # The API server drops an empty map in some places and adds one in others.
    fields = {
        name: value for name, value in obj.items() if name not in _NOT_CONTENT and value != {}
    }
    return {
        **fields,
        "metadata": {"labels": meta.labels(obj), "annotations": meta.annotations(obj)},
    }


def with_condition(obj: Obj, list_at: str, kind: str, condition: Obj | None) -> Obj:
    """The object with this condition in place of its own of that type. None removes it."""
    own = meta.condition(obj, kind, list_at)
    if own == condition:
        return obj
    listed = paths.get(obj, list_at, [])
    edited = (
        [condition if each is own else each for each in listed] if own else [*listed, condition]
    )
    return _pruned(obj, paths.parse(list_at), list(filter(None, edited)) or None)


def with_conditions_of(actual: Obj, wanted: Obj, rules: Rules) -> Obj:
    """`wanted`, with what the copy's own controller has reported while the copy was paused."""
    for list_at, kind in (*rules.controller_conditions, *rules.of(wanted).controller_conditions):
        if reported := meta.condition(actual, kind, list_at):
            wanted = with_condition(wanted, list_at, kind, reported)
    return wanted


def drift(wanted: Obj, actual: Obj, rules: Rules) -> list[Difference]:
    """How a copy differs from what it should be."""
    found = [
        difference
        for difference in changes(wanted, actual, rules)
        if not (
            difference.wanted is None
            and difference.path[:2] == ("metadata", "labels")
            and difference.path[2] in rules.controller_labels
        )
    ]
    want, have = meta.finalizers(wanted), meta.finalizers(actual)
    if want != have and (
        set(want) - set(have)
        or not all(rules.is_controller_finalizer(name) for name in set(have) - set(want))
    ):
        found.append(Difference(("metadata", "finalizers"), want, have))
    owners, present = _owners(wanted), _owners(actual)
    if owners != present and not (rules.of(wanted).gains_owners and owners < present):
        names = [sorted(f"{kind}/{name}" for kind, name, *_ in refs) for refs in (owners, present)]
        found.append(Difference(("metadata", "ownerReferences"), *names))
    pause = rules.of(wanted).pause
    if pause and not pause.is_paused(actual):
        found.append(Difference(pause.path, pause.value, paths.get(actual, pause.path, False)))
    return found


def foreign_differences(wanted: Obj, actual: Obj, rules: Rules) -> list[Difference]:
    """How someone else's object differs. Its status, and labels of its own, are its own affair."""
    return [
        difference
        for difference in changes(wanted, actual, rules)
        if difference.path[0] != "status"
        and not (
            difference.path[0] == "metadata"
            and (
                difference.wanted is None
                or difference.path[2] in (LAST_APPLIED, *rules.controller_labels)
            )
        )
    ]


def changes(before: Obj, after: Obj, rules: Rules) -> list[Difference]:
    if _raw_content(before) == _raw_content(after):
        return []
    return list(differences(content(before, rules), content(after, rules)))


def reverted(obj: Obj, made: list[Difference]) -> Obj:
    """The object without those of the changes that it still has."""
    for change in reversed(made):
        if paths.get(obj, change.path) == change.actual:
            obj = paths.put(obj, change.path, change.wanted)
    return obj


def secret_content(obj: Obj, rules: Rules) -> dict[paths.FieldPath, Any]:
    patterns = rules.of(obj).secret_fields
    if patterns:
        patterns += (f"metadata.annotations[{LAST_APPLIED}]",)
    return {at: value for pattern in patterns for at, value in paths.find(obj, pattern)}


def digest(obj: Obj, rules: Rules, *, as_first_release: bool = False) -> str:
    """Covers all content but `secret_content`: the hash of a password can be guessed at."""
    public = obj
    for at in reversed(secret_content(obj, rules)):
        public = paths.put(public, at, None)
    fields = content(public, rules, as_first_release=as_first_release)
    labels = {k: v for k, v in meta.labels(obj).items() if k not in rules.controller_labels}
    fields = paths.put(fields, ("metadata", "labels"), labels)
    return hashlib.sha256(orjson.dumps(fields, option=orjson.OPT_SORT_KEYS)).hexdigest()[:32]


def has_digest(obj: Obj, journalled: str, rules: Rules) -> bool:
    """The first release's digest covers derived annotations, and a kind's own conditions."""
    return any(digest(obj, rules, as_first_release=each) == journalled for each in (False, True))


def _raw_content(obj: Obj) -> Obj:
    """All that `content` depends on, and far quicker to make."""
    return {**obj, "metadata": (meta.labels(obj), meta.annotations(obj))}


def _owners(obj: Obj) -> set[tuple[Any, ...]]:
    return {
        (
            ref.get("kind"),
            ref.get("name"),
            ref.get("uid"),
            bool(ref.get("controller")),
            bool(ref.get("blockOwnerDeletion")),
        )
        for ref in meta.owners(obj)
    }


def _pruned(obj: Obj, at: tuple[str, ...], value: Any) -> Obj:
    """Set a field, and remove the maps above it that this leaves empty."""
    obj = paths.put(obj, at, value)
    while (at := at[:-1]) and paths.get(obj, at) == {}:
        obj = paths.put(obj, at, None)
    return obj
