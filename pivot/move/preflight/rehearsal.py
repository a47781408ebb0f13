"""Server-side dry runs of a run's writes, on every object or on a sample.

A dry run stores nothing, so it cannot see what an earlier step would have done. A denial that
may be down to that is a warning.
"""

import re
from collections.abc import Awaitable, Callable, Hashable, Iterable
from functools import partial
from itertools import compress
from typing import TypeVar

from pivot import tasks
from pivot.cluster.live import LiveCluster
from pivot.graph.mapping import KeyMapping
from pivot.kube import (
    AlreadyExistsError,
    ApiError,
    Client,
    ConflictError,
    DeniedError,
    ForbiddenError,
    NotFoundError,
    UnreachableError,
)
from pivot.move.preflight import checks
from pivot.move.preflight.samples import admitted_part, sample
from pivot.move.preflight.writes import PlannedWrites
from pivot.objects import managers, masking, meta, paths
from pivot.objects.findings import Check, Finding
from pivot.objects.keys import NAMESPACE, Key, Obj
from pivot.objects.resources import NAMESPACES
from pivot.plan import checks as plan_checks
from pivot.plan import content, removals
from pivot.plan.copies import Copies, CopyState

T = TypeVar("T")

# Long enough for a blip. A webhook that stays down is for `--wait` to wait for.
_RETRY_SECONDS = 1.0
# Where a create is tried if its own namespace does not exist yet.
_STAND_IN = "default"
_MOST_DETAILS = 10

_DEAD_WEBHOOK = re.compile(r'failed calling webhook(?: "([^"]*)")?')
_LACKS_SOMETHING = re.compile(
    r"not ?found|not exist|no such|owner|(failed|unable) to (get|find|retrieve)"
    r"|(could ?n.t|can ?n.t) (be )?(get|find|found|retrieve)",
    re.IGNORECASE,
)
_ANY = re.compile("")
_ABOUT_OWNERS = re.compile(r"cannot set (blockOwnerDeletion|an ownerRef)")
_IN_USE = re.compile(r"in use|(used|referenced) by", re.IGNORECASE)
_NAMESPACED_NAME = re.compile(r"[a-z0-9][-a-z0-9]*/[-a-z0-9.]*[a-z0-9]")
_CHANGES_BEFORE_DELETE = re.compile(
    r"annotat|for-move|paus|finalizer|owner|in use|(used|referenced) by|depend|still|at least one",
    re.IGNORECASE,
)


async def rehearse(planned: PlannedWrites) -> list[Finding]:
    if not planned.dry_runs:
        return []
    trials: list[Callable[[], Awaitable[list[Finding]]]] = []
    if planned.source:
        source = _DryRuns(planned, planned.source)
        live = [
            key
            for key in {*planned.paused, *planned.deleted}
            if not meta.terminating(planned.objects[key])
        ]
        chosen = planned.to_try(live, lambda key: admitted_part(planned.objects[key]))
        paused, deleted = set(planned.paused), set(planned.deleted)
        trials += [partial(source.pause, key) for key in chosen if key in paused]
        trials += [partial(source.strip, key) for key in chosen if key in deleted]
        trials += [partial(source.delete, key) for key in chosen if key in deleted]
        graph = planned.plan.fates.graph
        staying = {other for key in deleted for other in graph.dependents(key)} - deleted
        trials += [partial(source.disown, key) for key in sample(staying, lambda k: k.namespace)]
    if planned.target and planned.written:
        target = _DryRuns(planned, planned.target)
        new = [key for key in planned.written if planned.placed[key] is CopyState.MISSING]
        chosen = planned.to_try(new, lambda key: admitted_part(planned.edited(key)))
        trials += [partial(target.create, key) for key in chosen]
        trials += [partial(target.give_owners, key) for key in _with_new_owners(planned)]
        namespaces = planned.plan.new_namespaces.values()
        trials += [partial(target.create_namespace, each) for each in namespaces]
    results = await tasks.each(lambda trial: trial(), trials)
    return _distinct(finding for found in results for finding in found)


def _with_new_owners(planned: PlannedWrites) -> list[Key]:
    """One object for each set of rights that its owner references could take."""
    copies = planned.plan.copies
    cases: dict[Hashable, Key] = {}
    for key, state in planned.placed.items():
        owners = meta.owners(copies.original(key))
        blocked = frozenset(each["kind"] for each in owners if each.get("blockOwnerDeletion"))
        if state is CopyState.FOREIGN and _owners_to_add(copies, key):
            cases.setdefault((key.namespace, blocked, key.group_kind), key)
        elif blocked and state is CopyState.MISSING:
            cases.setdefault((key.namespace, blocked), key)
    return list(cases.values())


def _owners_to_add(copies: Copies, key: Key) -> list[Obj]:
    """By name, since the owners may have no copies yet."""
    present = {(each["kind"], each["name"]) for each in meta.owners(copies.target[key])}
    return [o for o in copies.owners_to_come(key) if (o["kind"], o["name"]) not in present]


