"""Reads from a status document which side manages a job's fleet, and which must be fenced."""

from pivot.daemon.jobs import Job
from pivot.objects.keys import Obj

# By kind, the namespace on the job's source, and name: the epoch, and whether this side has it.
Known = dict[tuple[str, str, str], tuple[int, bool]]


def managing_side(job: Job, status: Obj) -> str:
    """The job's own source, unless another side says that it has taken over."""
    known = _epochs(job, status)
    claims = {
        side: max(
            (
                number
                for unit, (number, here) in epochs.items()
                if here and all(other.get(unit, (0,))[0] <= number for other in known.values())
            ),
            default=0,
        )
        for side, epochs in known.items()
    }
    # A side that still keeps a standby has been handed only a part, or a Cluster that is gone.
    for standby in status["standbys"]:
        if not standby["sourceDown"] and any(_is_ours(job, u["object"]) for u in standby["units"]):
            claims.pop(_names(status)[standby["cluster"]], None)
    ranked = [side for side in job.sides if claims.get(side)]
    return max(ranked, key=claims.__getitem__, default=job.source)


def unaware(job: Job, status: Obj) -> dict[str, frozenset[object]]:
    """Each side that answers, with the handovers from it that it has not heard of."""
    # Between its two records of the epoch, an ordinary handover looks just the same.
    if any(
        run["operation"] in ("move", "failover") and run["state"] in ("committed", "released")
        for run in status["runs"]
    ):
        return {}
    known = _epochs(job, status)
    news = {
        side: frozenset[object](
            (unit, number)
            for unit, (number, here) in known.get(job.other(side), {}).items()
            if here and number > epochs.get(unit, (0,))[0]
        )
        for side, epochs in known.items()
    }
    return {side: found for side, found in news.items() if found}


def _names(status: Obj) -> dict[str, str]:
    return {side["cluster"]: side["name"] for side in status["sides"]}


def _epochs(job: Job, status: Obj) -> dict[str, Known]:
    names, back = _names(status), {new: old for old, new in job.renames.items()}
    known: dict[str, Known] = {name: {} for name in names.values()}
    for each in status["epochs"]:
        side, key = names[each["cluster"]], each["object"]
        namespace = key["namespace"]
        if side != job.source:
            namespace = back.get(namespace, namespace)
        if _is_ours(job, key):
            known[side][key["kind"], namespace, key["name"]] = (each["epoch"], each["here"])
    return known


def _is_ours(job: Job, key: Obj) -> bool:
    chosen = job.work.options.choice.clusters
    return not chosen or key["name"] in chosen
