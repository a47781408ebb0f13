"""`restore --in-place`: puts back into a live cluster what a snapshot has and the cluster lacks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from pivot import tasks
from pivot.api.controls import Controls
from pivot.api.events import PhaseStarted
from pivot.api.failures import ChecksRefusedError, FindingsError
from pivot.api.results import JSON_VERSION, Result
from pivot.api.specs import RestoreInPlaceSpec
from pivot.apply.copying import copy_once
from pivot.apply.planner import planner_for
from pivot.apply.request import Request
from pivot.apply.walker import walker_for
from pivot.cluster.opened import Clusters
from pivot.errors import UsageError
from pivot.graph.model import TARGET
from pivot.move import preflight
from pivot.move.history import read_history, rivals
from pivot.objects import marks, meta
from pivot.objects.findings import Finding
from pivot.objects.keys import Key, Obj
from pivot.objects.patterns import Pattern
from pivot.plan import checks, in_place, standby
from pivot.plan.copies import OwnedCopies
from pivot.plan.model import Plan, namespaces_of
from pivot.plan.steps import Action, Dag, Phase, unordered
from pivot.snapshots import restoring
from pivot.snapshots.browsing import load
from pivot.snapshots.model import Snapshot
from pivot.standby.syncing import open_for_standby
from pivot.state import past_runs
from pivot.state.evidence import ClusterState, read_state
from pivot.state.journals import Journals

# The other findings of a plan are about objects that exist, or about a handover.
_REFUSING = (
    checks.EMPTY_SELECTION,
    checks.CLUSTER_NOT_FOUND,
    checks.PATTERN_UNUSED,
    checks.CANNOT_READ,
    checks.KIND_NOT_SERVED,
    checks.NAME_COLLISION,
    checks.NAMESPACE_TERMINATING,
)


@dataclass(frozen=True, kw_only=True)
class InPlaceResult(Result):
    snapshot: Snapshot
    dry_run: bool
    restored: Sequence[Key]
    overwritten: Sequence[Key]
    # What stays paused until `release`, of this restore or an earlier one.
    held: Sequence[Key]
    findings: Sequence[Finding]
    next_steps: Sequence[str]

    def to_json(self) -> Obj:
        return {
            "version": JSON_VERSION,
            "outcome": "checked" if self.dry_run else "restored",
            "snapshot": restoring.describe(self.snapshot),
            "restored": [key.to_json() for key in self.restored],
            "overwritten": [key.to_json() for key in self.overwritten],
            "heldBack": [key.to_json() for key in self.held],
            "findings": [finding.to_json() for finding in self.findings],
            "nextSteps": list(self.next_steps),
        }


@dataclass(frozen=True)
class _Work:
    plan: Plan
    # By the cluster's key.
    missing: set[Key]
    overwritten: set[Key]
    findings: list[Finding]


async def restore_in_place(spec: RestoreInPlaceSpec, controls: Controls) -> InPlaceResult:
    spec.fleet.require_target("Give the live cluster with --to-kubeconfig.")
    patterns, started = _patterns(spec), past_runs.now()
    with controls.stop.watching():
        snapshot = await load(spec.store.location, spec.store.identities, spec.store.snapshot)
        fleet, stored = restoring.as_source(snapshot, spec.fleet)
        async with open_for_standby(fleet, controls, stored) as (clusters, request):
            request = replace(request, skip=frozenset(), command=None)
            survey = partial(_survey, clusters, request, snapshot, patterns, spec.overwrite)
            controls.listener(PhaseStarted(Phase.DISCOVER))
            with restoring.advising_init(snapshot, fleet):
                work = await survey()
            if (work.missing or work.overwritten) and not spec.dry_run:
                async with clusters.leasing() as leases:
                    await leases.cover(namespaces_of(work.plan))
                    # A move may have come and gone before the Lease was ours.
                    work = await survey()
                    await _write(clusters, work)
                    written = work.missing | work.overwritten
                    await restoring.note_restore(clusters, snapshot, started, written, "in place")
    held = _held(work, dry_run=spec.dry_run)
    commands = request.commands.whole
    spares = ("--spares",) if any(_is_host(work.plan, key) for key in held) else ()
    release = commands.on_target("release", *spares)
    return InPlaceResult(
        snapshot=snapshot,
        dry_run=spec.dry_run,
        restored=sorted(work.missing),
        overwritten=sorted(work.overwritten),
        held=held,
        findings=work.findings,
        next_steps=[f"Check what is held back against the real machines, then run {release}."]
        if held and not spec.dry_run
        else [],
    )


def _patterns(spec: RestoreInPlaceSpec) -> list[Pattern]:
    patterns = [Pattern.parse(text) for text in spec.only]
    is_exact = patterns and all(set(each.kind + each.name).isdisjoint("*?[") for each in patterns)
    if spec.overwrite and not is_exact:
        raise UsageError(
            "--overwrite needs the name of each object.", "Give --only KIND/NAME, without globs."
        )
    return patterns


async def _survey(
    clusters: Clusters,
    request: Request,
    snapshot: Snapshot,
    patterns: list[Pattern],
    overwrite: bool,
) -> _Work:
    target = clusters.target
    assert target is not None
    whole = await planner_for(clusters, request, OwnedCopies.of(marks.RESTORING)).plan()
    findings = [each for each in whole.findings if each.check in _REFUSING]
    _refuse(findings)
    history, state = await tasks.both(
        lambda: read_history(Journals(clusters), request), lambda: read_state(target)
    )
    matchers = [each.bind(whole.fates.graph.catalog) for each in patterns]
    carried = whole.fates.carried
    chosen = {key for key in carried if not matchers or any(m.matches(key) for m in matchers)}
    findings += [
        checks.PATTERN_UNUSED.on(
            None, f"--only {each.pattern.text} matches nothing in the snapshot"
        )
        for each in matchers
        if not any(map(each.matches, carried))
    ]
    plan, missing = in_place.narrowed(whole, chosen)
    copies = plan.copies
    present = {copies.mapping.key(key) for key in chosen} - missing
    overwritten = {
        key
        for key in (present if overwrite else ())
        if in_place.overwritten(copies, key, copies.target[key]) is not copies.target[key]
    }
    findings += [
        checks.OBJECT_TERMINATING.on(key, "it is being deleted", remedy=in_place.WAIT_UNTIL_GONE)
        for key in sorted(present)
        if meta.terminating(copies.target[key])
    ]
    findings += rivals(history, request.commands, namespaces_of(plan))
    findings += _review_manager(clusters, snapshot, state, whole, missing | overwritten)
    findings += in_place.review(plan, missing, overwritten)
    _refuse(findings := request.allowances.mark(findings))
    if missing:
        findings += request.allowances.mark(await preflight.inspect(_writes(clusters, plan)))
        _refuse(findings)
    return _Work(plan, missing, overwritten, findings)


def _writes(clusters: Clusters, plan: Plan) -> preflight.PlannedWrites:
    return preflight.PlannedWrites(
        plan=plan,
        source=None,
        target=clusters.target,
        journals=clusters.writable,
        selected=sorted(plan.target_namespaces),
        writes=preflight.Writes.COPY,
    )


def _review_manager(
    clusters: Clusters, snapshot: Snapshot, state: ClusterState, plan: Plan, keys: set[Key]
) -> Iterator[Finding]:
    """Anywhere else, `release` would make a second manager without anybody's word."""
    copies, graph = plan.copies, plan.fates.graph
    if not state.readable:
        yield checks.CANNOT_READ.on(None, "this user may not read which Clusters were handed over")
    units = {
        copies.mapping.key(key): graph.objects[key]
        for key in snapshot.epochs
        if key in graph.objects
    }
    known = {
        key: epoch
        for key, obj in units.items()
        if (epoch := state.epochs.get(key)) and epoch.concerns(_uids(obj))
    }
    is_source = clusters.source_identity.same_as(state.identity)
    if not (is_source or any(epoch.here for epoch in known.values())):
        message = "the snapshot is of another cluster, from which this one has taken nothing over"
        yield standby.NOT_ITS_MANAGER.on(None, message)
        return
    for key in sorted(units):
        live = copies.target.get(key)
        is_here = known[key].here if key in known else is_source
        members = map(copies.mapping.key, standby.members(graph, copies.sources.get(key, key)))
        if (not is_here or (live and state.standby_with(key, live))) and not keys.isdisjoint(
            members
        ):
            yield standby.NOT_ITS_MANAGER.on(
                key,
                "another cluster manages it",
                remedy="Restore it there, or leave it out with --cluster, --exclude or --only.",
            )


