"""Hooks that record their calls, and fail or hang while a file says so."""

import json
import sys

_PROGRAM = """
import json, os, pathlib, sys, time
folder, told = pathlib.Path(sys.argv[1]), json.load(sys.stdin)
with (folder / "calls").open("a") as calls:
    print(json.dumps(told | {"pid": os.getpid()}), file=calls)
while (folder / f"hang-{told['at']}").exists():
    time.sleep(0.05)
if (folder / f"fail-{told['at']}").exists():
    sys.exit("the switch did not answer")
"""
POINTS = (
    *("before-pause", "before-commit", "after-unpause", "after-rollback"),
    *("before-source-down-failover", "after-run"),
)


class Recorder:
    """One hook, `site`, at every point."""

    def __init__(self, folder):
        self.folder = folder
        self.keys = {"at": POINTS, "command": [sys.executable, "-S", "-c", _PROGRAM, str(folder)]}
        (folder / "hooks.json").write_text(json.dumps({"hooks": {"site": self.keys}}))
        self.flags = ["--hooks", folder / "hooks.json"]

    @property
    def calls(self):
        file = self.folder / "calls"
        lines = file.read_text().split("\n")[:-1] if file.exists() else []
        return list(map(json.loads, lines))

    @property
    def points(self):
        return [each["at"] for each in self.calls]

    def set(self, how, point):
        (self.folder / f"{how}-{point}").touch()

    def clear(self):
        for each in (*self.folder.glob("fail-*"), *self.folder.glob("hang-*")):
            each.unlink()
