"""What is inspected: one reading of both clusters, and the writes that an operation would make."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import Flag, auto
from functools import cached_property

from pivot.cluster.live import LiveCluster
from pivot.cluster.reading.listing import KindFailsError, list_kind
from pivot.graph.fates import Fate
from pivot.kube import ForbiddenError
from pivot.move.preflight.samples import sample
from pivot.move.preflight.shapes import Shape, shape_of
from pivot.objects.keys import GroupKind, Key, Obj
from pivot.objects.resources import Resource
from pivot.plan import pauses
from pivot.plan.copies import CopyState
from pivot.plan.model import Plan
from pivot.providers.rules import Rules


class Writes(Flag):
    # Paused copies on the target.
    COPY = auto()
    # The pause on the source.
    PAUSE = auto()
    # Unpausing the target, whose controllers then take over.
    UNPAUSE = auto()
    # Deletes on the source.
    RETIRE = auto()

    FAILOVER = COPY | PAUSE | UNPAUSE
    MOVE = FAILOVER | RETIRE


@dataclass(frozen=True, kw_only=True)
class PlannedWrites:
    plan: Plan
    # None where the objects come from a file.
    source: LiveCluster | None
    target: LiveCluster | None
    # Where the run keeps its records and Leases.
    journals: Sequence[LiveCluster]
    # The namespaces that the user selected. The empty string stands for all.
    selected: Sequence[str]
    writes: Writes = Writes.MOVE
    # As in `HandoverOptions`.
    detach_hosts: bool | None = None
    suspends_gitops: bool = False
    # A run that has begun learns from its real writes, which wait for a webhook to come back.
    dry_runs: bool = True
    # Whether to try every object. That takes nearly as long as the writes, so a run takes a sample.
    exhaustive: bool = False

    @property
    def rules(self) -> Rules:
        return self.plan.fates.graph.rules

    @property
    def objects(self) -> dict[Key, Obj]:
        return self.plan.fates.graph.objects

    @cached_property
    def going(self) -> list[Key]:
        return self.plan.fates.having(Fate.MOVE, Fate.COPY, Fate.DROP)

    @cached_property
    def paused(self) -> list[Key]:
        """The source's objects that the run pauses, or must keep paused."""
        if self.source is None or Writes.PAUSE not in self.writes:
            return []
        return pauses.pausable(self.plan.fates)

    @cached_property
    def deleted(self) -> list[Key]:
        if self.source is None or Writes.RETIRE not in self.writes:
            return []
        return self.plan.fates.having(Fate.MOVE, Fate.DROP)

    @cached_property
    def placed(self) -> dict[Key, CopyState]:
        """By the target's key: the copies that it can hold, and what it has in their place."""
        if self.target is None:
            return {}
        copies, served = self.plan.copies, self.target.catalog.kinds
        return {
            key: copies.state(key)
            for key in copies.sources
            if (kind := served.get(key.group_kind)) and kind.at(self._version(key))
        }

    @cached_property
    def written(self) -> dict[Key, Shape]:
        """By the target's key: the shape of each copy that the run creates or updates."""
        if Writes.COPY not in self.writes:
            return {}
        shapes: dict[Shape, Shape] = {}
        return {
            # One instance of each shape, however many objects have it.
            key: shapes.setdefault(shape := shape_of(self.edited(key)), shape)
            for key, state in self.placed.items()
            if state is not CopyState.FOREIGN
        }

    def to_try(self, keys: Iterable[Key], part_of: Callable[[Key], object]) -> list[Key]:
        return sorted(keys) if self.exhaustive else sample(keys, part_of)

    def edited(self, key: Key) -> Obj:
        """The content of a copy. It costs much less than `Copies.wanted`."""
        copies = self.plan.copies
        return copies.mapping.apply(copies.original(key), self.rules)

    def target_resource(self, key: Key) -> Resource:
        assert self.target is not None
        served = self.target.catalog.kinds[key.group_kind]
        return served.at(self._version(key)) or served.preferred

    def _version(self, key: Key) -> str:
        copies = self.plan.copies
        return copies.mapping.api_version(copies.original(key)).rpartition("/")[2]


async def listed(
    cluster: LiveCluster, kind: GroupKind, namespace: str = "", *, name: str = ""
) -> list[Obj] | None:
    """The objects, without making them part of the inventory. None if they cannot be listed."""
    if kind not in cluster.catalog.kinds:
        return [] if cluster.catalog.lacks(kind) else None
    resource, selector = cluster.inventory.resource(kind), f"metadata.name={name}" if name else ""
    try:
        listing = await list_kind(
            cluster.client,
            resource,
            lambda client: client.list(resource, namespace, field_selector=selector),
            brief=True,
        )
    except (ForbiddenError, KindFailsError):
        return None
    return listing.items
