"""What changed between two snapshots, with secret content masked."""

from collections.abc import Iterator

from pivot.objects import masking, meta
from pivot.objects.compare import differences
from pivot.objects.keys import Obj, key_of
from pivot.providers.rules import Rules
from pivot.snapshots.model import Snapshot


def changes(old: Snapshot, new: Snapshot, rules: Rules) -> Iterator[Obj]:
    before, after = ({key_of(obj): obj for obj in each.objects} for each in (old, new))
    for key in sorted(before.keys() | after.keys()):
        fields = []
        if key not in before or key not in after:
            change = "added" if key in after else "removed"
        else:
            listed = rules.kind(key).secret_fields
            found = differences(_content(before[key]), _content(after[key]))
            fields = [masking.describe(each, listed, ("was", "now")) for each in found]
            if not fields:
                continue
            change = "changed"
        yield {"object": key.to_json(), "change": change, "fields": fields}


def _content(obj: Obj) -> Obj:
    """Without what moves with every write."""
    return meta.with_metadata(obj, resourceVersion=None, managedFields=None, generation=None)
