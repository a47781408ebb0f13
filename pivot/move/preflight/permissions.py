"""Every permission that a run needs, and one list of those that its user lacks."""

from collections.abc import Callable, Iterator, Sequence

from pivot import tasks
from pivot.cluster.live import Site
from pivot.kube import ApiError, ForbiddenError, NotFoundError, NotServedError
from pivot.move.preflight import access, checks
from pivot.move.preflight.access import Need, needs
from pivot.move.preflight.writes import Subject, Writes
from pivot.objects import meta
from pivot.objects.findings import Finding
from pivot.objects.resources import CONFIG_MAPS, LEASES, NAMESPACES, SECRETS
from pivot.plan import checks as plan_checks
from pivot.plan import removals
from pivot.plan.copies import Standing


async def review_permissions(subject: Subject) -> list[Finding]:
    def wanted(site: Site) -> set[Need]:
        found = _of_source(subject, site) if site is subject.source else _of_target(subject, site)
        return set().union(*found)

    sites = [site for site in (subject.source, subject.target) if site]
    return await _review(sites, subject.journals, wanted)


async def review_journals(sites: Sequence[Site]) -> list[Finding]:
    """Only what the journal and the Leases need, for when the fleet has not been read."""
    return await _review(sites, sites, lambda _: set())


async def _review(
    sites: Sequence[Site], journals: Sequence[Site], wanted: Callable[[Site], set[Need]]
) -> list[Finding]:
    async def review(site: Site) -> list[Finding]:
        try:
            if await access.may_do_anything(site.client):
                return []
            needed = wanted(site) | (_of_journal(site) if site in journals else set())
            used = {need.namespace for need in needed if need.verb == "create"} - {""}
            if not all(await tasks.each(lambda name: _has_namespace(site, name), used)):
                needed |= needs(NAMESPACES, "", "get", "create")
            missing = await access.lacking(site.client, needed)
        except (ForbiddenError, NotServedError):
            message = f"permissions on the {site.name}: that needs create on its access reviews"
            return [checks.NOT_CHECKED.on(None, message)]
        return [_finding(site, missing)] if missing else []

    return [finding for found in await tasks.each(review, sites) for finding in found]


def _finding(site: Site, missing: set[Need]) -> Finding:
    remedy = checks.PERMISSION_MISSING.remedy
    if missing & _of_journal(site):
        remedy += " --state-namespace chooses where the journal and the Leases go."
    return checks.PERMISSION_MISSING.on(
        None, f"on the {site.name}, this user may not:", *access.spelled(missing), remedy=remedy
    )


def _of_journal(site: Site) -> set[Need]:
    verbs, namespace = ("get", "create", "update", "delete"), site.state_namespace
    return needs(CONFIG_MAPS, namespace, "list", *verbs) | needs(LEASES, namespace, *verbs)


def _of_source(subject: Subject, site: Site) -> Iterator[set[Need]]:
    graph, resource = subject.assessment.fates.graph, site.inventory.resource
    patched, deleted = set(subject.paused), set(subject.deleted)
    for key in deleted:
        yield needs(resource(key), key.namespace, "get", "list", "delete")
        obj = subject.objects[key]
        if removals.prepared(obj, subject.rules) is not obj:
            patched.add(key)
        patched.update(other for other in graph.dependents(key) if other not in deleted)
    for key in patched:
        yield needs(resource(key), key.namespace, "get", "patch")
    unread = {f.key for f in subject.assessment.blocking if f.check is plan_checks.CANNOT_READ}
    for key in filter(None, unread):
        yield needs(resource(key), key.namespace, "get")
    # Part of the fleet may hide in a kind that cannot be listed.
    for kind, namespace in site.inventory.forbidden if None in unread else ():
        if (
            namespace in subject.selected
            and subject.rules.knows(kind)
            and resource(kind).namespaced
        ):
            yield needs(resource(kind), namespace, "get", "list")


def _of_target(subject: Subject, site: Site) -> Iterator[set[Need]]:
    copies = subject.assessment.copies
    for link in copies.mapping.translation.backlinks if copies.mapping.translation else ():
        if link.on in site.catalog.kinds:
            yield needs(site.inventory.resource(link.on), "", "get", "list", "patch")
    for key, standing in subject.placed.items():
        resource, original = subject.target_resource(key), copies.original(key)
        # Without these, what the target holds would read as absent.
        yield needs(resource, key.namespace, "get", "list")
        if standing is Standing.FOREIGN:
            if meta.owners(original) and Writes.COPY in subject.writes:
                yield needs(resource, key.namespace, "patch")
        elif Writes.COPY in subject.writes:
            # Catching up updates, and a rollback deletes.
            yield needs(resource, key.namespace, "create", "update", "patch", "delete")
            if resource.has_status and original.get("status"):
                yield needs(resource, key.namespace, "update", part="status")
        elif Writes.RELEASE in subject.writes and subject.rules.kind(key).pause:
            yield needs(resource, key.namespace, "patch")


async def _has_namespace(site: Site, name: str) -> bool:
    try:
        return await site.client.get(NAMESPACES, "", name) is not None
    except ForbiddenError:
        pass
    # A user who may not read a namespace can still be told that it is missing.
    metadata = {"name": "pivot-preflight", "namespace": name}
    probe = {"apiVersion": LEASES.api_version, "kind": LEASES.kind, "metadata": metadata}
    probes = [(LEASES, probe), (SECRETS, probe | {"apiVersion": "v1", "kind": SECRETS.kind})]
    for resource, body in probes:
        try:
            await site.client.create(resource, body, dry_run=True)
        except NotFoundError:
            return False
        except ApiError:
            continue
        break
    return True
