"""Shorthand for tests of standbys."""

from dataclasses import dataclass

import pyrage

from pivot.sandbox.api import address
from tests.faults.trial import Tap
from tests.support.commands import between, pivot
from tests.support.dumps import dump

HOST_PAUSE = "baremetalhost.metal3.io/paused"

DOWN = ("--source-is-down", "--allow", "source-answers")


@dataclass
class Sites:
    source: object
    target: object
    namespace: str

    @property
    def both(self):
        return [*between(self.source, self.target), *self._here]

    @property
    def alone(self):
        """The flags of a command that has the target only."""
        return ["--to-kubeconfig", self.target.kubeconfig, *self._here]

    @property
    def swapped(self):
        return Sites(self.target, self.source, self.namespace)

    @property
    def _here(self):
        # One record serves a source's every namespace, so tests keep theirs apart.
        return ["-n", self.namespace, "--state-namespace", f"{self.namespace}-state", "-o", "json"]

    def sync(self, *flags, code=0):
        return pivot("sync", *self.both, *flags).expect(code)

    def lose_source(self, *flags, code=0):
        """The planes are shared, so the source answers all the same."""
        return pivot("failover", *DOWN, *self.alone, *flags).expect(code)

    def run(self, command, *flags, code=0):
        """With both clusters."""
        return pivot(command, *self.both, *flags).expect(code)

    def release(self, *flags, code=0):
        return pivot("release", *self.alone, *flags).expect(code)

    def snapshot(self, folder, *flags):
        """Takes one, and returns the flags that read it."""
        key = folder / "key.txt"
        if not key.exists():
            key.write_text(f"{pyrage.x25519.Identity.generate()}\n")
            (folder / "store").mkdir()
        public = pyrage.x25519.Identity.from_str(key.read_text().strip()).to_public()
        store = ["--store", folder / "store"]
        source = ["--kubeconfig", self.source.kubeconfig, *self._here]
        pivot("snapshot", *source, *store, "--recipient", public, *flags).expect(0)
        return [*store, "--identity", key]

    def on(self, plane):
        return dump(plane, self.namespace)

    def patch(self, plane, kind, name, patch, **options):
        return plane.api.patch(*address(self.on(plane).one(kind, name)), patch, **options)

    def empty(self, plane):
        """Lose the whole fleet there, as when its namespace is deleted by force."""
        doomed = self.on(plane).values()
        for body in doomed:
            bare = {"metadata": {"ownerReferences": None, "finalizers": None}}
            plane.api.patch(*address(body), bare)
        for body in doomed:
            plane.api.delete(*address(body))

    def stored(self, plane, kind="ConfigMap", prefix="pivot-standby-"):
        """What the state namespace has."""
        found = plane.api.list("v1", kind, f"{self.namespace}-state")
        return [each for each in found if each["metadata"]["name"].startswith(prefix)]

    def expire_leases(self):
        """Spare the next run its wait for a dead one."""
        given_up = {"spec": {"holderIdentity": ""}}
        for plane in (self.source, self.target):
            for lease in plane.api.list(
                "coordination.k8s.io/v1", "Lease", f"{self.namespace}-state"
            ):
                plane.api.patch(*address(lease), given_up)

    def stop_at(self, moment, command, *flags):
        """Run until that write has landed, and leave things as a kill at that instant would."""
        with Tap((self.source, self.target), (self.namespace, f"{self.namespace}-state")) as tap:
            tap.after(moment, tap.die)
            pivot(command, *Sites(*tap, self.namespace).both, "--concurrency", 1, *flags)
        self.expire_leases()

    def running(self, plane):
        """The names of the Clusters and hosts that are not paused."""
        objects = self.on(plane).values()
        return {
            body["metadata"]["name"]
            for body in objects
            if (body["kind"] == "Cluster" and not body["spec"].get("paused"))
            or (
                body["kind"] == "BareMetalHost"
                and HOST_PAUSE not in body["metadata"].get("annotations", {})
            )
        }


def as_text(flags):
    return [word for word in flags if word not in ("-o", "json")]


def names(references):
    return {each.get("object", each)["name"] for each in references}


def writes(history, side):
    return [event for event in history.events if event.side == side and event.type != "EXISTING"]
