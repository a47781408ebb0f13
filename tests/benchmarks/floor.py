"""The floor: the writes of a recorded move, sent again with no reading, planning or checking."""

import sys
import time
from collections import defaultdict
from pathlib import Path

import orjson
import trio

from pivot.kube import Access, ClientSettings, connect
from tests.support.commands import between, finish, start
from tests.support.proxy import FaultProxy


def record(planes, namespace):
    """Moves the namespace, and returns each write to the fleet that the servers accepted."""
    writes = []

    def note(side):
        def hook(request):
            ours = f"/namespaces/{namespace}/" in request.path
            if request.answered and request.is_write and ours and request.status < 300:
                created = (
                    orjson.loads(request.response)["metadata"] if request.method == "POST" else {}
                )
                path = (
                    f"{request.path}/{created['name']}"
                    if created
                    else request.path.removesuffix("/status")
                )
                write = (
                    side,
                    request.method,
                    request.path,
                    request.query,
                    request.body,
                    path,
                    created.get("uid"),
                )
                writes.append((request.time, write))

        return hook

    with FaultProxy(planes.source, note(0)) as source, FaultProxy(planes.target, note(1)) as target:
        finish(start("move", *between(source, target, namespace)), timeout=3600).expect(0)
    return [write for _, write in sorted(writes, key=lambda timed: timed[0])]


async def replay(kubeconfigs, writes, owners):
    """In the recorded order. A write waits only for its own object, its owners or dependents."""
    uids, versions, last = {}, {}, {}
    created, gone = defaultdict(trio.Event), defaultdict(trio.Event)
    dependents = defaultdict(list)
    for path, (_, above) in owners.items():
        for uid in above:
            dependents[uid].append(path)

    async def send(clients, write, after, done):
        side, method, path, query, body, name, uid = write
        await after.wait()
        for reference in (body.get("metadata") or {}).get("ownerReferences") or ():
            await created[reference["uid"]].wait()
            reference["uid"] = uids[reference["uid"]]
        if method == "DELETE":
            for dependent in dependents[owners[name][0]]:
                await gone[dependent].wait()
            body.pop("preconditions", None)
        elif method == "PUT":
            body["metadata"] |= {
                "resourceVersion": versions[side, name],
                "uid": uids[body["metadata"]["uid"]],
            }
        else:
            body["metadata"].pop("resourceVersion", None)
        reply = await clients[side].request(method, path, query=query, body=body)
        versions[side, name] = reply["metadata"].get("resourceVersion")
        if uid:
            uids[uid] = reply["metadata"]["uid"]
            created[uid].set()
        if method == "DELETE":
            gone[name].set()
        done.set()

    settings = ClientSettings()
    async with (
        connect(Access(kubeconfigs[0]), settings) as source,
        connect(Access(kubeconfigs[1]), settings) as target,
    ):
        started, ready = time.monotonic(), trio.Event()
        ready.set()
        # The promises forbid touching the source's objects before the copies are whole.
        copying = [w for w in writes if w[0] == 1 and not _unpauses(w)]
        stages = (
            copying,
            [w for w in writes if _pauses(w)],
            [w for w in writes if _unpauses(w)],
            [w for w in writes if w[0] == 0 and not _pauses(w)],
        )
        for stage in stages:
            async with trio.open_nursery() as nursery:
                for write in stage:
                    after, last[write[0], write[5]] = (
                        last.get((write[0], write[5]), ready),
                        trio.Event(),
                    )
                    nursery.start_soon(
                        send, (source, target), write, after, last[write[0], write[5]]
                    )
        return time.monotonic() - started


def _mark(write):
    return (write[4].get("metadata") or {}).get("annotations", {}) if write[1] == "PATCH" else {}


def _pauses(write):
    return write[0] == 0 and bool((_mark(write) or {}).get("pivot.internal/pause"))


def _unpauses(write):
    return write[0] == 1 and (_mark(write) is None or "pivot.internal/pause" in _mark(write))


if __name__ == "__main__":
    job = orjson.loads(Path(sys.argv[1]).read_bytes())
    print(trio.run(replay, job["kubeconfigs"], job["writes"], job["owners"]))
