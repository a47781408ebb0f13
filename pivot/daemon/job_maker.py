"""Makes a `Job` of its keys, whether they stand in the daemon's file or in a PivotJob."""

import difflib
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import get_args

from pivot.api.options import Kubeconfigs
from pivot.api.specs import SnapshotSpec
from pivot.daemon.file_format import CONTRADICTIONS, KEYS_OF, REQUIRED_OF, Action, FileKeys, JobKeys
from pivot.daemon.job_specs import detach_hosts, ready_spec, resolved, spec_of
from pivot.daemon.jobs import HANDOVERS, Job, JobSpec, Timing
from pivot.daemon.key_problems import KeyProblem, about
from pivot.daemon.schedules import parse_schedule, parse_zone
from pivot.durations import parse_duration, show_duration
from pivot.errors import UsageError
from pivot.files.hooks import hooks_from
from pivot.kube.access import Access

HANDOVER_DEADLINE = 600.0
DEFAULT_TIMEOUT = 3600.0
JOB_NAME = r"[a-z0-9]([-a-z0-9]{0,38}[a-z0-9])?"
_MOST_SLOTS_WALKED = 10_000


@dataclass(frozen=True)
class JobMaker:
    """What the jobs of one file share."""

    file: FileKeys
    # Where relative paths start.
    folder: Path
    access: Mapping[str, Access]
    timing: Timing

    def job(
        self,
        name: str,
        keys: JobKeys,
        pairs: Iterable[tuple[str, str]],
        confined_to: frozenset[str] | None = None,
    ) -> Job:
        """`pairs` are the clusters between which other jobs could hand its fleet over."""
        _check_keys(keys)
        given, file, access, folder = keys.given(), self.file, self.access, self.folder
        for key in ("from", "to", "home", "tinkerbell"):
            check_known(key, "cluster", filter(None, [given.get(key)]), file.clusters)
        check_known("hooks", "hook", keys.hooks, file.hooks)
        only = next(iter(access)) if len(access) == 1 else ""
        home = keys.to or keys.home or file.home or only
        if not home:
            raise UsageError(
                f"A {keys.action} needs a cluster for its Lease and its state.",
                "Set `home` to the one that should outlive the source.",
            )
        with about("state_namespace"):
            clusters = Kubeconfigs(
                source=access.get(keys.source, Access()),
                target=access.get(keys.to),
                third={"tinkerbell": access[keys.tinkerbell]} if keys.tinkerbell else {},
                state_namespace=keys.state_namespace or file.state_namespace,
            )
        cluster_names, timing = self._cluster_names(keys, home, pairs), _timing(keys, self.timing)
        hooks = hooks_from({each: file.hooks[each] for each in keys.hooks}, folder)
        spec = spec_of(name, keys, clusters, folder, tuple(hooks.values()), confined_to)
        return Job(
            name=name,
            action=keys.action,
            source=keys.source,
            target=keys.to,
            home=home,
            cluster_names=cluster_names,
            follows=keys.alternate or (keys.action in ("sync", "snapshot") and keys.follow_epoch),
            access={cluster: access[cluster] for cluster in (*cluster_names, home)},
            timing=timing,
            spec=spec,
            ready=ready_spec(keys, spec.fleet, folder) if keys.action == "sync" else None,
            dry_run=keys.dry_run,
            detach_hosts=detach_hosts(keys),
            report=resolved(folder, keys.report) if keys.report else "",
        )

    def _cluster_names(
        self, keys: JobKeys, home: str, pairs: Iterable[tuple[str, str]]
    ) -> tuple[str, ...]:
        if keys.action == "drill":
            return ()
        others = [keys.to] if keys.to else []
        if keys.action == "snapshot" and keys.follow_epoch:
            others = [home, *(cluster for pair in pairs if keys.source in pair for cluster in pair)]
        return tuple(dict.fromkeys([keys.source, *sorted(set(others) & self.access.keys())]))


