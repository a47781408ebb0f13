"""Reads what a cluster serves from API discovery, without fetching any CRD's schema."""

import base64
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass

from pivot import tasks
from pivot.kube.client import Client
from pivot.kube.errors import ApiError, ForbiddenError, KubeError, UnreachableError
from pivot.objects import meta, paths
from pivot.objects.keys import GroupKind, Obj
from pivot.objects.resources import CRDS, Catalog, Resource, ServedKind

# An aggregated server that is down stays down for longer than a move should wait for it.
GROUP_RETRY = 2.0

_ROOT_KINDS = ("APIGroupDiscoveryList", "APIVersions", "APIGroupList")
# The garbage collector ignores a kind that lacks one of these.
_COLLECTOR_VERBS = frozenset({"list", "watch", "delete"})

# Kubernetes 1.27 to 1.29 serve only v2beta1. Without it, each group costs a request there.
_AGGREGATED = ",".join(
    [
        *(
            f"application/json;g=apidiscovery.k8s.io;v={version};as=APIGroupDiscoveryList"
            for version in ("v2", "v2beta1")
        ),
        "application/json",
    ]
)


@dataclass(frozen=True, slots=True)
class _Found:
    resource: Resource
    short_names: tuple[str, ...]
    collected: bool
    storage_hash: str = ""


async def read_catalog(client: Client) -> Catalog:
    roots = await tasks.each(
        lambda path: client.request("GET", path, accept=_AGGREGATED), ["/api", "/apis"]
    )
    described = all(root.get("kind") in _ROOT_KINDS for root in roots)
    found, unavailable = await _served(client, roots) if described else ([], [])
    # Every cluster has the core group, and others.
    if {bool(each.resource.group) for each in found} != {True, False}:
        raise KubeError(
            f"The {client.name} at {client.server} serves no Kubernetes API.",
            "Check `server` in the kubeconfig.",
        )

    stored, labels = await tasks.both(
        lambda: _storage_hashes(client, [list(each.values()) for each in _by_kind(found).values()]),
        lambda: _crd_labels(client),
    )
    omitted = sorted((labels or {}).keys() - {_crd_name(each.resource) for each in found})
    for late, failed in await tasks.each(lambda crd: _omitted(client, crd), omitted):
        found += late
        unavailable += failed
        stored |= {each.storage_hash for each in late}

    kinds = {}
    for group_kind, versions in _by_kind(found).items():
        resources = [each.resource for each in versions.values()]
        if len(resources) > 1:
            resources.sort(key=lambda each: _storage_hash(each) not in stored)
        crd, first = _crd_name(resources[0]), versions[resources[0].version]
        kinds[group_kind] = ServedKind(
            tuple(resources),
            custom=_looks_custom(group_kind.group) if labels is None else crd in labels,
            labels=(labels or {}).get(crd, {}),
            short_names=first.short_names,
            collected=first.collected,
            aggregated=labels is not None and crd not in labels and _looks_custom(group_kind.group),
        )
    return Catalog(
        kinds, labels_known=labels is not None, unavailable=tuple(sorted({*unavailable}))
    )


def _by_kind(found: list[_Found]) -> dict[GroupKind, dict[str, _Found]]:
    """Discovery lists a group's versions in the server's order of preference."""
    by_kind: dict[GroupKind, dict[str, _Found]] = {}
    for each in found:
        by_kind.setdefault(each.resource.group_kind, {}).setdefault(each.resource.version, each)
    return by_kind


def _crd_name(resource: Resource) -> str:
    return f"{resource.plural}.{resource.group}"


async def _omitted(client: Client, name: str) -> tuple[list[_Found], list[str]]:
    """Discovery lags behind the CRDs, as when an API server has just started.

    Returns what the CRD's own group says of it, and the versions that fail to say anything.
    """
    found, unavailable = [], []
    for crd in (await client.list(CRDS, "", field_selector=f"metadata.name={name}")).items:
        conditions = paths.get(crd, "status.conditions") or ()
        established = any((c["type"], c["status"]) == ("Established", "True") for c in conditions)
        if meta.terminating(crd) or not established:
            continue
        for version in (each["name"] for each in crd["spec"]["versions"] if each["served"]):
            api_version = f"{crd['spec']['group']}/{version}"
            listed = await _legacy(client, api_version) or ()
            if own := [each for each in listed if _crd_name(each.resource) == name]:
                found += own
            else:
                unavailable.append(api_version)
    return found, unavailable


