"""One small move under a fault: its fleet, a tap on both API servers, and the judgement."""

import contextlib
import json
import threading
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from pivot.sandbox.api import address
from pivot.sandbox.fleet import SECRET_MARKER, SECRET_MARKER_BASE64, metal3_fleet
from pivot.sandbox.parts import build, owner
from pivot.sandbox.seeding import seed
from tests.support.commands import between, pivot
from tests.support.dumps import Dump, assert_arrived, assert_empty, assert_unchanged
from tests.support.history import History
from tests.support.journals import page_text
from tests.support.promises import violations
from tests.support.proxy import Answer, FaultProxy

CLUSTER = ("Cluster", "cluster-0")
INFRA_CLUSTER = ("Metal3Cluster", "cluster-0")
MACHINE = ("Machine", "cluster-0-machine-0")
INFRA_MACHINE = ("Metal3Machine", "cluster-0-machine-0")
HOST = ("BareMetalHost", "cluster-0-host-0")
HOST_SECRET = ("Secret", "cluster-0-host-0-bmc")
SPARE = ("BareMetalHost", "spare-0")
SPARE_DATA = ("HardwareData", "spare-0")
SPARE_SECRET = ("Secret", "spare-0-bmc")
BYSTANDER = ("ServiceAccount", "bystander")

LEASE = ("coordination.k8s.io/v1", "Lease")
_CARRIED = (
    *(CLUSTER, INFRA_CLUSTER, MACHINE, INFRA_MACHINE),
    *(HOST, HOST_SECRET, SPARE, SPARE_DATA, SPARE_SECRET),
)
# pivot gives up on this at once, where it would try a broken connection again for minutes.
_DEAD = Answer(401, "this process is dead", "Unauthorized")


def small_fleet(namespace):
    """Nine objects that go, two of which own each other, and a dependent that stays."""
    whole = {(o["kind"], o["metadata"]["name"]): o for o in metal3_fleet(namespace, 1, 1, 1)}
    fleet = {name: whole[name] for name in _CARRIED}
    fleet[CLUSTER]["spec"]["paused"] = False
    fleet[MACHINE]["metadata"]["ownerReferences"] = [
        owner(fleet[CLUSTER]),
        owner(fleet[INFRA_MACHINE]),
    ]
    return [
        *fleet.values(),
        build("v1", BYSTANDER[0], namespace, "bystander", [owner(fleet[CLUSTER])]),
    ]


class Write(NamedTuple):
    """A write, named so that it is the same one in every run."""

    phase: str  # start, then as the run's record says: open, paused, committed and so on
    side: str
    method: str
    resource: str  # a plural, "machines/status", or the journal's "record", "standby", ...
    name: str
    repeat: int

    def __str__(self):
        return " ".join(filter(None, map(str, self)))

    def matches(self, moment):
        return all(getattr(self, field) == value for field, value in moment.items())


STAGING = {"phase": "open", "side": "target", "method": "POST", "resource": "machines"}
COPYING = {"side": "target", "method": "POST", "resource": "machines"}
PAUSING = {"phase": "paused", "side": "source", "method": "PATCH", "resource": "baremetalhosts"}
PAUSED = {"phase": "paused", "side": "source", "method": "PATCH", "resource": "clusters"}
VERIFIED = {"side": "source", "method": "POST", "resource": "manifest"}
COMMIT = {"phase": "committed", "side": "source", "resource": "record"}
MIRRORED = {"phase": "committed", "side": "target", "resource": "record"}
UNPAUSING = {"phase": "committed", "side": "target", "resource": "baremetalhosts"}
RELEASED = {"phase": "released", "side": "target", "resource": "record"}
RETIRING = {"phase": "released", "side": "source", "method": "DELETE", "resource": "baremetalhosts"}


