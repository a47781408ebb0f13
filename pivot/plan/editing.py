"""What edits and renames do to an object, in words that are safe to show."""

import re
from collections.abc import Iterator
from dataclasses import replace

from pivot.graph.mapping import KeyMapping
from pivot.objects import masking, paths
from pivot.objects.compare import differences
from pivot.objects.keys import Obj
from pivot.providers.rules import Rules

_NAMESPACE_FIELD = re.compile(r"namespaces?$", re.IGNORECASE)
_SERVER_METADATA = ("managedFields", "ownerReferences", "namespace", "name")


def edits_made(obj: Obj, mapping: KeyMapping, rules: Rules) -> list[Obj]:
    """For each edit that matches, where it was declared and which fields it changes."""
    if not mapping.edits:
        return []
    made, obj, listed = [], rules.without_pause(obj), rules.of(obj).secret_fields
    for edit in mapping.edits_for(obj):
        before, obj = obj, edit.apply(obj)
        changes = [
            masking.describe(d, listed, ("was", "becomes")) for d in differences(before, obj)
        ]
        made.append({"origin": edit.origin, "changes": changes})
    return made


def leftover_namespaces(obj: Obj, mapping: KeyMapping, rules: Rules) -> Iterator[tuple[str, str]]:
    """Fields that seem to name a renamed namespace, though no provider's table lists them."""
    edited = rules.without_pause(obj)
    for edit in mapping.edits_for(edited):
        edited = edit.apply(edited)
    renamed = replace(mapping, edits=()).apply(edited, rules)
    for at, value in paths.leaves({**edited, "metadata": _own_metadata(edited)}):
        if not isinstance(value, str):
            continue
        old, slash, _ = value.partition("/")
        if old not in mapping.namespaces or paths.get(renamed, at) != value:
            continue
        field = next(part for part in reversed(at) if isinstance(part, str))
        if (slash or _NAMESPACE_FIELD.search(field)) and not masking.is_secret(
            at, value, rules.of(obj).secret_fields
        ):
            yield paths.show(at), old


def _own_metadata(obj: Obj) -> Obj:
    return {name: value for name, value in obj["metadata"].items() if name not in _SERVER_METADATA}
