"""Waits for the target's controllers to show that they have taken the fleet over."""

from collections.abc import Iterator

import trio

from pivot.discovery.inventory import Scope
from pivot.engine import pausing
from pivot.engine.events import PhaseStarted
from pivot.engine.records import Record
from pivot.engine.sites import Site
from pivot.engine.walker import Walker
from pivot.graph.model import TARGET
from pivot.objects.findings import Finding
from pivot.objects.keys import Key
from pivot.plan import checks
from pivot.plan.allowances import Allowances
from pivot.plan.copies import Claim
from pivot.plan.steps import Phase
from pivot.providers.rules import Rules


async def await_health(
    target: Site,
    rules: Rules,
    record: Record,
    claim: Claim,
    allowances: Allowances,
    walker: Walker,
    seconds: float,
) -> list[Finding]:
    """Returns what is still not healthy when the time is up."""
    walker.listener(PhaseStarted(Phase.HEALTH))
    deadline = trio.current_time() + seconds
    inventory = target.inventory
    kinds = [kind for kind in target.catalog.kinds if rules.kind(kind).unhealthy]
    await inventory.scan(
        Scope(kind, name) for kind in kinds for name in record.namespaces[TARGET] if name
    )
    excused = {Key(*key) for key in record.excused}
    keys = [
        key
        for key, obj in inventory.objects.items()
        if key.group_kind in kinds and claim.covers(obj) and key not in excused
    ]
    await inventory.fetch(keys)

    def unhealthy() -> Iterator[Finding]:
        for key in keys:
            obj, rule = inventory.objects.get(key), rules.kind(key)
            # No controller will look at what its user keeps paused.
            if obj is None or rule.unhealthy is None or (rule.pause and rule.pause.is_set(obj)):
                continue
            if reason := rule.unhealthy(obj):
                yield checks.TARGET_UNHEALTHY.on(key, reason)

    return await pausing.wait_until_none(target, unhealthy, allowances, walker, deadline)
