"""The commit: the one write that gives the fleet to the target."""

from pivot.apply import relinking
from pivot.graph.fates import Fate
from pivot.graph.model import SOURCE, TARGET
from pivot.move.phases.model import Handover, Verified
from pivot.objects import meta
from pivot.plan import epochs, ownership
from pivot.plan.model import Plan
from pivot.plan.precomputed import Precomputed
from pivot.state import manifest
from pivot.state.epochs import Transfer
from pivot.state.records import State


async def prepare(handover: Handover) -> None:
    handover.work.precomputed = Precomputed(handover.work.plan)


def verified_by(plan: Plan, precomputed: Precomputed) -> Verified:
    """`plan` is a reading that leaves nothing to write."""
    to_target = plan.copies.mapping.key
    allowed = {
        to_target(finding.key) for finding in plan.findings if finding.allowed and finding.key
    }
    units, hosts = _transfers(plan)
    recorded = {
        "counts": plan.fates.counts(),
        "excused": sorted(map(list, allowed)),
        "transfers": [each.to_json() for each in units],
        "host_transfers": [each.to_json() for each in hosts],
    }
    graphs = {SOURCE: plan.fates.graph, TARGET: precomputed.graph_of_copies(plan)}
    return Verified(manifest.build(plan, precomputed), recorded, graphs)


async def relink(handover: Handover) -> None:
    copies = handover.work.plan.copies
    await relinking.relink(handover.target, handover.journal.record, copies, handover.walker)


async def commit(handover: Handover) -> None:
    if work := handover.copying:
        await work.planner.outside.confirm_stopped(work.plan.fates.carried)
    await handover.journal.commit(handover.verified.manifest, **handover.verified.recorded)


async def finish(handover: Handover) -> None:
    await handover.journal.finish(State.DONE)


def _transfers(plan: Plan) -> tuple[list[Transfer], list[Transfer]]:
    """The units, and the other hosts that have an epoch to keep current."""
    fates, copies = plan.fates, plan.copies
    is_unit = set(epochs.units(fates.graph, fates.anchors))
    units, hosts = [], []
    for key, decision in sorted(plan.decisions.items()):
        if fates.of.get(key) is Fate.MOVE:
            there, number = (
                copies.mapping.key(key),
                ownership.next_epoch(decision.source, decision.target),
            )
            transfer = Transfer(
                key, decision.source.uid, there, meta.uid(copies.target[there]), number
            )
            if key in is_unit:
                units.append(transfer)
            elif number > 1:
                hosts.append(transfer)
    return units, hosts
