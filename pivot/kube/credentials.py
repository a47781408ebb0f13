"""Keeps a credential fresh: one fetch at a time, on expiry and after a 401."""

import json
import math
import re
import ssl
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

import trio

from pivot.kube.errors import CredentialError
from pivot.kube.tls import Trust

REREAD_FILES_AFTER = 60.0
# However many requests fail together, a source that failed or was rejected is left alone this long.
REST = 1.0
EXPIRY_MARGIN = 10.0


@dataclass(frozen=True, slots=True, repr=False)
class Identity:
    authorization: str = ""
    certificate: bytes = b""
    key: bytes = b""
    # Seconds from when it was fetched.
    lifetime: float = math.inf


@dataclass(frozen=True, slots=True, repr=False, eq=False)
class Credential:
    identity: Identity
    tls: ssl.SSLContext


class Source(Protocol):
    @property
    def can_change(self) -> bool: ...

    async def fetch(self) -> Identity:
        """Called first, and then whenever the last identity has expired or was rejected."""


class Credentials:
    def __init__(self, source: Source, trust: Trust) -> None:
        self.can_change = source.can_change
        self._source = source
        self.trust = trust
        self._lock = trio.Lock()
        self._current: Credential | None = None
        self._fresh_until = -math.inf
        self._rejected_at = -math.inf
        self._failure = ("", "")
        self._failed_at = -math.inf

    async def current(self) -> Credential:
        if self._current and trio.current_time() < self._fresh_until:
            return self._current
        async with self._lock:
            if self._current and trio.current_time() < self._fresh_until:
                return self._current
            if trio.current_time() < self._failed_at + REST:
                raise CredentialError(*self._failure)
            try:
                self._current = self._prepare(await self._source.fetch())
            except CredentialError as error:
                self._failure, self._failed_at = (error.cause, error.remedy), trio.current_time()
                raise
            lifetime = self._current.identity.lifetime
            usable = max(lifetime - EXPIRY_MARGIN, lifetime / 2, REST)
            self._fresh_until = trio.current_time() + usable
            return self._current

    def reject(self, credential: Credential) -> None:
        """The server answered 401 to it."""
        now = trio.current_time()
        if credential is self._current and now >= self._rejected_at + REST:
            self._fresh_until, self._rejected_at = -math.inf, now

    def _prepare(self, identity: Identity) -> Credential:
        if not re.fullmatch(r"([!-~]+( +[!-~]+)*)?", identity.authorization):
            raise CredentialError(
                "The token has a line break or another character that HTTP cannot carry.",
                "Get a fresh token.",
            )
        pair, old = (identity.certificate, identity.key), self._current
        # Connections belong to a context, so keep it for as long as the certificate is the same.
        if old and pair == (old.identity.certificate, old.identity.key):
            return Credential(identity, old.tls)
        return Credential(identity, self.trust.context(*pair))


@dataclass(slots=True)
class FileSource:
    """A fixed identity, with those of its parts that are files read again each minute."""

    last: Identity = field(repr=False)
    token_file: str = ""
    certificate_file: str = ""
    key_file: str = ""

    @property
    def can_change(self) -> bool:
        return bool(self.token_file or (self.certificate_file and self.key_file))

    async def fetch(self) -> Identity:
        if not self.can_change:
            return self.last
        await trio.to_thread.run_sync(self._read, abandon_on_cancel=True)
        return replace(self.last, lifetime=REREAD_FILES_AFTER)

    def _read(self) -> None:
        """A file can be missing or half written while it rotates: the last good value stands."""
        if self.token_file:
            try:
                raw = Path(self.token_file).read_bytes()
                token, problem = raw.decode(json.detect_encoding(raw)).strip(), "it is empty"
            except (OSError, UnicodeError) as error:
                token, problem = "", getattr(error, "strerror", "it is not text")
            if token:
                self.last = replace(self.last, authorization=f"Bearer {token}")
            elif not self.last.authorization:
                raise CredentialError(
                    f"The token file {self.token_file} cannot be used: {problem}.",
                    "Check the path, and the program that writes the file.",
                )
        if self.certificate_file and self.key_file:
            try:
                pair = Path(self.certificate_file).read_bytes(), Path(self.key_file).read_bytes()
                Trust(verify=False).context(*pair)
            except (OSError, CredentialError):
                return
            if all(pair):
                self.last = replace(self.last, certificate=pair[0], key=pair[1])
