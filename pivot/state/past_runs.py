"""What has happened in a cluster: one ConfigMap of its latest runs. It outlasts their records."""

import secrets
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields, replace
from datetime import UTC, datetime

from pivot import tasks
from pivot.cluster.live import LiveCluster
from pivot.errors import RefusedError
from pivot.graph.model import SOURCE, TARGET
from pivot.kube.errors import ApiError, DeniedError, ForbiddenError
from pivot.objects import paths
from pivot.objects.keys import Key, Obj
from pivot.state.records import SOURCE_DOWN_FAILOVER, Record, State
from pivot.state.store import JsonFormat, Store, damaged, located

MOST_RUNS = 200
_MOST_NAMESPACES = 20
_FORMAT, _NAME = JsonFormat("history", version=1), "pivot-history"
_REVIEW = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}


@dataclass(frozen=True, kw_only=True)
class PastRun:
    id: str
    command: str
    # What else tells it from others of its command, such as its wave.
    note: str = ""
    outcome: str = State.DONE.value
    started: str
    finished: str | None = None
    # As the cluster knows whoever finished it. Empty if the cluster does not say.
    user: str = ""
    source: str = ""
    target: str = ""
    # Empty if they are too many to list.
    namespaces: list[str] = field(default_factory=list)
    objects: int = 0
    freeze_seconds: float | None = None

    @classmethod
    def of(cls, command: str, started: str, keys: Collection[Key]) -> "PastRun":
        """For a command that has no record in the journal, and has just ended."""
        return cls(
            id=secrets.token_hex(5),
            command=command,
            started=started,
            finished=now(),
            namespaces=_few(key.namespace for key in keys),
            objects=len(keys),
        )

    @classmethod
    def of_record(cls, record: Record) -> "PastRun":
        is_alone, wave = record.operation == SOURCE_DOWN_FAILOVER, record.wave
        command = record.command or ("failover" if is_alone else record.operation)
        note = f"wave {wave.number} of {wave.of}" if wave else ""
        freeze = record.seconds_paused()
        if freeze is not None and "unpaused" not in record.times and record.state.finished:
            paused, finished = record.time("paused"), record.time("finished")
            freeze = (finished - paused).total_seconds() if paused and finished else None
        return cls(
            id=record.id,
            command="restore" if record.source.stored_as and not is_alone else command,
            note="source down" if is_alone and command == "failover" else note,
            outcome="overtaken" if record.overtaken else record.state.value,
            started=record.times.get("started", ""),
            finished=record.times.get("finished"),
            source=record.source.server,
            target=record.target.server,
            namespaces=_few(
                n for side in (SOURCE, TARGET) for n in record.namespaces.get(side, ())
            ),
            objects=record.counts.get("move", 0),
            freeze_seconds=None if freeze is None else round(freeze, 3),
        )


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


async def add(clusters: Iterable[LiveCluster], run: PastRun) -> None:
    """Safe to repeat. A history that is refused or damaged fails no run."""

    async def add_to(cluster: LiveCluster) -> None:
        async def change(document: Obj | None) -> Obj:
            runs = document["runs"] if document else []
            if document and any(each["id"] == run.id for each in runs):
                return document
            entry = asdict(replace(run, user=await _user(cluster)))
            return {"runs": [*runs, entry][-MOST_RUNS:]}

        with suppress(DeniedError, ForbiddenError, RefusedError):
            await Store(cluster, _FORMAT).change(_NAME, change)

    await tasks.each(add_to, clusters)


async def read(cluster: LiveCluster) -> list[PastRun]:
    names = {each.name for each in fields(PastRun)}
    try:
        return [
            PastRun(**{name: value for name, value in each.items() if name in names})
            for document in await Store(cluster, _FORMAT).read_all()
            for each in document["runs"]
        ]
    except (KeyError, TypeError, AttributeError):
        raise damaged(located(cluster, _NAME)) from None


async def _user(cluster: LiveCluster) -> str:
    """Kubernetes tells from 1.28 on. The review stores nothing."""
    with suppress(ApiError):
        path = f"/apis/{_REVIEW['apiVersion']}/selfsubjectreviews"
        reply = await cluster.client.request("POST", path, query={"dryRun": "All"}, body=_REVIEW)
        return str(paths.get(reply, "status.userInfo.username", ""))[:256]
    return ""


def _few(namespaces: Iterable[str]) -> list[str]:
    names = sorted(set(namespaces) - {""})
    return names if len(names) <= _MOST_NAMESPACES else []
