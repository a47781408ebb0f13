import pytest

from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.seeding import seed


@pytest.fixture
def spare(planes, namespace):
    """One host, its HardwareData and its Secret on the source, and the namespace on the target."""
    objects = metal3_fleet(namespace, clusters=0, spares=1)
    seed(planes.source, objects)
    planes.target.api.ensure_namespace(namespace)
    return objects
