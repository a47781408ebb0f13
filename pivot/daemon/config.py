"""Reads the daemon's file, and checks what no single key can show."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pivot.api.destination import PRIVATE_KEY
from pivot.api.options import check_namespace
from pivot.daemon.file_format import FileKeys, JobKeys, ResourcesKeys
from pivot.daemon.job_maker import JobMaker, check_known, check_name, doubts_about, seconds_of
from pivot.daemon.job_specs import read_key_files, resolved
from pivot.daemon.jobs import Job, Timing
from pivot.daemon.key_problems import KeyProblem, about
from pivot.daemon.schedules import parse_zone
from pivot.errors import PivotError, UsageError
from pivot.files.documents import Document
from pivot.files.hooks import hooks_from
from pivot.files.limits import printable
from pivot.files.models import MAX_PROBLEMS_SHOWN, read_settings, validate
from pivot.files.rules import rules_with
from pivot.kube.access import Access
from pivot.move.hooks.calling import faults
from pivot.objects import paths
from pivot.snapshots.store.backends import check_location

MOST_JOBS = 1000

_VARIABLE = re.compile(r"\$\{\w{1,64}[^}]{0,64}\}|\$\(\w{1,64}\)|\$[A-Z_][A-Z0-9_]{1,63}")


@dataclass(frozen=True, slots=True)
class Config:
    listen: tuple[str, int]
    jobs: Mapping[str, Job]
    maker: JobMaker
    # Doubts that do not make the file invalid, each with its line.
    warnings: tuple[str, ...] = ()


def read_config(path: Path, *, keys_may_come_later: bool = True) -> Config:
    """A daemon starts without a job's key files, since a Secret may be mounted late."""
    document, *more = read_settings(path)
    if more:
        raise more[0].error((), "a second document starts here.", "Join the two into one.")
    _refuse_unasked(document)
    _refuse_variables(document)
    # Not resolved: behind a ConfigMap's symlink is a folder that the next update removes.
    return _Reader(document, path.absolute().parent, keys_may_come_later).config()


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
        # A hook's own shell may expand them.
        is_argument = at[:1] == ("hooks",) and at[2:3] == ("command",)
        if isinstance(value, str) and not is_argument and (found := _VARIABLE.search(value)):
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
        maker = JobMaker(file, self._folder, self._access, shared)
        for name, keys in file.jobs.items():
            with self._within("jobs", name):
                jobs[name] = self._job(name, keys, maker)
        for name, hook in hooks_from(file.hooks, self._folder).items():
            for fault in faults(hook):
                self._note_missing(("hooks", name), f"The hook {fault}.")
        if file.resources:
            self._check_resources(file.resources)
        self._raise_problems()
        return Config(listen, jobs, maker, tuple(text for _, text in sorted(self._warnings)))

    def _job(self, name: str, keys: JobKeys, maker: JobMaker) -> Job:
        check_name(name)
        pairs = [(each.source, each.to) for each in self._file.jobs.values() if each.source]
        job = maker.job(name, keys, pairs)
        self._warnings += [self._placed(("jobs", name, k), text) for k, text in doubts_about(job)]
        try:
            read_key_files(keys.recipients, keys.identities, self._folder)
        except KeyProblem as error:
            self._note_missing(("jobs", name, error.key), str(error))
        return job

    def _note_missing(self, location: tuple[str, ...], text: str) -> None:
        found = self._warnings if self._keys_may_come_later else self._problems
        found.append(self._placed(location, text))

    def _check_resources(self, resources: ResourcesKeys) -> None:
        file = self._file
        with self._within("resources"):
            check_known("cluster", "cluster", [resources.cluster], file.clusters)
        for name, location in resources.stores.items():
            with self._within("resources", "stores", name):
                check_location(location)
        for name, keys in resources.keys.items():
            try:
                read_key_files(keys.recipients, keys.identities, self._folder)
            except KeyProblem as error:
                self._note_missing(("resources", "keys", name, error.key), str(error))
        for name, grant in resources.namespaces.items():
            with self._within("resources", "namespaces", name):
                with about("fleet_namespaces"):
                    for each in (name, *grant.fleet_namespaces):
                        check_namespace(each, "--namespace")
                if file.state_namespace in grant.fleet_namespaces:
                    raise KeyProblem(
                        "fleet_namespaces", "It includes pivot's state namespace.", "Take that out."
                    )
                check_known("clusters", "cluster", grant.clusters, file.clusters)
                check_known("stores", "store", grant.stores, resources.stores)
                check_known("keys", "key", grant.keys, resources.keys)
                check_known("hooks", "hook", grant.hooks, file.hooks)
                with about("provider_files"):
                    rules_with([resolved(self._folder, each) for each in grant.provider_files])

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
        if "jobs" not in file.model_fields_set and not file.resources:
            raise KeyProblem("jobs", "The file has neither `jobs` nor `resources`.", "Add one.")
        check_known("home", "cluster", filter(None, [file.home]), file.clusters)
        with about("state_namespace"):
            check_namespace(file.state_namespace, "--state-namespace")
        with about("time_zone"):
            zone = parse_zone(file.time_zone)
        return Timing(
            zone=zone,
            lease_seconds=round(seconds_of("job_lease_duration", file.job_lease_duration)),
            status_interval=seconds_of("status_interval", file.status_interval),
            failover_check_interval=seconds_of(
                "failover_check_interval", file.failover_check_interval
            ),
        )


def _address(text: str) -> tuple[str, int]:
    found = re.fullmatch(r"(?:(?:\[([0-9a-fA-F:.]+)\]|([\w.-]*)):)?([0-9]{1,5})", text)
    if not found or int(found[3]) > 65535:
        raise KeyProblem("listen", f"{text!r} is not an address.", "Write it like 127.0.0.1:9464.")
    return found[1] or found[2] or "127.0.0.1", int(found[3])
