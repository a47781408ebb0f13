"""Kubernetes Events for a handover: before its first pause, and once it has ended.

They are a courtesy. None of them makes a freeze longer, and none can fail a run.
"""

import secrets
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime

import trio

from pivot import tasks
from pivot.api.failures import LeaseLostError, StoppedError
from pivot.cluster.leases import LapsedError
from pivot.cluster.live import LiveCluster
from pivot.cluster.opened import Clusters
from pivot.errors import PivotError
from pivot.move.advice import where_it_stands
from pivot.objects import meta
from pivot.objects.keys import Key, Obj, key_of
from pivot.objects.resources import CONFIG_MAPS, Resource
from pivot.state.epochs import Transfer
from pivot.state.journals import Journals
from pivot.state.records import FAILOVER, MOVE, Record, State

EVENTS = Resource("", "v1", "Event", "events")

# For all the Events of one moment. It is less than the grace that a stop gives.
_SECONDS = 2.0
_MOST_CLUSTERS = 200


async def announce_start(journals: Journals, record: Record) -> None:
    if "paused" not in record.times:
        await _post(journals, record, "Started", "has begun.")


@asynccontextmanager
async def announcing(
    journals: Journals, latest: Callable[[], Record | None]
) -> AsyncIterator[None]:
    """Says how the code inside has ended. `latest` gives None if no run was begun or resumed."""
    try:
        yield
    except (StoppedError, LeaseLostError):
        raise
    except PivotError:
        # The cause may quote a webhook, and more people can read Events than the fleet.
        if record := latest():
            await _post(journals, record, "Failed", f"has failed. {where_it_stands(record)}")
        raise
    if record := latest():
        await announce_end(journals, record)


async def announce_end(journals: Journals, record: Record) -> None:
    if record.state is State.ROLLED_BACK:
        await _post(journals, record, "RolledBack", "was rolled back.")
    else:
        paused = record.seconds_paused()
        freeze = "" if paused is None else f" The fleet was paused for {paused:.1f} s."
        await _post(journals, record, "Completed", f"is done.{freeze}")


async def _post(journals: Journals, record: Record, stage: str, text: str) -> None:
    clusters = journals.clusters
    noun = "Move" if record.operation == MOVE else "Failover"
    if record.source.stored_as and record.operation == MOVE:
        noun = "Restore"
    message = f"{noun} {record.id} from {record.source.server} to {record.target.server} {text}"
    about = [
        (store.cluster, _reference(CONFIG_MAPS, key_of(config_map), meta.uid(config_map)))
        for store in journals.stores
        if (config_map := store.stored(record.id))
    ]
    if stage == "Completed":
        about += _handed_over(clusters, record)
    now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"

    async def post(each: tuple[LiveCluster, Obj]) -> None:
        cluster, reference = each
        event = {
            "apiVersion": "v1",
            "kind": EVENTS.kind,
            "metadata": {
                "name": f"pivot-{record.id}.{secrets.token_hex(6)}",
                # Kubernetes keeps the Events of cluster-scoped objects there.
                "namespace": reference["namespace"] or "default",
            },
            "involvedObject": reference,
            "type": "Warning" if stage == "Failed" else "Normal",
            "reason": noun + stage,
            "message": message,
            "source": {"component": "pivot"},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        with suppress(PivotError, LapsedError):
            await cluster.client.create(EVENTS, event)

    if not clusters.controls.stop.requested:
        with trio.move_on_after(_SECONDS):
            await tasks.each(post, about)


def _handed_over(clusters: Clusters, record: Record) -> Iterator[tuple[LiveCluster, Obj]]:
    """Spare hosts get none: there can be thousands. A move has left nothing on the source."""
    handed = map(Transfer.from_json, record.transfers)
    named = [each for each in handed if clusters.rules.kind(each.target).is_idle is None]
    kept = clusters.source if record.operation == FAILOVER else None
    for each in named[:_MOST_CLUSTERS]:
        for cluster, key, uid in (
            (clusters.target, each.target, each.target_uid),
            (kept, each.source, each.source_uid),
        ):
            if cluster and key.group_kind in cluster.catalog.kinds:
                yield cluster, _reference(cluster.inventory.resource(key), key, uid)


def _reference(resource: Resource, key: Key, uid: str) -> Obj:
    return {
        "apiVersion": resource.api_version,
        "kind": key.kind,
        "namespace": key.namespace,
        "name": key.name,
        "uid": uid,
    }
