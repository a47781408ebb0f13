"""The verbs of the Kubernetes API, on plain dicts."""

import copy
import math
import re
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import quote

import trio

from pivot.errors import UsageError
from pivot.kube import replies
from pivot.kube.access import Access, ClientSettings
from pivot.kube.errors import CredentialError, ExpiredError, NotFoundError
from pivot.kube.handshake import shakes_hands
from pivot.kube.loader import load_profile
from pivot.kube.sender import JSON, Call, Sender
from pivot.kube.watch import Watch
from pivot.objects.keys import NAMESPACE, Obj
from pivot.objects.resources import Resource
from pivot.objects.sharing import share

PAGE_SIZE = 500
# After this many expired continue tokens, the list is asked for in one piece.
PAGED_TRIES = 3

_METADATA = f"{JSON};as=PartialObjectMetadata;g=meta.k8s.io;v=v1,{JSON}"
_METADATA_LIST = f"{JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,{JSON}"

# A mapping is a merge patch, and a list is a JSON patch.
Body = Obj | list[Obj]


@dataclass(frozen=True, slots=True)
class Listing:
    items: list[Obj] = field(repr=False)
    resource_version: str


@asynccontextmanager
async def connect(
    access: Access, settings: ClientSettings | None = None, name: str = "source"
) -> AsyncIterator["Client"]:
    """Load the credentials. Nothing is sent to the cluster until the first request."""
    profile = await trio.to_thread.run_sync(load_profile, access, abandon_on_cancel=True)
    try:
        await profile.credentials.current()
    except CredentialError as error:
        raise UsageError(
            f"pivot could not get credentials for the {name}. {error.cause}", error.remedy
        ) from None
    async with _opened(Sender(profile, settings or ClientSettings(), name)) as client:
        yield client


@asynccontextmanager
async def _opened(sender: Sender) -> AsyncIterator["Client"]:
    try:
        yield Client(sender)
    finally:
        sender.pool.close()


