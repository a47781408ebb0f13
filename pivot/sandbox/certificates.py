"""A throwaway certificate authority for one server and its clients."""

import datetime
import ipaddress
import ssl
from pathlib import Path

from pivot.errors import UsageError
from pivot.sandbox.binaries import EXTRA_REMEDY


def write(folder: Path) -> None:
    """Create `folder` with ca.crt, server.{crt,key}, admin.{crt,key} and tokens.key."""
    try:
        from cryptography import x509
        from cryptography.hazmat.primitives import hashes, serialization
        from cryptography.hazmat.primitives.asymmetric import ec
        from cryptography.x509.oid import ExtendedKeyUsageOID
    except ImportError:
        raise UsageError("Local control planes need the sandbox extra.", EXTRA_REMEDY) from None

    def save(name: str, content: bytes) -> None:
        (folder / name).touch(mode=0o600)
        (folder / name).write_bytes(content)

    def new_key(name: str) -> ec.EllipticCurvePrivateKey:
        key = ec.generate_private_key(ec.SECP256R1())
        layout = serialization.PrivateFormat.TraditionalOpenSSL
        pem = key.private_bytes(serialization.Encoding.PEM, layout, serialization.NoEncryption())
        save(f"{name}.key", pem)
        return key

    def issue(
        name: str, subject: str, key: ec.EllipticCurvePrivateKey, *extensions: x509.ExtensionType
    ) -> None:
        now = datetime.datetime.now(datetime.UTC)
        builder = x509.CertificateBuilder(
            issuer_name=x509.Name.from_rfc4514_string(authority),
            subject_name=x509.Name.from_rfc4514_string(subject),
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now - datetime.timedelta(hours=1),
            not_valid_after=now + datetime.timedelta(days=365),
        ).add_extension(x509.BasicConstraints(ca=name == "ca", path_length=None), critical=True)
        for extension in (
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(authority_key.public_key()),
            *extensions,
        ):
            builder = builder.add_extension(extension, critical=False)
        signed = builder.sign(authority_key, hashes.SHA256())
        save(f"{name}.crt", signed.public_bytes(serialization.Encoding.PEM))

    folder.mkdir(mode=0o700)
    authority, authority_key = "CN=pivot-sandbox-ca", ec.generate_private_key(ec.SECP256R1())
    signs_certificates = x509.KeyUsage(True, False, False, False, False, True, True, False, False)
    loopback = x509.SubjectAlternativeName(
        [x509.DNSName("localhost"), x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]
    )
    client, server = ExtendedKeyUsageOID.CLIENT_AUTH, ExtendedKeyUsageOID.SERVER_AUTH
    issue("ca", authority, authority_key, signs_certificates)
    # etcd dials itself with its serving certificate.
    both = x509.ExtendedKeyUsage([server, client])
    issue("server", "CN=localhost", new_key("server"), loopback, both)
    issue("admin", "CN=admin,O=system:masters", new_key("admin"), x509.ExtendedKeyUsage([client]))
    new_key("tokens")


def admin_context(folder: Path) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=folder / "ca.crt")
    context.load_cert_chain(folder / "admin.crt", folder / "admin.key")
    return context
