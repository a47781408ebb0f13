"""The journal and the Leases, in real ConfigMaps and Leases."""

import contextlib
import random
import uuid

import pytest

from pivot.api.events import Waiting
from pivot.cluster.leases import Leases
from pivot.cluster.live import open_cluster
from pivot.graph.fates import Fate
from pivot.kube import Access, connect
from pivot.objects.keys import Key
from pivot.state.journal import Journal, OutcomeError
from pivot.state.manifest import Entry
from pivot.state.records import Record, State
from pivot.state.run_store import RunStore

RUN = "0123456789"


@contextlib.asynccontextmanager
async def cluster_on(plane, namespace):
    plane.api.ensure_namespace(namespace)
    async with connect(Access(str(plane.kubeconfig))) as client:
        cluster = await open_cluster(client, namespace)
        try:
            yield cluster
        finally:
            # Another test's `rollback` would find the run, since it looks in every namespace.
            await RunStore(cluster).discard(RUN, record_too=True)


async def begun(cluster):
    record = Record(
        id=RUN,
        operation="move",
        source=cluster.identity,
        target=cluster.identity,
        request={},
    )
    journal = Journal([RunStore(cluster)], record)
    await journal.begin()
    return journal


async def taken_up(cluster):
    """The run as another process finds it."""
    store = RunStore(cluster)
    (record,) = await store.records()
    return Journal([store], record)


def entries(count):
    """With the random UIDs and digests that no compression shrinks."""
    chance = random.Random(1)

    def uid():
        return str(uuid.UUID(int=chance.getrandbits(128)))

    cluster = Key("cluster.x-k8s.io", "Cluster", "fleet", "cluster-0")
    for number in range(count):
        key = Key("metal3.io", "BareMetalHost", "fleet", f"host-{number}")
        digest, finalizers = chance.randbytes(16).hex(), ("baremetalhost.metal3.io",)
        fields = (uid(), str(number), digest, finalizers, (uid(),), (cluster,), key, uid())
        yield key, Entry(key, Fate.MOVE, *fields, True, False)


@pytest.mark.thorough
async def test_promise_5_the_journal_holds_100_000_objects(planes, namespace):
    verified = dict(entries(100_000))
    excused = [list(key) for key in verified]
    async with cluster_on(planes.source, namespace) as cluster:
        await (await begun(cluster)).commit(verified, excused=excused)

        other = await taken_up(cluster)
        assert len(other.record.manifest) > 10
        assert other.record.excused == excused
        assert await other.manifest() == verified

        await other.update(state=State.RELEASED)
        await other.finish(State.DONE)
        left = planes.source.api.list("v1", "ConfigMap", namespace)
        assert len({each["metadata"]["name"] for each in left} - {"pivot-history"}) == 1
        await RunStore(cluster).discard(other.record.id, record_too=True)


@pytest.mark.parametrize("winner", ["commit", "abort"])
async def test_promise_1_only_one_of_a_commit_and_an_abort_wins(planes, namespace, winner):
    async with cluster_on(planes.source, namespace) as cluster:
        one, other = await begun(cluster), await taken_up(cluster)
        decide = {"commit": lambda: one.commit(dict(entries(1))), "abort": other.abort}

        await decide.pop(winner)()
        with pytest.raises(OutcomeError):
            await decide.popitem()[1]()

        state = State.COMMITTED if winner == "commit" else State.ABORTED
        assert (
            one.record.state
            is other.record.state
            is (await taken_up(cluster)).record.state
            is state
        )


async def test_promise_4_a_second_commit_cannot_replace_the_manifest(planes, namespace):
    async with cluster_on(planes.source, namespace) as cluster:
        one, other = await begun(cluster), await taken_up(cluster)
        await one.commit(dict(entries(1)))

        with pytest.raises(OutcomeError):
            await other.commit(dict(entries(2)))

        assert len(await (await taken_up(cluster)).manifest()) == 1


async def test_a_dead_runs_leases_are_waited_for_together(planes, namespace):
    names, events = [f"fleet-{number}" for number in range(130)], []
    async with cluster_on(planes.source, namespace) as cluster:
        dead, successor = (
            Leases(cluster.client, namespace, name, 1, 1) for name in ("dead", "next")
        )
        await dead.take(await dead.await_free(names, events.append))

        await successor.take(await successor.await_free(names, events.append))

        assert events == [Waiting("up to 1 s for the Lease of dead to run out")]
        await dead.release()
        leases = planes.source.api.list("coordination.k8s.io/v1", "Lease", namespace)
        assert [lease["spec"]["holderIdentity"] for lease in leases] == ["next"] * len(names)
        await successor.release()
