"""Calls one hook: a program without a shell, or an HTTP POST."""

import os
import shutil
import signal
import subprocess
import tempfile
import urllib.request
from collections.abc import Iterator
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path
from typing import IO
from urllib.error import HTTPError, URLError

import orjson
import trio

from pivot.api.events import Listener, Notice
from pivot.api.results import JSON_VERSION
from pivot.durations import show_duration
from pivot.errors import PivotError
from pivot.files.limits import printable
from pivot.objects.keys import Obj
from pivot.plan.hooks import Hook, Point

# The end of a program's output is shown. It is never stored, since pivot cannot mask it.
_OUTPUT_BYTES = 2000


class HookError(PivotError):
    """The cause continues a sentence that begins with the hook."""


async def call(hook: Hook, point: Point, run: Obj, listener: Listener) -> None:
    body = orjson.dumps({"version": JSON_VERSION, "hook": hook.name, "at": point, **run})
    listener(Notice(f"Calling the {point} hook {hook.name}."))
    with trio.move_on_after(hook.timeout):
        if hook.command:
            return await _run(hook, body, listener)
        return await trio.to_thread.run_sync(_post, hook, body, abandon_on_cancel=True)
    raise HookError(f"did not finish within {show_duration(hook.timeout)}")


def faults(hook: Hook) -> Iterator[str]:
    """What can be known without calling it."""
    if hook.command and not shutil.which(hook.command[0]):
        yield f"has the program {printable(hook.command[0])}, which is missing or not executable"
    if not hook.command:
        try:
            _request(hook, b"")
        except HookError as error:
            yield error.cause


async def _run(hook: Hook, body: bytes, listener: Listener) -> None:
    async def kill_group(process: trio.Process) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)

    # Files and not pipes, which a child that outlives the program would keep open.
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as output:
        given.write(body + b"\n")
        given.seek(0)
        try:
            done = await trio.run_process(
                hook.command,
                stdin=given,
                stdout=output,
                stderr=subprocess.STDOUT,
                check=False,
                start_new_session=True,
                deliver_cancel=kill_group,
            )
        except OSError as error:
            raise HookError(f"cannot be run: {error.strerror}") from None
        finally:
            for line in _last_lines(output):
                listener(Notice(f"  {hook.name}: {printable(line)}"))
    if done.returncode < 0:
        raise HookError(f"was ended by signal {-done.returncode}")
    if done.returncode:
        raise HookError(f"exited with {done.returncode}")


def _last_lines(output: IO[bytes]) -> list[str]:
    output.seek(max(0, output.seek(0, os.SEEK_END) - _OUTPUT_BYTES))
    return output.read(_OUTPUT_BYTES).decode(errors="replace").splitlines()


def _post(hook: Hook, body: bytes) -> None:
    try:
        urllib.request.build_opener(_NoRedirects).open(
            _request(hook, body), None, hook.timeout
        ).close()
    except HTTPError as error:
        raise HookError(f"got the HTTP status {error.code}") from None
    except (OSError, HTTPException, ValueError) as error:
        reason = error.reason if isinstance(error, URLError) else error
        why = getattr(reason, "strerror", None) or type(reason).__name__
        raise HookError(f"got no answer: {why}") from None


def _request(hook: Hook, body: bytes) -> urllib.request.Request:
    # pydantic takes a tenth of a second to import.
    from pivot.files.hooks import url_fault

    url = hook.url or _secret_in(hook.url_file)
    if fault := url_fault(url):
        raise HookError(f"has a `url_file` whose content {fault}")
    headers = {"Content-Type": "application/json"}
    if hook.token_file:
        headers["Authorization"] = f"Bearer {_secret_in(hook.token_file)}"
    return urllib.request.Request(url, body, headers)


def _secret_in(name: str) -> str:
    """Read at each call, since a mounted Secret may change."""
    try:
        (word,) = Path(name).read_text("utf-8-sig").split()
    except OSError as error:
        raise HookError(f"cannot read {printable(name)}: {error.strerror}") from None
    except ValueError:
        raise HookError(f"needs one word of UTF-8 text in {printable(name)}") from None
    return word


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """Following one would turn the POST into a GET, and its answer into a false success."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None