class _DryRuns:
    def __init__(self, planned: PlannedWrites, cluster: LiveCluster) -> None:
        self._planned = planned
        self._rules = planned.rules
        self._copies = planned.plan.copies
        self._cluster = cluster
        self._hasty = cluster.client.hasty(_RETRY_SECONDS)

    async def pause(self, key: Key) -> list[Finding]:
        obj, pause = self._planned.objects[key], self._rules.kind(key).pause
        assert pause is not None
        try:
            reply = await self._patch(key, obj, pause.applied(obj, self._copies.owned.run))
        except ApiError as error:
            return self._refused(checks.PAUSE_DENIED, key, "pause it", error)
        if pause.is_paused(reply):
            return []
        return [checks.PAUSE_DENIED.on(key, "a webhook on the source would unpause it")]

    async def strip(self, key: Key) -> list[Finding]:
        obj, pause = self._planned.objects[key], self._rules.kind(key).pause
        paused = pause.applied(obj, self._copies.owned.run) if pause else obj
        try:
            await self._patch(key, obj, removals.prepared(paused, self._rules))
        except ApiError as error:
            return self._refused(checks.DELETE_DENIED, key, "prepare it for its delete", error)
        return []

    async def delete(self, key: Key) -> list[Finding]:
        resource, uid = self._cluster.inventory.resource(key), meta.uid(self._planned.objects[key])
        try:
            await self._send(
                lambda c: c.delete(resource, key.namespace, key.name, uid=uid, dry_run=True)
            )
        except ApiError as error:
            graph = self._planned.plan.fates.graph
            # Its users go first, and it is paused and marked as moved by then.
            users = {edge.tail for edge in graph.edges_to(key) if edge.first == key}
            if self._is_only_about(users, error):
                return []
            if users or _CHANGES_BEFORE_DELETE.search(_reason(error)):
                return self._refused(
                    checks.DELETE_UNCONFIRMED, key, "delete it as it is now", error
                )
            return self._refused(checks.DELETE_DENIED, key, "delete it", error)
        return []

    async def disown(self, key: Key) -> list[Finding]:
        obj, by_uid = self._planned.objects[key], self._planned.plan.fates.graph.by_uid
        deleted = set(self._planned.deleted)
        kept = [each for each in meta.owners(obj) if by_uid.get(each["uid"]) not in deleted]
        try:
            await self._patch(key, obj, meta.with_metadata(obj, ownerReferences=kept))
        except ApiError as error:
            return self._refused(checks.DELETE_DENIED, key, "take its owner off", error)
        return []

    async def give_owners(self, key: Key) -> list[Finding]:
        """The owners have no copies yet, so only a lack of rights counts.

        With OwnerReferencesPermissionEnforcement, it takes more than the write itself does.
        """
        copies, resource = self._copies, self._planned.target_resource(key)
        try:
            if actual := copies.target.get(key):
                added = [each | {"controller": None} for each in _owners_to_add(copies, key)]
                wanted = meta.with_metadata(actual, ownerReferences=[*meta.owners(actual), *added])
                await self._patch(key, actual, wanted)
            else:
                body = meta.with_metadata(
                    self._new(key), ownerReferences=copies.owners_to_come(key), managedFields=None
                )
                await self._send(lambda c: c.ignoring(_ANY).create(resource, body, dry_run=True))
        except ApiError as error:
            if isinstance(error, ForbiddenError) and _ABOUT_OWNERS.search(error.message):
                return self._refused(checks.CREATE_DENIED, key, "give it its owners", error)
        return []

    async def create_namespace(self, namespace: Obj) -> list[Finding]:
        try:
            await self._send(lambda client: client.create(NAMESPACES, namespace, dry_run=True))
        except ApiError as error:
            key = Key(*NAMESPACE, "", namespace["metadata"]["name"])
            return self._refused(checks.CREATE_DENIED, key, "create it", error)
        return []

    async def create(self, key: Key) -> list[Finding]:
        source, resource = self._copies.sources[key], self._planned.target_resource(key)
        wanted, where = self._new(key), ""
        if elsewhere := key.namespace in self._planned.plan.new_namespaces:
            where = f" in {_STAND_IN} ({key.namespace} does not exist yet)"
        entries = managers.entries(wanted)
        body, writer = (
            meta.with_metadata(wanted, managedFields=entries[-1:]),
            managers.first_writer(entries),
        )
        # If what it needs is still missing at the real create, that gets the same warning.
        moot = _LACKS_SOMETHING if elsewhere or self._missing_around(source) else None
        try:
            reply = await self._send(
                lambda c: c.ignoring(moot).create(resource, body, manager=writer, dry_run=True)
            )
        except ApiError as error:
            if elsewhere and isinstance(error, ForbiddenError):
                return []
            # A schema is the same in every namespace, but a webhook or a policy need not be.
            by_schema = error.status == 422 and "denied" not in error.message
            unsure = not by_schema and (elsewhere or self._may_lack_something(source, error))
            check = checks.CREATE_UNCONFIRMED if unsure else checks.CREATE_DENIED
            return self._refused(check, source, f"create it{where}", error)
        found = content.drift(wanted, reply, self._rules)
        objections = [self._copies.objection(key, wanted, each) for each in found]
        if not (changed := list(compress(found, objections))):
            return []
        listed = self._rules.kind(key).secret_fields
        details = (masking.describe(each, listed) for each in changed[:_MOST_DETAILS])
        if plan_checks.COPY_DIFFERS not in objections:
            message = "the target stores it in another API version, which changes these fields"
            return [plan_checks.CHANGED_BY_CONVERSION.on(source, message, *details)]
        pause = self._rules.kind(key).pause
        effect = "unpause" if pause and not pause.is_paused(reply) else "change"
        check = checks.CREATE_UNCONFIRMED if elsewhere else checks.CREATE_MUTATED
        return [check.on(source, f"the target would {effect} its copy{where}", *details)]

    def _new(self, key: Key) -> Obj:
        """The copy as a create sends it, in a namespace that exists."""
        wanted = self._copies.wanted(key)
        if key.namespace in self._planned.plan.new_namespaces:
            wanted = KeyMapping({key.namespace: _STAND_IN}).apply(wanted, self._rules)
        has_status = self._planned.target_resource(key).has_status
        return paths.put(wanted, ("status",), None) if has_status else wanted

    def _is_only_about(self, users: set[Key], error: ApiError) -> bool:
        """Whether the denial says that the object is in use, and only by what is deleted first."""
        reason = _reason(error)
        return (
            isinstance(error, DeniedError)
            and bool(users and _IN_USE.search(reason))
            and users.issubset(self._planned.deleted)
            and {user.path for user in users}.issuperset(_NAMESPACED_NAME.findall(reason))
        )

    def _missing_around(self, source: Key) -> set[Key]:
        """The related objects that have not been copied yet."""
        fates, placed = self._planned.plan.fates, self._planned.placed
        edges = (*fates.graph.edges_from(source), *fates.graph.edges_to(source))
        return {
            other
            for edge in edges
            for other in (edge.head, edge.tail)
            if other != source and placed.get(self._copies.mapping.key(other)) is CopyState.MISSING
        }

    def _may_lack_something(self, source: Key, error: ApiError) -> bool:
        missing, reason = self._missing_around(source), _reason(error)
        named = set(re.findall(r"[a-z0-9][-a-z0-9.]*[a-z0-9]", reason)) - {source.name}
        return bool(missing) and bool(
            _LACKS_SOMETHING.search(reason) or named & {other.name for other in missing}
        )

    async def _patch(self, key: Key, obj: Obj, wanted: Obj) -> Obj:
        resource = self._cluster.inventory.resource(key)
        if not (patch := paths.merge_patch(obj, wanted)):
            return obj
        return await self._send(
            lambda client: client.patch(resource, key.namespace, key.name, patch, dry_run=True)
        )

    async def _send(self, request: Callable[[Client], Awaitable[T]]) -> T:
        """Only a dead webhook is given up on early. Any other outage gets the usual patience."""
        try:
            return await request(self._hasty)
        except UnreachableError:
            pass
        except ApiError as error:
            if type(error) is not ApiError or _DEAD_WEBHOOK.search(error.message):
                raise
        return await request(self._cluster.client)

    def _refused(self, check: Check, key: Key, action: str, error: ApiError) -> list[Finding]:
        cluster = self._cluster.name
        # The object came or went meanwhile, which the next reading will show.
        if isinstance(error, AlreadyExistsError | ConflictError | NotFoundError):
            return []
        # A webhook sees the whole stored object, and not only the patch that was sent.
        text = error.message
        if obj := self._planned.objects.get(key):
            text = masking.redact(text, obj, self._rules.kind(key).secret_fields)
        if isinstance(error, ForbiddenError):
            return [
                checks.PERMISSION_MISSING.on(
                    key, f"this user may not {action} on the {cluster}", text
                )
            ]
        if isinstance(error, DeniedError):
            return [check.on(key, f"in a dry run, the {cluster} refused to {action}", text)]
        if dead := _DEAD_WEBHOOK.search(text):
            webhook = f"the webhook {dead[1]}" if dead[1] else "a webhook"
            return [checks.WEBHOOK_DOWN.on(None, f"the {cluster} cannot reach {webhook}", text)]
        raise error


def _reason(error: ApiError) -> str:
    """The reason alone, without the name of the webhook or the policy that gave it."""
    return re.split(r"denied (?:the )?request: ", error.message, maxsplit=1)[-1]


def _distinct(findings: Iterable[Finding]) -> list[Finding]:
    """One finding for each dead webhook, and the first for each reason to deny an object."""
    first: dict[object, Finding] = {}
    for each in findings:
        cause = (each.key, each.details or each.message) if each.key else each.message
        first.setdefault(cause, each)
    return list(first.values())
