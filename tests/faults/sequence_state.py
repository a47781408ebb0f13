"""What the clusters of a sequence hold, from etcd's history and without pivot's code."""

import json

from tests.faults.sequence_fleet import UNITS, parts_of
from tests.support.history import History
from tests.support.journals import page_text
from tests.support.promises import HOLD, HOST_PAUSE

SIDES = ("a", "b", "c")
PAUSABLE = ("Cluster", "BareMetalHost")


class Tail(History):
    def news(self):
        """The events since the last call."""
        end = self._revision()
        events = list(self._changes(end))
        self._start = end
        return events


def annotations(body):
    return body["metadata"].get("annotations", {})


def is_paused(body):
    if body["kind"] == "Cluster":
        return bool(body["spec"].get("paused"))
    return HOST_PAUSE in annotations(body)


def paused_by(body):
    return json.loads(annotations(body).get(HOLD, "{}")).get("run", "")


class State:
    """`fleet` and `journal` each hold, for each side, objects by (kind, name)."""

    def __init__(self, namespace):
        self.namespace = namespace
        self.fleet = {side: {} for side in SIDES}
        self.journal = {side: {} for side in SIDES}

    def apply(self, event):
        place = self.fleet if event.key.namespace == self.namespace else self.journal
        name = event.key.kind, event.key.name
        place[event.side][name] = event.object
        if event.type == "DELETED":
            del place[event.side][name]

    def copy(self):
        twin = State(self.namespace)
        for side in SIDES:
            twin.fleet[side], twin.journal[side] = dict(self.fleet[side]), dict(self.journal[side])
        return twin

    def runs(self, side, name):
        return name in self.fleet[side] and not is_paused(self.fleet[side][name])

    def managers(self, name):
        return [side for side in SIDES if self.runs(side, name)]

    def present(self, side):
        return [unit for unit in UNITS if parts_of(unit)[0] in self.fleet[side]]

    def active(self, side):
        return [unit for unit in UNITS if self.runs(side, parts_of(unit)[0])]

    def paused(self, side):
        return [unit for unit in self.present(side) if unit not in self.active(side)]

    def objects(self, side, unit):
        return {name: self.fleet[side][name] for name in parts_of(unit) if name in self.fleet[side]}

    def pages(self, side, role):
        return [
            json.loads(page_text(body))
            for body in self.journal[side].values()
            if body["metadata"].get("labels", {}).get("pivot.internal/journal") == role
        ]

    def held_back(self, side):
        """The units that a failover has left for `release`."""
        rows = (row for page in self.pages(side, "standby") for row in page["units"])
        return {key[3] for key, unit in rows if unit["source_down"]}

    def committed_to(self, side, url):
        """The units that a run has handed to this side, though it may not have unpaused them."""
        runs = (run for run in self.pages(side, "record") if run["state"] == "committed")
        rows = (row for run in runs if run["target"]["server"] == url for row in run["transfers"])
        return {row[2][3] for row in rows}

    def unfinished(self, *sides):
        records = (record for side in sides or SIDES for record in self.pages(side, "record"))
        return [record for record in records if record["state"] not in ("done", "rolled-back")]
