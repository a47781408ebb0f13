import pytest

from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.plane import start_planes
from pivot.sandbox.seeding import seed
from tests.support.planes import TEST_FLAGS, schemas
from tests.support.standbys import Sites


@pytest.fixture(autouse=True)
def reports_go_elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def sites(planes, namespace):
    """Two clusters of one machine, and a spare, on the source."""
    seed(planes.source, metal3_fleet(namespace, 2, 1, 1, "consumer"))
    return Sites(*planes, namespace)


@pytest.fixture
def small(planes, namespace):
    seed(planes.source, metal3_fleet(namespace, 1, 1, 1, "consumer"))
    return Sites(*planes, namespace)


@pytest.fixture(scope="session")
def third_plane():
    with start_planes(["third"], crds=schemas(), apiserver_flags=TEST_FLAGS) as (plane,):
        yield plane


@pytest.fixture
def to_third(small, third_plane):
    """From the same source to a third cluster."""
    return Sites(small.source, third_plane, small.namespace)
