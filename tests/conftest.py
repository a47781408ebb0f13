import contextlib
import gc
import os
import re
import secrets

import pytest

from tests.support.planes import SHARED_CRDS, session_pair
from tests.support.servers import needs_servers, no_control_planes
from tests.support.three_planes import three_planes

# Idle planes use CPU too, so the folders that share a set of them run in one process.
_LANES = {
    "faults": ("faults", "files", "objects", "plan", "ownership"),
    "systems": ("providers", "move", "controllers", "graph"),
    "recovery": ("recovery",),
}


def pytest_configure():
    # A little memory buys CPU time, in this process and in the servers that it starts.
    gc.set_threshold(20_000)
    os.environ.setdefault("GOGC", "300")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        folder = item.path.parent.name
        lane = next((lane for lane, folders in _LANES.items() if folder in folders), "others")
        item.add_marker(pytest.mark.xdist_group(lane))
        if needs_servers(item):
            item.add_marker(pytest.mark.servers)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    with contextlib.nullcontext() if item.get_closest_marker("servers") else no_control_planes():
        return (yield)


@pytest.fixture(scope="session")
def planes():
    """`.source` and `.target`, on one etcd, each with a garbage collector. Do not kill them."""
    with session_pair() as pair:
        yield pair


@pytest.fixture
def namespace(request):
    """A name that no other test uses. The namespace itself is not created."""
    words = re.sub(r"[^a-z0-9]+", "-", request.node.name.lower().removeprefix("test_"))
    return f"{words[:24].strip('-') or 'test'}-{secrets.token_hex(3)}"


@pytest.fixture(scope="session")
def shared_crds():
    """The folder of the providers' own CRDs."""
    if not SHARED_CRDS.is_dir():
        pytest.skip(f"the providers' own CRDs are not at {SHARED_CRDS}")
    return SHARED_CRDS


@pytest.fixture(scope="session")
def three():
    """`.source`, `.target` and `.tinkerbell`, for systems whose objects have global names."""
    with three_planes() as planes:
        yield planes
