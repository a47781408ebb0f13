"""Makes a `Job` of a PivotJob, within what the daemon's file grants to its namespace.

The CRD's rules say much of this sooner. Nothing here relies on them.
"""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from pydantic import ValidationError

from pivot.daemon.file_format import GrantKeys, JobKeys
from pivot.daemon.job_maker import JobMaker, check_name
from pivot.daemon.jobs import HANDOVERS, Job
from pivot.daemon.key_problems import KeyProblem
from pivot.daemon.resources.definitions import FILE_ONLY, FIXED_FOR_HANDOVERS, required_of
from pivot.errors import PivotError
from pivot.files.limits import printable
from pivot.objects import meta, paths
from pivot.objects.keys import Obj, key_of

_CLUSTER_KEYS = ("from", "to", "home", "tinkerbell")
_STORE_KEYS = ("store", "backup_to")


@dataclass(frozen=True, slots=True)
class Admission:
    job: Job | None
    # Why the job is refused, or else empty.
    refusal: str = ""
    # Whether it may begin runs. If not, `job` only finishes a move or failover that has begun.
    is_open: bool = False


def job_name(namespace: str, name: str) -> str:
    """No job in the file has a dot in its name."""
    return f"{namespace}.{name}"


def admit(obj: Obj, neighbours: Sequence[Obj], maker: JobMaker) -> Admission:
    """`neighbours` are the PivotJobs of its namespace."""
    job: Job | None
    try:
        job, refusal = _job(obj, neighbours, maker), ""
    except PivotError as error:
        at = f"spec.{error.key}: " if isinstance(error, KeyProblem) and error.key else ""
        job, refusal = _finishing_only(obj, maker), printable(f"{at}{error}")
    if job and not (refusal or meta.terminating(obj)):
        return Admission(job, is_open=True)
    if not (job and job.hands_over):
        return Admission(None, refusal)
    return Admission(replace(job, timing=replace(job.timing, suspended=True)), refusal)


def _finishing_only(obj: Obj, maker: JobMaker) -> Job | None:
    """From the keys that no edit can have spoilt, and those of its hooks that it may call."""
    spec = obj.get("spec") or {}
    if spec.get("action") in HANDOVERS and meta.finalizers(obj):
        kept = {key: spec[key] for key in ("action", "to", *FIXED_FOR_HANDOVERS) if key in spec}
        hooks = [name for name in spec.get("hooks", ()) if name in _grant(obj, maker).hooks]
        with suppress(PivotError):
            job = _job(obj | {"spec": kept | {"hooks": hooks}}, (), maker)
            return replace(job, only_ends_runs=True)
    return None


def _job(obj: Obj, neighbours: Sequence[Obj], maker: JobMaker) -> Job:
    key, spec, grant = key_of(obj), obj.get("spec") or {}, _grant(obj, maker)
    check_name(key.name)
    keys = _validated(spec)
    _check_within(keys, grant)
    given = spec | _looked_up(keys, maker)
    if grant.provider_files:
        given["provider_files"] = grant.provider_files
    if keys.action == "snapshot":
        given.setdefault("fleet", f"{key.namespace}-{key.name}")
    pairs = [
        *((each.source, each.to) for each in maker.file.jobs.values()),
        *((paths.get(each, "spec.from"), paths.get(each, "spec.to")) for each in neighbours),
    ]
    return maker.job(
        job_name(key.namespace, key.name),
        _validated(given, from_user=False),
        [pair for pair in pairs if all(name in grant.clusters for name in pair)],
        frozenset([*grant.fleet_namespaces, *([""] if grant.cluster_scoped else [])]),
    )


def _grant(obj: Obj, maker: JobMaker) -> GrantKeys:
    assert maker.file.resources is not None
    return maker.file.resources.namespaces[key_of(obj).namespace]


def _validated(spec: Obj, *, from_user: bool = True) -> JobKeys:
    for key in sorted(FILE_ONLY.intersection(spec)) if from_user else ():
        raise KeyProblem(key, "Only a job in the daemon's file may have this key.")
    try:
        return JobKeys.model_validate(spec)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        raise KeyProblem(str(first["loc"][0]), f"{first['msg']}.") from None


def _check_within(keys: JobKeys, grant: GrantKeys) -> None:
    given = keys.given()
    for key in ("namespaces", *required_of(keys.action)):
        if not given.get(key):
            raise KeyProblem(key, f"A {keys.action} needs this key.")
    renamed = [*keys.namespace_map, *keys.namespace_map.values()]
    named: tuple[tuple[str, str, Sequence[str | None], list[str]], ...] = (
        ("namespaces", "namespace", keys.namespaces, grant.fleet_namespaces),
        ("to_namespace", "namespace", [keys.to_namespace], grant.fleet_namespaces),
        ("namespace_map", "namespace", renamed, grant.fleet_namespaces),
        *((k, "cluster", [given.get(k)], grant.clusters) for k in _CLUSTER_KEYS),
        *((k, "store", [given.get(k)], grant.stores) for k in _STORE_KEYS),
        ("recipients", "key", keys.recipients, grant.keys),
        ("identities", "key", keys.identities, grant.keys),
        ("hooks", "hook", keys.hooks, grant.hooks),
    )
    for key, what, names, allowed in named:
        _check_granted(key, what, filter(None, names), allowed)
    if keys.no_encryption and not grant.no_encryption:
        raise KeyProblem(
            "no_encryption",
            "Jobs in this namespace may not store Secrets in the clear.",
            "Name a key in `recipients`.",
        )


def _check_granted(key: str, what: str, names: Iterable[str], allowed: Collection[str]) -> None:
    for name in names:
        if name not in allowed:
            raise KeyProblem(
                key,
                f"Jobs in this namespace may not use the {what} {name[:100]!r}.",
                f"The daemon's configuration grants them: {', '.join(allowed) or 'none'}.",
            )


def _looked_up(keys: JobKeys, maker: JobMaker) -> Obj:
    """What the names stand for."""
    named, given = maker.file.resources, keys.given()
    assert named is not None
    found: Obj = {key: named.stores[given[key]] for key in _STORE_KEYS if key in given}
    for key in {"recipients", "identities"}.intersection(given):
        found[key] = [each for name in given[key] for each in getattr(named.keys[name], key)]
    return found
