"""What `fence` must do on an old source, from one reading of both clusters."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from pivot import tasks
from pivot.api.failures import ChecksRefusedError
from pivot.apply.request import Request
from pivot.cluster.opened import Clusters
from pivot.cluster.whole_namespaces import namespaces_with_units, read_namespaces
from pivot.files.rules import as_requested
from pivot.graph import walks
from pivot.graph.fates import Fate, decide
from pivot.graph.fleet import FleetGraph, build_fleet_graph
from pivot.graph.model import SOURCE, TARGET, ClusterGraph, EdgeKind
from pivot.graph.selection import Selection
from pivot.move.advice import to_finish
from pivot.move.history import unfinished
from pivot.objects import marks, meta
from pivot.objects.findings import Finding, Severity
from pivot.objects.keys import Key
from pivot.plan import checks, detaching, epochs, ownership, review, standby
from pivot.plan.epochs import Epoch
from pivot.plan.ownership import Action, Answer, Command, Decision, Evidence
from pivot.providers.described import PROVIDER_FILE_MISSING
from pivot.providers.model import Anchor
from pivot.state.epochs import Transfer
from pivot.state.evidence import ClusterState, read_state
from pivot.state.records import FAILOVER, Record, State


@dataclass(frozen=True, slots=True, kw_only=True)
class Survey:
    graph: ClusterGraph
    # The clusters and spares that the source has lost.
    lost: list[Transfer]
    # What to pause: all that is theirs alone, and the allocators that they share with others.
    running: list[Key]
    # Their hosts that the source's provisioning service still knows.
    attached: list[Key]
    # The epochs that each cluster has yet to learn.
    source_news: dict[Key, Epoch]
    target_news: dict[Key, Epoch]
    # The units that become the target's standby, and their objects with their counterparts' UIDs.
    to_standby: list[Transfer]
    counterparts: dict[Key, str]
    # The source's unfinished runs that a failover on the target has ended.
    ended: list[Record]
    # What those runs must leave paused.
    stopped: set[Key]
    findings: list[Finding]

    @property
    def has_work(self) -> bool:
        return bool(
            self.running or self.attached or self.source_news or self.to_standby or self.ended
        )


async def survey(clusters: Clusters, request: Request) -> Survey:
    source, target = clusters.source, clusters.target
    assert source is not None and target is not None
    selection, mapping = request.selection, request.mapping
    if same := clusters.review_identities():
        raise ChecksRefusedError(same)
    ours, theirs = await tasks.each(read_state, (source, target))
    names = set(selection.namespaces) or await namespaces_with_units(source, clusters.rules)
    ended = [run for run in _ended(ours, theirs) if names.intersection(run.namespaces[SOURCE])]
    if ended:
        # A run ends as a whole.
        names |= {name for run in ended for name in run.namespaces[SOURCE]} - {""}
        selection = Selection(tuple(names))
    graph, there = await tasks.both(
        lambda: read_namespaces(source, clusters.rules, request.allowances, names),
        lambda: read_namespaces(
            target, clusters.rules, request.allowances, map(mapping.namespace, names)
        ),
    )
    # The target never learnt of an overtaken run's commit, and took over only what was fit.
    void = {run.id for run in theirs.runs if run.overtaken}
    states = ours.informed_by(theirs).without_runs(void), theirs.informed_by(ours)
    fleet = build_fleet_graph(graph, there, mapping.key)
    return _Surveyor(request, selection, fleet, *states, ended).survey()


def _ended(ours: ClusterState, theirs: ClusterState) -> list[Record]:
    """A move that the target has finished still has its source to retire."""
    over = {
        run.id
        for run in theirs.runs
        if run.overtaken
        or (run.operation == FAILOVER and run.state in (State.RELEASED, State.DONE))
    }
    unended = {run.id for run in (*ours.runs, *theirs.runs) if not run.state.finished}
    return [
        run
        for run in ours.runs
        if run.id in over & unended and run.role_of(ours.identity) == SOURCE
    ]


class _Surveyor:
    def __init__(
        self,
        request: Request,
        selection: Selection,
        fleet: FleetGraph,
        ours: ClusterState,
        theirs: ClusterState,
        ended: list[Record],
    ) -> None:
        graph = fleet.clusters[SOURCE]
        self._request = request
        self._rules = graph.rules
        self._rename = request.mapping.key
        self._selection = selection
        self._fleet = fleet
        self._graph, self._there = graph, fleet.clusters[TARGET]
        self._ours, self._theirs = ours, theirs
        self._ended = ended
        self._anchors = {
            key for key in graph.where(lambda rule: rule.anchor) if selection.covers(key.namespace)
        }
        self._fates = decide(graph, selection)

    def survey(self) -> Survey:
        self._refuse_mistakes()
        graph, rules = self._graph, self._rules
        units = self._anchors.intersection(epochs.units(graph, graph.anchors()))
        everything = {key: self._decide(key) for key in sorted(units)}
        chosen = {key: each for key, each in everything.items() if self._is_selected(key)}
        lost = {key: each for key, each in chosen.items() if each.action is Action.GO}
        # A host may have left its cluster on the target while the old source was cut off.
        quiet = [key for key, each in chosen.items() if each.action is Action.SKIP]
        hosts = {key: self._decide(key) for key in graph.parts(quiet) & self._anchors - units}
        strays = {key for key, each in hosts.items() if each.action is Action.GO}

        own, shared = self._reach(set(lost))
        stopped = own | shared | strays
        transfers = {key: self._transfer(key, each) for key, each in lost.items()}
        told = [each for each in transfers.values() if each.epoch]
        to_standby = [
            each
            for each in told
            if ownership.becomes_standby(lost[each.source])
            and not self._is_retiring(each.source_uid)
        ]
        # A run that had made them the standby may not have retired what no pause stops.
        half_retired = {key for key, each in lost.items() if self._ended and each.source.in_standby}
        unknown = sorted(
            key
            for key in graph.parts(lost) & self._anchors
            if rules.kind(key).anchor is Anchor.HOST and not self._counterpart(key)
        )
        findings = [
            *self._refusals(chosen | hosts),
            *self._still_running(stopped),
            *(standby.ONLY_ON_OLD_SOURCE.on(key, "the target has no such host") for key in unknown),
            *(
                checks.SKIPPED.on(
                    key,
                    "both clusters run it, but it is not selected",
                    remedy="Run `pivot fence` again with it selected.",
                )
                for key, each in everything.items()
                if key not in chosen and each.source.active and each.target.active
            ),
        ]
        notes = {
            self._rename(key): note
            for key, each in chosen.items()
            if (note := ownership.note(each.source, each.target))
        }
        not_kept = {key for key, each in chosen.items() if not ownership.source_keeps(each)}
        allowed = [transfers[key] for key, each in lost.items() if each.allowed]
        return Survey(
            graph=graph,
            lost=told,
            running=[key for key in sorted(stopped) if self._must_pause(key)],
            attached=self._attached(stopped, transfers.values()),
            source_news={
                key: epoch
                for key, epoch in (each.seen_from(SOURCE) for each in told)
                if not _knows(self._ours.epochs.get(key), epoch)
            },
            target_news=notes | dict(each.seen_from(TARGET) for each in allowed),
            to_standby=to_standby,
            counterparts=self._counterparts(
                {each.source for each in to_standby} | half_retired, unknown
            ),
            ended=self._ended,
            stopped=stopped.union(*self._reach(not_kept)),
            findings=self._request.allowances.mark(findings),
        )

    def _refuse_mistakes(self) -> None:
        """With a wrong flag, nothing to fence would look like success."""
        selection, mapping = self._selection, self._request.mapping
        if not (self._ours.readable and self._theirs.readable):
            raise ChecksRefusedError(
                [
                    ownership.STATE_UNREADABLE.on(
                        None, "this user may not read pivot's records in both clusters"
                    )
                ]
            )
        found = [
            each
            for each in review.review_selection(
                self._fates, selection, mapping, self._there.objects
            )
            if each.check is checks.CLUSTER_NOT_FOUND
        ]
        names = {
            key.namespace for key in (*self._fates.carried, *self._anchors, *self._ours.epochs)
        }
        taken = {key.namespace for key in self._theirs.epochs}
        found += [
            checks.EMPTY_SELECTION.on(None, f"the source has no fleet in the namespace {name}")
            for name in selection.namespaces
            if name not in names and mapping.namespace(name) not in taken
        ]
        keys = {uid: key for key, epoch in self._theirs.epochs.items() for uid in epoch.lineage}
        renames = {
            f"{key.namespace}={there.namespace}"
            for key in self._anchors
            if (there := keys.get(meta.uid(self._graph.objects[key])))
            and self._rename(key) not in self._theirs.epochs
        }
        found += [
            checks.PATTERN_UNUSED.on(
                None,
                "the target has the fleet in another namespace",
                remedy=f"Add --namespace-map {each}.",
            )
            for each in sorted(renames)
        ]
        given = {each["name"] for each in as_requested(self._rules).get("providers", ())}
        needed = {
            each["name"]
            for run in self._theirs.runs
            if run.state.handed_over and any(map(selection.covers, run.namespaces.get(SOURCE, ())))
            for each in run.request.get("providers", ())
        }
        found += [
            PROVIDER_FILE_MISSING.on(
                None, f"the fleet was taken over with the provider file {name!r}"
            )
            for name in sorted(needed - given)
        ]
        if found:
            raise ChecksRefusedError(found)

    def _is_selected(self, key: Key) -> bool:
        return self._fates.of[key] is Fate.MOVE or not (
            self._selection.narrowed or self._selection.exclude
        )

    def _decide(self, key: Key) -> Decision:
        # These pauses prove nothing: a fence was cut short, or this one ends the run.
        own = {marks.FENCE, *(run.id for run in self._ended)}
        source = self._ours.evidence(key, self._graph.objects[key], self._rules, own)
        allows = partial(self._request.allowances.allows, key=key)
        return ownership.act(Command.FENCE, source, self._on_target(key), allows)

    def _on_target(self, key: Key) -> Evidence:
        """What the target shows of a source object."""
        there, state, edge = self._there, self._theirs, self._fleet.counterpart(key)
        if edge is None:
            # It may still have an epoch under that name.
            return state.evidence(self._rename(key), None, self._rules)
        evidence = state.evidence(edge.tail, there.objects[edge.tail], self._rules)
        if evidence.number or not evidence.active:
            return evidence
        for cluster in there.anchors().get(edge.tail, ()):
            # A host has changed hands with its cluster.
            if number := state.evidence(cluster, there.objects[cluster], self._rules).number:
                return replace(evidence, epoch=Epoch(number, True, tuple(evidence.relatives)))
        return evidence

    def _transfer(self, key: Key, decision: Decision) -> Transfer:
        number, counterpart = ownership.fenced_at(decision)
        return Transfer(key, decision.source.uid, self._rename(key), counterpart, number)

    def _is_retiring(self, uid: str) -> bool:
        """Whether an unfinished move has yet to delete it."""
        ended = {run.id for run in self._ended}
        return any(
            Transfer.from_json(row).source_uid == uid
            for run in self._ours.runs
            if not (run.state.finished or run.id in ended)
            for row in run.transfers
        )

    def _attached(self, stopped: set[Key], lost: Iterable[Transfer]) -> list[Key]:
        """A standby's hosts have never run here, or were detached before they became its."""
        graph = self._graph
        retiring = graph.parts([each.source for each in lost if self._is_retiring(each.source_uid)])
        return [
            key
            for key in sorted(stopped.intersection(detaching.attached(graph)) - retiring)
            if not self._ours.standby_with(key, graph.objects[key])
        ]

    def _reach(self, units: set[Key]) -> tuple[set[Key], set[Key]]:
        """What is these units' alone, and the allocators that they share."""
        graph = self._graph
        lost = graph.parts(units) & self._anchors
        names = tuple({key.namespace for key in self._anchors})
        fates = decide(graph, Selection(names, skipped=frozenset(self._anchors - lost)))
        # Classes and add-ons that no lost cluster leads to carry on.
        reached = walks.origins(graph, lost, lambda edge: edge.head in fates.carried)
        own = {key for key in reached if fates.of[key] is Fate.MOVE}
        return own, (reached.keys() & graph.allocators) - own

    def _counterparts(self, units: set[Key], unknown: list[Key]) -> dict[Key, str]:
        # Nothing else may record the server that such a host runs, so no sync may prune it.
        protected = {
            each
            for key in unknown
            for each in standby.members(self._graph, key)
            if not self._counterpart(each)
        }
        return {key: self._counterpart(key) for key in set().union(*self._reach(units)) - protected}

    def _counterpart(self, key: Key) -> str:
        """The UID of its copy, or of an unmarked object of its name. Empty if there is neither."""
        edge = self._fleet.counterpart(key)
        return meta.uid(self._there.objects[edge.tail]) if edge else ""

    def _must_pause(self, key: Key) -> bool:
        """Also what an unfinished run has paused, since its rollback would unpause that."""
        obj = self._graph.objects[key]
        runs = self._ours.runs_in({key.namespace})
        unfinished_runs = {run.id for run in runs if run.role_of(self._ours.identity) == SOURCE}
        return bool(self._rules.kind(key).pause) and (
            not self._rules.is_paused(obj) or marks.paused_by(obj) in unfinished_runs
        )

    def _refusals(self, decisions: dict[Key, Decision]) -> Iterator[Finding]:
        commands = self._request.commands
        busy = {key.namespace for key, each in decisions.items() if each.answer is Answer.IN_RUN}
        runs = [
            *self._ours.runs_in(busy),
            *(
                run
                for run in self._ours.runs
                if run.state is State.COMMITTED and busy.intersection(run.namespaces[TARGET])
            ),
            *self._theirs.runs_in({self._request.mapping.namespace(n) for n in busy}),
        ]
        for run in {run.id: run for run in runs}.values():
            yield unfinished(run, to_finish(commands, run))
        for key, each in decisions.items():
            if each.answer is not Answer.IN_RUN and (finding := each.finding(key, commands.remedy)):
                yield finding
        for run in self._theirs.runs:
            names = run.namespaces.get(SOURCE, ())
            if run.state is State.COMMITTED and any(map(self._selection.covers, names)):
                found = unfinished(run, to_finish(commands, run))
                yield replace(found, check=replace(found.check, severity=Severity.WARNING))

    def _still_running(self, stopped: set[Key]) -> Iterator[Finding]:
        """What no pause stops, and the target has too."""
        for key in sorted(self._graph.unstoppable):
            if (edge := self._fleet.counterpart(key)) is None:
                continue
            is_copy = edge.kind is EdgeKind.COPY_OF
            if key in stopped or (is_copy and self._fates.of[key] is Fate.MOVE):
                yield standby.NOT_FENCED.on(
                    key, "both clusters have it, and no pause stops its controller"
                )


def _knows(known: Epoch | None, news: Epoch) -> bool:
    return (
        known is not None
        and not known.here
        and known.number >= news.number
        and news.lineage[-1] in known.lineage
    )
