import pytest

from tests.snapshots.samples import Keypair


@pytest.fixture
def key(tmp_path):
    return Keypair(tmp_path / "key.txt")


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"
