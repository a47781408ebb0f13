"""Warnings about what runs around the objects: providers, controllers and image servers."""

import re
from collections import Counter
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

from pivot import tasks
from pivot.cluster.live import LiveCluster
from pivot.graph.fates import Fate
from pivot.move.preflight import checks
from pivot.move.preflight.writes import PlannedWrites, Writes, listed
from pivot.objects import paths
from pivot.objects.findings import Finding
from pivot.objects.keys import GroupKind, Obj
from pivot.objects.resources import LEASES
from pivot.providers.model import Controller

_DEPLOYMENT = GroupKind("apps", "Deployment")
_NODE = GroupKind("", "Node")
_IN_CLUSTER = (".svc", ".cluster.local")
# A leader renews its Lease every few seconds. The rest allows for clocks that differ.
_RECENT = timedelta(minutes=5)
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


async def review_controllers(planned: PlannedWrites) -> list[Finding]:
    target = planned.target
    if target is None or Writes.UNPAUSE not in planned.writes:
        return []

    async def runs(controller: Controller) -> bool | None:
        leases, deployments = await tasks.both(
            lambda: listed(target, LEASES.group_kind, name=controller.lease),
            lambda: listed(target, _DEPLOYMENT, name=controller.deployment),
        )
        if leases is None and deployments is None:
            return None
        return any(map(_is_held, leases or ())) or any(
            paths.get(each, "status.availableReplicas") for each in deployments or ()
        )

    kinds = {key.group_kind for key in planned.placed}
    wanted = sorted({found for kind in kinds if (found := planned.rules.kind(kind).controller)})
    seen = await tasks.each(runs, wanted)
    if None in seen:
        message = (
            "pivot could not check whether the target's controllers run, "
            "because this user may not list leases or deployments"
        )
        return [checks.NOT_CHECKED.on(None, message)]
    absent = ", ".join(each.name for each, found in zip(wanted, seen, strict=True) if not found)
    message = f"the target has no leader Lease and no available Deployment for {absent}"
    return [checks.NO_CONTROLLERS.on(None, message)] if absent else []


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


async def review_hosts(planned: PlannedWrites) -> list[Finding]:
    if planned.source is None or Writes.UNPAUSE not in planned.writes or planned.detach_hosts:
        return []
    known = Counter(
        rule.known_to
        for key in planned.plan.fates.having(Fate.MOVE)
        if (rule := planned.rules.kind(key)).known_to
        and rule.detach
        and rule.detach.applies(planned.objects[key])
        and not rule.detach.done(planned.objects[key])
    )
    return [
        checks.HOSTS_STILL_KNOWN.on(
            None,
            f"the source's {service} will still know {count:,} of the hosts, "
            "and may enforce their last power state",
        )
        for service, count in sorted(known.items())
    ]


def _is_held(lease: Obj) -> bool:
    renewed = paths.get(lease, "spec.renewTime")
    return bool(renewed and paths.get(lease, "spec.holderIdentity")) and (
        datetime.now(UTC) - datetime.fromisoformat(renewed) < _RECENT
    )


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
