"""`sync --watch`: one reading of both clusters, and then a round for whatever changes.

| After | The round |
|---|---|
| An edit, or nothing for a while | Reads only the edited objects (`updating.py`) |
| Any other change | Plans the whole fleet again, from the source's events |
| A long interval | Lists everything, and counts what the watches have missed |
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace

import trio

from pivot import tasks
from pivot.api.controls import Controls
from pivot.api.events import Notice
from pivot.api.failures import ChecksRefusedError, StoppedError, findings_of
from pivot.api.specs import SyncSpec
from pivot.cluster.live import LiveCluster
from pivot.cluster.reading.sources import NO_OBJECT, Scope
from pivot.cluster.reading.survey import fleet_scopes
from pivot.cluster.reading.watching import WatchedSource, wall_time
from pivot.errors import PivotError, UsageError
from pivot.kube import ApiError
from pivot.objects import meta
from pivot.objects.keys import Key
from pivot.objects.resources import CRDS
from pivot.plan.checks import UNFINISHED_RUN
from pivot.standby.syncing import Syncer, SyncResult, open_for_standby
from pivot.standby.updating import OutOfDateError, Updater

# The standby's age is recorded this often.
HEARTBEAT_SECONDS = 30.0
FULL_READING_SECONDS = 600.0
# The clusters are opened afresh this often, for new credentials and patches.
_REOPEN_SECONDS = 3600.0
# Controllers write in bursts.
_GATHER_SECONDS = 0.02
# How long an event may trail the list that shows its change, and discovery a CRD.
_SETTLING_SECONDS = 1.0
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
            await _Follower(Syncer(clusters, request), on_round).run()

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
                if isinstance(error, ChecksRefusedError) and not _may_pass(error):
                    raise
                if on_error:
                    on_error(error)
                lasted = trio.current_time() - began > _LAST_RETRY
                delay = _FIRST_RETRY if lasted else min(2 * delay, _LAST_RETRY)
                said = [error.cause, *map(str, findings_of(error)[:1]), error.remedy]
                again = f"Trying again in {delay:g} s."
                controls.listener(Notice(" ".join([*filter(None, said), again])))
            await controls.stop.sleep(delay)


def _may_pass(refusal: ChecksRefusedError) -> bool:
    causes = [each.check for each in refusal.findings if each.blocks]
    # Beside a run that is under way, the other findings may be of its half-done work.
    return UNFINISHED_RUN in causes or all(each.transient for each in causes)


class _Follower:
    """Returns when the clusters must be opened afresh."""

    def __init__(self, syncer: Syncer, on_round: Callable[[SyncResult], None]) -> None:
        self._syncer, self._on_round = syncer, on_round
        self._stop = syncer.clusters.controls.stop
        self._woken = trio.Event()
        self._sides: dict[LiveCluster, WatchedSource] = {}
        for cluster in (syncer.clusters.source, syncer.clusters.target):
            assert cluster is not None
            self._sides[cluster] = WatchedSource(cluster.client, cluster.catalog, self._wake)
            cluster.inventory.keep_current_by(self._sides[cluster])
            cluster.inventory.trusts_watches = True
        self._source, self._target = self._sides.values()
        syncer.watched = self._source
        # None while the latest whole round has left something undone.
        self._updater: Updater | None = None
        self._reopen_at = trio.current_time() + _REOPEN_SECONDS

    def _wake(self) -> None:
        self._woken.set()

    async def run(self) -> None:
        async with tasks.nursery() as self._nursery:
            for cluster in self._sides:
                self._nursery.start_soon(self._await_other_kinds, cluster)
            await self._whole_round(self._syncer.round)
            now = trio.current_time()
            beat_at, full_at = now + HEARTBEAT_SECONDS, now + FULL_READING_SECONDS
            while True:
                with trio.move_on_at(min(beat_at, self._reopen_at)):
                    await self._stop.until(self._woken.wait)
                    await trio.sleep(_GATHER_SECONDS)
                self._woken, now = trio.Event(), trio.current_time()
                if now >= self._reopen_at:
                    break
                if now >= full_at:
                    await self._whole_round(self._full_reading)
                    full_at = trio.current_time() + FULL_READING_SECONDS
                else:
                    await self._round(is_due=now >= beat_at)
                if now >= beat_at:
                    beat_at = trio.current_time() + HEARTBEAT_SECONDS
            self._nursery.cancel_scope.cancel()

    async def _round(self, *, is_due: bool) -> None:
        sides = self._sides.values()
        read_at = wall_time(self._source.current_at(self._source.scopes))
        originals, copies = (c.inventory.catch_up(each.scopes) for c, each in self._sides.items())
        needs_lists = any(each.has_lost_a_watch for each in sides) or (
            is_due and not all(each.is_watched(scope) for each in sides for scope in each.scopes)
        )
        if not (originals or copies or needs_lists or is_due):
            return
        if (updater := self._updater) and not needs_lists:
            if is_due:
                originals, copies = originals | updater.unwatched[0], copies | updater.unwatched[1]
            with suppress(OutOfDateError):
                if result := await updater.round(originals, copies, read_at, is_due=is_due):
                    self._on_round(result)
                return
        # A round that fails may write each time, and must not wake itself by that.
        if updater or originals or needs_lists or is_due:
            await self._whole_round(self._syncer.round)

    async def _whole_round(self, run: Callable[[], Awaitable[SyncResult]]) -> None:
        # An event may be older than pivot's own writes, so a plan always lists the target.
        self._updater = None
        self._target.expire(self._target.scopes)
        result = await run()
        plan, rules = self._syncer.latest, self._syncer.clusters.rules
        assert plan is not None
        self._source.follow(
            fleet_scopes(self._syncer.clusters.source_inventory, rules, plan.fates.carried),
            self._nursery,
        )
        *_, target = self._sides
        self._target.follow(map(target.inventory.scope_of, plan.copies.sources), self._nursery)
        if not result.failures:
            self._updater = Updater(self._syncer, replace(result, missed=None))
        self._on_round(result)

    async def _full_reading(self) -> SyncResult:
        before = [self._watched_versions(cluster) for cluster in self._sides]
        for each in self._sides.values():
            each.note_events()
        result = await self._syncer.round(full=True)
        await trio.sleep(_SETTLING_SECONDS)
        missed = 0
        for old, (cluster, each) in zip(before, self._sides.items(), strict=True):
            new, told = self._watched_versions(cluster), each.noted_events()
            missed += sum(old.get(key) != new.get(key) for key in (old.keys() | new.keys()) - told)
        if missed:
            # A watch that has missed something may go on doing so.
            self._reopen_at = trio.current_time()
        return replace(result, missed=missed)

    def _watched_versions(self, cluster: LiveCluster) -> dict[Key, str]:
        is_watched = self._sides[cluster].is_watched
        return {
            key: meta.version(obj)
            for key, obj in cluster.inventory.objects.items()
            if any(is_watched(Scope(key.group_kind, name)) for name in (key.namespace, ""))
        }

    async def _await_other_kinds(self, cluster: LiveCluster) -> None:
        """Where CRDs cannot be watched, opening the clusters afresh is the only way to see them."""
        client, wait = cluster.client, FULL_READING_SECONDS
        with suppress(ApiError):
            since = (await client.list(CRDS, "", field_selector=NO_OBJECT)).resource_version
            async with client.watch(CRDS, "", since=since, metadata_only=True) as events:
                await anext(events)
            wait = _SETTLING_SECONDS
        self._reopen_at = min(self._reopen_at, trio.current_time() + wait)
        self._wake()
