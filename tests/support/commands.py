"""Runs pivot's command line: in this process for speed, or as a process of its own."""

import contextlib
import io
import subprocess
import sys
from dataclasses import dataclass

import orjson

from pivot.cli.app import run
from pivot.sandbox.fleet import SECRET_MARKER, SECRET_MARKER_BASE64

PIVOT = (sys.executable, "-m", "pivot")


@dataclass
class Result:
    code: int
    out: str
    err: str

    def __post_init__(self):
        # Promise 8, for every command that any test runs.
        for marker in (SECRET_MARKER, SECRET_MARKER_BASE64):
            assert marker not in self.out + self.err, "Secret content is in the output"
        assert "Traceback" not in self.err, self.err

    @property
    def json(self):
        return orjson.loads(self.out)

    def findings(self, severity="error"):
        """From `-o json`: (id, "Kind/name" or None) for each finding that is not overridden."""
        return {
            (each["id"], each["object"] and "{kind}/{name}".format(**each["object"]))
            for each in self.json["findings"]
            if each["severity"] == severity and not each["allowed"]
        }

    def expect(self, code):
        assert self.code == code, f"exit {self.code}, not {code}\n{self.err}\n{self._gist()}"
        return self

    def _gist(self):
        with contextlib.suppress(ValueError, KeyError, TypeError):
            return f"{self.out[-1000:]}\n{self.json['findings']}"
        return self.out[-3000:]


def between(source, target, *namespaces):
    """The flags for a move. Each side is a plane or a proxy."""
    flags = ["--kubeconfig", source.kubeconfig, "--to-kubeconfig", target.kubeconfig]
    return [*flags, *(word for name in namespaces for word in ("-n", name))]


def without_ironic(arguments):
    """Most planes have no operator that could detach a host, so their user would say this."""
    words = [str(argument) for argument in arguments]
    detaches = words[:1] in (["move"], ["plan"], ["failover"], ["fence"])
    if detaches and not any("detach-hosts" in word for word in words):
        words.insert(1, "--no-detach-hosts")
    return words


def pivot(*arguments, as_typed=False):
    """On the main thread only, since pivot handles signals."""
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        code = run(list(map(str, arguments)) if as_typed else without_ironic(arguments))
    return Result(code, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())


def start(*arguments, as_typed=False, **options):
    command = [*PIVOT, *(map(str, arguments) if as_typed else without_ironic(arguments))]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    )


def finish(process, timeout=180):
    try:
        out, err = process.communicate(timeout=timeout)
    finally:
        process.kill()
    return Result(process.returncode, out, err)
