"""Opens the clusters of an operation, and turns its options into the engine's terms."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from pivot import tasks
from pivot.api.controls import Controls
from pivot.api.failures import ChecksRefusedError
from pivot.api.specs import Limits, MoveOptions, SelectionSpec, refuse_translation
from pivot.apply.planner import Planner, States
from pivot.apply.request import Request
from pivot.apply.walker import Walker
from pivot.cluster.live import LiveCluster, open_client, open_cluster
from pivot.cluster.outside import OutsideReader
from pivot.cluster.reading.inventory import Inventory, Scope
from pivot.cluster.reading.sources import StoredSource
from pivot.cluster.reading.survey import read_graph, shared_versions
from pivot.cluster.run_leases import RunLeases, leasing
from pivot.errors import UsageError
from pivot.files.rules import as_requested, rules_with
from pivot.graph.mapping import KeyMapping
from pivot.graph.model import SOURCE, TARGET, ClusterGraph
from pivot.graph.selection import Selection
from pivot.kube import Access, Client, ClientSettings
from pivot.move import preflight
from pivot.move.commands import Commands
from pivot.move.phases.rollback import roll_back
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
from pivot.plan.copies import OwnedCopies
from pivot.plan.epochs import Epochs
from pivot.plan.model import Plan
from pivot.plan.saved import PLAN_STALE, Reviewed
from pivot.providers.model import Anchor
from pivot.providers.rules import Rules
from pivot.state.evidence import ClusterState, read_state
from pivot.state.journal import Journal
from pivot.state.records import Record
from pivot.state.run_store import RunStore
from pivot.state.standby_store import Standbys


@dataclass(frozen=True, slots=True)
class Stored:
    """Objects to read in place of a live source. Equal content must have an equal identity."""

    identity: Identity
    objects: Sequence[Obj]
    epochs: Epochs = field(default_factory=dict, kw_only=True)
    # What was selected when they were stored. Of anything else they say nothing.
    selection: Selection | None = field(default=None, kw_only=True)
    # The kinds that could not be listed then.
    unread: Sequence[GroupKind] = field(default=(), kw_only=True)
    # The findings that come of where the objects were stored.
    review: Callable[[Plan], Iterable[Finding]] | None = None
    # The findings that come of asking the clusters which the objects were stored from.
    review_origin: "Callable[[Session, Plan], Awaitable[list[Finding]]] | None" = None
    # Whether the spares are restored apart from the clusters, and stay paused.
    spares_apart: bool = False
    # What the provider files said that they were written with.
    providers: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class Session:
    options: MoveOptions
    controls: Controls
    rules: Rules
    request: Request
    # None for a stored source.
    source: LiveCluster | None
    source_identity: Identity
    source_inventory: Inventory
    # None when no target was given.
    target: LiveCluster | None
    # The deciding one first.
    stores: list[RunStore]
    stored: Stored | None = None
    # Clusters that hold part of the fleet, and are only read.
    third: Sequence[LiveCluster] = ()

    @property
    def writable(self) -> list[LiveCluster]:
        return [store.cluster for store in self.stores]

    @property
    def walker(self) -> Walker:
        width = max((cluster.client.most_in_flight for cluster in self.writable), default=1)
        return Walker(width, self.controls.listener, self.controls.stop)

    @property
    def is_one_cluster(self) -> bool:
        # A snapshot may be restored into the cluster of which it was taken.
        if self.request.mapping.in_place or self.source is None:
            return False
        return self.target is not None and self.source_identity.same_as(self.target.identity)

    def describe_request(self) -> Obj:
        return describe_request(
            self.request.selection, self.request.mapping.namespaces, self.options.choice.translate
        ) | as_requested(self.rules)

    @property
    def commands(self) -> Commands:
        return Commands(
            self.options.clusters,
            self.describe_request(),
            self.options.choice.provider_files,
            source=self.source.identity if self.source else None,
            target=self.target.identity if self.target else None,
        )

    def planner(self, owned: OwnedCopies, earlier: Record | None = None) -> Planner:
        target = self.target.inventory if self.target and not self.is_one_cluster else None
        touched = earlier.namespaces.get(TARGET, []) if earlier else []
        request = replace(self.request, remedy=self.commands.remedy)
        planner = Planner(
            self.rules, request, owned, self.source_inventory, target, touched, self._states()
        )
        clusters = filter(None, (self.source, self.target, *self.third))
        planner.outside = OutsideReader(self.rules, clusters, request.mapping, request.allowances)
        return planner

    def _states(self) -> Callable[[], Awaitable[States]]:
        standbys = {cluster: Standbys(cluster) for cluster in (self.source, self.target) if cluster}
        stored = ClusterState(epochs=self.stored.epochs if self.stored else {})

        async def of(cluster: LiveCluster | None, otherwise: ClusterState) -> ClusterState:
            return await read_state(cluster, standbys[cluster]) if cluster else otherwise

        async def read() -> States:
            source, target = await tasks.both(
                lambda: of(self.source, stored), lambda: of(self.target, ClusterState())
            )
            return source.informed_by(target), target.informed_by(source)

        return read

    def journal(self, record: Record) -> Journal:
        return Journal(self.stores, record)

    async def roll_back(self, journal: Journal) -> list[Finding]:
        allowances = self.request.allowances
        return await roll_back(
            self.rules, self.source, self.target, journal, self.walker, allowances=allowances
        )

    async def read_graph(self, cluster: LiveCluster, namespaces: Iterable[str]) -> ClusterGraph:
        """The user may vouch that the fleet has nothing in the kinds that cannot be listed."""
        vouched = self.request.allowances.allows(checks.CANNOT_READ, None)
        kinds: frozenset[GroupKind] | None = frozenset() if vouched else None
        return await read_graph(
            cluster.inventory, self.rules, cluster.name, namespaces, of_kinds=kinds
        )

    async def namespaces_with_units(self, cluster: LiveCluster) -> set[str]:
        """What -A means to a command that reads namespace by namespace."""
        scopes = {Scope(kind, "") for kind in cluster.catalog.kinds if self.rules.kind(kind).anchor}
        await cluster.inventory.scan(scopes, rules=self.rules)
        if scopes & cluster.inventory.unlisted.keys():
            message = f"this user may not list every namespace of the {cluster.name}"
            remedy = "Name the namespaces with -n."
            raise ChecksRefusedError([checks.CANNOT_READ.on(None, message, remedy=remedy)])
        return {key.namespace for key in cluster.inventory.objects}

    def leasing(self) -> AbstractAsyncContextManager[RunLeases]:
        limits = self.options.limits
        patience = limits.retry_for + limits.lease_seconds
        return leasing(
            self.writable, self.controls.listener, seconds=limits.lease_seconds, patience=patience
        )


@asynccontextmanager
async def open_session(
    options: MoveOptions, controls: Controls, stored: Stored | None = None
) -> AsyncIterator[Session]:
    # Everything that the user typed is checked before any cluster is asked.
    if options.keep_source:
        refuse_translation(options)
    described = options.choice.stored_providers or (stored.providers if stored else ())
    rules = rules_with(options.choice.provider_files, described)
    allowed = parse_allowances(options.allow, all_checks(rules))
    edits = _checked(options.choice)
    translation = translation_named(options.choice.translate, rules)
    accesses = {
        SOURCE: None if stored else options.clusters.source,
        TARGET: options.clusters.target,
        **options.clusters.third,
    }
    async with AsyncExitStack() as stack:
        clients = {
            name: await stack.enter_async_context(
                connected(name, access, options.limits, controls, rules)
            )
            for name, access in accesses.items()
            if access is not None
        }
        opened = await tasks.each(
            lambda client: open_cluster(client, options.clusters.state_namespace), clients.values()
        )
        clusters = {cluster.name: cluster for cluster in opened}
        source, target = clusters.pop(SOURCE, None), clusters.pop(TARGET, None)
        opened = list(filter(None, (source, target)))
        if source:
            inventory, identity = source.inventory, source.identity
        else:
            assert stored is not None
            reference = target.catalog if target else Catalog({})
            inventory, identity = (
                Inventory(StoredSource(stored.objects, reference, stored.unread), {}),
                stored.identity,
            )
        if target:
            for cluster in opened:
                cluster.versions.update(shared_versions(inventory.catalog, target.catalog))
        if options.reviewed:
            _check_clusters(options.reviewed, identity, target, clusters)
        selection = selection_of(options.choice, source.client if source else None)
        mapping = KeyMapping(renames_of(options.choice, selection), edits)
        mapping = translated(mapping, translation, source, target)
        if source and mapping.in_place:
            target, opened = source.with_own_inventory(TARGET), [source]
        request = Request(
            selection=selection,
            mapping=mapping,
            allowances=Allowances(allowed, inventory.catalog),
            skip_unready=options.choice.skip_unready,
            reviewed=options.reviewed,
            within=stored.selection if stored else None,
            only=Anchor.CLUSTER if stored and stored.spares_apart else None,
            probe_health=options.wait_healthy is not None,
        )
        yield Session(
            options=options,
            controls=controls,
            rules=rules,
            request=request,
            source=source,
            source_identity=identity,
            stored=stored,
            source_inventory=inventory,
            target=target,
            stores=[RunStore(cluster) for cluster in opened],
            third=list(clusters.values()),
        )


def connected(
    name: str, access: Access, limits: Limits, controls: Controls, rules: Rules
) -> AbstractAsyncContextManager[Client]:
    settings = ClientSettings(
        max_in_flight=limits.concurrency,
        timeout=limits.request_timeout,
        retry_for=limits.retry_for,
        qps=limits.qps,
        on_request=controls.on_request and partial(controls.on_request, name),
        on_warning=controls.on_api_warning and partial(controls.on_api_warning, name),
    )
    return open_client(name, access, settings, rules)


def describe_request(selection: Selection, renames: Mapping[str, str], translate: str = "") -> Obj:
    """What makes two commands the same command."""
    request = {"selection": selection.to_json(), "namespaceMap": dict(sorted(renames.items()))}
    return {**request, "translate": translate} if translate else request


def all_checks(rules: Rules) -> list[Check]:
    return [
        *checks.CHECKS,
        *preflight.CHECKS,
        PLAN_STALE,
        *ownership.CHECKS,
        *standby.CHECKS,
        *(check for provider in rules.providers for check in provider.checks),
    ]


def selection_of(choice: SelectionSpec, source: Client | None) -> Selection:
    """A stored source has no context, so it gives all its namespaces by default."""
    default = () if choice.all_namespaces or source is None else (source.default_namespace,)
    return Selection(
        tuple(dict.fromkeys(choice.namespaces)) or default,
        choice.clusters,
        choice.selector,
        choice.spares,
        choice.include,
        choice.exclude,
    )


def renames_of(choice: SelectionSpec, selection: Selection) -> dict[str, str]:
    renames = dict(choice.namespace_map)
    if choice.to_namespace:
        if len(selection.namespaces) != 1:
            raise UsageError("--to-namespace does not say which namespace to rename.", "Add -n.")
        renames[selection.namespaces[0]] = choice.to_namespace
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


def _checked(choice: SelectionSpec) -> tuple[Edit, ...]:
    for pattern in (*choice.include, *choice.exclude):
        Pattern.parse(pattern)
    parse_selector(choice.selector)
    if not choice.patch_files:
        return ()
    # pydantic takes a tenth of a second to import.
    from pivot.files.edits import load_edits

    return tuple(edit for path in choice.patch_files for edit in load_edits(Path(path)))
