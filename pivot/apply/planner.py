"""Reads both clusters into one graph, and checks it. Every phase works from such a plan."""

from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from pivot import tasks
from pivot.apply.request import Request
from pivot.apply.unit_review import UnitReview
from pivot.apply.unread import out_of_sight, put_off_prunes, review_unread, review_unread_copies
from pivot.cluster.live import LiveCluster
from pivot.cluster.namespaces import Namespaces
from pivot.cluster.opened import Clusters
from pivot.cluster.outside import OutsideReader
from pivot.cluster.reading.focus import scan_around, scan_only
from pivot.cluster.reading.inventory import Inventory
from pivot.cluster.reading.survey import Reading, Surveyor, scopes_in
from pivot.graph.fates import Fates, outermost_anchors
from pivot.graph.model import TARGET
from pivot.objects.bulk import in_bulk
from pivot.objects.findings import Finding
from pivot.objects.keys import NAMESPACE, Key
from pivot.objects.resources import Catalog
from pivot.plan import checks, divergence, relinks, review, standby
from pivot.plan.copies import Copies, OwnedCopies, TargetQuirks
from pivot.plan.divergence import Divergence
from pivot.plan.epochs import Epoch, Epochs
from pivot.plan.model import Plan
from pivot.plan.ownership import Action, Command, Decision
from pivot.plan.versions import Versions
from pivot.providers.model import Anchor
from pivot.providers.rules import Rules
from pivot.state.evidence import ClusterState, read_state
from pivot.state.records import Record
from pivot.state.standby_store import Standbys

States = tuple[ClusterState, ClusterState]

_OF_A_COPY = (checks.HELD_BY_ANOTHER_RUN, checks.ALREADY_ON_TARGET)


