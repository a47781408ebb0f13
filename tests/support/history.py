"""Every change on both sides of a pair, in the one order in which it happened.

    with History(planes, namespace) as history:
        ...
    assert_promises(history.events)

An API server's watch relays etcd's. This reads that same stream one hop earlier, from the etcd
that the pair shares. There it has no gap when an API server restarts or dies, it covers every
kind, and its end can be proved: each revision holds an event, so all must be present.
"""

import base64
import contextlib
import http.client
from dataclasses import dataclass
from typing import NamedTuple

import orjson

from pivot.sandbox import certificates

_EVERYTHING = {"key": "AA==", "range_end": "AA=="}
_CHATTER = {"Event", "Lease"}


class Key(NamedTuple):
    group: str
    kind: str
    namespace: str
    name: str

    def __str__(self):
        return f"{self.kind}/{self.namespace}/{self.name}"


def key_of(body):
    metadata = body["metadata"]
    group = body["apiVersion"].rpartition("/")[0]
    return Key(group, body["kind"], metadata.get("namespace", ""), metadata["name"])


@dataclass(frozen=True)
class Event:
    revision: int
    side: str  # the plane's name
    type: str  # EXISTING (before recording began), ADDED, MODIFIED or DELETED
    object: dict  # for DELETED, its last state

    @property
    def key(self):
        return key_of(self.object)

    def __repr__(self):  # no Secret content in a failure
        return f"<{self.revision} {self.side} {self.type} {self.key}>"


class History:
    """Covers every kind in `namespaces` but Events and Leases, from the moment it is made.

    `extra_kinds` adds cluster-scoped kinds, as (apiVersion, kind).
    """

    def __init__(self, planes, namespaces, extra_kinds=()):
        planes = list(planes)
        if len({plane.etcd_url for plane in planes}) != 1:
            raise ValueError("One order across planes needs start_planes(shared_etcd=True).")
        self.events = None
        self._plane = planes[0]
        self._sides = {plane.name for plane in planes}
        self._namespaces = {namespaces} if isinstance(namespaces, str) else set(namespaces)
        self._extra = {(version.rpartition("/")[0], kind) for version, kind in extra_kinds}
        self._start = self._revision()

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        if kind is None:
            self.finish()

    def finish(self):
        """All events up to now. May be called again later."""
        end = self._revision()
        self.events = [*self._existing(), *self._changes(end)]
        return self.events

    def _existing(self):
        listing = self._range(**_EVERYTHING, keys_only=True, revision=self._start)
        folders = set()
        for entry in listing["kvs"]:
            folder = base64.b64decode(entry["key"]).decode().rpartition("/")[0]
            in_namespace = folder.rpartition("/")[2] in self._namespaces
            # A key names the resource and not the kind, so extra kinds are told by content.
            if in_namespace or (self._extra and folder.count("/") in (2, 3)):
                folders.add(folder)
        found = {}
        for folder in folders:
            span = {"key": _encode(folder + "/"), "range_end": _encode(folder + "0")}
            for entry in self._range(**span, revision=self._start).get("kvs", ()):
                if event := self._event("EXISTING", entry, int(entry["mod_revision"])):
                    found[entry["key"]] = event
        return sorted(found.values(), key=lambda event: event.revision)

    def _changes(self, end):
        seen = self._start
        # etcd's JSON gateway refuses a message of more than 4 MiB, so ask for fragments.
        request = {**_EVERYTHING, "start_revision": seen + 1, "prev_kv": True, "fragment": True}
        with self._post("watch", {"create_request": request}) as stream:
            while seen < end:
                result = orjson.loads(stream.readline())["result"]
                assert not result.get("canceled"), "etcd has compacted this history away"
                for change in result.get("events", ()):
                    revision = int(change["kv"]["mod_revision"])
                    assert revision in (seen, seen + 1), f"history skips from {seen} to {revision}"
                    seen = revision
                    if change.get("type") == "DELETE":
                        event = self._event("DELETED", change["prev_kv"], revision)
                    else:
                        kind = "MODIFIED" if "prev_kv" in change else "ADDED"
                        event = self._event(kind, change["kv"], revision)
                    if event:
                        yield event

    def _event(self, kind, entry, revision):
        side = base64.b64decode(entry["key"]).decode().lstrip("/").partition("/")[0]
        value = base64.b64decode(entry.get("value", ""))
        if side not in self._sides or not value.startswith(b"{"):
            return None
        body = orjson.loads(value)
        if "name" not in body.get("metadata", {}):
            return None
        key = key_of(body)
        if key[:2] in self._extra or (
            key.namespace in self._namespaces and key.kind not in _CHATTER
        ):
            body["metadata"]["resourceVersion"] = str(revision)
            return Event(revision, side, kind, body)
        return None

    def _revision(self):
        return int(self._range(key=_encode("none"))["header"]["revision"])

    def _range(self, **request):
        with self._post("kv/range", request) as response:
            return orjson.loads(response.read())

    @contextlib.contextmanager
    def _post(self, path, request):
        connection = http.client.HTTPSConnection(
            self._plane.etcd_url.removeprefix("https://"),
            context=certificates.admin_context(self._plane.etcd_folder),
            timeout=60,
        )
        with contextlib.closing(connection):
            connection.request("POST", f"/v3/{path}", orjson.dumps(request))
            with connection.getresponse() as response:
                assert response.status == 200, f"etcd refused {path}: {response.read(300)}"
                yield response


def _encode(text):
    return base64.b64encode(text.encode()).decode()
