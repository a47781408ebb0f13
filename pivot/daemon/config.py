"""Reads the daemon's file, and checks what no single key can show."""

import difflib
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import get_args

from pivot.api.destination import PRIVATE_KEY
from pivot.api.options import Kubeconfigs, check_namespace
from pivot.api.specs import SnapshotSpec
from pivot.daemon.file_format import KEYS_OF, REQUIRED_OF, Action, FileKeys, JobKeys
from pivot.daemon.job_specs import detach_hosts, read_key_files, ready_spec, resolved, spec_of
from pivot.daemon.jobs import HANDOVERS, Config, Job, JobSpec, Timing
from pivot.daemon.key_problems import KeyProblem, about
from pivot.daemon.schedules import parse_schedule, parse_zone
from pivot.durations import parse_duration, show_duration
from pivot.errors import PivotError, UsageError
from pivot.files.documents import Document
from pivot.files.limits import printable
from pivot.files.models import MAX_PROBLEMS_SHOWN, read_settings, validate
from pivot.kube.access import Access
from pivot.objects import paths

HANDOVER_DEADLINE = 600.0
DEFAULT_TIMEOUT = 3600.0
MOST_JOBS = 1000
_MOST_SLOTS_WALKED = 10_000

_VARIABLE = re.compile(r"\$\{\w{1,64}[^}]{0,64}\}|\$\(\w{1,64}\)|\$[A-Z_][A-Z0-9_]{1,63}")
_JOB_NAME = re.compile(r"[a-z0-9]([-a-z0-9]{0,38}[a-z0-9])?")


def read_config(path: Path, *, keys_may_come_later: bool = True) -> Config:
    """A daemon starts without a job's key files, since a Secret may be mounted late."""
    document, *more = read_settings(path)
    if more:
        raise more[0].error((), "a second document starts here.", "Join the two into one.")
    _refuse_unasked(document)
    _refuse_variables(document)
    # Not resolved: behind a ConfigMap's symlink is a folder that the next update removes.
    return _Reader(document, path.absolute().parent, keys_may_come_later).config()


def suggestion(name: str, known: Iterable[str]) -> str:
    names = sorted(known)
    close = difflib.get_close_matches(name.lower()[:100], names, n=1)
    return f"Did you mean `{close[0]}`?" if close else f"The names are: {', '.join(names)}."


def _refuse_unasked(document: Document) -> None:
    """Comes first, since other messages quote values, or would call these keys misspelt."""
    jobs = document.value.get("jobs") if isinstance(document.value, dict) else None
    for name, job in jobs.items() if isinstance(jobs, dict) else ():
        for key, value in job.items() if isinstance(job, dict) else ():
            if PRIVATE_KEY.search(str(value)):
                raise document.error(
                    ("jobs", name, key),
                    "this is a private key.",
                    "`recipients` takes its public key, and `identities` its file.",
                )
            if key in ("source_is_down", "max_age"):
                raise document.error(
                    ("jobs", name, key),
                    "the daemon never fails over without the source.",
                    "A source that is cut off may still run. Use `pivot failover` by hand.",
                )


def _refuse_variables(document: Document) -> None:
    """Else a store would be a directory of that name, and nobody would notice until too late."""
    for at, value in paths.leaves(document.value):
        if isinstance(value, str) and (found := _VARIABLE.search(value)):
            raise document.error(
                at,
                f"pivot does not expand variables such as {found[0]}.",
                "Write the value itself, or make the file with `envsubst`.",
            )


