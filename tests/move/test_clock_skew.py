"""A Lease is judged by this machine's clock alone."""

import threading

from pivot.cluster.leases import lease_name
from pivot.sandbox.api import address
from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.parts import build
from pivot.sandbox.seeding import seed
from tests.support.standbys import Sites


def test_promise_1_a_holder_whose_clock_is_far_behind_keeps_its_lease(planes, namespace):
    seed(planes.source, metal3_fleet(namespace, 0, spares=1))
    api, state, ended = planes.source.api, f"{namespace}-state", threading.Event()
    api.ensure_namespace(state)
    lease = build("coordination.k8s.io/v1", "Lease", state, lease_name(namespace))
    spec = {"holderIdentity": "laptop", "leaseDurationSeconds": 15}
    api.create(lease | {"spec": spec | {"renewTime": "2020-01-01T00:00:00.000000Z"}})

    def renew():
        count = 0
        # Seldom enough that a run which did not watch the Lease would find a gap to take it in.
        while not ended.wait(3):
            count += 1
            api.patch(*address(lease), {"spec": {"renewTime": f"2020-01-01T00:00:00.{count:06}Z"}})

    thread = threading.Thread(target=renew)
    thread.start()
    try:
        refused = Sites(*planes, namespace).run("move", code=3)
    finally:
        ended.set()
        thread.join()

    assert "laptop" in refused.out + refused.err
    assert api.get(*address(lease))["spec"]["holderIdentity"] == "laptop"
