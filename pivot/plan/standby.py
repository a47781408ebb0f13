"""What a standby holds, which of it a run may prune, and which of it is fit to take over."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, replace
from typing import NamedTuple

from pivot.graph.fates import Fate, Fates, decide
from pivot.graph.mapping import KeyMapping
from pivot.graph.model import ClusterGraph, Edge, EdgeKind
from pivot.graph.selection import Selection
from pivot.graph.walks import origins
from pivot.objects import meta
from pivot.objects.findings import Check, Finding, Severity
from pivot.objects.keys import Key
from pivot.objects.patterns import Pattern
from pivot.plan import epochs, unstoppable
from pivot.plan.copies import Copies, OwnedCopies
from pivot.providers.described import paused_by_other_rules
from pivot.providers.model import Anchor
from pivot.providers.references import Relation
from pivot.wording import joined

_MOST_NAMED = 3

NO_STANDBY = Check(
    "no-standby",
    "Check -n and the target. A sync or a restore makes a standby, and adopts paused copies.",
    overridable=False,
    about="A failover's target holds no standby of the selection.",
)
SOURCE_SHRANK = Check(
    "source-shrank",
    "Check that the source has not lost objects. If the fleet really has shrunk, "
    "add --allow source-shrank.",
    about="The source lacks more than half of the standby's objects, or of what it had within the "
    "hour.",
)
STANDBY_IS_NEWER = Check(
    "standby-is-newer",
    "Fail over to the standby as it is. To replace it with the older snapshot instead, "
    "add --allow standby-is-newer.",
    about="A restore would turn the standby back in time.",
)
STANDBY_INCOMPLETE = Check(
    "standby-incomplete",
    "Restore a snapshot over it, or complete it by hand and add --allow standby-incomplete.",
    about="`release` would free a Cluster that is half synced.",
)
STANDBY_DEFECTIVE = Check(
    "standby-defective",
    "Restore a snapshot over it, or repair that object.",
    overridable=False,
    about="`release` would free a host without status, or a terminating object.",
)
SOURCE_ANSWERS = Check(
    "source-answers",
    "Hand the fleet over from the source itself, so that pivot pauses it first. If that cluster "
    "runs none of this fleet, add --allow source-answers.",
    about="The source is said to be down, or a directory is restored, and the source completes a "
    "TLS handshake. pivot goes by the address and CA on record, sends no credentials, and "
    "waits for `--request-timeout`. With no CA on record, any TLS server there counts.",
)
NODES_DIFFER = Check(
    "nodes-differ",
    "Correct its Machines to match its Nodes while it is paused, or add --allow nodes-differ.",
    about="A Cluster has other Nodes than Machines, or they cannot be listed. pivot compares them "
    "for `release`, and before it unpauses a copy that is over an hour old. It uses only "
    "the address, the CA and inline credentials of the Cluster's kubeconfig Secret.",
)
SCRATCH_IN_USE = Check(
    "scratch-in-use",
    "Give the drill a cluster that has nothing of this fleet.",
    overridable=False,
    about="A drill's cluster has live or standby objects of the fleet.",
)
HELD_BACK = Check(
    "held-back",
    "Check it against the real machines, then release it.",
    overridable=False,
    about="A failover without the source leaves a Cluster paused.",
)
ONLY_ON_OLD_SOURCE = Check(
    "only-on-old-source",
    "It may be running a server. Look at it before you use or delete it.",
    Severity.WARNING,
    about="A fenced Cluster has a host that the target does not know. It stays paused, and no "
    "sync prunes it.",
)
NOT_FENCED = Check(
    "not-fenced",
    "Delete it on the old source, or stop its controller there and add --allow not-fenced.",
    about="Both clusters have an object that no pause stops.",
)
SPARE_WAITS = Check(
    "spare-waits",
    "It may have been provisioned since the files were written. Release it once you know.",
    Severity.WARNING,
    about="`--from-directory` restores a spare host, and leaves it paused.",
)
ONLY_COPY = Check(
    "only-copy",
    "Release it, or add --allow only-copy if it is not needed.",
    about="`sync --remove` would remove what a failover held back.",
)
PART_STAYS = Check(
    "part-stays",
    "Delete that object by hand, without its finalizers.",
    overridable=False,
    about="`sync --remove` would leave an object that only its Cluster's pause holds.",
)

CANNOT_PAUSE = Check(
    "cannot-pause",
    "Restore its Cluster or host along with it. If its controller may act on it at once, add "
    "--allow cannot-pause.",
    about="A restore in place would create an object that nothing pauses.",
)
NOT_ITS_MANAGER = Check(
    "not-its-manager",
    "Restore in place only into the cluster that manages the fleet. For any other, leave out "
    "--in-place.",
    overridable=False,
    about="A restore in place is aimed at a cluster that does not manage that Cluster.",
)
CANNOT_MERGE = Check(
    "cannot-merge",
    "Save the old source's with --keep manager --backup-to STORE. Then bring it back paused, with "
    "`pivot restore --in-place --only KIND/NAME`.",
    overridable=False,
    about="`resolve --keep old-source` would have to create an object that has a controller.",
)
PROVIDER_BEHIND = Check(
    "provider-behind",
    "Install or upgrade it on the target. If the fleet does not need that, add --allow "
    "provider-behind.",
    about="A standby's providers or CRDs are missing, or older than the source's.",
)
KUBECONFIG_EXPIRED = Check(
    "kubeconfig-expired",
    "Renew that Secret on the source, and sync again.",
    about="A certificate in a standby's kubeconfig Secret has expired.",
)
SNAPSHOT_UNFIT = Check(
    "snapshot-unfit",
    "Check the job that takes snapshots, and take one now.",
    about="The store has no snapshot, or its newest is damaged or too old.",
)
DRILL_FAILED = Check(
    "drill-failed",
    "Run `pivot drill`, and remove the causes that it names.",
    about="The store's last drill failed.",
)
NEVER_DRILLED = Check(
    "never-drilled",
    "Run `pivot drill` with this store.",
    Severity.WARNING,
    about="The store has no drill on record.",
)
CHECKS = tuple(value for value in list(globals().values()) if isinstance(value, Check))


class Hazard(NamedTuple):
    """A finding of the last sync that says what unpausing the copy would harm."""

    check: str
    # The object's key on the target.
    key: Key
    message: str

    def __str__(self) -> str:
        return f"[{self.check}] {self.key}: {self.message}"


@dataclass(frozen=True, slots=True, kw_only=True)
class Unit:
    """What a standby knows of one Cluster or spare host."""

    source: Key
    source_uid: str
    epoch: int
    spare: bool
    # False from before the first write of a sync until after its last.
    complete: bool
    # When the source was read for the last complete sync; empty if there has been none.
    synced_at: str = ""
    # Why it was in mid-change then, if it was.
    unsettled: str = ""
    hazards: tuple[Hazard, ...] = ()
    self_hosted: bool = False
    # `fingerprint` of its copies after that sync.
    members: str = ""
    # When a user vouched that its source is down. `release` needs that, and a sync ends it.
    source_down: str = ""


def members(graph: ClusterGraph, unit: Key) -> set[Key]:
    """Its parts, and what they use directly."""
    parts = graph.parts([unit])
    return parts | {
        e.head for key in parts for e in graph.edges_from(key) if e.kind is EdgeKind.USES
    }


def used_by(graph: ClusterGraph, units: Iterable[Key]) -> set[Key]:
    """The units themselves, their parts, and all that these use, however indirectly."""
    rules = graph.rules

    def is_open(edge: Edge) -> bool:
        # What they share with another Cluster does not make that Cluster theirs.
        return rules.kind(edge.head).anchor is not Anchor.CLUSTER

    parts = graph.parts(key for key in units if key in graph.objects)
    return set(origins(graph, parts, lambda edge: edge.kind is EdgeKind.USES and is_open(edge)))


def free_to_take(
    graph: ClusterGraph,
    going: Set[Key],
    kept: Iterable[Key],
    is_certain: Callable[[Key], object] | None,
) -> set[Key]:
    """What a sync may adopt or remove along with these copies, less all that the `kept` use.

    An object keeps its copy mark when it is handed over. So in a cluster that has taken anything
    over, a mark alone proves nothing: there `is_certain` says which objects are still copies.
    """
    found = used_by(graph, going) - used_by(graph, kept)
    if is_certain is None:
        return found
    parts = graph.parts(key for key in going if graph.rules.kind(key).anchor)
    return {key for key in found if key in parts or is_certain(key)}


def fingerprint(graph: ClusterGraph, unit: Key) -> str:
    """Of the names of its members, less those that a standby keeps as data until a failover."""

    def is_copied(key: Key) -> bool:
        return key not in graph.unstoppable

    parts = origins(
        graph, [unit], lambda edge: edge.kind is not EdgeKind.USES and is_copied(edge.head)
    )
    used = {e.head for key in parts for e in graph.edges_from(key) if is_copied(e.head)}
    names = "\n".join("/".join(key) for key in sorted(used.union(parts)))
    return hashlib.sha256(names.encode()).hexdigest()[:16]


def on_target(selection: Selection, mapping: KeyMapping, skipped: Iterable[Key] = ()) -> Selection:
    namespaces = tuple(map(mapping.namespace, selection.namespaces))
    wave = selection.wave and frozenset(map(mapping.key, selection.wave))
    return replace(selection, namespaces=namespaces, skipped=frozenset(skipped), wave=wave)


def spared(
    target: ClusterGraph, fates: Fates, selection: Selection, mapping: KeyMapping
) -> set[Key]:
    """The standby's objects that lie outside a run's selection, which it must not prune."""
    staying = {
        mapping.key(key)
        for key in fates.having(Fate.STAY)
        if target.rules.kind(key).anchor and selection.covers(key.namespace)
    }
    selected = on_target(selection, mapping, staying)
    there = decide(target, selected)
    excluded = [Pattern.parse(text).bind(target.catalog) for text in selection.exclude]
    return {
        key
        for key, fate in there.of.items()
        if fate is Fate.COPY
        or key in there.still_needed
        or any(matcher.matches(key) for matcher in excluded)
        or (fate is Fate.STAY and (selected.narrowed or not selected.covers(key.namespace)))
    }


def review(copies: Copies) -> Iterator[Finding]:
    """What must hold before a run may write to a standby."""
    ours = {key for key, obj in copies.target.items() if copies.owned.covers(obj)} - copies.spared
    yield from paused_by_other_rules((copies.target[key] for key in ours), copies.rules)
    lost = len(ours - copies.sources.keys())
    if 2 * lost > len(ours):
        yield SOURCE_SHRANK.on(
            None, f"the source lacks {lost:,} of the standby's {len(ours):,} objects"
        )


def review_decline(size: int, peak: int) -> Iterator[Finding]:
    """A fleet that is deleted bit by bit may lose less than half between any two syncs."""
    if 2 * size < peak:
        yield SOURCE_SHRANK.on(
            None, f"the source has {size:,} objects, down from {peak:,} within the last hour"
        )


def strays(graph: ClusterGraph, owned: OwnedCopies, known: Set[Key]) -> dict[Key, Unit]:
    """Clusters and hosts that a sync was cut short of recording, or of tying to their Cluster."""
    found = {}
    for key in set(epochs.units(graph, graph.anchors())) - known:
        obj = graph.objects[key]
        # Data is stored in one piece, at the end of a sync.
        whole = unstoppable.is_data(obj)
        if whole or owned.covers(obj):
            found[key] = Unit(
                source=key,
                source_uid=owned.origin(obj) or "",
                epoch=0,
                spare=graph.rules.kind(key).anchor is Anchor.HOST,
                complete=whole,
                members=fingerprint(graph, key) if whole else "",
            )
    return found


def review_age(units: Mapping[Key, Unit], copies: Copies, read_at: str) -> Iterator[Finding]:
    """Times are in ISO form and in UTC, so they compare as text."""
    newest = max(
        (unit.synced_at for key, unit in units.items() if key in copies.sources), default=""
    )
    if newest > read_at:
        yield STANDBY_IS_NEWER.on(
            None, f"the standby ({newest[:19]}Z) is newer than the snapshot ({read_at[:19]}Z)"
        )


def incompleteness(unit: Unit, graph: ClusterGraph, key: Key) -> str | None:
    if key not in graph.objects:
        return "it has no copy"
    if not unit.complete:
        return "its last sync did not finish"
    if fingerprint(graph, key) != unit.members:
        missing = sorted(
            link.to
            for part in graph.parts([key])
            for link in graph.unresolved.get(part, ())
            if link.relation is not Relation.JOINS and not link.optional
        )
        lacks = f": it lacks {joined(missing, _MOST_NAMED)}" if missing else ""
        return (
            f"some of its objects on the standby were added or removed since the last sync{lacks}"
        )
    return None


def defect(graph: ClusterGraph, unit: Key) -> str | None:
    """Why it is unsafe to unpause, whatever the user allows."""
    if unit not in graph.objects:
        return "it has no copy"
    for key in sorted(graph.parts([unit])):
        obj = graph.objects[key]
        if meta.terminating(obj):
            return f"{key} is being deleted"
        if graph.rules.kind(key).anchor and "status" not in obj and graph.rules.kind(key).pause:
            return f"{key} has no status"
    return None


def why_held_back(
    unit: Unit, graph: ClusterGraph, key: Key, age: float | None, max_age: float | None
) -> str | None:
    """Why the unit must not be unpaused unless a person has looked at it."""
    if broken := incompleteness(unit, graph, key) or defect(graph, key):
        return broken
    if unit.unsettled:
        return f"it was in mid-change: {unit.unsettled}"
    if waiting := meant_to_wait(unit):
        return waiting
    if max_age is not None and (age is None or age > max_age):
        return "its copy is older than --max-age"
    return None


def meant_to_wait(unit: Unit) -> str | None:
    """Why only a command that names the unit may unpause it."""
    if unit.self_hosted:
        return "the source may run on it, and its health checks would reinstall the source"
    return "it is a spare host, which may have been provisioned since" if unit.spare else None


def handed_over(
    graph: ClusterGraph, going: Set[Key], units: Mapping[Key, Unit], namespaces: tuple[str, ...]
) -> set[Key]:
    """All that must become live with these units. The other units keep what is theirs alone."""
    staying = units.keys() - going
    others = {key for key in graph.objects if graph.rules.kind(key).anchor} - graph.parts(going)
    fates = decide(graph, Selection(namespaces, skipped=frozenset(staying | others)))
    # An idle host is a unit of its own even where a Cluster holds it, and the other way round.
    idle = {key for key in staying if units[key].spare and key in graph.objects}
    wanted = set(fates.carried).union(*(members(graph, key) for key in going if units[key].spare))
    needed = {
        e.head
        for key in wanted - graph.parts(idle)
        for e in graph.edges_from(key)
        if e.kind is EdgeKind.USES
    }
    return wanted - (graph.parts(idle) - needed)
