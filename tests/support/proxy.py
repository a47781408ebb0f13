"""A loopback TLS proxy in front of a real plane, which logs requests and injects faults.

    def lose_first_create(request):
        if request.method == "POST" and request.answered and request.attempt == 1:
            return DROP

    with FaultProxy(planes.target, hook=lose_first_create) as proxy:
        ...  # use proxy.kubeconfig, then read proxy.log

The hook runs on the connection's own thread, twice for each request: before it is forwarded, and
once the server has answered (`request.answered`). It may do anything, such as change the cluster,
edit the request or call `proxy.block()`, and returns None to carry on, an `Answer` to send in the
server's stead, or DROP to close the connection. An exception in it fails the `with` block.
"""

import contextlib
import gzip
import http.client
import socket
import ssl
import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, urlencode, urlsplit

import orjson

DROP = object()
_HOP_BY_HOP = {"connection", "content-length", "host", "transfer-encoding"}


@dataclass
class Answer:
    """A Status with this code, unless `body` is given."""

    status: int
    message: str = "injected by the test proxy"
    reason: str = ""
    headers: dict = field(default_factory=dict)
    body: bytes | None = None

    def content(self):
        status = {"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": self.status}
        status |= {"reason": self.reason, "message": self.message}
        return orjson.dumps(status) if self.body is None else self.body


@dataclass
class Request:
    method: str
    path: str  # as sent, less the proxy's prefix
    query: dict
    headers: dict  # names in lower case
    body: object = field(repr=False)  # decoded JSON, or None
    connection: int  # connections are numbered from 1
    attempt: int  # counts requests with this method, path, query and body
    time: float
    answered: bool = False  # by the real server
    status: int = 0  # the server's or an Answer's; 0 if dropped before forwarding
    size: int = 0  # bytes of the response body, as sent
    dropped: bool = False
    # Only while the hook runs, and not for a watch.
    response: bytes = field(default=b"", repr=False)

    @property
    def is_write(self):
        return self.method != "GET" and "dryRun" not in self.query

    @property
    def is_watch(self):
        return self.query.get("watch") in ("true", "1")


