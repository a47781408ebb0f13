"""Runs inside.py in a network namespace. Give `-s` to see each move's freeze."""

from pathlib import Path

import pytest

from tests.support import controllers
from tests.support.isolation import run_tests


@pytest.mark.servers
def test_moves_between_real_controllers_disturb_no_host(pytestconfig):
    if reason := controllers.why_unavailable():
        pytest.skip(reason)
    inside = Path(__file__).with_name("inside.py")

    assert run_tests(inside, pytestconfig.rootpath)
