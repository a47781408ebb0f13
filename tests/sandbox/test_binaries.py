import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from pivot.errors import UsageError
from pivot.sandbox import binaries


def program(folder, name):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).touch(mode=0o755)
    return folder / name


@pytest.fixture(autouse=True)
def bare_machine(monkeypatch, tmp_path):
    for variable in ("KUBEBUILDER_ASSETS", "PATH", "XDG_CACHE_HOME"):
        monkeypatch.setenv(variable, str(tmp_path / variable))


def test_each_program_is_resolved_on_its_own(tmp_path):
    etcd = program(tmp_path / "KUBEBUILDER_ASSETS", "etcd")
    program(tmp_path / "PATH", "etcd")
    manager = program(tmp_path / "PATH", "kube-controller-manager")
    assert list(binaries.find(["etcd", manager.name]).values()) == [etcd, manager]


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "rattler", None)
    with pytest.raises(UsageError, match=r"pivot-fleet-mover\[sandbox\]"):
        binaries.find(["etcd"])


def test_an_interrupted_install_is_redone_once_by_concurrent_callers(monkeypatch):
    installs = []

    def install(prefix, packages):
        assert not prefix.exists()
        installs.append(program(prefix / "bin", "etcd"))
        if len(installs) == 1:
            raise KeyboardInterrupt
        time.sleep(0.1)

    monkeypatch.setattr(binaries, "_install", install)
    with pytest.raises(KeyboardInterrupt):
        binaries.find(["etcd"])
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(binaries.find, [["etcd"]] * 4))
    assert len(installs) == 2
    assert found == [{"etcd": installs[1]}] * 4