class Client:
    """A namespace of "" means a cluster-scoped object, or all namespaces.

    A write whose reply was lost is sent again, so give it a precondition, and expect that
    AlreadyExistsError or ConflictError may be the trace of its own first attempt.
    """

    def __init__(self, sender: Sender) -> None:
        self.name = sender.name
        self.server = str(sender.profile.endpoint.url).rstrip("/")
        # PEM text, or "" if the system's authorities are trusted or nothing is verified.
        self.authority = sender.profile.credentials.trust.certificates
        self.verifies = sender.profile.credentials.trust.verify
        self.server_name = sender.profile.endpoint.tls_server_name
        self.default_namespace = sender.profile.namespace
        self._sender = sender

    @property
    def requests(self) -> int:
        """Attempts so far."""
        return self._sender.tally.requests

    @property
    def timeout(self) -> float:
        return self._sender.settings.timeout

    @property
    def most_in_flight(self) -> int:
        return self._sender.window.most

    @property
    def in_flight_limit(self) -> int:
        """`most_in_flight`, or less while the server is overloaded."""
        return self._sender.window.size

    @property
    def before_write(self) -> Callable[[], None] | None:
        """Called right before each attempt of a real write. It raises to stop the write."""
        return self._sender.before_write

    @before_write.setter
    def before_write(self, hook: Callable[[], None] | None) -> None:
        self._sender.before_write = hook

    @property
    def redact(self) -> Callable[[Obj, str], str] | None:
        """Given the request body (a JSON patch is under "patch") and the server's message."""
        return self._sender.redact

    @redact.setter
    def redact(self, hook: Callable[[Obj, str], str] | None) -> None:
        self._sender.redact = hook

    def sibling(self, **changes: Any) -> AbstractAsyncContextManager["Client"]:
        """The same credentials and `redact`, with its own pool and limits and no `before_write`."""
        sender = Sender(self._sender.profile, replace(self._sender.settings, **changes), self.name)
        sender.redact = self.redact
        return _opened(sender)

    def hasty(self, retry_for: float, timeout: float = math.inf) -> "Client":
        """The same connections and limits, with less patience."""
        sender = copy.copy(self._sender)
        usual = sender.settings
        sender.settings = replace(
            usual, retry_for=min(retry_for, usual.retry_for), timeout=min(timeout, usual.timeout)
        )
        return Client(sender)

    def ignoring(self, warnings: re.Pattern[str] | None) -> "Client":
        """The same client, except that it does not pass on the warnings that match."""
        sender = copy.copy(self._sender)
        sender.settings = replace(sender.settings, ignored_warnings=warnings)
        return Client(sender)

    async def answers(self, timeout: float) -> bool:
        """Whether the server completes a TLS handshake in time. No credentials are sent."""
        profile = self._sender.profile
        return await shakes_hands(profile.endpoint, profile.credentials.trust, timeout)

    async def get(self, resource: Resource, namespace: str, name: str) -> Obj | None:
        """None only on the API server's own word about this very object."""
        # A reference in somebody's spec may hold a name that no object can have, or no namespace.
        if not _is_segment(name) or (resource.namespaced and not _is_segment(namespace)):
            return None
        try:
            return await self._object(
                _on_object("GET", "read", resource, namespace, name), resource
            )
        except NotFoundError:
            return None

    async def _object(self, call: Call, resource: Resource) -> Obj:
        reply = await self._sender.fetch(call)
        if not replies.is_object(reply, resource, name=call.names[-1]):
            raise self._sender.not_kubernetes(call)
        return reply

    async def list(
        self,
        resource: Resource,
        namespace: str,
        *,
        metadata_only: bool = False,
        label_selector: str = "",
        field_selector: str = "",
        at_version: str = "",
    ) -> Listing:
        """Every item as of one resourceVersion. ExpiredError if `at_version` is gone."""
        call = replace(
            _on_collection("list", resource, namespace),
            query=_given(labelSelector=label_selector, fieldSelector=field_selector),
            accept=_METADATA_LIST if metadata_only else JSON,
        )
        if at_version:
            exact = {"resourceVersion": at_version, "resourceVersionMatch": "Exact"}
            return await self._pages(call, resource, PAGE_SIZE, exact)
        for _ in range(PAGED_TRIES):
            try:
                return await self._pages(call, resource, PAGE_SIZE, {})
            except ExpiredError:
                continue
        return await self._pages(call, resource, 0, {})

    async def _pages(
        self, call: Call, resource: Resource, limit: int, position: Mapping[str, str]
    ) -> Listing:
        items: list[Obj] = []
        identity = {"apiVersion": resource.api_version, "kind": resource.kind}
        while True:
            query = {**call.query, **_given(limit=str(limit or "")), **position}
            page = await self._sender.fetch(replace(call, query=query))
            if not replies.is_page(page, resource):
                raise self._sender.not_kubernetes(call)
            for item in page["items"] or ():
                item.update(identity)
                share(item, items[-1] if items else None)
                items.append(item)
            metadata = page.get("metadata") or {}
            if not metadata.get("continue"):
                return Listing(items, metadata.get("resourceVersion", ""))
            position = {"continue": metadata["continue"]}

    async def create(
        self,
        resource: Resource,
        obj: Obj,
        *,
        manager: str = "pivot",
        dry_run: bool = False,
        strict: bool = False,
    ) -> Obj:
        """`strict` makes an unknown field an error, where the server would drop it."""
        namespace, name = _place(obj)
        call = Call(
            "POST",
            _path(resource, namespace, one=True),
            _write_query(manager, dry_run) | _given(fieldValidation="Strict" * strict),
            obj,
            resource=resource.plural,
            action=_action("create", resource, namespace, name),
            names=(namespace, name),
        )
        return await self._object(call, resource)

    async def replace(
        self,
        resource: Resource,
        obj: Obj,
        *,
        subresource: str = "",
        manager: str = "pivot",
        dry_run: bool = False,
    ) -> Obj:
        query = _write_query(manager, dry_run)
        call = _on_object("PUT", "update", resource, *_place(obj), subresource, query, obj)
        return await self._object(call, resource)

    async def patch(
        self,
        resource: Resource,
        namespace: str,
        name: str,
        patch: Body,
        *,
        subresource: str = "",
        manager: str = "pivot",
        dry_run: bool = False,
    ) -> Obj:
        """A failed `test` step, or another uid or resourceVersion, is a ConflictError."""
        # Looking for unknown fields would only yield warnings, and slows the server down.
        query = _write_query(manager, dry_run) | {"fieldValidation": "Ignore"}
        call = _on_object("PATCH", "patch", resource, namespace, name, subresource, query, patch)
        return await self._object(call, resource)

    async def delete(
        self,
        resource: Resource,
        namespace: str,
        name: str,
        *,
        uid: str = "",
        resource_version: str = "",
        orphan: bool = False,
        dry_run: bool = False,
    ) -> Obj | None:
        """None if the object is gone, and the object if it is still there, terminating.

        With `orphan`, it stays until the garbage collector has taken it off its dependents.
        """
        options: Obj = {
            "apiVersion": "v1",
            "kind": "DeleteOptions",
            "propagationPolicy": "Orphan" if orphan else "Background",
            "preconditions": _given(uid=uid, resourceVersion=resource_version),
        }
        # With a body, the server ignores options in the query.
        if dry_run:
            options["dryRun"] = ["All"]
        query = _write_query("", dry_run)
        call = _on_object("DELETE", "delete", resource, namespace, name, "", query, options)
        try:
            reply = await self._sender.fetch(call)
        except NotFoundError:
            return None
        if not replies.is_deletion(reply, resource, name):
            raise self._sender.not_kubernetes(call)
        # Some kinds answer with the object even when it has gone.
        metadata = reply.get("metadata") or {}
        stays = (
            metadata.get("finalizers")
            or metadata.get("deletionGracePeriodSeconds")
            or resource.group_kind == NAMESPACE
        )
        return reply if stays and metadata.get("deletionTimestamp") else None

    @asynccontextmanager
    async def watch(
        self,
        resource: Resource,
        namespace: str,
        *,
        since: str,
        metadata_only: bool = False,
        label_selector: str = "",
    ) -> AsyncIterator[Watch]:
        """Events after `since`. If that is "", what exists comes first, as ADDED."""
        start = Listing([], since)
        if since in ("", "0"):
            # The server's own opening events are in no order, so a stream could not resume in them.
            start = await self.list(
                resource, namespace, metadata_only=metadata_only, label_selector=label_selector
            )
        call = replace(
            _on_collection("watch", resource, namespace),
            query=_given(labelSelector=label_selector),
            accept=_METADATA if metadata_only else JSON,
            stream=True,
        )
        events = Watch(self._sender, call, resource, start.resource_version, start.items)
        try:
            await events.open()
            yield events
        finally:
            events.close()

    async def request(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, str] | None = None,
        body: Body | None = None,
        accept: str = JSON,
        retry_for: float | None = None,
    ) -> Obj:
        """Anything else that answers in JSON. Names within `path` must be escaped already."""
        call = Call(method.upper(), path, query or {}, body, accept, retry_for=retry_for, bulk=True)
        return await self._sender.fetch(call)


