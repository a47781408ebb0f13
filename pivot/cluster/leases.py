"""A run's Leases in one cluster, one for each namespace. It refuses if another run has one."""

from collections.abc import Iterable
from contextlib import suppress

import trio

from pivot import tasks
from pivot.api.events import Listener, Waiting
from pivot.api.failures import BusyError, LeaseLostError
from pivot.cluster.lease_record import Clocks, Lease, LeaseClient, trusted_for
from pivot.errors import PivotError
from pivot.kube import AlreadyExistsError, Client, ConflictError, KubeError, NotFoundError

_RENEWALS_PER_LEASE = 5
# A live holder renews all its Leases, so a few of them show it.
_MOST_WATCHED = 16


class LapsedError(Exception):
    """The Lease has not been renewed lately. It may still be ours, but no write may rely on it."""


def lease_name(namespace: str) -> str:
    return f"pivot.ns.{namespace}" if namespace else "pivot.cluster-scoped"


class Leases:
    """`client` must be one that no other request queues on."""

    def __init__(
        self, client: Client, state_namespace: str, holder: str, seconds: int, patience: float
    ) -> None:
        self._cluster = client.name
        self._leases = LeaseClient(client, state_namespace)
        self._holder = holder
        self._seconds = seconds
        self._patience = patience
        self._held: dict[str, Lease] = {}
        self._renewed: dict[str, Clocks] = {}
        self._lost: str | None = None
        # The same run's Leases in its other cluster. To lose one of those stops every write too.
        self.partners: list[Leases] = []

    def check(self) -> None:
        for leases in (self, *self.partners):
            if leases._lost:
                raise LeaseLostError(leases._lost, "Run `pivot status` to see where things stand.")
        now = Clocks.now()
        for renewed in self._renewed.values():
            if not trusted_for(renewed, self._seconds, now):
                raise LapsedError

    async def confirmed(self) -> None:
        with trio.move_on_after(self._patience):
            while True:
                with suppress(LapsedError):
                    return self.check()
                await trio.sleep(0.1)
        raise PivotError(
            f"pivot could not renew its Lease on the {self._cluster}, so it has stopped writing.",
            f"Check that the {self._cluster} answers.",
        )

    async def await_free(
        self, namespaces: Iterable[str], listener: Listener
    ) -> dict[str, Lease | None]:
        """The Leases that are not ours yet, once nobody holds them. Refuses if somebody does."""
        names = sorted({lease_name(each) for each in namespaces} - self._held.keys())
        first = dict(zip(names, await tasks.each(self._leases.read, names), strict=True))
        held = {n: each for n, each in first.items() if each and each.holder}
        if not held:
            return first
        longest = max(held.values(), key=lambda lease: lease.seconds)
        seconds = longest.seconds
        listener(Waiting(f"up to {seconds} s for the Lease of {longest.holder} to run out"))
        # One wait for all of them, however many namespaces the dead run had.
        deadline, last = trio.current_time() + seconds, False
        while held and not last:
            await trio.sleep_until(min(trio.current_time() + min(0.5, seconds / 4), deadline))
            last = trio.current_time() >= deadline
            watched = list(held) if last else list(held)[:_MOST_WATCHED]
            for name, lease in zip(
                watched, await tasks.each(self._leases.read, watched), strict=True
            ):
                if lease is None:
                    first[name] = None
                    del held[name]
                elif lease.version != held[name].version:
                    raise self._busy(lease)
        return first

    async def take(self, free: dict[str, Lease | None]) -> None:
        # In a fixed order, so that of two runs that start together, one gets all.
        for name, abandoned in sorted(free.items()):
            started = Clocks.now()
            try:
                lease = await self._write(name, abandoned)
            except (AlreadyExistsError, ConflictError, NotFoundError) as error:
                found = await self._leases.read(name)
                if found is None and not isinstance(error, NotFoundError):
                    found = await self._write(name, None)
                if found is None or found.holder != self._holder:
                    raise self._busy(found) from None
                lease = found
            self._held[name], self._renewed[name] = lease, started

    async def keep_renewing(self) -> None:
        while not self._lost:
            await trio.sleep(self._seconds / _RENEWALS_PER_LEASE)
            await tasks.each(self._renew, list(self._held))

    async def release(self) -> None:
        async def delete(name: str) -> None:
            with suppress(KubeError):
                # Read afresh: a renewal may have been cut off before its reply came.
                lease = await self._leases.read(name)
                if lease and lease.holder == self._holder:
                    await self._leases.delete(name, lease)

        await tasks.each(delete, list(self._held))

    async def _renew(self, name: str) -> None:
        started = Clocks.now()
        # An error leaves the Lease to lapse, which stops the writes until a renewal succeeds.
        with suppress(KubeError):
            try:
                self._held[name] = await self._write(name, self._held[name])
            except (ConflictError, NotFoundError):
                found = await self._leases.read(name)
                if found and found.holder == self._holder:
                    self._held[name] = found
                else:
                    taker = f" to {found.holder}" if found else ""
                    self._lost = (
                        f"This run lost its Lease on the {self._cluster}{taker}, "
                        "so it has stopped writing."
                    )
            else:
                self._renewed[name] = started

    async def _write(self, name: str, existing: Lease | None) -> Lease:
        return await self._leases.write(name, existing, self._holder, self._seconds)

    def _busy(self, lease: Lease | None) -> BusyError:
        holder = f" ({lease.holder})" if lease else ""
        return BusyError(
            f"Another run{holder} is working on these objects on the {self._cluster}.",
            "Wait for it to end, then run the command again. `pivot status` shows how far it is.",
        )
