"""Makes the source's provisioning service forget hosts, since no pause stops it."""

from collections.abc import Iterator, Sequence

import trio

from pivot import tasks
from pivot.api.failures import StoppedError
from pivot.apply import pausing
from pivot.apply.walker import walker_for
from pivot.cluster.opened import Clusters
from pivot.graph.model import SOURCE
from pivot.objects.findings import Finding
from pivot.objects.keys import Key, Obj
from pivot.plan import checks
from pivot.plan.allowances import Allowances
from pivot.plan.steps import Action, Phase, unordered


async def detach(
    clusters: Clusters, allowances: Allowances, hosts: Sequence[Key], run: str
) -> list[Finding]:
    """Returns the hosts that are still attached. Those that were paused are paused again."""
    source, rules, walker = clusters.source, clusters.rules, walker_for(clusters)
    assert source is not None
    were_paused: set[Key] = set()

    async def ask(key: Key) -> None:
        rule = rules.kind(key)

        def asked(obj: Obj) -> Obj:
            if rule.detach is None or not rule.detach.can_apply(obj):
                return obj
            obj = rule.detach.applied(obj, run)
            if rule.pause is None or not rule.pause.is_set(obj):
                return obj
            # The operator ignores a paused host. In one write, it never sees it free to act.
            were_paused.add(key)
            return rule.pause.suspended(obj, run)

        await source.edit(key, asked)

    def attached() -> Iterator[Finding]:
        for key in hosts:
            obj, own = source.inventory.objects.get(key), rules.kind(key).detach
            if obj and own and own.is_attached(obj):
                message = f"it is not detached, so the source's {own.service} controls its power"
                yield checks.DETACH_FAILED.on(key, message)

    async def pause_again() -> None:
        await tasks.each(lambda key: pausing.pause(source, rules, key, run), sorted(were_paused))

    deadline = trio.current_time() + clusters.limits.pause_timeout
    try:
        dag = unordered(Phase.PAUSE, Action.DETACH, SOURCE, hosts)
        failed = await walker.run(dag, lambda step: ask(step.key))
        # Under a paused Cluster, its controller pauses the host again after each write.
        failed = failed or await pausing.wait_until_none(
            source, attached, allowances, walker, deadline, prompt=ask
        )
    except StoppedError:
        await pause_again()
        raise
    await pause_again()
    return failed
