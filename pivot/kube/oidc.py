"""The `oidc` auth-provider: an ID token, renewed with a refresh token over verified TLS."""

import base64
import hashlib
import json
import math
import os
import re
import tempfile
import threading
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import quote_plus, urlencode, urlsplit

import orjson
import trio

from pivot.errors import UsageError
from pivot.kube.credentials import EXPIRY_MARGIN, Identity
from pivot.kube.endpoint import Endpoint, parse_url, proxy_from_environment
from pivot.kube.errors import CredentialError
from pivot.kube.kubeconfig import Entry, named, read_file
from pivot.kube.tls import Trust
from pivot.kube.transport import Pool, TransportError
from pivot.objects.keys import Obj

TIMEOUT = 15.0
_POLL_SECONDS = 0.02


@dataclass(slots=True, repr=False)
class _Login:
    """The newest tokens of one user. All clients share them, as a refresh token may work once."""

    id_token: str
    refresh_token: str
    # Not trio's: each of the daemon's runs has a thread and an event loop of its own.
    lock: threading.Lock = field(default_factory=threading.Lock)

    @asynccontextmanager
    async def locked(self) -> AsyncIterator[None]:
        # Polling can be cancelled, and a thread that waits for the lock cannot.
        while not self.lock.acquire(blocking=False):  # noqa: ASYNC110
            await trio.sleep(_POLL_SECONDS)
        try:
            yield
        finally:
            self.lock.release()


# By the provider, its client, and the tokens that a kubeconfig has, which may be read-only.
_logins: dict[bytes, _Login] = {}
# Several users may share a kubeconfig.
_rewriting = threading.Lock()


class OidcSource:
    def __init__(self, user: Entry, trust: Trust, fixed: Identity) -> None:
        self._user = user
        self._trust = trust
        self._fixed = fixed
        self._config = user.part("auth-provider").part("config")
        for key in ("idp-issuer-url", "client-id"):
            if not self._config.text(key):
                raise self._config.wrong(f"has no `{key}`")
        self._on_file = _tokens(user)
        self._handed_out = ""
        self.can_change = bool(self._on_file[1])

    async def fetch(self) -> Identity:
        self._read_file()
        login = _logins.setdefault(self._key(self._on_file), _Login(*self._on_file))
        async with login.locked():
            spent = login.id_token == self._handed_out and login.refresh_token
            if spent or _lifetime(login.id_token) < EXPIRY_MARGIN:
                # The lock's last holder may have saved other tokens, which are the ones to replace.
                self._read_file()
                await self._refresh(login)
            token = self._handed_out = login.id_token
        return replace(self._fixed, authorization=f"Bearer {token}", lifetime=_lifetime(token))

    def _key(self, tokens: tuple[str, str]) -> bytes:
        """A digest, since a daemon keeps one for each rotation."""
        parts = [self._config.text("idp-issuer-url"), self._config.text("client-id"), *tokens]
        return hashlib.sha256(repr(parts).encode()).digest()

    def _read_file(self) -> None:
        """kubectl, or another process, may have refreshed since."""
        if self._user.file.is_file():
            with suppress(UsageError, KeyError):
                users = named([read_file(self._user.file)], "user")
                self._on_file = _tokens(users[self._user.name])

    async def _refresh(self, login: _Login) -> None:
        if not login.refresh_token:
            raise _failed("the kubeconfig has no refresh token")
        issuer = self._config.text("idp-issuer-url").rstrip("/")
        discovery = await self._call(f"{issuer}/.well-known/openid-configuration")
        client, secret = self._config.text("client-id"), self._config.text("client-secret")
        form = {"grant_type": "refresh_token", "refresh_token": login.refresh_token}
        methods = discovery.get("token_endpoint_auth_methods_supported") or ["client_secret_basic"]
        basic = ""
        if secret and "client_secret_basic" in methods:
            basic = f"{quote_plus(client)}:{quote_plus(secret)}"
        else:
            form |= {"client_id": client} | ({"client_secret": secret} if secret else {})
        reply = await self._call(str(discovery.get("token_endpoint")), form, basic)
        login.id_token = str(reply.get("id_token") or "")
        if reply.get("refresh_token") not in (None, "", login.refresh_token):
            login.refresh_token = str(reply["refresh_token"])
            renewed = login.id_token, login.refresh_token
            _logins[self._key(renewed)] = login
            with _rewriting, suppress(OSError, UnicodeError):
                _rewrite(self._user.file, self._on_file, renewed)
        if not login.id_token:
            raise _failed("the provider's answer has no id_token")

    async def _call(self, address: str, form: dict[str, str] | None = None, login: str = "") -> Obj:
        try:
            url = parse_url(address, ("https",))
        except ValueError as error:
            raise _failed(f"the provider's address {error}") from None
        headers = [(b"Accept", b"application/json")]
        if form:
            headers.append((b"Content-Type", b"application/x-www-form-urlencoded"))
        if login:
            headers.append((b"Authorization", b"Basic " + base64.b64encode(login.encode())))
        query = urlsplit(address).query
        target = (url.path or "/") + (f"?{query}" if query else "")
        pool = Pool(Endpoint(url, proxy_from_environment(url)))
        try:
            connection = await pool.take(self._trust.context(), TIMEOUT)
            method, sent = ("POST", urlencode(form).encode()) if form else ("GET", None)
            head = await connection.send(method, target, headers, sent, TIMEOUT)
            body = await connection.read_all(TIMEOUT)
        except TransportError as error:
            raise _failed(f"{url} did not answer: {error}") from None
        finally:
            pool.close()
        with suppress(orjson.JSONDecodeError):
            if isinstance(reply := orjson.loads(body), dict):
                if head.status == 200:
                    return reply
                if re.fullmatch(r"(invalid|unauthorized)_[a-z_]+", str(reply.get("error"))):
                    raise _failed(f"{url} answered {reply['error']}")
        raise _failed(f"{url} gave no usable answer (HTTP {head.status})")


