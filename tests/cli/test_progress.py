"""What a user sees while a command runs."""

import os
import pty
import subprocess
import sys

import pytest

from pivot.cli.progress import progress_display
from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.seeding import seed
from tests.support.commands import pivot
from tests.support.proxy import FaultProxy

ROUTINE = 'metadata.finalizers: "a.io": prefer a domain-qualified finalizer name to avoid conflicts'
HOSTILE = """
from pivot.cli.progress import progress_display
from pivot.api.events import Notice, PhaseStarted
from pivot.plan.steps import Phase
with progress_display(0, quiet=False) as progress:
    progress.on_event(PhaseStarted(Phase.COPY))
    progress.on_event(Notice("a\\x1b]0;title\\x07 [red]b[/x] :smile:\\nc"))
"""


@pytest.mark.parametrize(("hide", "shown"), [("default", 1), ("all", 0), ("none", 3)])
def test_hide_api_warnings(hide, shown, capsys):
    with progress_display(0, quiet=True, hide=hide) as progress:
        for text in (ROUTINE, "v1 A is deprecated in v1.33+; use v2 A", 'unknown field "spec.x"'):
            progress.on_api_warning("target", text)
    lines = capsys.readouterr().err.splitlines()
    assert len(lines) == shown
    assert not shown or lines[-1] == 'The target warns: unknown field "spec.x"'


@pytest.mark.parametrize(
    "text", ["infra.io/v1beta2 DockerCluster is deprecated", "A and the A API are deprecated."]
)
def test_a_deprecated_kind_with_no_successor_is_routine_too(text, capsys):
    with progress_display(0, quiet=True, hide="default") as progress:
        progress.on_api_warning("source", text)
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("terminal", [True, False])
def test_control_characters_and_markup_stay_text(terminal):
    ours, theirs = pty.openpty() if terminal else os.pipe()
    command, environment = [sys.executable, "-c", HOSTILE], os.environ | {"TERM": "xterm"}
    seen = b""
    with (
        subprocess.Popen(command, stderr=theirs, env=environment),
        os.fdopen(ours, "rb", 0) as stream,
    ):
        os.close(theirs)
        try:
            while chunk := stream.read(4096):
                seen += chunk
        except OSError:  # how a terminal ends
            pass
    assert rb"a\x1b]0;title\x07 [red]b[/x] :smile:\nc" in seen
    assert b"\x07" not in seen
    assert b"copy" in seen
    assert (b"\x1b[" in seen) == terminal


def test_a_dry_run_needs_no_target_and_takes_the_namespace_of_the_context(
    planes, namespace, monkeypatch
):
    seed(planes.source, metal3_fleet(namespace, 0, 0, 1))
    with FaultProxy(planes.source, namespace=namespace) as proxy:
        monkeypatch.setenv("KUBECONFIG", str(proxy.kubeconfig))
        result = pivot("move", "--dry-run", "-n", "", "--to-kubeconfig-context", "x", "-ojson")
    document = result.expect(0).json
    assert document["selection"]["namespaces"] == [namespace]
    assert (document["target"], document["counts"]["move"]) == (None, 3)
    assert not [request for request in proxy.log if request.is_write]
