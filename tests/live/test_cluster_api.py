"""Runs capi_inside.py in a network namespace that has only loopback."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.live import capi_managers
from tests.support.isolation import isolated


@pytest.mark.live
@pytest.mark.servers
def test_no_handover_makes_cluster_api_replace_a_machine(pytestconfig):
    if reason := capi_managers.why_unavailable():
        pytest.skip(reason)
    inside = Path(__file__).with_name("capi_inside.py")
    command = isolated(sys.executable, "-m", "pytest", "-xvs", "-p", "no:cacheprovider", inside)

    assert subprocess.run(command, cwd=pytestconfig.rootpath).returncode == 0
