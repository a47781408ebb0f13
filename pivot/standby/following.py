"""`sync --watch`: a round of sync whenever the source changes."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

import trio

from pivot import tasks
from pivot.api.controls import Controls
from pivot.api.events import Notice
from pivot.api.failures import ChecksRefusedError, StoppedError, findings_of
from pivot.api.specs import SyncSpec
from pivot.cluster.reading.inventory import Scope
from pivot.errors import PivotError, UsageError
from pivot.kube import ExpiredError, WatchEvent
from pivot.objects import meta
from pivot.objects.keys import key_of
from pivot.standby.syncing import Syncer, SyncResult, open_for_standby

# A round also runs this often with no change seen. It keeps the standby's age true, and repairs
# what has happened to the copies.
HEARTBEAT_SECONDS = 30.0
# The clusters are opened afresh this often, for new kinds, namespaces and credentials.
_REOPEN_SECONDS = 600.0
# Controllers write in bursts.
_GATHER_SECONDS = 0.1
_FIRST_RETRY, _LAST_RETRY = 1.0, 30.0


async def watch(
    spec: SyncSpec,
    controls: Controls,
    on_round: Callable[[SyncResult], None],
    on_error: Callable[[PivotError], None] | None = None,
) -> None:
    """Runs until it is stopped, or until a check fails that will not pass by itself."""

    async def follow_for_a_while() -> None:
        async with open_for_standby(spec.fleet, controls) as (clusters, request):
            syncer = Syncer(clusters, request)
            on_round(await syncer.round())
            await _follow(syncer, on_round)

    await persistently(follow_for_a_while, controls, on_error)


async def persistently(
    work: Callable[[], Awaitable[None]],
    controls: Controls,
    on_error: Callable[[PivotError], None] | None = None,
) -> None:
    """Repeats the work until a stop is requested, and outlasts outages and other runs."""
    delay = _FIRST_RETRY
    with suppress(StoppedError), controls.stop.watching():
        while True:
            began = trio.current_time()
            try:
                await work()
                continue
            except (UsageError, StoppedError):
                raise
            except PivotError as error:
                if isinstance(error, ChecksRefusedError) and not all(
                    f.check.transient for f in error.findings
                ):
                    raise
                if on_error:
                    on_error(error)
                lasted = trio.current_time() - began > _LAST_RETRY
                delay = _FIRST_RETRY if lasted else min(2 * delay, _LAST_RETRY)
                said = [error.cause, *map(str, findings_of(error)[:1]), error.remedy]
                again = f"Trying again in {delay:g} s."
                controls.listener(Notice(" ".join([*filter(None, said), again])))
            await controls.stop.sleep(delay)


async def _follow(syncer: Syncer, on_round: Callable[[SyncResult], None]) -> None:
    clusters, stop = syncer.clusters, syncer.clusters.controls.stop
    assert clusters.source is not None and syncer.latest is not None
    client, inventory = clusters.source.client, clusters.source_inventory
    changed = trio.Event()

    def matters(event: WatchEvent) -> bool:
        assert syncer.latest is not None
        key, obj = key_of(event.object), event.object
        known = syncer.latest.fates.graph.objects.get(key)
        if known is None:
            return event.type != "DELETED"
        if key in syncer.latest.fates.carried:
            return event.type == "DELETED" or meta.version(known) != meta.version(obj)
        return (meta.labels(known), meta.owners(known)) != (meta.labels(obj), meta.owners(obj))

    async def observe(scope: Scope) -> None:
        resource = inventory.resource(scope.kind)
        while True:
            with suppress(ExpiredError):
                async with client.watch(
                    resource, scope.namespace, since="", metadata_only=True
                ) as events:
                    async for event in events:
                        if matters(event):
                            changed.set()
            changed.set()

    kinds = {key.group_kind for key in syncer.latest.fates.carried}
    ends = trio.current_time() + _REOPEN_SECONDS
    async with tasks.nursery() as nursery:
        for scope in inventory.listed:
            # The rest of a new machine or cluster is found in the round that it starts.
            if (
                scope.kind in kinds
                or clusters.rules.kind(scope.kind).anchor
                or clusters.rules.kind(scope.kind).root
            ):
                nursery.start_soon(observe, scope)
        # A watch that starts from a list shows nothing of what was deleted just before.
        wait = 1.0
        while trio.current_time() < ends:
            with trio.move_on_after(wait):
                await stop.until(changed.wait)
                await trio.sleep(_GATHER_SECONDS)
            changed, wait = trio.Event(), HEARTBEAT_SECONDS
            on_round(await syncer.round())
        nursery.cancel_scope.cancel()
