# mypy: allow-untyped-calls
"""A small blocking admin client, on the official `kubernetes` one. Threads may share one."""

import builtins
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import orjson
from kubernetes.client import ApiClient, ApiException, Configuration
from urllib3.exceptions import HTTPError

from pivot.errors import PivotError

Object = dict[str, Any]

_TIMEOUT_SECONDS = 60
_BUSY_ATTEMPTS = 60
_KEPT_CONNECTIONS = 32


class ApiError(PivotError):
    """The server answered with an error."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def wait_for(condition: Callable[[], object], what: str, seconds: float = 180) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise PivotError(
                f"The sandbox gave up after waiting {seconds:.0f} s for {what}.",
                "Try again when the machine is less busy.",
            )
        time.sleep(0.1)


class Api:
    """Objects are named `(api_version, kind, namespace, name)`; the namespace may be empty.

    Further keywords become query parameters: `fieldManager="kubectl"`.
    """

    def __init__(
        self, url: str, authority: Path, certificate: Path | None = None, key: Path | None = None
    ) -> None:
        self._url = url
        configuration = Configuration(
            host=url,
            ssl_ca_cert=str(authority),
            cert_file=str(certificate) if certificate else None,
            key_file=str(key) if key else None,
            # Otherwise it would take HTTPS_PROXY to reach loopback.
            proxy="",
            # Tests cause outages on purpose, and must see them.
            retries=False,
            connection_pool_maxsize=_KEPT_CONNECTIONS,
        )
        self._client = ApiClient(configuration)
        self._plurals: dict[tuple[str, str], tuple[str, bool]] = {}

    def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        query: Mapping[str, str] | None = None,
        content_type: str = "application/json",
        accept: str = "application/json, */*",
    ) -> Any:
        """The decoded answer, or its text where that is not JSON. ConnectionError if none came."""
        url = self._url + (f"{path}?{urlencode(query)}" if query else path)
        headers = {"Content-Type": content_type, "Accept": accept, "User-Agent": "sandbox"}
        for _ in range(_BUSY_ATTEMPTS):
            try:
                response = self._client.call_api(
                    method, url, headers, body, _request_timeout=_TIMEOUT_SECONDS
                )
                content = response.read()
            except (ApiException, HTTPError) as error:
                raise ConnectionError(f"{method} {url} got no answer: {error}") from error
            if response.status != 429:  # which a kind answers until its cache has filled
                break
            time.sleep(0.25)
        is_json = "json" in response.getheader("Content-Type", "")
        answer: Any = orjson.loads(content) if is_json else content.decode(errors="replace")
        if response.status >= 400:
            message = answer.get("message") if is_json else answer[:300]
            raise ApiError(response.status, f"{method} {path}: {response.status} {message}")
        return answer

    def path(self, api_version: str, kind: str, namespace: str = "", name: str = "") -> str:
        root = f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"
        if (api_version, kind) not in self._plurals:
            for entry in self.request("GET", root)["resources"]:
                if "/" not in entry["name"]:
                    self._plurals[api_version, entry["kind"]] = entry["name"], entry["namespaced"]
        if (api_version, kind) not in self._plurals:
            raise ApiError(404, f"{api_version} has no kind {kind}.")
        plural, namespaced = self._plurals[api_version, kind]
        scope = ["namespaces", namespace] if namespaced and namespace else []
        return "/".join([root, *(quote(part, safe="") for part in (*scope, plural, name) if part)])

    def get(self, api_version: str, kind: str, namespace: str, name: str) -> Object:
        return self._object("GET", self.path(api_version, kind, namespace, name), None, {})

    def find(self, api_version: str, kind: str, namespace: str, name: str) -> Object | None:
        try:
            return self.get(api_version, kind, namespace, name)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def list(
        self, api_version: str, kind: str, namespace: str = "", **query: str
    ) -> builtins.list[Object]:
        items = self._object("GET", self.path(api_version, kind, namespace), None, query)["items"]
        return [{"apiVersion": api_version, "kind": kind, **item} for item in items]

    def create(self, body: Object, **query: str) -> Object:
        return self._object("POST", self.path(*address(body)[:3]), body, query)

    def apply(self, body: Object, manager: str, **query: str) -> Object:
        query = {"fieldManager": manager, **query}
        path = self.path(*address(body))
        return self._object("PATCH", path, body, query, "application/apply-patch+yaml")

    def put(self, body: Object, **query: str) -> Object:
        return self._object("PUT", self.path(*address(body)), body, query)

    def put_status(self, body: Object, **query: str) -> Object:
        return self._object("PUT", self.path(*address(body)) + "/status", body, query)

    def patch(
        self,
        api_version: str,
        kind: str,
        namespace: str,
        name: str,
        patch: Object | builtins.list[Object],
        *,
        subresource: str = "",
        **query: str,
    ) -> Object:
        """A dict is a merge patch, and a list is a JSON patch."""
        path = f"{self.path(api_version, kind, namespace, name)}/{subresource}".rstrip("/")
        style = "merge" if isinstance(patch, dict) else "json"
        return self._object("PATCH", path, patch, query, f"application/{style}-patch+json")

    def delete(self, api_version: str, kind: str, namespace: str, name: str, **query: str) -> None:
        self.request("DELETE", self.path(api_version, kind, namespace, name), query=query)

    def ensure_namespace(self, name: str) -> None:
        self.ensure({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})

    def ensure(self, body: Object) -> None:
        """Create an object unless one of its name exists."""
        try:
            self.create(body)
        except ApiError as error:
            if error.status != 409:
                raise

    def close(self) -> None:
        """Drop the idle connections. The client stays usable."""
        self._client.close()

    def _object(
        self,
        method: str,
        path: str,
        body: object,
        query: Mapping[str, str],
        content_type: str = "application/json",
    ) -> Object:
        answer: Object = self.request(method, path, body, query=query, content_type=content_type)
        return answer


def address(body: Object) -> tuple[str, str, str, str]:
    """An object's name as the client's methods take it: `api.get(*address(body))`."""
    metadata = body["metadata"]
    return body["apiVersion"], body["kind"], metadata.get("namespace", ""), metadata.get("name", "")
