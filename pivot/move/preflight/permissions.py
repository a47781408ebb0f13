"""Every permission that a run needs, and one list of those that its user lacks."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from pivot import tasks
from pivot.cluster.live import LiveCluster
from pivot.kube import ApiError, ForbiddenError, NotFoundError, NotServedError
from pivot.move.preflight import access, checks
from pivot.move.preflight.access import Need, needs
from pivot.move.preflight.writes import PlannedWrites, Writes
from pivot.objects import meta
from pivot.objects.findings import Finding
from pivot.objects.keys import Key
from pivot.objects.resources import CONFIG_MAPS, LEASES, NAMESPACES, SECRETS
from pivot.plan import checks as plan_checks
from pivot.plan import relinks, removals
from pivot.plan.copies import CopyState


async def review_permissions(planned: PlannedWrites) -> list[Finding]:
    def wanted(cluster: LiveCluster) -> set[Need]:
        found = (
            _of_source(planned, cluster)
            if cluster is planned.source
            else _of_target(planned, cluster)
        )
        return set().union(*found)

    clusters = [cluster for cluster in (planned.source, planned.target) if cluster]
    return await _review(clusters, planned.journals, wanted)


async def review_journals(clusters: Sequence[LiveCluster]) -> list[Finding]:
    """Only what the journal and the Leases need, for when the fleet has not been read."""
    return await _review(clusters, clusters, lambda _: set())


async def review_taking_over(
    target: LiveCluster, paused: Iterable[Key], created: Iterable[Key]
) -> list[Finding]:
    """For a standby that takes over alone: it unpauses some objects, and creates others."""
    wanted = [
        needs(target.inventory.resource(key), key.namespace, *verbs)
        for keys, verbs in ((paused, ("get", "patch")), (created, ("create", "update", "patch")))
        for key in keys
        if key.group_kind in target.catalog.kinds
    ]
    return await _review([target], [target], lambda _: set().union(*wanted))


async def _review(
    clusters: Sequence[LiveCluster],
    journals: Sequence[LiveCluster],
    wanted: Callable[[LiveCluster], set[Need]],
) -> list[Finding]:
    async def review(cluster: LiveCluster) -> list[Finding]:
        try:
            if await access.may_do_anything(cluster.client):
                return []
            needed = wanted(cluster) | (_of_journal(cluster) if cluster in journals else set())
            used = {need.namespace for need in needed if need.verb == "create"} - {""}
            if not all(await tasks.each(lambda name: _has_namespace(cluster, name), used)):
                needed |= needs(NAMESPACES, "", "get", "create")
            missing = await access.lacking(cluster.client, needed)
        except (ForbiddenError, NotServedError):
            message = (
                f"pivot could not check its permissions on the {cluster.name}, "
                "because this user may not create access reviews"
            )
            return [checks.NOT_CHECKED.on(None, message)]
        return [_finding(cluster, missing)] if missing else []

    return [finding for found in await tasks.each(review, clusters) for finding in found]


def _finding(cluster: LiveCluster, missing: set[Need]) -> Finding:
    remedy = checks.PERMISSION_MISSING.remedy
    if missing & _of_journal(cluster):
        remedy += " --state-namespace chooses where the journal and the Leases go."
    return checks.PERMISSION_MISSING.on(
        None, f"on the {cluster.name}, this user may not:", *access.spelled(missing), remedy=remedy
    )


def _of_journal(cluster: LiveCluster) -> set[Need]:
    verbs, namespace = ("get", "create", "update", "delete"), cluster.state_namespace
    return needs(CONFIG_MAPS, namespace, "list", *verbs) | needs(LEASES, namespace, *verbs)


def _of_source(planned: PlannedWrites, cluster: LiveCluster) -> Iterator[set[Need]]:
    graph, resource = planned.plan.fates.graph, cluster.inventory.resource
    patched, deleted = set(planned.paused), set(planned.deleted)
    for key in deleted:
        yield needs(resource(key), key.namespace, "get", "list", "delete")
        obj = planned.objects[key]
        if removals.prepared(obj, planned.rules) is not obj:
            patched.add(key)
        patched.update(other for other in graph.dependents(key) if other not in deleted)
    for key in patched:
        yield needs(resource(key), key.namespace, "get", "patch")
    unread = {f.key for f in planned.plan.blocking if f.check is plan_checks.CANNOT_READ}
    for key in filter(None, unread):
        yield needs(resource(key), key.namespace, "get")
    # Part of the fleet may hide in a kind that cannot be listed.
    for kind, namespace in cluster.inventory.forbidden if None in unread else ():
        if (
            namespace in planned.selected
            and planned.rules.knows(kind)
            and resource(kind).namespaced
        ):
            yield needs(resource(kind), namespace, "get", "list")


def _of_target(planned: PlannedWrites, cluster: LiveCluster) -> Iterator[set[Need]]:
    copies = planned.plan.copies
    for link in copies.mapping.translation.backlinks if copies.mapping.translation else ():
        if link.on in cluster.catalog.kinds:
            yield needs(cluster.inventory.resource(link.on), "", "get", "list", "patch")
    if Writes.UNPAUSE in planned.writes:
        for key in relinks.uid_labels(map(copies.original, planned.placed), planned.rules):
            yield needs(cluster.inventory.resource(key), key.namespace, "get", "patch")
    for key, state in planned.placed.items():
        resource, original = planned.target_resource(key), copies.original(key)
        # Without these, what the target holds would read as absent.
        yield needs(resource, key.namespace, "get", "list")
        if state is CopyState.FOREIGN:
            if meta.owners(original) and Writes.COPY in planned.writes:
                yield needs(resource, key.namespace, "patch")
        elif Writes.COPY in planned.writes:
            # Catching up updates, and a rollback deletes.
            yield needs(resource, key.namespace, "create", "update", "patch", "delete")
            if resource.has_status and original.get("status"):
                yield needs(resource, key.namespace, "update", part="status")
        elif Writes.UNPAUSE in planned.writes and planned.rules.kind(key).pause:
            yield needs(resource, key.namespace, "patch")


async def _has_namespace(cluster: LiveCluster, name: str) -> bool:
    try:
        return await cluster.client.get(NAMESPACES, "", name) is not None
    except ForbiddenError:
        pass
    # A user who may not read a namespace can still be told that it is missing.
    metadata = {"name": "pivot-preflight", "namespace": name}
    probe = {"apiVersion": LEASES.api_version, "kind": LEASES.kind, "metadata": metadata}
    probes = [(LEASES, probe), (SECRETS, probe | {"apiVersion": "v1", "kind": SECRETS.kind})]
    for resource, body in probes:
        try:
            await cluster.client.create(resource, body, dry_run=True)
        except NotFoundError:
            return False
        except ApiError:
            continue
        break
    return True
