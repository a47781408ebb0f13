"""Runs a command in a network namespace that has only loopback.

    python -m tests.support.isolation COMMAND...

The providers' controllers serve their webhooks on every interface, and have no flag against it.
"""

import fcntl
import os
import shutil
import socket
import struct
import subprocess
import sys
from pathlib import Path

_UNSHARE = ("unshare", "--user", "--map-root-user", "--net")
_GET_FLAGS, _SET_FLAGS, _UP = 0x8913, 0x8914, 0x1
_REQUEST = struct.Struct("16sH22x")
# Holds the identity of the namespace that `_enter` prepared.
_ENTERED = "PIVOT_TEST_NETWORK_NAMESPACE"


def why_unavailable():
    """None if this machine lets us make a network namespace."""
    if sys.platform != "linux" or not shutil.which("unshare"):
        return "a network namespace needs Linux and unshare"
    tried = subprocess.run([*_UNSHARE, "true"], capture_output=True, text=True)
    return f"no network namespace can be made: {tried.stderr.strip()}" if tried.returncode else None


def is_isolated():
    """Whether this process is in a namespace of our making, and only loopback is up there."""
    return (
        _ENTERED in os.environ
        and os.environ[_ENTERED] == _namespace()
        and [name for _, name in socket.if_nameindex() if _flags(name) & _UP] == ["lo"]
    )


def isolated(*command):
    """The command line that runs `command` in a new namespace."""
    return [*_UNSHARE, sys.executable, "-I", __file__, "--enter", *map(str, command)]


def run_tests(file, root):
    """Whether the tests of that file pass in a namespace of their own."""
    command = isolated(sys.executable, "-m", "pytest", "-xvs", "-p", "no:cacheprovider", file)
    return subprocess.run(command, cwd=root).returncode == 0


def restart_isolated():
    """For a script's first line: start it afresh in a namespace, unless it is in one."""
    if not is_isolated():
        if reason := why_unavailable():
            sys.exit(f"Cannot isolate the controllers: {reason}.")
        os.execvp("unshare", isolated(sys.executable, *sys.orig_argv[1:]))


def _namespace():
    return str(Path("/proc/self/ns/net").readlink())


def _flags(name):
    with socket.socket() as handle:
        return _REQUEST.unpack(fcntl.ioctl(handle, _GET_FLAGS, _REQUEST.pack(name.encode(), 0)))[1]


def _enter(command):
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SET_FLAGS, _REQUEST.pack(b"lo", _flags("lo") | _UP))
    os.environ[_ENTERED] = _namespace()
    os.environ.pop("PIVOT_TEST_PLANES", None)  # out of reach from here
    if not is_isolated():
        sys.exit("The network namespace has more than loopback.")
    os.execvp(command[0], command)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--enter", *words] if words:
            _enter(words)
        case [_, *_] as words:
            os.execvp("unshare", isolated(*words))
        case _:
            sys.exit("usage: python -m tests.support.isolation COMMAND...")
