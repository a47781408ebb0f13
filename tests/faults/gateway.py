"""A cluster's stable address, which can fail in several ways and come back."""

import socket
import threading

from tests.support.proxy import Answer, FaultProxy

_PLAIN = {"Content-Type": "text/plain"}
# pivot gives up on this at once, where it would try a broken connection again.
DEAD = Answer(401, "this process is dead", "Unauthorized")
UNAVAILABLE = Answer(503, headers=_PLAIN, body=b"no healthy upstream")
_NO_ROUTE = Answer(404, headers=_PLAIN, body=b"404 page not found")


class Gateway(FaultProxy):
    """`state` is "up", "down", "503", "404" or "404-" and the plural that has no route."""

    def __init__(self, plane):
        super().__init__(plane, self._answer)
        self.state = "up"
        self.fuse = None
        self._writing = set()
        self._idle = threading.Condition()

    def switch(self, state):
        if state == "down" and self.state != "down":
            address = self._listener.getsockname()
            self.close()
            # Bound and not listening: connections are refused, and nobody else gets the port.
            self._listener = socket.socket()
            self._listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            self._listener.bind(address)
        elif state != "down" and self.state == "down":
            self._listener.listen(256)
            self._closed.clear()
            self._acceptor = threading.Thread(target=self._accept, daemon=True)
            self._acceptor.start()
        self.state = state

    def settle(self):
        """Wait for writes that their sender has given up on."""
        with self._idle:
            assert self._idle.wait_for(lambda: not self._writing, 60), "a write never ended"
        self.log.clear()

    def _answer(self, request):
        if request.answered:
            with self._idle:
                self._writing.discard(id(request))
                self._idle.notify_all()
            return self.fuse and self.fuse.after(self, request)
        if verdict := self._outage(request) or (self.fuse and self.fuse.before(self, request)):
            return verdict
        if request.is_write:
            with self._idle:
                self._writing.add(id(request))
        return None

    def _outage(self, request):
        code, _, plural = self.state.partition("-")
        if code == "404" and plural in ("", *request.path.split("/")):
            return _NO_ROUTE
        return UNAVAILABLE if code == "503" else None


class Fuse:
    """Once so many writes have landed on any gateway, these ones give nothing but `answer`."""

    def __init__(self, writes, gateways, answer):
        self._left, self._gateways, self._answer = writes, gateways, answer
        self._lock = threading.Lock()

    @property
    def blown(self):
        return self._left <= 0

    def before(self, gateway, request):
        if not (self.blown and gateway in self._gateways):
            return None
        # pivot asks for a Lease, and for its namespace, for as long as that Lease would last.
        patient = "/leases" in request.path or request.path == "/api/v1/namespaces"
        return DEAD if patient else self._answer

    def after(self, gateway, request):
        chatter = "authorization.k8s.io" in request.path or request.path.endswith("/events")
        if request.is_write and not chatter:
            with self._lock:
                self._left -= 1
        return self.before(gateway, request)
