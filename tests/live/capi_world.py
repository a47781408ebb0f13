"""Two management clusters with running controllers, and the workload cluster that one has built."""

import base64
import contextlib
import http.client
import ssl
import time

import orjson

from pivot.sandbox.api import wait_for
from pivot.sandbox.plane import start_planes
from tests.live import capi_fleet, capi_relays
from tests.live.capi_fleet import ADDON, CLUSTER, MACHINES, NAME, NAMESPACE
from tests.live.capi_managers import WORKLOAD_PORT, Managers
from tests.support import isolation
from tests.support.dumps import dump
from tests.support.planes import TEST_FLAGS, Pair
from tests.support.standbys import Sites

_ADDON = f"/api/v1/namespaces/default/configmaps/{ADDON}"
_QUIET_SECONDS = 5
_PATIENCE = 600


@contextlib.contextmanager
def built_world():
    if not isolation.is_isolated():
        raise RuntimeError("The controllers bind every interface, so they need isolation.")
    with contextlib.ExitStack() as stack:
        planes = stack.enter_context(
            start_planes(Pair._fields, shared_etcd=True, apiserver_flags=TEST_FLAGS)
        )
        sides = [stack.enter_context(contextlib.closing(Managers(plane))) for plane in planes]
        for side in sides:
            side.start()
        relay = capi_relays.Relay(WORKLOAD_PORT, sides[0].workload)
        world = World(*sides, stack.enter_context(contextlib.closing(relay)))
        world.build()
        yield world


class World:
    def __init__(self, managing, other, relay):
        self._managing, self._other, self._relay = managing, other, relay
        self.planes = Pair(managing.plane, other.plane)

    @property
    def sites(self):
        """From the cluster that manages the fleet now, to the other."""
        return Sites(self._managing.plane, self._other.plane, NAMESPACE)

    def build(self):
        api = self._managing.plane.api
        api.ensure_namespace(NAMESPACE)
        for body in (*capi_fleet.shared_objects(), capi_fleet.cluster()):
            api.create(body, fieldValidation="Strict")
        self._wait(lambda: _is_true(api.get(*CLUSTER), "Available"), "the Cluster to be available")
        authority = api.get("v1", "Secret", NAMESPACE, f"{NAME}-ca")["data"]["tls.crt"]
        self._authority = base64.b64decode(authority).decode()
        self._wait(lambda: self._ask(self._managing, _ADDON), "the add-on to be applied")
        self.settle()
        # A second application would bring it back.
        self._ask(self._managing, _ADDON, "DELETE")
        assert not self.has_addon()

    def machines(self):
        """The providerID of each Machine that has a Node."""
        return {
            each["metadata"]["name"]: each["spec"].get("providerID")
            for each in self._managing.plane.api.list(*MACHINES)
            if each.get("status", {}).get("nodeRef")
        }

    def has_addon(self):
        assert self._nodes(self._managing), "the workload cluster does not answer"
        return self._ask(self._managing, _ADDON) is not None

    def follow_handover(self):
        """Lets the workload cluster's port lead to the new side, once that has every Node.

        Switching earlier would look like lost Nodes, through no fault of pivot's.
        """
        old, new = self._managing, self._other
        names = {each["metadata"]["name"] for each in new.plane.api.list(*MACHINES)}
        self._wait(lambda: len(self._nodes(new)) >= len(names) > 0, "the new side's Nodes")
        assert not self.has_addon(), "the add-on was applied again"
        self._relay.lead_to(new.workload)
        self._managing, self._other = new, old
        old.forget_workload()
        self.settle()

    def add_worker(self):
        api = self._managing.plane.api
        (pool,) = api.get(*CLUSTER)["spec"]["topology"]["workers"]["machineDeployments"]
        path = "/spec/topology/workers/machineDeployments/0/replicas"
        api.patch(*CLUSTER, [{"op": "replace", "path": path, "value": pool["replicas"] + 1}])
        self.settle()

    def settle(self):
        """Waits until every Machine has its Node, and neither side has changed for a while."""
        last, since = None, 0.0

        def at_rest():
            nonlocal last, since
            versions = [
                {key: body["metadata"]["resourceVersion"] for key, body in objects.items()}
                for objects in (dump(plane, NAMESPACE) for plane in self.planes)
            ]
            if versions != last:
                last, since = versions, time.monotonic()
            topology = self._managing.plane.api.get(*CLUSTER)["spec"]["topology"]
            parts = (topology["controlPlane"], *topology["workers"]["machineDeployments"])
            is_whole = len(self.machines()) >= sum(part["replicas"] for part in parts)
            return is_whole and time.monotonic() - since >= _QUIET_SECONDS

        self._wait(at_rest, "the controllers to come to rest")

    def _wait(self, condition, what):
        def check():
            time.sleep(1)
            for side in (self._managing, self._other):
                side.assert_running()
            return condition()

        wait_for(check, what, _PATIENCE)

    def _nodes(self, side):
        return (self._ask(side, "/api/v1/nodes") or {}).get("items") or []

    def _ask(self, side, path, method="GET"):
        """The answer of that side's workload cluster, which wants no credentials, or None."""
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.load_verify_locations(cadata=self._authority)
        # It tells its clusters apart by the port in the Host header.
        connection = http.client.HTTPConnection("127.0.0.1", WORKLOAD_PORT)
        with contextlib.suppress(OSError), contextlib.closing(connection):
            connection.sock = capi_relays.connect(side.workload)
            connection.sock.settimeout(30)
            connection.sock = tls.wrap_socket(connection.sock, server_hostname="127.0.0.1")
            connection.request(method, path, headers={"Accept": "application/json"})
            response = connection.getresponse()
            return orjson.loads(response.read() or b"{}") if response.status == 200 else None
        return None


def _is_true(body, kind):
    found = body.get("status", {}).get("conditions", ())
    return any((each["type"], each["status"]) == (kind, "True") for each in found)
