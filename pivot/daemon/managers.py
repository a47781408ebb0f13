"""Reads from a status which cluster a job should work from, and which must be fenced."""

from pivot.daemon.jobs import Job
from pivot.move.status.managers import UnitStatus
from pivot.move.status.report import StatusResult
from pivot.objects.keys import Key

# Clusters and spares, each with its epoch.
Lost = frozenset[tuple[Key, int | None]]


def managing_cluster(job: Job, status: StatusResult) -> str:
    """The job's own source, unless another cluster has taken over."""
    epochs: dict[str, int] = {}
    for unit in _units(job, status):
        if unit.manager:
            epochs[unit.manager] = max(epochs.get(unit.manager, 0), unit.epoch or 0)
    # A cluster that still keeps a standby has been handed only a part.
    for standby in status.standbys:
        if not standby.source_down and any(_is_ours(job, key) for key in standby.keys):
            epochs.pop(standby.cluster.name, None)
    ranked = [name for name in job.cluster_names if epochs.get(name)]
    return max(ranked, key=epochs.__getitem__, default=_without_epochs(job, status))


def _without_epochs(job: Job, status: StatusResult) -> str:
    """A source that has become the standby shows that the target, which is silent, manages."""
    is_standby = any(
        standby.cluster.name == job.source and any(_is_ours(job, key) for key in standby.keys)
        for standby in status.standbys
    )
    return job.target if is_standby and job.target in status.unreachable else job.source


def unaware(job: Job, status: StatusResult) -> dict[str, Lost]:
    """Each cluster that answers, with what it still runs although another has taken it over."""
    found = {
        name: frozenset(
            (unit.key, unit.epoch)
            for unit in _units(job, status)
            if name in unit.to_fence and unit.manager == job.other(name)
        )
        for name in job.cluster_names
    }
    return {name: lost for name, lost in found.items() if lost}


def half_fenced(job: Job, status: StatusResult) -> set[str]:
    """The old sources that are paused but no standby, as when their hosts are still attached."""
    return {
        name
        for unit in _units(job, status)
        for name in unit.fenced
        if unit.manager == job.other(name) and unit.copy_on != name
    }


def _units(job: Job, status: StatusResult) -> list[UnitStatus]:
    return [unit for unit in status.units if _is_ours(job, unit.key)]


def _is_ours(job: Job, key: Key) -> bool:
    chosen = job.spec.fleet.selection.clusters
    return not chosen or key.name in chosen
