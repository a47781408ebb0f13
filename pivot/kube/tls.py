"""TLS contexts from certificates and keys held in memory."""

import os
import re
import ssl
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from pivot.kube.errors import CredentialError

_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[\w\s+/=]+-----END CERTIFICATE-----")


@dataclass(frozen=True, slots=True)
class Trust:
    """Whom to believe a server to be. With no authority, the system's are used."""

    authority: bytes = field(default=b"", repr=False)
    verify: bool = True

    @property
    def certificates(self) -> str:
        """Only these: a bundle may carry comments in any language, or even a key."""
        return b"\n".join(_CERTIFICATE.findall(self.authority)).decode()

    def context(self, certificate: bytes = b"", key: bytes = b"") -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        # As in Go, a trusted certificate need not be a root.
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        # Go ignores the Common Name too.
        context.hostname_checks_common_name = False
        if not self.verify:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        elif self.authority:
            _load_authority(context, self.certificates)
        else:
            context.load_default_certs()
        if certificate:
            _load_client(context, certificate, key)
        return context


def certified_name(host: str) -> str:
    """A final dot only keeps DNS from trying its search domains. No certificate has it."""
    return host.removesuffix(".")


def _load_authority(context: ssl.SSLContext, certificates: str) -> None:
    try:
        context.load_verify_locations(cadata=certificates)
    except (ssl.SSLError, ValueError):
        raise CredentialError(
            "The certificate authority is not a PEM certificate.", "Get a fresh kubeconfig."
        ) from None


def _load_client(context: ssl.SSLContext, certificate: bytes, key: bytes) -> None:
    try:
        with nameless_file(certificate) as certificate_path, nameless_file(key) as key_path:
            # Without a password, OpenSSL would prompt for one.
            context.load_cert_chain(certificate_path, key_path, password=b"")
    except OSError:
        raise CredentialError(
            "The client certificate and key are not a matching, unencrypted PEM pair.",
            "Get a fresh kubeconfig.",
        ) from None


@contextmanager
def nameless_file(content: bytes) -> Iterator[str]:
    """`ssl` reads keys only from paths. This one is in no directory, so it dies with us."""
    # A memfd keeps the key off the disk and needs no writable /tmp, but macOS has none.
    with (
        os.fdopen(os.memfd_create("pivot"), "w+b")
        if hasattr(os, "memfd_create")
        else tempfile.TemporaryFile()
    ) as file:
        file.write(content)
        file.flush()
        file.seek(0)
        yield f"/dev/fd/{file.fileno()}"
