import pytest

from tests.faults.planes import lean_pair
from tests.faults.sweep import TALLY
from tests.faults.trial import Trial
from tests.support.planes import Pair


@pytest.fixture(scope="session")
def planes():
    with lean_pair() as pair:
        yield Pair(*pair)


@pytest.fixture
def in_own_folder(tmp_path, monkeypatch):
    """For the reports and snapshots that commands write."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def trial(planes, namespace):
    return Trial(planes, namespace)


@pytest.fixture(params=[[], ["--no-stage"]], ids=["staged", "unstaged"])
def either_way(request, planes, namespace):
    return Trial(planes, namespace, request.param)


def pytest_terminal_summary(terminalreporter):
    if TALLY:
        terminalreporter.section("stops at a write")
        rows = {**TALLY, "all": [sum(column) for column in zip(*TALLY.values(), strict=True)]}
        for name, (known, tried, lost) in rows.items():
            terminalreporter.line(f"{name}: {tried} of {known} points tried, {lost} lost")
