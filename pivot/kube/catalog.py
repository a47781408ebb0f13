"""Reads what a cluster serves from API discovery, without fetching any CRD's schema."""

import base64
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass

from pivot import tasks
from pivot.kube.client import Client
from pivot.kube.errors import ApiError, ForbiddenError, KubeError, UnreachableError
from pivot.objects.keys import GroupKind, Obj
from pivot.objects.resources import CRDS, Catalog, Resource, ServedKind

# An aggregated server that is down stays down for longer than a move should wait for it.
GROUP_RETRY = 2.0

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
    storage_hash: str = ""


async def read_catalog(client: Client) -> Catalog:
    roots = await tasks.each(
        lambda path: client.request("GET", path, accept=_AGGREGATED), ["/api", "/apis"]
    )
    found, unavailable = await _served(client, roots)
    if not found:
        raise KubeError(
            f"The {client.name} at {client.server} serves no Kubernetes API.",
            "Check `server` in the kubeconfig.",
        )

    # Discovery lists a group's versions in the server's order of preference.
    by_kind: dict[GroupKind, dict[str, _Found]] = {}
    for each in found:
        by_kind.setdefault(each.resource.group_kind, {}).setdefault(each.resource.version, each)
    stored, labels = await tasks.both(
        lambda: _storage_hashes(client, [list(each.values()) for each in by_kind.values()]),
        lambda: _crd_labels(client),
    )

    kinds = {}
    for group_kind, versions in by_kind.items():
        resources = [each.resource for each in versions.values()]
        if len(resources) > 1:
            resources.sort(key=lambda each: _storage_hash(each) not in stored)
        crd = f"{resources[0].plural}.{group_kind.group}"
        kinds[group_kind] = ServedKind(
            tuple(resources),
            custom=_looks_custom(group_kind.group) if labels is None else crd in labels,
            labels=(labels or {}).get(crd, {}),
            short_names=versions[resources[0].version].short_names,
        )
    return Catalog(kinds, labels_known=labels is not None, unavailable=tuple(sorted(unavailable)))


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
            yield _Found(resource, tuple(entry.get("shortNames") or ()))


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
