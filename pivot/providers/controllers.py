"""Kinds with no pause at all: their controllers must be stopped, and be seen to be."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from pivot.objects import meta, paths
from pivot.objects.findings import Check, Finding
from pivot.objects.keys import GroupKind, Key, Obj
from pivot.providers.scene import SOURCE, TARGET, Scene

DEPLOYMENT = GroupKind("apps", "Deployment")
POD = GroupKind("", "Pod")

CONTROLLER_RUNNING = Check(
    "controller-running",
    "Its machines cannot be paused, so stop it: run `kubectl scale deployment NAME -n NAMESPACE "
    "--replicas 0` and wait for its pods to end. If the machines should stay on the source, add "
    "--exclude for their kinds.",
    transient=True,
    overridable=False,
    about="A controller of kinds with no pause has replicas or pods.",
)
CONTROLLER_NOT_FOUND = Check(
    "controller-not-found",
    "If the controller runs somewhere else, stop it there. "
    "Once you know that it is not running, add --allow controller-not-found.",
    about="The source or the target has no Deployment of that controller.",
)
CANNOT_INSPECT = Check(
    "cannot-inspect",
    "Grant this user get and list on it. Or check it yourself, and add --allow cannot-inspect.",
    about="A Deployment, Pod, Node, Namespace, CRD or third cluster may not be read.",
)


@dataclass(frozen=True, slots=True)
class Controllers:
    """Deployments, each as `namespace/name`."""

    # Each cluster has at least one of these.
    deployments: tuple[str, ...]
    # Where they exist, these would act on the kinds too, or start the others again.
    operators: tuple[str, ...] = ()


def still_running(scene: Scene, needed: Iterable[Controllers]) -> Iterator[Finding]:
    clusters = (SOURCE,) if scene.in_place else (SOURCE, TARGET)
    for cluster in (each for each in clusters if each in scene.clusters):
        for controllers in needed:
            for path in (*controllers.operators, *controllers.deployments):
                if sign := _sign_of_life(scene, cluster, _key(path)):
                    yield CONTROLLER_RUNNING.on(_key(path), sign)
            keys = [_key(path) for path in controllers.deployments]
            if all(scene.look(cluster, DEPLOYMENT, *key[2:]) == {} for key in keys):
                yield CONTROLLER_NOT_FOUND.on(
                    keys[0],
                    f"The {cluster} has no such Deployment, so pivot cannot tell whether the "
                    "controller is stopped.",
                )


def _key(path: str) -> Key:
    namespace, name = path.split("/")
    return Key(*DEPLOYMENT, namespace, name)


def _sign_of_life(scene: Scene, cluster: str, key: Key) -> str | None:
    deployment = (scene.look(cluster, DEPLOYMENT, key.namespace, key.name) or {}).get(key)
    pods = scene.look(cluster, POD, key.namespace) or {}
    if deployment and (replicas := paths.get(deployment, "spec.replicas", 1)):
        return f"It is still scaled to {replicas} on the {cluster}."
    alive = (
        name
        for name, pod in sorted(pods.items())
        if _is_pod_of(key, deployment, pod)
        and paths.get(pod, "status.phase") not in ("Succeeded", "Failed")
    )
    return next((f"Its pod {pod.name} on the {cluster} has not ended." for pod in alive), None)


def _is_pod_of(key: Key, deployment: Obj | None, pod: Obj) -> bool:
    selector = paths.get(deployment, "spec.selector.matchLabels")
    if selector and selector.items() <= meta.labels(pod).items():
        return True
    # Pods outlive a Deployment that was deleted, and then only their names tell.
    return bool(re.fullmatch(rf"{key.name}-[a-z0-9]+-[a-z0-9]{{5}}", pod["metadata"]["name"]))
