"""Reads both sides into one graph, and judges it. Every phase plans from such a reading."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, replace

from pivot import tasks
from pivot.discovery.focus import scan_around
from pivot.discovery.inventory import Inventory, Scope
from pivot.discovery.survey import Reading, Surveyor, scopes_in
from pivot.engine.lookout import Lookout
from pivot.engine.namespaces import Namespaces
from pivot.engine.unread import out_of_sight, put_off_prunes, review_unread, review_unread_copies
from pivot.graph.fates import Fate, Fates
from pivot.graph.mapping import KeyMapping
from pivot.graph.model import TARGET, FleetGraph
from pivot.graph.selection import Selection
from pivot.objects.bulk import in_bulk
from pivot.objects.findings import Check, Finding
from pivot.objects.keys import NAMESPACE, Key
from pivot.plan import checks, relinks, review, standby
from pivot.plan.allowances import Allowances
from pivot.plan.assessment import Assessment
from pivot.plan.copies import Claim, Copies, Lessons
from pivot.plan.epochs import Epochs, review_epochs
from pivot.plan.saved import Reviewed
from pivot.plan.versions import Versions
from pivot.providers.rules import Rules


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
        self._namespaces = Namespaces(source, target, request.mapping)
        self._latest: Assessment | None = None
        self.lookout = Lookout(rules, (), request.mapping, request.allowances)

    async def assess(self, reading: Reading = Reading.FULL) -> Assessment:
        if reading is Reading.FULL:
            self.reconsider()
        fates, _ = await tasks.both(
            lambda: self._survey(reading),
            lambda: tasks.both(self._note_epochs, lambda: self._scan_target(reading)),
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
            fates = await self._survey(Reading.QUICK)

    def reconsider(self) -> None:
        """Let the next reading judge again what earlier ones skipped."""
        self._skipped = {}
        self._namespaces = Namespaces(self._source, self._target, self.request.mapping)

    async def _note_epochs(self) -> None:
        if self._read_epochs:
            self.epochs = await self._read_epochs()

    async def _survey(self, reading: Reading) -> Fates:
        selection = replace(self.request.selection, skipped=frozenset(self._skipped))
        fates = await self._surveyor.survey(selection, reading)
        return relinks.settled(fates, self.request.mapping)

    async def _scan_target(self, reading: Reading) -> None:
        target = self._target
        if target is None:
            return
        if reading is not Reading.FULL and self._latest:
            keys = {*self._latest.copies.sources, *self._claimed(target)}
            scopes = {_scope(target, key) for key in keys}
            if reading is Reading.FOCUSED:
                await scan_around(target, self._rules, scopes, keys)
            else:
                await target.scan(scopes)
        else:
            selected = self.request.selection.namespaces
            names = {*map(self.request.mapping.namespace, selected), *self._earlier_namespaces}
            await self._namespaces.read(selected)
            await target.scan(
                scope
                for scope in scopes_in(target.catalog, names if selected else [""])
                # A namespace that was removed by force may have left part of a fleet behind.
                if scope.namespace not in self._namespaces.absent or self._rules.knows(scope.kind)
            )

    async def _fetch_target(self, fates: Fates) -> None:
        target = self._target
        if target is None:
            return
        keys = {self.request.mapping.key(key) for key in fates.carried}
        await target.scan({_scope(target, key) for key in keys} - target.listed - target.forbidden)
        present = {key for key in keys if key in target.objects or not target.covers(key)}
        await tasks.both(
            lambda: target.fetch(present | self._claimed(target)),
            lambda: self._namespaces.read(
                {key.namespace for key in fates.carried}, {key.namespace for key in keys}
            ),
        )

    @property
    def skipped(self) -> dict[Key, Finding]:
        """Each cluster or spare that was left out, with the finding that caused it."""
        return self._skipped

    def namespace_created(self, name: str) -> None:
        self._namespaces.absent.pop(name, None)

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
        if target:
            found += put_off_prunes(target, copies, request.allowances)
            found += review_unread_copies(self._source, target, copies)
        if request.selection.wave is None:
            found += review.review_selection(
                fates, request.selection, request.mapping, copies.target
            )
        found += review.review_source(fates, request.mapping, self.claim)
        found += review_unread(self._source, "source", request.selection, self._rules)
        if handed_over := list(review_epochs(fates, request.mapping, *self.epochs)):
            # An old source is paused for that very reason, and no run is left to finish.
            found = [*handed_over, *(f for f in found if f.check is not checks.HELD_BY_ANOTHER_RUN)]
        if self.claim.standby:
            found += standby.review(copies)
        if target:
            found += review.review_kinds(fates, target.catalog, request.mapping)
            found += review.review_target(copies)
        needed = {key.namespace for key in copies.sources}
        namespaces = {name: new for name, new in self._namespaces.absent.items() if name in needed}
        for name in sorted(self._namespaces.terminating & needed):
            key = Key(*NAMESPACE, "", name)
            found.append(checks.NAMESPACE_TERMINATING.on(key, "the target is deleting it"))
        findings = request.allowances.mark(found)
        # The target's own object will be used, so the source's content was verified nowhere.
        unverified = [f.key for f in findings if f.check is checks.TARGET_DIFFERS and f.key]
        if unverified:
            fates = fates.keeping(unverified, "the target has a different one")
            copies = self._copies(fates)
            if target:
                put_off_prunes(target, copies, request.allowances)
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
            outside |= out_of_sight(self._source, copies, graph)
            # A run's own stale copies are always its to prune.
            own = Claim.of(self.claim.run) if len(self.claim.runs) > 1 else None
            copies.spared = {
                key
                for key in outside - copies.sources.keys()
                if not (own and own.covers(target.objects[key]))
            }
        return copies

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
