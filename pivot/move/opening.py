"""Opens the clusters that a `Spec` names, and turns its options into a `Request`."""

from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from pivot import tasks
from pivot.api.commands import Commands
from pivot.api.controls import Controls
from pivot.api.options import FleetOptions, SelectionOptions
from pivot.api.specs import MoveSpec
from pivot.apply.request import Request
from pivot.cluster.live import LiveCluster, open_cluster
from pivot.cluster.opened import Clusters, connected
from pivot.cluster.reading.inventory import Inventory
from pivot.cluster.reading.sources import StoredSource
from pivot.cluster.reading.survey import shared_versions
from pivot.errors import UsageError
from pivot.files.rules import as_requested, rules_with
from pivot.graph.mapping import KeyMapping
from pivot.graph.model import SOURCE, TARGET
from pivot.graph.selection import Selection
from pivot.kube import Client
from pivot.move import preflight
from pivot.move.translating import translated, translation_named
from pivot.objects.edits import Edit
from pivot.objects.findings import Check, Finding
from pivot.objects.identity import Identity
from pivot.objects.keys import GroupKind, Obj
from pivot.objects.patterns import Pattern
from pivot.objects.resources import Catalog
from pivot.objects.selectors import parse_selector
from pivot.plan import checks, ownership, standby
from pivot.plan.allowances import Allowances, parse_allowances
from pivot.plan.divergence import DIVERGED
from pivot.plan.epochs import Epochs
from pivot.plan.hooks import Hooks
from pivot.plan.model import Plan
from pivot.plan.saved import PLAN_STALE, Reviewed
from pivot.providers.model import Anchor
from pivot.providers.rules import Rules

_Spec = TypeVar("_Spec", bound=MoveSpec)


@dataclass(frozen=True, kw_only=True)
class Stored:
    """Objects to read in place of a live source. Equal content must have an equal identity."""

    identity: Identity
    objects: Sequence[Obj]
    epochs: Epochs = field(default_factory=dict)
    # What was selected when they were stored. Of anything else they say nothing.
    selection: Selection | None = None
    # The kinds that could not be listed then.
    unread: Sequence[GroupKind] = ()
    # What the provider files said that they were written with.
    providers: Sequence[str] = ()
    # Whether the spares are restored apart from the Clusters, and stay paused.
    spares_apart: bool = False

    def review(self, plan: Plan) -> Iterable[Finding]:
        """The findings that come of how the objects were stored."""
        return ()

    async def review_origin(
        self, clusters: Clusters, request: Request, plan: Plan
    ) -> list[Finding]:
        """The findings that come of asking the clusters which they were stored from."""
        return []


def with_saved_plan(spec: _Spec, *, rolling_back: bool = False) -> tuple[_Spec, Reviewed | None]:
    """The spec with the options that its saved plan was made with, if it names one."""
    if spec.plan_file is None:
        return spec, None
    # pydantic takes a tenth of a second to import.
    from pivot.move.saved_plans import following

    fleet, handover, reviewed = following(spec.plan_file, spec, rolling_back=rolling_back)
    return replace(spec, fleet=fleet, handover=handover), reviewed


@asynccontextmanager
async def open_fleet(
    fleet: FleetOptions,
    controls: Controls,
    stored: Stored | None = None,
    reviewed: Reviewed | None = None,
) -> AsyncIterator[tuple[Clusters, Request]]:
    """`reviewed` is a saved plan, from which the clusters and the fleet must not differ."""
    options, kubeconfigs = fleet.selection, fleet.kubeconfigs
    # Everything that the user typed is checked before any cluster is asked.
    described = options.stored_providers or (stored.providers if stored else ())
    rules = rules_with(options.provider_files, described)
    allowed = parse_allowances(fleet.allow, all_checks(rules))
    edits = _checked(options)
    translation = translation_named(options.translate, rules)
    async with _open_each(fleet, controls, rules, with_source=stored is None) as live:
        source, target = live.pop(SOURCE, None), live.pop(TARGET, None)
        writable = list(filter(None, (source, target)))
        identity, inventory = _source_of(source, stored, target)
        if target:
            for cluster in writable:
                cluster.versions.update(shared_versions(inventory.catalog, target.catalog))
        if reviewed:
            _check_clusters(reviewed, identity, target, live)
        selection = selection_of(options, source.client if source else None)
        mapping = KeyMapping(renames_of(options, selection), edits)
        mapping = translated(mapping, translation, source, target)
        # A snapshot may be restored into the cluster of which it was taken.
        same = bool(source and target and identity.same_as(target.identity))
        are_told_apart = target and identity.uid and target.identity.uid and not same
        if source and mapping.in_place:
            target, writable, same = source.with_own_inventory(TARGET), [source], False
        clusters = Clusters(
            source=source,
            source_identity=identity,
            source_inventory=inventory,
            target=target,
            third=list(live.values()),
            writable=writable,
            are_the_same=same,
            rules=rules,
            limits=fleet.limits,
            controls=controls,
        )
        commands = Commands(
            kubeconfigs,
            describe_request(selection, mapping.namespaces, options.translate)
            | as_requested(rules),
            options.provider_files,
            source=source.identity if source else None,
            target=target.identity if target else None,
        )
        request = Request(
            selection=selection,
            mapping=mapping,
            allowances=Allowances(allowed, inventory.catalog),
            commands=commands,
            hooks=hooks_of(fleet),
            skip_unready=options.skip_unready,
            reviewed=reviewed,
            within=stored.selection if stored else None,
            may_share_uids=bool(stored.selection if stored else are_told_apart),
            only=Anchor.CLUSTER if stored and stored.spares_apart else None,
            stored_epochs=stored.epochs if stored else {},
        )
        yield clusters, request


