"""What a history says about the servers behind the objects."""

from collections import Counter

from tests.support.promises import HOLD

_AT_REST = ("provisioned", "available")


def disturbances(events):
    """Each host that changed state on either side, and each object that nobody had before."""
    before = {event.key: event.object for event in events if event.type == "EXISTING"}
    found = set()
    for event in events:
        if event.key not in before:
            found.add(f"{event.key} appeared on the {event.side}")
        elif event.key.kind == "BareMetalHost":
            # A copy has no state for a moment, while it is paused.
            state, was = _state(event.object), _state(before[event.key])
            if was not in _AT_REST or state not in (was, None):
                found.add(f"{event.key} became {state} on the {event.side}")
    return sorted(found)


def freeze(events, source, target):
    """The events after the first pause on the source, up to the last unpause on the target."""
    held, first, last = set(), None, None
    for index, event in enumerate(events):
        if HOLD in event.object["metadata"].get("annotations", {}):
            held.add((event.side, event.key))
            if first is None and event.side == source:
                first = index
        elif event.side == target and (target, event.key) in held:
            held.remove((target, event.key))
            last = index
    return events[first : last + 1]


def describe(events):
    counts = Counter((event.side, event.key.kind) for event in events)
    return "\n".join(
        f"  {side}: " + ", ".join(f"{n} {kind}" for (at, kind), n in counts.items() if at == side)
        for side in sorted({side for side, _ in counts})
    )


def _state(host):
    return host.get("status", {}).get("provisioning", {}).get("state")
