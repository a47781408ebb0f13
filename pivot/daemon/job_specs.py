"""Turns a job's keys into the `Spec` of its operation."""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from itertools import filterfalse
from pathlib import Path

from pivot.api import values
from pivot.api.destination import Destination, Retention
from pivot.api.options import (
    FleetOptions,
    HandoverOptions,
    Kubeconfigs,
    Limits,
    SelectionOptions,
    StoreOptions,
)
from pivot.api.specs import (
    DrillSpec,
    FailoverSpec,
    MoveSpec,
    PlanSpec,
    ReadySpec,
    SnapshotSpec,
    SyncSpec,
)
from pivot.daemon.file_format import JobKeys
from pivot.daemon.jobs import JobSpec
from pivot.daemon.key_problems import about
from pivot.errors import UsageError
from pivot.files.edits import load_edits
from pivot.files.rules import rules_with
from pivot.move.opening import all_checks
from pivot.move.translating import translation_named
from pivot.objects.patterns import Pattern
from pivot.objects.selectors import parse_selector
from pivot.plan.allowances import parse_allowances
from pivot.plan.hooks import Hook
from pivot.snapshots.store.backends import check_location, is_url
from pivot.snapshots.store.keys import load_identities, load_recipients

# A round that waits for a dead source keeps the standby's Lease, and a failover waits only 30 s
# for that. The next round makes up for one that gave up early.
_SYNC_LIMITS = Limits(request_timeout=10, retry_for=10)
_PUBLIC_KEY = re.compile(r"age1[a-z0-9]+$|(ssh|ecdsa|sk)-\S+ ")


def spec_of(
    name: str,
    keys: JobKeys,
    kubeconfigs: Kubeconfigs,
    folder: Path,
    hooks: tuple[Hook, ...],
    confined_to: frozenset[str] | None,
) -> JobSpec:
    """Paths are relative to `folder`."""
    with about():
        fleet = FleetOptions(
            kubeconfigs=kubeconfigs,
            selection=replace(_selection(keys, folder), confined_to=confined_to),
            limits=_limits(keys),
            allow=tuple(keys.allow),
            hooks=hooks,
        )
        spec = _spec(name, keys, fleet, folder)
    _check_ahead(fleet, keys)
    return spec


def resolved(folder: Path, name: str) -> str:
    return str(folder / os.path.expanduser(name))  # noqa: PTH111 (Path's raises for an unknown user)


def read_key_files(recipients: list[str], identities: list[str], folder: Path) -> None:
    """Raises if a run that began now would not get its keys."""
    # Reading a pipe would take the key away from the run.
    with about("recipients"):
        load_recipients(list(filterfalse(_is_pipe, _recipients(recipients, folder))))
    with about("identities"):
        load_identities(list(filterfalse(_is_pipe, _paths(folder, identities))))


def _is_pipe(path: str) -> bool:
    return os.path.exists(path) and not os.path.isfile(path)  # noqa: PTH110, PTH113 (Path's raise)


def detach_hosts(keys: JobKeys) -> bool | None:
    with about():
        return values.detach_hosts(keys.detach_hosts, keys.no_detach_hosts)


def _spec(name: str, keys: JobKeys, fleet: FleetOptions, folder: Path) -> JobSpec:
    match keys.action:
        case "snapshot":
            destination = Destination(
                store=_store(folder, keys.store),
                recipients=_recipients(keys.recipients, folder),
                no_encryption=keys.no_encryption,
                # A name derived from the source would start a new series at each failover.
                fleet=keys.fleet or name,
                retention=_retention(keys),
            )
            return SnapshotSpec(fleet=fleet, destination=destination)
        case "sync":
            return SyncSpec(fleet=fleet, dry_run=keys.dry_run)
        case "drill":
            identities = _paths(folder, keys.identities)
            store = StoreOptions(_store(folder, keys.store), identities, keys.snapshot)
            return DrillSpec(fleet=fleet, store=store)
        case "failover":
            return FailoverSpec(fleet=fleet, handover=_handover(keys), dry_run=keys.dry_run)
        case "move":
            return (PlanSpec if keys.dry_run else MoveSpec)(
                fleet=fleet,
                handover=_handover(keys),
                plan_file=Path(resolved(folder, keys.plan)) if keys.plan else None,
                backup=_backup(keys, folder),
            )


