"""Warnings about what runs around the objects: providers and image servers."""

import re
from collections import Counter
from urllib.parse import urlsplit

from pivot import tasks
from pivot.cluster.live import LiveCluster
from pivot.move.preflight import checks
from pivot.move.preflight.writes import PlannedWrites, Writes, listed
from pivot.objects import paths
from pivot.objects.findings import Finding
from pivot.objects.keys import GroupKind, Obj

_NODE = GroupKind("", "Node")
_IN_CLUSTER = (".svc", ".cluster.local")
_VERSION = re.compile(r"v?(\d{1,9})\.(\d{1,9})\.(\d{1,9})(-?)")


async def review_releases(planned: PlannedWrites) -> list[Finding]:
    """An inventory is only a hint: providers that an operator installed are not in it."""
    target, rules = planned.target, planned.rules
    if target is None:
        return []

    def newest(objects: list[Obj]) -> dict[str, str]:
        found = (release(obj) for obj in objects if (release := rules.of(obj).release))
        return dict(sorted(found, key=lambda each: version_order(each[1])))

    entries = [key for key in planned.objects if rules.kind(key).release]
    lists = await tasks.each(lambda k: listed(target, k), {key.group_kind for key in entries})
    theirs = newest([obj for found in lists for obj in found or ()])
    older = [
        f"{name}: source {version}, target {theirs[name]}"
        for name, version in sorted(newest([planned.objects[key] for key in entries]).items())
        if () < version_order(theirs.get(name, "")) < version_order(version)
    ]
    message = "clusterctl's inventory shows older providers on the target than on the source"
    return [checks.PROVIDER_OLDER.on(None, message, *older)] if older else []


def version_order(text: str) -> tuple[int, ...]:
    """Empty if it is no version. Pre-releases come before their release, and are all alike."""
    found = _VERSION.match(text)
    return (*map(int, found.groups()[:3]), not found[4]) if found else ()


async def review_images(planned: PlannedWrites) -> list[Finding]:
    source, rules = planned.source, planned.rules
    if source is None or Writes.UNPAUSE not in planned.writes:
        return []
    servers = Counter(
        server
        for key in planned.plan.fates.carried
        for server in {
            _server(url)
            for pattern in rules.kind(key).image_urls
            for _, url in paths.find(planned.objects[key], pattern)
        }
        if server[0]
    )
    if not servers:
        return []
    sources, targets = await tasks.each(_addresses, (source, planned.target))
    ports = {port for provider in rules.providers for port in provider.image_ports}
    found = [
        f"{host}{f':{port}' if port else ''}, in {count:,} of the objects"
        for (host, port), count in sorted(servers.items())
        if host not in targets and (host in sources or host.endswith(_IN_CLUSTER) or port in ports)
    ]
    message = "the source seems to serve images that the fleet needs"
    return [checks.IMAGES_ON_SOURCE.on(None, message, *found)] if found else []


def _server(url: object) -> tuple[str, int]:
    """No more than this is ever shown, since a URL can hold a password or a token."""
    try:
        parts = urlsplit(str(url))
        return parts.hostname or "", parts.port or 0
    except ValueError:
        return "", 0


async def _addresses(cluster: LiveCluster | None) -> set[str]:
    if cluster is None:
        return set()
    nodes = await listed(cluster, _NODE) or []
    found = {str(address) for _, address in paths.find(nodes, "[].status.addresses[].address")}
    return {_server(cluster.client.server)[0], *found}
