"""Narrows a reading to one wave, so that its freeze does not pay for the Clusters that wait."""

from collections.abc import Iterable, Set
from itertools import accumulate

from pivot import tasks
from pivot.cluster.reading.inventory import Inventory
from pivot.cluster.reading.sources import Scope
from pivot.objects import meta
from pivot.objects.keys import Key
from pivot.objects.selectors import Operator, Requirement, Selector
from pivot.providers.rules import Rules

# Characters of label values in one URL. Proxies commonly refuse a request line of 8 kB.
_LONGEST_SELECTOR = 4000


async def scan_around(
    inventory: Inventory, rules: Rules, scopes: Iterable[Scope], ours: Set[Key]
) -> None:
    """Shows every change to `ours`, and every newcomer that is not labelled as another's.

    What is known of other Clusters and namespaces is as their watches have it, or else as the
    last reading saw it.
    """
    inventory.catch_up(but=ours)
    namespaces = {key.namespace for key in ours} - {""}
    narrowed: set[Scope] = set()
    for scope in scopes:
        kind = scope.kind
        if rules.kind(kind).everywhere or not inventory.resource(kind).namespaced:
            narrowed.add(scope)
        elif scope.namespace:
            narrowed |= {scope} if scope.namespace in namespaces else set()
        else:
            narrowed |= {Scope(kind, name) for name in namespaces}
    known = ours & inventory.objects.keys()
    await inventory.scan(
        narrowed, only=_not_the_others(inventory, rules, known, namespaces), rules=rules
    )
    # A list does not say whether an object was deleted or only relabelled.
    await inventory.fetch(known - inventory.objects.keys())


async def scan_watched(
    inventory: Inventory, rules: Rules, scopes: Set[Scope], ours: Set[Key] | None
) -> None:
    """Shows all that is in these scopes. Given `ours`, a watch may stand in for the part of a list
    that is labelled as another Cluster's."""
    watched = set(filter(inventory.is_watched, scopes)) if ours else set()

    async def around_ours() -> None:
        if ours and watched:
            await scan_around(inventory, rules, watched, ours)

    await tasks.both(around_ours, lambda: inventory.scan(scopes - watched, rules=rules))


async def scan_only(inventory: Inventory, rules: Rules, scopes: Set[Scope], ours: Set[Key]) -> bool:
    """Shows every change to `ours`, and leaves unlabelled newcomers to the watches. That spares a
    list of what no label divides, such as HardwareData. False if it cannot, and has read nothing.
    """
    if not (ours <= inventory.objects.keys() and all(map(inventory.is_watched, scopes))):
        return False
    labels = {key: meta.labels(inventory.objects[key]) for key in ours}
    label = min(rules.cluster_labels)
    names = sorted({name for each in labels.values() if (name := each.get(label))})
    if not names or len("%2C".join(names)) >= _LONGEST_SELECTOR:
        return False
    labelled = {key for key in ours if labels[key].get(label)}
    only = Selector((Requirement(label, Operator.IN, tuple(names)),))
    inventory.catch_up(but=ours)
    await tasks.both(
        lambda: inventory.scan(set(map(inventory.scope_of, labelled)), only=only, rules=rules),
        lambda: inventory.refresh(ours - labelled),
    )
    await inventory.fetch(labelled - inventory.objects.keys())
    return True


def _not_the_others(
    inventory: Inventory, rules: Rules, ours: Set[Key], namespaces: Set[str]
) -> Selector:
    nearby = [obj for key, obj in inventory.objects.items() if key.namespace in namespaces]
    requirements = []
    for label in sorted(rules.cluster_labels):
        used = {meta.labels(inventory.objects[key]).get(label) for key in ours}
        names = {name for obj in nearby if (name := meta.labels(obj).get(label))}
        others = sorted((names | inventory.aside.values_of(label)) - used)
        lengths = accumulate(len(name) + len("%2C") for name in others)
        fit = [name for name, end in zip(others, lengths, strict=True) if end < _LONGEST_SELECTOR]
        if fit:
            requirements.append(Requirement(label, Operator.NOT_IN, tuple(fit)))
    return Selector(tuple(requirements))
