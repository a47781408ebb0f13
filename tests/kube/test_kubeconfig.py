"""Reading kubeconfigs. Nothing here sends a request."""

import json
import traceback

import pytest
import yaml

from pivot.errors import UsageError
from pivot.kube import Access, connect
from pivot.kube.endpoint import parse_url, proxy_from_environment
from pivot.kube.loader import load_profile

TOKEN = "sesame-token"
TEXT = f"""\
current-context: 2024
clusters:
- name: no
  cluster: {{server: "https://127.0.0.1:1/base/", insecure-skip-tls-verify: true}}
contexts:
- {{name: 2024, context: {{cluster: no, user: me, namespace: 007}}}}
- {{name: production, context: {{cluster: no, user: me}}}}
users:
- name: me
  user:
    token: {TOKEN}
"""
JSON = json.dumps(yaml.load(TEXT, yaml.BaseLoader), indent="\t")


async def summary(access):
    profile = load_profile(access)
    credential = await profile.credentials.current()
    return str(profile.endpoint), profile.namespace, credential.identity.authorization


@pytest.mark.parametrize("text", [TEXT, f"---\n{TEXT}---\n", JSON], ids=["yaml", "marked", "json"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
async def test_every_spelling_reads_the_same(tmp_path, text, newline, encoding):
    (tmp_path / "config").write_bytes(text.replace("\n", newline).encode(encoding))
    expected = ("https://127.0.0.1:1/base", "007", f"Bearer {TOKEN}")
    assert await summary(Access(str(tmp_path / "config"))) == expected


def test_a_file_in_a_legacy_code_page_is_refused(tmp_path):
    (tmp_path / "config").write_bytes(f"# café\n{TEXT}".encode("cp1252"))
    with pytest.raises(UsageError, match=r"not valid UTF-8 or UTF-16 text\. Save it as UTF-8"):
        load_profile(Access(str(tmp_path / "config")))


async def test_in_a_list_the_first_wins_and_paths_follow_their_file(tmp_path, monkeypatch):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/token").write_text("from-file\n")
    (tmp_path / "sub/first").write_text(
        "current-context: production\nclusters: null\nusers: [{name: me, user: {tokenFile: token}}]"
    )
    (tmp_path / "empty").touch()
    (tmp_path / "last").write_text(TEXT)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KUBECONFIG", "absent::empty:sub/first:last")
    assert (await summary(Access()))[1:] == ("default", "Bearer from-file")
    assert (await summary(Access(context="2024")))[1] == "007"
    assert (await summary(Access("last")))[2] == f"Bearer {TOKEN}"


async def test_credentials_are_never_sent_in_the_clear(tmp_path):
    (tmp_path / "config").write_text(TEXT.replace("https:", "http:"))
    assert (await summary(Access(str(tmp_path / "config"))))[2] == ""


async def test_a_password_becomes_basic_authentication(tmp_path):
    (tmp_path / "config").write_text(TEXT.replace(f"token: {TOKEN}", "{username: a, password: 1}"))
    assert (await summary(Access(str(tmp_path / "config"))))[2] == "Basic YTox"


@pytest.mark.parametrize(
    ("old", "new", "says"),
    [
        ("current-context: 2024", "current-context: prodution", "Did you mean 'production'"),
        ("current-context: 2024", "", "no current context. Name one of '2024', 'production'"),
        ("- name: me", "- name: you", "no user 'me'"),
        ("name: production", "name: 2024", "twice"),
        ("token: ", 'token: "', ":11: this is not valid YAML: found unexpected end"),
        ("token: ", "token: !!int ", "does not fit its tag"),
        ("token: ", "token: !!bool ", "does not fit its tag"),
        ("    token: ", "    - ", "other than a mapping"),
        (TOKEN, f"[{TOKEN}]", "not text"),
        (TOKEN, f'"{TOKEN}\\nmore"', "line break"),
        ("token: ", "client-certificate-data: ", "not base64"),
        ("token: ", "tokenFile: absent #", "token file"),
        ("token: ", "as-groups: [a] #", "no user"),
        ("token: ", "auth-provider: {name: gcp} #", "exec plugin"),
        ("127.0.0.1:1", f"me:{TOKEN}@127.0.0.1:port", "not a valid URL"),
        ("true", f'true, proxy-url: "ftp://me:{TOKEN}@127.0.0.1"', "scheme"),
        ("true", "true, certificate-authority-data: YQ==", "both"),
        ("true", "false, certificate-authority-data: YQ==", "not a PEM certificate"),
        ("true", "false, certificate-authority: absent", "cannot be read"),
        (TEXT, TOKEN, "not a kubeconfig"),
        (TEXT, "a: " + "[" * 5000, "nested more than"),
    ],
    ids=lambda value: value[:20],
)
async def test_a_bad_kubeconfig_is_explained_without_its_token(tmp_path, old, new, says):
    (tmp_path / "config").write_text(TEXT.replace(old, new))
    with pytest.raises(UsageError, match=says) as caught:
        async with connect(Access(str(tmp_path / "config"))):
            pass
    assert TOKEN not in "".join(traceback.format_exception(caught.value))
    assert caught.value.remedy


@pytest.mark.parametrize(
    ("rule", "server", "proxied"),
    [
        ("", "api.corp.test", True),
        ("", "localhost:6443", False),
        ("", "127.8.8.8", False),
        ("", "[::1]:6443", False),
        ("*", "api.corp.test", False),
        ("corp.test", "corp.test", False),
        ("other, CORP.test", "api.corp.test", False),
        ("corp.test", "evilcorp.test", True),
        (".corp.test", "corp.test", True),
        ("*.corp.test", "api.corp.test", False),
        ("corp.test:6443", "api.corp.test:6443", False),
        ("corp.test:6443", "api.corp.test", True),
        ("192.0.2.0/24", "192.0.2.7:6443", False),
        ("192.0.2.0/30", "192.0.2.7", True),
        ("2.7", "192.0.2.7", True),
        ("192.0.2.7:443", "192.0.2.7", False),
        ("2001:db8:0::1", "[2001:db8::1]", False),
        ("[2001:db8::1]:6443", "[2001:db8::1]", True),
    ],
)
def test_no_proxy_reads_as_in_go(rule, server, proxied):
    environ = {"https_proxy": "127.0.0.1:3128", "NO_PROXY": rule}
    proxy = proxy_from_environment(parse_url(f"https://{server}"), environ)
    assert (proxy and str(proxy)) == ("http://127.0.0.1:3128" if proxied else None)
