# mypy: allow-untyped-calls
"""Loads a context's or a pod's credentials.

The `kubernetes` package loads a user's token or password, and a pod's service account. It takes
longer to import than a small plan takes to make, so users who have neither do without it. Given
more, it writes keys to temporary files, hides a failed plugin, refreshes OIDC tokens without
verifying TLS, ignores impersonation and quotes tokens in errors.
"""

import base64
import json
import os
import re
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import quote

from pivot.errors import UsageError
from pivot.kube.access import Access
from pivot.kube.credentials import Credentials, FileSource, Identity, Source
from pivot.kube.endpoint import Endpoint, parse_url, proxy_from_environment
from pivot.kube.kubeconfig import Context, Entry, find_context
from pivot.kube.oidc import OidcSource
from pivot.kube.plugin import PluginSource
from pivot.kube.profile import Profile
from pivot.kube.tls import Trust

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_IN_POD = "KUBERNETES_SERVICE_HOST"


def load_profile(access: Access) -> Profile:
    if access.in_cluster and not os.environ.get(_IN_POD):
        raise UsageError(
            "The configuration sets `in_cluster` for a cluster, but pivot is not running in a pod.",
            "Give that cluster a `kubeconfig` instead.",
        )
    context = None if access.in_cluster else find_context(access)
    return _from_pod() if context is None else _from_context(context)


def _from_context(context: Context) -> Profile:
    cluster, user = context.cluster, context.user
    if not cluster.text("server"):
        raise cluster.wrong("has no `server`")
    authorization, proxy_url = _authorization(user), cluster.text("proxy-url").strip()
    try:
        url = parse_url(cluster.text("server").strip().rstrip("/"), ("https", "http"))
    except ValueError as error:
        raise cluster.wrong(f"has a `server` that {error}") from None
    try:
        proxy = parse_url(proxy_url) if proxy_url else proxy_from_environment(url)
    except ValueError as error:
        raise cluster.wrong(f"has a `proxy-url` that {error}") from None
    verify = not cluster.flag("insecure-skip-tls-verify")
    trust = Trust(_material(cluster, "certificate-authority"), verify)
    if trust.authority and not trust.verify:
        raise cluster.wrong(
            "has both a certificate authority and `insecure-skip-tls-verify`",
            "Remove one of the two.",
        )
    # Like client-go, never send credentials in the clear.
    secure = url.scheme == "https"
    source = _source(context, authorization, trust) if secure else FileSource(Identity())
    return Profile(
        Endpoint(url, proxy, cluster.text("tls-server-name").strip()),
        Credentials(source, trust),
        context.namespace,
        _impersonation(user),
        compress=not cluster.flag("disable-compression"),
    )


def _authorization(user: Entry) -> str:
    if user.text("username") and (user.text("token") or user.text("tokenFile")):
        raise user.wrong("has both a token and a username", "Remove one of the two.")
    login = {"token": user.text("token").strip()}
    if user.text("username"):
        login |= {key: user.text(key) for key in ("username", "password")}
    if not any(login.values()):
        return ""
    from kubernetes.config import ConfigException, kube_config

    document = {
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "clusters": [{"name": "it", "cluster": {}}],
        "users": [{"name": "it", "user": login}],
    }
    loaded = SimpleNamespace(api_key={})
    try:
        kube_config.KubeConfigLoader(document, active_context="it").load_and_set(loaded)
    except (ConfigException, ValueError):
        raise user.wrong("has credentials that cannot be loaded") from None
    return str(loaded.api_key.get("BearerToken", ""))


def _source(context: Context, authorization: str, trust: Trust) -> Source:
    user = context.user
    fixed = Identity(
        authorization, _material(user, "client-certificate"), _material(user, "client-key")
    )
    if fixed.certificate and not fixed.key:
        raise user.wrong("has a client certificate and no client key")
    provider = user.part("auth-provider")
    if provider.fields and user.part("exec").fields:
        raise user.wrong("has both `exec` and `auth-provider`", "Remove one of the two.")
    if provider.fields:
        if provider.text("name") != "oidc":
            raise user.wrong(
                f"uses the auth-provider {provider.text('name')!r}, which kubectl has dropped too",
                "Use that provider's exec plugin, such as gke-gcloud-auth-plugin or kubelogin.",
            )
        authority = _material(provider.part("config"), "idp-certificate-authority")
        return OidcSource(user, Trust(authority), fixed)
    if user.part("exec").fields and not (
        authorization or fixed.certificate or user.text("tokenFile")
    ):
        return PluginSource(user.part("exec"), context.cluster, trust)
    return FileSource(
        fixed, user.path("tokenFile"), user.path("client-certificate"), user.path("client-key")
    )


def _material(entry: Entry, key: str) -> bytes:
    """A certificate or key, inline or from a file, in memory."""
    inline, path = "".join(entry.text(f"{key}-data").split()), entry.path(key)
    if inline and path:
        raise entry.wrong(f"has both `{key}` and `{key}-data`", "Remove one of the two.")
    try:
        if not path:
            return base64.b64decode(inline, validate=True)
        raw = Path(path).read_bytes()
        return raw.decode(json.detect_encoding(raw)).encode()
    except OSError as error:
        raise entry.wrong(
            f"names the `{key}` {path}, which cannot be read: {error.strerror}", "Check the path."
        ) from None
    except ValueError:
        problem = f"`{key}-data` that is not base64" if inline else f"`{key}` that is not PEM text"
        raise entry.wrong(f"has a {problem}") from None


def _impersonation(user: Entry) -> tuple[tuple[str, str], ...]:
    extra = user.part("as-user-extra")
    headers = [("Impersonate-Group", group) for group in user.texts("as-groups")]
    headers += [
        (f"Impersonate-Extra-{quote(str(key), safe='')}", value)
        for key in extra.fields
        for value in extra.texts(key)
    ]
    if user.text("as-uid"):
        headers.append(("Impersonate-Uid", user.text("as-uid")))
    if user.text("as"):
        headers.append(("Impersonate-User", user.text("as")))
    elif headers:
        raise user.wrong(
            "impersonates groups, a UID or extras, but no user", "Add `as` with the user's name."
        )
    if any(re.search(r"[\x00-\x1f\x7f]", value) for _, value in headers):
        raise user.wrong("impersonates a name that has a control character")
    return tuple((name, value.strip()) for name, value in headers)


def _from_pod() -> Profile:
    if not os.environ.get(_IN_POD):
        raise UsageError(
            "There is no kubeconfig: none was named, KUBECONFIG is unset and ~/.kube/config "
            "does not exist.",
            "Name one with --kubeconfig.",
        )
    from kubernetes.config import ConfigException, incluster_config

    token, authority = SERVICE_ACCOUNT / "token", SERVICE_ACCOUNT / "ca.crt"
    named = SERVICE_ACCOUNT / "namespace"
    loaded = SimpleNamespace(api_key={})
    try:
        incluster_config.InClusterConfigLoader(
            str(token), str(authority), try_refresh_token=False
        ).load_and_set(loaded)
        url = parse_url(loaded.host)
        trust = Trust(authority.read_bytes())
        namespace = os.environ.get("POD_NAMESPACE") or (named.exists() and named.read_text())
    except (ConfigException, OSError, ValueError):
        raise UsageError(
            f"There is no kubeconfig, and no usable service account in {SERVICE_ACCOUNT}.",
            "Mount the pod's service account token, or name a kubeconfig with --kubeconfig.",
        ) from None
    return Profile(
        Endpoint(url, proxy_from_environment(url)),
        Credentials(FileSource(Identity(), str(token)), trust),
        (namespace or "default").strip(),
    )
