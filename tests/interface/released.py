"""Runs the released version of pivot, taken from this repository's history."""

import compileall
import io
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from tests.faults.trial import ending
from tests.support.commands import finish, start
from tests.support.proxy import DROP

COMMIT = "af5e1af4dcff54960fb99817c43a5266be2293ff"
_GIT = ("git", "-C", Path(__file__).parent)


class Released:
    """It is pure Python, so unpacking installs it. It uses this environment's dependencies."""

    def __init__(self, folder):
        if not shutil.which("git"):
            pytest.skip("git is not on PATH")
        if subprocess.run([*_GIT, "cat-file", "-e", COMMIT], capture_output=True).returncode:
            pytest.skip(f"the released commit {COMMIT[:7]} is absent, as in a shallow clone")
        archive = subprocess.check_output([*_GIT, "-C", "../..", "archive", COMMIT, "pivot"])
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
        compileall.compile_dir(folder, quiet=1)
        # The safe path keeps the working directory, which may be this checkout, from coming first.
        self.environment = os.environ | {"PYTHONPATH": str(folder), "PYTHONSAFEPATH": "1"}
        where = [sys.executable, "-c", "import pivot; print(pivot.__file__)"]
        assert subprocess.check_output(where, env=self.environment, text=True).startswith(
            str(folder)
        )

    def run(self, *arguments):
        return finish(start(*arguments, as_typed=True, env=self.environment), timeout=600)

    def kill_at(self, tap, moment, *arguments):
        """SIGKILL, once that write has landed. The command must reach its clusters by the tap."""

        def kill():
            process.kill()
            return DROP

        tap.after(moment, kill)
        with ending(start(*arguments, as_typed=True, env=self.environment)) as process:
            finish(process, timeout=600).expect(-9)
