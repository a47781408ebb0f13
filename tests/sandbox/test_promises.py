"""Hand-made histories: one sound move, and one fault at a time put into it."""

import copy
import json

import pytest

from pivot.sandbox.fleet import SECRET_MARKER_BASE64, metal3_fleet
from tests.support import promises
from tests.support.dumps import Dump
from tests.support.history import Event, key_of
from tests.support.promises import HOLD, PAUSING, RETIRING, OwnPause, violations

CLUSTER, MACHINE = ("Cluster", "cluster-0"), ("Machine", "cluster-0-machine-0")
HOST, SPARE = ("BareMetalHost", "cluster-0-host-0"), ("BareMetalHost", "spare-0")
BMC, INVENTORY = ("Secret", "spare-0-bmc"), ("HardwareData", "spare-0")
CA, POOL = ("Secret", "cluster-0-ca"), ("IPPool", "cluster-0-pool")
ADDRESS = ("IPAddress", "cluster-0-127-1-0-10")


def fleet(side, ownership="consumer"):
    """By (kind, name), owners first, as one side would store it."""
    found = {}
    for body in metal3_fleet("fleet", machines=1, ownership=ownership):
        metadata = body["metadata"]
        metadata |= {"uid": f"{side}/{body['kind']}/{metadata['name']}", "generation": 1}
        metadata["resourceVersion"] = "1"
        for owner in metadata.get("ownerReferences", ()):
            owner["uid"] = f"{side}/{owner['kind']}/{owner['name']}"
        owners = metadata.get("ownerReferences", ())
        fields = {"k:" + json.dumps({"uid": owner["uid"]}): {} for owner in owners}
        owned = {"f:spec": {}, "f:metadata": {"f:ownerReferences": fields} if fields else {}}
        metadata["managedFields"] = [{"manager": "kubectl", "time": side, "fieldsV1": owned}]
        found[body["kind"], metadata["name"]] = body
    return found


class Script:
    def __init__(self, ownership="consumer"):
        self.objects = {side: fleet(side, ownership) for side in ("source", "target")}
        self.events = []
        names = list(self.objects["source"])
        self.pausable = [
            name for name in names if isinstance(self.rule(name), OwnPause) and name != CLUSTER
        ] + [CLUSTER]
        for name in names:
            self.emit("source", "EXISTING", name)
        self.steps = [
            *(("pause", name) for name in self.pausable),
            *(("create", name) for name in names),
            *(("restore", name) for name in names),
            *(("unpause", name) for name in self.pausable),
            *((verb, name) for name in reversed(names) for verb in ("mark", "delete")),
        ]

    def rule(self, name):
        return PAUSING.get(key_of(self.objects["source"][name])[:2])

    def emit(self, side, kind, name, **overrides):
        body = copy.deepcopy(self.objects[side][name] | overrides)
        self.events.append(Event(len(self.events), side, kind, body))

    def set_pause(self, side, name, paused):
        body, annotation = self.objects[side][name], self.rule(name).annotation
        annotations = body["metadata"].setdefault("annotations", {})
        for each in filter(None, (HOLD, annotation)):
            annotations.pop(each, None)
            annotations |= {each: ""} if paused else {}
        if not annotation:
            body["spec"]["paused"] = paused

    def play(self, verb, name):
        source, target = (self.objects[side][name] for side in ("source", "target"))
        match verb:
            case "pause" | "resume":
                self.set_pause("source", name, verb == "pause")
                self.emit("source", "MODIFIED", name)
            case "create" | "create unpaused":
                if name in self.pausable and verb == "create":
                    self.set_pause("target", name, True)
                self.emit("target", "ADDED", name, status={})
            case "restore":
                self.emit("target", "MODIFIED", name)
            case "unpause" | "unpause bare":
                self.set_pause("target", name, False)
                self.emit("target", "MODIFIED", name, **({"status": {}} if "bare" in verb else {}))
            case "mark":
                source["metadata"].setdefault("annotations", {})[RETIRING] = ""
                source["metadata"].pop("finalizers", None)
                self.emit("source", "MODIFIED", name)
            case "terminate":
                source["metadata"]["deletionTimestamp"] = "now"
                self.emit("source", "MODIFIED", name)
            case "edit":
                source["metadata"]["labels"]["late"] = "edit"
                self.emit("source", "MODIFIED", name)
            case "damage":
                target["spec"]["online"] = False
                self.emit("target", "MODIFIED", name)
            case "delete" | "prune":
                self.emit("source" if verb == "delete" else "target", "DELETED", name)
            case "keep source owner":
                target["metadata"]["ownerReferences"] = source["metadata"]["ownerReferences"]
            case _:
                del target["metadata"][verb.removeprefix("lose ")]

    def run(self, drop=(), add=(), before=None, **options):
        steps = [step for step in self.steps if step not in drop and step not in add]
        at = steps.index(before) if before else len(steps)
        for step in [*steps[:at], *add, *steps[at:]]:
            self.play(*step)
        return {(v.promise, v.rule, v.key[1::2]) for v in violations(self.events, **options)}


@pytest.mark.parametrize("ownership", ["owner", "consumer"])
def test_a_sound_move_breaks_nothing(ownership):
    assert Script(ownership).run() == set()


def never_copied(name):
    return {"drop": [("create", name), ("restore", name)]}


def early(*steps, before):
    return {"add": steps, "before": before}


