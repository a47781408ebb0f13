"""Renders deploy/ as a user would."""

import os
import subprocess

import pytest
import yaml

from pivot.errors import PivotError
from pivot.sandbox import binaries
from tests.telemetry.scrapes import ROOT

DEPLOY = ROOT / "deploy"


def render(folder, name, **overlay):
    """The objects of an overlay in `folder` on the kustomization deploy/`name`."""
    try:
        prefix = binaries.cache_directory().with_name("kustomize")
        kustomize = binaries.find_in("kustomize", ["kustomize 5.*"], prefix)
    except PivotError as error:
        pytest.skip(f"there is no kustomize: {error.cause}")

    def relative(path):
        return os.path.relpath(DEPLOY / path, folder.resolve())

    overlay["components"] = [relative(each) for each in overlay.get("components", ())]
    (folder / "kustomization.yaml").write_text(
        yaml.safe_dump({"resources": [relative(name)], **overlay})
    )
    done = subprocess.run([kustomize, "build", folder], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    return list(yaml.safe_load_all(done.stdout))


def rules():
    """The PrometheusRule as a rule file."""
    return yaml.safe_load((DEPLOY / "monitoring/rules.yaml").read_text())["spec"]
