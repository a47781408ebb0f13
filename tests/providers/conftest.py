import pytest


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    """A failover writes its report into the working directory."""
    monkeypatch.chdir(tmp_path)
