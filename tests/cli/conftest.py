import pytest


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """No kubeconfig and no clusterctl configuration, but those that a test writes."""
    home = tmp_path / "home"
    home.mkdir()
    monkeypatch.setenv("HOME", str(home))
    for name in (
        "KUBECONFIG",
        "XDG_CONFIG_HOME",
        "CLUSTERCTL_LOG_LEVEL",
        "KUBERNETES_SERVICE_HOST",
    ):
        monkeypatch.delenv(name, raising=False)
    return home
