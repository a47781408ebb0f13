"""What a history says about the machines behind the objects."""

from tests.controllers.judging import disturbances


def replacements(events):
    """Each object that neither side had before, and each Machine that a controller could tear down.

    pivot deletes Machines too, but only under a paused Cluster.
    """
    found, paused = set(disturbances(events)), {}
    for event in events:
        metadata = event.object["metadata"]
        if event.key.kind == "Cluster":
            paused[event.side] = event.type != "DELETED" and event.object["spec"].get("paused")
        elif event.key.kind == "Machine" and not paused.get(event.side):
            if event.type == "DELETED" or "deletionTimestamp" in metadata:
                found.add(f"{event.key} was deleted on the {event.side}, which was not paused")
            elif event.type == "ADDED":
                found.add(f"{event.key} was created on the {event.side}, which was not paused")
    return sorted(found)
