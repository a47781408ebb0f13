import pytest

from pivot.kube import Access, ClientSettings, connect
from tests.support.proxy import FaultProxy


@pytest.fixture
def plane(planes):
    return planes.source


@pytest.fixture
def ns(plane, namespace):
    plane.api.ensure_namespace(namespace)
    return namespace


@pytest.fixture
def proxy(plane):
    with FaultProxy(plane) as running:
        yield running


@pytest.fixture
def dial():
    """`dial(plane, proxy or path, **settings)` is a client to enter."""

    def open_client(where, **settings):
        return connect(Access(str(getattr(where, "kubeconfig", where))), ClientSettings(**settings))

    return open_client


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path):
    """No test may find the developer's cluster or proxy."""
    for name in ("HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY", "KUBECONFIG", "KUBERNETES_SERVICE_HOST"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.lower(), raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
