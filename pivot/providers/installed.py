"""Which providers a cluster runs, according to clusterctl's inventory."""

import shlex
from collections.abc import Mapping, Sequence

from pivot.objects.keys import Key, Obj
from pivot.providers.cluster_api import INVENTORY

# By a provider's type: its flag of `clusterctl init`, which also begins its name in the inventory.
_FLAGS = {
    "CoreProvider": "core",
    "BootstrapProvider": "bootstrap",
    "ControlPlaneProvider": "control-plane",
    "InfrastructureProvider": "infrastructure",
    "IPAMProvider": "ipam",
    "RuntimeExtensionProvider": "runtime-extension",
    "AddonProvider": "addon",
}


def init_command(providers: Sequence[Obj], kubeconfig: str, context: str) -> str:
    """Empty if the inventory was."""
    words = []
    for kind, flag in _FLAGS.items():
        for each in providers:
            if each["type"] == kind:
                words += [f"--{flag}", f"{each['name'].removeprefix(f'{flag}-')}:{each['version']}"]
    if not words:
        return ""
    cluster = ["--kubeconfig", kubeconfig, *(["--kubeconfig-context", context] if context else ())]
    return shlex.join(["clusterctl", "init", *cluster, *words])


def installed_providers(objects: Mapping[Key, Obj]) -> list[Obj]:
    return [
        {
            "name": key.name,
            "namespace": key.namespace,
            "type": str(objects[key].get("type", "")),
            "version": str(objects[key].get("version", "")),
        }
        for key in sorted(key for key in objects if key.group_kind == INVENTORY)
    ]
