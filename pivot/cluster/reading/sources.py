"""Where objects come from: a live cluster, or objects that were stored."""

import uuid
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

from pivot.cluster.reading.listing import is_gone, list_kind
from pivot.errors import UsageError
from pivot.kube import Client, Listing, NotServedError
from pivot.objects import meta
from pivot.objects.keys import GroupKind, Key, Obj, group_of, key_of
from pivot.objects.resources import Catalog, Resource, ServedKind

# Selects nothing, so that a list costs little and still tells the current resourceVersion.
NO_OBJECT = "metadata.name=pivot-no-such-object"


class Scope(NamedTuple):
    """One list. An empty namespace means all of them."""

    kind: GroupKind
    namespace: str


class Source(Protocol):
    @property
    def catalog(self) -> Catalog: ...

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
        """Metadata alone is enough unless `whole`. An empty namespace means all of them.

        The names in `without` and the selector in `labels` only save work, and may be ignored.
        `brief` and the errors are those of `list_kind`.
        """

    async def get(self, resource: Resource, key: Key) -> Obj | None: ...


class ClusterSource:
    def __init__(self, client: Client, catalog: Catalog) -> None:
        self._client = client
        self.catalog = catalog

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
        listing = await self._listing(resource, namespace, whole, without, labels, brief)
        return listing.items

    async def _listing(
        self,
        resource: Resource,
        namespace: str,
        whole: bool,
        without: Sequence[str],
        labels: str,
        brief: bool,
    ) -> Listing:
        return await list_kind(
            self._client,
            resource,
            lambda client: client.list(
                resource,
                namespace,
                metadata_only=not whole,
                field_selector=name_selector("!=", without),
                label_selector=labels,
            ),
            brief=brief,
        )

    async def get(self, resource: Resource, key: Key) -> Obj | None:
        try:
            return await self._client.get(resource, key.namespace, key.name)
        except NotServedError:
            if await is_gone(self._client, key.group_kind):
                return None
            raise


class StoredSource:
    """Objects from a directory or an archive. They never change, and nothing runs them."""

    def __init__(
        self, objects: Iterable[Obj], reference: Catalog, unread: Iterable[GroupKind] = ()
    ) -> None:
        """`reference` says what the objects cannot: plurals, CRD labels, which kinds are custom.

        `unread` is what `Inventory.unread_kinds` said when the objects were read.
        """
        self._objects = _with_uids({key_of(obj): obj for obj in objects})
        self._by_kind: dict[GroupKind, list[Obj]] = {}
        for key, obj in self._objects.items():
            self._by_kind.setdefault(key.group_kind, []).append(obj)
        self.catalog = Catalog(
            {
                kind: _served(found, reference.kinds.get(kind))
                for kind, found in self._by_kind.items()
            },
            unread=frozenset(unread),
            stored=True,
        )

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
        found = self._by_kind.get(resource.group_kind, [])
        return [obj for obj in found if namespace in ("", key_of(obj).namespace)]

    async def get(self, resource: Resource, key: Key) -> Obj | None:
        return self._objects.get(key)


def name_selector(operator: str, names: Iterable[str]) -> str:
    return ",".join(f"metadata.name{operator}{_escaped(name)}" for name in names)


def _escaped(value: str) -> str:
    return value.replace("\\", "\\\\").replace(",", "\\,").replace("=", "\\=")


def _served(objects: list[Obj], known: ServedKind | None) -> ServedKind:
    key = key_of(objects[0])
    versions = sorted({obj["apiVersion"].rpartition("/")[2] for obj in objects})
    if len(versions) > 1:
        raise UsageError(
            f"The {key.group_kind} objects are stored in several versions ({', '.join(versions)}).",
            "Export them again, all in one version.",
        )
    plural = known.preferred.plural if known else f"{key.kind.lower()}s"
    resource = Resource(key.group, versions[0], key.kind, plural, namespaced=bool(key.namespace))
    if known is None:
        return ServedKind((resource,), custom="." in key.group)
    return ServedKind(
        (resource,), known.custom, known.labels, known.short_names, references=known.references
    )


def _with_uids(objects: dict[Key, Obj]) -> dict[Key, Obj]:
    """People strip UIDs from what they export. Owners are then found by name."""

    def made_up(key: Key) -> str:
        return str(uuid.uuid5(uuid.NAMESPACE_OID, "/".join(key)))

    def owner_uid(dependent: Key, reference: Obj) -> str:
        group, kind = group_of(reference.get("apiVersion", "")), reference.get("kind", "")
        for namespace in (dependent.namespace, ""):
            key = Key(group, kind, namespace, reference.get("name", ""))
            if key in objects and not (reference.get("uid") and meta.uid(objects[key])):
                return meta.uid(objects[key]) or made_up(key)
        return str(reference.get("uid", ""))

    return {
        key: meta.with_metadata(
            obj,
            uid=meta.uid(obj) or made_up(key),
            ownerReferences=[{**ref, "uid": owner_uid(key, ref)} for ref in meta.owners(obj)],
        )
        for key, obj in objects.items()
    }
