"""Reads what a cluster has on record, and turns that into evidence of who manages a unit."""

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cached_property

from pivot import tasks
from pivot.cluster.live import LiveCluster
from pivot.graph.model import SOURCE, TARGET, ClusterGraph
from pivot.kube import ForbiddenError
from pivot.objects import marks, meta
from pivot.objects.identity import Identity
from pivot.objects.keys import Key, Obj
from pivot.objects.resources import CONFIG_MAPS
from pivot.plan import unstoppable
from pivot.plan.epochs import Epoch, Epochs, merged
from pivot.plan.ownership import Evidence
from pivot.providers.rules import Rules
from pivot.state import epochs
from pivot.state.epochs import Transfer
from pivot.state.records import Record, State, leads_to
from pivot.state.run_store import RunStore
from pivot.state.standby import Standby
from pivot.state.standby_store import Standbys
from pivot.state.store import ROLE


@dataclass(frozen=True)
class ClusterState:
    """One cluster's epochs, standby records and runs. A snapshot has epochs alone."""

    identity: Identity = field(default_factory=lambda: Identity("", ""))
    epochs: Epochs = field(default_factory=dict)
    standbys: Sequence[Standby] = ()
    runs: Sequence[Record] = ()
    # False if this user may not read them.
    readable: bool = True

    def informed_by(self, other: "ClusterState") -> "ClusterState":
        """With each run as far as either cluster knows it to have come."""
        mirrors = {record.id: record for record in other.runs}

        def further(record: Record) -> Record:
            mirrored = mirrors.get(record.id, record)
            ahead = mirrored.state is not record.state and leads_to(record.state, mirrored.state)
            return mirrored if ahead else record

        return replace(self, runs=[further(record) for record in self.runs])

    def without_runs(self, ids: Set[str]) -> "ClusterState":
        return replace(self, runs=[record for record in self.runs if record.id not in ids])

    def standby_with(self, key: Key, obj: Obj) -> Standby | None:
        return next((each for each in self.standbys if each.owns(key, obj)), None)

    def certain_copies(self, graph: ClusterGraph) -> Callable[[Key], object] | None:
        """For `free_to_take`. None in a cluster that has never become a manager by a handover."""

        def is_certain(key: Key) -> object:
            obj = graph.objects[key]
            return self.standby_with(key, obj) or not self.evidence(key, obj, graph.rules).active

        return is_certain if any(each.here for each in self._epochs.values()) else None

    def evidence(
        self, key: Key, obj: Obj | None, rules: Rules, own: Set[str] = frozenset()
    ) -> Evidence:
        """A pause by one of the `own` runs does not count, since the asker will end it. Nor
        does that of a run away from here, until it commits."""
        runs = self.runs_in({key.namespace})
        passing = {*own, *(run.id for run in runs if run.role_of(self.identity) == SOURCE)}
        known = Evidence(
            readable=self.readable,
            epoch=self._epochs.get(key),
            in_run=bool(runs),
        )
        if obj is None:
            return known
        uid, mark, pause = meta.uid(obj), marks.copy_mark(obj), marks.pause_mark(obj)
        standby = self.standby_with(key, obj)
        unit = standby.units.get(key) if standby else None
        origins = {
            mark.source_uid if mark else "",
            standby.data.adopted.get(uid, "") if standby else "",
            unit.source_uid if unit and unstoppable.is_data(obj) else "",
        }
        paused = unstoppable.is_data(obj) or (
            rules.is_paused(obj) and bool(standby or (pause and pause.run not in passing))
        )
        committed = uid in self._handed_over
        inbound = any(run.role_of(self.identity) == TARGET for run in runs)
        return replace(
            known,
            uid=uid,
            origins=frozenset(filter(None, origins)),
            active=committed or not paused,
            arriving=committed or (paused and inbound),
            in_standby=standby is not None and not committed,
            copy_epoch=unit.epoch if unit else 0,
            held_back=bool(unit and unit.source_down),
        )

    @cached_property
    def _committed(self) -> list[tuple[Record, str, Transfer]]:
        return [
            (record, record.role_of(self.identity), Transfer.from_json(row))
            for record in self.runs
            if record.state is State.COMMITTED
            for row in (*record.transfers, *record.host_transfers)
        ]

    @cached_property
    def _epochs(self) -> Mapping[Key, Epoch]:
        known = dict(self.epochs)
        for _, role, transfer in self._committed:
            key, epoch = transfer.seen_from(role)
            known[key] = merged(known.get(key), epoch)
        return known

    @cached_property
    def _handed_over(self) -> set[str]:
        """Copies that a committed run has yet to unpause, and that nothing can take back."""
        return {each.target_uid for _, role, each in self._committed if role == TARGET}

    def runs_in(self, namespaces: Set[str]) -> list[Record]:
        """The runs in these namespaces that have neither committed nor been rolled back."""
        return [
            record
            for record in self.runs
            if record.state in (State.OPEN, State.ABORTED)
            and not namespaces.isdisjoint(record.namespaces.get(record.role_of(self.identity), ()))
        ]


async def read_state(cluster: LiveCluster, standbys: Standbys | None = None) -> ClusterState:
    """One list. Pass the same `standbys` again, and their Secrets are not read twice."""
    try:
        listing = await cluster.client.list(
            CONFIG_MAPS,
            cluster.state_namespace,
            label_selector=f"{ROLE} in (record,epochs,standby)",
        )
    except ForbiddenError:
        return ClusterState(cluster.identity, readable=False)

    def with_role(role: str) -> list[Obj]:
        return [each for each in listing.items if meta.labels(each)[ROLE] == role]

    return ClusterState(
        cluster.identity,
        epochs.decode(cluster, with_role("epochs")),
        await tasks.each((standbys or Standbys(cluster)).as_evidence, with_role("standby")),
        RunStore(cluster).decode(with_role("record")),
    )


async def read_states(
    source: LiveCluster, target: LiveCluster
) -> tuple[ClusterState, ClusterState]:
    ours, theirs = await tasks.each(read_state, (source, target))
    return ours.informed_by(theirs), theirs.informed_by(ours)
