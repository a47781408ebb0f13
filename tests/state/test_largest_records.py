"""Records at the sizes past which `too-large` refuses."""

import secrets
import uuid
from dataclasses import replace

import trio

from pivot.cluster.live import open_cluster
from pivot.kube import Access, connect
from pivot.objects.identity import Identity
from pivot.objects.keys import Key
from pivot.plan import epochs
from pivot.plan.epochs import MOST_IN_A_NAMESPACE, MOST_IN_A_RECORD, Epoch
from pivot.plan.standby import Unit
from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.seeding import seed
from pivot.state.epochs import Transfer, record_epochs
from pivot.state.evidence import read_state
from pivot.state.records import MOVE, Record
from pivot.state.run_store import RunStore
from pivot.state.standby import Standby
from pivot.state.standby_store import Standbys
from tests.support.standbys import Sites


def hosts(count):
    """Named as by a serial number, which compresses badly."""
    names = (f"server-{secrets.token_hex(4)}" for _ in range(count))
    return [Key("metal3.io", "BareMetalHost", "fleet", name) for name in names]


def uid():
    return str(uuid.uuid4())


def test_the_largest_records_fit(planes, namespace):
    source, keys = Identity(uid(), "https://127.0.0.1:1"), hosts(MOST_IN_A_RECORD)
    unit = Unit(source=keys[0], source_uid="", epoch=1, spare=True, complete=True)
    units = {
        key: replace(unit, source=key, source_uid=uid(), members=secrets.token_hex(8))
        for key in keys
    }
    standby = replace(Standby.new(source), units=units)
    known = {
        key: Epoch(9, True, tuple(uid() for _ in range(6))) for key in hosts(MOST_IN_A_NAMESPACE)
    }
    transfers = [Transfer(key, uid(), key, uid(), 1).to_json() for key in keys]
    run = Record(
        id="0123456789",
        operation=MOVE,
        source=source,
        target=source,
        request={},
        transfers=transfers,
    )

    async def stored():
        async with connect(Access(str(planes.target.kubeconfig))) as client:
            cluster = await open_cluster(client, namespace)
            await Standbys(cluster).change(standby, lambda _: standby)
            await record_epochs(cluster, known)
            await RunStore(cluster).save(run.id, lambda _: run)
            return await read_state(cluster)

    planes.target.api.ensure_namespace(namespace)
    state = trio.run(stored)

    assert state.epochs == known
    assert state.standbys[0].units == units
    assert len(state.runs[0].transfers) == len(keys)


def test_a_fleet_past_the_limit_is_refused_before_the_first_write(planes, namespace, monkeypatch):
    monkeypatch.setattr(epochs, "MOST_IN_A_NAMESPACE", 1)
    seed(planes.source, metal3_fleet(namespace, 0, 0, 2))
    sites = Sites(*planes, namespace)

    for command in ("sync", "move"):
        assert sites.run(command, code=3).findings() == {("too-large", None)}

    assert not sites.on(planes.target)
