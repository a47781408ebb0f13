"""Reads what the providers ask about things outside the fleet. It never writes."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from http import HTTPStatus

from pivot import tasks
from pivot.api.failures import FindingsError
from pivot.cluster.live import LiveCluster
from pivot.cluster.reading.inventory import Inventory
from pivot.cluster.reading.listing import KindFailsError
from pivot.cluster.reading.sources import ClusterSource
from pivot.graph.fates import Fate
from pivot.graph.fleet import ThirdCluster
from pivot.graph.mapping import KeyMapping
from pivot.graph.model import SOURCE, TARGET, ClusterGraph, Edge, EdgeKind
from pivot.kube import ForbiddenError
from pivot.objects.findings import Finding
from pivot.objects.keys import NAMESPACE, Key, Obj, key_of
from pivot.plan import relinks
from pivot.plan.allowances import Allowances
from pivot.plan.model import Plan
from pivot.providers.controllers import CANNOT_INSPECT, still_running
from pivot.providers.rules import Rules
from pivot.providers.scene import Look, Scene


class OutsideReader:
    def __init__(
        self,
        rules: Rules,
        clusters: Iterable[LiveCluster],
        mapping: KeyMapping,
        allowances: Allowances,
    ) -> None:
        self._rules = rules
        self._clusters = {cluster.name: cluster for cluster in clusters}
        self._mapping = mapping
        self._allowances = allowances
        self._latest = self._scene({})

    async def reviewed(self, plan: Plan, source: Inventory) -> Plan:
        """With the providers' findings, and with what the fleet refers to in third clusters."""
        fates = plan.fates
        going = fates.having(Fate.MOVE, Fate.COPY, Fate.DROP)
        scene = self._latest = self._scene(
            {key: self._rules.without_pause(fates.graph.objects[key]) for key in going}
        )
        await self._note_namespaces(scene, plan, source)
        found = await self._answered(scene, self._inspect)
        names = sorted(self._clusters.keys() - {SOURCE, TARGET})
        third = [self._third_cluster(name, scene) for name in names]
        others = relinks.relevant(plan.findings, self._mapping)
        return replace(plan, findings=[*others, *found], third_clusters=third)

    def take_edits(self, edited: Mapping[Key, Obj]) -> bool:
        """Whether the latest review would find the same with these versions. Reads nothing."""
        scene = self._latest
        before = list(self._inspect(scene))
        for key in edited.keys() & scene.objects.keys():
            scene.objects[key] = self._rules.without_pause(edited[key])
        return list(self._inspect(scene)) == before and not scene.unanswered

    async def confirm_stopped(self, leaving: Iterable[Key]) -> None:
        """Raises unless the controllers of these source objects are still stopped."""
        source = self._clusters.get(SOURCE)
        keys = {key for key in leaving if self._rules.kind(key).controllers}
        if source is None or not keys:
            return
        await source.inventory.fetch(keys)
        objects = source.inventory.objects
        if running := await self.running_for({key: objects[key] for key in keys if key in objects}):
            raise FindingsError("A controller that no pause stops may still be running.", running)

    async def running_for(self, objects: Mapping[Key, Obj]) -> list[Finding]:
        """The controllers that must be stopped for these objects' sake, and are not."""
        found = await self._answered(self._scene(objects), self._running)
        return [each for each in found if each.blocks]

    async def _note_namespaces(self, scene: Scene, plan: Plan, source: Inventory) -> None:
        """Those that no cluster can be asked for: the ones to be created, and a stored source's."""
        known = [(TARGET, each) for each in plan.new_namespaces.values()]
        if TARGET in self._clusters and SOURCE not in self._clusters:
            for name in plan.source_namespaces:
                if stored := await source.peek(Key(*NAMESPACE, "", name)):
                    known.append((SOURCE, stored))
        for cluster, namespace in known:
            key = key_of(namespace)
            scene.answers[Look(cluster, NAMESPACE, "", key.name)] = {key: namespace}

    def _scene(self, objects: Mapping[Key, Obj]) -> Scene:
        return Scene(
            objects=dict(objects),
            clusters=self._clusters.keys(),
            target_key=self._mapping.key,
            in_place=self._mapping.in_place,
        )

    def _inspect(self, scene: Scene) -> Iterator[Finding]:
        yield from self._running(scene)
        for provider in self._rules.providers:
            if provider.inspect:
                yield from provider.inspect(scene)

    def _running(self, scene: Scene) -> Iterator[Finding]:
        kinds = (kind for kind in scene.by_kind if self._rules.kind(kind).controllers)
        needed = (
            controllers(obj)
            for key, obj in scene.of_kind(*kinds).items()
            if (controllers := self._rules.kind(key).controllers)
        )
        return still_running(scene, list(dict.fromkeys(needed)))

    async def _answered(
        self, scene: Scene, ask: Callable[[Scene], Iterable[Finding]]
    ) -> list[Finding]:
        found = list(ask(scene))
        while looks := sorted(scene.unanswered):
            scene.answers.update(zip(looks, await tasks.each(self._read, looks), strict=True))
            scene.unanswered.clear()
            found = list(ask(scene))
        for look in sorted(look for look, answer in scene.answers.items() if answer is None):
            what = " ".join(filter(None, (str(look.kind), "/".join(filter(None, look[2:])))))
            message = f"this user may not read {what} on the {look.cluster} cluster"
            found.append(CANNOT_INSPECT.on(None, message))
        return self._allowances.mark(dict.fromkeys(found))

    async def _read(self, look: Look) -> dict[Key, Obj] | None:
        cluster = self._clusters[look.cluster]
        if look.kind not in cluster.catalog.kinds:
            return {} if cluster.catalog.lacks(look.kind) else None
        source, resource = (
            ClusterSource(cluster.client, cluster.catalog),
            cluster.inventory.resource(look.kind),
        )
        try:
            if not look.name:
                listed = await source.list(resource, look.namespace, whole=True)
                return {key_of(obj): obj for obj in listed}
            obj = await source.get(resource, Key(*look.kind, look.namespace, look.name))
        except (ForbiddenError, KindFailsError) as error:
            if error.status != HTTPStatus.FORBIDDEN:
                raise
            return None
        return {key_of(obj): obj} if obj else {}

    def _third_cluster(self, name: str, scene: Scene) -> ThirdCluster:
        """Of all that was read there, what the fleet refers to and the parts of that."""
        answers = (found for look, found in scene.answers.items() if look.cluster == name)
        objects = {key: obj for found in answers for key, obj in (found or {}).items()}
        references = [
            Edge(tail, head, EdgeKind.USES, via)
            for tail, cluster, head, via in sorted(scene.reaches)
            if cluster == name and head in objects
        ]
        catalog = self._clusters[name].catalog
        everything = ClusterGraph(self._rules, name, objects, catalog)
        parts = {key: objects[key] for key in everything.parts(edge.head for edge in references)}
        return ThirdCluster(ClusterGraph(self._rules, name, parts, catalog), references)
