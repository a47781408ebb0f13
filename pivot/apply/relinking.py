"""Points what stays on the target at the copies.

A translation's edits come before the commit, and a rollback takes them back. Labels that hold a
UID are corrected after it.
"""

from collections.abc import Callable, Iterable

from pivot.api.failures import FindingsError
from pivot.apply.walker import Walker
from pivot.cluster.live import LiveCluster
from pivot.cluster.reading.sources import Scope
from pivot.cluster.reading.survey import scopes_in
from pivot.graph.model import TARGET
from pivot.objects import meta, paths
from pivot.objects.keys import Key, Obj, key_of
from pivot.plan import checks, relinks
from pivot.plan.copies import Copies
from pivot.plan.model import Plan
from pivot.plan.steps import Action, Phase, unordered
from pivot.providers.rules import Rules
from pivot.providers.translation import Translation
from pivot.state.records import Record

_Change = Callable[[Obj], Obj]


async def to_relink(target: LiveCluster, plan: Plan) -> list[Key]:
    """For a plan: the objects that `relink` will edit."""
    copies, mapping = plan.copies, plan.copies.mapping
    if mapping.translation is None:
        return []
    within = plan.target_namespaces if mapping.in_place else ()
    objects = (await _read(target, copies.rules, mapping.translation, within)).inventory.objects
    return sorted(key for key, obj in objects.items() if relinks.concerns(obj, copies))


async def relink(target: LiveCluster, record: Record, copies: Copies, walker: Walker) -> None:
    """The last writes before the commit."""

    def change(obj: Obj) -> Obj:
        return relinks.relinked(obj, copies)

    await _edit_all(target, copies.rules, record, walker, (Phase.COMMIT, Action.RELINK), change)


async def unmark(target: LiveCluster, rules: Rules, record: Record, walker: Walker) -> None:
    """After the commit there is no going back, so the earlier values are not needed."""
    change = _if_marked(record, relinks.unmarked)
    await _edit_all(target, rules, record, walker, (Phase.UNPAUSE, Action.UNMARK), change)


async def roll_back(target: LiveCluster, rules: Rules, record: Record, walker: Walker) -> None:
    change = _if_marked(record, relinks.rolled_back)
    await _edit_all(target, rules, record, walker, (Phase.ROLLBACK, Action.RELINK), change)


async def to_relabel(target: LiveCluster, plan: Plan) -> list[Key]:
    """For a plan: the objects that `relabel` will edit."""
    graph = plan.fates.graph
    carried = filter(plan.fates.carried.__contains__, graph.where(lambda rule: rule.uid_label))
    labels = relinks.uid_labels(map(graph.objects.__getitem__, carried), graph.rules)
    objects = (await _fetched(target, labels)).inventory.objects
    return sorted(key for key, obj in objects.items() if labels[key][0] in meta.labels(obj))


async def relabel(target: LiveCluster, rules: Rules, copies: Iterable[Obj], walker: Walker) -> None:
    """Gives each label that holds an original's UID that of its copy."""
    labels = relinks.uid_labels(copies, rules)
    cluster = await _fetched(target, labels)

    def change(obj: Obj) -> Obj:
        label, uid = labels[key_of(obj)]
        is_there = label in meta.labels(obj)
        return paths.put(obj, ("metadata", "labels", label), uid) if is_there else obj

    keys = (key for key, obj in cluster.inventory.objects.items() if change(obj) != obj)
    dag = unordered(Phase.UNPAUSE, Action.RELINK, TARGET, keys)
    failed = await walker.run(dag, lambda each: cluster.edit(each.key, change), persist=True)
    for key in sorted(cluster.inventory.unreadable):
        message = "the target does not let this user read it"
        failed.append(checks.STEP_FAILED.on(key, message))
    if failed:
        raise FindingsError("Some labels on the target still hold the UIDs of originals.", failed)


async def _fetched(target: LiveCluster, keys: Iterable[Key]) -> LiveCluster:
    cluster = target.with_own_inventory(target.name)
    await cluster.inventory.fetch(keys)
    return cluster


def _if_marked(record: Record, change: _Change) -> _Change:
    return lambda obj: change(obj) if relinks.marked_by(obj) == record.id else obj


async def _edit_all(
    target: LiveCluster,
    rules: Rules,
    record: Record,
    walker: Walker,
    step: tuple[Phase, Action],
    change: _Change,
) -> None:
    translation = rules.translations.get(record.request.get("translate", ""))
    if translation is None:
        return
    within = record.namespaces.get(TARGET, []) if record.source.same_as(record.target) else []
    cluster = await _read(target, rules, translation, within)
    if blind := sorted(_linking_back(translation) & cluster.inventory.unlisted.keys()):
        message = f"the target does not let this user list {blind[0].kind}"
        failed = [checks.CANNOT_READ.on(None, message)]
    else:
        keys = (key for key, obj in cluster.inventory.objects.items() if change(obj) != obj)
        dag = unordered(*step, TARGET, keys)
        failed = await walker.run(dag, lambda each: cluster.edit(each.key, change))
    if failed:
        raise FindingsError("The translation cannot be completed.", failed)


async def _read(
    target: LiveCluster, rules: Rules, translation: Translation, namespaces: Iterable[str]
) -> LiveCluster:
    """A reading of its own, so that none of this is taken for part of the fleet."""
    cluster, names = target.with_own_inventory(target.name), list(namespaces)
    scopes = scopes_in(cluster.catalog, filter(None, names)) if names else set()
    whole = {kind for kind in cluster.catalog.kinds if rules.kind(kind).needs_content}
    await cluster.inventory.scan(_linking_back(translation) | scopes, whole=whole)
    return cluster


def _linking_back(translation: Translation) -> set[Scope]:
    return {Scope(link.on, "") for link in translation.backlinks}
