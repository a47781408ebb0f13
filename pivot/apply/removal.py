"""The steps that delete, in either cluster, without setting off a controller or the collector."""

from collections.abc import Awaitable, Callable, Mapping, Sequence, Set
from contextlib import suppress

import trio

from pivot.api.failures import StepDeclinedError
from pivot.apply import pausing, unread
from pivot.cluster.live import LiveCluster
from pivot.cluster.reading.gaps import unseen_dependents
from pivot.errors import PivotError
from pivot.graph.model import ClusterGraph
from pivot.kube import ConflictError, DeniedError, ForbiddenError, KubeError
from pivot.objects import meta, paths
from pivot.objects.compare import Difference
from pivot.objects.findings import Finding
from pivot.objects.keys import Key, Obj
from pivot.plan import checks, content, removals
from pivot.plan.allowances import Allowances
from pivot.plan.steps import Action, Step
from pivot.providers.model import Control

# Raises StepDeclinedError if this version of the object must not be deleted.
Guard = Callable[[Key, Obj], Awaitable[None]]

# A garbage collector that works takes moments. One that is down stays down.
ORPHAN_PATIENCE = 60.0
_FIRST_POLL, _LAST_POLL = 0.05, 1.0


class Remover:
    def __init__(
        self,
        cluster: LiveCluster,
        graph: ClusterGraph,
        anchors: Mapping[Key, Set[Key]],
        run: str,
        *,
        allowances: Allowances,
        guard: Guard | None = None,
        found_unpaused: set[Key] | None = None,
        leaving: Mapping[Key, Sequence[str]] | None = None,
    ) -> None:
        """Whatever is found unpaused is paused again. It is noted in `found_unpaused`, if given,
        and then kept with all its parts, since its controller may have made more of them.

        `leaving` gives everything that is to go, with the finalizers that it had at first. Such
        an anchor must be paused before any of its parts goes, even one that has no controller.
        """
        self._cluster = cluster
        self._graph = graph
        self._rules = graph.rules
        self._anchors = anchors
        self._run = run
        self._risk_allowed = allowances.allows(checks.DEPENDENTS_UNSEEN, None)
        self._guard = guard
        self._found_unpaused = found_unpaused
        self._leaving = leaving or {}
        self._reads = _FreshReads(cluster)

    async def perform(self, step: Step) -> None:
        if step.action is Action.DISOWN:
            await self._disown(step.key, step.owners)
        else:
            await self._delete(step.key)

    async def _disown(self, key: Key, owners: tuple[Key, ...]) -> None:
        uids = {meta.uid(self._graph.objects[owner]) for owner in owners}

        def change(obj: Obj) -> Obj:
            kept = [ref for ref in meta.owners(obj) if ref.get("uid") not in uids]
            return meta.with_metadata(obj, ownerReferences=kept)

        if self._guard and (obj := await self._cluster.inventory.read(key)):
            await self._guard(key, obj)
        await self._cluster.edit(key, change)

    async def _delete(self, key: Key) -> None:
        cluster, first = self._cluster, self._graph.objects[key]
        resource, control = cluster.inventory.resource(key), self._rules.control(first)
        orphan = self._must_orphan(key)
        # A patch whose reply was lost, or that of a killed run, may have stripped it too.
        stripped, touched = (
            False,
            bool(self._rules.removal_annotations & {*meta.annotations(first)}),
        )
        # What admission webhooks made of our own patch is nobody's change.
        admitted: list[Difference] = []

        async def attempt(obj: Obj) -> None:
            nonlocal stripped, touched
            if meta.uid(obj) != meta.uid(first):
                raise StepDeclinedError(
                    checks.SOURCE_CHANGED.on(key, "it was deleted and created again")
                )
            if self._rules.kind(key).pause and not self._rules.is_paused(obj):
                await self._pause_again(key)
                raise ConflictError("paused again")
            if removals.is_orphaning(obj):
                await self._await_orphaning(key)
                raise ConflictError("its dependents have been orphaned")
            await self._check_anchors(key, control)
            if self._guard:
                await self._guard(key, content.reverted(obj, admitted))
            # A controller that puts its finalizer back would win every race, but it cannot add
            # one to a terminating object. That order is safe only for what is paused.
            strip_last = (
                stripped and not self._rules.delete_acts(first) and not meta.terminating(obj)
            )
            prepared = removals.prepared(obj, self._rules, strip=not strip_last)
            if patch := paths.merge_patch(obj, prepared):
                patch["metadata"]["resourceVersion"] = meta.version(obj)
                touched = True
                obj = cluster.inventory.put(
                    await cluster.client.patch(resource, key.namespace, key.name, patch)
                )
                admitted.extend(content.changes(prepared, obj, self._rules))
                stripped = True
            if not meta.terminating(obj) and await cluster.client.delete(
                resource,
                key.namespace,
                key.name,
                uid=meta.uid(obj),
                resource_version=meta.version(obj),
                orphan=orphan,
            ):
                raise ConflictError("a finalizer still holds it")
            if meta.terminating(obj) and await cluster.inventory.read(key):
                raise ConflictError("it is still there")
            cluster.inventory.forget(key)

        try:
            await cluster.until_no_conflict(key, attempt)
        except (DeniedError, ForbiddenError, StepDeclinedError):
            if touched:
                with suppress(KubeError, StepDeclinedError):
                    await cluster.edit(key, lambda obj: self._put_back(key, obj, first))
            raise

    def _must_orphan(self, key: Key) -> bool:
        """pivot disowns the dependents that it sees. Only the collector can disown the others."""
        inventory = self._cluster.inventory
        if not self._risk_allowed and (
            kinds := unread.kinds_at_risk(inventory, self._graph, [key])
        ):
            raise StepDeclinedError(unread.dependents_unseen(self._cluster.name, kinds))
        forbidden = unseen_dependents(inventory, key.namespace).forbidden
        # What is cluster-scoped may have dependents in any namespace.
        unseen = bool(forbidden) or self._rules.kind(key).cluster_wide
        return unseen and unread.can_orphan(self._graph, key)

    async def _await_orphaning(self, key: Key) -> None:
        interval, deadline = _FIRST_POLL, trio.current_time() + ORPHAN_PATIENCE
        while (obj := await self._cluster.inventory.read(key)) and removals.is_orphaning(obj):
            if trio.current_time() > deadline:
                raise PivotError(
                    f"The garbage collector on the {self._cluster.name} has not orphaned the "
                    f"dependents of {key}, which stays until it has.",
                    "Check kube-controller-manager there, then run the same command again.",
                )
            await trio.sleep(interval)
            interval = min(2 * interval, _LAST_POLL)

    def _put_back(self, key: Key, obj: Obj, first: Obj) -> Obj:
        if meta.terminating(obj) or meta.uid(obj) != meta.uid(first):
            return obj
        earlier = self._leaving.get(key, meta.finalizers(first))
        finalizers = list(dict.fromkeys([*earlier, *meta.finalizers(first), *meta.finalizers(obj)]))
        obj = meta.without_annotations(obj, self._rules.removal_annotations)
        return meta.with_metadata(obj, finalizers=finalizers)

    async def _check_anchors(self, key: Key, control: Control) -> None:
        for anchor in self._anchors.get(key, ()):
            matters = control is Control.THROUGH_ANCHOR or (
                anchor in self._leaving and self._rules.kind(anchor).pause
            )
            if matters and anchor in self._graph.objects:
                obj = await self._reads.read(anchor)
                if obj and not self._rules.is_paused(obj):
                    await self._pause_again(anchor)
        if self._found_unpaused and (
            found := self._found_unpaused & {key, *self._anchors.get(key, ())}
        ):
            raise StepDeclinedError(was_unpaused(min(found)))

    async def _pause_again(self, key: Key) -> None:
        if self._found_unpaused is not None:
            self._found_unpaused.add(key)
        await pausing.pause(self._cluster, self._rules, key, self._run)


def was_unpaused(key: Key) -> Finding:
    return checks.SOURCE_UNPAUSED.on(key, "someone unpaused it, so pivot has paused it again")


class _FreshReads:
    """Each caller gets a read that began after it asked. Callers that wait together share one."""

    def __init__(self, cluster: LiveCluster) -> None:
        self._inventory = cluster.inventory
        self._locks: dict[Key, trio.Lock] = {}
        self._begun: dict[Key, int] = {}
        self._ended: dict[Key, int] = {}

    async def read(self, key: Key) -> Obj | None:
        asked_after = self._begun.get(key, 0)
        async with self._locks.setdefault(key, trio.Lock()):
            if self._ended.get(key, 0) <= asked_after:
                number = self._begun[key] = self._begun.get(key, 0) + 1
                await self._inventory.read(key)
                self._ended[key] = number
            return self._inventory.objects.get(key)