class FaultProxy:
    """Forwards as the plane's admin, unless a request brings its own Authorization header.

    `delay` seconds are added to each round trip, and twice to each new connection (TCP and TLS).
    `hook` and `delay` may be changed at any time. `token` and `namespace` go in `.kubeconfig`.
    """

    def __init__(self, plane, hook=None, *, delay=0.0, prefix="", token=None, namespace=None):
        self.hook = hook
        self.delay = delay
        self.log = []
        # Called with each piece of a watch. It returns the bytes to send in its stead.
        self.on_events = None
        self._prefix = prefix
        self._upstream = urlsplit(plane.url).netloc
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.load_cert_chain(plane.server_cert, plane.server_key)
        self._anonymous = ssl.create_default_context(cafile=plane.ca_cert)
        self._admin = ssl.create_default_context(cafile=plane.ca_cert)
        self._admin.load_cert_chain(plane.client_cert, plane.client_key)
        self._lock = threading.Lock()
        self._attempts = Counter()
        self._sockets = set()
        self._errors = []
        self._closed = threading.Event()
        self._released = threading.Event()
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=256)
        self.url = f"https://127.0.0.1:{self._listener.getsockname()[1]}{prefix}"
        self.kubeconfig = plane.kubeconfig_for(server=self.url, token=token, namespace=namespace)
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    @property
    def writes(self):
        return [request for request in self.log if request.is_write]

    def block(self, seconds=None):
        """For a hook: wait for `release` or `close`. DROP if closed, so return what it returns."""
        self._released.wait(seconds)
        return DROP if self._closed.is_set() else None

    def release(self):
        """Let every blocked request go on. Later calls of `block` wait again."""
        released, self._released = self._released, threading.Event()
        released.set()

    def cut(self):
        """Break every open connection, watches and idle ones included."""
        with self._lock:
            for each in self._sockets:
                with contextlib.suppress(OSError):
                    each.shutdown(socket.SHUT_RDWR)

    def close(self):
        """From now on, connections are refused."""
        if not self._closed.is_set():
            self._closed.set()
            self._released.set()
            with contextlib.suppress(OSError):
                socket.create_connection(self._listener.getsockname(), 1).close()
            self._acceptor.join()
            self._listener.close()
            self.cut()
        if self._errors:
            raise self._errors.pop(0)

    def _accept(self):
        number = 0
        while True:
            client, _ = self._listener.accept()
            if self._closed.is_set():
                client.close()
                return
            number += 1
            threading.Thread(target=self._serve, args=(client, number), daemon=True).start()

    def _serve(self, client, number):
        with (
            contextlib.suppress(OSError, http.client.HTTPException),
            contextlib.ExitStack() as stack,
        ):
            self._track(stack.enter_context(client), stack)
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            time.sleep(2 * self.delay)
            secured = stack.enter_context(self._tls.wrap_socket(client, server_side=True))
            _Handler(secured, self, number, stack)

    def _track(self, sock, stack):
        """Keep a twin of the socket, which another thread can shut down without touching TLS."""
        twin = stack.enter_context(socket.fromfd(sock.fileno(), sock.family, sock.type))

        def forget():
            with self._lock:
                self._sockets.discard(twin)

        stack.callback(forget)
        with self._lock:
            self._sockets.add(twin)
        if self._closed.is_set():
            raise ConnectionAbortedError

    def _ask_hook(self, request):
        try:
            return self.hook(request) if self.hook else None
        except BaseException as error:
            self._errors.append(error)
            return DROP


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def __init__(self, sock, proxy, number, stack):
        self.proxy, self.number, self.stack = proxy, number, stack
        self.upstreams = {}
        super().__init__(sock, ("127.0.0.1", 0), None)

    def log_message(self, *_):
        pass

    def relay(self):
        proxy, url = self.proxy, urlsplit(self.path)
        length = int(self.headers.get("Content-Length", 0))
        if len(raw := self.rfile.read(length)) < length:
            raise ConnectionAbortedError
        if not url.path.startswith(f"{proxy._prefix}/"):
            self.answer(404, [("Content-Type", "text/html")], b"<h1>No such route</h1>")
            return
        with proxy._lock:
            identity = self.command, self.path, hash(raw)
            proxy._attempts[identity] += 1
            request = Request(
                self.command,
                url.path.removeprefix(proxy._prefix),
                dict(parse_qsl(url.query, keep_blank_values=True)),
                {name.lower(): ", ".join(self.headers.get_all(name)) for name in self.headers},
                orjson.loads(raw) if raw and "json" in self.headers.get_content_type() else None,
                self.number,
                proxy._attempts[identity],
                time.monotonic(),
            )
            proxy.log.append(request)
        time.sleep(proxy.delay / 2)
        verdict = proxy._ask_hook(request)
        if verdict is None:
            response = self.forward(
                request, raw if request.body is None else orjson.dumps(request.body)
            )
            streaming = request.is_watch and response.status == 200
            content = b"" if streaming else response.read()
            request.answered, request.status = True, response.status
            if proxy.hook:
                zipped = response.getheader("Content-Encoding") == "gzip"
                request.response = gzip.decompress(content) if zipped else content
                verdict = proxy._ask_hook(request)
                request.response = b""
            self.close_connection |= streaming
        time.sleep(proxy.delay / 2)
        if verdict is DROP:
            request.dropped = self.close_connection = True
        elif verdict is not None:
            request.status, request.size = verdict.status, len(verdict.content())
            headers = {"Content-Type": "application/json", **verdict.headers}
            self.answer(verdict.status, headers.items(), verdict.content())
        elif streaming:
            self.answer(200, response.getheaders(), None)
            while piece := response.read1(65536):
                request.size += len(piece)
                if piece := proxy.on_events(request, piece) if proxy.on_events else piece:
                    self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece))
            self.wfile.write(b"0\r\n\r\n")
        else:
            request.size = len(content)
            self.answer(response.status, response.getheaders(), content)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = relay

    def forward(self, request, body):
        proxy = self.proxy
        tls = proxy._anonymous if "Authorization" in self.headers else proxy._admin
        if tls not in self.upstreams or self.upstreams[tls].sock is None:
            upstream = http.client.HTTPSConnection(proxy._upstream, context=tls)
            self.stack.callback(upstream.close)
            upstream.connect()
            proxy._track(upstream.sock, self.stack)
            self.upstreams[tls] = upstream
        upstream = self.upstreams[tls]
        target = request.path + (f"?{urlencode(request.query)}" if request.query else "")
        upstream.putrequest(request.method, target, skip_accept_encoding=True)
        for name, value in self.headers.items():
            if name.lower() not in _HOP_BY_HOP:
                upstream.putheader(name, value.encode("latin-1"))
        upstream.putheader("Content-Length", len(body))
        upstream.endheaders(body)
        return upstream.getresponse()

    def answer(self, status, headers, content):
        """In one write. With no content, the head of a chunked stream."""
        lines = [f"HTTP/1.1 {status} {http.client.responses.get(status, 'Unknown')}"]
        lines += [f"{name}: {value}" for name, value in headers if name.lower() not in _HOP_BY_HOP]
        chunked = content is None
        lines.append("Transfer-Encoding: chunked" if chunked else f"Content-Length: {len(content)}")
        self.wfile.write("\r\n".join([*lines, "", ""]).encode("latin-1") + (content or b""))
