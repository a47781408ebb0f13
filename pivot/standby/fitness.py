"""Whether a standby could run its fleet, once it has taken over.

A failover's dry run asks this. The failover does not: none of it should hold a recovery up.
"""

import base64
from datetime import UTC, datetime

from pivot import tasks
from pivot.cluster.live import LiveCluster
from pivot.cluster.node_check import inline_kubeconfig
from pivot.move import preflight
from pivot.move.preflight.surroundings import version_order
from pivot.move.preflight.writes import listed
from pivot.objects import paths
from pivot.objects.findings import Finding
from pivot.objects.keys import Key, group_of, key_of
from pivot.plan import standby
from pivot.providers.cluster_api import INVENTORY
from pivot.providers.installed import installed_providers
from pivot.standby.unpausing import Unpausing
from pivot.state.standby import Standby


async def review(target: LiveCluster, found: Standby, unpausing: Unpausing) -> list[Finding]:
    graph = unpausing.graph
    paused = [key for key in unpausing.copies if graph.rules.kind(key).pause]
    created = [Key(*each["key"]) for each in unpausing.data]
    expired = await tasks.each(
        lambda key: _review_kubeconfig(target, unpausing, key), unpausing.going
    )
    return [
        *_review_versions(target, found),
        *await _review_providers(target, found),
        *await preflight.review_taking_over(target, paused, created),
        *filter(None, expired),
    ]


def _review_versions(target: LiveCluster, found: Standby) -> list[Finding]:
    served = {
        str(kind): {each.api_version for each in versions.versions}
        for kind, versions in target.catalog.kinds.items()
    }
    behind = [
        f"{kind}: the source stores {version.removeprefix(f'{group_of(version)}/')}"
        for kind, version in found.versions.items()
        if version not in served.get(kind, ())
    ]
    message = "the target's CRDs are missing, or are older than the source's"
    return [standby.PROVIDER_BEHIND.on(None, message, *behind)] if behind else []


async def _review_providers(target: LiveCluster, found: Standby) -> list[Finding]:
    """What an operator has installed is in no inventory, so an empty one says nothing."""
    entries = await listed(target, INVENTORY) if found.providers else None
    installed = installed_providers({key_of(obj): obj for obj in entries or ()})
    ours = {each["name"]: each["version"] for each in installed}
    behind = [
        f"{name}: source {version}, target {ours.get(name, 'none')}"
        for name, version in found.providers.items()
        if ours and (name not in ours or () < version_order(ours[name]) < version_order(version))
    ]
    message = "the target's providers are missing, or are older than the source's"
    return [standby.PROVIDER_BEHIND.on(None, message, *behind)] if behind else []


async def _review_kubeconfig(target: LiveCluster, unpausing: Unpausing, key: Key) -> Finding | None:
    if not (locate := unpausing.graph.rules.kind(key).kubeconfig_at):
        return None
    at, field = locate(key)
    kubeconfig = inline_kubeconfig(paths.get(await target.inventory.peek(at), ("data", field), ""))
    ends = [
        end
        for pattern in (
            "users[].user.client-certificate-data",
            "clusters[].cluster.certificate-authority-data",
        )
        for _, encoded in paths.find(kubeconfig, pattern)
        if (end := _end_of(encoded))
    ]
    if not ends or min(ends) > datetime.now(UTC):
        return None
    return standby.KUBECONFIG_EXPIRED.on(
        key, f"a certificate in {at} expired on {min(ends):%Y-%m-%d}"
    )


def _end_of(encoded: str) -> datetime | None:
    """A bundle may hold an authority that has been replaced, so its latest certificate counts."""
    # cryptography takes a twentieth of a second to import.
    from cryptography.x509 import load_pem_x509_certificates

    try:
        found = load_pem_x509_certificates(base64.b64decode(encoded))
    except ValueError:
        return None
    return max(each.not_valid_after_utc for each in found)
