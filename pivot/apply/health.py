"""Waits until controllers call their objects healthy, and have had time to take that back."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from pivot.api.events import Waiting
from pivot.apply import pausing
from pivot.apply.walker import Walker
from pivot.cluster.live import LiveCluster
from pivot.objects import meta, paths
from pivot.objects.findings import Check, Finding
from pivot.objects.keys import Key, Obj
from pivot.plan.allowances import Allowances
from pivot.plan.probes import without_probes
from pivot.providers.rules import Rules

# The controller's clock may be this far behind ours.
_CLOCK_SKEW_SECONDS = 300


async def wait_until_healthy(
    cluster: LiveCluster,
    rules: Rules,
    keys: Sequence[Key],
    check: Check,
    allowances: Allowances,
    walker: Walker,
    deadline: float,
) -> list[Finding]:
    """Returns what is not healthy. The last look at all of them may end after the deadline."""

    def unhealthy() -> Iterator[Finding]:
        for key in keys:
            obj, rule = cluster.inventory.objects.get(key), rules.kind(key)
            if obj is None:
                yield check.on(key, f"it has gone from the {cluster.name}")
            elif rule.pause and rule.pause.is_set(obj):
                yield check.on(key, "it is still paused")
            elif rule.unhealthy and (reason := rule.unhealthy(obj)):
                yield check.on(key, reason)

    while True:
        if left := await pausing.wait_until_none(cluster, unhealthy, allowances, walker, deadline):
            return left
        objects = filter(None, map(cluster.inventory.objects.get, keys))
        if seconds := max((_settles_in(obj, rules) for obj in objects), default=0):
            walker.listener(Waiting(f"{seconds:g} s, to see that the hosts stay healthy"))
            await walker.stop.sleep(seconds)
        await cluster.inventory.refresh(keys)
        if not any(each.blocks for each in allowances.mark(unhealthy())):
            return []


async def clear_probe(cluster: LiveCluster, rules: Rules, key: Key, uid: str) -> bool:
    """Makes a controller show that it has taken the object over. False if the object is gone."""
    rule = rules.kind(key)

    async def clear(obj: Obj) -> bool:
        patch = paths.merge_patch(obj, without_probes(obj, rule))
        if meta.uid(obj) == uid and patch:
            patch["metadata"] = {"resourceVersion": meta.version(obj)}
            resource = cluster.inventory.resource(key)
            cluster.inventory.put(
                await cluster.client.patch(
                    resource, key.namespace, key.name, patch, subresource="status"
                )
            )
        return meta.uid(obj) == uid

    has_probe = rule.health_probe or rule.health_conditions
    return not has_probe or bool(await cluster.until_no_conflict(key, clear))


def _settles_in(obj: Obj, rules: Rules) -> float:
    settling = rules.of(obj).settling
    if settling is None or not (reported := paths.get(obj, settling.since)):
        return 0
    age = (datetime.now(UTC) - datetime.fromisoformat(reported)).total_seconds()
    return settling.seconds if age < settling.seconds + _CLOCK_SKEW_SECONDS else 0
