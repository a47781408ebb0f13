import itertools

import pytest
import trio

from pivot.errors import UsageError
from pivot.kube import ClientSettings
from pivot.kube.pacing import Backoff, TokenBucket, Window, retry_after


async def test_backoff_doubles_with_jitter_and_ends_at_the_deadline(autojump_clock):
    backoff, times = Backoff(), [0.0]
    while await backoff.wait(60):
        times.append(trio.current_time())
    for number, (before, after) in enumerate(itertools.pairwise(times[:-1])):
        most = min(0.1 * 2**number, 5)
        assert most / 2 <= after - before <= most
    assert times[-1] == pytest.approx(60)


async def test_retry_after_is_a_floor(autojump_clock):
    backoff = Backoff()
    assert await backoff.wait(60, at_least=20)
    assert not await backoff.wait(60, at_least=45)
    assert 20 <= trio.current_time() <= 20.05
    headers = (["7"], ["soon"], [], ["Thu, 01 Jan 1998 00:00:00 GMT"])
    assert [retry_after(each) for each in headers] == [7, 0, 0, 0]
    assert retry_after(["Fri, 01 Jan 2100 00:00:00 GMT"]) > 3600


async def test_the_bucket_allows_a_burst_and_then_its_rate(autojump_clock):
    bucket, times = TokenBucket(2), []

    async def take():
        await bucket.take()
        times.append(trio.current_time())

    async with trio.open_nursery() as nursery:
        for _ in range(6):
            nursery.start_soon(take)
    assert times == [0, 0, 0.5, 1, 1.5, 2]


async def test_the_window_halves_once_a_burst_and_recovers_slowly(autojump_clock):
    window = Window(16)
    for _ in range(5):
        window.rejected()
        await trio.sleep(3)
    assert window.size == 16, "lone 429s are not overload"
    sizes = []
    for _ in range(6):
        for _ in range(16):
            window.rejected()
        sizes.append(window.size)
        await trio.sleep(1)
    assert sizes == [8, 4, 2, 1, 1, 1]
    sizes = []
    for _ in range(20):
        for _ in range(100):
            window.answered("get", 0.01)
        sizes.append(window.size)
        await trio.sleep(0.5)
    assert sizes == [*range(2, 17), *[16] * 5]


async def test_the_quickest_answer_sets_the_default_width(autojump_clock):
    def size_after(window, *latencies):
        for seconds in latencies:
            window.answered(None, seconds)
        return window.size

    assert size_after(Window(None), 0.5, 0.002, 0.5) == 16, "near, and sometimes busy"
    assert size_after(Window(None), 0.2, 0.045, 0.3) == 51
    assert size_after(Window(None), 0.3) == 64
    assert size_after(Window(4), 0.3) == 4
    overloaded = Window(None)
    overloaded.rejected()
    overloaded.rejected()
    assert size_after(overloaded, 0.3) == 8


async def test_only_clearly_rising_latency_shrinks_the_window(autojump_clock):
    async def size_after(latencies):
        window = Window(16)
        for seconds in latencies:
            window.answered("post", seconds)
            await trio.sleep(0.1)
        return window.size

    assert await size_after([0.003] + [0.4] * 200) == 16, "busy"
    assert await size_after([0.003, 0.003, 3] * 50) == 16, "outliers"
    assert await size_after([2] * 200) == 16, "far away"
    assert await size_after([0.003] + [2] * 30) == 4
    assert await size_after([0.003] + [2] * 400) == 16, "the new usual"


@pytest.mark.parametrize(
    "wrong", [{"qps": 0}, {"qps": float("nan")}, {"max_in_flight": 0}, {"retry_for": -1}]
)
def test_senseless_settings_are_refused(wrong):
    with pytest.raises(UsageError):
        ClientSettings(**wrong)
