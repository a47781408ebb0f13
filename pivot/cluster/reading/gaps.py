"""What an inventory lacks because a list failed, and whether the fleet could be in it."""

from collections.abc import Iterable, Set
from dataclasses import dataclass

from pivot.cluster.reading.inventory import Gap, Inventory
from pivot.cluster.reading.listing import UnreadError
from pivot.cluster.reading.sources import Scope
from pivot.objects.keys import GroupKind
from pivot.providers.rules import Rules
from pivot.wording import joined

KINDS_NAMED = 8


def is_own_kind(inventory: Inventory, rules: Rules, kind: GroupKind) -> bool:
    """Whether the fleet must be taken to have objects of this kind.

    A cluster-scoped class or identity is read by name, so rights in one namespace are enough.
    """
    return rules.knows(kind) and (
        inventory.resource(kind).namespaced or rules.kind(kind).anchor is not None
    )


def own_unavailable(inventory: Inventory, rules: Rules) -> list[str]:
    """The API versions of the fleet's own groups that discovery could not describe."""
    groups = {kind.group for provider in rules.providers for kind in provider.kinds}
    return [
        version
        for version in inventory.catalog.unavailable
        if (group := version.rpartition("/")[0]) in groups or rules.knows(GroupKind(group, ""))
    ]


def require_seen(
    inventory: Inventory,
    rules: Rules,
    cluster: str,
    scopes: Iterable[Scope],
    of_kinds: Set[GroupKind] | None = None,
) -> None:
    """Raises if part of the fleet may hide in these scopes, which have just been scanned.

    `of_kinds` is for a caller who knows which kinds its fleet has.
    """
    kinds = {scope.kind for scope in scopes if scope in inventory.unlisted}
    if of_kinds is None:
        kinds = {kind for kind in kinds if is_own_kind(inventory, rules, kind)}
        missing = own_unavailable(inventory, rules)
    else:
        kinds &= of_kinds
        missing = sorted(str(kind) for kind in of_kinds if inventory.catalog.hides(kind))
    if names := [*map(str, sorted(kinds)), *missing]:
        raise UnreadError(
            f"Could not list {joined(names, KINDS_NAMED)} on the {cluster}, "
            "so pivot may be missing part of the fleet.",
            "Grant get and list on these kinds, or repair what serves them. "
            "Then run the command again.",
        )


@dataclass(frozen=True, slots=True)
class UnseenDependents:
    """The kinds, by name, in which an object may have dependents that no list has shown."""

    # This user may not list these. The garbage collector may, so it can orphan them.
    forbidden: tuple[str, ...]
    # The garbage collector may not see these either, and would take them once it does.
    failing: tuple[str, ...]


def unseen_dependents(inventory: Inventory, namespace: str) -> UnseenDependents:
    """For an owner in this namespace, or with "" for a cluster-scoped one."""
    catalog = inventory.catalog
    gaps: Iterable[tuple[GroupKind, Gap | None]]
    if namespace and inventory.unlisted:
        kinds = (kind for kind, served in catalog.kinds.items() if served.preferred.namespaced)
        gaps = ((kind, inventory.gap_in(Scope(kind, namespace))) for kind in kinds)
    else:
        gaps = ((scope.kind, gap) for scope, gap in inventory.unlisted.items())
    forbidden: set[str] = set()
    failing: set[str] = set()
    for kind, gap in gaps:
        if gap and catalog.kinds[kind].collected:
            # An aggregated server decides for itself whom it lets in.
            by_rights = gap.for_lack_of_rights and not catalog.kinds[kind].aggregated
            (forbidden if by_rights else failing).add(str(kind))
    # Metrics are computed, not stored, and their servers are often down.
    failing |= {each for each in catalog.unavailable if "metrics.k8s.io/" not in each}
    return UnseenDependents(tuple(sorted(forbidden)), tuple(sorted(failing)))
