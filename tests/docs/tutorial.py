"""Runs the tutorial's commands as they are written, in one shell."""

import os
import re
import subprocess
import sys
from pathlib import Path

from pivot.sandbox import plane

PAGE = Path(__file__).parents[2] / "docs" / "tutorial.md"
_STEP = re.compile(r"^```sh\n(.*?)^```\n\n```text\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_BETWEEN = "--- next step ---"


def steps():
    """Each step's commands, and the output that the page shows."""
    text = PAGE.read_text()
    found = _STEP.findall(text)
    assert len(found) == text.count("```sh"), "Each step must show its output."
    return found


def follow(folder):
    """What each step printed. The shell stops at the first command that fails."""
    script = f"echo '{_BETWEEN}'\n".join(commands for commands, _ in steps())
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    try:
        done = subprocess.run(
            ["bash", "-e", "-c", script],
            cwd=folder,
            env=os.environ | {"PATH": path},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=900,
        )
    finally:
        if (folder / "lab").exists():
            plane.stop(folder / "lab")
    assert done.returncode == 0, done.stdout[-4000:]
    return done.stdout.split(f"{_BETWEEN}\n")
