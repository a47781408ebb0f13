"""The clusters that one operation has opened."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, replace
from functools import partial

from pivot.api.controls import Controls
from pivot.api.options import Limits
from pivot.cluster.live import LiveCluster, open_client
from pivot.cluster.reading.inventory import Inventory
from pivot.cluster.run_leases import RunLeases, leasing
from pivot.kube import Access, Client, ClientSettings
from pivot.objects.findings import Finding
from pivot.objects.identity import CLUSTER_ID, Identity
from pivot.plan import checks
from pivot.providers.rules import Rules


@dataclass(frozen=True, kw_only=True)
class Clusters:
    # None where stored objects stand in for it.
    source: LiveCluster | None
    source_identity: Identity
    source_inventory: Inventory
    # None if no target was given.
    target: LiveCluster | None
    # They hold part of the fleet, and are only read.
    third: Sequence[LiveCluster]
    # Those that get the run's Leases and journal. The first one's journal decides.
    writable: Sequence[LiveCluster]
    # Whether the source was given as the target too, by mistake.
    are_the_same: bool
    # What the clients were opened with.
    rules: Rules
    limits: Limits
    controls: Controls

    @property
    def live(self) -> list[LiveCluster]:
        return list(filter(None, (self.source, self.target, *self.third)))

    @property
    def requests(self) -> int:
        return sum(cluster.client.requests for cluster in self.writable)

    def review_identities(self) -> list[Finding]:
        if not (self.are_the_same and self.target):
            return []
        message = "the source and the target are the same cluster"
        if self.source_identity.server == self.target.identity.server:
            return [checks.SAME_CLUSTER.on(None, message)]
        return [
            checks.SAME_CLUSTER.on(
                None,
                f"{message}, or one was restored from the other's etcd backup",
                remedy=f"{checks.SAME_CLUSTER.remedy} If the target is another, give it an id of "
                f"its own. There, run `kubectl annotate namespace kube-system {CLUSTER_ID}=NAME`.",
            )
        ]

    def writing_only_to(self, cluster: LiveCluster) -> "Clusters":
        return replace(self, writable=[cluster])

    def leasing(self) -> AbstractAsyncContextManager[RunLeases]:
        seconds = self.limits.lease_seconds
        patience = self.limits.retry_for + seconds
        return leasing(self.writable, self.controls.listener, seconds=seconds, patience=patience)


def connected(
    name: str, access: Access, limits: Limits, controls: Controls, rules: Rules
) -> AbstractAsyncContextManager[Client]:
    settings = ClientSettings(
        max_in_flight=limits.concurrency,
        timeout=limits.request_timeout,
        retry_for=limits.retry_for,
        qps=limits.qps,
        on_request=controls.on_request and partial(controls.on_request, name),
        on_warning=controls.on_api_warning and partial(controls.on_api_warning, name),
    )
    return open_client(name, access, settings, rules)
