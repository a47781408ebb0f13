"""Leases keep two runs off the same objects: one for each namespace, in each cluster."""

import time
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import trio

from pivot import tasks
from pivot.api.events import Listener, Waiting
from pivot.api.failures import BusyError, LeaseLostError
from pivot.errors import PivotError
from pivot.kube import AlreadyExistsError, Client, ConflictError, KubeError, NotFoundError
from pivot.objects import meta, paths
from pivot.objects.keys import Obj
from pivot.objects.resources import LEASES, NAMESPACES

LEASE_SECONDS = 15

# A holder stops writing this far into its Lease, well before anyone else may take it.
_TRUSTED_SHARE = 2 / 3
_RENEWALS_PER_LEASE = 5
# A live holder renews all its Leases, so a few of them show it.
_MOST_WATCHED = 16
# Expiry is judged by watching, since clocks differ. None is taken to be this far off, though.
_GREATEST_SKEW = timedelta(minutes=10)


class LapsedError(Exception):
    """The Lease has not been renewed lately. It may still be ours, but no write may rely on it."""


def lease_name(namespace: str) -> str:
    return f"pivot.ns.{namespace}" if namespace else "pivot.cluster-scoped"


class Leases:
    """One run's Leases in one cluster. `client` must be one that no other request queues on."""

    def __init__(
        self, client: Client, state_namespace: str, holder: str, seconds: int, patience: float
    ) -> None:
        self._client = client
        self._namespace = state_namespace
        self._holder = holder
        self._seconds = seconds
        self._patience = patience
        self._held: dict[str, Obj] = {}
        # Both clocks, since the monotonic one stands still while a laptop sleeps.
        self._confirmed_at: dict[str, tuple[float, float]] = {}
        self._lost: str | None = None
        self.partners: list[Leases] = []

    def check(self) -> None:
        for leases in (self, *self.partners):
            if leases._lost:
                raise LeaseLostError(leases._lost, "Run `pivot status` to see where things stand.")
        now, trusted = _clocks(), self._seconds * _TRUSTED_SHARE
        for then in self._confirmed_at.values():
            if now[0] - then[0] > trusted or now[1] - then[1] > trusted:
                raise LapsedError

    async def confirmed(self) -> None:
        with trio.move_on_after(self._patience):
            while True:
                with suppress(LapsedError):
                    return self.check()
                await trio.sleep(0.1)
        raise PivotError(
            f"pivot could not renew its Lease on the {self._client.name}, and stopped writing.",
            "Check that the cluster answers.",
        )

    async def await_free(
        self, namespaces: Iterable[str], listener: Listener
    ) -> dict[str, Obj | None]:
        """The Leases that are not ours yet, once nobody holds them. Refuses if somebody does."""
        names = sorted({lease_name(each) for each in namespaces} - self._held.keys())
        first = dict(zip(names, await tasks.each(self._read, names), strict=True))
        held = {n: each for n, each in first.items() if each and not _plainly_free(each)}
        if not held:
            return first
        longest = max(held.values(), key=_duration)
        seconds = _duration(longest)
        listener(Waiting(f"up to {seconds} s for the Lease of {_holder(longest)} to run out"))
        # One wait for all of them, however many namespaces the dead run had.
        deadline, last = trio.current_time() + seconds, False
        while held and not last:
            await trio.sleep_until(min(trio.current_time() + min(0.5, seconds / 4), deadline))
            last = trio.current_time() >= deadline
            watched = list(held) if last else list(held)[:_MOST_WATCHED]
            for name, lease in zip(watched, await tasks.each(self._read, watched), strict=True):
                if lease is None:
                    first[name] = None
                    del held[name]
                elif meta.version(lease) != meta.version(held[name]):
                    raise self._busy(lease)
        return first

    async def take(self, free: dict[str, Obj | None]) -> None:
        # In a fixed order, so that of two runs that start together, one gets all.
        for name, abandoned in sorted(free.items()):
            started = _clocks()
            try:
                lease = await self._write(name, abandoned)
            except (AlreadyExistsError, ConflictError, NotFoundError) as error:
                found = await self._client.get(LEASES, self._namespace, name)
                if found is None and not isinstance(error, NotFoundError):
                    found = await self._write(name, None)
                if found is None or _holder(found) != self._holder:
                    raise self._busy(found) from None
                lease = found
            self._held[name], self._confirmed_at[name] = lease, started

    async def keep_renewing(self) -> None:
        while not self._lost:
            await trio.sleep(self._seconds / _RENEWALS_PER_LEASE)
            await tasks.each(self._renew, list(self._held))

    async def release(self) -> None:
        async def delete(name: str) -> None:
            with suppress(KubeError):
                # Read afresh: a renewal may have been cut off before its reply came.
                lease = await self._client.get(LEASES, self._namespace, name)
                if lease and _holder(lease) == self._holder:
                    await self._client.delete(
                        LEASES,
                        self._namespace,
                        name,
                        uid=meta.uid(lease),
                        resource_version=meta.version(lease),
                    )

        await tasks.each(delete, list(self._held))

    async def _read(self, name: str) -> Obj | None:
        return await self._client.get(LEASES, self._namespace, name)

    async def _renew(self, name: str) -> None:
        started = _clocks()
        # An error leaves the Lease to lapse, which stops the writes until a renewal succeeds.
        with suppress(KubeError):
            try:
                self._held[name] = await self._write(name, self._held[name])
            except (ConflictError, NotFoundError):
                found = await self._client.get(LEASES, self._namespace, name)
                if found and _holder(found) == self._holder:
                    self._held[name] = found
                else:
                    taker = f" to {_holder(found)}" if found else ""
                    self._lost = f"This run lost its Lease on the {self._client.name}{taker}."
            else:
                self._confirmed_at[name] = started

    async def _write(self, name: str, existing: Obj | None) -> Obj:
        spec = {
            "holderIdentity": self._holder,
            "leaseDurationSeconds": self._seconds,
            "renewTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
        }
        if existing:
            return await self._client.replace(LEASES, {**existing, "spec": spec})
        metadata = {"name": name, "namespace": self._namespace}
        lease = {
            "apiVersion": LEASES.api_version,
            "kind": "Lease",
            "metadata": metadata,
            "spec": spec,
        }
        try:
            return await self._client.create(LEASES, lease)
        except NotFoundError:
            namespace = {
                "apiVersion": "v1",
                "kind": "Namespace",
                "metadata": {"name": self._namespace},
            }
            with suppress(AlreadyExistsError):
                await self._client.create(NAMESPACES, namespace)
            return await self._client.create(LEASES, lease)

    def _busy(self, lease: Obj | None) -> BusyError:
        holder = f" ({_holder(lease)})" if lease else ""
        return BusyError(
            f"Another run{holder} is working on these objects on the {self._client.name}.",
            "Wait for it to end; `pivot status` shows how far it is.",
        )


def _holder(lease: Obj) -> str:
    return str(paths.get(lease, "spec.holderIdentity", ""))


def _clocks() -> tuple[float, float]:
    return time.monotonic(), time.time()


def _duration(lease: Obj) -> int:
    return int(paths.get(lease, "spec.leaseDurationSeconds", LEASE_SECONDS))


def _plainly_free(lease: Obj) -> bool:
    if not _holder(lease):
        return True
    renewed = paths.get(lease, "spec.renewTime")
    limit = _GREATEST_SKEW + timedelta(seconds=_duration(lease))
    return bool(renewed) and datetime.now(UTC) - datetime.fromisoformat(renewed) > limit
