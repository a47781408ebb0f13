"""Help, the version, completion and the plugins."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pivot import __version__
from tests.support.commands import pivot

HEAVY = "rich trio kubernetes networkx pydantic yaml httptools prometheus_client obstore pyrage"
ALL_HELP = """
import sys
from pivot.cli.app import app, run
for name in [name for name in app if not name.startswith("-")]:
    assert run([name, "--help"]) == 0
print(*{name.partition(".")[0] for name in sys.modules}, file=sys.stderr)
"""


def test_help_imports_nothing_heavy():
    ran = subprocess.run([sys.executable, "-c", ALL_HELP], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert "Usage: pivot move" in ran.stdout
    assert set(ran.stderr.split()) & set(HEAVY.split()) == set()


@pytest.mark.parametrize("command", ["move", "plan", "status", "rollback"])
def test_help_names_each_value_and_the_reference_has_each_flag(command):
    shown = pivot("help", command).expect(0).out
    assert not re.findall(r"\b(?:STR|INT|FLOAT|CHOICE)\b", shown)
    reference = (Path(__file__).parents[2] / "docs/reference/commands.md").read_text()
    flags = set(re.findall(r"^  (?:-\w, )?(--[a-z-]+)", shown, re.MULTILINE))
    assert "--kubeconfig" in flags
    assert {flag for flag in flags if not re.search(rf"[` ]{flag}[ `]", reference)} == set()


@pytest.mark.parametrize(
    ("command", "flag"),
    [
        ("failover", "--wave-size"),
        ("rollback", "--wait-healthy"),
        *((command, "--translate") for command in ("sync", "failover", "release", "restore")),
    ],
)
def test_help_leaves_out_a_flag_that_the_command_has_no_use_for(command, flag):
    assert flag not in pivot(command, "--help").expect(0).out
    assert flag in pivot("move", "--help").expect(0).out


def test_completion_leaves_such_a_flag_out_too():
    lines = pivot("completion", "fish").expect(0).out.splitlines()
    offers = [line for line in lines if "-l wave-size" in line]
    assert offers and not [line for line in offers if "failover'" in line]


def test_a_flag_that_help_leaves_out_still_gets_its_own_error(tmp_path):
    flags = ["--to-kubeconfig", tmp_path / "b", "--report", tmp_path / "report.json"]
    assert "not take --wave-size" in pivot("failover", *flags, "--wave-size", 1).expect(2).err


@pytest.mark.parametrize("words", [["--version"], ["version"], ["move", "--version"]])
def test_version(words):
    assert pivot(*words).expect(0).out.strip() == __version__


@pytest.mark.parametrize(
    ("shell", "script", "offered"),
    [
        (
            "bash",
            'source "$0"; COMP_WORDS=(pivot move --to-d); COMP_CWORD=2; '
            'COMP_LINE="pivot move --to-d"; COMP_POINT=17; _pivot; echo "${COMPREPLY[@]}"',
            "--to-directory",
        ),
        ("fish", "source $argv[1]; complete -C 'pivot move --to-d'", "--to-directory"),
        (
            "zsh",
            'autoload compinit; compinit -Du; source "$0"; functions $_comps[pivot]',
            "--to-directory",
        ),
    ],
    ids=["bash", "fish", "zsh"],
)
def test_completion(shell, script, offered, tmp_path):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not on PATH")
    (tmp_path / "script").write_text(pivot("completion", shell).expect(0).out)
    ran = subprocess.run([shell, "-c", script, tmp_path / "script"], capture_output=True, text=True)
    assert offered in ran.stdout, ran.stderr


@pytest.mark.parametrize(
    "line", ["kubectl pivot move", "clusterctl pivot move", "clusterctl pivot"]
)
def test_as_a_plugin(line):
    host = line.split()[0]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    if not shutil.which(host) or not shutil.which(f"{host}-pivot", path=path):
        pytest.skip(f"{host} or its plugin is not on PATH")
    ran = subprocess.run(
        [*line.split(), "--dry-run", "--wait", "soon"],
        capture_output=True,
        text=True,
        env=os.environ | {"PATH": path, "CLUSTERCTL_DISABLE_VERSIONCHECK": "true"},
    )
    assert (ran.returncode, ran.stderr[:14]) == (2, "pivot: --wait:")
