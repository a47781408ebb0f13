"""Asks a source whether it is up, before anything is unpaused on the word that it is down."""

from pivot import kube, tasks
from pivot.api.controls import Controls
from pivot.api.events import Notice
from pivot.api.failures import ChecksRefusedError
from pivot.api.options import Limits
from pivot.cluster.opened import Clusters, connected
from pivot.errors import PivotError, UsageError
from pivot.graph.model import SOURCE
from pivot.kube import Access
from pivot.objects.findings import Finding
from pivot.objects.identity import Identity
from pivot.plan.allowances import Allowances
from pivot.plan.standby import SOURCE_ANSWERS
from pivot.providers import load_rules


async def ask_source(
    clusters: Clusters, allowances: Allowances, recorded: Identity | None, given: Access
) -> list[Finding]:
    """Asks the source that is on record, and the one that the user has `given`, if any."""
    target, limits, controls = clusters.target, clusters.limits, clusters.controls
    assert target is not None
    if allowances.allows(SOURCE_ANSWERS, None):
        return []
    # Of course the target answers, also where it has been given the source's address.
    if recorded and (
        recorded.same_as(target.identity) or recorded.server == target.identity.server
    ):
        recorded = None

    async def on_record() -> bool:
        if recorded is None or recorded.stored_as:
            return False
        controls.listener(Notice(f"Making sure that {recorded.server} does not answer."))
        try:
            return await kube.answers(
                recorded.server, recorded.authority, recorded.server_name, limits.request_timeout
            )
        except UsageError as error:
            message = "pivot cannot ask whether the source is down"
            raise ChecksRefusedError([SOURCE_ANSWERS.on(None, message, error.cause)]) from None

    async def named() -> bool:
        # The default context may be any cluster.
        if given == Access():
            return False
        try:
            return await answers(given, limits, controls, but=target.identity.server)
        except PivotError:
            # Its kubeconfig or its credentials may have died with it.
            return False

    by_record, by_name = await tasks.both(on_record, named)
    if not (by_record or by_name):
        return []
    where = f" at {recorded.server}" if by_record and recorded else ""
    return [SOURCE_ANSWERS.on(None, f"the source is not down: it answers{where}")]


async def answers(source: Access, limits: Limits, controls: Controls, *, but: str = "") -> bool:
    """Whether the source completes a TLS handshake, unless it is at `but`."""
    async with connected(SOURCE, source, limits, controls, load_rules()) as client:
        return client.server != but and await client.answers(limits.request_timeout)
