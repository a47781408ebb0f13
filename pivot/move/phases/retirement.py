"""After the commit: deletes from the source what the manifest says was verified, and no more."""

from pivot import tasks
from pivot.api.failures import FindingsError, StepDeclinedError
from pivot.apply import pausing
from pivot.apply.removal import Remover, was_unpaused
from pivot.apply.request import Request
from pivot.apply.walker import Walker
from pivot.cluster.live import LiveCluster
from pivot.cluster.outside import OutsideReader
from pivot.cluster.reading.focus import scan_only, scan_watched
from pivot.cluster.reading.gaps import require_seen
from pivot.cluster.reading.sources import Scope
from pivot.cluster.reading.survey import read_graph
from pivot.graph.fates import Fate
from pivot.graph.model import SOURCE, TARGET, ClusterGraph, EdgeKind
from pivot.move.phases.model import Handover
from pivot.objects import meta
from pivot.objects.findings import Finding
from pivot.objects.keys import Key, Obj
from pivot.plan import checks, content, steps
from pivot.plan.removals import ORPHAN, is_orphaning, plan_removal
from pivot.plan.steps import Action, Phase
from pivot.providers.model import Anchor
from pivot.providers.rules import Rules
from pivot.state.manifest import Entry, Manifest


async def retire(handover: Handover) -> None:
    manifest, request = handover.verified.manifest, handover.request
    if not any(entry.fate in (Fate.MOVE, Fate.DROP) for entry in manifest.values()):
        return
    clusters = handover.clusters
    outside = OutsideReader(clusters.rules, clusters.live, request.mapping, request.allowances)
    await outside.confirm_stopped(manifest)
    if kept := await _retirement(handover).run(handover.walker):
        raise FindingsError("Some objects had to stay on the source.", kept)


async def require_source_unchanged(handover: Handover) -> None:
    """Much can happen to a fleet while nobody finishes its move."""
    if changes := await _retirement(handover).changes():
        raise FindingsError("The source has changed since the commit.", changes)


def _retirement(handover: Handover) -> "Retirement":
    source, rules, run = (
        handover.clusters.source,
        handover.clusters.rules,
        handover.journal.record.id,
    )
    assert source is not None
    manifest = handover.verified.manifest
    return Retirement(source, handover.target, rules, handover.request, manifest, run)


