"""Building many small values at once."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def in_bulk() -> Iterator[None]:
    """Holds Python's cycle collector back. Never await inside.

    It would scan the whole fleet again and again while a graph or plan grows, and find nothing.
    """
    was_enabled = gc.isenabled()
    # Only if it is on: else two threads could each leave it to the other to turn back on.
    if was_enabled:
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
