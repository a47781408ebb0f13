"""Sends one request until it succeeds or cannot. Every retry is decided here."""

import re
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import lru_cache
from urllib.parse import unquote, urlencode

import orjson
import trio

from pivot import __version__
from pivot.kube.access import ClientSettings, RequestRecord
from pivot.kube.credentials import Credential
from pivot.kube.errors import ApiError, CredentialError, KubeError, UnreachableError
from pivot.kube.failures import REMEDIES, Failure
from pivot.kube.http1 import Head
from pivot.kube.pacing import Backoff, TokenBucket, Window, retry_after
from pivot.kube.profile import Profile
from pivot.kube.redaction import mask, mask_secret, printable
from pivot.kube.transport import Connection, Pool, TransportError
from pivot.objects.keys import Obj

# A cluster that has never answered is tried for the first, and waited for up to the second.
FIRST_CONTACT_RETRY = 5.0
FIRST_CONTACT_LIMIT = 10.0
# How long a token file or plugin gets to come up with a credential that works.
CREDENTIAL_PATIENCE = 10.0
MAX_WARNINGS = 4096
# The API server's fixed limit. Far past it the server hangs up, which would look like an outage.
MAX_BODY = 3 * 2**20

JSON = "application/json"
_SECRETS_PATH = re.compile(r"/api/v1/(namespaces/[^/]+/)?secrets\b")
_WARNING = re.compile(r'\d{3} \S+ "((?:[^"\\]|\\.)*)"')


# Not frozen: that is slower to make, and there is one for each request.
@dataclass(slots=True)
class Call:
    method: str
    path: str
    query: Mapping[str, str] = field(default_factory=dict)
    body: Obj | list[Obj] | None = field(default=None, repr=False)
    accept: str = JSON
    resource: str = ""
    # What is being done, for messages: "create Secret/ns/name".
    action: str = ""
    retry_for: float | None = None
    # Takes as long as its answer is large, so its latency says nothing about load.
    bulk: bool = False
    stream: bool = False
    # The namespace and the name of the object concerned.
    names: tuple[str, ...] = ()

    @property
    def writes(self) -> bool:
        return self.method not in ("GET", "HEAD") and not self.query.get("dryRun")

    def __str__(self) -> str:
        return printable(self.action or f"send {self.method} {unquote(self.path)}")


@dataclass(slots=True, repr=False)
class Reply:
    head: Head
    body: bytes
    # Only for a stream that has opened. The caller gives it back to the pool.
    connection: Connection | None = None


@dataclass(slots=True)
class Tally:
    """Shared by a sender's copies."""

    requests: int = 0


@lru_cache(maxsize=64)
def _query_text(query: tuple[tuple[str, str], ...]) -> str:
    return f"?{urlencode(query)}" if query else ""


