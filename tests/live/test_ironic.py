"""Runs ironic_inside.py in a network namespace that has only loopback."""

from pathlib import Path

import pytest

from tests.live import ironic_services
from tests.support.isolation import run_tests


@pytest.mark.live
@pytest.mark.servers
def test_the_old_ironic_writes_to_no_bmc(pytestconfig):
    if reason := ironic_services.why_unavailable():
        pytest.skip(reason)
    inside = Path(__file__).with_name("ironic_inside.py")

    assert run_tests(inside, pytestconfig.rootpath)
