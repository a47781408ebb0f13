"""`--from-directory`: the files that pivot or clusterctl wrote, as a move's source."""

import hashlib
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

import orjson

from pivot.engine.events import Notice
from pivot.engine.sites import Identity
from pivot.errors import UsageError
from pivot.graph.fates import Fate, Fates
from pivot.graph.model import TARGET
from pivot.kube import read_catalog
from pivot.objects import meta
from pivot.objects.findings import Finding
from pivot.objects.keys import NAMESPACE, Key, Obj, key_of
from pivot.objects.resources import Catalog
from pivot.operations.controls import Controls
from pivot.operations.options import MoveOptions
from pivot.operations.provider_files import rules_with
from pivot.operations.session import Stored, connected
from pivot.plan import checks
from pivot.providers import clusterctl
from pivot.snapshots.directory import read_directory, shown
from pivot.snapshots.directory_index import as_they_were


async def from_directory(options: MoveOptions, controls: Controls, path: Path) -> Stored:
    """The directory's objects as their users left them, to be a move's source."""
    rules, access = rules_with(options.choice.provider_files), options.clusters.target
    assert access is not None
    objects, origin = as_they_were(
        read_directory(path, lambda skipped: controls.listener(Notice(f"Skipped {skipped}.")))
    )
    with controls.stop.watching():
        async with connected(TARGET, access, options.pace, controls, rules) as client:
            if access.kubeconfig is None:
                controls.listener(Notice(f"No --to-kubeconfig: the target is {client.server}."))
            homes = options.choice.namespaces or (client.default_namespace,)
            objects = _placed(objects, await read_catalog(client), homes)
    objects = clusterctl.without_backup_pauses(objects, rules)
    # Not by path or content: a run must be found again on another machine, and after a fix.
    members = orjson.dumps(sorted((*key, meta.uid(obj)) for key, obj in objects.items()))
    identity = Identity(f"directory:{hashlib.sha256(members).hexdigest()[:32]}", shown(path))
    return Stored(identity, list(objects.values()), review=partial(_review, objects, origin.server))


def _placed(objects: Mapping[Key, Obj], catalog: Catalog, homes: tuple[str, ...]) -> dict[Key, Obj]:
    """As kubectl does: a namespace for each object that lacks one, and none where none belongs."""
    placed: dict[Key, Obj] = {}
    for key, obj in objects.items():
        served = catalog.kinds.get(key.group_kind)
        if served and served.preferred.namespaced != bool(key.namespace):
            if not key.namespace and len(set(homes)) > 1:
                raise UsageError(f"{key} has no namespace.", "Give one -n, or add it to the file.")
            obj = meta.with_metadata(obj, namespace="" if key.namespace else homes[0])
        if placed.setdefault(key_of(obj), obj) != obj:
            raise UsageError(
                f"{key_of(obj)} is in the directory twice, with and without a namespace.",
                "Remove one of the two.",
            )
    return placed


def _review(objects: Mapping[Key, Obj], origin: str, fates: Fates) -> Iterator[Finding]:
    rules = fates.graph.rules
    yield checks.SOURCE_MAY_RUN.on(
        None,
        f"if {origin or 'the cluster that these files came from'} still runs this fleet, "
        "it will have two managers",
    )
    for key, obj in sorted(objects.items()):
        if key in fates.carried:
            yield from clusterctl.check_stored(key, obj, rules)
            if rules.is_paused(obj):
                yield checks.STAYS_PAUSED.on(key, "nothing shows that the backup made its pause")
        elif fates.of.get(key) is Fate.DROP:
            yield checks.NOT_RESTORED.on(key, "it is a finished job, which would run again")
        elif key.group_kind != NAMESPACE:
            why = fates.reasons.get(key, "it is outside the selection")
            yield checks.NOT_RESTORED.on(key, why)
