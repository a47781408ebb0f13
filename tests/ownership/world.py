"""Three clusters and a snapshot as tuples, and the evidence that pivot's own code reads there."""

from functools import cache
from itertools import permutations
from typing import NamedTuple

from pivot.objects import marks
from pivot.objects.identity import Identity
from pivot.objects.keys import Key
from pivot.plan.epochs import Epoch
from pivot.plan.standby import Unit
from pivot.providers import load_rules
from pivot.state.epochs import Transfer
from pivot.state.evidence import ClusterState
from pivot.state.records import Record, State
from pivot.state.standby import Standby, StandbyData

RULES = load_rules()
CLUSTERS = range(3)
# What can hold an object paused.
SYNC, FENCE, RUN = "s", marks.FENCE, "r"


class Object(NamedTuple):
    uid: str
    # Which real machines it describes. Creating it again from Git gives another value.
    content: str
    # The UID in its copy mark.
    origin: str = ""
    pause: str = ""


class Entry(NamedTuple):
    """A unit in a standby's record."""

    source: int
    # The object that the record claims, and the original for which.
    uid: str
    origin: str
    epoch: int
    complete: bool


class Slot(NamedTuple):
    """What one cluster has under one key."""

    obj: Object | None = None
    epoch: Epoch | None = None
    entry: Entry | None = None


class Run(NamedTuple):
    """A record. At most one run is unfinished at a time."""

    operation: str
    source: int
    target: int
    # As each cluster has it; "" where it has no record, and "closed" for an overtaken run.
    on_source: str
    on_target: str
    # The copies that it has made, and from the commit on (unit, both UIDs, epoch).
    created: tuple = ()
    transfers: tuple = ()


class World(NamedTuple):
    # By cluster, then by unit.
    slots: tuple
    run: Run | None = None
    # Its source, and for each unit the object and its epoch, or None.
    snapshot: tuple | None = None

    @property
    def units(self):
        return range(len(self.slots[0]))

    def put(self, cluster, unit, **changes):
        row = list(self.slots[cluster])
        row[unit] = row[unit]._replace(**changes)
        return self._replace(slots=(*self.slots[:cluster], tuple(row), *self.slots[cluster + 1 :]))

    def paused(self, cluster, unit, by):
        obj = self.slots[cluster][unit].obj
        return self.put(cluster, unit, obj=obj._replace(pause=by)) if obj else self

    def with_run(self, **changes):
        return self._replace(run=self.run._replace(**changes))

    def fresh(self):
        text = repr(self)
        return next(name for name in map("u{}".format, range(99)) if f"'{name}'" not in text)


def evidence(world, cluster, unit, *, informed=True, own=frozenset(), without_run=False):
    """`informed` is for a command that reads the records of the run's other cluster too."""
    run = world.run
    if without_run or (run and cluster not in (run.source, run.target)):
        run = None
    return _evidence(world.slots[cluster][unit], run, cluster, unit, informed, frozenset(own))


@cache
def _evidence(slot, run, cluster, unit, informed, own):
    def state(of, *known):
        stored = run and (run.on_target if of == run.target else run.on_source)
        return ClusterState(_identity(of), *known, runs=[_record(run, stored)] if stored else [])

    key, entry = _key(unit), slot.entry
    standbys = []
    if entry:
        recorded = Unit(
            source=key, source_uid=entry.origin, epoch=entry.epoch, spare=False, complete=True
        )
        vault = StandbyData({entry.uid: entry.origin})
        standbys = [
            Standby(id="s1", source=_identity(entry.source), units={key: recorded}, data=vault)
        ]
    here = state(cluster, {key: slot.epoch} if slot.epoch else {}, standbys)
    if run and informed:
        here = here.informed_by(state(run.source if cluster == run.target else run.target))
    return here.evidence(key, slot.obj and _body(slot.obj), RULES, own)


def of_snapshot(world, unit):
    stored = world.snapshot[1][unit]
    if stored is None:
        return evidence(World(((Slot(),),)), 0, 0)
    obj, number = stored
    return _evidence(Slot(obj, Epoch(number, True, (obj.uid,))), None, 0, unit, False, frozenset())


def _key(unit):
    return Key("cluster.x-k8s.io", "Cluster", "fleet", f"unit-{unit}")


def _identity(cluster):
    return Identity(str(cluster), str(cluster))


def _body(obj):
    version = "cluster.x-k8s.io/v1beta2"
    metadata = {"name": "unit", "uid": obj.uid}
    if obj.origin:
        metadata["managedFields"] = [marks.CopyMark("s0", obj.origin).entry(version)]
    body = {"apiVersion": version, "kind": "Cluster", "metadata": metadata, "spec": {}}
    return RULES.of(body).pause.applied(body, obj.pause) if obj.pause else body


def _record(run, stored):
    committed = stored not in ("open", "closed")
    return Record(
        id=RUN,
        operation=run.operation,
        state=State.DONE if stored == "closed" else State(stored),
        source=_identity(run.source),
        target=_identity(run.target),
        request={},
        namespaces={"source": ["fleet"], "target": ["fleet"]},
        transfers=[
            Transfer(_key(unit), old, _key(unit), new, epoch).to_json()
            for unit, old, new, epoch in (run.transfers if committed else ())
        ],
        times={"committed": ""} if committed else {},
    )


@cache
def canonical(world):
    """The same for worlds that differ only in their UIDs and the order of their clusters."""
    return min((_renamed(world, order) for order in _orders(world)), key=repr)


def _orders(world):
    """Those that sort the clusters by what they hold, which leaves few to compare."""
    shapes = [
        [
            (
                bool(s.obj),
                s.obj.pause if s.obj else "",
                bool(s.entry),
                s.epoch.number if s.epoch else 0,
            )
            for s in row
        ]
        for row in world.slots
    ]
    wanted = sorted(shapes, reverse=True)
    return [order for order in permutations(CLUSTERS) if [shapes[c] for c in order] == wanted]


def _renamed(world, order):
    names = {"": ""}

    def name(old):
        return names.setdefault(old, f"u{len(names) - 1}")

    def of_object(obj):
        return obj and Object(name(obj.uid), name(obj.content), name(obj.origin), obj.pause)

    def of_slot(slot):
        obj, epoch, entry = slot
        return Slot(
            of_object(obj),
            epoch and Epoch(epoch.number, epoch.here, tuple(map(name, epoch.lineage))),
            entry
            and Entry(order.index(entry.source), name(entry.uid), name(entry.origin), *entry[3:]),
        )

    slots = tuple(tuple(map(of_slot, world.slots[cluster])) for cluster in order)
    run, snapshot = world.run, world.snapshot
    if run:
        run = run._replace(
            source=order.index(run.source),
            target=order.index(run.target),
            created=tuple(map(name, run.created)),
            transfers=tuple((u, name(old), name(new), e) for u, old, new, e in run.transfers),
        )
    if snapshot:
        stored = tuple(each and (of_object(each[0]), each[1]) for each in snapshot[1])
        snapshot = order.index(snapshot[0]), stored
    return World(slots, run, snapshot)
