"""The steps that write copies. Each does only what is still missing, so it can be run again."""

from pivot.api.failures import StepDeclinedError
from pivot.apply.walker import Walker
from pivot.cluster.live import LiveCluster
from pivot.kube import AlreadyExistsError, DeniedError
from pivot.objects import managers, masking, meta, paths
from pivot.objects.compare import Difference
from pivot.objects.findings import Check, Finding
from pivot.objects.keys import Key, Obj
from pivot.objects.sharing import share
from pivot.plan import checks, content
from pivot.plan.copies import Copies, CopyState
from pivot.plan.steps import Action, Dag, Step

_MOST_DETAILS = 10


class Copier:
    def __init__(self, target: LiveCluster, copies: Copies) -> None:
        self._cluster = target
        self._client = target.client
        self._inventory = target.inventory
        self._copies = copies
        # What it has had to create a second time.
        self.recreated: set[Key] = set()

    async def perform(self, step: Step) -> None:
        key = step.key
        if step.action is Action.ADOPT:
            await self._adopt(key)
        elif step.action is Action.CREATE:
            await self._create(key)
        if step.action in (Action.UPDATE, Action.LINK):
            if self._copies.state(key) is CopyState.FOREIGN:
                await self._adopt(key)
            else:
                await self._update(key)
        if step.action in (Action.RESTORE, Action.LINK):
            await self._restore_managers(key, await self._restore_status(key))

    async def _create(self, key: Key) -> None:
        wanted = self._copies.wanted(key)
        resource = self._inventory.resource(key)
        entries = managers.entries(wanted)
        # The server gives every field to whoever creates the object, so only the mark is sent.
        body = meta.with_metadata(wanted, managedFields=entries[-1:])
        if resource.has_status:
            body.pop("status", None)
        writer = managers.first_writer(entries)
        try:
            reply = await self._cluster.write(
                lambda: self._client.create(resource, body, manager=writer)
            )
        except AlreadyExistsError:
            await self._inventory.read(key)
            if self._copies.state(key) is not CopyState.OURS:
                finding = checks.ALREADY_ON_TARGET.on(
                    key, "someone else has just created it on the target"
                )
                raise StepDeclinedError(finding) from None
        else:
            if key in self._copies.quirks.created:
                self.recreated.add(key)
            self._copies.quirks.created.add(key)
            self._accept(key, wanted, reply, status=not resource.has_status)

    async def _update(self, key: Key) -> Obj | None:
        """Returns what the copy should be, if it is ours."""
        resource = self._inventory.resource(key)

        async def send(actual: Obj) -> Obj | None:
            if self._copies.state(key) is not CopyState.OURS:
                return None
            wanted = self._copies.wanted(key)
            drift = self._copies.drift(key, wanted)
            if all(resource.has_status and each.path[0] == "status" for each in drift):
                return wanted
            # With no field managers in the request, the server keeps those that it has.
            body = meta.with_metadata(
                wanted, resourceVersion=meta.version(actual), managedFields=None
            )
            writer = managers.first_writer(managers.entries(wanted))
            try:
                reply = await self._client.replace(resource, body, manager=writer)
            except DeniedError:
                # The next round replaces it. If that is denied too, the denial is reported.
                self._copies.quirks.immutable.add(key)
            else:
                self._accept(key, wanted, reply, status=not resource.has_status)
            return wanted

        return await self._cluster.until_no_conflict(key, send)

    async def _restore_status(self, key: Key) -> Obj | None:
        resource = self._inventory.resource(key)
        if not resource.has_status:
            return await self._update(key)

        async def send(actual: Obj) -> Obj | None:
            if self._copies.state(key) is not CopyState.OURS:
                return None
            wanted = self._copies.wanted(key)
            status = wanted.get("status")
            # Fields that comparison ignores are still carried, once.
            drifted = status and not actual.get("status")
            if drifted or any(each.path[0] == "status" for each in self._copies.drift(key, wanted)):
                body = paths.put(
                    meta.with_metadata(actual, managedFields=None), ("status",), status
                )
                if status:
                    body = content.with_conditions_of(actual, body, self._copies.rules)
                writer = managers.first_writer(managers.entries(wanted), "status")
                reply = await self._client.replace(
                    resource, body, subresource="status", manager=writer
                )
                self._accept(key, wanted, reply, status=True, rest=False)
            return wanted

        return await self._cluster.until_no_conflict(key, send)

    async def _restore_managers(self, key: Key, wanted: Obj | None) -> None:
        def change(actual: Obj) -> Obj:
            if wanted is None or self._copies.state(key) is not CopyState.OURS:
                return actual
            entries = managers.entries(wanted)
            written[:] = entries
            if all(map(managers.is_pivots, entries)) or managers.identical(
                entries, managers.entries(actual)
            ):
                return actual
            return meta.with_metadata(actual, managedFields=entries)

        written: list[Obj] = []
        await self._cluster.edit(key, change)
        self._copies.quirks.managers[key] = managers.digest(written)

    async def _adopt(self, key: Key) -> None:
        def change(actual: Obj) -> Obj:
            missing = self._copies.missing_owners(key)
            return meta.with_metadata(actual, ownerReferences=[*meta.owners(actual), *missing])

        await self._cluster.edit(key, change)

    def _accept(
        self, key: Key, wanted: Obj, reply: Obj, *, status: bool, rest: bool = True
    ) -> None:
        """The target may add to what it was sent. It may not drop or change any of it."""
        self._inventory.put(reply)
        # What a standby has kept as data has no original.
        if key in self._copies.sources:
            share(reply, self._copies.original(key))
        quirks = self._copies.quirks
        quirks.immutable.discard(key)
        quirks.managers.pop(key, None)
        lost: dict[Check, list[Difference]] = {}
        for difference in self._copies.drift(key, wanted):
            if not (status if difference.path[0] == "status" else rest):
                continue
            check = self._copies.objection(key, wanted, difference)
            if check is None or self._copies.allows(check, key):
                quirks.accepted.setdefault(key, {})[difference.path] = difference
            else:
                lost.setdefault(check, []).append(difference)
        for check, found in lost.items():
            message = "the target changed or dropped some of its fields"
            raise StepDeclinedError(differs(self._copies, key, found, message, check))
        if not self._copies.owned.covers(reply):
            raise StepDeclinedError(
                checks.COPY_DIFFERS.on(
                    key,
                    "the target dropped its field managers, by which pivot knows its own copies",
                )
            )


async def copy_once(
    target: LiveCluster, copies: Copies, steps: Dag, walker: Walker
) -> list[Finding]:
    """For copies that are in use, and so are never replaced. Returns what failed."""
    failed = await walker.run(steps, Copier(target, copies).perform, persist=True)
    return failed + [
        checks.COPY_DIFFERS.on(key, "the target refuses to update it")
        for key in sorted(copies.quirks.immutable)
    ]


def differs(
    copies: Copies,
    key: Key,
    found: list[Difference],
    message: str,
    check: Check = checks.COPY_DIFFERS,
) -> Finding:
    listed = copies.rules.kind(key).secret_fields
    details = (masking.describe(each, listed) for each in found[:_MOST_DETAILS])
    return check.on(key, message, *details)
