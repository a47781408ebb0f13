"""The demo that the README starts with."""

import pytest

from tests.support.commands import finish, start


@pytest.mark.thorough
@pytest.mark.servers
def test_the_demo_moves_a_fleet_and_verifies_it():
    result = finish(start("demo", "--machines", "1", "--spares", "1"), timeout=600).expect(0)
    assert "Moved 23 objects" in result.out
    assert "23 of 23 objects have the same status" in result.out
    assert "FAILED" not in result.out


@pytest.mark.thorough
@pytest.mark.servers
def test_the_disaster_demo_comes_back_with_the_late_edit():
    started = start("demo", "--disaster", "--machines", "1", "--spares", "1")
    result = finish(started, timeout=600).expect(0)
    assert "diverged" in result.out + result.err
    assert "23 of 23 objects have the same spec and data" in result.out
    assert "FAILED" not in result.out
