"""Reads from the source all that one snapshot holds."""

from collections.abc import Iterable
from dataclasses import replace

from pivot import tasks
from pivot.api.failures import ChecksRefusedError
from pivot.apply.request import Request
from pivot.cluster.live import LiveCluster
from pivot.cluster.opened import Clusters
from pivot.cluster.self_hosting import self_hosted
from pivot.errors import RefusedError
from pivot.files.rules import descriptions
from pivot.kube import ForbiddenError
from pivot.objects.findings import Finding
from pivot.objects.keys import Key, Obj
from pivot.objects.resources import CRDS, NAMESPACES, Resource
from pivot.plan import checks
from pivot.plan.epochs import units
from pivot.plan.exemptions import unexempted
from pivot.providers.described import DESCRIBED_KIND_UNKNOWN, NO_SAFE_MOVE
from pivot.providers.installed import installed_providers
from pivot.snapshots.model import Snapshot
from pivot.snapshots.reading import Reading, contents, decisions_on, read_fleet, without_foreign
from pivot.state.evidence import read_state

# With these, a snapshot would lack something that was asked for. No other finding stops one.
_REFUSING = (
    checks.EMPTY_SELECTION,
    checks.CLUSTER_NOT_FOUND,
    checks.PATTERN_UNUSED,
    checks.CANNOT_READ,
    DESCRIBED_KIND_UNKNOWN,
)
# With these, a restore would lack something that the fleet needs.
_WARNED_OF = (NO_SAFE_MOVE, checks.REFERENCE_STAYS, checks.REFERENCE_MAY_STAY, checks.LEFT_BEHIND)
_REPORTED = (*_REFUSING, checks.KINDS_NOT_SEEN, *_WARNED_OF)


async def capture(
    clusters: Clusters, request: Request, *, with_standby: bool = False
) -> tuple[Snapshot, dict[Key, str], list[Finding]]:
    cluster, selection = clusters.source, request.selection
    described = descriptions(clusters.rules)
    assert cluster is not None
    reading = await read_fleet(cluster, clusters.rules, request, clusters.controls.listener)
    findings = [_with_own_remedy(each) for each in reading.findings if each.check in _REPORTED]
    # After the objects, so that a handover in between is noticed.
    state = await read_state(cluster)
    if not state.readable:
        unread = checks.CANNOT_READ.on(
            None,
            "cannot tell whether the source still manages the fleet",
            remedy=f"Grant list on configmaps in the namespace {cluster.state_namespace}.",
        )
        findings += request.allowances.mark([unread])
    if any(finding.blocks for finding in findings):
        raise ChecksRefusedError(findings, "Refused. No snapshot was taken.")
    decisions = decisions_on(reading, state)
    reading, left_out = without_foreign(reading, selection, {} if with_standby else decisions)
    fates = reading.fates
    ours = [key for key in units(fates.graph, fates.anchors) if key in fates.carried]
    if left_out and not ours:
        key, reason = min(left_out.items())
        raise RefusedError(
            f"The source manages none of the selected clusters and hosts. {key}: {reason}.",
            "Take the snapshot on the cluster that manages them.",
        )
    objects, unsettled = contents(reading)
    objects = list(map(unexempted, objects))
    findings += [
        each.as_warning()
        for each in reading.findings
        if each.check.harms_copy and each.key in fates.carried
    ]
    surroundings, hosting = await tasks.both(
        lambda: _surroundings(cluster, reading, findings),
        lambda: self_hosted(cluster, fates),
    )
    namespaces, crds = surroundings
    extras = {"providers": described, "unread": sorted(map(list, reading.inventory.unread_kinds()))}
    snapshot = Snapshot(
        id="",
        taken_at=reading.time.replace(microsecond=reading.time.microsecond // 1000 * 1000),
        source_uid=cluster.identity.uid,
        source_server=cluster.identity.server,
        source_authority=cluster.identity.authority,
        source_server_name=cluster.identity.server_name,
        selection=selection.to_json() | {name: more for name, more in extras.items() if more},
        objects=objects,
        namespaces=namespaces,
        crds=crds,
        providers=installed_providers(fates.graph.objects),
        unsettled=unsettled,
        epochs={key: decisions[key].source.number for key in ours},
        self_hosted=hosting,
        consistency=reading.consistency,
    )
    return snapshot, left_out, findings


def _with_own_remedy(finding: Finding) -> Finding:
    if finding.check is checks.KINDS_NOT_SEEN:
        return replace(
            finding, remedy="If the fleet has objects of these kinds, grant list on them."
        )
    if finding.check is NO_SAFE_MOVE:
        finding = replace(
            finding, remedy="pivot cannot restore its Cluster, so back that up in another way too."
        )
    if finding.check in _WARNED_OF:
        return finding.as_warning()
    return finding


async def _surroundings(
    cluster: LiveCluster, reading: Reading, findings: list[Finding]
) -> tuple[list[Obj], list[Obj]]:
    """The Namespaces and CRDs of the objects. A restore can do without either."""

    async def read(resource: Resource, wanted: Iterable[str]) -> list[Obj]:
        try:
            found = await tasks.each(lambda name: cluster.client.get(resource, "", name), wanted)
        except ForbiddenError:
            findings.append(
                checks.KINDS_NOT_SEEN.on(
                    None,
                    f"the snapshot lacks its {resource.kind} objects",
                    remedy=f"Grant get on {resource.plural}.",
                )
            )
            return []
        return list(filter(None, found))

    keys = reading.keys
    served = (cluster.catalog.kinds[kind] for kind in {key.group_kind for key in keys})
    crds = sorted(f"{k.preferred.plural}.{k.preferred.group}" for k in served if k.custom)
    namespaces = sorted({key.namespace for key in keys} - {""})
    return await tasks.both(lambda: read(NAMESPACES, namespaces), lambda: read(CRDS, crds))