async def _served(client: Client, roots: list[Obj]) -> tuple[list[_Found], list[str]]:
    found: list[_Found] = []
    unavailable: list[str] = []
    legacy: list[str] = []
    for root in roots:
        legacy += root.get("versions") or ()
        for group in root.get("groups") or ():
            legacy += [version["groupVersion"] for version in group["versions"]]
        for group in root.get("items") or ():
            name = (group.get("metadata") or {}).get("name", "")
            for version in group.get("versions") or ():
                if version.get("freshness") == "Stale":
                    unavailable.append(f"{name}/{version['version']}".lstrip("/"))
                else:
                    found += _from_aggregated(name, version)
    answers = await tasks.each(lambda version: _legacy(client, version), legacy)
    for api_version, listed in zip(legacy, answers, strict=True):
        if listed is None:
            unavailable.append(api_version)
        else:
            found += listed
    return found, unavailable


def _from_aggregated(group: str, version: Obj) -> Iterator[_Found]:
    for entry in version.get("resources") or ():
        if "list" in (entry.get("verbs") or ()) and entry.get("responseKind"):
            resource = Resource(
                group,
                version["version"],
                entry["responseKind"]["kind"],
                entry["resource"],
                namespaced=entry["scope"] == "Namespaced",
                has_status=any(
                    each["subresource"] == "status" for each in entry.get("subresources") or ()
                ),
            )
            collected = _COLLECTOR_VERBS.issubset(entry["verbs"])
            yield _Found(resource, tuple(entry.get("shortNames") or ()), collected)


async def _legacy(client: Client, api_version: str) -> list[_Found] | None:
    """None if the group is unavailable."""
    group, _, version = api_version.rpartition("/")
    path = f"/apis/{api_version}" if group else f"/api/{version}"
    try:
        reply = await client.request("GET", path, retry_for=GROUP_RETRY)
    except (ApiError, UnreachableError) as error:
        if group and isinstance(error, ApiError) and error.status not in (401, 429):
            return None
        # Throttling or an outage is no fault of this group, and gets the usual patience.
        reply = await client.request("GET", path)
    if reply.get("kind") != "APIResourceList":
        return None
    entries = reply.get("resources") or ()
    names = {entry["name"] for entry in entries}
    return [
        _Found(
            Resource(
                group,
                version,
                entry["kind"],
                entry["name"],
                namespaced=entry["namespaced"],
                has_status=f"{entry['name']}/status" in names,
            ),
            tuple(entry.get("shortNames") or ()),
            _COLLECTOR_VERBS.issubset(entry["verbs"]),
            entry.get("storageVersionHash", ""),
        )
        for entry in entries
        if "/" not in entry["name"] and "list" in (entry.get("verbs") or ())
    ]


async def _storage_hashes(client: Client, kinds: list[list[_Found]]) -> set[str]:
    """Only legacy discovery has them: one request for each group that has a choice to make."""
    several = [versions[0] for versions in kinds if len(versions) > 1]
    missing = {each.resource.api_version for each in several if not each.storage_hash}
    for listed in await tasks.each(lambda version: _legacy(client, version), sorted(missing)):
        several += listed or ()
    return {each.storage_hash for each in several}


def _storage_hash(resource: Resource) -> str:
    name = f"{resource.group}/{resource.version}/{resource.kind}"
    return base64.b64encode(hashlib.sha256(name.encode()).digest()[:8]).decode()


async def _crd_labels(client: Client) -> dict[str, dict[str, str]] | None:
    try:
        listing = await client.list(CRDS, "", metadata_only=True)
    except ForbiddenError:
        return None
    return {crd["metadata"]["name"]: crd["metadata"].get("labels") or {} for crd in listing.items}


def _looks_custom(group: str) -> bool:
    return "." in group and not group.endswith(".k8s.io")
