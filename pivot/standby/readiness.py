"""Which of a standby's clusters and spares take over from a source that is down."""

from dataclasses import dataclass, field, replace
from functools import partial

from pivot.api.failures import ChecksRefusedError
from pivot.apply.request import Request
from pivot.cluster import node_check
from pivot.cluster.live import LiveCluster
from pivot.errors import UsageError
from pivot.graph.fates import Fate, decide
from pivot.graph.model import ClusterGraph
from pivot.move.advice import to_finish
from pivot.move.history import unfinished
from pivot.move.opening import all_checks
from pivot.move.status.ages import age_at, age_of
from pivot.objects import marks
from pivot.objects.findings import Finding
from pivot.objects.keys import Key
from pivot.objects.patterns import Pattern
from pivot.plan import checks, epochs, ownership, standby, unstoppable
from pivot.plan.ownership import Action, Answer, Command, Decision
from pivot.providers.model import Anchor
from pivot.state.evidence import ClusterState
from pivot.state.standby import Standby
from pivot.state.standby_graph import with_needs

_IF_ACCEPTED = (
    "Remove the cause on the target, or accept what follows from it. Then add --allow {}."
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Asked:
    """What a `FailoverSpec` or a `ReleaseSpec` asks of a standby whose source takes no part."""

    source_is_down: bool = False
    max_age: float | None = None
    # Unpause what a failover held back, or only what matches these patterns.
    release: bool = False
    only: tuple[str, ...] = ()
    wait_healthy: float | None = None
    dry_run: bool = False


@dataclass(frozen=True, slots=True)
class Readiness:
    going: list[Key] = field(default_factory=list)
    # Why each of the others stays paused.
    held: dict[Key, str] = field(default_factory=dict)
    # Those of them that the user's word on the source lets `release` free.
    releasable: list[Key] = field(default_factory=list)
    # The clusters among them that were not meant to wait.
    failures: list[Finding] = field(default_factory=list)
    # What the target has taken over before.
    done: list[Key] = field(default_factory=list)
    # Where something becomes live. A fleet of machines alone has no unit to go.
    namespaces: tuple[str, ...] = ()
    # For each unit that goes or is releasable: the epoch that its copy counts as from now on.
    epochs: dict[Key, int] = field(default_factory=dict)


class ReadinessReview:
    """Judges the copies as they are now, not only as the last sync left them."""

    def __init__(
        self,
        target: LiveCluster,
        request: Request,
        state: ClusterState,
        found: Standby | None,
        graph: ClusterGraph,
        asked: Asked,
    ) -> None:
        self._request = request
        self._inventory = target.inventory
        self._allowances = request.allowances
        self._state = state
        self._found = found
        self._units = found.units if found else {}
        self._graph = graph
        self._asked = asked
        self._only = [Pattern.parse(text).bind(graph.catalog) for text in asked.only]

    async def review(self) -> Readiness:
        decisions = self._decisions()
        if not decisions and (review := self._without_units()):
            return review
        self._check_names(decisions)
        self._refuse_unfinished_runs(decisions)
        done = [key for key, each in decisions.items() if each.action is Action.SKIP]
        pending = {key: each for key, each in decisions.items() if key not in done}
        if not (pending.keys() & self._units.keys() or (done and not self._asked.dry_run)):
            where = ", ".join(self._request.selection.namespaces) or "any namespace"
            message = f"the target holds no standby of this selection in {where}"
            raise ChecksRefusedError([standby.NO_STANDBY.on(None, message)])
        barred = {key: why for key in pending if (why := self._barred(key, pending[key]))}
        if not done and barred.keys() == pending.keys():
            raise ChecksRefusedError(list(barred.values()))
        free = [key for key in pending if key not in barred]
        if self._found:
            self._graph = await with_needs(self._inventory, self._graph, self._found, free)
        review = await (self._release(free) if self._asked.release else self._fail_over(free))
        failures = [
            why for key, why in barred.items() if not self._is_spare(key) or self._named(key)
        ]
        return replace(
            review,
            held=review.held | {key: why.message for key, why in barred.items()},
            failures=[*review.failures, *failures],
            done=done,
            namespaces=tuple({key.namespace for key in review.going}),
            epochs={
                key: self._epoch(key, pending[key]) for key in (*review.going, *review.releasable)
            },
        )

    def _without_units(self) -> Readiness | None:
        """For machines that no Cluster stands above, and that a standby keeps as data."""
        graph, selection = self._graph, self._request.selection
        if selection.narrowed or self._asked.release:
            return None
        machines = {
            key: graph.objects[key]
            for key in graph.where(lambda rule: rule.controllers)
            if selection.covers(key.namespace)
        }
        waiting = {key.namespace for key, obj in machines.items() if unstoppable.is_data(obj)}
        if not (waiting and self._found):
            done = [key for key, obj in machines.items() if marks.copy_mark(obj)]
            return Readiness(done=done) if done and not self._asked.dry_run else None
        age = age_at(max((when for _, when in self._found.peaks.values()), default=""))
        limit = self._asked.max_age
        if limit is not None and (age is None or age > limit):
            raise ChecksRefusedError(
                [standby.HELD_BACK.on(None, "the standby is older than --max-age")]
            )
        if node_check.is_due(age) and not self._allowances.allows(standby.NODES_DIFFER, None):
            message = "the standby is over an hour old, and has no kubeconfig to list Nodes with"
            raise ChecksRefusedError([standby.NODES_DIFFER.on(None, message)])
        return Readiness(namespaces=tuple(waiting))

    def _epoch(self, key: Key, decision: Decision) -> int:
        """A handover that the user has overridden need not be overridden again for `release`."""
        known = decision.target.knows(decision.target.relatives) if decision.allowed else 0
        return max(self._units[key].epoch, known)

    def _decisions(self) -> dict[Key, Decision]:
        graph, state = self._graph, self._state
        others = [each for each in state.standbys if not self._found or each.id != self._found.id]
        decisions = {}
        for key in self._selected():
            obj = graph.objects.get(key)
            if obj and key not in self._units and any(each.owns(key, obj) for each in others):
                continue
            evidence = state.evidence(key, obj, graph.rules)
            allows = partial(self._allowances.allows, key=key)
            decision = ownership.act(Command.FAILOVER, ownership.DOWN, evidence, allows)
            # What the target has always managed is no part of any failover.
            if decision.answer is not Answer.TARGET or evidence.number:
                decisions[key] = decision
        return decisions

    def _selected(self) -> list[Key]:
        graph, selection = self._graph, self._request.selection
        fates = decide(graph, selection)

        def is_selected(key: Key) -> bool:
            if not selection.covers(key.namespace):
                return False
            if self._only and not any(each.matches(key) for each in self._only):
                return False
            if self._is_spare(key) and selection.narrowed:
                return selection.spares or self._named(key)
            if key not in graph.objects:
                return not selection.narrowed or key.name in selection.clusters
            return fates.of[key] is Fate.MOVE

        return sorted(filter(is_selected, {*self._units, *epochs.units(graph, graph.anchors())}))

    def _check_names(self, decisions: dict[Key, Decision]) -> None:
        """A name that matches nothing must not pass as done."""
        if not (self._units or decisions):
            return
        selection = self._request.selection
        names = {key.name for key in decisions if not self._is_spare(key)}
        copies = (key for key, obj in self._graph.objects.items() if marks.copy_mark(obj))
        used = {key.namespace for key in (*decisions, *self._units, *copies)}
        mistakes = [
            *(
                checks.CLUSTER_NOT_FOUND.on(None, f"the standby has no cluster called {name!r}")
                for name in selection.clusters
                if name not in names and not self._only
            ),
            *(
                checks.PATTERN_UNUSED.on(None, f"--only {each.pattern.text} matches nothing")
                for each in self._only
                if not any(map(each.matches, decisions))
            ),
            *(
                standby.NO_STANDBY.on(None, f"the target holds no standby in {name}")
                for name in sorted(set(selection.namespaces) - used)
            ),
        ]
        if mistakes:
            raise ChecksRefusedError(mistakes)

    def _refuse_unfinished_runs(self, decisions: dict[Key, Decision]) -> None:
        busy = {key.namespace for key, each in decisions.items() if each.answer is Answer.IN_RUN}
        if runs := self._state.runs_in(busy):
            commands = self._request.commands
            raise ChecksRefusedError([unfinished(run, to_finish(commands, run)) for run in runs])

    def _barred(self, key: Key, decision: Decision) -> Finding | None:
        """Why the user's word that the source is down is not enough for it."""
        if decision.leaves_it:
            return decision.finding(key, self._request.commands.remedy)
        if key not in self._units:
            return standby.NO_STANDBY.on(key, "it is paused, but it is not part of any standby")
        return None

    async def _fail_over(self, keys: list[Key]) -> Readiness:
        graph, units, max_age = self._graph, self._units, self._asked.max_age
        held = {
            key: why
            for key in keys
            if (why := standby.why_held_back(units[key], graph, key, age_of(units[key]), max_age))
        }
        hazards = {key: found[0] for key in keys if (found := self._hazards(key))}
        held = {key: f"its last sync found {each}" for key, each in hazards.items()} | held
        old = [key for key in keys if key not in held and node_check.is_due(age_of(units[key]))]
        differing = await node_check.compare(self._inventory, graph, old, self._allowances)
        failures = []
        # Only one can be the source's own. All are marked if its Nodes could not be listed.
        own = [key for key, unit in units.items() if unit.self_hosted]
        for key, why in held.items():
            waits = own == [key] and not standby.incompleteness(units[key], graph, key)
            if not (waits or units[key].spare):
                hazard = hazards.get(key)
                remedy = self._to_accept(key, hazard) if hazard else self._to_release(key)
                failures.append(standby.HELD_BACK.on(key, why, remedy=remedy))
        for each in differing:
            assert each.key is not None
            held[each.key] = f"its copy is over an hour old, and {each.message}"
            remedy = self._to_release(each.key)
            failures.append(
                standby.HELD_BACK.on(each.key, held[each.key], *each.details, remedy=remedy)
            )
        return Readiness([key for key in keys if key not in held], held, list(held), failures)

    async def _release(self, keys: list[Key]) -> Readiness:
        """The user may vouch for a copy that is old or was changing, not for an incomplete one."""
        graph, units = self._graph, self._units
        held = {
            key: why
            for key in keys
            if (why := standby.meant_to_wait(units[key])) and not self._named(key)
        }
        wanted = [key for key in keys if key not in held]
        vouched = [key for key in wanted if units[key].source_down]
        selection = self._request.selection
        by_name = self._only or selection.clusters or selection.spares
        unvouched = [key for key in (wanted if by_name else keys) if not units[key].source_down]
        if unvouched and (by_name or unvouched == keys):
            raise UsageError(
                f"No failover has held {unvouched[0]} back, so the source may still manage it.",
                "If the source is down, run "
                f"{self._request.commands.whole.on_target('failover', '--source-is-down')} first.",
            )
        findings = []
        for key in vouched:
            findings += self._hazards(key)
            if defect := standby.defect(graph, key):
                findings.append(standby.STANDBY_DEFECTIVE.on(key, defect))
            elif gap := standby.incompleteness(units[key], graph, key):
                findings.append(standby.STANDBY_INCOMPLETE.on(key, gap))
        present = [key for key in vouched if key in graph.objects]
        findings += await node_check.compare(self._inventory, graph, present, self._allowances)
        findings = self._allowances.mark(findings)
        if any(finding.blocks for finding in findings):
            raise ChecksRefusedError(findings)
        held |= dict.fromkeys(unvouched, "no failover has taken it from its source")
        return Readiness(vouched, held, [key for key in held if units[key].source_down])

    def _hazards(self, key: Key) -> list[Finding]:
        """Those that the user has not allowed."""
        if not (recorded := self._units[key].hazards):
            return []
        known = {check.id: check for check in all_checks(self._graph.rules)}
        found = (
            known.get(check, standby.HELD_BACK).on(on, message, remedy=_IF_ACCEPTED.format(check))
            for check, on, message in recorded
        )
        return [each for each in self._allowances.mark(found) if each.blocks]

    def _named(self, key: Key) -> bool:
        """Whether the user has asked for a unit that is meant to wait."""
        selection = self._request.selection
        matching = [each for each in self._only if each.matches(key)]
        if self._is_spare(key):
            return self._asked.release and (selection.spares or bool(matching))
        return key.name in (*selection.clusters, *(each.pattern.name for each in matching))

    def _is_spare(self, key: Key) -> bool:
        return self._graph.rules.kind(key).anchor is Anchor.HOST

    def _to_accept(self, key: Key, hazard: Finding) -> str:
        flags = ("--only", str(key), "--allow", hazard.check.id)
        release = self._request.commands.whole.on_target("release", *flags)
        return (
            f"Remove the cause on the target, or accept what follows from it. Then run {release}."
        )

    def _to_release(self, key: Key) -> str:
        release = self._request.commands.whole.on_target("release", "--only", str(key))
        return f"Check it against the real machines, then run {release}."
