"""The file of hooks, and one call of each sort."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import trio

from pivot.errors import UsageError
from pivot.files.hooks import load_hooks
from pivot.move.hooks.calling import HookError, call
from pivot.plan.hooks import Point
from pivot.sandbox.api import wait_for


def hook_of(folder, text):
    (folder / "hooks.yaml").write_text(f"hooks:\n  it: {{at: after-run, {text}}}\n")
    return load_hooks(folder / "hooks.yaml")[0]


def called(hook):
    said = []
    trio.run(call, hook, Point.AFTER_RUN, {"run": "abc"}, lambda event: said.append(event.text))
    return "\n".join(said)


@contextlib.contextmanager
def answering(status):
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            seen.append((self.path, self.headers["Authorization"], body))
            self.do_GET(status)

        def do_GET(self, code=200):
            self.send_response(code)
            self.send_header("Location", "/login")
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/hush", seen
        server.shutdown()


def test_arguments_reach_the_program_as_they_are(tmp_path):
    said = called(hook_of(tmp_path, r'command: [echo, "$HOME; true", "\e[31m"]'))

    assert "it: $HOME; true" in said and "\x1b" not in said


def test_a_timeout_ends_the_programs_children_too(tmp_path):
    script = f"sleep 60 & echo $! > {tmp_path}/child; wait"
    with pytest.raises(HookError, match="did not finish within"):
        called(hook_of(tmp_path, f"command: [sh, -c, '{script}'], timeout: 1s"))

    state = Path(f"/proc/{(tmp_path / 'child').read_text().strip()}/stat")

    def has_ended():
        with contextlib.suppress(OSError):
            return state.read_text().split()[2] == "Z"
        return True

    wait_for(has_ended, "the child to end", 10)


def test_a_post_has_the_run_and_the_token(tmp_path):
    with answering(204) as (url, seen):
        (tmp_path / "url").write_text(f"\ufeff{url}\r\n")
        (tmp_path / "token").write_text("sesame\n")
        called(hook_of(tmp_path, "url_file: url, token_file: token"))

    body = {"version": 1, "hook": "it", "at": "after-run", "run": "abc"}
    assert seen == [("/hush", "Bearer sesame", body)]


@pytest.mark.parametrize("status", [302, 403, 500])
def test_a_post_fails_unless_it_is_accepted_and_never_shows_its_url(tmp_path, status):
    with answering(status) as (url, _):
        hook = hook_of(tmp_path, f"url: '{url}'")
        with pytest.raises(HookError, match=f"status {status}"):
            called(hook)
    with pytest.raises(HookError, match="Connection refused") as raised:
        called(hook)

    assert "hush" not in f"{raised.value} {hook!r} {hook.action}"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("command: systemctl stop dnsmasq", "No shell reads it"),
        ("command: []", "at least 1"),
        ("command: [sleep, 5]", "put it in quotes"),
        ("timeout: 5m", "exactly one of"),
        ("command: [a], url: 'http://127.0.0.1'", "exactly one of"),
        ("url: 'file:///etc/hush'", "http:// or https://"),
        ("url: 'http://me:hush@127.0.0.1'", "token_file"),
        ("command: [a], timeout: soon", "from 1s to 24h"),
        ("comand: [a]", "Did you mean `command`"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, text, said):
    with pytest.raises(UsageError, match=r"hooks\.yaml") as raised:
        hook_of(tmp_path, text)

    assert ":2:" in str(raised.value) and said in str(raised.value)
    assert "hush" not in str(raised.value)
