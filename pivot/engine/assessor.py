"""Reads both sides into one graph, and judges it. Every phase plans from such a reading."""

from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from pivot import tasks
from pivot.discovery.focus import scan_around
from pivot.discovery.inventory import Inventory, Scope
from pivot.discovery.survey import Surveyor, scopes_in
from pivot.engine.lookout import Lookout
from pivot.graph.fates import Fate, Fates
from pivot.graph.mapping import KeyMapping
from pivot.graph.model import TARGET, FleetGraph
from pivot.graph.selection import Selection
from pivot.objects import meta
from pivot.objects.bulk import in_bulk
from pivot.objects.findings import Check, Finding
from pivot.objects.keys import NAMESPACE, Key, Obj
from pivot.plan import checks, relinks, review, standby
from pivot.plan.allowances import Allowances
from pivot.plan.assessment import Assessment
from pivot.plan.copies import Claim, Copies, Lessons
from pivot.plan.epochs import Epochs, review_epochs
from pivot.plan.saved import Reviewed
from pivot.plan.versions import Versions
from pivot.providers.rules import Rules

_KINDS_NAMED = 8


@dataclass(frozen=True, slots=True, kw_only=True)
class Request:
    selection: Selection
    mapping: KeyMapping
    allowances: Allowances
    skip_unready: bool = False
    probe_health: bool = False
    reviewed: Reviewed | None = None
    # Findings for which a cluster or spare is always left out, rather than refusing the run.
    skip: frozenset[Check] = frozenset()
    # For a snapshot, its own selection: a copy outside it is not stale for being absent.
    within: Selection | None = None


