"""Points what stays on the target at the translated copies, and back again in a rollback."""

from collections.abc import Callable

from pivot import tasks
from pivot.api.failures import FindingsError
from pivot.cluster.live import LiveCluster
from pivot.cluster.reading.inventory import Scope
from pivot.cluster.reading.survey import scopes_in
from pivot.graph.model import TARGET
from pivot.objects.keys import Obj
from pivot.plan import checks, relinks
from pivot.plan.copies import Copies
from pivot.providers.rules import Rules
from pivot.state.records import Record


async def relink(target: LiveCluster, record: Record, copies: Copies) -> None:
    """The last writes before the commit."""
    await _edit_all(target, copies.rules, record, lambda obj: relinks.relinked(obj, copies))


async def settle(target: LiveCluster, rules: Rules, record: Record) -> None:
    """After the commit there is nothing to undo any more."""
    await _edit_all(target, rules, record, _if_marked(record, relinks.unmarked))


async def undo(target: LiveCluster, rules: Rules, record: Record) -> None:
    await _edit_all(target, rules, record, _if_marked(record, relinks.undone))


def _if_marked(record: Record, change: Callable[[Obj], Obj]) -> Callable[[Obj], Obj]:
    return lambda obj: change(obj) if relinks.marked_by(obj) == record.id else obj


async def _edit_all(
    target: LiveCluster, rules: Rules, record: Record, change: Callable[[Obj], Obj]
) -> None:
    translation = rules.translations.get(record.request.get("translate", ""))
    if translation is None:
        return
    # A reading of its own, so that none of this is taken for part of the fleet.
    cluster = target.with_own_inventory(target.name)
    inventory = cluster.inventory
    named = {Scope(link.on, "") for link in translation.backlinks}
    within = record.namespaces.get(TARGET, []) if record.source.same_as(record.target) else []
    scopes = scopes_in(cluster.catalog, filter(None, within)) if within else set()
    whole = {kind for kind in cluster.catalog.kinds if rules.kind(kind).needs_content}
    await inventory.scan(named | scopes, whole=whole)
    if blind := sorted(named & inventory.unlisted.keys()):
        raise FindingsError(
            "The translation cannot be completed.",
            [
                checks.CANNOT_READ.on(
                    None, f"the target does not let this user list {blind[0].kind}"
                )
            ],
        )
    changed = [key for key, obj in inventory.objects.items() if change(obj) != obj]
    await tasks.each(lambda key: cluster.edit(key, change), changed)