@asynccontextmanager
async def open_target(
    fleet: FleetOptions, controls: Controls
) -> AsyncIterator[tuple[Clusters, Request]]:
    """The target alone. The request's selection and overrides then speak of its objects."""
    fleet.require_target("Give the standby's cluster with --to-kubeconfig.")
    fleet.refuse_translation()
    nothing = Stored(identity=Identity("", ""), objects=())
    async with open_fleet(fleet, controls, nothing) as (clusters, request):
        assert clusters.target is not None
        selection = standby.on_target(request.selection, request.mapping, ())
        allowed = parse_allowances(fleet.allow, all_checks(clusters.rules))
        request = replace(
            request,
            selection=selection,
            mapping=KeyMapping(),
            allowances=Allowances(allowed, clusters.target.catalog),
            commands=replace(
                request.commands, request=request.as_stored | describe_request(selection, {})
            ),
        )
        yield clusters, request


@asynccontextmanager
async def _open_each(
    fleet: FleetOptions, controls: Controls, rules: Rules, *, with_source: bool
) -> AsyncIterator[dict[str, LiveCluster]]:
    given = fleet.kubeconfigs
    accesses = {SOURCE: given.source if with_source else None, TARGET: given.target, **given.third}
    async with AsyncExitStack() as stack:
        clients = [
            await stack.enter_async_context(connected(name, access, fleet.limits, controls, rules))
            for name, access in accesses.items()
            if access is not None
        ]
        opened = await tasks.each(lambda each: open_cluster(each, given.state_namespace), clients)
        yield {cluster.name: cluster for cluster in opened}


def _source_of(
    source: LiveCluster | None, stored: Stored | None, target: LiveCluster | None
) -> tuple[Identity, Inventory]:
    if source:
        return source.identity, source.inventory
    assert stored is not None
    reference = target.catalog if target else Catalog({})
    return stored.identity, Inventory(StoredSource(stored.objects, reference, stored.unread), {})


def describe_request(selection: Selection, renames: Mapping[str, str], translate: str = "") -> Obj:
    """What makes two commands the same command."""
    request = {"selection": selection.to_json(), "namespaceMap": dict(sorted(renames.items()))}
    return {**request, "translate": translate} if translate else request


def all_checks(rules: Rules) -> list[Check]:
    return [
        *checks.CHECKS,
        *preflight.CHECKS,
        PLAN_STALE,
        DIVERGED,
        *ownership.CHECKS,
        *standby.CHECKS,
        *(check for provider in rules.providers for check in provider.checks),
    ]


def selection_of(options: SelectionOptions, source: Client | None) -> Selection:
    """A stored source has no context, so it gives all its namespaces by default."""
    default = () if options.all_namespaces or source is None else (source.default_namespace,)
    return Selection(
        tuple(dict.fromkeys(options.namespaces)) or default,
        options.clusters,
        options.selector,
        options.spares,
        options.include,
        options.exclude,
        confined_to=options.confined_to,
    )


def hooks_of(fleet: FleetOptions) -> Hooks:
    allowed = (text.partition("=") for text in fleet.allow)
    names = (name for check, _, name in allowed if check == checks.HOOK_FAILED.id)
    return Hooks(fleet.hooks, frozenset(names))


def renames_of(options: SelectionOptions, selection: Selection) -> dict[str, str]:
    renames = dict(options.namespace_map)
    if options.to_namespace:
        if len(selection.namespaces) != 1:
            raise UsageError("--to-namespace does not say which namespace to rename.", "Add -n.")
        renames[selection.namespaces[0]] = options.to_namespace
    return {old: new for old, new in renames.items() if old != new}


def _check_clusters(
    reviewed: Reviewed,
    source: Identity,
    target: LiveCluster | None,
    third: Mapping[str, LiveCluster],
) -> None:
    if target is None:
        raise UsageError("--plan needs the plan's target.", "Give --to-kubeconfig.")
    for role, planned, actual in (
        (SOURCE, Identity(*reviewed.source), source),
        (TARGET, Identity(*reviewed.target), target.identity),
        *(
            (f"{name} cluster", Identity(*reviewed.third[name]), third[name].identity)
            for name in reviewed.third.keys() & third.keys()
        ),
    ):
        if not planned.same_as(actual):
            raise UsageError(
                f"The plan {reviewed.path} was made for another {role}: the cluster that was at "
                f"{planned.server} is not the one now at {actual.server}.",
                "Check the kubeconfigs and their contexts, or make a new plan.",
            )


def _checked(options: SelectionOptions) -> tuple[Edit, ...]:
    for pattern in (*options.include, *options.exclude):
        Pattern.parse(pattern)
    parse_selector(options.selector)
    if not options.patch_files:
        return ()
    # pydantic takes a tenth of a second to import.
    from pivot.files.edits import load_edits

    return tuple(edit for path in options.patch_files for edit in load_edits(Path(path)))
