"""Renders deploy/ as a user would."""

import os
import subprocess
import tempfile

import pytest
import yaml

from pivot.errors import PivotError
from pivot.sandbox import binaries
from tests.telemetry.scrapes import ROOT

DEPLOY = ROOT / "deploy"


_PACKAGES = {
    "kustomize": "kustomize 5.*",
    "helm": "kubernetes-helm",
    "kubectl": f"kubernetes-client {binaries.KUBERNETES_VERSION}.*",
    "flux": "flux",
}


def run_tool(name, *arguments, given=None):
    """It knows of no cluster unless its arguments name a kubeconfig."""
    try:
        prefix = binaries.cache_directory().with_name(name)
        program = binaries.find_in(name, [_PACKAGES[name]], prefix)
    except PivotError as error:
        pytest.skip(f"there is no {name}: {error.cause}")
    with tempfile.TemporaryDirectory() as home:
        return subprocess.run(
            [program, *map(str, arguments)],
            input=given,
            capture_output=True,
            text=True,
            timeout=300,
            env={"HOME": home, "PATH": os.environ["PATH"]},
        )


def output_of(name, *arguments, given=None):
    done = run_tool(name, *arguments, given=given)
    assert done.returncode == 0, done.stderr
    return done.stdout


def render(folder, name, **overlay):
    """The objects of an overlay in `folder` on the kustomization deploy/`name`."""

    def relative(path):
        return os.path.relpath(DEPLOY / path, folder.resolve())

    overlay["components"] = [relative(each) for each in overlay.get("components", ())]
    (folder / "kustomization.yaml").write_text(
        yaml.safe_dump({"resources": [relative(name)], **overlay})
    )
    done = run_tool("kustomize", "build", folder)
    assert (done.returncode, done.stderr) == (0, "")
    return list(yaml.safe_load_all(done.stdout))


def rules():
    """The PrometheusRule as a rule file."""
    return yaml.safe_load((DEPLOY / "monitoring/rules.yaml").read_text())["spec"]