FIRST_COPY, FIRST_RELEASE = ("create", CLUSTER), ("unpause", POOL)
FAULTS = [
    (1, "active on both sides", SPARE, {"drop": [("pause", SPARE)]}),
    (1, "active on both sides", MACHINE, early(("resume", CLUSTER), before=("mark", BMC))),
    (2, "created unpaused", POOL, early(("create unpaused", POOL), before=("create", POOL))),
    (2, "created before its Cluster", MACHINE, early(("create", MACHINE), before=FIRST_COPY)),
    (2, "unpaused without its status", HOST, early(("unpause bare", HOST), before=FIRST_RELEASE)),
    (2, "unpaused without its status", HOST, {"add": [("unpause bare", HOST)]}),
    (2, "unpaused without what it needs", SPARE, never_copied(BMC)),
    (2, "unpaused without what it needs", SPARE, never_copied(INVENTORY)),
    (2, "unpaused without what it needs", SPARE, {"add": [("prune", BMC)]}),
    (2, "unpaused without what it needs", CLUSTER, never_copied(CA)),
    (2, "unpaused before its objects had status", CLUSTER, {"drop": [("restore", MACHINE)]}),
    (2, "unpaused before its hosts", CLUSTER, {"add": [("unpause", HOST)]}),
    (
        2,
        "unpaused while terminating",
        HOST,
        early(("terminate", HOST), ("resume", HOST), before=("delete", HOST)),
    ),
    (
        2,
        "unpaused while terminating",
        MACHINE,
        early(("terminate", MACHINE), ("resume", CLUSTER), before=("delete", MACHINE)),
    ),
    (3, "deleted without its pause", HOST, early(("resume", HOST), before=("delete", HOST))),
    (3, "deleted without its pause", MACHINE, {"drop": [("pause", CLUSTER)]}),
    (3, "deleted without its pause", ADDRESS, {"add": [("prune", ADDRESS)]}),
    (3, "deleted without its pause", CA, {"add": [("prune", CA)]}),
    (3, "deleted before its members", CLUSTER, {"add": [("delete", ADDRESS)]}),
    (3, "owner is not live", BMC, early(("keep source owner", BMC), before=FIRST_COPY)),
    (3, "owner is not live", BMC, {"drop": [("delete", BMC)]}),
    (4, "deleted with an unequal copy", HOST, early(("damage", HOST), before=FIRST_RELEASE)),
    (4, "deleted with no copy", CA, never_copied(CA)),
    (4, "deleted with an unequal copy", HOST, early(("edit", HOST), before=("mark", HOST))),
    (4, "deleted with an unequal copy", MACHINE, {"drop": [("restore", MACHINE)]}),
    (4, "deleted with an unequal copy", BMC, early(("lose finalizers", BMC), before=FIRST_COPY)),
    (
        4,
        "deleted with an unequal copy",
        BMC,
        early(("lose ownerReferences", BMC), before=FIRST_COPY),
    ),
]


@pytest.mark.parametrize(("promise", "rule", "name", "fault"), FAULTS)
def test_each_rule_fires(promise, rule, name, fault):
    assert (promise, rule, name) in Script().run(**fault)


def test_shared_objects_and_other_providers_can_be_declared():
    fault = {"drop": [("mark", POOL), ("delete", POOL)], "add": [("resume", POOL)]}
    both = (1, "active on both sides", POOL)
    assert both in Script().run(**fault)
    assert both not in Script().run(**fault, shared=[POOL])
    extended = PAUSING | {("metal3.io", "HardwareData"): promises.annotated("example.com/paused")}
    assert (2, "created unpaused", INVENTORY) in Script().run(pausing=extended)


def dumped(side):
    return Dump({key_of(body): body for body in fleet(side).values()})


def test_equal_end_states_pass_and_unequal_ones_do_not():
    before, after = dumped("source"), dumped("target")
    promises.assert_arrived(before, after)
    promises.assert_unchanged(before, dumped("source"))
    promises.assert_empty(Dump())
    with pytest.raises(AssertionError, match="uid"):
        promises.assert_unchanged(before, after)
    with pytest.raises(AssertionError, match="spare-0: missing"):
        promises.assert_arrived(before, after.without(SPARE))
    with pytest.raises(AssertionError, match="left behind"):
        promises.assert_empty(before)


@pytest.mark.parametrize(
    ("name", "path", "value", "complaint"),
    [
        (BMC, "data.password", "eA==", "data.password"),
        (HOST, "status.poweredOn", False, "status.poweredOn"),
        (HOST, "metadata.annotations", {HOLD: ""}, HOLD),
        (HOST, "metadata.finalizers", [], "finalizers"),
        (BMC, "metadata.ownerReferences", [], "owners"),
        (HOST, "metadata.managedFields", [], "managers.kubectl"),
        (MACHINE, "metadata.generation", 2, "observedGeneration"),
        (BMC, "metadata.resourceVersion", "2", "credentialsVersion"),
    ],
)
def test_a_damaged_copy_is_named_without_its_content(name, path, value, complaint):
    after = dumped("target")
    section, field = path.split(".")
    after.one(*name)[section][field] = value
    with pytest.raises(AssertionError, match=complaint) as caught:
        promises.assert_arrived(dumped("source"), after)
    assert SECRET_MARKER_BASE64 not in str(caught.value)
