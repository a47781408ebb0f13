"""How long a job's work may go on, and the two ways in which it ends."""

import trio


class Lifetime:
    def __init__(self) -> None:
        # Begin nothing more. An attempt that is under way may finish.
        self.ending = trio.Event()
        # Stop at the next safe point, and leave the run to the next holder.
        self.halted = trio.Event()

    def end(self, *, halt: bool) -> None:
        self.ending.set()
        if halt:
            self.halted.set()

    async def sleep(self, seconds: float) -> bool:
        """False if the lifetime is ending."""
        with trio.move_on_after(max(seconds, 0)):
            await self.ending.wait()
        return not self.ending.is_set()