def _uids(obj: Obj) -> set[str]:
    mark = marks.copy_mark(obj)
    return {meta.uid(obj), *([mark.source_uid] if mark else ())}


async def _write(clusters: Clusters, work: _Work) -> None:
    target, plan, walker = clusters.target, work.plan, walker_for(clusters)
    assert target is not None

    async def write(steps: Dag) -> None:
        if failed := await copy_once(target, plan.copies, steps, walker):
            remedy = "Remove the cause, then run the same command again."
            raise FindingsError("Not everything could be restored.", failed, remedy)

    clusters.controls.listener(PhaseStarted(Phase.COPY))
    await tasks.each(target.create_namespace, plan.new_namespaces.values())
    answers = set(in_place.answers(plan, work.missing).values()) - plan.copies.target.keys()
    await write(unordered(Phase.COPY, Action.CREATE, TARGET, answers & work.missing))
    # A status that names another object's version is right only in a second round.
    for _ in range(2):
        await write(plan.write_steps(frozen=True))
    await tasks.each(lambda key: target.edit(key, in_place.held_back), work.missing)
    await tasks.each(
        lambda key: target.edit(key, partial(in_place.overwritten, plan.copies, key)),
        work.overwritten,
    )


def _held(work: _Work, *, dry_run: bool) -> list[Key]:
    copies = work.plan.copies
    held = {
        key
        for key in copies.sources
        if key in copies.target and marks.is_restored(copies.target[key])
    }
    if dry_run:
        held |= {
            key for key in work.missing | work.overwritten if marks.is_restored(copies.wanted(key))
        }
    return sorted(held)


def _is_host(plan: Plan, key: Key) -> bool:
    return plan.copies.rules.kind(key).is_idle is not None


def _refuse(findings: list[Finding]) -> None:
    if any(each.blocks for each in findings):
        raise ChecksRefusedError(findings)
