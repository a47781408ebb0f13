"""UIDs and resourceVersions of the source that objects hold outside their owner references."""

import base64
import binascii
import re
from collections.abc import Callable, Iterator, Mapping

import orjson

from pivot.graph.fates import Fates
from pivot.objects import meta, paths
from pivot.objects.findings import Finding
from pivot.objects.keys import CONFIG_MAP, SECRET, Key, Obj
from pivot.plan import checks
from pivot.providers.model import Kind
from pivot.wording import shortened

_UID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
# Far quicker to look for, since it begins with a fixed character.
_PART_OF_UID = re.compile(r"-[0-9a-f]{4}-[0-9a-f]{4}-")
# Matches `version` and `resourceVersion` alike. It only says which objects are worth a walk.
_VERSION_FIELD = re.compile(r'ersion":"(\d+)"')
_MOST_NAMED = 10


def with_target_uids(
    obj: Obj, rule: Kind, by_uid: Mapping[str, Key], target_uid: Callable[[str], str | None]
) -> Obj:
    for at, uid in _remappable(obj, rule, by_uid):
        obj = paths.put(obj, at, target_uid(uid) or uid)
    return obj


def review_identifiers(fates: Fates) -> Iterator[Finding]:
    """One warning for all that will still name the source. It reads every carried object whole."""
    objects = fates.graph.objects
    # A plain number proves little, so only what credentials are kept in is matched.
    versions = {
        meta.version(obj): key
        for key, obj in objects.items()
        if key.group_kind in (SECRET, CONFIG_MAP)
    }
    found = [line for key in sorted(fates.carried) for line in _stale(key, fates, versions)]
    if found:
        yield checks.STALE_IDENTIFIERS.on(
            None,
            "the copies will still contain UIDs or resourceVersions of the source's objects "
            f"({len(found):,} in all)",
            *shortened(found, _MOST_NAMED),
        )


def _remappable(
    obj: Obj, rule: Kind, by_uid: Mapping[str, Key]
) -> list[tuple[paths.FieldPath, str]]:
    """The fields that the provider lists, and references that give both a name and its UID.

    Any other UID may be what a cloud or a Node knows the object by, and must stay as it is.
    """
    found = [each for pattern in rule.uid_fields for each in paths.find(obj, pattern)]
    spec = obj.get("spec")
    if b'"uid":' in orjson.dumps(spec):
        found += [
            (at, uid)
            for at, uid in paths.leaves(spec, ("spec",))
            if at[-1] == "uid"
            and uid in by_uid
            and paths.get(obj, (*at[:-1], "name")) == by_uid[uid].name
            and not any(paths.within(at, secret) for secret in rule.secret_fields)
        ]
    return [(at, uid) for at, uid in found if isinstance(uid, str)]


def _stale(key: Key, fates: Fates, versions: Mapping[str, Key]) -> Iterator[str]:
    graph = fates.graph
    rule, obj = graph.rules.kind(key), _searched(key, fates)
    text = orjson.dumps(obj).decode()
    uids = _UID.findall(text) if _PART_OF_UID.search(text) else ()
    numbers = _VERSION_FIELD.findall(text)
    if graph.by_uid.keys().isdisjoint(uids) and versions.keys().isdisjoint(numbers):
        return
    remapped = {at for at, _ in _remappable(obj, rule, graph.by_uid)}
    for at, value in paths.leaves(obj):
        if not isinstance(value, str):
            continue
        # A key inside a secret field can be secret too.
        hidden = next((each for each in rule.secret_fields if paths.within(at, each)), None)
        place = f"{key}: {hidden or paths.show(at)} holds"
        if (at in remapped or at[0] == "status") and graph.by_uid.get(value) in fates.carried:
            continue
        for uid in dict.fromkeys(_UID.findall(f"{paths.show(at)} {value}")):
            if uid in graph.by_uid:
                yield f"{place} the UID of {graph.by_uid[uid]}"
        if (
            value in versions
            and str(at[-1]).lower().endswith("version")
            and not any(paths.within(at, stored.path) for stored in rule.stored_versions)
        ):
            yield f"{place} the resourceVersion of {versions[value]}"


def _searched(key: Key, fates: Fates) -> Obj:
    rules = fates.graph.rules
    obj = rules.portable(fates.graph.objects[key])
    if rewrite := rules.kind(key).rewrite:
        obj = rewrite(obj, lambda namespace: namespace)
    obj = {**obj, "metadata": {"labels": meta.labels(obj), "annotations": meta.annotations(obj)}}
    if key.group_kind == SECRET:
        obj["data"] = {name: _decoded(value) for name, value in (obj.get("data") or {}).items()}
    return obj


def _decoded(value: object) -> str:
    try:
        return base64.b64decode(str(value)).decode("ascii", "ignore")
    except (binascii.Error, ValueError):
        return ""
