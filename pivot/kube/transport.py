"""HTTP/1.1 over a pool of keep-alive connections. It knows nothing of Kubernetes or retries."""

import select
import ssl
import zlib

import trio

from pivot.kube import http1
from pivot.kube.endpoint import Endpoint
from pivot.kube.http1 import Head, Headers
from pivot.kube.tls import Trust, certified_name
from pivot.kube.tunnel import TunnelError, open_tunnel

CONNECT_TIMEOUT = 10.0
# Load balancers forget idle connections without a word, commonly after a minute.
MAX_IDLE = 50.0
_READ_SIZE = 2**16

FAULTS = (
    OSError,
    trio.BrokenResourceError,
    trio.ClosedResourceError,
    http1.BadRequestError,
    http1.BadAnswerError,
    zlib.error,
    TunnelError,
)


class TransportError(Exception):
    """No whole answer came. `remedy` is set when trying again cannot help."""

    def __init__(self, problem: str, *, remedy: str = "", stale: bool = False) -> None:
        super().__init__(problem)
        self.remedy = remedy
        # The server closed a kept connection just as we used it again.
        self.stale = stale


class Connection:
    def __init__(
        self, stream: trio.abc.Stream, tcp: trio.SocketStream, host: str, tls: ssl.SSLContext
    ) -> None:
        self.tls = tls
        self.idle_since: float | None = None
        self._stream = stream
        self._socket = tcp.socket
        self._host = (b"Host", host.encode())
        self._answers = http1.Answers()
        self._gzip: zlib._Decompress | None = None

    async def send(
        self, method: str, target: str, headers: Headers, body: bytes | None, timeout: float
    ) -> Head:
        answers = self._answers
        answers.expect()
        try:
            wire = http1.request(method, target, [self._host, *headers], body)
            with trio.move_on_after(timeout):
                await self._stream.send_all(wire)
                while answers.head is None:
                    await self._receive()
                zipped = (b"content-encoding", b"gzip") in answers.head.headers
                self._gzip = zlib.decompressobj(wbits=31) if zipped else None
                return answers.head
        except FAULTS as error:
            raise _explain(error, stale=self.idle_since is not None) from None
        raise _silence(timeout)

    async def read_some(self, timeout: float) -> bytes | None:
        """The next piece of the body, or None at its end."""
        try:
            while not (piece := self._answers.take_body()) and not self._answers.is_complete:
                with trio.move_on_after(timeout) as waiting:
                    await self._receive()
                if waiting.cancelled_caught:
                    raise _silence(timeout)
            if piece:
                return self._gzip.decompress(piece) if self._gzip else piece
        except FAULTS as error:
            raise _explain(error) from None
        return None

    async def read_all(self, timeout: float) -> bytes:
        pieces = []
        while (piece := await self.read_some(timeout)) is not None:
            pieces.append(piece)
        return b"".join(pieces)

    async def _receive(self) -> None:
        self._answers.feed(await self._stream.receive_some(_READ_SIZE))

    def rest(self) -> bool:
        """Get ready for another request, if the last exchange ended cleanly."""
        self.idle_since = trio.current_time()
        return self._answers.can_go_on

    def is_stale(self) -> bool:
        """Anything to read on an idle connection is the server hanging up."""
        if trio.current_time() - (self.idle_since or 0) > MAX_IDLE:
            return True
        poll = select.poll()
        poll.register(self._socket.fileno(), select.POLLIN)
        return bool(poll.poll(0))

    def close(self) -> None:
        self._socket.close()


class Pool:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._idle: list[Connection] = []
        self._open: set[Connection] = set()

    async def take(self, tls: ssl.SSLContext, timeout: float) -> Connection:
        while self._idle:
            connection = self._idle.pop()
            if connection.tls is tls and not connection.is_stale():
                return connection
            self._discard(connection)
        timeout = min(timeout, CONNECT_TIMEOUT)
        try:
            with trio.move_on_after(timeout):
                connection = await self._connect(tls)
                self._open.add(connection)
                return connection
        except FAULTS as error:
            raise _explain(error) from None
        raise TransportError(f"it accepted no connection within {timeout:.3g} s")

    def give_back(self, connection: Connection) -> None:
        if connection in self._open and connection.rest():
            self._idle.append(connection)
        else:
            self._discard(connection)

    def close(self) -> None:
        self._idle.clear()
        for connection in list(self._open):
            self._discard(connection)

    def _discard(self, connection: Connection) -> None:
        self._open.discard(connection)
        connection.close()

    async def _connect(self, tls: ssl.SSLContext) -> Connection:
        url = self._endpoint.url
        stream, tcp = await open_route(self._endpoint, tls)
        try:
            if url.scheme == "https":
                stream = await _secure(stream, tls, self._endpoint.tls_server_name or url.host)
        except BaseException:
            tcp.socket.close()
            raise
        return Connection(stream, tcp, url.authority, tls)