class Tap:
    """A proxy before each side. `request.write` is the Write, or None for any other request."""

    def __init__(self, planes, namespaces):
        self.writes = []
        self.rules = []
        self.dead = set()  # the sides that refuse everything
        self._namespaces = namespaces
        self._phase = "start"
        self._repeats = Counter()
        self._lock = threading.Lock()
        self._pending = []
        self.source, self.target = (
            FaultProxy(plane, lambda request, side=side: self._hook(side, request))
            for side, plane in zip(("source", "target"), planes, strict=True)
        )

    def __iter__(self):
        return iter((self.source, self.target))

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        try:
            self.source.close()
        finally:
            self.target.close()
        assert kind or not self._pending, f"never reached: {self._pending}"

    def before(self, moment, action):
        """Call `action()` once, ahead of the first such write. It returns the verdict."""
        self._once(moment, action, answered=False)

    def after(self, moment, action):
        """The same, once the write has landed and before pivot hears of it."""
        self._once(moment, action, answered=True)

    def die(self):
        """An action: pivot never hears of this write, and no later one lands."""
        self.dead |= {"source", "target"}
        return _DEAD

    def _once(self, moment, action, answered):
        def rule(request):
            if request.answered == answered and request.write and request.write.matches(moment):
                with self._lock:
                    if entry not in self._pending:
                        return None
                    self._pending.remove(entry)
                return action()
            return None

        entry = (moment, action, answered)
        self._pending.append(entry)
        self.rules.append(rule)

    def _hook(self, side, request):
        if not request.answered:
            if side in self.dead:
                return _DEAD
            request.side = side
            request.write = self._name(side, request) if _changes_something(request) else None
        verdicts = (rule(request) for rule in list(self.rules))
        return next((verdict for verdict in verdicts if verdict is not None), None)

    def _name(self, side, request):
        parts = request.path.split("/")
        rest = parts[3 if parts[1] == "api" else 4 :]
        place, rest = (rest[1], rest[2:]) if rest[0] == "namespaces" and rest[2:] else ("", rest)
        name = rest[1] if rest[1:] else request.body["metadata"]["name"]
        resource = "/".join([rest[0], *rest[2:]])
        with self._lock:
            if resource == "configmaps" and place == self._namespaces[1]:
                words = name.partition(".")[0].split("-")
                resource = (
                    {3: "record", 4: "manifest"}[len(words)] if words[1] == "run" else words[1]
                )
                name = ""
                if resource == "record" and request.method != "DELETE":
                    self._follow(side, json.loads(page_text(request.body)))
            elif resource == "secrets" and place == self._namespaces[1]:
                resource, name = "vault", ""
            name = name.replace(self._namespaces[1], "state").replace(self._namespaces[0], "fleet")
            identity = self._phase, side, request.method, resource, name
            self.writes.append(Write(*identity, self._repeats[identity]))
            self._repeats[identity] += 1
            return self.writes[-1]

    def _follow(self, side, record):
        """The source's record leads, but a takeover has none there."""
        if side == "source" or record["operation"] == "takeover":
            frozen = record["state"] == "open" and "paused" in record["times"]
            self._phase = "paused" if frozen else record["state"]


def _changes_something(request):
    """Reviews store nothing, and a run goes on whatever becomes of its Events."""
    review = request.path.startswith("/apis/authorization.k8s.io/")
    return request.is_write and not review and not request.path.endswith("/events")


class _History(History):
    """Reads what existed only once. Reading it for each judgement takes a third of a sweep."""

    def __init__(self, planes, namespaces):
        super().__init__(planes, namespaces)
        self._at_start = super()._existing()

    def start_again(self):
        end = self._revision()
        latest = {(e.side, e.key): e for e in (*self._at_start, *self._changes(end))}
        left = sorted((e for e in latest.values() if e.type != "DELETED"), key=lambda e: e.revision)
        self._start, self._at_start = end, [replace(e, type="EXISTING") for e in left]

    def _existing(self):
        return self._at_start


