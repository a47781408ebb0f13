"""Retries, against a real API server behind a proxy that misbehaves."""

import threading

import pytest
import trio

from pivot.kube import (
    AlreadyExistsError,
    ApiError,
    DeniedError,
    KubeError,
    NotFoundError,
    NotServedError,
    UnreachableError,
    sender,
)
from pivot.objects.resources import CONFIG_MAPS, NAMESPACES
from tests.support.proxy import DROP, Answer


def thing(ns, name="a"):
    return {"metadata": {"namespace": ns, "name": name}}


def in_turn(*verdicts):
    left = list(verdicts)
    return lambda request: left.pop(0) if left and not request.answered else None


async def test_what_can_pass_is_retried_and_recorded(ns, proxy, dial):
    proxy.hook = in_turn(
        Answer(429, headers={"Retry-After": 1}),
        DROP,
        Answer(502, body=b"Bad gateway"),
        Answer(500, 'Internal error occurred: failed calling webhook "a.b": connection refused'),
    )
    records = []
    async with dial(proxy, max_in_flight=16, on_request=records.append) as client:
        await client.create(CONFIG_MAPS, thing(ns))
        assert (client.requests, client.in_flight_limit) == (5, 16)
    assert [(each.attempt, each.status) for each in records] == list(
        enumerate([429, 0, 502, 500, 201], 1)
    )
    assert {(each.method, each.resource) for each in records} == {("POST", "configmaps")}
    assert proxy.log[1].time - proxy.log[0].time >= 1


@pytest.mark.parametrize(
    ("answer", "error"),
    [
        (Answer(500, 'admission webhook "a.b" denied the request: no'), DeniedError),
        (Answer(404, 'admission webhook "a.b" denied the request: no'), DeniedError),
        (Answer(403, "ValidatingAdmissionPolicy 'p' with binding 'b' denied request"), DeniedError),
        (Answer(404, body=b"<h1>default backend</h1>"), NotServedError),
        (Answer(429, headers={"Retry-After": 3600}), ApiError),
        (Answer(302, headers={"Location": "/login"}, body=b""), ApiError),
        (Answer(200, body=b"<h1>Log in</h1>"), KubeError),
    ],
)
async def test_what_cannot_pass_fails_at_once_and_is_not_absence(proxy, dial, answer, error):
    proxy.hook = lambda request: answer
    async with dial(proxy) as client:
        with pytest.raises(KubeError) as caught:
            await client.delete(CONFIG_MAPS, "default", "a")
    assert (type(caught.value), len(proxy.log)) == (error, 1)
    assert caught.value.remedy


async def test_the_servers_own_hopeless_answers_are_not_retried(plane, ns, dial):
    versioned = {"metadata": thing(ns)["metadata"] | {"resourceVersion": "5"}}
    async with dial(plane, retry_for=3) as client:
        for obj in (
            versioned,
            {"metadata": thing(ns)["metadata"] | {"finalizers": [f"a.b/{'c' * 60}"] * 26_000}},
            thing(ns) | {"data": {"k": "x" * 20_000_000}},
        ):
            before = client.requests
            with pytest.raises(DeniedError):
                await client.create(CONFIG_MAPS, obj)
            assert client.requests - before <= 1


async def test_a_lost_reply_is_sent_again(plane, ns, proxy, dial):
    proxy.hook = lambda request: DROP if request.answered and request.attempt == 1 else None
    async with dial(proxy) as client:
        with pytest.raises(AlreadyExistsError):
            await client.create(CONFIG_MAPS, thing(ns))
        assert await client.delete(CONFIG_MAPS, ns, "a") is None
    assert [request.status for request in proxy.log] == [201, 409, 200, 404]


async def test_silence_times_out_and_idle_connections_may_die(proxy, dial):
    async with dial(proxy, retry_for=0) as client:
        await client.get(NAMESPACES, "", "default")
        proxy.cut()
        assert await client.get(NAMESPACES, "", "default")
        proxy.hook = lambda request: proxy.block()
        async with client.sibling(timeout=0.3, retry_for=0.5) as hasty:
            with pytest.raises(UnreachableError, match=r"within 0.3 s|no answer for 0.3 s"):
                await hasty.get(NAMESPACES, "", "default")


async def test_a_cancelled_request_leaves_no_answer_for_the_next(proxy, dial):
    arrived = threading.Event()

    def stall(request):
        if request.answered and request.path.endswith("/default"):
            arrived.set()
            return proxy.block()
        return None

    proxy.hook = stall
    async with dial(proxy) as client:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(client.get, NAMESPACES, "", "default")
            await trio.to_thread.run_sync(arrived.wait)
            nursery.cancel_scope.cancel()
        proxy.release()
        assert (await client.get(NAMESPACES, "", "kube-system"))["metadata"][
            "name"
        ] == "kube-system"


async def test_a_cluster_that_never_answered_is_given_up_early(proxy, dial, monkeypatch):
    monkeypatch.setattr(sender, "FIRST_CONTACT_RETRY", 0.3)
    proxy.close()
    async with dial(proxy, retry_for=3600) as client:
        with trio.fail_after(60), pytest.raises(UnreachableError, match="refused") as caught:
            await client.get(NAMESPACES, "", "default")
    assert f"the source at {proxy.url}" in str(caught.value)


async def test_the_fence_runs_before_every_real_write_and_can_stop_a_retry(ns, proxy, dial):
    calls = []

    def fence():
        calls.append(len(proxy.writes))
        if len(calls) > 1:
            raise TimeoutError("the lease ran out")  # an OSError, yet no transport fault

    async with dial(proxy) as client:
        client.before_write = fence
        await client.create(CONFIG_MAPS, thing(ns), dry_run=True)
        await client.delete(CONFIG_MAPS, ns, "a", dry_run=True)
        await client.list(CONFIG_MAPS, ns)
        proxy.hook = in_turn(Answer(503))
        with pytest.raises(TimeoutError, match="lease"):
            await client.create(CONFIG_MAPS, thing(ns))
        assert (calls, len(proxy.writes)) == ([0, 1], 1)
        async with client.sibling() as free:
            with pytest.raises(NotFoundError):
                await free.patch(CONFIG_MAPS, ns, "a", {})


async def test_a_queued_write_meets_the_fence_late_and_a_sibling_does_not_queue(ns, proxy, dial):
    arrived, go = threading.Event(), threading.Event()
    order = []

    def stall(request):
        if request.path.endswith("/slow"):
            arrived.set()
            go.wait()

    proxy.hook = stall
    async with dial(proxy, max_in_flight=1) as client, trio.open_nursery() as nursery:
        client.before_write = lambda: order.append("fence")
        nursery.start_soon(client.get, CONFIG_MAPS, ns, "slow")
        await trio.to_thread.run_sync(arrived.wait)
        nursery.start_soon(client.create, CONFIG_MAPS, thing(ns))
        async with client.sibling() as other:
            await other.create(CONFIG_MAPS, thing(ns, "b"))
        order.append("sibling")
        go.set()
    assert order == ["sibling", "fence"]


@pytest.mark.parametrize(
    ("message", "shrinks"), [("Too many requests", True), ("storage is (re)initializing", False)]
)
async def test_only_overload_shrinks_the_window(proxy, dial, message, shrinks):
    proxy.hook = in_turn(*[Answer(429, message)] * 3)
    async with dial(proxy, max_in_flight=16) as client:
        await client.get(NAMESPACES, "", "default")
        assert (client.in_flight_limit < 16) == shrinks
