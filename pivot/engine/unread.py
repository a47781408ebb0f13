"""What a reading could not see, which must never count as absent."""

from collections.abc import Iterator

from pivot.discovery.inventory import Inventory
from pivot.graph.selection import Selection
from pivot.objects.findings import Finding
from pivot.plan import checks
from pivot.providers.rules import Rules
from pivot.wording import joined

_KINDS_NAMED = 8


def review_unread(
    inventory: Inventory, side: str, selection: Selection, rules: Rules
) -> Iterator[Finding]:
    for key in sorted(inventory.unreadable):
        yield checks.CANNOT_READ.on(key, f"the {side} does not let this user read it")
    selected = set(selection.namespaces or [""])
    blind = sorted(
        {
            scope.kind
            for scope in inventory.forbidden
            if scope.namespace in selected or not inventory.resource(scope.kind).namespaced
        }
    )
    for kind in blind:
        if rules.knows(kind) and inventory.resource(kind).namespaced:
            yield checks.CANNOT_READ.on(None, f"the {side} does not let this user list {kind}")
    others = [str(k) for k in blind if not rules.knows(k) or not inventory.resource(k).namespaced]
    others += inventory.catalog.unavailable
    if others:
        yield checks.KINDS_NOT_SEEN.on(
            None, f"could not list {joined(others, _KINDS_NAMED)} on the {side}"
        )
    if not inventory.catalog.labels_known:
        yield checks.KINDS_NOT_SEEN.on(
            None,
            f"could not list the CRDs on the {side}, so their move labels are not seen",
            remedy="Grant list on customresourcedefinitions, or --include those kinds.",
        )
