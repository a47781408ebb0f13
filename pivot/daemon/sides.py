"""Reads from a status document which side a job should work from, and which must be fenced."""

from pivot.daemon.jobs import Job
from pivot.objects.keys import Obj


def managing_side(job: Job, status: Obj) -> str:
    """The job's own source, unless another side has taken over."""
    claims: dict[str, int] = {}
    for unit in _units(job, status):
        if side := unit["manager"]:
            claims[side] = max(claims.get(side, 0), unit["epoch"])
    # A side that still keeps a standby has been handed only a part.
    names = {side["cluster"]: side["name"] for side in status["sides"]}
    for standby in status["standbys"]:
        if not standby["sourceDown"] and any(_is_ours(job, u["object"]) for u in standby["units"]):
            claims.pop(names[standby["cluster"]], None)
    ranked = [side for side in job.sides if claims.get(side)]
    return max(ranked, key=claims.__getitem__, default=job.source)


def unaware(job: Job, status: Obj) -> dict[str, frozenset[object]]:
    """Each side that answers, with what it still manages although another has taken it over."""
    found = {
        side: frozenset[object](
            (*unit["object"].values(), unit["epoch"])
            for unit in _units(job, status)
            if side in unit["toFence"] and unit["manager"] == job.other(side)
        )
        for side in job.sides
    }
    return {side: units for side, units in found.items() if units}


def _units(job: Job, status: Obj) -> list[Obj]:
    return [unit for unit in status["units"] if _is_ours(job, unit["object"])]


def _is_ours(job: Job, key: Obj) -> bool:
    chosen = job.work.options.choice.clusters
    return not chosen or key["name"] in chosen
