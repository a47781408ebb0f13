"""Replays a history and names each broken promise. It shares no code with the mover.

1. One manager.  2. Born paused.  3. A delete sets nothing off.  4. Nothing is lost.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace

from tests.support.dumps import (
    NOT_COPIED,
    assert_arrived,
    assert_empty,
    assert_unchanged,
    differences,
    dump,
    without_remapped,
)
from tests.support.history import Key

__all__ = [
    "PAUSING",
    "THROUGH_CLUSTER",
    "OwnPause",
    "Violation",
    "annotated",
    "assert_arrived",
    "assert_empty",
    "assert_promises",
    "assert_unchanged",
    "dump",
    "violations",
]

HOLD = "pivot.internal/pause"
RETIRING = "clusterctl.cluster.x-k8s.io/delete-for-move"
CAPI_PAUSE, HOST_PAUSE = "cluster.x-k8s.io/paused", "baremetalhost.metal3.io/paused"
CLUSTER = ("cluster.x-k8s.io", "Cluster")
_INFRA = "infrastructure.cluster.x-k8s.io"
# CAPM3 stamps these kinds at each reconcile, and works these conditions out again under a pause.
_HEARTBEATS = ("Metal3Cluster", "Metal3Machine", "Metal3DataTemplate")
_PAUSE_ECHOES = {
    "Cluster": ("TopologyReconciled",),
    "Metal3Cluster": ("Ready",),
    "Metal3Machine": ("Ready", "AssociateBareMetalHost", "AssociateBMH"),
}
_CAPM3_PAUSE = "metal3.io/capm3"
_DETACHED = "baremetalhost.metal3.io/detached"
_DETACHED_BY_PIVOT = "pivot.internal/detach-v1"
_SECRET_PURPOSES = ("kubeconfig", "ca", "etcd", "proxy", "sa", "apiserver-etcd-client")


@dataclass(frozen=True)
class OwnPause:
    """A kind that pauses itself, by an annotation or by `spec.paused`."""

    annotation: str | None = None
    needs: Callable = lambda key, body: ()  # the Keys that must be in place while it is active
    before_cluster: bool = False  # it must be released before its Cluster is

    def holds(self, body):
        if self.annotation:
            return self.annotation in _annotations(body)
        return body.get("spec", {}).get("paused") is True


def annotated(annotation=CAPI_PAUSE):
    return OwnPause(annotation)


def _host_needs(key, host):
    secret = host.get("spec", {}).get("bmc", {}).get("credentialsName")
    return [Key("", "Secret", key.namespace, secret), key._replace(kind="HardwareData")]


THROUGH_CLUSTER = "through its Cluster"

# By (group, kind). Any other kind is inert. Extend it with `pausing=PAUSING | {...}`.
PAUSING = {
    CLUSTER: OwnPause(),
    ("metal3.io", "BareMetalHost"): OwnPause(HOST_PAUSE, _host_needs, before_cluster=True),
    ("cluster.x-k8s.io", "ClusterClass"): annotated(),
    ("addons.cluster.x-k8s.io", "ClusterResourceSet"): annotated(),
    ("ipam.metal3.io", "IPPool"): annotated(),
    (_INFRA, "Metal3DataTemplate"): annotated(),
    (_INFRA, "Metal3MachineTemplate"): annotated(),
} | {
    (group, kind): THROUGH_CLUSTER
    for group, kinds in {
        "cluster.x-k8s.io": "Machine MachineSet MachineDeployment MachinePool MachineHealthCheck",
        "bootstrap.cluster.x-k8s.io": "KubeadmConfig",
        "controlplane.cluster.x-k8s.io": "KubeadmControlPlane",
        "ipam.cluster.x-k8s.io": "IPAddressClaim IPAddress",
        "ipam.metal3.io": "IPClaim IPAddress",
        _INFRA: "Metal3Cluster Metal3Machine Metal3DataClaim Metal3Data",
    }.items()
    for kind in kinds.split()
}


@dataclass(frozen=True)
class Violation:
    promise: int
    rule: str
    side: str
    key: Key
    revision: int
    detail: str = ""

    def __str__(self):
        where = f"{self.key} on {self.side} at {self.revision}"
        return f"promise {self.promise}, {self.rule}: {where} {self.detail}".strip()


def violations(
    events, *, source="source", target="target", pausing=PAUSING, shared=(), left=(), probed=False
):
    """The first breach of each rule by each object.

    `shared` objects may be active on both sides, and `left` ones need not be copied before
    their Cluster is unpaused. Each is given as (kind, name). `probed` is for a move with
    --wait-healthy, which leaves one field of each host for the target's operator to fill in.
    """
    replay = _Replay(source, target, pausing, set(shared), set(left))
    for event in events:
        replay.step(_without_probe(event) if probed else event)
    return list(replay.found.values())


def assert_promises(events, **options):
    assert events, "an empty history proves nothing"
    if found := violations(events, **options):
        raise AssertionError("\n  ".join([f"{len(found)} broken:", *map(str, found[:30])]))


class _Replay:
    def __init__(self, source, target, pausing, shared, left):
        self.found = {}
        self.source, self.target = source, target
        self.pausing, self.shared, self.left = pausing, shared, left
        self.live = {source: {}, target: {}}
        self.uids = {source: set(), target: set()}
        self.dependents = defaultdict(set)  # by (side, owner UID)
        self.originals = {}  # each source object's last state before it was marked for deletion
        self.user_paused = {}
        self.taken_over = set()  # the copies that have been unpaused and not paused again for good
        self.copies = defaultdict(list)  # each copy's last paused state, and all later ones
        self.revision = 0

    def step(self, event):
        side, key, body = event.side, event.key, event.object
        if side not in self.live:
            raise ValueError(f"{side!r} is neither the source nor the target")
        self.revision = event.revision
        previous = self.live[side].get(key)
        if event.type == "DELETED":
            self._check_removal(side, key, body, previous)
            self._forget(side, key, body)
            return
        self._remember(side, key, body, previous)
        if event.type == "EXISTING":
            self.uids[side] |= _owner_uids(body)  # owners may lie outside the recording
            return
        if _owner_uids(body) - self.uids[side]:
            self._flag(3, "owner is not live", side, key)
        if _terminating(body):
            self._check_removal(side, key, body, previous)
        rule = self.pausing.get(key[:2])
        if side == self.target and previous is None:
            self._check_birth(key, body, rule)
        affected = [key]
        if isinstance(rule, OwnPause) and not rule.holds(body):
            if previous is None or rule.holds(previous):
                affected += self._members(side, key)
                self._check_release(side, key, body, rule, affected)
            elif side == self.target and previous.get("status") and not body.get("status"):
                self._flag(2, "unpaused without its status", side, key)
        for each in affected:
            both = all(self._active(where, each) for where in self.live)
            if both and (each.kind, each.name) not in self.shared:
                self._flag(1, "active on both sides", side, each)

    def _check_birth(self, key, body, rule):
        if isinstance(rule, OwnPause) and not rule.holds(body):
            self._flag(2, "created unpaused", self.target, key)
        if rule == THROUGH_CLUSTER:
            cluster = self._cluster_of(self.target, key) or self._cluster_of(self.source, key)
            if cluster and cluster not in self.live[self.target]:
                self._flag(2, "created before its Cluster", self.target, key)

    def _check_release(self, side, key, body, rule, affected):
        for each in affected:
            if _terminating(self.live[side][each]):
                self._flag(2, "unpaused while terminating", side, each)
        if side != self.target or key not in self.originals or key in self.taken_over:
            return
        self.taken_over.add(key)
        original, copies = self.originals[key], self.live[side]
        if missing := _status_gaps(original, body):
            self._flag(2, "unpaused without its status", side, key, missing)
        needed = [each for each in rule.needs(key, original) if each in self.originals]
        if key[:2] == CLUSTER:
            needed += [each for each in self.originals if key in self._above(self.originals, each)]
        for each in needed:
            if (each.kind, each.name) in self.left:
                continue
            its = self.pausing.get(each[:2])
            # One that was released earlier had its status checked then, and may have moved on.
            released = isinstance(its, OwnPause) and (
                each in self.taken_over or self._active(side, each)
            )
            if each not in copies:
                self._flag(2, "unpaused without what it needs", side, key, each)
            elif not released and _status_gaps(self.originals[each], copies[each]):
                self._flag(2, "unpaused before its objects had status", side, key, each)
            elif isinstance(its, OwnPause) and its.before_cluster and not released:
                held = HOLD in _annotations(copies[each]) or not self.user_paused.get(each, True)
                if held:
                    self._flag(2, "unpaused before its hosts", side, key, each)

    def _check_removal(self, side, key, body, previous):
        rule, live = self.pausing.get(key[:2]), self.live[side]
        if isinstance(rule, OwnPause):
            exposed = not rule.holds(body)
        elif rule == THROUGH_CLUSTER:
            cluster = self._cluster_of(side, key)
            exposed = cluster and (cluster not in live or self._active(side, cluster))
        else:
            exposed = any(self._active(side, each) for each in self._above(live, key))
        if exposed:
            self._flag(3, "deleted without its pause", side, key)
        if members := self._members(side, key):
            self._flag(3, "deleted before its members", side, key, members[0])
        if side == self.source and not (previous and _terminating(previous) and self._kept(key)):
            self._check_copy(key, body)

    def _kept(self, key):
        return key in self.live[self.target]

    def _check_copy(self, key, body):
        if not self._kept(key) or _terminating(self.live[self.target][key]):
            self._flag(4, "deleted with no copy", self.source, key)
            return
        # Retiring strips finalizers and owners, so those are judged as they were before it.
        original = self.originals.get(key, body)
        owners = {each for each in _owner_keys(key, original) if self._kept(each)}
        finalizers = set(original["metadata"].get("finalizers", ()))
        content = self._content(key, body)

        def gaps(copy):
            found = differences(content, self._content(key, copy))
            if not finalizers <= set(copy["metadata"].get("finalizers", ())):
                found.append("finalizers")
            if not owners <= set(_owner_keys(key, copy)):
                found.append("owners")
            return found

        # The target's controllers may have changed the copy since it was verified.
        if all(gaps(copy) for copy in reversed(self.copies[key])):
            detail = gaps(self.copies[key][-1])
            self._flag(4, "deleted with an unequal copy", self.source, key, detail)

    def _content(self, key, body):
        rule = self.pausing.get(key[:2])
        ignored = {RETIRING, *NOT_COPIED, getattr(rule, "annotation", None)}
        if _DETACHED_BY_PIVOT in _annotations(body):
            ignored.add(_DETACHED)
        content = {field: value for field, value in body.items() if field != "metadata"}
        if isinstance(rule, OwnPause) and not rule.annotation:
            content["spec"] = body.get("spec", {}) | {"paused": None}
        for field in ("labels", "annotations"):
            content[field] = {
                name: value
                for name, value in body["metadata"].get(field, {}).items()
                if name not in ignored and not name.startswith("pivot.internal/")
            }
        return content | {"status": _status(body)}

    def _remember(self, side, key, body, previous):
        for uid in _owner_uids(previous) if previous else ():
            self.dependents[side, uid].discard(key)
        for uid in _owner_uids(body):
            self.dependents[side, uid].add(key)
        self.live[side][key] = body
        self.uids[side].add(body["metadata"]["uid"])
        rule = self.pausing.get(key[:2])
        if side == self.target:
            # CAPM3 pauses a released host for the moment until its Cluster is unpaused too.
            passing = _annotations(body).get(HOST_PAUSE) == _CAPM3_PAUSE
            paused = isinstance(rule, OwnPause) and rule.holds(body)
            if previous is None or (paused and not passing):
                self.taken_over.discard(key)
            related = (key, *self._above(self.live[side], key))
            if not any(k in self.taken_over or self._active(side, k) for k in related):
                self.copies[key].clear()
            self.copies[key].append(body)
        elif key not in self.originals or not (
            RETIRING in _annotations(body) or _terminating(body)
        ):
            self.originals[key] = body
            if isinstance(rule, OwnPause) and HOLD not in _annotations(body):
                self.user_paused[key] = rule.holds(body)

    def _forget(self, side, key, body):
        self.live[side].pop(key, None)
        self.uids[side].discard(body["metadata"]["uid"])
        for uid in _owner_uids(body):
            self.dependents[side, uid].discard(key)
        for dependent in self.dependents.pop((side, body["metadata"]["uid"]), ()):
            self._flag(3, "owner is not live", side, dependent, key)
        if side == self.target:
            self.copies.pop(key, None)
            self.taken_over.discard(key)
            for user in self.live[side]:
                rule = self.pausing.get(user[:2])
                active = isinstance(rule, OwnPause) and self._active(side, user)
                if active and key in rule.needs(user, self.live[side][user]):
                    self._flag(2, "unpaused without what it needs", side, user, key)

    def _active(self, side, key):
        rule, body = self.pausing.get(key[:2]), self.live[side].get(key)
        if body is None or rule is None:
            return False
        if rule == THROUGH_CLUSTER:
            cluster = self._cluster_of(side, key)
            return bool(cluster) and self._active(side, cluster)
        # Its operator does nothing with such a host but make Ironic forget it.
        return not rule.holds(body) and not (
            _DETACHED in _annotations(body) and _is_suspended(body)
        )

    def _members(self, side, cluster):
        if cluster[:2] != CLUSTER:
            return []
        return [
            key
            for key in self.live[side]
            if self.pausing.get(key[:2]) == THROUGH_CLUSTER
            and self._cluster_of(side, key) == cluster
        ]

    def _cluster_of(self, side, key):
        live = self.live[side]
        if key in live and (named := _named_cluster(key, live[key])):
            return named
        return next((each for each in self._above(live, key) if each[:2] == CLUSTER), None)

    def _above(self, objects, start):
        """Whatever an object serves: its owners, consumer and Cluster, and theirs in turn."""
        found, queue = {}, [start]
        for key in queue:
            if (body := objects.get(key)) is None:
                continue
            parents = _owner_keys(key, body)
            if (consumer := body.get("spec", {}).get("consumerRef")) and "kind" in consumer:
                parents.append(_referenced(key, consumer))
            if key[:2] in self.pausing and (named := _named_cluster(key, body)):
                parents.append(named)
            if key[:2] == ("", "Secret"):
                parents += [
                    Key(*CLUSTER, key.namespace, key.name.removesuffix(f"-{purpose}"))
                    for purpose in _SECRET_PURPOSES
                    if key.name.endswith(f"-{purpose}")
                ]
            queue += [parent for parent in parents if parent not in found]
            found |= dict.fromkeys(parents)
        return [key for key in found if key != start]

    def _flag(self, promise, rule, side, key, detail=""):
        violation = Violation(promise, rule, side, key, self.revision, f"({detail})" * bool(detail))
        self.found.setdefault((rule, side, key), violation)


def _annotations(body):
    return body["metadata"].get("annotations", {})


def _terminating(body):
    return "deletionTimestamp" in body["metadata"]


def _owner_uids(body):
    return {owner["uid"] for owner in body["metadata"].get("ownerReferences", ())}


def _referenced(key, reference):
    group = reference.get("apiVersion", "").rpartition("/")[0]
    namespace = reference.get("namespace", key.namespace)
    return Key(group, reference["kind"], namespace, reference["name"])


def _owner_keys(key, body):
    return [_referenced(key, owner) for owner in body["metadata"].get("ownerReferences", ())]


def _named_cluster(key, body):
    label = body["metadata"].get("labels", {}).get("cluster.x-k8s.io/cluster-name")
    name = body.get("spec", {}).get("clusterName") or label
    return Key(*CLUSTER, key.namespace, name) if name and key[:2] != CLUSTER else None


def _status(body):
    """Without what the real controllers were seen to write to paused objects."""
    status = _without_generations(without_remapped(body)["status"])
    if body["kind"] in _HEARTBEATS and "lastUpdated" in status:
        status["lastUpdated"] = "set"
    echoes = ("Paused", *_PAUSE_ECHOES.get(body["kind"], ()))
    for parent in (status, status.get("deprecated", {}).get("v1beta1", {})):
        if conditions := parent.pop("conditions", None):
            kept = {each["type"]: each for each in conditions if each["type"] not in echoes}
            parent |= {"conditions": kept} if kept else {}
    return status


def _without_generations(value):
    """A copy has no observedGeneration where its original's was behind."""
    if isinstance(value, list):
        return [_without_generations(item) for item in value]
    if isinstance(value, dict):
        return {k: _without_generations(v) for k, v in value.items() if k != "observedGeneration"}
    return value


def _without_probe(event):
    status = event.object.get("status", {})
    if event.key.kind == "Cluster" and "conditions" in status:
        kept = [each for each in status["conditions"] if each["type"] != "RemoteConnectionProbe"]
        return replace(event, object=event.object | {"status": status | {"conditions": kept}})
    if "goodCredentials" not in status:
        return event
    good = {k: v for k, v in status["goodCredentials"].items() if k != "credentialsVersion"}
    return replace(event, object=event.object | {"status": status | {"goodCredentials": good}})


def _status_gaps(original, copy):
    return differences(_status(original), _status(copy), "status")


def _is_suspended(host):
    """pivot has taken its pause off, and still has the mark by which to put it back."""
    return HOLD in _annotations(host) and not _terminating(host)
