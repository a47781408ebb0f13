"""Which hosts a provisioning service still knows, and which of those can be detached from it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from pivot.graph.fates import Fate, Fates
from pivot.graph.model import SOURCE, ClusterGraph
from pivot.objects import marks, meta
from pivot.objects.findings import Finding
from pivot.objects.keys import Key, Obj
from pivot.plan import checks
from pivot.plan.steps import Action, Dag, Phase, unordered
from pivot.providers.rules import Rules


def attached(graph: ClusterGraph) -> list[Key]:
    return [
        key
        for key in graph.where(lambda rule: rule.detach)
        if (detach := graph.rules.kind(key).detach) and detach.is_attached(graph.objects[key])
    ]


def leaving_attached(fates: Fates) -> list[Key]:
    return [key for key in attached(fates.graph) if fates.of[key] is Fate.MOVE]


def detachable(graph: ClusterGraph, hosts: Iterable[Key]) -> list[Key]:
    return [
        key
        for key in hosts
        if (detach := graph.rules.kind(key).detach) and detach.can_apply(graph.objects[key])
    ]


def plan_detach(fates: Fates) -> Dag:
    hosts = detachable(fates.graph, leaving_attached(fates))
    return unordered(Phase.PAUSE, Action.DETACH, SOURCE, hosts)


def review_undetachable(graph: ClusterGraph, hosts: list[Key]) -> Iterator[Finding]:
    for key in sorted(set(hosts).difference(detachable(graph, hosts))):
        yield checks.NOT_DETACHED.on(
            key,
            f"it cannot be detached in its present state, so the source's {service_of(graph, key)} "
            "still controls its power",
        )


def review_left_attached(graph: ClusterGraph, hosts: list[Key]) -> Iterator[Finding]:
    for service, count in sorted(Counter(service_of(graph, key) for key in hosts).items()):
        yield checks.HOSTS_STILL_KNOWN.on(
            None,
            f"the source's {service} will still know {count:,} of the hosts, "
            "and may enforce their last power state",
        )


def service_of(graph: ClusterGraph, key: Key) -> str:
    detach = graph.rules.kind(key).detach
    assert detach is not None
    return detach.service


def review_half_fenced(
    target: Mapping[Key, Obj], rules: Rules, adopted: Mapping[str, str], remedy: str
) -> Iterator[Finding]:
    """A sync would overwrite the status by which the operator finds a host in its service."""
    for key, obj in target.items() if adopted else ():
        detach = rules.kind(key).detach
        is_fenced = meta.uid(obj) in adopted and marks.paused_by(obj) == marks.FENCE
        if detach and is_fenced and detach.is_attached(obj):
            message = f"a fence has paused it on the target, but {detach.service} still knows it"
            yield checks.NOT_DETACHED.on(key, message, remedy=remedy)
