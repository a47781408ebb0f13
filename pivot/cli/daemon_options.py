"""Turns a job's keys into its command's flags, and those into options as the command does."""

import re
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from pivot.api.destination import Destination, Retention, check_fleet
from pivot.api.specs import Kubeconfigs, MoveOptions, StoreOptions, check_namespace
from pivot.cli.flags import BehaviourFlags, LimitFlags, MoveFlags, SelectionFlags
from pivot.cli.snapshots import RetentionFlags
from pivot.cli.snapshots_backup import BackupFlags
from pivot.daemon.config import KeyProblem, about, load_config, resolved
from pivot.daemon.file_format import JobKeys
from pivot.daemon.jobs import Config, Work
from pivot.errors import UsageError
from pivot.files.edits import load_edits
from pivot.files.rules import rules_with
from pivot.move.session import all_checks
from pivot.move.translating import translation_named
from pivot.objects.patterns import Pattern
from pivot.objects.selectors import parse_selector
from pivot.plan.allowances import parse_allowances
from pivot.snapshots.store.keys import load_recipients

# Every other key is its flag's name with underscores.
_KEYS = {
    "namespace": "namespaces",
    "cluster": "clusters",
    "patch": "patches",
    "provider_file": "provider_files",
    "recipient": "recipients",
    "identity": "identities",
    "kubeconfig": "from",
    "to_kubeconfig": "to",
    "tinkerbell_kubeconfig": "tinkerbell",
}
# A round that waits for a dead source keeps the standby's Lease, and a failover waits only 30 s
# for that. The next round makes up for one that gave up early.
_SYNC_LIMITS: dict[str, Any] = {"request_timeout": "10s", "retry_for": "10s"}
_FLAG = re.compile(r"(?<![\w'-])(?:--([a-z][a-z-]*)|-n\b)")
_PUBLIC_KEY = re.compile(r"age1[a-z0-9]+$|(ssh|ecdsa|sk)-\S+ ")


def read_config(path: Path) -> Config:
    return load_config(path, _work_of)


def key_of(flag: str) -> str:
    name = flag.removeprefix("--").replace("-", "_")
    return _KEYS.get(name, name)


def _work_of(name: str, keys: JobKeys, clusters: Kubeconfigs, folder: Path) -> Work:
    given = _located(keys.given(), folder)
    try:
        return _work(name, keys.action, given, clusters)
    except UsageError as error:
        named = [key_of(flag or "namespace") for flag in _FLAG.findall(error.cause)]
        key = error.key if isinstance(error, KeyProblem) else next(iter(named), "")
        cause = _reworded(error.cause).removeprefix(f"`{key}`: ")
        raise KeyProblem(key if key in given else "", cause, _reworded(error.remedy)) from None


def _reworded(text: str) -> str:
    return _FLAG.sub(lambda found: f"`{key_of(found[1] or 'namespace')}`", text)


def _located(given: dict[str, Any], folder: Path) -> dict[str, Any]:
    """With every path made absolute."""
    for key in given.keys() & {"patches", "provider_files", "identities", "recipients"}:
        given[key] = [
            each if key == "recipients" and _PUBLIC_KEY.match(each) else resolved(folder, each)
            for each in given[key]
        ]
    for key in given.keys() & {"store", "backup_to", "plan", "report"}:
        if not re.match(r"(?i)s3:|[a-z][a-z0-9+.-]*://", given[key]):
            given[key] = resolved(folder, given[key])
    return given


def _work(name: str, action: str, given: dict[str, Any], clusters: Kubeconfigs) -> Work:
    renames = given.get("namespace_map", {})
    for key, names in (
        ("namespaces", [part for each in given.get("namespaces", ()) for part in each.split(",")]),
        ("to_namespace", filter(None, [given.get("to_namespace")])),
        ("namespace_map", [*renames, *renames.values()]),
    ):
        with about(key):
            for each in names:
                check_namespace(each.strip())
    values = (_SYNC_LIMITS if action == "sync" else {}) | given
    values |= {"namespace_map": [f"{old}={new}" for old, new in renames.items()]}

    def of(group: Any) -> Any:
        names = (each.name for each in fields(group))
        return group(**{each: values[key_of(each)] for each in names if key_of(each) in values})

    flags = MoveFlags(
        selection=of(SelectionFlags), behaviour=of(BehaviourFlags), limits=of(LimitFlags)
    )
    backup = of(BackupFlags).destination(live_move=True) if action == "move" else None
    options = replace(flags.options(), clusters=clusters, backup=backup)
    _check_ahead(options, given)
    destination = store = None
    if action == "snapshot":
        limits = of(RetentionFlags).limits
        destination = Destination(
            store=given["store"],
            recipients=tuple(given.get("recipients", ())),
            no_encryption=given.get("no_encryption", False),
            # A name derived from the source would start a new series at each failover.
            fleet=given.get("fleet", name),
            retention=None if limits == (None, None) else Retention(*limits),
        )
    if action == "drill":
        identities = tuple(given.get("identities", ()))
        store = StoreOptions(given["store"], identities, given.get("snapshot", ""))
    return Work(
        options=options,
        destination=destination,
        store=store,
        plan=given.get("plan", ""),
        dry_run=given.get("dry_run", False),
        report=given.get("report", ""),
    )


def _check_ahead(options: MoveOptions, given: dict[str, Any]) -> None:
    """What a command finds out as it starts, a job must know long before its night comes."""
    choice = options.choice
    with about("provider_files"):
        rules = rules_with(choice.provider_files)
    checks: dict[str, Any] = {
        "allow": lambda: parse_allowances(options.allow, all_checks(rules)),
        "translate": lambda: translation_named(choice.translate, rules),
        "selector": lambda: parse_selector(choice.selector),
        "include": lambda: [Pattern.parse(each) for each in choice.include],
        "exclude": lambda: [Pattern.parse(each) for each in choice.exclude],
        "patches": lambda: [load_edits(Path(each)) for each in choice.patch_files],
        "recipients": lambda: load_recipients(list(filter(_PUBLIC_KEY.match, given["recipients"]))),
        "fleet": lambda: check_fleet(given["fleet"]),
    }
    for key, check in checks.items():
        if key in given:
            with about(key):
                check()