class Trial:
    """The small fleet in a new namespace, with a journal of its own and everything recorded."""

    def __init__(self, planes, namespace, flags=(), fleet=small_fleet):
        self.planes, self.namespace, self.state = planes, namespace, f"state-{namespace[::-1]}"
        self.source, self.target = planes
        self._flags = list(flags)
        self._kinds = {}
        self._history = _History(planes, [namespace, self.state])
        for body in seed(self.source, fleet(namespace)):
            self._kinds[body["kind"]] = body["apiVersion"]
        self.start_history()

    def start_history(self):
        """What has happened so far is no longer judged."""
        self._history.start_again()
        self.before = self.objects("source")

    def tap(self):
        return Tap(self.planes, (self.namespace, self.state))

    def flags(self, via=None):
        sides = between(*(via or self.planes), self.namespace)
        return [*sides, "--state-namespace", self.state, *self._flags]

    def run(self, command, *flags, via=None):
        return pivot(command, *self.flags(via), *flags, "-o", "json")

    def status(self, *sides):
        """The newest run, as the given kubeconfigs show it."""
        flags = zip(("--kubeconfig", "--to-kubeconfig"), sides or self.planes, strict=False)
        words = [word for flag, side in flags for word in (flag, side.kubeconfig)]
        found = pivot("status", *words, "--state-namespace", self.state, "-o", "json")
        return found.expect(0).json["runs"][0]

    def stop_at(self, moment, command="move", *flags):
        """Run until that write has landed, and leave things as a kill at that instant would."""
        with self.tap() as tap:
            tap.after(moment, tap.die)
            self.run(command, "--concurrency", 1, "--lease-duration", "1h", *flags, via=tap)
        self.expire_leases()

    def expire_leases(self):
        """Spare the next run its wait for a dead one."""
        for plane in self.planes:
            for lease in plane.api.list(*LEASE, self.state):
                given_up = {"spec": {"holderIdentity": ""}}
                plane.api.patch(*address(lease), given_up)

    def address(self, name):
        return self._kinds[name[0]], name[0], self.namespace, name[1]

    def change(self, plane, name, patch, **options):
        plane.api.patch(*self.address(name), patch, **options)

    def remove(self, plane, name):
        self.change(plane, name, {"metadata": {"finalizers": None}})
        plane.api.delete(*self.address(name))

    def observe_cluster(self, plane):
        """What the Cluster's controller does once it runs."""
        cluster = plane.api.get(*self.address(CLUSTER))
        for part in (cluster["status"], *cluster["status"]["conditions"]):
            part["observedGeneration"] = cluster["metadata"]["generation"]
        plane.api.put_status(cluster, fieldManager="manager")

    def record_page(self, plane):
        selector = "pivot.internal/journal=record"
        (page,) = plane.api.list("v1", "ConfigMap", self.state, labelSelector=selector)
        return page

    def objects(self, side, events=None, namespace=None):
        """What a namespace holds now: the fleet's, unless another is given."""
        found = Dump()
        for event in events or self._history.finish():
            if event.side == side and event.key.namespace == (namespace or self.namespace):
                found[event.key] = event.object
                if event.type == "DELETED":
                    del found[event.key]
        return found

    def names(self, side):
        return {(key.kind, key.name) for key in self.objects(side)} - {BYSTANDER}

    def is_paused(self, plane, name):
        body = plane.api.get(*self.address(name))
        pause = "baremetalhost.metal3.io/paused"
        return body["spec"].get("paused") or pause in body["metadata"].get("annotations", {})

    def history(self):
        """Of the fleet's namespace and the journal's."""
        return self._history.finish()

    def events(self):
        return [event for event in self._history.finish() if event.key.namespace == self.namespace]

    def assert_promises(self, *, but=(), **options):
        """`but` lists the (rule, kind) of breaches that the test's own writes made."""
        events = self._history.finish()
        for event in events:
            if event.key.namespace == self.state:
                text = json.dumps(event.object) + page_text(event.object)
                assert SECRET_MARKER not in text and SECRET_MARKER_BASE64 not in text, event
        fleet = [event for event in events if event.key.namespace == self.namespace]
        broken = [
            str(each)
            for each in violations(fleet, left=[BYSTANDER], **options)
            if (each.rule, each.key.kind) not in but
        ]
        assert not broken, "\n".join(broken)
        return events

    def assert_moved(self, expected=None, **options):
        events = self.assert_promises(**options)
        source = self.objects("source", events)
        expected = (expected or self.before).without(BYSTANDER)
        assert_arrived(expected, self.objects("target", events))
        assert_empty(source.without(BYSTANDER))
        assert "ownerReferences" not in source.one(*BYSTANDER)["metadata"]
        self._assert_closed(events, "done")

    def assert_rolled_back(self, expected=None, **options):
        events = self.assert_promises(**options)
        source, expected = self.objects("source", events), expected or self.before
        assert_unchanged(expected, source)
        for key, body in expected.items():
            assert _managers(body) == _managers(source[key]), f"the field managers of {key}"
        assert_empty(self.objects("target", events))
        self._assert_closed(events, "rolled-back")

    def _assert_closed(self, events, state):
        pages = {(e.side, e.key): e for e in events if e.key.namespace == self.state}
        states = {"source": [], "target": []}
        for page in (event for event in pages.values() if event.type != "DELETED"):
            role = page.object["metadata"].get("labels", {}).get("pivot.internal/journal")
            assert role != "manifest", "a manifest is left"
            if role == "record":
                states[page.side].append(json.loads(page_text(page.object))["state"])
        # A run that was stopped before its first record has none.
        allowed = [[state]] if state == "done" else [[state], []]
        assert states["source"] == states["target"] and states["source"] in allowed, states


def _managers(body):
    entries = body["metadata"].get("managedFields", ())
    return sorted(json.dumps(entry | {"time": None}, sort_keys=True) for entry in entries)


@contextlib.contextmanager
def ending(process):
    """A test that fails must not leave its process behind, least of all a stopped one."""
    try:
        yield process
    finally:
        process.kill()
        process.communicate()
