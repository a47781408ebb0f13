"""Promises 1 to 4 and 8 over the history of three clusters. It shares no code with pivot."""

import base64
import gzip
import json
from collections import Counter

from pivot.sandbox.fleet import SECRET_MARKER, SECRET_MARKER_BASE64
from tests.faults.sequence_fleet import BIRTH, SPARE, UNIT_OF, parts_of
from tests.faults.sequence_state import PAUSABLE, SIDES, annotations, is_paused
from tests.support.journals import page_text

_THROUGH_CLUSTER = ("Metal3Cluster", "Machine", "Metal3Machine")
_ANCHORS = [name for name in UNIT_OF if name[0] in PAUSABLE]
_ALLOW_A_MANAGER = ("handed-over", "two-managers", "source-rebuilt", "unfinished-run")
_ALLOW_A_LOSS = ("source-rebuilt", "only-copy")


class Promises:
    def __init__(self, state):
        self._state = state
        # The managers beyond the first that the user has made possible, for each Cluster and host.
        self._extra = Counter()
        self._last_manager = {}
        # By birth and name: whether it was created with a status.
        self._born = {}
        # What the user has deleted on its manager, and what the user has left with fewer copies.
        self._given_up, self._thinned = set(), set()
        # What the user has let another fleet of the same names replace.
        self._outvoted = set()

    def user_did(self, verb, events):
        state, before = self._state, self._state.copy()
        for event in events:
            state.apply(event)
            name, body = (event.key.kind, event.key.name), event.object
            if name not in UNIT_OF:
                continue
            if event.type == "DELETED":
                self._thinned.add((name, _treasure(body)))
                if verb == "delete" and self._manages(before, event.side, UNIT_OF[name]):
                    self._given_up.add(name)
            elif verb == "rebuild":
                self._born[annotations(body)[BIRTH], name] = bool(body.get("status"))
                self._last_manager[name] = event.side
        if verb == "rebuild":
            self._extra.update(_ANCHORS)
        self._settle()

    def pivot_did(self, command, events):
        """What it broke, in order."""
        if command.vouches or command.allows(*_ALLOW_A_MANAGER):
            self._extra.update(name for name in _ANCHORS if UNIT_OF[name] in command.units)
        if events and command.name == "fence" and command.allows("two-managers"):
            for unit in command.units:
                objects = self._state.objects(command.source, unit)
                self._outvoted |= {(name, _treasure(body)) for name, body in objects.items()}
        broken = []
        for event in events:
            old = self._state.fleet[event.side].get((event.key.kind, event.key.name))
            self._state.apply(event)
            in_fleet = event.key.namespace == self._state.namespace
            found = self._check(command, event, old) if in_fleet else _leaks(event.object)
            broken += [f"promise {each}: {event!r}" for each in found]
        self._settle()
        return broken

    def _settle(self):
        """A second manager that is gone may not come back. An unfinished run may hide one."""
        if not self._state.unfinished():
            for name in _ANCHORS:
                self._extra[name] = max(len(self._state.managers(name)) - 1, 0)

    def _manages(self, state, side, unit):
        name = parts_of(unit)[0]
        return state.runs(side, name) or self._last_manager.get(name) == side

    def _check(self, command, event, old):
        state, side, body = self._state, event.side, event.object
        name, gone = (event.key.kind, event.key.name), event.type == "DELETED"
        yield from self._collectable(event)
        if name not in UNIT_OF:
            yield from ["3, a bystander was deleted"] * gone
            return
        if gone or "deletionTimestamp" in body["metadata"]:
            yield from ["3, deleted without its pause"] * self._is_exposed(side, name, body)
        elif old is None and name[0] in (*PAUSABLE, *_THROUGH_CLUSTER):
            yield from ["2, created unpaused"] * self._is_exposed(side, name, body)
        if name[0] in PAUSABLE and old and is_paused(old) and not is_paused(body):
            if len(state.managers(name)) > 1 + self._extra[name]:
                yield f"1, it runs on {' and '.join(state.managers(name))}"
            # A run's source gets back whatever it had.
            if side != command.source or command.name == "restore":
                yield from self._lacks(command, side, name, body)
            self._last_manager[name] = side
        if old and _treasure(old) and (gone or _treasure(body) != _treasure(old)):
            yield from self._losses(command, name, _treasure(old))

    def _collectable(self, event):
        objects = self._state.fleet[event.side].values()
        live = {body["metadata"]["uid"] for body in objects}
        for body in objects if event.type == "DELETED" else [event.object]:
            if any(each["uid"] not in live for each in body["metadata"].get("ownerReferences", ())):
                yield f"3, {body['kind']}/{body['metadata']['name']} is left to the collector"

    def _is_exposed(self, side, name, body):
        if name[0] in PAUSABLE:
            return not is_paused(body)
        if "cluster.x-k8s.io/paused" in annotations(body):
            return False
        unit = parts_of(UNIT_OF[name])[0]
        if name[0] in _THROUGH_CLUSTER and unit not in self._state.fleet[side]:
            return True
        user = ("BareMetalHost", name[1].removesuffix("-bmc")) if "-bmc" in name[1] else unit
        return self._state.runs(side, user)

    def _lacks(self, command, side, name, body):
        objects, unit = self._state.fleet[side], UNIT_OF[name]
        whole = name[0] == "Cluster" or unit == SPARE
        for each in parts_of(unit) if whole else [name, ("Secret", f"{name[1]}-bmc")]:
            had_status = self._born.get((annotations(body)[BIRTH], each))
            if each not in objects:
                excused = each in self._given_up or command.allows("standby-incomplete")
                if had_status is not None and not excused:
                    yield f"2, unpaused without {'/'.join(each)}"
            elif had_status and not objects[each].get("status"):
                yield f"2, unpaused without the status of {'/'.join(each)}"
            elif "deletionTimestamp" in objects[each]["metadata"]:
                yield f"2, unpaused while {'/'.join(each)} is terminating"
            elif each != name and each[0] in PAUSABLE and is_paused(objects[each]):
                yield f"2, unpaused before {'/'.join(each)}"

    def _losses(self, command, name, treasure):
        copies = (self._state.fleet[side].get(name) for side in SIDES)
        if any(body and _treasure(body) == treasure for body in copies):
            return
        # `sync --remove` has the target alone, and cannot know what the user did elsewhere.
        asked = command.flags.remove and (name, treasure) in self._thinned
        allowed = command.allows(*_ALLOW_A_LOSS) or (name, treasure) in self._outvoted
        if not (asked or allowed or name in self._given_up):
            yield "4, the last copy is lost"


def _treasure(body):
    """What nothing can make again: a Cluster's CA, or a host's status."""
    if body["kind"] == "BareMetalHost":
        return body.get("status", {}).get("provisioning", {}).get("ID")
    return body["data"]["tls.key"] if body["metadata"]["name"].endswith("-ca") else None


def _leaks(page):
    text = json.dumps(page) + page_text(page)
    if page["kind"] == "Secret" and "vault" in page["data"]:
        text += gzip.decompress(base64.b64decode(page["data"]["vault"])).decode()
    if SECRET_MARKER in text or SECRET_MARKER_BASE64 in text:
        yield "8, Secret content is in the journal"