def doubts_about(job: Job) -> Iterator[tuple[str, str]]:
    """Each with its key. None of them makes the job invalid."""
    if job.timing.schedule and not job.timing.schedule.after(datetime.now(UTC)):
        yield "schedule", "That time has passed."
    if doubt := _count_defeats_age(job.spec, job.timing):
        yield "keep", doubt


def check_known(key: str, what: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise KeyProblem(key, f"No {what} is called {name!r}.", suggestion(name, known))


def suggestion(name: str, known: Iterable[str]) -> str:
    names = sorted(known)
    if not names:
        return "There are none."
    close = difflib.get_close_matches(name.lower()[:100], names, n=1)
    return f"Did you mean `{close[0]}`?" if close else f"The names are: {', '.join(names)}."


def check_name(name: str) -> None:
    if not re.fullmatch(JOB_NAME, name):
        raise UsageError("A job's name has up to 40 lower-case letters, digits and inner hyphens.")


def _check_keys(keys: JobKeys) -> None:
    action, given = keys.action, keys.given()
    for key in given:
        if key not in KEYS_OF[action]:
            takers = ", ".join(each for each in get_args(Action) if key in KEYS_OF[each])
            raise KeyProblem(key, f"A {action} does not take this key.", f"It is for: {takers}.")
    for key in REQUIRED_OF[action]:
        if key not in given:
            raise UsageError(f"A {action} needs `{key}`.")
    if action != "drill" and not (keys.namespaces or keys.all_namespaces or keys.plan):
        raise UsageError(f"A {action} needs `namespaces`, or `all_namespaces: true`.")
    if keys.to and keys.to == keys.source and not keys.translate:
        raise KeyProblem("to", "It is the same cluster as `from`.", "Name another cluster.")
    for one, other in CONTRADICTIONS:
        if given.get(one) and given.get(other):
            raise KeyProblem(one, f"`{one}` and `{other}` contradict each other.", "Give only one.")


def _timing(keys: JobKeys, shared: Timing) -> Timing:
    with about("time_zone"):
        zone = parse_zone(keys.time_zone) if keys.time_zone else shared.zone
    assert zone is not None
    with about("schedule"):
        schedule = parse_schedule(keys.schedule, zone) if keys.schedule else None
    deadline, timeout = (
        (HANDOVER_DEADLINE, None) if keys.action in HANDOVERS else (None, DEFAULT_TIMEOUT)
    )
    if keys.start_deadline:
        deadline = seconds_of("start_deadline", keys.start_deadline)
    return replace(
        shared,
        schedule=schedule,
        zone=zone,
        continuous=keys.watch,
        suspended=keys.suspend,
        start_deadline=deadline,
        timeout=seconds_of("timeout", keys.timeout) if keys.timeout else timeout,
        retries=keys.retries,
        backoff=seconds_of("retry_backoff", keys.retry_backoff),
    )


def _count_defeats_age(spec: JobSpec, timing: Timing) -> str:
    limits = spec.destination.retention if isinstance(spec, SnapshotSpec) else None
    if not (limits and limits.keep and limits.max_age and timing.schedule):
        return ""
    if limits.keep > _MOST_SLOTS_WALKED:
        return ""
    slots = list(islice(timing.schedule.upcoming(datetime.now(UTC)), limits.keep + 1))
    if len(slots) <= limits.keep:
        return ""
    if (span := (slots[-1] - slots[0]).total_seconds()) >= limits.max_age:
        return ""
    return (
        f"On this schedule it removes snapshots after {show_duration(span)}, before `keep_for` "
        "would. Raise `keep`, or leave it out."
    )


def seconds_of(key: str, text: str) -> float:
    with about(key):
        seconds = parse_duration(text)
    if not 1 <= seconds <= 366 * 86400:
        raise KeyProblem(key, f"{text!r} is out of range.", "Give a duration from 1s to 366d.")
    return seconds