def ready_spec(keys: JobKeys, fleet: FleetOptions, folder: Path) -> ReadySpec:
    store = StoreOptions(_store(folder, keys.store), (), keys.snapshot) if keys.store else None
    with about():
        max_age = values.seconds_if_given("--ready-max-age", keys.ready_max_age)
    return ReadySpec(fleet=fleet, store=store, max_age=max_age)


def _retention(keys: JobKeys) -> Retention | None:
    if not any(key.startswith("keep") for key in keys.model_fields_set):
        return None
    return values.retention(
        keys.keep,
        keys.keep_for or None,
        hourly=keys.keep_hourly,
        daily=keys.keep_daily,
        weekly=keys.keep_weekly,
        monthly=keys.keep_monthly,
    )


def _selection(keys: JobKeys, folder: Path) -> SelectionOptions:
    if keys.selector:
        values.refuse_empty("--selector", keys.selector)
    return SelectionOptions(
        namespaces=values.narrowing_names("--namespace", keys.namespaces),
        all_namespaces=keys.all_namespaces,
        clusters=values.narrowing_names("--cluster", keys.clusters),
        selector=keys.selector,
        spares=keys.spares,
        include=values.names(keys.include),
        exclude=values.narrowing_names("--exclude", keys.exclude),
        skip_unready=keys.skip_unready,
        to_namespace=keys.to_namespace,
        namespace_map=keys.namespace_map,
        patch_files=_paths(folder, keys.patches),
        provider_files=_paths(folder, keys.provider_files),
        translate=keys.translate,
    )


def _limits(keys: JobKeys) -> Limits:
    usual = _SYNC_LIMITS if keys.action == "sync" else Limits()

    def seconds(flag: str, text: str, default: float) -> float:
        return values.seconds(flag, text) if text else default

    return Limits(
        concurrency=keys.concurrency,
        qps=keys.qps,
        request_timeout=seconds("--request-timeout", keys.request_timeout, usual.request_timeout),
        retry_for=seconds("--retry-for", keys.retry_for, usual.retry_for),
        pause_timeout=seconds("--pause-timeout", keys.pause_timeout, usual.pause_timeout),
        lease_seconds=int(seconds("--lease-duration", keys.lease_duration, usual.lease_seconds)),
    )


def _handover(keys: JobKeys) -> HandoverOptions:
    return HandoverOptions(
        wait=values.seconds_if_given("--wait", keys.wait) or 0,
        wait_healthy=values.seconds_if_given("--wait-healthy", keys.wait_healthy),
        wave_size=keys.wave_size,
        stage=not keys.no_stage,
        detach_hosts=detach_hosts(keys),
        rollback=not keys.no_rollback,
        suspend_gitops=keys.suspend_gitops,
    )


def _backup(keys: JobKeys, folder: Path) -> Destination | None:
    if not keys.backup_to:
        if keys.recipients or keys.no_encryption:
            raise UsageError("No store is given for the backup.", "Give `backup_to`.")
        return None
    return Destination(
        store=_store(folder, keys.backup_to),
        recipients=_recipients(keys.recipients, folder),
        no_encryption=keys.no_encryption,
    )


def _paths(folder: Path, names: list[str]) -> tuple[str, ...]:
    return tuple(resolved(folder, name) for name in names)


def _store(folder: Path, location: str) -> str:
    return location if is_url(location) else resolved(folder, location)


def _recipients(given: list[str], folder: Path) -> tuple[str, ...]:
    return tuple(r if _PUBLIC_KEY.match(r) else resolved(folder, r) for r in given)


def _check_ahead(fleet: FleetOptions, keys: JobKeys) -> None:
    """What a command finds out as it starts, a job must know long before its night comes."""
    selection = fleet.selection
    with about("provider_files"):
        rules = rules_with(selection.provider_files)
    checks: dict[str, Callable[[], object]] = {
        "allow": lambda: parse_allowances(fleet.allow, all_checks(rules)),
        "translate": lambda: translation_named(selection.translate, rules),
        "selector": lambda: parse_selector(selection.selector),
        "include": lambda: [Pattern.parse(each) for each in selection.include],
        "exclude": lambda: [Pattern.parse(each) for each in selection.exclude],
        "patches": lambda: [load_edits(Path(each)) for each in selection.patch_files],
        "recipients": lambda: load_recipients(list(filter(_PUBLIC_KEY.match, keys.recipients))),
        "store": lambda: check_location(keys.store),
        "backup_to": lambda: check_location(keys.backup_to),
    }
    for key, check in checks.items():
        if key in keys.model_fields_set:
            with about(key):
                check()
