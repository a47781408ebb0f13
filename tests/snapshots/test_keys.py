"""Keys in the forms that people have them, and never in a message."""

import os

import pyrage
import pytest
from cryptography.hazmat.primitives import serialization as forms
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from pivot.errors import UsageError
from pivot.snapshots.store import keys
from tests.snapshots.samples import Keypair
from tests.support.commands import pivot


def ssh_pair(path, private, form=forms.PrivateFormat.OpenSSH):
    path.write_bytes(private.private_bytes(forms.Encoding.PEM, form, forms.NoEncryption()))
    public = private.public_key().public_bytes(forms.Encoding.OpenSSH, forms.PublicFormat.OpenSSH)
    return f"{public.decode()} a comment, with spaces"


def opens(sealed, path):
    return keys.decrypt(sealed, keys.load_identities([str(path)]), "It") == b"content"


def test_each_of_several_recipients_can_decrypt(tmp_path, key):
    other = Keypair(tmp_path / "other")
    edwards = ssh_pair(tmp_path / "ed", ed25519.Ed25519PrivateKey.generate())
    pem = forms.PrivateFormat.TraditionalOpenSSL
    old = ssh_pair(tmp_path / "rsa", rsa.generate_private_key(65537, 2048), pem)
    team = tmp_path / "team.txt"
    team.write_text(f"# on call\r\n\r\n{other.public}  \r\n{old}\r\n", "utf-8-sig")
    sealed = keys.encrypt(b"content", keys.load_recipients([key.public, str(team), edwards]))
    assert all(opens(sealed, tmp_path / name) for name in ("key.txt", "other", "ed", "rsa"))


def test_an_identity_may_be_one_of_many_in_utf_16_or_in_a_pipe(tmp_path, key):
    sealed = keys.encrypt(b"content", keys.load_recipients([key.public]))
    text = Keypair(tmp_path / "other").file.read_text() + key.file.read_text()
    (tmp_path / "windows").write_text(text, "utf-16", newline="\r\n")
    assert opens(sealed, tmp_path / "windows")
    reading, writing = os.pipe()
    os.write(writing, text.encode())
    os.close(writing)
    assert opens(sealed, f"/dev/fd/{reading}")
    os.close(reading)


def test_an_unusable_identity_says_what_to_do(tmp_path, key):
    ssh_pair(tmp_path / "ec", ec.generate_private_key(ec.SECP256R1()))
    for content, cause in (
        (key.public.encode(), "public key"),
        (b"# nothing\n", "no key"),
        (str(key.identity)[:-1].encode(), "line 1, is not an age identity"),
        (pyrage.encrypt(b"x", [key.identity.to_public()]), "age -d FILE"),
        (b"AGE-PLUGIN-YUBIKEY-1QQQ", "plugin"),
        ((tmp_path / "ec").read_bytes(), "neither an Ed25519 nor an RSA"),
        (b"#" * 2**21, "limit of 1 MiB"),
    ):
        key.file.write_bytes(content)
        with pytest.raises(UsageError, match=cause) as caught:
            keys.load_identities([str(key.file)])
        assert str(key.identity)[20:40] not in str(caught.value)


def test_a_private_key_is_never_echoed(tmp_path, key, store):
    secret = str(key.identity)
    ssh_pair(tmp_path / "ed", ed25519.Ed25519PrivateKey.generate())
    pem = (tmp_path / "ed").read_text()
    for words in (
        [secret],
        [secret.lower()],
        [secret.removeprefix("AGE-SECRET-KEY-")],
        [key.file],
        key.file.read_text().split(),
        [pem],
        pem.split(),
        [tmp_path / "ed"],
    ):
        flags = ["--store", store, "--kubeconfig", tmp_path / "none", "-o", "json"]
        result = pivot("snapshot", *flags, "--recipient", *words).expect(2)
        with pytest.raises(UsageError) as caught:
            keys.load_recipients([str(word) for word in words])
        said = (result.out + result.err + str(caught.value)).lower()
        assert secret[20:40].lower() not in said and pem.split()[5][:20].lower() not in said
    assert not store.exists()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "no recipient is given"),
        (["--recipient", ""], "Recipient 1 is empty"),
        (["--recipient", "age1typo"], "mistyped"),
        (["--recipient", "no-such-file"], "(no-such-file) cannot be read"),
        (["--recipient", "age1x", "--no-encryption"], "cannot be used with"),
        (["--no-encryption", "--fleet", "../up"], "cannot name a fleet"),
        (["--no-encryption", "--keep", "0"], "--keep is 0"),
    ],
)
def test_wrong_flags_are_refused_before_any_cluster_is_asked(store, tmp_path, flags, cause):
    result = pivot("snapshot", "--store", store, "--kubeconfig", tmp_path / "none", *flags)
    assert cause in result.expect(2).err
