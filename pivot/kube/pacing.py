"""How many requests go at once, how often, and how long to wait before another try."""

import math
import random
import time
from collections.abc import Hashable
from email.utils import parsedate_to_datetime

import trio

FIRST_DELAY = 0.1
LONGEST_DELAY = 5.0

# Requests in flight, unless the user gives a number. A server nearby is fastest with few. Each
# millisecond by which even the quickest answer is later than NEAR_SECONDS is worth one more.
NEAR_IN_FLIGHT = 16
FAR_IN_FLIGHT = 64
NEAR_SECONDS = 0.010

# The window is cut at most once in this many seconds, and grows by at most one.
CUT_INTERVAL = 1.0
GROWTH_INTERVAL = 0.5
# A 429 counts as overload only if another came this recently.
REJECTION_MEMORY = 2.0
# An answer is slow if it took this long and this many times the usual. A server that is merely
# busy with our own requests stays under the first.
SLOW_SECONDS = 1.0
SLOW_FACTOR = 5.0
SLOW_ANSWERS = 5


class Window:
    """The number in flight: halved under overload, and regained one at a time."""

    def __init__(self, most: int | None) -> None:
        """With no `most`, the distance to the server decides."""
        self.most = most or NEAR_IN_FLIGHT
        self.slots = trio.CapacityLimiter(self.most)
        self._quickest = 0.0 if most else math.inf
        self._usual: dict[Hashable, float] = {}
        self._slow = 0
        self._healthy = 0
        self._rejected_at = self._cut_at = self._changed_at = -math.inf

    @property
    def size(self) -> int:
        return int(self.slots.total_tokens)

    def rejected(self) -> None:
        now = trio.current_time()
        if now - self._rejected_at <= REJECTION_MEMORY:
            self._cut(floor=1)
        self._rejected_at = now

    def answered(self, kind: Hashable | None, seconds: float) -> None:
        """Requests of one `kind` should take about as long. None is for those that need not."""
        if seconds < self._quickest:
            self._fit_distance(seconds)
        if kind is not None:
            usual = self._usual.get(kind, seconds)
            # The best time seen, drifting up so that a lasting change becomes the new usual.
            self._usual[kind] = min(seconds, usual + (seconds - usual) / 200)
            if seconds > max(SLOW_SECONDS, SLOW_FACTOR * usual):
                self._slow += 1
                if self._slow >= SLOW_ANSWERS:
                    self._cut(floor=max(1, self.most // 4))
                return
            self._slow = max(0, self._slow - 1)
        self._healthy += 1
        if self.size < self.most and self._healthy >= self.size:
            now = trio.current_time()
            if now >= self._changed_at + GROWTH_INTERVAL:
                self.slots.total_tokens += 1
                self._healthy, self._changed_at = 0, now

    def _fit_distance(self, quickest: float) -> None:
        extra = max(0, round((quickest - NEAR_SECONDS) * 1000))
        most = min(FAR_IN_FLIGHT, NEAR_IN_FLIGHT + extra)
        self.slots.total_tokens = most if self.size == self.most else min(self.size, most)
        self.most, self._quickest = most, quickest

    def _cut(self, floor: int) -> None:
        now = trio.current_time()
        if now >= self._cut_at + CUT_INTERVAL:
            self.slots.total_tokens = min(self.size, max(floor, self.size // 2))
            self._slow = self._healthy = 0
            self._cut_at = self._changed_at = now


class TokenBucket:
    """`rate` requests a second, after a burst of one second's worth."""

    def __init__(self, rate: float) -> None:
        self._rate = rate
        self._burst = self._tokens = max(1.0, rate)
        self._filled_at = trio.current_time()

    async def take(self) -> None:
        now = trio.current_time()
        self._tokens = min(self._burst, self._tokens + (now - self._filled_at) * self._rate) - 1
        self._filled_at = now
        if self._tokens < 0:
            await trio.sleep(-self._tokens / self._rate)


class Backoff:
    def __init__(self) -> None:
        self.started = trio.current_time()
        self._delay = FIRST_DELAY

    async def wait(self, patience: float, at_least: float = 0.0) -> bool:
        """Sleep until the next try. False, at once, if it is not due within `patience`."""
        left = self.started + patience - trio.current_time()
        if left <= 0 or at_least > left:
            return False
        delay = max(self._delay / 2, at_least) + random.uniform(0, self._delay / 2)
        self._delay = min(self._delay * 2, LONGEST_DELAY)
        await trio.sleep(min(delay, left))
        return True


def retry_after(values: list[str]) -> float:
    """The header holds seconds or a date."""
    for value in values:
        try:
            if value.isdecimal():
                return float(value)
            return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
        except (ValueError, OverflowError):
            continue
    return 0.0
