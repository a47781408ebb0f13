"""A loopback TLS admission webhook, which a real API server calls for one namespace.

    def no_machines(call):
        if call.operation == "CREATE" and call.kind == "Machine" and not call.dry_run:
            return "Machines are not welcome here"

    with Webhook(planes.target, namespace, no_machines) as webhook:
        ...  # webhook.down(), webhook.up(), then read webhook.calls

The callback runs on the connection's own thread. It returns None to admit, or a message to deny.
With `mutating=True` it may also edit `call.object` in place. An exception in it fails the `with`
block. The namespace need not exist, and is not created.
"""

import base64
import contextlib
import copy
import secrets
import ssl
import threading
import time
from dataclasses import dataclass, field
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import orjson

_API = "/apis/admissionregistration.k8s.io/v1"
_PROBE_LABEL = "pivot.test/webhook-probe"
_DEADLINE_SECONDS = 60


@dataclass
class Call:
    operation: str  # CREATE, UPDATE (patches too) or DELETE
    kind: str
    name: str
    subresource: str
    dry_run: bool
    user: str
    object: dict | None = field(repr=False)  # None for a DELETE
    old: dict | None = field(repr=False)  # None for a CREATE
    denied: bool = False
    warnings: list = field(default_factory=list)  # the callback may add to these


class Webhook:
    """`resources` are plurals, such as "machines" or "machines/status". Leases never match.

    `callback` may be changed at any time. `.name` is what the API server's errors quote.
    """

    def __init__(
        self,
        plane,
        namespace,
        callback=None,
        *,
        mutating=False,
        operations=("CREATE", "UPDATE", "DELETE"),
        resources=("*",),
        side_effects="None",
    ):
        self.callback = callback
        self.calls = []
        self.missed = 0  # calls that came while it was down
        self.name = f"hook-{secrets.token_hex(4)}.pivot.test"
        self._plane = plane
        self._down = False
        self._errors = []
        self._probed = threading.Event()
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.load_cert_chain(plane.server_cert, plane.server_key)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), self._serve)
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        kind = ("Mutating" if mutating else "Validating") + "WebhookConfiguration"
        self._collection = f"{_API}/{kind.lower()}s"
        rule = {"apiGroups": ["*"], "apiVersions": ["*"], "scope": "Namespaced"}
        rule |= {"operations": list(operations), "resources": list(resources)}
        real = self._entry(self.name, "review", rule) | {
            "sideEffects": side_effects,
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "matchConditions": [
                {"name": "no-leases", "expression": "request.kind.kind != 'Lease'"}
            ],
        }
        # The API server loads both entries at once, so this one tells when the other is in force.
        rule = rule | {"operations": ["CREATE"], "resources": ["configmaps"]}
        probe = self._entry(f"probe.{self.name}", "probe", rule) | {
            "failurePolicy": "Ignore",
            "objectSelector": {"matchLabels": {_PROBE_LABEL: self.name}},
        }
        body = {"apiVersion": _API.removeprefix("/apis/"), "kind": kind}
        body |= {"metadata": {"name": self.name}, "webhooks": [real, probe]}
        try:
            self._send("POST", self._collection, body)
            self._wait(called=True)
        except BaseException:
            self.close()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def down(self):
        """Hang up on every call, so that the API server answers 500 "failed calling webhook"."""
        self._down = True

    def up(self):
        self._down = False

    def close(self):
        """Returns once the API server no longer calls it."""
        if server := self._server:
            self._server = None
            try:
                self._send("DELETE", f"{self._collection}/{self.name}")
                self._wait(called=False)
            finally:
                server.shutdown()
                server.server_close()
        if self._errors:
            raise self._errors.pop(0)

    def _entry(self, name, path, rule):
        return {
            "name": name,
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "failurePolicy": "Fail",
            "timeoutSeconds": 30,
            "rules": [rule],
            "clientConfig": {
                "url": f"https://127.0.0.1:{self._server.server_port}/{path}",
                "caBundle": base64.b64encode(self._plane.ca_cert.read_bytes()).decode(),
            },
        }

    def _send(self, method, path, body=None):
        return self._plane.api.request(method, path, body)

    def _wait(self, called):
        probe = {"metadata": {"name": self.name, "labels": {_PROBE_LABEL: self.name}}}
        deadline = time.monotonic() + _DEADLINE_SECONDS
        while True:
            self._probed.clear()
            self._send("POST", "/api/v1/namespaces/default/configmaps?dryRun=All", probe)
            if self._probed.is_set() == called:
                return
            assert time.monotonic() < deadline, f"the API server ignored a change to {self.name}"
            time.sleep(0.02)

    def _serve(self, sock, address, server):
        with contextlib.suppress(OSError), self._tls.wrap_socket(sock, server_side=True) as secured:
            _Handler(secured, address, self)

    def _review(self, path, request):
        """The response, or None to hang up."""
        response = {"uid": request["uid"], "allowed": True}
        if path.startswith("/probe"):
            self._probed.set()
            return response
        if self._down:
            self.missed += 1
            return None
        call = Call(
            request["operation"],
            request["kind"]["kind"],
            request.get("name", ""),
            request.get("subResource", ""),
            request.get("dryRun", False),
            request["userInfo"]["username"],
            copy.deepcopy(request.get("object")),
            request.get("oldObject"),
        )
        self.calls.append(call)
        try:
            denial = self.callback(call) if self.callback else None
        except BaseException as error:
            self._errors.append(error)
            return None
        response["warnings"] = call.warnings
        if denial is not None:
            call.denied = True
            return response | {"allowed": False, "status": {"code": 403, "message": denial}}
        if call.object != request.get("object"):
            patch = orjson.dumps(_patch(request["object"], call.object))
            response |= {"patchType": "JSONPatch", "patch": base64.b64encode(patch).decode()}
        return response


class Converter:
    """A conversion webhook. `convert(obj, api_version)` edits the object in place."""

    def __init__(self, plane, convert):
        self._convert = convert
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.load_cert_chain(plane.server_cert, plane.server_key)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Webhook._serve, self))
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        client = {
            "url": f"https://127.0.0.1:{self._server.server_port}/convert",
            "caBundle": base64.b64encode(plane.ca_cert.read_bytes()).decode(),
        }
        webhook = {"clientConfig": client, "conversionReviewVersions": ["v1"]}
        # For the CRD's spec.
        self.conversion = {"strategy": "Webhook", "webhook": webhook}

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def _review(self, _, request):
        wanted = request["desiredAPIVersion"]
        for obj in request["objects"]:
            self._convert(obj, wanted)
        converted = [obj | {"apiVersion": wanted} for obj in request["objects"]]
        return {
            "uid": request["uid"],
            "result": {"status": "Success"},
            "convertedObjects": converted,
        }


def _patch(old, new):
    """A JSON patch that replaces whole top-level fields."""
    removed = [{"op": "remove", "path": f"/{name}"} for name in old if name not in new]
    changed = [name for name in new if name not in old or old[name] != new[name]]
    return removed + [{"op": "add", "path": f"/{name}", "value": new[name]} for name in changed]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_POST(self):
        review = orjson.loads(self.rfile.read(int(self.headers["Content-Length"])))
        response = self.server._review(self.path, review.pop("request"))
        if response is None:
            self.close_connection = True
            return
        content = orjson.dumps(review | {"response": response})
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)
