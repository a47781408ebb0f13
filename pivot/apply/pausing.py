"""The steps that pause and unpause, and the wait for controllers to fall quiet."""

from collections.abc import Awaitable, Callable, Iterator

import trio

from pivot import tasks
from pivot.api.events import Waiting
from pivot.api.failures import StepDeclinedError
from pivot.apply.walker import Walker
from pivot.cluster.live import LiveCluster
from pivot.graph.fates import Fates
from pivot.graph.model import TARGET
from pivot.objects import managers, marks, meta, paths
from pivot.objects.findings import Finding
from pivot.objects.keys import Key, Obj
from pivot.plan import checks, pauses
from pivot.plan.allowances import Allowances
from pivot.providers.rules import Rules
from pivot.wording import and_others

Pending = Callable[[], Iterator[Finding]]

_FIRST_POLL, _LAST_POLL = 0.1, 1.0


async def pause(cluster: LiveCluster, rules: Rules, key: Key, run: str) -> None:
    if own := rules.kind(key).pause:
        await cluster.edit(key, lambda obj: own.applied(obj, run))


async def unpause(
    cluster: LiveCluster,
    rules: Rules,
    key: Key,
    runs: frozenset[str],
    guard: Callable[[Obj], None] = lambda _: None,
) -> None:
    """Put the user's value back. `guard` sees the very version that is then unpaused."""

    def unpaused(obj: Obj) -> Obj:
        if marks.paused_by(obj) not in runs:
            return obj
        if meta.terminating(obj):
            raise StepDeclinedError(
                checks.OBJECT_TERMINATING.on(
                    key,
                    f"it is being deleted on the {cluster.name}, so it stays paused",
                    remedy="Unpause it by hand only if its controller should tear it down.",
                )
            )
        guard(obj)
        mark, own = marks.pause_mark(obj), rules.kind(key).pause
        needs = own.needs if own else ""
        if needs and cluster.name == TARGET and not paths.get(obj, needs):
            raise StepDeclinedError(checks.COPY_LOST.on(key, f"its copy has lost its {needs}"))
        without_pause = rules.without_pause(obj)
        if (
            own
            and mark
            and mark.was is not None
            and paths.get(obj, own.path) != paths.get(without_pause, own.path)
        ):
            # Writing a value makes pivot its manager. The mark stays until that is reverted too.
            return paths.put(obj, own.path, paths.get(without_pause, own.path))
        if not managers.entries(without_pause):
            # An empty list would leave the managers as they are.
            return meta.with_metadata(without_pause, managedFields=[{}])
        return without_pause

    obj = await cluster.edit(key, unpaused)
    if obj and marks.paused_by(obj) in runs:
        await cluster.edit(key, unpaused)


def unquiet(fates: Fates, cluster: LiveCluster) -> Iterator[Finding]:
    """The objects whose controllers may still be at work."""
    rules = fates.graph.rules
    for key, stopped in pauses.must_fall_quiet(fates):
        if (obj := cluster.inventory.objects.get(key)) is None:
            continue
        if annotations := rules.move_blocks(obj):
            yield checks.MOVE_BLOCKED.on(key, f"it still has the annotation {annotations[0]}")
        elif stopped and (report := rules.unacknowledged(obj)):
            yield checks.PAUSE_UNACKNOWLEDGED.on(key, report)


async def wait_until_none(
    cluster: LiveCluster,
    pending: Pending,
    allowances: Allowances,
    walker: Walker,
    deadline: float,
    prompt: Callable[[Key], Awaitable[object]] | None = None,
) -> list[Finding]:
    """Reads the objects concerned again and again. Returns what is left at the deadline.

    `prompt` is called for each of them after each reading.
    """
    interval, announced = _FIRST_POLL, 0
    while findings := [each for each in allowances.mark(pending()) if each.blocks]:
        if trio.current_time() >= deadline:
            break
        if announced != len(findings) and interval >= _LAST_POLL:
            announced = len(findings)
            more = and_others(announced)
            walker.listener(Waiting(f"for {findings[0].key}: {findings[0].message}{more}"))
        await walker.stop.sleep(interval)
        interval = min(interval * 1.5, _LAST_POLL)
        keys = [finding.key for finding in findings if finding.key]
        await cluster.inventory.refresh(keys)
        if prompt:
            await tasks.each(prompt, keys)
    return findings
