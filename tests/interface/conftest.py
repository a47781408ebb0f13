import pyrage
import pytest


@pytest.fixture
def recipient(tmp_path):
    """The public half of key.txt, beside an empty folder named store."""
    identity = pyrage.x25519.Identity.generate()
    (tmp_path / "key.txt").write_text(f"{identity}\n")
    (tmp_path / "store").mkdir()
    return str(identity.to_public())