async def open_route(
    endpoint: Endpoint, tls: ssl.SSLContext
) -> tuple[trio.abc.Stream, trio.SocketStream]:
    """A byte stream to the server, through the proxy if there is one, and the socket under it."""
    url, proxy = endpoint.url, endpoint.proxy
    first_hop = proxy or url
    # trio sets TCP_NODELAY on every stream.
    tcp = await trio.open_tcp_stream(first_hop.host, first_hop.port)
    stream: trio.abc.Stream = tcp
    try:
        if proxy:
            if proxy.scheme == "https":
                stream = await _secure_proxy(stream, tls, proxy.host)
            await open_tunnel(stream, proxy, url)
    except BaseException:
        tcp.socket.close()
        raise
    return stream, tcp


async def _secure(stream: trio.abc.Stream, tls: ssl.SSLContext, name: str) -> trio.abc.Stream:
    try:
        # HTTP knows where an answer ends, so a server may hang up without saying so in TLS.
        secured = trio.SSLStream(
            stream, tls, server_hostname=certified_name(name), https_compatible=True
        )
    except ValueError:
        raise TransportError(
            f"{name!r} is not a host name", remedy="Correct `tls-server-name` in the kubeconfig."
        ) from None
    await secured.do_handshake()
    return secured


async def _secure_proxy(
    stream: trio.abc.Stream, cluster: ssl.SSLContext, name: str
) -> trio.abc.Stream:
    """A proxy may be signed by the system's authorities or the cluster's. It gets no client key."""
    tls = Trust(verify=cluster.verify_mode != ssl.CERT_NONE).context()
    if authorities := cluster.get_ca_certs(binary_form=True):
        tls.load_verify_locations(cadata=b"".join(authorities))
    return await _secure(stream, tls, name)


def _silence(timeout: float) -> TransportError:
    return TransportError(f"it gave no answer for {timeout:.3g} s")


def _explain(error: BaseException, *, stale: bool = False) -> TransportError:
    """Built from the kind of fault alone: a library's message may quote a header or a body."""
    while inner := error.exceptions[0] if isinstance(error, ExceptionGroup) else error.__cause__:
        error = inner
    if isinstance(error, ssl.SSLCertVerificationError):
        return TransportError(
            f"its certificate is not trusted ({error.verify_message.rstrip('.')})",
            remedy=(
                "Check `server`, `certificate-authority` and `tls-server-name` in the kubeconfig."
            ),
        )
    if isinstance(error, ssl.SSLError) and (reason := getattr(error, "reason", None) or ""):
        hopeless = any(word in reason for word in ("VERSION", "CERTIFICATE", "UNKNOWN_CA"))
        return TransportError(
            f"TLS failed ({reason.lower().replace('_', ' ')})",
            remedy="Check `server` and the client certificate in the kubeconfig." * hopeless,
            stale=stale,
        )
    if isinstance(error, TunnelError):
        remedy = "" if error.can_pass else "Check `proxy-url` in the kubeconfig, or HTTPS_PROXY."
        return TransportError(str(error), remedy=remedy)
    if isinstance(error, http1.BadRequestError):
        return TransportError("the request is not valid HTTP", remedy="Check the kubeconfig.")
    if isinstance(error, ConnectionRefusedError):
        return TransportError("the connection was refused")
    if isinstance(error, OSError) and not isinstance(error, ssl.SSLError) and error.strerror:
        return TransportError(error.strerror.lower(), stale=stale)
    return TransportError("the connection closed before the answer was complete", stale=stale)
