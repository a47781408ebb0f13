"""Recipients and identities, and age itself. No message here quotes what may be a private key."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyrage

from pivot.api.destination import PRIVATE_KEY
from pivot.errors import RefusedError, UsageError
from pivot.files.limits import MIB, printable
from pivot.files.text import decode
from pivot.snapshots.store.failures import DamagedError

MAX_KEY_FILE_BYTES = 1 * MIB
# Each costs a reader one key agreement for each identity.
MAX_RECIPIENTS = 256
AGE_MAGIC = b"age-encryption.org/"

# Part of a key that lost its prefix on the way.
_KEY_LIKE = re.compile(r"[A-Za-z0-9+=]{40}|\n")
_PUBLIC = re.compile(r"age1[a-z0-9]+$|(ssh|ecdsa|sk)-\S+ ")
_RECIPIENT_REMEDY = "Give an age1… key, an ssh-ed25519 or ssh-rsa public key, or a file of them."
_IDENTITY_REMEDY = "Give the path of a file from age-keygen, or of a private SSH key."

# pyrage's classes share no base, and have no stubs.
Recipient = Any
Identity = Any


class _Drained(str):
    """The path of a pipe, with what it gave."""

    text: str


def load_recipients(given: Sequence[str]) -> list[Recipient]:
    """Each is a public key, or a file with one a line."""
    found: dict[str, Recipient] = {}
    for number, text in enumerate(given, 1):
        for place, line in _recipient_lines(text.strip(), f"Recipient {number}"):
            found[line] = _recipient(line, place)
    if len(found) > MAX_RECIPIENTS:
        raise UsageError(f"There are {len(found)} recipients.", f"Give at most {MAX_RECIPIENTS}.")
    return list(found.values())


def load_identities(paths: Sequence[str]) -> list[Identity]:
    """Each is a file or a pipe, or `-` for stdin."""
    return [each for number, path in enumerate(paths, 1) for each in _identities(path, number)]


def rereadable(paths: Sequence[str]) -> tuple[str, ...]:
    """Paths that `load_identities` can take again and again. A pipe gives its key only once."""

    def drained(path: str, number: int) -> str:
        kept = _Drained(path)
        kept.text = _identity_text(path, number)
        return kept

    def is_file(path: str) -> bool:
        return path != "-" and os.path.isfile(os.path.expanduser(path))  # noqa: PTH111, PTH113 (Path's raise)

    return tuple(path if is_file(path) else drained(path, n) for n, path in enumerate(paths, 1))


def encrypt(plain: bytes, recipients: Sequence[Recipient]) -> bytes:
    try:
        return bytes(pyrage.encrypt(plain, list(recipients)))
    except pyrage.EncryptError as error:
        raise UsageError(f"Cannot encrypt: {error}", "Check the recipients.") from None


def decrypt(archive: bytes, identities: Sequence[Identity], label: str) -> bytes:
    header, ended, _ = archive[:MIB].partition(b"\n--- ")
    # age may add one stanza of its own, to keep parsers honest.
    if not ended or header.count(b"\n-> ") > MAX_RECIPIENTS + 1:
        raise DamagedError(f"its age header is cut short, or has over {MAX_RECIPIENTS} recipients")
    try:
        return bytes(pyrage.decrypt(archive, list(identities)))
    except (pyrage.DecryptError, OSError) as error:
        if "no matching key" in str(error).lower():
            raise RefusedError(
                f"{label} is not encrypted to any of the given identities.",
                "Give --identity with the private key of one of its recipients.",
            ) from None
        raise DamagedError("it does not decrypt, so it was truncated or altered") from None


def _recipient_lines(text: str, place: str) -> Iterator[tuple[str, str]]:
    if not text:
        raise UsageError(f"{place} is empty.", _RECIPIENT_REMEDY)
    if not PRIVATE_KEY.search(text) and not any(_PUBLIC.match(line) for _, line in _lines(text)):
        path = text
        text, place = _read(path, place, _RECIPIENT_REMEDY), printable(path)
    if PRIVATE_KEY.search(text):
        raise UsageError(
            f"{place} holds a private key.",
            "Give its public key: `age-keygen -y FILE` prints it, and SSH keeps it in FILE.pub.",
        )
    lines = _lines(text)
    if not lines:
        raise UsageError(f"{place} holds no key.", _RECIPIENT_REMEDY)
    for number, line in lines:
        yield (f"{place}, line {number}," if "\n" in text else place), line


def _recipient(line: str, place: str) -> Recipient:
    try:
        if line.startswith("age1"):
            return pyrage.x25519.Recipient.from_str(line)
        return pyrage.ssh.Recipient.from_str(" ".join(line.split()[:2]))
    except pyrage.RecipientError:
        raise UsageError(
            f"{place} is mistyped, or a type of key that pivot cannot use.", _RECIPIENT_REMEDY
        ) from None


def _identity_text(path: str, number: int) -> str:
    if isinstance(path, _Drained):
        return path.text
    if PRIVATE_KEY.search(path):
        raise UsageError(f"Identity {number} is a key, where a file is expected.", _IDENTITY_REMEDY)
    return _read(path, f"Identity {number}", _IDENTITY_REMEDY)


def _identities(path: str, number: int) -> list[Identity]:
    text, name, remedy = _identity_text(path, number), printable(path), _IDENTITY_REMEDY
    if text.lstrip().startswith((AGE_MAGIC.decode(), "-----BEGIN AGE ENCRYPTED")):
        raise UsageError(
            f"{name} is encrypted itself, and pivot never prompts.",
            "Decrypt it as you pass it: `--identity <(age -d FILE)`.",
        )
    if "PRIVATE KEY-----" in text:
        return [_ssh_identity(text, name)]
    found = []
    for line_number, line in _lines(text):
        if _PUBLIC.match(line):
            raise UsageError(f"{name} holds a public key, which cannot decrypt.", remedy)
        if line.startswith("AGE-PLUGIN-"):
            raise UsageError(
                f"{name} needs an age plugin, and pivot runs none.",
                "Decrypt the archive with age, and give the .tar.zst file as --store.",
            )
        try:
            found.append(pyrage.x25519.Identity.from_str(line))
        except pyrage.IdentityError:
            raise UsageError(
                f"{name}, line {line_number}, is not an age identity.", remedy
            ) from None
    if not found:
        raise UsageError(f"{name} holds no key.", remedy)
    return found


def _ssh_identity(text: str, name: str) -> Identity:
    try:
        return pyrage.ssh.Identity.from_buffer(f"{text.strip()}\n".encode())
    except pyrage.IdentityError:
        raise UsageError(
            f"{name} has a passphrase, or is neither an Ed25519 nor an RSA key of OpenSSH.",
            "pivot never prompts. Take the passphrase off a copy: `ssh-keygen -p -N '' -f COPY`.",
        ) from None


def _lines(text: str) -> list[tuple[int, str]]:
    numbered = enumerate(map(str.strip, text.split("\n")), 1)
    return [(number, line) for number, line in numbered if line and not line.startswith("#")]


def _read(path: str, place: str, remedy: str) -> str:
    """A pipe will do, so that a key can come from a password manager and never be on disk."""
    try:
        if path == "-":
            data = sys.stdin.buffer.read(MAX_KEY_FILE_BYTES + 1)
        else:
            with Path(path).expanduser().open("rb") as file:
                data = file.read(MAX_KEY_FILE_BYTES + 1)
    except (OSError, ValueError, RuntimeError) as error:
        shown = "" if _KEY_LIKE.search(path) else f" ({printable(path)})"
        reason = getattr(error, "strerror", None) or "not a path"
        raise UsageError(f"{place}{shown} cannot be read: {reason}.", remedy) from None
    if len(data) > MAX_KEY_FILE_BYTES:
        raise UsageError(f"{printable(path)} is larger than the limit of 1 MiB for keys.", remedy)
    return AGE_MAGIC.decode() if data.startswith(AGE_MAGIC) else decode(data, path)