def _failed(problem: str) -> CredentialError:
    return CredentialError(
        f"The OIDC token cannot be renewed: {problem}.",
        "Log in again, and check `idp-issuer-url` and `idp-certificate-authority`.",
    )


def _tokens(user: Entry) -> tuple[str, str]:
    config = user.part("auth-provider").part("config")
    return config.text("id-token"), config.text("refresh-token")


def _lifetime(token: str) -> float:
    try:
        claims = orjson.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
        return float(claims.get("exp", math.inf)) - time.time()
    except (ValueError, IndexError, AttributeError, TypeError):
        return 0.0


def _rewrite(file: Path, old: tuple[str, str], new: tuple[str, str]) -> None:
    """Swap the tokens and nothing else. A rotated token that is not saved logs the user out."""
    file = file.resolve()
    if not file.is_file() or not os.access(file, os.W_OK):
        return
    raw = file.read_bytes()
    encoding = json.detect_encoding(raw)
    text = raw.decode(encoding)
    for before, after in zip(old, new, strict=True):
        if before and re.fullmatch(r"[\w.~+/=-]+", after):
            text = re.sub(rf"(-token[\"']?:\s*[\"']?){re.escape(before)}", rf"\g<1>{after}", text)
    descriptor, name = tempfile.mkstemp(dir=file.parent, prefix=f".{file.name}.")
    try:
        with os.fdopen(descriptor, "wb") as stream:
            status = file.stat()
            os.fchown(descriptor, status.st_uid, status.st_gid)
            os.fchmod(descriptor, status.st_mode & 0o777)
            stream.write(text.encode(encoding))
            stream.flush()
            os.fsync(descriptor)
        Path(name).replace(file)
    finally:
        Path(name).unlink(missing_ok=True)
