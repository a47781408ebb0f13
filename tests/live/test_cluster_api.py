"""Runs the tests with Cluster API's controllers in a network namespace that has only loopback."""

from pathlib import Path

import pytest

from tests.live import capi_managers
from tests.support.isolation import run_tests


@pytest.mark.live
@pytest.mark.servers
@pytest.mark.parametrize("tests", ["capi_inside.py", "upgrade_inside.py"])
def test_no_handover_makes_cluster_api_replace_a_machine(pytestconfig, tests):
    if reason := capi_managers.why_unavailable():
        pytest.skip(reason)
    inside = Path(__file__).with_name(tests)

    assert run_tests(inside, pytestconfig.rootpath)
