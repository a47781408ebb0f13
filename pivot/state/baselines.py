"""Where a cluster that has taken over keeps the baselines, until it has fenced the old source.

Each ConfigMap is whole by itself. Their one key is in a Secret. A ConfigMap has `units`, the UIDs
of the originals that were taken over, and `objects`, each copy's baseline by its original's UID.
A baseline has 24 hexadecimal digits for each field: keyed BLAKE2b hashes of its path, and of its
path and value. `fence` moves them into the old source's standby, and the first whole sync drops
them.
"""

import base64
import secrets
from collections.abc import Collection, Mapping, Set
from contextlib import suppress

from pivot import tasks
from pivot.cluster.live import LiveCluster
from pivot.kube.errors import DeniedError, ForbiddenError
from pivot.objects import paths
from pivot.objects.bulk import in_bulk
from pivot.objects.keys import Obj
from pivot.objects.resources import SECRETS
from pivot.plan.baselines import Baseline, Baselines
from pivot.providers.rules import Rules
from pivot.state.parts import Parts
from pivot.state.store import JsonFormat, Store

_FORMAT = JsonFormat("baseline", version=1)
_KEY, _KEY_NAME = Parts(SECRETS, "baseline-key", ("data", "key")), "pivot-baseline-key"
# Far enough below etcd's 1 MiB for an object.
_MOST_CHARACTERS = 600_000


async def record(
    cluster: LiveCluster, rules: Rules, run: str, units: Collection[str], copies: Mapping[str, Obj]
) -> None:
    """`units` and `copies` go by their originals' UIDs. A refusal holds up no recovery: without a
    baseline, the way back only has more to ask."""

    async def save(numbered: tuple[int, dict[str, str]]) -> None:
        async def change(_: Obj | None) -> Obj:
            return {"name": name, "units": sorted(units), "objects": numbered[1]}

        name = f"pivot-baseline-{run}-{numbered[0]}"
        await Store(cluster, _FORMAT).change(name, change)

    with suppress(DeniedError, ForbiddenError):
        if not (key := await _key(cluster)):
            await _KEY.write(cluster, _KEY_NAME, secrets.token_bytes(32))
            key = await _key(cluster)
        await tasks.each(save, enumerate(_divided(copies, rules, key)))


async def read(cluster: LiveCluster, uids: Set[str]) -> Baselines:
    """Those of these originals that are on record, and that this user may read."""
    with suppress(ForbiddenError):
        documents, key = await tasks.both(Store(cluster, _FORMAT).read_all, lambda: _key(cluster))
        return {
            uid: Baseline(key, hashes)
            for document in (documents if key else ())
            for uid, hashes in document["objects"].items()
            if uid in uids
        }
    return {}


async def discard(cluster: LiveCluster, fenced: Set[str]) -> None:
    """`fenced` has the UIDs of the units whose baselines the old source has by now."""
    store = Store(cluster, _FORMAT)

    async def remove(_: Obj | None) -> None:
        return None

    with suppress(ForbiddenError):
        for document in await store.read_all():
            if fenced >= set(document["units"]):
                await store.change(document["name"], remove)


async def _key(cluster: LiveCluster) -> str:
    stored = await cluster.client.get(SECRETS, cluster.state_namespace, _KEY_NAME)
    return base64.b64decode(paths.get(stored, _KEY.path, "")).hex()


@in_bulk()
def _divided(copies: Mapping[str, Obj], rules: Rules, key: str) -> list[dict[str, str]]:
    parts: list[dict[str, str]] = []
    room = 0
    for uid, obj in sorted(copies.items()):
        hashes = Baseline.of(obj, rules, key).hashes
        if (room := room - len(uid) - len(hashes)) < 0:
            parts.append({})
            room = _MOST_CHARACTERS - len(hashes)
        parts[-1][uid] = hashes
    return parts
