"""Classes whose patches read a Cluster's UID.

A copy has a new UID, so such a patch gives new templates, and new templates roll the machines.
"""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache

import orjson

from pivot.objects import meta, paths
from pivot.objects.findings import Check, Finding
from pivot.objects.keys import GroupKind, Key, Obj, key_of
from pivot.providers.model import Fleet
from pivot.providers.references import Ref
from pivot.providers.scene import Scene

_CORE = "cluster.x-k8s.io"
_CLUSTER = GroupKind(_CORE, "Cluster")
CLUSTER_CLASS = GroupKind(_CORE, "ClusterClass")
CLASS_REFS = (
    Ref("spec.topology.classRef", CLUSTER_CLASS, first=True),
    Ref("spec.topology.class", CLUSTER_CLASS, first=True, namespace_field="classNamespace"),
)

_UID = "builtin.cluster.uid"
_VALUE_FROM = "definitions[].jsonPatches[].valueFrom"
_GENERATED = f"topology.{_CORE}/owned"
_CONSEQUENCE = "A copy gets a new UID, so the target could replace every machine."

# Patches are Go templates.
_ACTION = re.compile(r"\{\{-?\s*(.*?)\s*-?\}\}", re.DOTALL)
_MAP_WITH_UID = re.compile(r'\.builtin(\.cluster)?(?![.\w])|"builtin"')
_DOT = re.compile(r"(?<![\w)])\.(?![\w.])")
_ROOT = re.compile(r"\$(?![\w.])")
_MOVES_DOT = re.compile(r"(else\s+)?(range|with|define|block)\b")
_TAKES_ALL = re.compile(r"\b((mustT|t)o\w*(Json|Yaml|String)|print\w*|quote|range|values)\b|^\S+$")

CLASS_READS_UID = Check(
    "class-reads-uid",
    "On the source, give the Cluster a variable that holds its present UID, and make the patch "
    "read that variable. If the new UID changes no template, or the machines may be replaced, add "
    "--allow class-reads-uid.",
    local=True,
    harms_copy=True,
    about="A patch of the Cluster's class reads `builtin.cluster.uid`, so the target could "
    "replace every machine. A patch counts if it reads that variable or a map around it, "
    "even if it applies to nothing. pivot cannot see an extension that shortens or hashes "
    "the UID. Add a variable to the class, set it in each Cluster to that Cluster's present "
    "UID, and make the patch read it. The templates then stay the same, and nothing rolls. "
    "A sync and a snapshot warn, and a failover without the source holds that Cluster "
    "back.",
)


def check_class(cluster: Obj, fleet: Fleet) -> Iterator[Finding]:
    for name, patch in _patches(cluster, fleet.get):
        if _reads_uid(patch):
            yield CLASS_READS_UID.on(
                key_of(cluster),
                f"The patch {patch.get('name')} of {name} reads {_UID}. {_CONSEQUENCE}",
            )


def inspect_external_patches(scene: Scene) -> Iterator[Finding]:
    """An extension's code cannot be read, but what it has generated can."""
    suspects = {
        (key.namespace, key.name): (key, name)
        for key, cluster in scene.of_kind(_CLUSTER).items()
        for name, patch in _patches(cluster, scene.objects.get)
        # A variable that holds the UID is carried as it is, and explains finding the UID below.
        if patch.get("external") and not _holds_uid(cluster, cluster)
    }
    for key, obj in scene.objects.items() if suspects else ():
        labels = meta.labels(obj)
        home = key.namespace, labels.get(f"{_CORE}/cluster-name", "")
        if _GENERATED in labels and home in suspects:
            cluster, name = suspects[home]
            if _holds_uid(obj, scene.objects[cluster]):
                del suspects[home]
                yield CLASS_READS_UID.on(
                    cluster,
                    f"{key} holds its UID, so an external patch of {name} seems to read {_UID}. "
                    f"{_CONSEQUENCE}",
                )


def _patches(cluster: Obj, get: Callable[[Key], Obj | None]) -> Iterator[tuple[Key, Obj]]:
    for link in (link for ref in CLASS_REFS for link in ref.links(cluster)):
        for _, patch in paths.find(get(link.to), "spec.patches[]"):
            yield link.to, patch


def _holds_uid(obj: Obj, cluster: Obj) -> bool:
    return meta.uid(cluster).encode() in orjson.dumps(obj.get("spec"))


def _reads_uid(patch: Obj) -> bool:
    variables = paths.find(patch, f"{_VALUE_FROM}.variable")
    templates = (*paths.find(patch, f"{_VALUE_FROM}.template"), *paths.find(patch, "enabledIf"))
    return any(f"{_UID}.".startswith(f"{name}.") for _, name in variables) or any(
        _template_reads_uid(str(text)) for _, text in templates
    )


# Every Cluster of a class asks about the same texts, at every reading.
@lru_cache(maxsize=1024)
def _template_reads_uid(text: str) -> bool:
    actions = [each for each in _ACTION.findall(text) if not each.startswith("/*")]
    if any(_UID in each for each in actions):
        return True
    # It may also take a map that has the UID in it, and then look the UID up or write it all out.
    maps = [_MAP_WITH_UID, _ROOT, *(() if any(map(_MOVES_DOT.match, actions)) else (_DOT,))]
    taking = [each for each in actions if any(pattern.search(each) for pattern in maps)]
    looks_up = any(re.search(r"\buid\b", each) for each in actions)
    return any(looks_up or _TAKES_ALL.search(each) for each in taking)
