"""How two states of a fleet differ, with secret content masked.

Each copy has identifiers of its own, so what a handover alone would change is no difference.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from pivot.objects import marks, masking, meta, paths
from pivot.objects.compare import differences
from pivot.objects.keys import Key, Obj
from pivot.plan import content
from pivot.plan.exemptions import unexempted
from pivot.providers.rules import Rules

Objects = Mapping[Key, Obj]


def changes(old: Objects, new: Objects, rules: Rules) -> Iterator[Obj]:
    uids = {meta.uid(obj): key for each in (old, new) for key, obj in each.items()}
    # What a standby keeps as data still names its original's UID.
    uids |= {
        m.source_uid: k for each in (old, new) for k, o in each.items() if (m := marks.copy_mark(o))
    }
    uids.pop("", None)
    for key in sorted(old.keys() | new.keys()):
        fields = []
        if key not in old or key not in new:
            change = "added" if key in new else "removed"
        else:
            before, after = (_comparable(each[key], uids, rules) for each in (old, new))
            listed = rules.kind(key).secret_fields
            fields = [
                masking.describe(d, listed, ("was", "now")) for d in differences(before, after)
            ]
            if not fields:
                continue
            change = "changed"
        yield {"object": key.to_json(), "change": change, "fields": fields}


def _comparable(obj: Obj, uids: Mapping[str, Key], rules: Rules) -> Obj:
    fields = content.content(unexempted(obj), rules)
    for stored in rules.of(obj).stored_versions:
        if paths.get(fields, stored.path):
            fields = paths.put(fields, paths.parse(stored.path), None)
    finalizers = (name for name in meta.finalizers(obj) if not rules.is_controller_finalizer(name))
    metadata = {
        **fields["metadata"],
        "finalizers": sorted(finalizers) or None,
        "ownerReferences": sorted(f"{ref['kind']}/{ref['name']}" for ref in meta.owners(obj))
        or None,
        "deletionTimestamp": obj["metadata"].get("deletionTimestamp"),
    }
    return {**_without_identifiers(fields, uids), "metadata": _without_identifiers(metadata, uids)}


def _without_identifiers(value: Any, uids: Mapping[str, Key]) -> Any:
    if isinstance(value, dict):
        return {
            name: _without_identifiers(item, uids)
            for name, item in value.items()
            if name != "observedGeneration"
        }
    if isinstance(value, list):
        return [_without_identifiers(item, uids) for item in value]
    return f"the UID of {uids[value]}" if isinstance(value, str) and value in uids else value