def _given(**values: str) -> dict[str, str]:
    return {key: value for key, value in values.items() if value}


def _write_query(manager: str, dry_run: bool) -> dict[str, str]:
    return _given(fieldManager=manager, dryRun="All" * dry_run)


def _place(obj: Obj) -> tuple[str, str]:
    metadata = obj.get("metadata") or {}
    return metadata.get("namespace") or "", metadata.get("name") or ""


def _is_segment(name: str) -> bool:
    # The server decodes %2F before it routes, and no name at all means the whole collection.
    return name not in ("", ".", "..") and "/" not in name


def _segment(name: str) -> str:
    if not _is_segment(name):
        raise UsageError(f"{name!r} cannot name an object or a namespace.", "Correct the name.")
    return quote(name, safe="", errors="replace")


def _path(resource: Resource, namespace: str, *, one: bool) -> str:
    root = f"/apis/{resource.api_version}" if resource.group else f"/api/{resource.version}"
    if resource.namespaced and (namespace or one):
        root += f"/namespaces/{_segment(namespace)}"
    return f"{root}/{resource.plural}"


def _action(verb: str, resource: Resource, namespace: str, name: str) -> str:
    return f"{verb} {'/'.join(filter(None, (resource.kind, namespace, name)))}"


def _on_collection(verb: str, resource: Resource, namespace: str) -> Call:
    where = f" in {namespace}" if namespace and resource.namespaced else ""
    return Call(
        "GET",
        _path(resource, namespace, one=False),
        resource=resource.plural,
        action=f"{verb} {resource.group_kind}{where}",
        bulk=True,
    )


def _on_object(
    method: str,
    verb: str,
    resource: Resource,
    namespace: str,
    name: str,
    subresource: str = "",
    query: Mapping[str, str] | None = None,
    body: Body | None = None,
) -> Call:
    path = f"{_path(resource, namespace, one=True)}/{_segment(name)}"
    if subresource:
        path, verb = f"{path}/{_segment(subresource)}", f"{verb} the {subresource} of"
    action = _action(verb, resource, namespace, name)
    return Call(
        method,
        path,
        query or {},
        body,
        resource=resource.plural,
        action=action,
        names=(namespace, name),
    )
