"""A trial of the commands that keep a standby, or make it the manager."""

from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.parts import build, owner
from pivot.sandbox.seeding import seed
from tests.faults import end_states
from tests.faults.trial import (
    BYSTANDER,
    CLUSTER,
    HOST,
    INFRA_MACHINE,
    MACHINE,
    SPARE,
    SPARE_DATA,
    SPARE_SECRET,
    Trial,
    small_fleet,
)
from tests.support.commands import between, pivot
from tests.support.promises import PAUSING

POOL = ("IPPool", "cluster-0-pool")
OLD_SETTINGS, NEW_SETTINGS = ("ConfigMap", "old-settings"), ("ConfigMap", "new-settings")
FIXED_SETTINGS = ("ConfigMap", "fixed-settings")
SPARE_PARTS = (SPARE, SPARE_DATA, SPARE_SECRET)
EVERYTHING = frozenset({CLUSTER, HOST, SPARE})

_NEED_NO_SOURCE = {"release", "--source-is-down", "--remove", "--in-place"}


def fleet_with_pool(namespace):
    """The small fleet, and a pool that no pause stops."""
    fleet = [body for body in small_fleet(namespace) if body["kind"] != BYSTANDER[0]]
    (pool,) = (body for body in metal3_fleet(namespace, 1, 1, 0) if body["kind"] == POOL[0])
    del pool["spec"]["clusterName"]
    return [*fleet, pool]


class StandbyTrial(Trial):
    def __init__(self, planes, namespace, flags=()):
        super().__init__(planes, namespace, flags, fleet_with_pool)
        self._kinds["ConfigMap"] = "v1"
        # Each state of the source that a standby may hold whole.
        self.versions = [self.before]
        # `end_state` does not judge the pages whose names begin with one of these.
        self.overlooked = ()

    def run(self, command, *flags, via=None):
        source, target = via or self.planes
        if command == "snapshot":
            sides = ["--kubeconfig", source.kubeconfig]
        elif _NEED_NO_SOURCE.intersection((command, *flags)):
            sides = ["--to-kubeconfig", target.kubeconfig]
        else:
            sides = between(source, target)
        if command in ("snapshot", "restore"):
            sides += ["--store", self.namespace]
        here = ["-n", self.namespace, "--state-namespace", self.state]
        return pivot(command, *sides, *here, *flags, "-o", "json")

    def add_settings(self, name, value, **fields):
        cluster = owner(self.before.one(*CLUSTER))
        body = build("v1", name[0], self.namespace, name[1], [cluster])
        seed(self.source, [body | {"data": {"value": value}} | fields])

    def drift(self):
        """Sync, then leave the next sync something to create, update, replace and prune."""
        self.add_settings(OLD_SETTINGS, "old")
        self.add_settings(FIXED_SETTINGS, "old", immutable=True)
        self.run("sync").expect(0)
        self.versions = [self.objects("source")]
        for name in (OLD_SETTINGS, FIXED_SETTINGS):
            self.source.api.delete(*self.address(name))
        self.add_settings(NEW_SETTINGS, "new")
        self.add_settings(FIXED_SETTINGS, "new", immutable=True)
        for name in (MACHINE, INFRA_MACHINE):
            self.change(self.source, name, {"metadata": {"labels": {"rack": "new"}}})
        status = {"status": {"lastUpdated": "2026-02-02T00:00:00Z"}}
        self.change(self.source, HOST, status, subresource="status")
        self.change(self.source, POOL, {"spec": {"prefix": 17}})
        self.versions.append(self.objects("source"))

    def running(self, side, events=None):
        """The Clusters and hosts that are not paused."""
        return {
            (key.kind, key.name)
            for key, body in self.objects(side, events).items()
            if key.kind in (CLUSTER[0], HOST[0]) and not PAUSING[key[:2]].holds(body)
        }

    def judge(self, *, vouched=False, but=(), **sides):
        """Checks the promises, and returns the history. A source that is `vouched` to be down
        still runs its fleet."""
        twice = [("active on both sides", kind) for kind in self._kinds] if vouched else []
        return self.assert_promises(but=[*twice, *but], **sides)

    def end_state(self, events):
        """Fails if the journal has anything unfinished or left over."""
        sides = {side: self.objects(side, events) for side in ("source", "target")}
        events = [event for event in events if not event.key.name.startswith(self.overlooked)]
        pages = {side: self.objects(side, events, self.state) for side in sides}
        return end_states.describe(sides, pages, self.namespace)

    def version_on_target(self, events):
        """Which state of the source the target's Cluster has, with all that belongs to it."""
        found = end_states.content(self.objects("target", events).without(*SPARE_PARTS))
        gaps = [
            end_states.differences(end_states.content(each.without(*SPARE_PARTS)), found)
            for each in self.versions
        ]
        assert [] in gaps, f"a half-written Cluster runs: it differs in {gaps}"
        return self.versions[gaps.index([])]
