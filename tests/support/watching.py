"""A `sync --watch` process behind two proxies, with intervals that a test can wait for."""

import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager

import orjson

from pivot.sandbox.api import wait_for
from tests.support.commands import Result
from tests.support.proxy import FaultProxy
from tests.support.standbys import Sites

_PROGRAM = """
from pivot.cli import app, render_recovery
from pivot.kube import watch
from pivot.standby import following

following.HEARTBEAT_SECONDS, following.FULL_READING_SECONDS = {heartbeat}, {full}
watch.STREAM_SECONDS = {stream}
show = render_recovery.Rounds.show

def show_every_round(self, result):
    self._last = None
    show(self, result)

render_recovery.Rounds.show = show_every_round
app.main()
"""


class Watcher:
    def __init__(self, source, target, process):
        self.source, self.target, self.process = source, target, process
        self.rounds = []
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        self.rounds.extend(map(orjson.loads, self.process.stdout))

    def next_round(self, holds=lambda _: True, after=None):
        after = len(self.rounds) if after is None else after

        def found():
            assert self.process.poll() is None, self.process.stderr.read()
            return next(filter(holds, self.rounds[after:]), None)

        wait_for(found, "a round", 90)
        return found()

    def await_quiet(self, seconds=1.5):
        seen = None
        while seen != (seen := len(self.source.log) + len(self.target.log)):
            time.sleep(seconds)

    @contextmanager
    def requests(self):
        """Those that are made inside, on either side, apart from watches."""
        starts, made = [(each, len(each.log)) for each in (self.source, self.target)], []
        yield made
        made += [r for proxy, start in starts for r in proxy.log[start:] if not r.is_watch]

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        try:
            self.process.wait(60)
        finally:
            self.process.kill()
        return Result(self.process.returncode, str(self.rounds), self.process.stderr.read())


@contextmanager
def watching(sites, *flags, heartbeat=3600, full=3600, stream=600, hook=None):
    """Yields once the first round is over."""
    with ExitStack() as stack:
        proxies = [stack.enter_context(FaultProxy(p, hook)) for p in (sites.source, sites.target)]
        program = _PROGRAM.format(heartbeat=heartbeat, full=full, stream=stream)
        words = ["sync", "--watch", *Sites(*proxies, sites.namespace).both, *flags]
        process = subprocess.Popen(
            [sys.executable, "-c", program, *map(str, words)],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        watcher = Watcher(*proxies, stack.enter_context(process))
        try:
            watcher.next_round(after=0)
            yield watcher
        finally:
            result = watcher.stop()
        result.expect(0)


def is_list(request):
    return request.method == "GET" and "limit" in request.query


def losing(*plurals):
    """For a proxy's `on_events`: these kinds' watches stay open, and show nothing. Default: all."""
    return lambda request, piece: b"" if request.path.endswith(plurals or "") else piece