class Planner:
    def __init__(
        self,
        rules: Rules,
        request: Request,
        owned: OwnedCopies,
        source: Inventory,
        target: Inventory | None,
        target_namespaces: Iterable[str] = (),
        read_states: Callable[[], Awaitable[States]] | None = None,
        live: Iterable[LiveCluster] = (),
    ) -> None:
        """`target_namespaces` are those in which an earlier attempt may have left copies. Providers
        may ask about things outside the fleet in the `live` clusters."""
        self.request = request
        self.owned = owned
        self._rules = rules
        self._surveyor = Surveyor(source, rules)
        self._source = source
        self._target = target
        self._earlier_namespaces = [name for name in target_namespaces if name]
        self._read_states = read_states
        # The source's and the target's, as of the latest reading.
        self._states: States | None = None
        self._quirks = TargetQuirks()
        self._skipped: dict[Key, Finding] = {}
        # What was decided for the units that are left out, and what their standby must be told.
        self._left: dict[Key, Decision] = {}
        self._notes: dict[Key, Epoch] = {}
        self._namespaces = Namespaces(source, target, request.mapping)
        self._latest: Plan | None = None
        # An old source's objects: those that the latest plan has checked for edits, and those that
        # need no check any more.
        self._compared: set[Key] = set()
        self._overwritten: set[Key] = set()
        self.outside = OutsideReader(rules, live, request.mapping, request.allowances)

    async def plan(self, reading: Reading = Reading.FULL) -> Plan:
        if reading is Reading.FULL:
            self.reconsider()
        with self._trusting_watches(reading):
            fates, _ = await tasks.both(
                lambda: self._survey(reading),
                lambda: tasks.both(self._note_states, lambda: self._scan_target(reading)),
            )
        while True:
            await self._fetch_target(fates)
            plan = await self.outside.reviewed(self._checked(fates), self._source)
            if not self._skip_more(plan):
                if reviewed := self.request.reviewed:
                    findings = [*plan.findings, *reviewed.staleness(plan)]
                    plan = replace(plan, findings=findings)
                self._latest = plan
                return plan
            fates = await self._survey(Reading.QUICK)

    @contextmanager
    def _trusting_watches(self, reading: Reading) -> Iterator[None]:
        """A wave is planned and staged from its watches. Its commit rests on lists."""
        early = self.request.selection.wave is not None and reading is not Reading.FOCUSED
        sides = [each for each in (self._source, self._target) if each and early]
        for each in sides:
            each.trusts_watches = True
        try:
            yield
        finally:
            for each in sides:
                each.trusts_watches = False

    def reconsider(self) -> None:
        """Let the next reading judge again what earlier ones skipped."""
        self._skipped, self._left, self._notes = {}, {}, {}
        self._namespaces = Namespaces(self._source, self._target, self.request.mapping)

    async def _note_states(self) -> None:
        if self._read_states:
            self._states = await self._read_states()

    async def _survey(self, reading: Reading) -> Fates:
        selection = replace(
            self.request.selection, skipped=frozenset({*self._skipped, *self._left})
        )
        fates = await self._surveyor.survey(selection, reading)
        return relinks.without_those_in_place(fates, self.request.mapping)

    async def _scan_target(self, reading: Reading) -> None:
        target = self._target
        if target is None:
            return
        if reading is not Reading.FULL and self._latest:
            keys = {*self._latest.copies.sources, *self._owned_keys(target)}
            scopes = {target.scope_of(key) for key in keys}
            if reading is not Reading.FOCUSED:
                await target.scan(scopes, rules=self._rules)
            elif not await scan_only(target, self._rules, scopes, keys):
                await scan_around(target, self._rules, scopes, keys)
        else:
            selected = self.request.selection.namespaces
            names = {*map(self.request.mapping.namespace, selected), *self._earlier_namespaces}
            await self._namespaces.read(selected)
            scopes = {
                scope
                for scope in scopes_in(target.catalog, names if selected else [""])
                # A namespace that was removed by force may have left part of a fleet behind.
                if scope.namespace not in self._namespaces.absent or self._rules.knows(scope.kind)
            }
            await target.scan(scopes, rules=self._rules)

    async def _fetch_target(self, fates: Fates) -> None:
        target = self._target
        if target is None:
            return
        keys = {self.request.mapping.key(key) for key in fates.carried}
        unlisted = {target.scope_of(key) for key in keys} - target.listed - target.forbidden
        await target.scan(unlisted, rules=self._rules)
        present = {key for key in keys if key in target.objects or not target.covers(key)}
        if self.request.command is Command.SYNC:
            # To adopt a copy, it must be known that nothing on the target uses it.
            present |= {key for key in target.objects if self._rules.kind(key).needs_content}
        await tasks.both(
            lambda: target.fetch(present | self._owned_keys(target)),
            lambda: self._namespaces.read(
                {key.namespace for key in fates.carried}, {key.namespace for key in keys}
            ),
        )

    @property
    def skipped(self) -> dict[Key, Finding]:
        """Each Cluster or spare that was left out, with the finding that caused it."""
        return self._skipped

    @property
    def states(self) -> States | None:
        """The source's and the target's, as of the latest reading."""
        return self._states

    def writes_begin(self) -> None:
        """From here on an old source's objects differ from their baselines by pivot's own hand."""
        self._overwritten |= self._compared

    def namespace_created(self, name: str) -> None:
        self._namespaces.absent.pop(name, None)

    def _owned_keys(self, target: Inventory) -> set[Key]:
        return {key for key, obj in target.objects.items() if self.owned.covers(obj)}

    @in_bulk()
    def _checked(self, fates: Fates) -> Plan:
        request, target = self.request, self._target
        units = self._review_units(fates)
        copies = self._copies(fates, units)
        found = [
            checks.SKIPPED.on(key, str(why), remedy=None if why.check.transient else why.remedy)
            for key, why in self._skipped.items()
        ]
        if target:
            found += put_off_prunes(target, copies, request.allowances)
            found += review_unread_copies(self._source, target, copies)
        if request.only is Anchor.CLUSTER:
            waiting = sorted(self._left.keys() - self._skipped.keys())
            found += [
                standby.SPARE_WAITS.on(key, "it is restored, but stays paused") for key in waiting
            ]
        if request.selection.wave is None:
            found += review.review_selection(
                fates, request.selection, request.mapping, copies.target
            )
        found += review.review_source(fates, request.mapping, self.owned)
        found += review_unread(self._source, "source", request.selection, self._rules)
        if self.owned.standby:
            found += standby.review(copies)
        if target:
            found += review.review_kinds(fates, target.catalog, request.mapping)
            found += review.review_target(copies, may_share_uids=request.may_share_uids)
        diverged = self._diverged(units, copies) if units else []
        remedy = request.commands.to_resolve() if diverged else None
        found += [each.finding(self._rules, remedy) for each in diverged]
        needed = {key.namespace for key in copies.sources}
        namespaces = {name: new for name, new in self._namespaces.absent.items() if name in needed}
        for name in sorted(self._namespaces.terminating & needed):
            key = Key(*NAMESPACE, "", name)
            found.append(checks.NAMESPACE_TERMINATING.on(key, "the target is deleting it"))
        findings = request.allowances.mark(
            self._with_owners(fates, units, found) if units else found
        )
        # The target's own object will be used, so the source's content was verified nowhere.
        unverified = [f.key for f in findings if f.check is checks.TARGET_DIFFERS and f.key]
        if unverified:
            fates = fates.keeping(unverified, "the target has a different object of this name")
            copies = self._copies(fates, units)
            if target:
                put_off_prunes(target, copies, request.allowances)
        catalog = target.catalog if target else None
        plan = Plan(fates, copies, catalog, namespaces, findings)
        if units is None:
            return plan
        self._notes |= units.notes
        decisions = self._left | units.decisions
        return replace(
            plan, decisions=decisions, notes=self._notes, adopted=units.adopted, diverged=diverged
        )

    def _diverged(self, units: UnitReview, copies: Copies) -> list[Divergence]:
        self._compared = units.once_managed() - self._overwritten - copies.spared
        return list(divergence.find(copies, self._compared, units.baselines))

    def _review_units(self, fates: Fates) -> UnitReview | None:
        if self._states is None or self.request.command is None:
            return None
        target = self._target
        objects, catalog = (target.objects, target.catalog) if target else ({}, Catalog({}))
        return UnitReview(self.request, self.owned, fates, self._states, objects, catalog)

    def _with_owners(self, fates: Fates, units: UnitReview, found: list[Finding]) -> list[Finding]:
        """The findings, less those that only follow from who manages a unit."""
        reasons = [why for key, why in self._skipped.items() if key in self._left]
        if reasons and not units.decisions and self.request.selection.wave is None:
            # With every unit left out, why they are is why nothing can be done.
            consequences = (checks.SKIPPED, checks.EMPTY_SELECTION, *_OF_A_COPY)
            return [*self._skipped.values(), *(f for f in found if f.check not in consequences)]
        if any(each.leaves_it for each in units.decisions.values()):
            found = [f for f in found if f.check not in _OF_A_COPY]
        return [*units.findings(), *found]

    def _copies(self, fates: Fates, units: UnitReview | None) -> Copies:
        copies = Copies(
            fates,
            self.request.mapping,
            self._target.objects if self._target else {},
            units.owned if units else self.owned,
            self._quirks,
            probe_health=self.request.probe_health,
            versions=Versions(self._source.catalog, self._target.catalog) if self._target else None,
            allowances=self.request.allowances,
        )
        target = self._target
        if target and units and self.owned.standby and units.has_more_than(copies.sources.keys()):
            graph = units.graph
            outside = standby.spared(graph, fates, self.request.selection, self.request.mapping)
            if self.request.within:
                outside |= standby.spared(graph, fates, self.request.within, self.request.mapping)
            outside |= out_of_sight(self._source, copies, graph)
            # A run's own stale copies are always its to prune.
            own = OwnedCopies.of(self.owned.run) if len(self.owned.runs) > 1 else None
            copies.spared = {
                key
                for key in outside - copies.sources.keys()
                if not (own and own.covers(graph.objects[key]))
            }
        if units:
            copies.spared |= units.spared
        return copies

    def _skip_more(self, plan: Plan) -> bool:
        request, fates = self.request, plan.fates
        before = len(self._skipped), len(self._left)
        left = {
            key: decision
            for key, decision in plan.decisions.items()
            if decision.action in (Action.SKIP, Action.HOLD) and key not in self._left
        }
        for key, decision in left.items():
            self._left |= dict.fromkeys({key, *outermost_anchors(fates, key)}, decision)
        for finding in plan.blocking:
            skip = finding.check in request.skip or (request.skip_unready and finding.check.unready)
            skip = skip or (finding.check.uncopyable and request.command is Command.SYNC)
            skip = skip or (finding.key in left and finding.check is left[finding.key].check)
            if skip and finding.key and finding.key in fates.of:
                for anchor in outermost_anchors(fates, finding.key):
                    self._skipped.setdefault(anchor, finding)
        return (len(self._skipped), len(self._left)) != before


def planner_for(
    clusters: Clusters, request: Request, owned: OwnedCopies, earlier: Record | None = None
) -> Planner:
    """`earlier` is the run that is being resumed."""
    source, target = clusters.source, clusters.target
    standbys = {cluster: Standbys(cluster) for cluster in (source, target) if cluster}

    async def state_of(cluster: LiveCluster | None, epochs: Epochs) -> ClusterState:
        if cluster is None:
            return ClusterState(epochs=epochs)
        return await read_state(cluster, standbys[cluster])

    async def read_states() -> States:
        ours, theirs = await tasks.both(
            lambda: state_of(source, request.stored_epochs), lambda: state_of(target, {})
        )
        return ours.informed_by(theirs), theirs.informed_by(ours)

    return Planner(
        clusters.rules,
        request,
        owned,
        clusters.source_inventory,
        target.inventory if target and not clusters.are_the_same else None,
        earlier.namespaces.get(TARGET, []) if earlier else [],
        read_states,
        clusters.live,
    )
