"""Which providers a cluster runs, according to clusterctl's inventory."""

from collections.abc import Mapping

from pivot.objects.keys import Key, Obj
from pivot.providers.cluster_api import INVENTORY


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