class Assessor:
    def __init__(
        self,
        rules: Rules,
        request: Request,
        claim: Claim,
        source: Inventory,
        target: Inventory | None,
        target_namespaces: Iterable[str] = (),
        read_epochs: Callable[[], Awaitable[tuple[Epochs, Epochs]]] | None = None,
    ) -> None:
        """`target_namespaces` are those in which an earlier attempt may have left copies."""
        self.request = request
        self.claim = claim
        self._rules = rules
        self._surveyor = Surveyor(source, rules)
        self._source = source
        self._target = target
        self._earlier_namespaces = [name for name in target_namespaces if name]
        self._read_epochs = read_epochs
        # The source's and the target's, as of the latest reading.
        self.epochs: tuple[Epochs, Epochs] = ({}, {})
        self._lessons = Lessons()
        self._skipped: dict[Key, Finding] = {}
        self._namespaces: dict[str, Obj | None] = {}
        self._latest: Assessment | None = None
        self.lookout = Lookout(rules, (), request.mapping, request.allowances)

    async def assess(self, *, quick: bool = False, frozen: bool = False) -> Assessment:
        """A quick reading lists only the kinds that a fleet is known to have.

        While a wave is `frozen`, it leaves out the other waves too.
        """
        if not quick:
            self.reconsider()
        focused = quick and frozen and self.request.selection.wave is not None
        fates, _ = await tasks.both(
            lambda: self._survey(quick, focused),
            lambda: tasks.both(self._note_epochs, lambda: self._scan_target(quick, focused)),
        )
        while True:
            await self._fetch_target(fates)
            assessment = await self.lookout.reviewed(self._judged(fates))
            if not self._skip_more(assessment):
                if reviewed := self.request.reviewed:
                    findings = [*assessment.findings, *reviewed.staleness(assessment)]
                    assessment = replace(assessment, findings=findings)
                self._latest = assessment
                return assessment
            fates = await self._survey(quick=True)

    def reconsider(self) -> None:
        """Let the next reading judge again what earlier ones skipped."""
        self._skipped, self._namespaces = {}, {}

    async def _note_epochs(self) -> None:
        if self._read_epochs:
            self.epochs = await self._read_epochs()

    async def _survey(self, quick: bool, focused: bool = False) -> Fates:
        selection = replace(self.request.selection, skipped=frozenset(self._skipped))
        fates = await self._surveyor.survey(selection, quick=quick, focused=focused)
        return relinks.settled(fates, self.request.mapping)

    async def _scan_target(self, quick: bool, focused: bool) -> None:
        target = self._target
        if target is None:
            return
        if quick and self._latest:
            keys = {*self._latest.copies.sources, *self._claimed(target)}
            scopes = {_scope(target, key) for key in keys}
            await (
                scan_around(target, self._rules, scopes, keys) if focused else target.scan(scopes)
            )
        else:
            selected = self.request.selection.namespaces
            names = {*map(self.request.mapping.namespace, selected), *self._earlier_namespaces}
            await target.scan(scopes_in(target.catalog, names if selected else [""]))

    async def _fetch_target(self, fates: Fates) -> None:
        target = self._target
        if target is None:
            return
        keys = {self.request.mapping.key(key) for key in fates.carried}
        await target.scan({_scope(target, key) for key in keys} - target.listed - target.forbidden)
        present = {key for key in keys if key in target.objects or not target.covers(key)}
        unseen = sorted({key.namespace for key in keys if key.namespace} - self._namespaces.keys())
        olds = sorted({key.namespace for key in fates.carried}, reverse=True)
        old_name = {self.request.mapping.namespace(old): old for old in olds}
        await tasks.both(
            lambda: target.fetch(present | self._claimed(target)),
            lambda: tasks.each(
                lambda name: self._read_namespace(name, old_name.get(name, name)), unseen
            ),
        )

    async def _read_namespace(self, name: str, old: str) -> None:
        """Notes the namespace to create, a terminating one, or None if the target's will do."""
        assert self._target is not None
        key = Key(*NAMESPACE, "", name)
        self._target.forget(key)
        await self._target.fetch([key])
        if found := self._target.objects.get(key):
            self._namespaces[name] = found if meta.terminating(found) else None
        elif key in self._target.unreadable:
            self._namespaces[name] = None
        else:
            self._namespaces[name] = _namespace_like(
                await self._source.peek(key._replace(name=old)), name
            )
        self._target.forget(key)

    @property
    def skipped(self) -> dict[Key, Finding]:
        """Each cluster or spare that was left out, with the finding that caused it."""
        return self._skipped

    def namespace_created(self, name: str) -> None:
        self._namespaces[name] = None

    def _claimed(self, target: Inventory) -> set[Key]:
        return {key for key, obj in target.objects.items() if self.claim.covers(obj)}

    @in_bulk()
    def _judged(self, fates: Fates) -> Assessment:
        request, target = self.request, self._target
        copies = self._copies(fates)
        found = [
            *(
                checks.SKIPPED.on(key, str(why), remedy=None if why.check.transient else why.remedy)
                for key, why in self._skipped.items()
            ),
        ]
        if request.selection.wave is None:
            found += review.review_selection(
                fates, request.selection, request.mapping, copies.target
            )
        found += review.review_source(fates, request.mapping, self.claim)
        found += self._unread(self._source, "source")
        if handed_over := list(review_epochs(fates, request.mapping, *self.epochs)):
            # An old source is paused for that very reason, and no run is left to finish.
            found = [*handed_over, *(f for f in found if f.check is not checks.HELD_BY_ANOTHER_RUN)]
        if self.claim.standby:
            found += standby.review(copies)
        if target:
            found += review.review_kinds(fates, target.catalog, request.mapping)
            found += review.review_target(copies)
        needed = {key.namespace for key in copies.sources}
        namespaces = {name: obj for name, obj in self._namespaces.items() if obj and name in needed}
        for name in [name for name, obj in namespaces.items() if meta.terminating(obj)]:
            del namespaces[name]
            key = Key(*NAMESPACE, "", name)
            found.append(checks.NAMESPACE_TERMINATING.on(key, "the target is deleting it"))
        findings = request.allowances.mark(found)
        # The target's own object will be used, so the source's content was verified nowhere.
        unverified = [f.key for f in findings if f.check is checks.TARGET_DIFFERS and f.key]
        if unverified:
            fates = fates.keeping(unverified, "the target has a different one")
            copies = self._copies(fates)
        return Assessment(fates, copies, target.catalog if target else None, namespaces, findings)

    def _copies(self, fates: Fates) -> Copies:
        copies = Copies(
            fates,
            self.request.mapping,
            self._target.objects if self._target else {},
            self.claim,
            self._lessons,
            probe_health=self.request.probe_health,
            versions=Versions(self._source.catalog, self._target.catalog) if self._target else None,
        )
        target = self._target
        if target and self.claim.standby and self._claimed(target) - copies.sources.keys():
            graph = FleetGraph(self._rules).add_cluster(TARGET, target.objects, target.catalog)
            outside = standby.spared(graph, fates, self.request.selection, self.request.mapping)
            if self.request.within:
                outside |= standby.spared(graph, fates, self.request.within, self.request.mapping)
            # A run's own stale copies are always its to prune.
            own = Claim.of(self.claim.run) if len(self.claim.runs) > 1 else None
            copies.spared = {
                key
                for key in outside - copies.sources.keys()
                if not (own and own.covers(target.objects[key]))
            }
        return copies

    def _unread(self, inventory: Inventory, side: str) -> Iterator[Finding]:
        for key in sorted(inventory.unreadable):
            yield checks.CANNOT_READ.on(key, f"the {side} does not let this user read it")
        selection = self.request.selection
        selected = set(selection.namespaces or [""])
        blind = sorted(
            {
                scope.kind
                for scope in inventory.forbidden
                if scope.namespace in selected or not inventory.resource(scope.kind).namespaced
            }
        )
        for kind in blind:
            if self._rules.knows(kind) and inventory.resource(kind).namespaced:
                yield checks.CANNOT_READ.on(None, f"the {side} does not let this user list {kind}")
        others = [
            str(k)
            for k in blind
            if not self._rules.knows(k) or not inventory.resource(k).namespaced
        ]
        others += inventory.catalog.unavailable
        if others:
            more = f" and {len(others) - _KINDS_NAMED} more" if len(others) > _KINDS_NAMED else ""
            yield checks.KINDS_NOT_SEEN.on(
                None, f"could not list {', '.join(others[:_KINDS_NAMED])}{more} on the {side}"
            )
        if not inventory.catalog.labels_known:
            yield checks.KINDS_NOT_SEEN.on(
                None,
                f"could not list the CRDs on the {side}, so their move labels are not seen",
                remedy="Grant list on customresourcedefinitions, or --include those kinds.",
            )

    def _skip_more(self, assessment: Assessment) -> bool:
        request, fates, before = self.request, assessment.fates, len(self._skipped)
        for finding in assessment.blocking:
            skip = finding.check in request.skip or (request.skip_unready and finding.check.unready)
            if skip and finding.key and finding.key in fates.of:
                for anchor in outermost_anchors(fates, finding.key):
                    self._skipped.setdefault(anchor, finding)
        return len(self._skipped) > before


def outermost_anchors(fates: Fates, key: Key) -> set[Key]:
    found, frontier = {key}, [key]
    while frontier:
        above = fates.anchors.get(frontier.pop(), frozenset()) - found
        found |= above
        frontier += above
    rules = fates.graph.rules
    anchors = {each for each in found if rules.kind(each).anchor and fates.of[each] is Fate.MOVE}
    return {each for each in anchors if each not in fates.anchors} or anchors


def _scope(inventory: Inventory, key: Key) -> Scope:
    everywhere = Scope(key.group_kind, "")
    return everywhere if everywhere in inventory.listed else Scope(key.group_kind, key.namespace)


def _namespace_like(original: Obj | None, name: str) -> Obj:
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
    if original is None:
        return namespace
    labels = {k: v for k, v in meta.labels(original).items() if k != "kubernetes.io/metadata.name"}
    return meta.with_metadata(namespace, labels=labels, annotations=meta.annotations(original))