class Retirement:
    def __init__(
        self,
        source: LiveCluster,
        target: LiveCluster,
        rules: Rules,
        request: Request,
        manifest: Manifest,
        run: str,
    ) -> None:
        self._source = source
        self._target = target
        self._rules = rules
        self._request = request
        self._manifest = manifest
        self._run = run
        self._doomed = {k: e for k, e in manifest.items() if e.fate in (Fate.MOVE, Fate.DROP)}
        self._lost: dict[Key, Finding] = {}
        self._newcomers: set[Key] = set()
        self._found_unpaused: set[Key] = set()

    async def run(self, walker: Walker) -> list[Finding]:
        """Returns why something had to stay. The Clusters go in a second pass, after a reading
        that confirms the absence of the rest and shows whatever has appeared meanwhile."""
        findings: list[Finding] = []
        for last in (False, True):
            graph, present, findings = await self._survey()
            await self._look_for_copies(present)
            anchors = graph.anchors() | {
                key: frozenset(self._doomed[key].anchors) for key in present
            }
            doomed = present | self._newcomers
            dag = plan_removal(graph, doomed, anchors, Phase.RETIRE)
            if not last:
                dag = steps.without(dag, {step for step in dag if self._is_cluster(step)})
            remover = Remover(
                self._source,
                graph,
                anchors,
                self._run,
                allowances=self._request.allowances,
                guard=self._guard,
                found_unpaused=self._found_unpaused,
                leaving={key: entry.finalizers for key, entry in self._doomed.items()},
            )
            findings += await walker.run(dag, remover.perform, persist=True)
        return list(dict.fromkeys(findings))

    async def changes(self) -> list[Finding]:
        """How the source has left the verified state. What was unpaused is paused again."""
        graph, present, findings = await self._survey()

        async def check(key: Key) -> None:
            try:
                await self._guard(key, graph.objects[key])
            except StepDeclinedError as error:
                findings.append(error.finding)

        await tasks.each(check, sorted(present | self._newcomers))
        return findings

    async def _survey(self) -> tuple[ClusterGraph, set[Key], list[Finding]]:
        """Reads the source, and first of all stops whatever runs there again."""
        source, rules = self._source, self._rules
        namespaces = {key.namespace for key in self._doomed}
        vouched = self._request.allowances.allows(checks.CANNOT_READ, None)
        kinds = {key.group_kind for key in self._doomed} if vouched else None
        graph = await read_graph(
            source.inventory,
            rules,
            SOURCE,
            namespaces,
            self._doomed,
            of_kinds=kinds,
            around=self._manifest.keys(),
        )
        present = {k for k, e in self._doomed.items() if graph.by_uid.get(e.uid) == k}
        running = [
            key
            for key in sorted(present)
            if rules.kind(key).pause and not rules.is_paused(graph.objects[key])
        ]
        self._found_unpaused.update(running)
        await tasks.each(lambda key: pausing.pause(source, rules, key, self._run), running)
        self._newcomers = self._find_newcomers(graph, present)
        findings = [*map(was_unpaused, running), *await self._pause_recreated(graph)]
        return graph, present, findings

    async def _look_for_copies(self, present: set[Key]) -> None:
        """A copy may have been deleted since it was verified, which makes its original the last."""
        inventory = self._target.inventory
        copies = {key: place for key in present if (place := self._doomed[key].copy)}
        scopes = {Scope(copy.group_kind, copy.namespace) for copy in copies.values()}
        if not await scan_only(inventory, self._rules, scopes, ours := set(copies.values())):
            await scan_watched(inventory, self._rules, scopes, ours)
        require_seen(inventory, self._rules, TARGET, scopes, {scope.kind for scope in scopes})
        await inventory.refresh(copy for copy in copies.values() if not inventory.covers(copy))
        for key, at in copies.items():
            copy = inventory.objects.get(at)
            if copy and meta.uid(copy) == self._doomed[key].copy_uid and not meta.terminating(copy):
                continue
            if not self._request.allowances.allows(checks.COPY_LOST, key):
                message = "its copy is gone from the target, or is being deleted"
                self._lost.setdefault(key, checks.COPY_LOST.on(key, message))

    def _is_cluster(self, step: steps.Step) -> bool:
        return step.action is Action.DELETE and self._rules.kind(step.key).anchor is Anchor.CLUSTER

    async def _pause_recreated(self, graph: ClusterGraph) -> list[Finding]:
        """Such as a host that GitOps has put back, with no status and no pause."""
        findings = []
        for key, entry in self._doomed.items():
            obj = graph.objects.get(key)
            if obj and meta.uid(obj) != entry.uid and not self._allowed(key):
                await pausing.pause(self._source, self._rules, key, self._run)
                findings.append(
                    checks.SOURCE_CHANGED.on(
                        key,
                        "something has created it again on the source",
                        remedy="Stop what creates it, and delete it without its finalizers.",
                    )
                )
        return findings

    def _find_newcomers(self, graph: ClusterGraph, present: set[Key]) -> set[Key]:
        def would_have_gone(key: Key) -> bool:
            return graph.catalog.kinds[key.group_kind].custom or self._rules.knows(key.group_kind)

        return {
            edge.head
            for key in present
            for edge in graph.edges_from(key)
            if edge.kind is not EdgeKind.USES
            and edge.head not in self._manifest
            and would_have_gone(edge.head)
            and not self._allowed(edge.head)
        }

    async def _guard(self, key: Key, obj: Obj) -> None:
        if key in self._lost:
            raise StepDeclinedError(self._lost[key])
        if key in self._newcomers:
            change: str | None = "it appeared after the copies were verified"
        elif key in self._doomed and not self._allowed(key):
            change = await self._change(self._doomed[key], obj)
        else:
            change = None
        if change:
            raise StepDeclinedError(
                checks.SOURCE_CHANGED.on(key, f"{change}, so it and its owners stay on the source")
            )

    async def _change(self, entry: Entry, obj: Obj) -> str | None:
        rules = self._rules
        if meta.version(obj) == entry.version or meta.uid(obj) != entry.uid:
            return None
        if not content.has_digest(obj, entry.digest, rules):
            return "it changed after its copy was verified"
        added = set(meta.finalizers(obj)).difference(entry.finalizers)
        if is_orphaning(obj):
            added.discard(ORPHAN)
        if not all(map(rules.is_controller_finalizer, added)):
            return "it gained a finalizer after its copy was verified"
        gained = {ref.get("uid") for ref in meta.owners(obj)}.difference(entry.owners)
        if gained and not rules.kind(entry.key).gains_owners:
            return "it gained an owner after its copy was verified"
        secret = content.secret_content(self._request.mapping.apply(obj, rules), rules)
        if entry.copy and (secret or entry.has_secret):
            # The journal holds not even a hash of this, so the copy is the reference.
            copy = await self._target.inventory.read(entry.copy)
            if copy is None or content.secret_content(copy, rules) != secret:
                return "its secret content differs from its copy's"
        return None

    def _allowed(self, key: Key) -> bool:
        return self._request.allowances.allows(checks.SOURCE_CHANGED, key)
