"""A live cluster as it was at one resourceVersion.

Kinds that share an etcd share its revisions, so lists of all of them at one revision show one
point in time. Kubernetes does not promise this. A kind that is kept elsewhere may well accept the
number and answer with some other time, so each kind first has to show that it counts in step.
"""

from collections.abc import Iterable, Sequence
from typing import Self

from pivot import tasks
from pivot.cluster.reading.listing import KindFailsError, list_kind
from pivot.cluster.reading.sources import NO_OBJECT, ClusterSource, name_selector
from pivot.errors import UsageError
from pivot.kube import Client, ExpiredError, ForbiddenError
from pivot.objects import meta
from pivot.objects.keys import GroupKind, Key, Obj
from pivot.objects.resources import SECRETS, Catalog, Resource


class NoInstantError(Exception):
    """The cluster cannot be read at one revision. The text says why."""


class InstantSource:
    """Kinds that were not pinned are read as they are now."""

    def __init__(
        self, client: Client, catalog: Catalog, revision: int, strays: dict[GroupKind, str | None]
    ) -> None:
        self._client = client
        self._live = ClusterSource(client, catalog)
        self.catalog = catalog
        self._revision = revision
        # For each pinned kind: why it is out of step, or None.
        self._strays = strays

    @classmethod
    async def pin(
        cls, client: Client, catalog: Catalog, kinds: Iterable[GroupKind], namespace: str
    ) -> Self:
        """`namespace` is one in which the user may list, or empty for all."""
        wanted = sorted(kinds)
        first = await _revision_of(client, SECRETS, namespace)
        seen = await tasks.each(
            lambda kind: _revision_of(client, catalog.kinds[kind].preferred, namespace), wanted
        )
        last = await _revision_of(client, SECRETS, namespace)
        if first is None or last is None:
            raise NoInstantError("the source does not report its etcd revision")
        strays: dict[GroupKind, str | None] = {}
        for kind, revision in zip(wanted, seen, strict=True):
            if revision is None:
                strays[kind] = f"the source does not report the etcd revision of {kind}"
            elif not first <= revision <= last:
                strays[kind] = f"{kind} is not in the same etcd as Secret"
            else:
                strays[kind] = None
        return cls(client, catalog, last, strays)

    async def list(
        self,
        resource: Resource,
        namespace: str,
        *,
        whole: bool,
        without: Sequence[str] = (),
        labels: str = "",
        brief: bool = False,
    ) -> Sequence[Obj]:
        failure = None
        if self._strays.get(resource.group_kind, "") is None:
            try:
                return await self._then(resource, namespace, name_selector("!=", without), whole)
            except KindFailsError as error:
                failure = error
        # A kind that fails at any revision raises here, and says nothing against the instant.
        found = await self._live.list(
            resource, namespace, whole=whole, without=without, brief=brief
        )
        if failure:
            raise _not_at_a_revision(resource, failure)
        if found:
            self._refuse_stray(resource)
        return found

    async def get(self, resource: Resource, key: Key) -> Obj | None:
        obj = await self._live.get(resource, key)
        if self._strays.get(resource.group_kind, "") is not None:
            if obj:
                self._refuse_stray(resource)
            return obj
        if obj and self._is_that_old(obj):
            return obj
        # Only a list can look back.
        try:
            found = await self._then(resource, key.namespace, name_selector("=", [key.name]), True)
        except ForbiddenError:
            raise NoInstantError(f"this user may not list {key}") from None
        except KindFailsError as error:
            raise _not_at_a_revision(resource, error) from None
        except UsageError:
            # A reference in somebody's spec names a namespace that cannot exist.
            return None
        return found[0] if found else None

    async def _then(
        self, resource: Resource, namespace: str, selector: str, whole: bool
    ) -> Sequence[Obj]:
        revision = str(self._revision)
        try:
            listing = await list_kind(
                self._client,
                resource,
                lambda client: client.list(
                    resource,
                    namespace,
                    metadata_only=not whole,
                    field_selector=selector,
                    at_version=revision,
                ),
                brief=True,
            )
        except ExpiredError:
            raise NoInstantError("etcd compacted its history during the read") from None
        if listing.resource_version != revision or not all(map(self._is_that_old, listing.items)):
            raise NoInstantError(f"the source ignores the revision for {resource.group_kind}")
        return listing.items

    def _is_that_old(self, obj: Obj) -> bool:
        version = _number(meta.version(obj))
        return version is not None and version <= self._revision

    def _refuse_stray(self, resource: Resource) -> None:
        if reason := self._strays.get(resource.group_kind):
            raise NoInstantError(reason)


def _not_at_a_revision(resource: Resource, error: KindFailsError) -> NoInstantError:
    return NoInstantError(
        f"the source cannot list {resource.group_kind} at a revision ({error.status})"
    )


async def _revision_of(client: Client, resource: Resource, namespace: str) -> int | None:
    try:
        listing = await list_kind(
            client,
            resource,
            lambda each: each.list(
                resource, namespace, metadata_only=True, field_selector=NO_OBJECT
            ),
            brief=True,
        )
    except (ForbiddenError, KindFailsError):
        return None
    return _number(listing.resource_version)


def _number(version: str) -> int | None:
    return int(version) if version.isascii() and version.isdigit() else None