class _Reader:
    def __init__(self, document: Document, folder: Path, keys_may_come_later: bool) -> None:
        self._keys_may_come_later = keys_may_come_later
        self._document = document
        self._folder = folder
        (self._file,) = validate([document], FileKeys)
        self._access: dict[str, Access] = {}
        self._problems: list[tuple[int, str]] = []
        self._warnings: list[tuple[int, str]] = []

    def config(self) -> Config:
        file, jobs = self._file, {}
        for name in file.clusters:
            with self._within("clusters", name):
                self._access[name] = self._cluster(name)
        with self._within():
            listen, shared = _address(file.listen), self._shared()
        self._raise_problems()
        for name, keys in file.jobs.items():
            with self._within("jobs", name):
                jobs[name] = self._job(name, keys, shared)
        self._raise_problems()
        return Config(listen, jobs, tuple(text for _, text in sorted(self._warnings)))

    @contextmanager
    def _within(self, *location: str) -> Iterator[None]:
        try:
            yield
        except PivotError as error:
            key = (error.key,) if isinstance(error, KeyProblem) and error.key else ()
            self._problems.append(self._placed((*location, *key), str(error)))

    def _placed(self, location: tuple[str, ...], text: str) -> tuple[int, str]:
        line = self._document.line_of(location)
        return line, printable(f"{self._document.source}:{line}: {'.'.join(location)}: {text}")

    def _raise_problems(self) -> None:
        lines = [text for _, text in sorted(self._problems)]
        if len(lines) > 1:
            heading = f"{printable(self._document.source)} has {len(lines)} problems:"
            shown = "\n  ".join([heading, *lines[:MAX_PROBLEMS_SHOWN]])
            raise UsageError(shown, "Correct those lines.")
        if lines:
            raise UsageError(lines[0])

    def _cluster(self, name: str) -> Access:
        keys = self._file.clusters[name]
        if keys.in_cluster == bool(keys.kubeconfig) or (keys.in_cluster and keys.context):
            raise UsageError("Give either `kubeconfig` or `in_cluster: true`.")
        if keys.in_cluster:
            return Access(in_cluster=True)
        path = resolved(self._folder, keys.kubeconfig)
        # A Secret that is mounted late must not keep the other jobs from starting.
        if not os.path.exists(path):  # noqa: PTH110 (silent about a folder that it may not enter)
            place = ("clusters", name, "kubeconfig")
            self._warnings.append(self._placed(place, f"{path} does not exist."))
        return Access(path, keys.context or None)

    def _shared(self) -> Timing:
        file = self._file
        if len(file.jobs) > MOST_JOBS:
            raise KeyProblem(
                "jobs", f"There are over {MOST_JOBS} jobs.", "Share them among several daemons."
            )
        self._check_cluster("home", file.home)
        with about("state_namespace"):
            check_namespace(file.state_namespace, "--state-namespace")
        with about("time_zone"):
            zone = parse_zone(file.time_zone)
        return Timing(
            zone=zone,
            lease_seconds=round(_seconds("job_lease_duration", file.job_lease_duration)),
            status_interval=_seconds("status_interval", file.status_interval),
            failover_check_interval=_seconds(
                "failover_check_interval", file.failover_check_interval
            ),
        )

    def _check_cluster(self, key: str, name: str) -> None:
        if name and name not in self._file.clusters:
            raise KeyProblem(
                key, f"No cluster is called {name!r}.", suggestion(name, self._file.clusters)
            )

    def _job(self, name: str, keys: JobKeys, shared: Timing) -> Job:
        _check_keys(name, keys)
        given, file, access = keys.given(), self._file, self._access
        for key in ("from", "to", "home", "tinkerbell"):
            self._check_cluster(key, given.get(key, ""))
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
        cluster_names, timing = self._cluster_names(keys, home), _timing(keys, shared)
        if timing.schedule and not timing.schedule.after(datetime.now(UTC)):
            self._warnings.append(self._placed(("jobs", name, "schedule"), "That time has passed."))
        spec = spec_of(name, keys, clusters, self._folder)
        try:
            read_key_files(keys, self._folder)
        except KeyProblem as error:
            found = self._warnings if self._keys_may_come_later else self._problems
            found.append(self._placed(("jobs", name, error.key), str(error)))
        if doubt := _count_defeats_age(spec, timing):
            self._warnings.append(self._placed(("jobs", name, "keep"), doubt))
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
            ready=ready_spec(keys, spec.fleet, self._folder) if keys.action == "sync" else None,
            dry_run=keys.dry_run,
            detach_hosts=detach_hosts(keys),
            report=resolved(self._folder, keys.report) if keys.report else "",
        )

    def _cluster_names(self, keys: JobKeys, home: str) -> tuple[str, ...]:
        if keys.action == "drill":
            return ()
        others = [keys.to] if keys.to else []
        if keys.action == "snapshot" and keys.follow_epoch:
            pairs = [(job.source, job.to) for job in self._file.jobs.values() if job.source]
            others = [home, *(cluster for pair in pairs if keys.source in pair for cluster in pair)]
        return tuple(dict.fromkeys([keys.source, *sorted(set(others) & self._access.keys())]))


def _check_keys(name: str, keys: JobKeys) -> None:
    action, given = keys.action, keys.given()
    if not _JOB_NAME.fullmatch(name):
        raise UsageError("A job's name has up to 40 lower-case letters, digits and inner hyphens.")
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
    for one, other in (
        ("watch", "schedule"),
        ("watch", "dry_run"),
        ("home", "to"),
        ("wave_size", "plan"),
        ("alternate", "patches"),
        ("alternate", "translate"),
    ):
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
        deadline = _seconds("start_deadline", keys.start_deadline)
    return replace(
        shared,
        schedule=schedule,
        zone=zone,
        continuous=keys.watch,
        suspended=keys.suspend,
        start_deadline=deadline,
        timeout=_seconds("timeout", keys.timeout) if keys.timeout else timeout,
        retries=keys.retries,
        backoff=_seconds("retry_backoff", keys.retry_backoff),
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


def _seconds(key: str, text: str) -> float:
    with about(key):
        seconds = parse_duration(text)
    if not 1 <= seconds <= 366 * 86400:
        raise KeyProblem(key, f"{text!r} is out of range.", "Give a duration from 1s to 366d.")
    return seconds


def _address(text: str) -> tuple[str, int]:
    found = re.fullmatch(r"(?:(?:\[([0-9a-fA-F:.]+)\]|([\w.-]*)):)?([0-9]{1,5})", text)
    if not found or int(found[3]) > 65535:
        raise KeyProblem("listen", f"{text!r} is not an address.", "Write it like 127.0.0.1:9464.")
    return found[1] or found[2] or "127.0.0.1", int(found[3])
