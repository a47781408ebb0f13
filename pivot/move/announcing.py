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
from pivot.errors import PivotError
from pivot.move.history import MOVE
from pivot.move.reports import where_it_stands
from pivot.move.session import Session
from pivot.objects import meta
from pivot.objects.keys import Key, Obj, key_of
from pivot.objects.resources import CONFIG_MAPS, Resource
from pivot.state.epochs import Transfer
from pivot.state.records import Record, State

EVENTS = Resource("", "v1", "Event", "events")

# For all the Events of one moment. It is less than the grace that a stop gives.
_SECONDS = 2.0
_MOST_CLUSTERS = 200


async def announce_start(session: Session, record: Record) -> None:
    if "paused" not in record.times:
        await _post(session, record, "Started", "has begun.")


@asynccontextmanager
async def announcing(session: Session, latest: Callable[[], Record | None]) -> AsyncIterator[None]:
    """Says how the code inside has ended. `latest` gives None if no run was begun or resumed."""
    try:
        yield
    except (StoppedError, LeaseLostError):
        raise
    except PivotError:
        # The cause may quote a webhook, and more people can read Events than the fleet.
        if record := latest():
            await _post(session, record, "Failed", f"has failed. {where_it_stands(record)}")
        raise
    if record := latest():
        await announce_end(session, record)


async def announce_end(session: Session, record: Record) -> None:
    if record.state is State.ROLLED_BACK:
        await _post(session, record, "RolledBack", "was rolled back.")
    else:
        paused = record.seconds_paused()
        freeze = "" if paused is None else f" The fleet was paused for {paused:.1f} s."
        await _post(session, record, "Completed", f"is done.{freeze}")


async def _post(session: Session, record: Record, stage: str, text: str) -> None:
    noun = "Move" if record.operation == MOVE else "Failover"
    if record.source.stored_as and record.operation == MOVE:
        noun = "Restore"
    message = f"{noun} {record.id} from {record.source.server} to {record.target.server} {text}"
    subjects = [
        (store.cluster, _reference(CONFIG_MAPS, key_of(page), meta.uid(page)))
        for store in session.stores
        if (page := store.stored(record.id))
    ]
    if stage == "Completed":
        subjects += _clusters(session, record)
    now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"

    async def post(subject: tuple[LiveCluster, Obj]) -> None:
        cluster, reference = subject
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

    if not session.controls.stop.requested:
        with trio.move_on_after(_SECONDS):
            await tasks.each(post, subjects)


def _clusters(session: Session, record: Record) -> Iterator[tuple[LiveCluster, Obj]]:
    """Spare hosts get none: there can be thousands. A move has left nothing on the source."""
    handed = map(Transfer.from_json, record.transfers)
    clusters = [each for each in handed if session.rules.kind(each.target).is_idle is None]
    kept = session.source if session.options.keep_source else None
    for each in clusters[:_MOST_CLUSTERS]:
        for cluster, key, uid in (
            (session.target, each.target, each.target_uid),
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
