"""Starts servers so that none outlives its sandbox.

Each server has its own session, out of reach of a terminal's Ctrl-C, and a record in the
sandbox's directory. A keeper (this file, run as a script, so standard library only) reads a pipe
from the owning process. However that process ends, the pipe closes and the keeper clears up.
"""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

_DETACH = b"detach"
_EXIT_SECONDS = 30
# A server waits here until its record is written, so none ever runs unrecorded.
_GATE = ("/bin/sh", "-c", 'read -r go && exec "$@"', "sh")

_children: dict[int, subprocess.Popen[bytes]] = {}


def spawn(directory: Path, name: str, command: Sequence[str]) -> None:
    # etcd refuses to start when one of its variables repeats a flag.
    environment = {key: value for key, value in os.environ.items() if not key.startswith("ETCD_")}
    with (directory / f"{name}.log").open("ab") as log:
        child = subprocess.Popen(
            [*_GATE, *command],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            cwd=directory,
            env=environment,
            start_new_session=True,
        )
    _children[child.pid] = child
    assert child.stdin
    with child.stdin as gate:
        draft = directory / f"{name}.draft"
        draft.write_text(json.dumps({"pid": child.pid, "birth": birth(child.pid)}))
        draft.replace(directory / f"{name}.process")
        gate.write(b"go\n")


def birth(pid: int) -> str | None:
    """What tells a live process from any other that had its id. None once it has ended."""
    if sys.platform == "linux":
        try:
            fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        except OSError:
            return None
        state, threads, started = fields[0], fields[17], fields[19]
        if state in "ZX" and int(threads) <= 1:
            return None
        return f"{Path('/proc/sys/kernel/random/boot_id').read_text().strip()} {started}"
    listing = subprocess.run(
        ["ps", "-o", "stat=,lstart=", "-p", str(pid)],
        capture_output=True,
        text=True,
        env={"PATH": os.defpath, "LC_ALL": "C", "TZ": "UTC"},
    ).stdout.split()
    return " ".join(listing[1:]) if listing and not listing[0].startswith("Z") else None


def running(directory: Path, name: str) -> int | None:
    """The id of a recorded process, if that very process still runs."""
    try:
        record = json.loads((directory / f"{name}.process").read_text())
    except FileNotFoundError:
        return None
    pid = int(record["pid"])
    return pid if record["birth"] and birth(pid) == record["birth"] else None


def kill(directory: Path, *names: str) -> None:
    """The data is disposable, and a graceful API server can take a minute to leave."""
    victims = {name: pid for name in names if (pid := running(directory, name))}
    for pid in victims.values():
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    deadline = time.monotonic() + _EXIT_SECONDS
    for name, pid in victims.items():
        while running(directory, name) and time.monotonic() < deadline:
            time.sleep(0.01)
        if child := _children.pop(pid, None):
            child.wait()


def clear(directory: Path) -> None:
    kill(directory, *(record.stem for record in directory.glob("*.process")))
    shutil.rmtree(directory, ignore_errors=True)


def last_words(directory: Path, name: str) -> str:
    lines = (directory / f"{name}.log").read_text(errors="replace").strip().splitlines()
    return "\n".join(line[:300] for line in lines[-5:])


class Keeper:
    """Clears a directory and its processes when this process ends, unless dismissed."""

    def __init__(self, directory: Path) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-I", __file__, str(directory)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def dismiss(self) -> None:
        if self._process.returncode is None:
            self._process.communicate(_DETACH)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a supervisor may signal the whole tree
    if sys.stdin.buffer.read() != _DETACH:
        clear(Path(sys.argv[1]))
