"""Repeats the warnings that grow urgent as a pause goes on."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager

import trio

from pivot import tasks
from pivot.api.events import Listener, Notice
from pivot.objects.findings import Finding
from pivot.wording import and_others

_POLL_SECONDS = 0.5


@asynccontextmanager
async def reminding(
    findings: Sequence[Finding], seconds_paused: Callable[[], float | None], listener: Listener
) -> AsyncIterator[None]:
    async def remind(after: float, concerned: list[Finding]) -> None:
        while (seconds := seconds_paused() or 0.0) < after:  # noqa: ASYNC110
            await trio.sleep(_POLL_SECONDS)
        first, more = concerned[0], and_others(len(concerned))
        listener(Notice(f"Paused for {seconds:.0f} s. {first}{more} {first.remedy}"))

    async with tasks.nursery() as opened:
        for check in dict.fromkeys(finding.check for finding in findings):
            if check.urgent_after:
                concerned = [finding for finding in findings if finding.check is check]
                opened.start_soon(remind, check.urgent_after, concerned)
        yield
        opened.cancel_scope.cancel()