class Sender:
    def __init__(self, profile: Profile, settings: ClientSettings, name: str) -> None:
        self.name = name
        self.settings = settings
        self.tally = Tally()
        self.before_write: Callable[[], None] | None = None
        self.redact: Callable[[Obj, str], str] | None = None
        self.profile = profile
        self.pool = Pool(profile.endpoint)
        self.window = Window(settings.max_in_flight)
        self._bucket = TokenBucket(settings.qps) if settings.qps else None
        self._prefix = profile.endpoint.url.path.rstrip("/")
        self._headers = [(b"User-Agent", f"pivot/{__version__}".encode())]
        self._headers += [(key.encode(), value.encode()) for key, value in profile.impersonation]
        self._token = ""

    async def fetch(self, call: Call) -> Obj:
        reply = await self.send(call)
        try:
            parsed = orjson.loads(reply.body or b"{}")
        except orjson.JSONDecodeError:
            parsed = None
        if not isinstance(parsed, dict):
            raise self.not_kubernetes(call)
        return parsed

    async def send(self, call: Call) -> Reply:
        profile, credentials = self.profile, self.profile.credentials
        retry_for = self.settings.retry_for if call.retry_for is None else call.retry_for
        payload = None if call.body is None else orjson.dumps(call.body)
        if payload and len(payload) > MAX_BODY:
            excess = f"it has {len(payload):,} bytes, and an API server takes {MAX_BODY:,}"
            raise self.error(call, Failure(413, "RequestEntityTooLarge", excess))
        backoff: Backoff | None = None
        unauthorized: Backoff | None = None
        attempt, forgave_stale = 0, False
        while True:
            attempt += 1
            try:
                async with nullcontext() if call.stream else self.window.slots:
                    if self._bucket:
                        await self._bucket.take()
                    credential = await credentials.current()
                    # Time in the queue is not time spent trying.
                    backoff = backoff or Backoff()
                    reply = await self._attempt(call, payload, credential, attempt, backoff)
            except CredentialError:
                unauthorized = unauthorized or Backoff()
                if await unauthorized.wait(min(retry_for, CREDENTIAL_PATIENCE)):
                    continue
                raise
            except TransportError as error:
                assert backoff
                if error.stale and not forgave_stale:
                    forgave_stale = True
                    continue
                patience = retry_for if profile.answered else min(retry_for, FIRST_CONTACT_RETRY)
                if not error.remedy and await backoff.wait(patience):
                    continue
                raise self.unreachable(call, error) from None

            if 200 <= reply.head.status < 300:
                return reply
            failure = Failure.from_response(reply.head.status, reply.body)
            # A gateway's 502 or 503 is not the cluster answering.
            profile.answered |= failure.structured or failure.status < 500
            if failure.overload:
                self.window.rejected()
            if failure.status == 401 and not failure.denial and credentials.can_change:
                credentials.reject(credential)
                if unauthorized is None:
                    unauthorized = Backoff()
                    continue
                if await unauthorized.wait(min(retry_for, CREDENTIAL_PATIENCE)):
                    continue
            patience = retry_for if profile.answered else min(retry_for, FIRST_CONTACT_RETRY)
            asked = retry_after(reply.head.all(b"retry-after"))
            # A create has no precondition. Its conflict is the server's own, as over a quota.
            contended = call.method == "POST" and failure.reason == "Conflict"
            if not ((failure.can_pass or contended) and await backoff.wait(patience, asked)):
                raise self.error(call, failure)

    async def _attempt(
        self,
        call: Call,
        payload: bytes | None,
        credential: Credential,
        attempt: int,
        backoff: Backoff,
    ) -> Reply:
        began = trio.current_time()
        timeout = connect_timeout = self.settings.timeout
        if not self.profile.answered:
            connect_timeout = min(timeout, max(1.0, backoff.started + FIRST_CONTACT_LIMIT - began))
        target = self._prefix + call.path + _query_text(tuple(call.query.items()))
        connection, keep = None, False
        try:
            connection = await self.pool.take(credential.tls, connect_timeout)
            if self.before_write and call.writes:
                self.before_write()
            sent = trio.current_time()
            head = await connection.send(
                call.method,
                target,
                self._headers_for(call, credential),
                payload,
                # A write may rightly wait on a slow webhook, even as the first request.
                connect_timeout if call.method == "GET" else timeout,
            )
            succeeded = 200 <= head.status < 300
            self.profile.answered |= succeeded
            streaming = call.stream and succeeded
            body = b"" if streaming else await connection.read_all(timeout)
            if succeeded:
                kind = None if call.bulk or call.stream else (call.method, call.resource)
                self.window.answered(kind, trio.current_time() - sent)
            self._record(call, head.status, began, attempt)
            self._warn(call, head)
            keep = streaming
            return Reply(head, body, connection if keep else None)
        except TransportError:
            self._record(call, 0, began, attempt)
            raise
        finally:
            if connection and not keep:
                self.pool.give_back(connection)

    def _headers_for(self, call: Call, credential: Credential) -> list[tuple[bytes, bytes]]:
        headers = [*self._headers, (b"Accept", call.accept.encode())]
        if authorization := credential.identity.authorization:
            headers.append((b"Authorization", authorization.encode()))
            self._token = authorization.partition(" ")[2]
        if self.profile.compress and not call.stream:
            headers.append((b"Accept-Encoding", b"gzip"))
        if call.body is not None:
            form = b"json"
            if call.method == "PATCH":
                form = b"json-patch+json" if isinstance(call.body, list) else b"merge-patch+json"
            headers.append((b"Content-Type", b"application/" + form))
        return headers

    def _record(self, call: Call, status: int, began: float, attempt: int) -> None:
        self.tally.requests += 1
        if listener := self.settings.on_request:
            seconds = trio.current_time() - began
            listener(RequestRecord(call.method, call.resource, call.path, status, seconds, attempt))

    def _warn(self, call: Call, head: Head) -> None:
        if not (listener := self.settings.on_warning):
            return
        headers, seen = self.profile.warning_headers, self.profile.warnings_seen
        ignored = self.settings.ignored_warnings
        for header in head.all(b"warning"):
            # Most come again for every object of a kind, and masking one is slow.
            if hash(header) in headers or (ignored and ignored.search(header)):
                continue
            if max(len(headers), len(seen)) >= MAX_WARNINGS:
                headers.clear()
                seen.clear()
            headers.add(hash(header))
            for quoted in _WARNING.findall(header):
                text = self._safe(call, re.sub(r"\\(.)", r"\1", quoted))
                if text not in seen:
                    seen.add(text)
                    listener(text)

    def _safe(self, call: Call, message: str) -> str:
        def guard(text: str) -> str:
            if _SECRETS_PATH.match(call.path):
                text = mask_secret(text, call.body, stored=call.method != "POST")
            return mask(text, [self._token])

        # Guarded before the hook, which might mangle a value past recognition, and after it.
        message = guard(message)
        if self.redact:
            body = {"patch": call.body} if isinstance(call.body, list) else call.body
            message = guard(self.redact(body or {}, message))
        return printable(message)

    def error(self, call: Call, failure: Failure) -> ApiError:
        kind = failure.error_type(call.body, call.names)
        message = self._safe(call, failure.message)
        reason = failure.reason if re.fullmatch(r"[A-Za-z]{1,40}", failure.reason) else ""
        remedy = REMEDIES[kind]
        if kind is ApiError and not failure.structured:
            remedy = f"Check that {self.profile.endpoint} leads to a running API server."
        code = f"{failure.status} {reason}".strip()
        error = kind(
            f"Could not {call} on the {self.name} ({code}): "
            f"{message.rstrip('.') or 'it gave no reason'}.",
            remedy,
            status=failure.status,
            reason=reason,
            message=message,
        )
        error.cluster, error.overload = self.name, failure.overload
        return error

    def unreachable(self, call: Call, error: TransportError) -> UnreachableError:
        failed = UnreachableError(
            f"Could not reach the {self.name} at {self.profile.endpoint} to {call}: {error}.",
            error.remedy
            or "Check that the cluster is up and the address is right, then run the command again.",
        )
        failed.cluster = self.name
        return failed

    def not_kubernetes(self, call: Call) -> KubeError:
        return KubeError(
            f"Could not {call} on the {self.name}: "
            "the answer did not come from a Kubernetes API server.",
            f"Check that {self.profile.endpoint} is the API server, with its path prefix if any.",
        )
