"""What an object of an undescribed kind names, and pivot does not take along.

An unknown kind may have a controller that would act in both clusters, so a person decides.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from pivot.graph.fates import Fate, Fates
from pivot.objects import paths
from pivot.objects.findings import Finding
from pivot.objects.keys import CONFIG_MAP, SECRET, Key
from pivot.plan import checks
from pivot.providers import conventions
from pivot.providers.conventions import Mention

# What stays, by namespace and name.
_Staying = Mapping[tuple[str, str], list[Key]]


def review_unfollowed(fates: Fates) -> Iterator[Finding]:
    graph = fates.graph
    kinds = [kind for kind in graph.by_kind if graph.rules.is_undescribed(kind)]
    keys = [key for kind in kinds for key in graph.by_kind[kind] if key in fates.carried]
    staying: dict[tuple[str, str], list[Key]] = defaultdict(list)
    for key in fates.having(Fate.STAY) if keys else ():
        if _could_be_fleet(fates, key):
            staying[key.namespace, key.name].append(key)
    for key in keys:
        yield from _review(fates, key, staying)


def _review(fates: Fates, key: Key, staying: _Staying) -> Iterator[Finding]:
    graph = fates.graph
    obj = graph.objects[key]
    # An edge has its own finding.
    followed = {edge.via for edge in graph.edges_from(key)}
    sought = {link.via for link in graph.unresolved.get(key, ())}
    guessed = (
        {} if graph.rules.knows(key.group_kind) else {x.via: x for x in conventions.links(obj)}
    )
    for mention in conventions.mentions(obj):
        if (via := paths.show(mention.at)) in followed:
            continue
        if link := mention.typed(obj) or guessed.get(via):
            other = graph.resolve(link.to)
            if fates.of.get(other) is Fate.STAY and _could_be_fleet(fates, other):
                message = f"Its {via} names {other}, which would stay on the source."
                yield checks.REFERENCE_STAYS.on(key, message, remedy=_remedy(other))
            elif fates.of.get(other) is Fate.STAY or (
                other not in fates.of
                and other.namespace != key.namespace
                and other.group_kind in graph.catalog.kinds
                and via not in sought
            ):
                message = f"Its {via} names {other}, which pivot does not take along."
                yield checks.REFERENCE_MAY_STAY.on(key, message)
        else:
            for other in _namesakes(key, mention, staying):
                message = f"Its {via} may name {other}, which stays on the source."
                yield checks.REFERENCE_MAY_STAY.on(key, message)


def _namesakes(key: Key, mention: Mention, staying: _Staying) -> list[Key]:
    if (stem := mention.stem) is None:
        return []
    fields = mention.value if isinstance(mention.value, dict) else {"name": mention.value}
    namespace, _, name = fields["name"].rpartition("/")
    namespaces = {str(fields.get("namespace") or namespace or key.namespace), ""}
    found = sorted(other for each in namespaces for other in staying.get((each, name), ()))
    fitting = [other for other in found if stem and other.kind.lower().endswith(stem)]
    # Most fields that end in Name hold the name of something in a cloud.
    return fitting or ([] if mention.field.endswith(("Name", "Names")) else found)


def _could_be_fleet(fates: Fates, key: Key) -> bool:
    served = fates.graph.catalog.kinds.get(key.group_kind)
    return key.group_kind in (SECRET, CONFIG_MAP) or bool(served and served.custom)


def _remedy(other: Key) -> str:
    return (
        f"Add --include {other.kind}/{other.name}, or describe the reference in a provider file. "
        "If the target has its own, add --allow reference-stays."
    )
