"""TCP relays between network namespaces. A socket file can be reached from all of them.

As a script, it opens the ways in and out of the namespace that it runs in, and becomes COMMAND:

    python capi_relays.py '[[LISTEN, DESTINATION], ...]' COMMAND...

An address is a port on loopback, or the path of a socket file.
"""

import contextlib
import json
import os
import socket
import sys
import threading
from pathlib import Path


def connect(address):
    family, where = _located(address)
    stream = socket.socket(family)
    try:
        stream.connect(where)
    except OSError:
        stream.close()
        raise
    return stream


class Relay:
    def __init__(self, address, destination):
        family, where = _located(address)
        if family == socket.AF_UNIX:
            Path(where).unlink(missing_ok=True)
        self._listener = socket.create_server(where, family=family)
        self._destination = destination
        self._clients = set()
        threading.Thread(target=self._accept, daemon=True).start()

    def lead_to(self, destination):
        """Also ends the connections to the earlier destination."""
        self._destination = destination
        _hang_up(*self._clients)

    def close(self):
        _hang_up(self._listener, *self._clients)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                self._clients.add(client)
                threading.Thread(target=self._carry, args=(client,), daemon=True).start()

    def _carry(self, client):
        with contextlib.suppress(OSError), client, connect(self._destination) as server:
            back = threading.Thread(target=_copy, args=(server, client), daemon=True)
            back.start()
            _copy(client, server)
            back.join()
        self._clients.discard(client)


def _located(address):
    if isinstance(address, int):
        return socket.AF_INET, ("127.0.0.1", address)
    return socket.AF_UNIX, str(address)


def _copy(source, sink):
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
    _hang_up(source, sink)


def _hang_up(*streams):
    for stream in streams:
        with contextlib.suppress(OSError):
            stream.shutdown(socket.SHUT_RDWR)


def _become(routes, command):
    """The relays run in a child, which ends when the command's end of a pipe closes."""
    (alive, held), (ready, listening) = os.pipe(), os.pipe()
    if os.fork() == 0:
        os.close(held)
        for route in routes:
            Relay(*route)
        os.close(listening)
        os.read(alive, 1)
        os._exit(0)
    os.close(listening)
    os.read(ready, 1)
    os.set_inheritable(held, True)
    os.execvp(command[0], command)


if __name__ == "__main__":
    _become(json.loads(sys.argv[1]), sys.argv[2:])
