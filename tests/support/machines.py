"""Judges, from a history, the systems whose kinds have no pause."""

from tests.support.commands import pivot
from tests.support.promises import violations


def states(events):
    """After each change: the event, and what both sides then hold, by (side, key)."""
    live = {}
    for event in events:
        if event.type == "DELETED":
            live.pop((event.side, event.key))
        else:
            live[event.side, event.key] = event.object
        if event.type != "EXISTING":
            yield event, live


def writes(events, side):
    return [event for event in events if event.side == side and event.type != "EXISTING"]


def assert_sets_stay_whole(events):
    """Were a controller running, no set would ever lack a Machine, nor a deployment a set."""
    members = {"MachineSet": "Machine", "MachineDeployment": "MachineSet"}
    judged = 0
    for event, live in states(events):
        assert "deletionTimestamp" not in event.object["metadata"], f"{event} is terminating"
        if event.type == "DELETED":
            assert not event.object["metadata"].get("finalizers"), event
        for (side, key), body in live.items():
            if key.kind not in members:
                continue
            selector = body["spec"]["selector"]["matchLabels"].items()
            found = sum(
                each["spec"].get("replicas", 1)
                for (where, other), each in live.items()
                if (where, *other[:3]) == (side, key.group, members[key.kind], key.namespace)
                and selector <= each["metadata"].get("labels", {}).items()
            )
            assert found == body["spec"]["replicas"], f"{key} on {side} has {found} at {event}"
            judged += 1
    assert judged, "no set was ever there"


def assert_owners_stay_live(events):
    """The garbage collector never has anything to do."""
    assert not [str(v) for v in violations(events) if v.rule == "owner is not live"]


def refusals(*flags):
    return pivot("move", *flags, "-o", "json").expect(3).findings()
